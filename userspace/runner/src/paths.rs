//! Resolves a path for writing. lockscope often runs as root in directories that others can write, so the
//! path is walked once, without following their links, and all later steps go through descriptors.

use crate::{Caller, give_to_caller};
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, openat, readlinkat};
use nix::sys::stat::{Mode, mkdirat};
use nix::sys::statfs::{PROC_SUPER_MAGIC, fstatfs};
use nix::unistd::geteuid;
use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const MAX_LINKS: usize = 40;

/// A name in a directory that was reached safely.
pub struct Resolved {
    pub directory: File,
    pub name: OsString,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Absent,
    Regular,
    /// A pipe, socket or device of a trusted user.
    Special,
    /// A link such as `/proc/self/fd/1`. Only the kernel can follow one, and nobody can plant one.
    KernelLink,
}

impl Resolved {
    /// Follows no link that has been put there since.
    pub fn open(&self, flags: OFlag) -> io::Result<File> {
        let follow = if self.kind == Kind::KernelLink { OFlag::empty() } else { OFlag::O_NOFOLLOW };
        open_in(&self.directory, &self.name, flags | follow)
    }
}

fn open_in(directory: impl AsFd, name: &OsStr, flags: OFlag) -> io::Result<File> {
    let flags = flags | OFlag::O_CLOEXEC | OFlag::O_NOCTTY;
    Ok(openat(directory, name, flags, Mode::empty())?.into())
}

/// It belongs to root, to this user or to the caller of sudo.
pub fn is_trusted(file: &Metadata) -> bool {
    let caller = Caller::behind_sudo().map(|caller| caller.uid);
    [Some(0), Some(geteuid().as_raw()), caller].contains(&Some(file.uid()))
}

pub fn resolve(path: &Path) -> io::Result<Resolved> {
    walk(path, false)
}

/// Also makes the directories that are missing. Under sudo, those in a directory of the caller are theirs.
pub fn resolve_creating(path: &Path) -> io::Result<Resolved> {
    walk(path, true)
}

/// The parts of a path, last first. An absolute path starts with `/`, which `openat` takes as it is.
fn steps(path: &Path) -> impl Iterator<Item = OsString> {
    path.components().rev().map(|part| part.as_os_str().to_owned())
}

fn make_directory(parent: &File, name: &OsStr) -> io::Result<File> {
    let is_new = match mkdirat(parent, name, Mode::from_bits_truncate(0o777)) {
        Err(Errno::EEXIST) => false,
        made => made.map(|()| true)?,
    };
    let directory = open_in(parent, name, OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW)?;
    if is_new && Caller::behind_sudo().map(|caller| caller.uid) == Some(parent.metadata()?.uid()) {
        give_to_caller(&directory);
    }
    Ok(directory)
}

fn walk(path: &Path, creating: bool) -> io::Result<Resolved> {
    let refuse = |reason: String| Err(io::Error::other(reason));
    let mut directory = open_in(AT_FDCWD, ".".as_ref(), OFlag::O_PATH)?;
    let mut remaining: Vec<OsString> = steps(path).collect();
    if path.as_os_str().as_bytes().ends_with(b"/") {
        remaining.clear();
    }
    let mut links = 0;
    while let Some(name) = remaining.pop() {
        let last = remaining.is_empty();
        let next = match open_in(&directory, &name, OFlag::O_PATH | OFlag::O_NOFOLLOW) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            Err(_) if last => return Ok(Resolved { directory, name, kind: Kind::Absent }),
            Err(_) if creating => make_directory(&directory, &name)?,
            Err(_) => return refuse(format!("there is no directory {}; create it first", name.display())),
            Ok(next) => next,
        };
        let found = next.metadata()?;
        if found.is_symlink() && fstatfs(&next)?.filesystem_type() == PROC_SUPER_MAGIC {
            if last {
                return Ok(Resolved { directory, name, kind: Kind::KernelLink });
            }
            directory = open_in(&directory, &name, OFlag::O_PATH)?;
        } else if found.is_dir() || !(last || found.is_symlink()) {
            directory = next;
        } else if found.is_file() {
            return Ok(Resolved { directory, name, kind: Kind::Regular });
        } else if !is_trusted(&found) {
            let kind = if found.is_symlink() { "symbolic link" } else { "special file" };
            let (name, owner) = (name.display(), found.uid());
            return refuse(format!("{name} is a {kind} of another user ({owner}); choose another path"));
        } else if found.is_symlink() {
            links += 1;
            if links > MAX_LINKS {
                return Err(Errno::ELOOP.into());
            }
            remaining.extend(steps(readlinkat(&next, "")?.as_ref()));
        } else {
            return Ok(Resolved { directory, name, kind: Kind::Special });
        }
    }
    refuse("it names a directory; give a file name".to_owned())
}
