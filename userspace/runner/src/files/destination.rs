//! One place to write to: standard output, a stream, or a file that is replaced in one step.

use super::entry::{self, close_to_others, is_open_to_others};
use crate::paths::{self, Kind, Resolved};
use anyhow::{Context, Result};
use nix::fcntl::OFlag;
use std::fmt;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub struct Destination {
    path: PathBuf,
    place: Place,
    private: bool,
    /// The open file, once its first piece is written.
    begun: Option<File>,
}

enum Place {
    Stdout,
    /// A pipe, terminal, device or inherited descriptor.
    Stream(File),
    /// A name in a directory, whose file is replaced in one step.
    Entry(Resolved),
}

impl Destination {
    /// Checks that `path` can be written, and leaves it as it is. `-` is standard output.
    pub fn open(path: &Path) -> Result<Self> {
        let place = if path == Path::new("-") { Ok(Place::Stdout) } else { resolve(path) };
        let place = place.with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { path: path.to_owned(), place, private: false, begun: None })
    }

    /// As `open`, after making the directories that are missing.
    pub fn open_creating(path: &Path) -> Result<Self> {
        paths::resolve_creating(path).with_context(|| format!("cannot write {}", path.display()))?;
        Self::open(path)
    }

    /// Lets only its owner read the file, also one that exists or that a shell has opened with `>`.
    pub fn private(self) -> Self {
        Self { private: true, ..self }
    }

    /// As `private`, unless the file is there and its mode cannot be changed. Gives whether it is private.
    pub fn try_private(&mut self) -> bool {
        // Setting the mode that it has changes nothing, also for another name of the file.
        let is_fixed = |found: Metadata| {
            is_open_to_others(&found)
                && self
                    .file(OFlag::O_WRONLY)
                    .is_ok_and(|file| file.set_permissions(found.permissions()).is_err())
        };
        self.private = !self.metadata().is_ok_and(is_fixed);
        self.private
    }

    pub fn is_stdout(&self) -> bool {
        matches!(self.place, Place::Stdout)
    }

    pub fn is_terminal(&self) -> bool {
        !self.is_replaced() && self.file(OFlag::O_PATH).is_ok_and(|stream| stream.is_terminal())
    }

    pub fn is_same(&self, other: &Self) -> bool {
        match (&self.place, &other.place) {
            (Place::Stdout, Place::Stdout) => true,
            (Place::Entry(a), Place::Entry(b)) if same_name(a, b) => true,
            _ => self.is_file(other.metadata()),
        }
    }

    /// `file` need not exist yet.
    pub(super) fn writes_to(&self, file: &Path) -> bool {
        let has_its_name = |entry| paths::resolve(file).is_ok_and(|at| same_name(entry, &at));
        self.is_file(file.metadata()) || matches!(&self.place, Place::Entry(entry) if has_its_name(entry))
    }

    /// Whether writing would replace anything.
    pub(crate) fn holds_data(&self) -> bool {
        self.is_replaced() && self.metadata().is_ok_and(|file| file.len() > 0)
    }

    pub(super) fn is_replaced(&self) -> bool {
        matches!(self.place, Place::Entry(_))
    }

    /// A terminal or `/dev/null` can be shared, so only regular files count.
    fn is_file(&self, file: io::Result<Metadata>) -> bool {
        file.as_ref().is_ok_and(Metadata::is_file) && same_file(self.metadata(), file)
    }

    fn metadata(&self) -> io::Result<Metadata> {
        self.file(OFlag::O_PATH)?.metadata()
    }

    /// A stream is open already; an entry is opened with `flags`.
    fn file(&self, flags: OFlag) -> io::Result<File> {
        match &self.place {
            Place::Stdout => stdout(),
            Place::Stream(stream) => stream.try_clone(),
            Place::Entry(at) => at.open(flags),
        }
    }

    /// Replaces the contents. A reader that has gone away is no error, so exit statuses keep their meaning.
    pub fn write(mut self, bytes: &[u8]) -> Result<()> {
        self.append(bytes).or_else(|error| if is_closed_pipe(&error) { Ok(()) } else { Err(error) })
    }

    /// Writes piece by piece. The first piece replaces what was there.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let written = match &mut self.begun {
            Some(file) => file.write_all(bytes),
            None => self.begin(bytes).map(|file| self.begun = Some(file)),
        };
        written.with_context(|| format!("cannot write {self}"))
    }

    fn begin(&self, first: &[u8]) -> io::Result<File> {
        let Place::Entry(at) = &self.place else {
            let mut stream = self.file(OFlag::O_WRONLY)?;
            if self.private {
                close_to_others(&stream)?;
            }
            return stream.write_all(first).map(|()| stream);
        };
        // The traced command, such as `make clean all`, may have made the directory anew.
        entry::replace(at, first, self.private).or_else(|error| match (error.kind(), resolve(&self.path)) {
            (ErrorKind::NotFound, Ok(Place::Entry(anew))) => entry::replace(&anew, first, self.private),
            _ => Err(error),
        })
    }

    /// A pipe or a terminal cannot be synced, and need not be.
    pub fn sync(&self) {
        let _ = self.begun.as_ref().map(File::sync_data);
    }

    /// Deletes the file, in the directory where it was written.
    pub fn discard(self) {
        if let Place::Entry(at) = &self.place {
            entry::remove(at, &at.name);
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_stdout() { f.write_str("standard output") } else { self.path.display().fmt(f) }
    }
}

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|cause| cause.kind() == ErrorKind::BrokenPipe)
}

fn stdout() -> io::Result<File> {
    io::stdout().flush()?;
    Ok(io::stdout().as_fd().try_clone_to_owned()?.into())
}

fn same_file(a: io::Result<Metadata>, b: io::Result<Metadata>) -> bool {
    matches!((a, b), (Ok(a), Ok(b)) if (a.dev(), a.ino()) == (b.dev(), b.ino()))
}

fn same_name(a: &Resolved, b: &Resolved) -> bool {
    a.name == b.name && same_file(a.directory.metadata(), b.directory.metadata())
}

fn resolve(path: &Path) -> Result<Place> {
    let at = paths::resolve(path)?;
    Ok(match at.kind {
        Kind::Absent | Kind::Regular => entry::check(&at).map(|()| Place::Entry(at))?,
        Kind::Special => Place::Stream(at.open(OFlag::O_WRONLY)?),
        Kind::KernelLink if same_file(at.open(OFlag::O_PATH)?.metadata(), stdout()?.metadata()) => {
            Place::Stdout
        }
        Kind::KernelLink => Place::Stream(at.open(OFlag::O_WRONLY | OFlag::O_APPEND)?),
    })
}
