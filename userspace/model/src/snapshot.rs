//! One interval of a trace, and the facts that hold for a whole trace.

use crate::sums::{add, total};
use crate::{BlindSpot, LockId, LockStats, Loss};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Machine {
    pub hostname: String,
    pub kernel: String,
    pub architecture: String,
    pub cpu_model: String,
    pub cpus: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TraceInfo {
    /// What was traced, in words: a command line, `pid 12`, `cgroup /a/b` or `all`.
    pub target: String,
    /// The target as arguments to lockscope, such as `--pid 12` or `-- server -v`.
    pub target_arguments: Vec<String>,
    pub machine: Machine,
    pub started_unix_ns: u64,
    pub lockscope_version: String,
    /// The overhead budget, and the facts about the machine and the tracer that findings go by.
    pub settings: BTreeMap<String, String>,
}

impl TraceInfo {
    /// The setting that has a flight recorder's trigger.
    pub const TRIGGER: &str = "trigger_ns";

    pub fn trigger_ns(&self) -> Option<u64> {
        self.settings.get(Self::TRIGGER)?.parse().ok()
    }
}

/// What was dropped, or kept without its lock or stack.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lost {
    /// Events by cause.
    pub by_cause: BTreeMap<String, u64>,
    /// Waiting that is in no lock's total.
    pub dropped_wait_ns: u64,
    /// Waiting that is in the totals, but merged into a catch-all lock or stack.
    pub merged_wait_ns: u64,
}

impl Lost {
    pub fn count(&mut self, cause: Loss, events: u64) {
        self.count_named(cause.as_str(), events);
    }

    /// For a cause that comes from a recording, which another release may have written.
    pub fn count_named(&mut self, cause: &str, events: u64) {
        if events > 0 {
            add(self.by_cause.entry(cause.to_owned()).or_default(), events);
        }
    }

    pub fn has(&self, cause: Loss) -> bool {
        self.by_cause.contains_key(cause.as_str())
    }

    pub fn total(&self) -> u64 {
        total(self.by_cause.values().copied())
    }
}

/// Two classes of heap locks turned out to be one: earlier intervals' `from` belongs to `to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alias {
    pub from: LockId,
    pub to: LockId,
}

/// All the sleep of the target's threads, each up to its wake-up. Only windows make it an estimate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Asleep {
    pub idle_ns: u64,
    pub io_ns: u64,
    /// The rest, which the snapshot's locks divide among them.
    pub in_rows_ns: u64,
}

impl Asleep {
    pub fn merge(&mut self, other: Self) {
        add(&mut self.idle_ns, other.idle_ns);
        add(&mut self.io_ns, other.io_ns);
        add(&mut self.in_rows_ns, other.in_rows_ns);
    }
}

/// The time of the CPUs that the target may use, besides its own and the profiler's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct CpuSupply {
    /// Idle, and within the target's cgroup quota.
    pub free_ns: u64,
    /// Used by other programs and by interrupts.
    pub others_ns: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Snapshot {
    /// From the start of the trace.
    pub start_ns: u64,
    pub duration_ns: u64,
    /// Idle waits included, in no order, one entry per id.
    pub locks: Vec<LockStats>,
    pub aliases: Vec<Alias>,
    pub lost: Lost,
    pub blind_spots: BTreeSet<BlindSpot>,
    /// CPU time of the profiler: its process, its BPF programs and, since format version 2, the traps that reach them.
    pub overhead_cpu_ns: Option<u64>,
    /// The summed lifetime of the target's threads within the interval.
    pub thread_time_ns: Option<u64>,
    /// CPU time of the target.
    pub cpu_time_ns: Option<u64>,
    /// The part of it that timer samples found inside lock functions and futex calls.
    pub lock_cpu_ns: Option<u64>,
    /// Null in a recording of version 1.
    pub asleep: Option<Asleep>,
    /// Null in a recording of version 1.
    pub cpu_supply: Option<CpuSupply>,
    /// From this length on, waits are kept one by one. Null in a recording of version 1.
    pub long_wait_ns: Option<u64>,
}

impl Snapshot {
    pub fn end_ns(&self) -> u64 {
        self.start_ns.saturating_add(self.duration_ns)
    }
}
