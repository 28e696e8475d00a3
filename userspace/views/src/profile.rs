//! What the views of one trace draw on.

use crate::timeline::Timeline;
use lockscope_model::report::{Lock, Report};
use lockscope_model::{LockStats, Snapshot};
use rustc_hash::FxHashMap;

/// A report ranks the locks and says which are idle; the snapshot behind it has their call sites.
#[derive(Clone, Copy)]
pub struct Profile<'a> {
    pub report: &'a Report,
    pub snapshot: &'a Snapshot,
    pub timeline: Option<&'a Timeline>,
}

impl<'a> Profile<'a> {
    pub fn new(report: &'a Report, snapshot: &'a Snapshot) -> Self {
        Self { report, snapshot, timeline: None }
    }

    /// In the report's order.
    pub(crate) fn contended(&self) -> Vec<(&'a Lock, &'a LockStats)> {
        self.with_stats(&self.report.locks)
    }

    pub(crate) fn with_stats(&self, locks: &'a [Lock]) -> Vec<(&'a Lock, &'a LockStats)> {
        let all = self.snapshot.locks.iter();
        let by_id: FxHashMap<String, _> = all.map(|stats| (stats.identity.id.to_string(), stats)).collect();
        locks.iter().filter_map(|lock| Some((lock, *by_id.get(&lock.id)?))).collect()
    }
}

/// A sum that no recording can overflow.
pub(crate) fn total(values: impl IntoIterator<Item = u64>) -> u64 {
    values.into_iter().fold(0, u64::saturating_add)
}

pub(crate) fn total_wait_ns(locks: &[Lock]) -> u64 {
    total(locks.iter().map(|lock| lock.wait.total_ns))
}
