//! What a rule has to say.

use lockscope_model::generics::shortened;
use lockscope_model::report::{Finding, Lock};
use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub(super) enum Kind {
    Stuck,
    Stall,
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

impl Kind {
    /// Null for a kind that advice has named.
    pub fn of(finding: &Finding) -> Option<Self> {
        finding.kind.parse().ok()
    }

    /// For the kinds whose rules have nothing more particular to say.
    fn cause(self) -> Option<&'static str> {
        Some(match self {
            Self::HotShard => "One of its shards takes most of the load.",
            Self::LongHold => "Its holds are long.",
            Self::ReadersStalled => "Its readers wait behind writers.",
            Self::Spinning => "Threads spin while they wait for it.",
            Self::BurnsCpu => "It is taken so often that the calls themselves fill the CPUs.",
            Self::Tracing => "lockscope itself holds it, to read the mappings of new processes.",
            Self::SendQueue => "Replies queue on it for their connection.",
            _ => return None,
        })
    }
}

/// A finding before it is tied to a lock and given specific advice.
pub(super) struct Diagnosis {
    pub kind: Kind,
    /// What advice calls it, in place of the kind's own name.
    pub name: Option<String>,
    pub at_stake_ns: u64,
    pub text: String,
    pub cause: Option<String>,
    pub remedy: Option<String>,
    /// Whether to follow it one must change the code that takes the lock.
    pub needs_source: bool,
    pub command: Option<String>,
}

impl Diagnosis {
    pub fn new(kind: Kind, at_stake_ns: u64, text: String) -> Self {
        let cause = kind.cause().map(str::to_owned);
        Self { kind, name: None, at_stake_ns, text, cause, remedy: None, needs_source: false, command: None }
    }

    pub fn cause(self, cause: impl Into<String>) -> Self {
        Self { cause: Some(cause.into()), ..self }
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
            cause: self.cause.map(|cause| shortened(&cause).into_owned()),
            remedy: self.remedy.map(|remedy| shortened(&remedy).into_owned()),
            command: self.command,
            at_stake_ns: self.at_stake_ns,
        }
    }
}
