//! The intervals of a trace, within bounded memory.

use super::rows::{self, Grouping, Key, Measure};
use lockscope_model::merge::{LONG_WAITS_PER_SNAPSHOT, Merger, keep_longest};
use lockscope_model::{LockStats, Snapshot};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// Past either limit, short old intervals are joined: time gets coarser, and no total changes.
const MAX_INTERVALS: usize = 3_600;
const MAX_ENTRIES: usize = 200_000;
/// The newest intervals are never joined, and as many older ones always stay apart.
const RECENT: usize = 16;

pub struct Interval {
    pub snapshot: Snapshot,
    /// The variant of the comparison that was in effect throughout.
    pub variant: Option<usize>,
    pub wait_ns: u64,
    entries: usize,
    totals: Option<((Grouping, Measure), FxHashMap<Key, u64>)>,
}

impl Interval {
    fn new(snapshot: Snapshot, variant: Option<usize>) -> Self {
        let wait_ns = crate::report::ranked_wait_ns(&snapshot);
        let rows = |lock: &LockStats| 1 + lock.sites.len() + lock.instances.len() + lock.long_waits.len();
        let entries = snapshot.locks.iter().map(rows).sum();
        Self { snapshot, variant, wait_ns, entries, totals: None }
    }

    /// The time of one row, once [`History::index`] has covered this interval.
    pub fn total_ns(&self, key: Key) -> u64 {
        self.totals.as_ref().and_then(|(_, totals)| totals.get(&key)).copied().unwrap_or(0)
    }
}

#[derive(Default)]
pub struct History {
    intervals: Vec<Interval>,
    /// All intervals as one; kept up from the first time that it is asked for.
    whole: Option<Merger>,
    /// Events lost since the start.
    pub lost: u64,
}

impl History {
    pub fn intervals(&self) -> &[Interval] {
        &self.intervals
    }

    pub fn push(&mut self, snapshot: Snapshot, variant: Option<usize>) {
        if let Some(whole) = &mut self.whole {
            whole.add(&snapshot);
        }
        self.lost = self.lost.saturating_add(snapshot.lost.total());
        self.intervals.push(Interval::new(snapshot, variant));
        while self.intervals.len() > 2 * RECENT && self.is_over_budget() {
            self.join_shortest_pair();
        }
    }

    fn is_over_budget(&self) -> bool {
        self.intervals.len() > MAX_INTERVALS
            || self.intervals.iter().map(|interval| interval.entries).sum::<usize>() > MAX_ENTRIES
    }

    fn join_shortest_pair(&mut self) {
        let pairs = self.intervals[..self.intervals.len() - RECENT].windows(2).enumerate();
        let shortest =
            pairs.min_by_key(|(_, pair)| pair[1].snapshot.end_ns().saturating_sub(pair[0].snapshot.start_ns));
        let at = shortest.map_or(0, |(at, _)| at);
        let mut sum = self.merger(at..at + 2).finish();
        // Single waits do not add up, so joining alone would free none of their room.
        keep_longest(&mut sum.locks, LONG_WAITS_PER_SNAPSHOT);
        let joined = Interval::new(sum, self.variant(at..at + 2));
        self.intervals.splice(at..at + 2, [joined]);
    }

    fn merger(&self, range: Range<usize>) -> Merger {
        let mut merger = Merger::default();
        self.intervals[range].iter().for_each(|interval| merger.add(&interval.snapshot));
        merger
    }

    pub fn merged(&mut self, range: Range<usize>) -> Snapshot {
        if range.len() <= RECENT || range.len() < self.intervals.len() {
            return self.merger(range).finish();
        }
        let whole = self.whole.take().unwrap_or_else(|| self.merger(range));
        self.whole.insert(whole).clone().finish()
    }

    pub fn whole(&mut self) -> Snapshot {
        self.merged(0..self.intervals.len())
    }

    /// The last `count` intervals of one variant, as one.
    pub fn merged_of(&self, variant: usize, count: usize) -> Snapshot {
        let own = self.intervals.iter().rev().filter(|interval| interval.variant == Some(variant));
        let latest: Vec<_> = own.take(count).collect();
        let mut merger = Merger::default();
        latest.iter().rev().for_each(|interval| merger.add(&interval.snapshot));
        merger.finish()
    }

    /// The variant that all of these intervals share.
    pub fn variant(&self, range: Range<usize>) -> Option<usize> {
        let intervals = &self.intervals[range];
        intervals.first()?.variant.filter(|&first| intervals.iter().all(|other| other.variant == Some(first)))
    }

    /// The index of the last interval that began by this time. Joining changes indices, but not times.
    pub fn at(&self, ns: u64) -> usize {
        self.intervals.partition_point(|interval| interval.snapshot.start_ns <= ns).saturating_sub(1)
    }

    /// The intervals in which a stretch of time lies.
    pub fn covering(&self, span_ns: Range<u64>) -> Range<usize> {
        self.at(span_ns.start)..(self.at(span_ns.end.max(span_ns.start)) + 1).min(self.intervals.len())
    }

    /// Prepares [`Interval::total_ns`] for the rows of one table.
    pub fn index(&mut self, range: Range<usize>, grouping: Grouping, measure: Measure) {
        for interval in &mut self.intervals[range] {
            if interval.totals.as_ref().is_none_or(|(table, _)| *table != (grouping, measure)) {
                let totals = rows::totals(&interval.snapshot, grouping, measure);
                interval.totals = Some(((grouping, measure), totals));
            }
        }
    }
}

/// An amount per nanosecond in at most `points` equal runs of intervals.
pub fn rates(intervals: &[Interval], points: usize, amount: impl Fn(&Interval) -> u64) -> Vec<f64> {
    let points = points.min(intervals.len());
    let rate = |point: usize| {
        let run = &intervals[point * intervals.len() / points..(point + 1) * intervals.len() / points];
        let duration: f64 = run.iter().map(|interval| interval.snapshot.duration_ns as f64).sum();
        run.iter().map(|interval| amount(interval) as f64).sum::<f64>() / duration.max(1.0)
    };
    (0..points).map(rate).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::fixture::{MS, SECOND, mutex, snapshot};
    use lockscope_model::SingleWait;

    fn second(number: u64) -> Snapshot {
        Snapshot { start_ns: number * SECOND, ..snapshot(vec![mutex("a", 8, MS)]) }
    }

    #[test]
    fn a_long_trace_gets_coarser_and_keeps_its_totals() {
        let mut history = History::default();
        let seconds = MAX_INTERVALS as u64 + 50;
        (0..seconds).for_each(|number| history.push(second(number), None));
        let intervals = history.intervals();
        assert_eq!(intervals.len(), MAX_INTERVALS);
        let each = Interval::new(second(0), None).wait_ns;
        assert_eq!(intervals.iter().map(|interval| interval.wait_ns).sum::<u64>(), seconds * each);
        assert_eq!(intervals[0].snapshot.duration_ns, 2 * SECOND);
        assert_eq!(intervals[MAX_INTERVALS - 1].snapshot.duration_ns, SECOND);
        assert_eq!(history.at(3 * SECOND), 1);
    }

    #[test]
    fn long_waits_are_bounded_and_the_longest_stays() {
        let mut history = History::default();
        for number in 0..600 {
            let mut snapshot = second(number);
            let wait = |nth| SingleWait {
                at_ns: number * SECOND + nth,
                wait_ns: if (number, nth) == (1, 7) { 300 * MS } else { 10 * MS },
                ..SingleWait::default()
            };
            snapshot.locks[0].long_waits = (0..LONG_WAITS_PER_SNAPSHOT as u64).map(wait).collect();
            history.push(snapshot, None);
        }
        let kept = || history.intervals().iter().flat_map(|it| &it.snapshot.locks[0].long_waits);
        assert!(kept().count() <= MAX_ENTRIES);
        assert_eq!(kept().map(|wait| wait.wait_ns).max(), Some(300 * MS));
        assert!(history.intervals().len() > 300, "time is no coarser than it must be");
    }

    #[test]
    fn the_whole_trace_includes_what_came_after_it_was_first_merged() {
        let mut history = History::default();
        (0..20).for_each(|number| history.push(second(number), None));
        assert_eq!(history.merged(0..20).duration_ns, 20 * SECOND);
        history.push(second(20), None);
        assert_eq!(history.merged(0..21).duration_ns, 21 * SECOND);
    }
}
