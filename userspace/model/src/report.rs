//! The ranked view of a snapshot. Its serialised form is the JSON that scripts rely on.

use crate::blind_spot::{self, BlindSpot};
use crate::named::named_enum;
use crate::{
    Activity, Answer, BlameSource, CpuSupply, Gain, HoldSource, LockId, LockKind, LongWaits, Machine, NoGain,
    OpenWait, Process, Role, SingleWait, Space, Stack, Stall, Statement, Text, ThreadWait, WaitSource, units,
};
use schemars::JsonSchema;
use serde::Serialize;
use std::collections::BTreeMap;

/// Raised only by a change that would break a reader; added fields do not raise it.
pub const SCHEMA_VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Report {
    pub schema: u32,
    pub target: String,
    pub machine: Machine,
    pub started_unix_ns: u64,
    pub duration_ns: u64,
    /// The summed lifetime of the target's threads.
    pub thread_time_ns: Option<u64>,
    pub cpu_time_ns: Option<u64>,
    /// CPU time that samples found inside lock functions and futex calls.
    pub lock_cpu_ns: Option<u64>,
    /// Null for a recording of release 0.1.0, which did not measure all sleep.
    pub time: Option<Time>,
    /// Null for a recording of release 0.1.0.
    pub cpu_supply: Option<CpuSupply>,
    /// The unexplained time that is in no row of `locks`, if there is much of it.
    #[serde(skip)]
    pub hidden_sleep_ns: Option<u64>,
    pub overhead: Overhead,
    pub lost: Losses,
    #[serde(flatten, serialize_with = "blind_spot::list")]
    #[schemars(with = "blind_spot::Listed")]
    pub blind_spots: Vec<BlindSpot>,
    /// Null without `-l`, `-f` and `-d`.
    pub filter: Option<Filter>,
    /// Null where a filter has left its lock out.
    pub answer: Option<Answer>,
    /// Those that are `stuck` and those of the answer's lock, and then in the order of their locks.
    pub findings: Vec<Finding>,
    /// Null for a recording of release 0.1.0.
    pub long_waits: Option<LongWaits>,
    /// The longest first.
    pub stalls: Vec<Stall>,
    /// By total wait plus CPU time.
    pub locks: Vec<Lock>,
    /// Condition variables, joins and work queues, by total wait.
    pub idle: Vec<Lock>,
    /// The I/O that the program names itself, by total wait.
    pub io: Vec<Lock>,
    /// Sleep that is not known to be for a lock, for I/O or for work, by total wait.
    pub unexplained: Vec<Lock>,
}

/// Where the target's thread time went. The six parts add up to `thread_ns`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Time {
    pub thread_ns: u64,
    /// On a CPU, and not spinning for a lock.
    pub running_ns: u64,
    /// Waiting for a CPU, outside the waits for locks.
    pub runnable_ns: u64,
    pub lock_ns: u64,
    pub idle_ns: u64,
    pub io_ns: u64,
    /// Unclassified and unexplained waits, and sleep that no row has.
    pub unexplained_ns: u64,
    /// Whether the last four rest on sampled waits.
    pub sampled: bool,
}

named_enum!(
    /// The figure of its waits that ranks a lock or a row.
    #[derive(Default)]
    Sort {
        #[default]
        Total = "total",
        P99 = "p99",
        Max = "max",
    }
);

/// What filters left out of a report. Idle waits do not count.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Filter {
    /// Such as `-l mmap_lock -d 5000`.
    pub flags: String,
    /// Whether any lock or idle wait is left.
    pub matched: bool,
    pub left_out_ns: u64,
    /// The waiting before any was left out.
    pub whole_ns: u64,
    /// Whether `left_out_ns` is an estimate.
    pub sampled: bool,
}

impl Filter {
    /// `1.31 s of waiting is left out, 16.5% of all`.
    pub fn left_out(&self) -> String {
        let time = units::marked(units::duration(self.left_out_ns), self.sampled);
        match units::ratio(self.left_out_ns, self.whole_ns) {
            Some(part @ f64::MIN_POSITIVE..) => {
                format!("{time} of waiting is left out, {} of all", units::share(part))
            }
            _ => "no waiting is left out".to_owned(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Overhead {
    pub cpu_ns: Option<u64>,
    /// Of all the machine's CPU time, 0 to 1.
    pub share: Option<f64>,
    /// The share that it was to stay under; null for no limit.
    pub budget: Option<f64>,
}

impl Overhead {
    pub fn is_over_budget(&self) -> bool {
        self.share.zip(self.budget).is_some_and(|(share, budget)| share > budget)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Losses {
    /// Events.
    pub total: u64,
    /// The share of all waiting that was dropped, or merged into a catch-all row; 0 to 1.
    pub wait_share: f64,
    pub by_cause: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Finding {
    pub kind: String,
    /// The lock's name; null for a finding about the whole run.
    pub lock: Option<Text>,
    #[schemars(with = "Option<String>")]
    pub lock_id: Option<LockId>,
    pub text: String,
    /// The gist of `text` for a lock, without its name and figures.
    pub cause: Option<String>,
    pub remedy: Option<String>,
    /// A shell command that tests the remedy.
    pub command: Option<String>,
    pub at_stake_ns: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Lock {
    #[schemars(with = "String")]
    pub id: LockId,
    /// Whether the id survives a rebuild.
    pub id_stable: bool,
    pub name: Text,
    /// As text shows it: shortened and, if the name is an offset, with the nearest function that has a name.
    pub label: Text,
    /// The program or library that takes a user lock.
    pub file: Option<Text>,
    pub space: Space,
    pub kind: LockKind,
    pub role: Role,
    /// Why a lock that threads queue on is filed as idle.
    pub idle_reason: Option<String>,
    /// What gives a condition variable, a semaphore or a pipe its role, such as who wakes its waiters.
    pub evidence: Option<String>,
    /// Null where the trace cannot tell, and for a row that is not ranked.
    pub gain: Option<Gain>,
    /// Why a ranked lock has no `gain`.
    pub no_gain: Option<NoGain>,
    /// For a kernel lock, the user lock whose futex calls take it.
    #[schemars(with = "Option<String>")]
    pub consequence_of: Option<LockId>,
    pub processes: Vec<Process>,
    pub wait_source: WaitSource,
    pub wait: Durations,
    /// Waits that gave up at their deadline. Null where the source cannot tell.
    pub timeouts: Option<u64>,
    /// CPU time in its lock functions and futex calls, beside `wait`. Always an estimate from timer samples.
    pub cpu_ns: Option<u64>,
    pub modes: Modes,
    pub hold: Option<Hold>,
    /// Successful acquisitions, where the source sees the uncontended ones too.
    pub acquisitions: Option<u64>,
    pub failed_trylocks: Option<u64>,
    /// With `--futex-calls`: the calls that returned without sleeping, which are no part of `wait`.
    pub calls_without_sleep: Option<u64>,
    /// By total wait plus CPU time.
    pub callers: Vec<Caller>,
    /// For a kernel lock, by wait.
    pub user_callers: Vec<UserCaller>,
    /// By blame.
    pub holders: Vec<Holder>,
    /// The same blame, by process.
    pub holding_processes: Vec<HoldingProcess>,
    /// Members of a class, by total wait.
    pub instances: Vec<Instance>,
    /// The size of the class, where it is known.
    pub members: Option<u32>,
    /// Each waiter's part, by total wait.
    pub threads: Vec<ThreadWait>,
    /// The longest waits, which sampling never drops.
    pub worst: Vec<SingleWait>,
    /// Waits that still went on at the end.
    pub open: Vec<OpenWait>,
    /// With `--statements`: those that waited and those that blocked, by waiting.
    pub statements: Vec<Statement>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Durations {
    /// Null where timer samples give only a total.
    pub count: Option<u64>,
    pub total_ns: u64,
    /// The 95% interval of a total that comes from windows; otherwise null.
    pub total_interval_ns: Option<[u64; 2]>,
    pub mean_ns: Option<u64>,
    pub p50_ns: Option<u64>,
    pub p99_ns: Option<u64>,
    pub max_ns: Option<u64>,
    pub unfinished: u64,
    pub sampled: bool,
    pub histogram: Vec<Bucket>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Bucket {
    pub low_ns: u64,
    /// Included.
    pub high_ns: u64,
    pub count: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Modes {
    /// Null for a lock without readers and writers.
    pub read: Option<Durations>,
    pub write: Option<Durations>,
    pub spinning_ns: Option<u64>,
    pub asleep_ns: Option<u64>,
    /// Woken, but waiting for a CPU.
    pub runnable_ns: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Hold {
    pub source: HoldSource,
    #[serde(flatten)]
    pub times: Durations,
    /// The share of time that the lock, or the busiest member of a class, was held exclusively; 0 to 1.
    pub utilization: Option<f64>,
    /// What holders did, by time.
    pub activities: Vec<Activity>,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Caller {
    pub function: Text,
    pub wait: Durations,
    pub cpu_ns: Option<u64>,
    pub hold: Option<Durations>,
    pub failed_trylocks: Option<u64>,
    /// With `--futex-calls`: the calls that returned without sleeping, which are no part of `wait`.
    pub calls_without_sleep: Option<u64>,
    /// By total wait.
    pub stacks: Vec<WeightedStack>,
    /// By CPU time.
    pub cpu_stacks: Vec<WeightedStack>,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Holder {
    /// The function that releases the lock.
    pub function: Text,
    pub blamed_ns: u64,
    pub source: BlameSource,
    /// By blame.
    pub processes: Vec<Process>,
    /// By blame.
    pub stacks: Vec<WeightedStack>,
}

/// A process that held a lock, inside the target or not, and the waiting that it caused.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct HoldingProcess {
    #[serde(flatten)]
    pub process: Process,
    pub blamed_ns: u64,
}

/// The function of a program that led to waiting for a kernel lock. Its figures are from a sample.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct UserCaller {
    pub function: Text,
    pub wait_ns: u64,
    /// By wait.
    pub stacks: Vec<WeightedStack>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct WeightedStack {
    pub ns: u64,
    pub stack: Stack,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Instance {
    pub name: Text,
    pub wait: Durations,
    pub held_ns: Option<u64>,
}
