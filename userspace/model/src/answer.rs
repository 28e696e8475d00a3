//! What every view of a report opens with.

use crate::LockId;
use crate::named::named_enum;
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Answer {
    pub outlook: Outlook,
    #[schemars(with = "Option<String>")]
    pub lock_id: Option<LockId>,
    /// The lock, its holder, the gain and the cause.
    pub text: String,
    pub remedy: Option<String>,
    /// What to do now, without a full stop.
    pub next: String,
    /// A shell command for that.
    pub command: Option<String>,
}

named_enum!(
    /// What fixing a lock would bring.
    Outlook {
        Stuck = "stuck",
        Throughput = "throughput",
        Latency = "latency",
        Little = "little",
        /// A lock stands out, but its gain is not known.
        Unknown = "unknown",
        NotRuledOut = "not-ruled-out",
        NoContention = "no-contention",
    }
);
