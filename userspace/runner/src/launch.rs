//! The launched command, and the waiting for a process to end.

use crate::Error;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

/// How long a command may take to clean up after SIGTERM.
const GRACE: Duration = Duration::from_secs(3);

/// A handle on one process, which a reuse of its id cannot confuse.
pub(crate) struct ExitWatch(OwnedFd);

impl ExitWatch {
    pub fn new(pid: u32) -> Result<Self, Error> {
        // SAFETY: the call takes no pointer.
        match unsafe { libc::syscall(libc::SYS_pidfd_open, pid, 0) } {
            // SAFETY: the call returned a new descriptor that nothing else owns.
            descriptor @ 0.. => Ok(Self(unsafe { OwnedFd::from_raw_fd(descriptor as i32) })),
            _ => Err(Error::Wait(std::io::Error::last_os_error())),
        }
    }

    /// May return early, on a signal.
    pub fn has_exited_within(&self, timeout: Duration) -> bool {
        let timeout =
            PollTimeout::try_from(timeout + Duration::from_nanos(999_999)).unwrap_or(PollTimeout::MAX);
        poll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)], timeout) == Ok(1)
    }
}

/// Ends the command when dropped.
pub(crate) struct Launched {
    pub child: Child,
}

impl Launched {
    pub fn spawn(mut command: Command) -> Result<Self, Error> {
        let program = command.get_program().display().to_string();
        Ok(Self { child: command.spawn().map_err(|cause| Error::Launch { program, cause })? })
    }

    pub fn status(&mut self) -> Result<Option<ExitStatus>, Error> {
        self.child.try_wait().map_err(Error::Wait)
    }

    /// Ends a command that still runs, along with the given descendants of it.
    pub fn end(&mut self, descendants: &[u32]) -> Result<ExitStatus, Error> {
        if let Some(status) = self.status()? {
            return Ok(status);
        }
        let own = self.child.id();
        for &pid in descendants.iter().filter(|&&pid| pid != own && pid != 0).chain([&own]) {
            let _ = kill(Pid::from_raw(pid as i32), Signal::SIGTERM);
        }
        let (exit, deadline) = (ExitWatch::new(own)?, Instant::now() + GRACE);
        while Instant::now() < deadline && !exit.has_exited_within(deadline - Instant::now()) {}
        let _ = self.child.kill();
        self.child.wait().map_err(Error::Wait)
    }
}

impl Drop for Launched {
    fn drop(&mut self) {
        let _ = self.end(&[]);
    }
}
