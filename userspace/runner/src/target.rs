//! What to trace, and how.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    /// The launched command, with its threads and children.
    Command,
    /// A running process, with its threads and children.
    Pid(u32),
    Cgroup(PathBuf),
    All,
}

#[derive(Debug)]
pub struct Target {
    pub scope: Scope,
    /// Launched once tracing is on. With another scope than `Command` it only supplies the load.
    pub command: Option<Command>,
    pub duration: Option<Duration>,
}

#[derive(Clone, Debug, Default)]
pub struct TraceOptions {
    /// Time every hold of kernel locks through fentry. Cheap sources of holds are always on.
    pub exact_holds: bool,
    /// The locks (`-l`) and callers (`-f`) to which exact holds are limited.
    pub hold_locks: Vec<String>,
    pub hold_callers: Vec<String>,
    /// Also count futex calls that never sleep.
    pub futex_calls: bool,
    /// Patterns of lock wrappers, beside the built-in ones.
    pub wrappers: Vec<String>,
    pub debug_dirs: Vec<PathBuf>,
    /// The most rows that one interval keeps in the kernel (`-n`).
    pub capacity: Option<u32>,
}
