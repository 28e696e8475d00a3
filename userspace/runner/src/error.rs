//! Why a trace failed, and what to do about it.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Probe(#[from] lockscope_probe::Error),
    #[error(
        "cannot run `{0}`: there is no such command. Check its spelling, or give its full path (sudo has a PATH of its own)"
    )]
    NoSuchCommand(String),
    #[error("cannot run `{program}`: {cause}. Check that it is an executable file")]
    Launch { program: String, cause: io::Error },
    #[error("there is no process {0}. `ps` lists the ids; inside a container, give the id that it has there")]
    NoSuchProcess(u32),
    #[error("{tid} is a thread of process {pid}. Use --pid {pid}")]
    NotAProcess { tid: u32, pid: u32 },
    #[error(
        "{} is not a cgroup (version 2). Give its folder under /sys/fs/cgroup, or the path after `0::` in /proc/PID/cgroup",
        .0.display()
    )]
    NoSuchCgroup(PathBuf),
    #[error(
        "/proc belongs to another PID namespace, so no process could be named. Mount one for this namespace, as with `unshare --mount-proc` or `mount -t proc proc /proc`"
    )]
    ForeignProc,
    #[error("cannot start the capture thread: {0}")]
    Thread(io::Error),
    #[error("cannot wait for the target: {0}")]
    Wait(io::Error),
    #[error("the capture thread ended unexpectedly")]
    CaptureEnded,
}
