//! What a rule has to say.

use lockscope_model::generics::shortened;
use lockscope_model::report::{Finding, Lock};
use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::Display)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub(super) enum Kind {
    Stuck,
    HotShard,
    TooFewShards,
    SleepsWhileHolding,
    NestedLock,
    HolderPreempted,
    ComputesWhileHolding,
    LongHold,
    ReadersStalled,
    Spinning,
    BurnsCpu,
    RareLongWait,
    Contended,
    Tracing,
    SendQueue,
    WorkQueue,
    NoSymbols,
    NotRuledOut,
    NoContention,
}

/// A finding before it is tied to a lock and given specific advice.
pub(super) struct Diagnosis {
    pub kind: Kind,
    /// What advice calls it, in place of the kind's own name.
    pub name: Option<String>,
    pub at_stake_ns: u64,
    pub text: String,
    pub remedy: Option<String>,
    /// Whether to follow it one must change the code that takes the lock.
    pub needs_source: bool,
    pub command: Option<String>,
}

impl Diagnosis {
    pub fn new(kind: Kind, at_stake_ns: u64, text: String) -> Self {
        Self { kind, name: None, at_stake_ns, text, remedy: None, needs_source: false, command: None }
    }

    /// For whoever can change the code that takes the lock.
    pub fn change(self, remedy: impl Into<String>) -> Self {
        Self { needs_source: true, ..self.remedy(remedy) }
    }

    /// For anyone who runs the program.
    pub fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }

    pub fn command(self, command: Option<String>) -> Self {
        Self { command, ..self }
    }

    pub fn about(self, lock: Option<&Lock>) -> Finding {
        Finding {
            kind: self.name.unwrap_or_else(|| self.kind.to_string()),
            lock: lock.map(|lock| lock.name.clone()),
            lock_id: lock.map(|lock| lock.id),
            text: shortened(&self.text).into_owned(),
            remedy: self.remedy.map(|remedy| shortened(&remedy).into_owned()),
            command: self.command,
            at_stake_ns: self.at_stake_ns,
        }
    }
}
