//! One wait, whole: who waited, who held the lock, and what the holder did meanwhile.

use crate::{Process, Stack, Text, Waiter};
use schemars::JsonSchema;
use serde::Serialize;
use std::ops::Range;

/// Times count from the start of the trace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[schemars(rename = "Worst")]
pub struct SingleWait {
    /// When the wait began, from the start of the trace.
    pub at_ns: u64,
    pub wait_ns: u64,
    /// The waiter's process. Null in a recording of release 0.1.0.
    pub pid: Option<u32>,
    #[serde(flatten)]
    pub waiter: Waiter,
    pub stack: Stack,
    /// Where the holder released the lock.
    pub holder_stack: Option<Stack>,
    /// The longest hold that it is known to have waited for. Only a long wait has one.
    pub hold: Option<Box<LongHold>>,
    /// The last release that woke it from a long sleep.
    pub wake_up: Option<Box<WakeUp>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct WakeUp {
    pub at_ns: u64,
    pub process: Process,
    #[serde(flatten)]
    pub waker: Waiter,
}

/// A stretch in which threads slept for a lock and nobody released it, and the thread that then did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct LongHold {
    pub process: Process,
    #[serde(flatten)]
    pub holder: Waiter,
    /// If not, the holder's own waits are not seen.
    pub in_target: bool,
    /// The previous release, or the arrival of a waiter. The hold itself may be older.
    pub from_ns: u64,
    pub released_ns: u64,
    /// The system call in which a kernel lock was released.
    pub syscall: Option<Text>,
    /// The file of /proc that this call read or wrote.
    pub proc_file: Option<Text>,
    /// The holder's place in its program, as it released a kernel lock.
    pub user_stack: Option<Stack>,
    pub conduct: Conduct,
    /// With `--statements`, those of its transaction that were seen, without literals.
    pub statements: Option<Text>,
}

/// What a holder did during a hold. Each time is a lower bound, so they need not add up to the hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Conduct {
    pub running_ns: u64,
    /// Waiting for a CPU.
    pub runnable_ns: u64,
    pub asleep_ns: u64,
    /// The system call of those sleeps, if they had one in common. For a database, it may be the wait event.
    pub slept_in: Option<Text>,
    /// Whether they were a single sleep.
    pub slept_once: bool,
}

pub fn overlap_ns(a: &Range<u64>, b: &Range<u64>) -> u64 {
    a.end.min(b.end).saturating_sub(a.start.max(b.start))
}

impl LongHold {
    pub fn span(&self) -> Range<u64> {
        self.from_ns..self.released_ns
    }

    pub fn duration_ns(&self) -> u64 {
        self.released_ns.saturating_sub(self.from_ns)
    }
}

impl SingleWait {
    pub fn end_ns(&self) -> u64 {
        self.at_ns.saturating_add(self.wait_ns)
    }

    pub fn span(&self) -> Range<u64> {
        self.at_ns..self.end_ns()
    }

    /// The hold, if it lasted for at least half of the wait.
    pub fn chief_hold(&self) -> Option<&LongHold> {
        self.hold.as_deref().filter(|hold| overlap_ns(&hold.span(), &self.span()) >= self.wait_ns / 2)
    }

    pub fn stacks_mut(&mut self) -> impl Iterator<Item = &mut Stack> {
        let in_program = self.hold.as_mut().and_then(|hold| hold.user_stack.as_mut());
        [&mut self.stack].into_iter().chain(&mut self.holder_stack).chain(in_program)
    }
}
