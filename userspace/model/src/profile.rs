//! What the views of one trace draw on.

use crate::report::{Lock, Report};
use crate::timeline::Timeline;
use crate::{LockStats, Snapshot};
use rustc_hash::FxHashMap;

/// A report ranks the locks and says which are idle; the snapshot behind it has their call sites.
pub struct Profile {
    pub report: Report,
    pub snapshot: Snapshot,
    pub timeline: Option<Timeline>,
}

impl Profile {
    /// In the report's order.
    pub fn contended(&self) -> Vec<(&Lock, &LockStats)> {
        self.with_stats(&self.report.locks)
    }

    pub fn idle(&self) -> Vec<(&Lock, &LockStats)> {
        self.with_stats(&self.report.idle)
    }

    fn with_stats<'a>(&'a self, locks: &'a [Lock]) -> Vec<(&'a Lock, &'a LockStats)> {
        let all = self.snapshot.locks.iter();
        let by_id: FxHashMap<String, _> = all.map(|stats| (stats.identity.id.to_string(), stats)).collect();
        locks.iter().filter_map(|lock| Some((lock, *by_id.get(&lock.id)?))).collect()
    }
}
