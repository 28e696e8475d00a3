//! Replaces the file under a name in one step, by renaming a new one over it.

use crate::caller::give_to_caller;
use crate::paths::{Resolved, is_trusted};
use anyhow::{Result, ensure};
use nix::fcntl::{AtFlags, OFlag, openat, renameat};
use nix::sys::stat::Mode;
use nix::unistd::{AccessFlags, UnlinkatFlags, faccessat, unlinkat};
use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, fchown};
use std::path::Path;
use std::time::UNIX_EPOCH;

const OWNER_ONLY: u32 = 0o700;
/// The start of a new file's name, until it is whole. Its writer's process id follows.
const UNFINISHED: &str = ".lockscope-";

/// Whether [`replace`] may and can do its work. It changes nothing.
pub fn check(at: &Resolved) -> Result<()> {
    ensure!(!is_elf(at), "it is a program, a library or a debug file; choose another output file");
    if existing(at).is_some() {
        faccessat(&at.directory, at.name.as_os_str(), AccessFlags::W_OK, AtFlags::AT_EACCESS)
            .map_err(io::Error::from)?;
    }
    match create_sibling(at, true) {
        Ok((_, sibling)) => remove(at, &sibling),
        Err(error) if must_write_in_place(at, &error) => {}
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

/// Gives the file, for appending more.
pub fn replace(at: &Resolved, bytes: &[u8], private: bool) -> io::Result<File> {
    match replace_by_rename(at, bytes, private) {
        Err(error) if must_write_in_place(at, &error) => {
            let mut file = at.open(OFlag::O_WRONLY)?;
            if private {
                close_to_others(&file)?;
            }
            file.write_all(bytes)?;
            file.set_len(bytes.len() as u64)?;
            Ok(file)
        }
        outcome => outcome,
    }
}

fn replace_by_rename(at: &Resolved, bytes: &[u8], private: bool) -> io::Result<File> {
    let (mut file, sibling) = create_sibling(at, private)?;
    // Some file systems have no owners or modes, which is no reason to lose a result.
    if let Some(old) = existing(at).filter(|old| old.is_file() && is_trusted(old)) {
        let _ = fchown(&file, Some(old.uid()), Some(old.gid()));
        let kept = if private { OWNER_ONLY } else { 0o777 };
        let _ = file.set_permissions(Permissions::from_mode(old.mode() & kept));
    } else {
        give_to_caller(&file);
    }
    let rename = || renameat(&at.directory, sibling.as_os_str(), &at.directory, at.name.as_os_str());
    let placed = file.write_all(bytes).and_then(|()| Ok(rename()?));
    placed.map(|()| file).inspect_err(|_| remove(at, &sibling))
}

/// A writable file can lie in a read-only directory, or be a mount point, as in a container.
fn must_write_in_place(at: &Resolved, error: &io::Error) -> bool {
    let refusals = [ErrorKind::PermissionDenied, ErrorKind::ReadOnlyFilesystem, ErrorKind::ResourceBusy];
    refusals.contains(&error.kind()) && existing(at).is_some()
}

fn existing(at: &Resolved) -> Option<Metadata> {
    at.open(OFlag::O_PATH).ok()?.metadata().ok()
}

/// Any program, library or debug file may turn out to be an input of a trace, and no output is one.
fn is_elf(at: &Resolved) -> bool {
    let mut magic = [0; 4];
    let file = at.open(OFlag::O_RDONLY | OFlag::O_NONBLOCK);
    file.and_then(|file| file.read_exact_at(&mut magic, 0)).is_ok() && magic == *b"\x7fELF"
}

fn create_sibling(at: &Resolved, private: bool) -> io::Result<(File, OsString)> {
    let now = UNIX_EPOCH.elapsed().unwrap_or_default();
    let name = OsString::from(format!("{UNFINISHED}{}-{:x}", std::process::id(), now.as_nanos()));
    let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
    let mode = Mode::from_bits_truncate(if private { 0o600 } else { 0o666 });
    Ok((openat(&at.directory, name.as_os_str(), flags, mode)?.into(), name))
}

/// Whether this is a new file whose writer was killed. In a container, it may have had our own id.
pub fn is_left_over(name: &str) -> bool {
    let writer = name.strip_prefix(UNFINISHED).and_then(|rest| rest.split_once('-')?.0.parse::<u32>().ok());
    writer.is_some_and(|pid| pid == std::process::id() || !Path::new(&format!("/proc/{pid}")).exists())
}

/// Deletes `name` in the directory of `at`.
pub fn remove(at: &Resolved, name: &OsStr) {
    let _ = unlinkat(&at.directory, name, UnlinkatFlags::NoRemoveDir);
}

pub fn is_open_to_others(found: &Metadata) -> bool {
    found.is_file() && found.mode() & 0o777 & !OWNER_ONLY != 0
}

/// For a file that is written in place.
pub fn close_to_others(file: &File) -> io::Result<()> {
    let found = file.metadata()?;
    if !is_open_to_others(&found) {
        return Ok(());
    }
    file.set_permissions(Permissions::from_mode(found.mode() & OWNER_ONLY)).map_err(|error| {
        io::Error::other(format!(
            "others could read it, and its mode cannot be changed ({error}); choose another file"
        ))
    })
}
