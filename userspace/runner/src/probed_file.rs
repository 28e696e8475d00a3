//! Uprobes on a file, which must go before the file changes.
//!
//! The kernel keeps a probe's offset and its first instruction. If a program is overwritten in place, as by `cp`,
//! it sets that breakpoint in the middle of the new code, and the next process that runs it crashes.

use lockscope_probe::libbpf::Link;
use std::fs::{File, Metadata};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Which libc lacks.
const F_SETSIG: i32 = 10;

/// A device and an inode.
pub(crate) type FileId = (u64, u64);

/// With the change time, because a rebuild can reuse an inode.
pub(crate) type FileVersion = (FileId, i64, i64);

pub(crate) fn version_of(file: &Metadata) -> FileVersion {
    ((file.dev(), file.ino()), file.ctime(), file.ctime_nsec())
}

pub(crate) fn is_still(path: &Path, version: FileVersion) -> bool {
    path.metadata().is_ok_and(|file| version_of(&file) == version)
}

/// While this lives, whoever opens the file for writing waits.
pub(crate) struct Lease(File);

impl Lease {
    /// Null for another user's file without `CAP_LEASE`, and on some file systems.
    pub fn take(path: &Path) -> Option<Self> {
        let lease = Self(File::open(path).ok()?);
        // The default signal would end us. This one is ignored, as the lease is asked instead.
        (lease.control(F_SETSIG, libc::SIGURG) == 0 && lease.control(libc::F_SETLEASE, libc::F_RDLCK) == 0)
            .then_some(lease)
    }

    fn control(&self, command: i32, argument: i32) -> i32 {
        // SAFETY: the descriptor is open, and none of our commands takes a pointer.
        unsafe { libc::fcntl(self.0.as_raw_fd(), command, argument) }
    }
}

impl Drop for Lease {
    /// A child that is about to exec may have a copy of the descriptor.
    fn drop(&mut self) {
        self.control(libc::F_SETLEASE, libc::F_UNLCK);
    }
}

/// The fields are dropped in this order.
pub(crate) struct ProbedFile {
    pub _links: Vec<Link>,
    pub lease: Option<Lease>,
}

impl ProbedFile {
    /// Then it must be dropped soon, as the writer waits.
    pub fn is_about_to_change(&self) -> bool {
        self.lease.as_ref().is_some_and(|lease| lease.control(libc::F_GETLEASE, 0) != libc::F_RDLCK)
    }
}
