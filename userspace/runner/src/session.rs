//! One trace, from loading the probes to the last snapshot.

use crate::{Target, TraceOptions};
use lockscope_model::{Snapshot, TraceInfo};
use std::process::{Child, ExitStatus};
use std::time::Duration;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("tracing is not built yet")]
    NotBuilt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ended {
    /// The launched command, or the process given by `--pid`, has exited.
    TargetExited,
    DurationElapsed,
    /// Ctrl-C, SIGTERM or SIGHUP arrived.
    Interrupted,
}

pub struct Finished {
    /// Everything since the last snapshot, with open waits counted as unfinished.
    pub snapshot: Snapshot,
    /// Null when no command was launched, or when the end of the duration ended it.
    pub status: Option<ExitStatus>,
}

/// A running trace. A thread of its own drains the probes, so the owner need not call in promptly.
/// Dropping it detaches the probes and ends a launched command.
pub struct Session {
    info: TraceInfo,
    child: Option<Child>,
}

impl Session {
    /// Loads the probes, then launches the command, if there is one.
    pub fn start(_target: Target, _options: &TraceOptions) -> Result<Self, Error> {
        Err(Error::NotBuilt)
    }

    pub fn info(&self) -> &TraceInfo {
        &self.info
    }

    /// The launched command, whose pipes the caller may take.
    pub fn child(&mut self) -> Option<&mut Child> {
        self.child.as_mut()
    }

    /// Waits for the trace to end, for at most `timeout`.
    pub fn wait(&mut self, _timeout: Duration) -> Result<Option<Ended>, Error> {
        Err(Error::NotBuilt)
    }

    /// Everything since the start, or since the last snapshot.
    pub fn snapshot(&mut self) -> Result<Snapshot, Error> {
        Err(Error::NotBuilt)
    }

    /// Stops tracing, and ends a launched command that still runs.
    pub fn finish(self) -> Result<Finished, Error> {
        Err(Error::NotBuilt)
    }
}
