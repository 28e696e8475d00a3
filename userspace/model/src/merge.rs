//! Adds up successive intervals in bounded memory.
//!
//! Past a limit the smallest entries fold into one named [`OTHER`], stacks first into one for each
//! caller. Totals stay right, and [`crate::Lost`] says how much went where.

mod entry;
mod list;
mod lock;
mod long_waits;
#[cfg(test)]
pub(crate) mod tests;

pub use entry::{OTHER, is_catch_all};
pub use list::MAX_ENTRIES;
pub use lock::{MAX_WORST, compact};
pub use long_waits::{LONG_WAITS_PER_SNAPSHOT, MAX_LONG_WAITS, keep_longest};

use crate::sums::{add, add_measured};
use crate::{Alias, LockId, LockIdentity, LockStats, Snapshot};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

/// For contended locks, and again for all other rows, whose long sleeps would crowd those out.
pub const MAX_LOCKS: usize = 2_000;
/// Recordings of version 1 must open as whole as they did in their release.
const MAX_LOCKS_OF_VERSION_1: usize = 20_000;
/// For each lock, the latest.
const MAX_KILLED_WAITS: usize = 256;
/// Adding to a long list costs as much for one small lock as for the sum of this many.
const FOLDED_AT_ONCE: usize = 64;

#[derive(Clone, Debug, Default)]
pub struct Merger {
    /// Everything but the locks.
    totals: Snapshot,
    locks: FxHashMap<LockId, LockStats>,
    renamed: FxHashMap<LockId, LockId>,
    has_started: bool,
    long_waits_since_limit: usize,
}

impl Merger {
    /// Intervals must come oldest first.
    pub fn add(&mut self, snapshot: &Snapshot) {
        self.add_totals(snapshot);
        for sum in self.locks.values_mut() {
            // What is still open is in this interval again. A deadlock that ended in a kill is not, and must stay.
            sum.open.retain(|wait| wait.killed && wait.owner.is_some());
            sum.open.drain(..sum.open.len().saturating_sub(MAX_KILLED_WAITS));
        }
        for &alias in &snapshot.aliases {
            self.add_alias(alias);
        }
        for lock in &snapshot.locks {
            self.add_lock(lock);
            self.long_waits_since_limit += lock.long_waits.len();
        }
        if self.long_waits_since_limit > MAX_LONG_WAITS {
            self.long_waits_since_limit = 0;
            keep_longest(self.locks.values_mut(), MAX_LONG_WAITS);
        }
        // The slack makes folding rare, and lets a newcomer grow before it is judged.
        if self.locks.len() > 3 * self.most_locks() {
            self.fold_smallest_locks();
        }
    }

    pub fn finish(mut self) -> Snapshot {
        self.fold_smallest_locks();
        keep_longest(self.locks.values_mut(), MAX_LONG_WAITS);
        for mut lock in std::mem::take(&mut self.locks).into_values() {
            lock::limit(&mut lock, MAX_ENTRIES, &mut self.totals.lost);
            let mut renamed = false;
            for activity in lock.occupancy.iter_mut().flat_map(|occupancy| &mut occupancy.activities) {
                let inner = activity.inner_lock.map(|id| self.current_id(id));
                renamed |= std::mem::replace(&mut activity.inner_lock, inner) != inner;
            }
            if renamed {
                compact(&mut lock, &mut self.totals.lost);
            }
            self.totals.locks.push(lock);
        }
        self.totals.locks.sort_unstable_by_key(|lock| lock.identity.id);
        self.totals
    }

    /// Whether `finish` may have to fold locks together.
    pub fn is_crowded(&self) -> bool {
        self.locks.len() > self.most_locks()
    }

    fn most_locks(&self) -> usize {
        if self.totals.asleep.is_some() { MAX_LOCKS } else { MAX_LOCKS_OF_VERSION_1 }
    }

    fn add_totals(&mut self, snapshot: &Snapshot) {
        let totals = &mut self.totals;
        if !std::mem::replace(&mut self.has_started, true) {
            totals.start_ns = snapshot.start_ns;
        }
        add(&mut totals.duration_ns, snapshot.duration_ns);
        totals.overhead_cpu_ns = add_measured(totals.overhead_cpu_ns, snapshot.overhead_cpu_ns);
        totals.thread_time_ns = add_measured(totals.thread_time_ns, snapshot.thread_time_ns);
        totals.cpu_time_ns = add_measured(totals.cpu_time_ns, snapshot.cpu_time_ns);
        totals.lock_cpu_ns = add_measured(totals.lock_cpu_ns, snapshot.lock_cpu_ns);
        totals.long_wait_ns = totals.long_wait_ns.max(snapshot.long_wait_ns);
        if let Some(asleep) = snapshot.asleep {
            totals.asleep.get_or_insert_default().merge(asleep);
        }
        if let Some(supply) = snapshot.cpu_supply {
            let sum = totals.cpu_supply.get_or_insert_default();
            add(&mut sum.free_ns, supply.free_ns);
            add(&mut sum.others_ns, supply.others_ns);
        }
        totals.blind_spots.extend(snapshot.blind_spots.iter().cloned());
        add(&mut totals.lost.dropped_wait_ns, snapshot.lost.dropped_wait_ns);
        add(&mut totals.lost.merged_wait_ns, snapshot.lost.merged_wait_ns);
        for (cause, &events) in &snapshot.lost.by_cause {
            totals.lost.count_named(cause, events);
        }
    }

    fn current_id(&self, mut id: LockId) -> LockId {
        while let Some(&next) = self.renamed.get(&id) {
            id = next;
        }
        id
    }

    fn add_alias(&mut self, alias: Alias) {
        // Only current ids are linked, so not even a damaged recording can make a loop.
        let (from, to) = (self.current_id(alias.from), self.current_id(alias.to));
        if from == to {
            return;
        }
        self.renamed.insert(from, to);
        self.totals.aliases.push(Alias { from, to });
        if let Some(sum) = self.locks.remove(&from) {
            self.add_lock(&sum);
        }
    }

    fn add_lock(&mut self, lock: &LockStats) {
        let id = self.current_id(lock.identity.id);
        let sum = self.locks.entry(id).or_insert_with(|| {
            LockStats::new(Arc::new(LockIdentity { id, ..(*lock.identity).clone() }), lock.wait_source)
        });
        // Later intervals know more about a lock's name and kind.
        if id == lock.identity.id && !Arc::ptr_eq(&sum.identity, &lock.identity) {
            sum.identity = lock.identity.clone();
        }
        lock::add_to(sum, lock, &mut self.totals.lost);
    }

    fn fold_smallest_locks(&mut self) {
        if !self.is_crowded() {
            return;
        }
        let named = self.locks.iter().filter(|(_, sum)| !is_catch_all(&sum.identity.name));
        let (contended, others): (Vec<_>, Vec<_>) =
            named.map(|(_, sum)| sum).partition(|sum| sum.identity.role.is_ranked());
        let beyond = |locks| beyond_the_largest(locks, self.most_locks());
        let smallest: Vec<_> = [contended, others].into_iter().flat_map(beyond).collect();
        for ids in smallest.chunks(FOLDED_AT_ONCE) {
            let mut sums = BTreeMap::new();
            for small in ids.iter().filter_map(|id| self.locks.remove(id)) {
                let folded = lock::anonymous(small, &mut self.totals.lost);
                let empty = || LockStats::new(folded.identity.clone(), folded.wait_source);
                lock::add_to(
                    sums.entry(folded.identity.id).or_insert_with(empty),
                    &folded,
                    &mut self.totals.lost,
                );
            }
            sums.values().for_each(|sum| self.add_lock(sum));
        }
    }
}

fn beyond_the_largest(mut locks: Vec<&LockStats>, kept: usize) -> impl Iterator<Item = LockId> {
    locks.sort_by_cached_key(|sum| (Reverse(sum.cost_ns()), sum.identity.id));
    locks.into_iter().skip(kept).map(|sum| sum.identity.id)
}
