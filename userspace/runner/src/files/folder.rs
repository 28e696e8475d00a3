//! A directory in which one process keeps files of its own.

use super::entry;
use crate::paths::{self, Kind, Resolved};
use anyhow::{Context, Result, bail};
use nix::fcntl::OFlag;
use nix::sys::statvfs::fstatvfs;
use std::fs::{File, TryLockError};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub struct Folder {
    pub path: PathBuf,
    /// Locked while it is open.
    directory: File,
}

impl Folder {
    /// Makes it if it is missing, and clears away what a killed writer has left.
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            let inside = paths::resolve_creating(&path.join(".lockscope"))?;
            entry::check(&inside)?;
            let directory =
                Resolved { name: ".".into(), ..inside }.open(OFlag::O_RDONLY | OFlag::O_DIRECTORY)?;
            if let Err(TryLockError::WouldBlock) = directory.try_lock() {
                bail!("another recorder saves there; choose another with -o");
            }
            let folder = Self { path: path.to_owned(), directory };
            folder
                .files()?
                .iter()
                .filter(|(name, _)| entry::is_left_over(name))
                .for_each(|(name, _)| _ = folder.remove(name));
            Ok(folder)
        };
        open().with_context(|| format!("cannot save to the directory {}", path.display()))
    }

    pub fn is_deleted(&self) -> bool {
        self.directory.metadata().is_ok_and(|found| found.nlink() == 0)
    }

    /// Stays this directory, whatever is done to its path.
    fn own_path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.directory.as_raw_fd()).into()
    }

    /// The names and sizes of its regular files.
    pub fn files(&self) -> io::Result<Vec<(String, u64)>> {
        let entries = std::fs::read_dir(self.own_path())?.flatten();
        let described =
            entries.filter_map(|it| Some((it.file_name().into_string().ok()?, it.metadata().ok()?)));
        Ok(described.filter(|(_, found)| found.is_file()).map(|(name, found)| (name, found.len())).collect())
    }

    pub fn free_bytes(&self) -> io::Result<u64> {
        let disk = fstatvfs(&self.directory)?;
        // Some file systems give no size.
        Ok(if disk.blocks() == 0 {
            u64::MAX
        } else {
            disk.blocks_available().saturating_mul(disk.fragment_size())
        })
    }

    /// The file appears whole, is private, and is on the disk when this returns.
    pub fn write(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let at = Resolved { directory: self.directory.try_clone()?, name: name.into(), kind: Kind::Absent };
        let synced = entry::replace(&at, bytes, true)?.sync_all();
        synced.inspect_err(|_| entry::remove(&at, &at.name))?;
        // Not every file system syncs directories.
        let _ = self.directory.sync_all();
        Ok(())
    }

    pub fn remove(&self, name: &str) -> io::Result<()> {
        std::fs::remove_file(self.own_path().join(name))
    }
}
