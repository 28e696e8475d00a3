//! Who waits for a lock, or holds it: a thread, or something that a runtime or a server schedules itself.

use crate::Text;
use crate::named::named_enum;
use schemars::JsonSchema;
use serde::Serialize;
use std::fmt;

named_enum!(
    #[derive(Default)]
    WaiterKind {
        #[default]
        Thread = "thread",
        Goroutine = "goroutine",
        /// Of a database.
        Session = "session",
        /// Only as an owner: a file lock does not tell which thread holds it.
        Process = "process",
    }
);

// Equal for one waiter only, across all traced processes. Reads as `thread 7`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, JsonSchema)]
pub struct WaiterId {
    #[serde(rename = "waiter")]
    pub kind: WaiterKind,
    /// The process that numbers its own waiters, or 0 where the machine does.
    #[serde(skip)]
    pub numbered_by: u32,
    /// The waiter's number among its kind. It is 0 for a thread outside the profiler's PID namespace.
    #[serde(rename = "tid")]
    pub number: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Waiter {
    #[serde(flatten)]
    pub id: WaiterId,
    /// The waiter's name.
    #[serde(rename = "thread")]
    pub name: Text,
}

impl WaiterId {
    pub fn thread(tid: u32) -> Self {
        Self { kind: WaiterKind::Thread, numbered_by: 0, number: tid.into() }
    }

    pub fn goroutine(pid: u32, number: u64) -> Self {
        Self { kind: WaiterKind::Goroutine, numbered_by: pid, number }
    }

    /// For a table, where a bare number is a thread's.
    pub fn brief(self) -> String {
        if self.kind == WaiterKind::Thread { self.number.to_string() } else { self.to_string() }
    }
}

impl fmt::Display for WaiterId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}", self.kind, self.number)
    }
}

impl Waiter {
    pub fn thread(tid: u32, name: impl Into<Text>) -> Self {
        Self { id: WaiterId::thread(tid), name: name.into() }
    }

    /// `worker (7)`, for a table.
    pub fn label(&self) -> String {
        format!("{} ({})", self.name, self.id.brief())
    }
}

/// `thread 7 (worker)`, for a sentence.
impl fmt::Display for Waiter {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} ({})", self.id, self.name)
    }
}
