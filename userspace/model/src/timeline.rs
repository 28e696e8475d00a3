//! Waiting over time, in memory that does not grow with the length of the trace.

use crate::sums::{add, total};
use crate::{LockId, Snapshot};
use std::cmp::Reverse;
use std::collections::BTreeMap;

const MAX_SLICES: usize = 240;
const MAX_LOCKS_PER_SLICE: usize = 32;

#[derive(Clone, Debug, Default)]
pub struct Timeline {
    slices: Vec<Slice>,
    /// The time that a slice should cover.
    width_ns: u64,
}

/// Some adjacent intervals.
#[derive(Clone, Debug, Default)]
pub struct Slice {
    pub start_ns: u64,
    pub end_ns: u64,
    /// Less than end minus start where a recording has a gap.
    pub observed_ns: u64,
    pub contended: Largest,
    /// Kept apart so that they crowd out no lock, and kept at all since a report may rank one after all.
    pub idle: Largest,
}

/// The locks that were most waited for, and the sum of the rest.
#[derive(Clone, Debug, Default)]
pub struct Largest {
    pub locks: Vec<(LockId, u64)>,
    pub other_ns: u64,
}

impl Timeline {
    pub fn add(&mut self, snapshot: &Snapshot) {
        for alias in &snapshot.aliases {
            let lists = self.slices.iter_mut().flat_map(|slice| [&mut slice.contended, &mut slice.idle]);
            let entries = lists.flat_map(|list| &mut list.locks);
            entries.filter(|(id, _)| *id == alias.from).for_each(|(id, _)| *id = alias.to);
        }
        let [contended, idle] = [false, true].map(|idle| {
            let locks = snapshot.locks.iter().filter(|lock| lock.identity.role.is_ranked() != idle);
            Largest::new(locks.map(|lock| (lock.identity.id, lock.wait_ns())).collect(), 0)
        });
        let (start_ns, end_ns, observed_ns) = (snapshot.start_ns, snapshot.end_ns(), snapshot.duration_ns);
        let slice = Slice { start_ns, end_ns, observed_ns, contended, idle };
        self.width_ns = self.width_ns.max(observed_ns);
        match self.slices.last_mut() {
            Some(last) if last.observed_ns.saturating_add(observed_ns / 2) <= self.width_ns => {
                last.absorb(slice)
            }
            _ => self.slices.push(slice),
        }
        if self.slices.len() > MAX_SLICES {
            self.halve();
        }
    }

    pub fn slices(&self) -> &[Slice] {
        &self.slices
    }

    fn halve(&mut self) {
        self.width_ns = self.width_ns.saturating_mul(2);
        let mut old = std::mem::take(&mut self.slices).into_iter();
        while let Some(mut first) = old.next() {
            if let Some(second) = old.next() {
                first.absorb(second);
            }
            self.slices.push(first);
        }
    }
}

impl Slice {
    fn absorb(&mut self, later: Self) {
        self.end_ns = later.end_ns;
        add(&mut self.observed_ns, later.observed_ns);
        self.contended.absorb(later.contended);
        self.idle.absorb(later.idle);
    }
}

impl Largest {
    fn new(mut locks: Vec<(LockId, u64)>, other_ns: u64) -> Self {
        locks.sort_unstable_by_key(|&(id, ns)| (Reverse(ns), id));
        let (kept, smaller) = locks.split_at(locks.len().min(MAX_LOCKS_PER_SLICE));
        Self { locks: kept.to_vec(), other_ns: total(smaller.iter().map(|&(_, ns)| ns).chain([other_ns])) }
    }

    fn absorb(&mut self, later: Self) {
        let mut sums = BTreeMap::new();
        self.locks.iter().chain(&later.locks).for_each(|&(id, ns)| add(sums.entry(id).or_default(), ns));
        *self = Self::new(sums.into_iter().collect(), total([self.other_ns, later.other_ns]));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::merge::tests::lock;

    #[test]
    fn a_long_trace_keeps_its_total_in_few_slices() {
        let locks = (1..=50).map(|ns| lock(&ns.to_string(), "f", ns)).collect();
        let mut snapshot = Snapshot { duration_ns: 10, locks, ..Snapshot::default() };
        let mut timeline = Timeline::default();
        for _ in 0..1001 {
            timeline.add(&snapshot);
            snapshot.start_ns += 10;
        }
        let slices = timeline.slices();
        assert!((MAX_SLICES / 2..=MAX_SLICES).contains(&slices.len()));
        assert!(slices.windows(2).all(|pair| pair[0].end_ns == pair[1].start_ns));
        let waits = slices.iter().flat_map(|slice| {
            slice.contended.locks.iter().map(|lock| lock.1).chain([slice.contended.other_ns])
        });
        assert_eq!(waits.sum::<u64>(), 1001 * 1275);
    }
}
