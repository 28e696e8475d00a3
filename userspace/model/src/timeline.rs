//! Waiting over time, in memory that does not grow with the length of the trace.

use crate::{LockId, Role, Snapshot};
use std::cmp::Reverse;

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
            let entries = self
                .slices
                .iter_mut()
                .flat_map(|slice| slice.contended.locks.iter_mut().chain(&mut slice.idle.locks));
            entries.filter(|(id, _)| *id == alias.from).for_each(|(id, _)| *id = alias.to);
        }
        let [contended, idle] = [false, true].map(|idle| {
            let locks = snapshot.locks.iter().filter(|lock| (lock.identity.role == Role::Idle) == idle);
            let mut largest = Largest {
                locks: locks.map(|lock| (lock.identity.id, lock.wait_ns())).collect(),
                other_ns: 0,
            };
            largest.trim();
            largest
        });
        let (start_ns, observed_ns) = (snapshot.start_ns, snapshot.duration_ns);
        let slice =
            Slice { start_ns, end_ns: start_ns.saturating_add(observed_ns), observed_ns, contended, idle };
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
        self.observed_ns = self.observed_ns.saturating_add(later.observed_ns);
        self.contended.absorb(later.contended);
        self.idle.absorb(later.idle);
    }
}

impl Largest {
    fn absorb(&mut self, later: Self) {
        self.other_ns = self.other_ns.saturating_add(later.other_ns);
        for (id, ns) in later.locks {
            match self.locks.iter_mut().find(|(known, _)| *known == id) {
                Some((_, sum)) => *sum = sum.saturating_add(ns),
                None => self.locks.push((id, ns)),
            }
        }
        self.trim();
    }

    fn trim(&mut self) {
        if self.locks.len() > MAX_LOCKS_PER_SLICE {
            self.locks.select_nth_unstable_by_key(MAX_LOCKS_PER_SLICE, |&(id, ns)| (Reverse(ns), id));
            let smaller = self.locks.drain(MAX_LOCKS_PER_SLICE..);
            self.other_ns = smaller.fold(self.other_ns, |sum, (_, ns)| sum.saturating_add(ns));
            self.locks.shrink_to_fit();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Access, LockIdentity, LockKind, LockStats, Site, Space, Stack, WaitSource};

    #[test]
    fn a_long_trace_keeps_its_total_in_few_slices() {
        let lock = |number: u64| {
            let identity = LockIdentity::named(Space::User, LockKind::Mutex, &number.to_string());
            let mut site = Site::new(Stack::default(), Access::Exclusive);
            site.wait.record(number, 1);
            LockStats { sites: vec![site], ..LockStats::new(identity.into(), WaitSource::Scheduler) }
        };
        let mut snapshot =
            Snapshot { duration_ns: 10, locks: (1..=50).map(lock).collect(), ..Snapshot::default() };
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
