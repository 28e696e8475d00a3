//! Two runs side by side, as rates. Its serialised form is the JSON of `diff`.

use crate::blind_spot::{self, BlindSpot};
use crate::named::named_enum;
use crate::report::Losses;
use crate::{LockId, LockKind, Machine, Space, Text};
use serde::Serialize;

/// Raised only by a change that would break a reader; added fields do not raise it.
pub const SCHEMA_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Diff {
    pub schema: u32,
    pub before: Run,
    pub after: Run,
    /// Where the waiting moved, a sentence each.
    pub summary: Vec<String>,
    /// By the size of the change.
    pub locks: Vec<LockChange>,
    /// Why the two runs may not be comparable. The first always says that single runs prove nothing.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Run {
    pub file: String,
    pub target: String,
    /// The target, with the name of a process in place of its bare number.
    #[serde(skip)]
    pub subject: String,
    pub machine: Machine,
    pub started_unix_ns: u64,
    pub duration_ns: u64,
    /// For all locks.
    pub wait_ns_per_s: u64,
    pub lost: Losses,
    #[serde(flatten, serialize_with = "blind_spot::list")]
    pub blind_spots: Vec<BlindSpot>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LockChange {
    /// In the later run, if it is there.
    pub id: LockId,
    pub name: Text,
    pub space: Space,
    pub kind: LockKind,
    #[serde(flatten)]
    pub change: Change,
    /// By the size of the change.
    pub callers: Vec<CallerChange>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CallerChange {
    pub function: Text,
    #[serde(flatten)]
    pub change: Change,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    pub presence: Presence,
    /// Null where the run did not see it.
    pub before: Option<Rates>,
    pub after: Option<Rates>,
    /// After minus before.
    pub change_ns_per_s: i64,
}

impl Change {
    /// In either direction.
    pub fn size(&self) -> u64 {
        self.change_ns_per_s.unsigned_abs()
    }
}

named_enum!(Presence {
    Both = "both",
    Appeared = "appeared",
    Vanished = "vanished",
});

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Rates {
    /// Waiting for each second of the run; 1,000,000,000 is one thread waiting all the time.
    pub wait_ns_per_s: u64,
    pub waits_per_s: Option<f64>,
    pub mean_ns: Option<u64>,
    pub p99_ns: Option<u64>,
    pub hold_mean_ns: Option<u64>,
    pub sampled: bool,
}
