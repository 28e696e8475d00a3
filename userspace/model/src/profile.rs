//! What the views of one trace draw on.

use crate::report::{Lock, Report};
use crate::timeline::Timeline;
use crate::{LockStats, Snapshot};

/// A report ranks the locks and says which are idle; the snapshot behind it has their call sites.
pub struct Profile {
    pub report: Report,
    /// With its locks in order of id, as merging leaves them.
    pub snapshot: Snapshot,
    pub timeline: Option<Timeline>,
}

impl Profile {
    pub fn started_unix_ns(&self) -> u64 {
        self.report.started_unix_ns.saturating_add(self.snapshot.start_ns)
    }

    pub fn with_stats<'a>(&'a self, lock: &'a Lock) -> Option<(&'a Lock, &'a LockStats)> {
        let at = self.snapshot.locks.binary_search_by_key(&lock.id, |stats| stats.identity.id).ok()?;
        Some((lock, &self.snapshot.locks[at]))
    }

    /// In the report's order.
    pub fn contended(&self) -> impl Iterator<Item = (&Lock, &LockStats)> {
        self.report.locks.iter().filter_map(|lock| self.with_stats(lock))
    }
}
