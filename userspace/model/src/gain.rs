//! What ending a lock's contention would gain. `docs/gain.md` has the method.

use crate::LockId;
use crate::named::named_enum;
use schemars::JsonSchema;
use serde::Serialize;

/// The throughput with a lock's contention gone, over today's.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Gain {
    pub low: f64,
    pub expected: f64,
    pub high: f64,
    pub limit: Limit,
    /// The lock that would be full next, if that is the limit.
    #[schemars(with = "Option<String>")]
    pub next_lock: Option<LockId>,
    /// Where the load is the limit: the share of its threads' busy time that this lock takes; 0 to 1.
    pub latency_share: Option<f64>,
    /// Other locks with the same cause, whose contention is taken to end too.
    #[schemars(with = "Vec<String>")]
    pub together_with: Vec<LockId>,
}

impl Gain {
    /// Less is hard to tell from noise, and seldom worth a change.
    pub const WORTHWHILE: f64 = 1.2;

    pub fn is_worthwhile(&self) -> bool {
        self.expected >= Self::WORTHWHILE
    }
}

named_enum!(
    /// What would stop the throughput from rising further.
    Limit {
        Cpus = "cpus",
        /// The threads that wait would be busy all the time.
        Threads = "threads",
        NextLock = "next-lock",
        /// The threads keep up with their work, so it is paced from outside.
        Load = "load",
    }
);

named_enum!(
    /// Why a lock has no gain.
    NoGain {
        Negligible = "negligible",
        /// It is only taken because of another lock.
        Consequence = "consequence",
        Unclassified = "unclassified",
        Stuck = "stuck",
        ShortTrace = "short-trace",
        WholeMachine = "whole-machine",
        Losses = "losses",
        NotMeasured = "not-measured",
    }
);

impl NoGain {
    /// A clause that follows "because".
    pub fn reason(self) -> &'static str {
        match self {
            Self::Negligible => "it costs too little to matter",
            Self::Consequence => "its waiting is only the result of something else",
            Self::Unclassified => "it is not known to be one lock",
            Self::Stuck => "its waits do not end",
            Self::ShortTrace => "the trace is shorter than a tenth of a second",
            Self::WholeMachine => "a whole machine has no one throughput",
            Self::Losses => "too much of the waiting was lost",
            Self::NotMeasured => "this trace did not measure the free CPUs",
        }
    }
}
