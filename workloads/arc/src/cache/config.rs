//! What is fixed when a cache is made. The discriminants are those of `core/arc.h`.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

pub const MAX_SUBLISTS: u32 = 1024;
pub const MAX_BLOCK_SIZE: usize = 16 << 20;

#[derive(Clone, Debug)]
pub struct Config {
    /// `c_max`, in bytes. Headers count towards it.
    pub size: u64,
    /// 0 picks the larger of 4 and the number of CPUs.
    pub sublists: u32,
    pub lock: LockKind,
    pub lookup: Lookup,
    pub policy: Policy,
    pub eviction: Eviction,
    pub clock: Clock,
    /// The usual block size, which sizes the hash table.
    pub block_size: u32,
    /// Bytes charged for each header, a ghost's too. With 0, `size` holds exactly `size / block_size` blocks.
    pub header_size: u32,
    /// Seeds the choice of the sublist at which eviction starts.
    pub seed: u64,
}

impl Config {
    pub fn new(size: u64) -> Self {
        Config {
            size,
            sublists: 0,
            lock: LockKind::Mutex,
            lookup: Lookup::Striped,
            policy: Policy::AFTER,
            eviction: Eviction::Background,
            clock: Clock::Real,
            block_size: 8192,
            header_size: 264,
            seed: 0,
        }
    }

    /// With one thread, the same requests always give the same result.
    pub fn deterministic(size: u64) -> Self {
        Config { sublists: 1, eviction: Eviction::Inline, clock: Clock::Manual, ..Config::new(size) }
    }
}

/// An enum whose values have the names that users type.
macro_rules! named {
    ($(#[$doc:meta])* $type:ident { $($(#[$value_doc:meta])* $value:ident = $name:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum $type {
            $($(#[$value_doc])* #[serde(rename = $name)] $value,)+
        }

        impl $type {
            pub const ALL: &[$type] = &[$($type::$value),+];

            pub fn name(self) -> &'static str {
                match self {
                    $($type::$value => $name,)+
                }
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
                out.pad(self.name())
            }
        }

        impl FromStr for $type {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let found = Self::ALL.iter().find(|value| value.name() == text);
                found.copied().ok_or_else(|| format!("{text:?} is not one of {}", [$($name),+].join(", ")))
            }
        }
    };
}

named! {
    /// The kind of the list locks. Hash stripes are always mutexes.
    LockKind {
        Mutex = "mutex",
        Spin = "spin",
    }
}

named! {
    /// How a block is found, and which locks a hit takes.
    Lookup {
        /// Striped hash locks and a lock for each sublist.
        Striped = "striped",
        /// One lock for the table and all lists.
        Global = "global",
        /// Lock-free lookup; a hit still takes the global lock to update its list.
        Rcu = "rcu",
        /// As `Rcu`, but the lists have a lock of their own.
        RcuLru = "rcu-lru",
        /// As `Rcu`, but a hit only marks the block, and eviction reorders the list.
        Lazy = "lazy",
    }
}

named! {
    Eviction {
        /// A thread evicts, and allocators wait for it only when the cache is well over its target.
        Background = "background",
        /// Each allocation evicts for itself.
        Inline = "inline",
    }
}

named! {
    /// A critical section that [`super::Cache::inject_delay`] can lengthen.
    HotPath {
        Lookup = "lookup",
        AddReference = "add_reference",
        RemoveReference = "remove_reference",
        Eviction = "eviction",
    }
}

named! {
    /// One change of the 2014 metadata policy.
    Change {
        MinimumSize = "minimum-size",
        ShrinkP = "shrink-p",
        AggressiveP = "aggressive-p",
        BoundsOfP = "bounds-of-p",
        Dampener = "dampener",
        ShrinkerReply = "shrinker-reply",
        GhostMetadata = "ghost-metadata",
        MruExcess = "mru-excess",
        VictimType = "victim-type",
        SizeCounters = "size-counters",
        MetadataLimit = "metadata-limit",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    Real,
    /// Moves only through [`super::Cache::advance_clock`].
    Manual,
}

/// For each [`Change`], whether the cache follows the rule from before it or after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policy {
    pub(super) old_rules: u32,
}

impl Policy {
    pub const AFTER: Policy = Policy { old_rules: 0 };
    pub const BEFORE: Policy = Policy { old_rules: (1 << Change::ALL.len()) - 1 };

    pub fn with(self, change: Change) -> Policy {
        Policy { old_rules: self.old_rules & !(1 << change as u32) }
    }

    pub fn without(self, change: Change) -> Policy {
        Policy { old_rules: self.old_rules | 1 << change as u32 }
    }
}
