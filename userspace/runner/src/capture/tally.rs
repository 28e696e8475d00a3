//! Adds up an interval's rows, in bounded memory, until they are named.

use super::handovers::Handover;
use super::stacks::Trace;
use lockscope_model::{Loss, Lost, OpenWait, Span, Stack, Text, ThreadWait, Timing, Waiter};
use lockscope_probe::{Measure, Row, Single, WaitEnd, pid_of};
use rustc_hash::FxHashMap;

/// Past this many rows, waits lose their lock's address; past twice as many, their stack as well.
const MAX_WAIT_ROWS: usize = 40_000;
/// Past this many, further details such as threads and members are dropped.
const MAX_DETAIL_ROWS: usize = 60_000;
const WORST_PER_ROW: usize = 10;
/// Long waits are kept beyond a row's worst. The row's own limit keeps idle threads from taking all the room.
const LONG_WAITS_PER_ROW: usize = 500;
const MAX_LONG_WAITS: usize = 50_000;

/// How the rows of one metric are kept, and what they give up when there are too many.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    /// It has a histogram, and is merged but never dropped: it gives up its lock, if that is an address, and then
    /// its stack. With `needs_stack`, a row without one may not get its lock's name, and counts as merged.
    Wait {
        by_address: bool,
        needs_stack: bool,
    },
    /// The same, but its time is no waiting.
    Hold {
        by_address: bool,
    },
    Detail,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RowKey {
    pub space: u64,
    /// Null for a row without a stack, or with one that was lost.
    pub trace: Option<Trace>,
    pub measure: Measure,
}

/// One wait, whole.
#[derive(Clone, Debug, Default)]
pub(crate) struct Episode {
    pub started_at: u64,
    pub ns: u64,
    pub pid: u32,
    pub waiter: Waiter,
    pub holder: Option<Trace>,
    pub handover: Option<Handover>,
    pub began_before_trace: bool,
    pub killed: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Totals {
    pub timing: Timing,
    pub part_ns: u64,
    pub span: Span,
    /// Sleeps that may or may not have been retries.
    pub guesses: u64,
    pub thread: Option<Text>,
    /// The longest first, and all the long ones for which there is room.
    pub worst: Vec<Episode>,
    /// Still waiting at the end of the interval, or when killed.
    pub open: Vec<Episode>,
    /// Left over from the last interval, in which its lock had no name yet.
    pub carried: bool,
}

/// What is known of a single wait besides its row.
#[derive(Default)]
pub(crate) struct Behind {
    /// The stack that kept it waiting.
    pub holder: Option<Trace>,
    pub handover: Option<Handover>,
    pub is_long: bool,
}

pub(crate) type Rows = Vec<(RowKey, Totals)>;

#[derive(Default)]
pub(crate) struct Tally {
    rows: FxHashMap<RowKey, Totals>,
    wait_rows: usize,
    long_waits: usize,
    pub lost: Lost,
    /// What the latest walk over the tasks found.
    open: Vec<(RowKey, Shape, Episode)>,
    /// When the trace ended. The programs run on for a moment, and what they send then is not part of it.
    pub closed_at: Option<u64>,
}

impl Episode {
    /// `instance` is the member of the class that it waits for.
    pub fn open_wait(&self, stack: Stack, instance: Text) -> OpenWait {
        let &Self { pid, ns: waited_ns, began_before_trace, killed, .. } = self;
        OpenWait {
            pid,
            waiter: self.waiter.clone(),
            instance,
            waited_ns,
            began_before_trace,
            killed,
            stack,
            owner: None,
        }
    }
}

impl Totals {
    pub fn of_thread(&self, space: u64, tid: u32) -> ThreadWait {
        let Timing { count, total_ns, .. } = self.timing;
        let waiter = Waiter::thread(tid, self.thread.clone().unwrap_or_default());
        ThreadWait { pid: pid_of(space), waiter, count, total_ns }
    }

    fn add_worst(&mut self, episode: Episode, may_grow: bool) {
        let room = (self.worst.len() + usize::from(may_grow)).clamp(WORST_PER_ROW, LONG_WAITS_PER_ROW);
        self.worst.insert(self.worst.partition_point(|worse| worse.ns >= episode.ns), episode);
        self.worst.truncate(room);
    }

    fn add_unfinished(&mut self, episode: &Episode) {
        self.timing.count += 1;
        self.timing.unfinished += 1;
        self.timing.lower_min(episode.ns.max(1));
        self.timing.max_ns = self.timing.max_ns.max(episode.ns);
        self.timing.histogram.record(episode.ns, 1);
        self.add_worst(episode.clone(), false);
    }
}

impl Tally {
    /// The row for a key, or the nearest that the limits allow. `added` is what the caller brings to it.
    fn row(&mut self, mut key: RowKey, shape: Shape, added: &Timing) -> Option<&mut Totals> {
        let (Shape::Wait { by_address, .. } | Shape::Hold { by_address }) = shape else {
            if self.rows.len() - self.wait_rows >= MAX_DETAIL_ROWS && !self.rows.contains_key(&key) {
                self.lost.count(Loss::DetailsDropped, added.count);
                return None;
            }
            return Some(self.rows.entry(key).or_default());
        };
        let mut merged = matches!(shape, Shape::Wait { needs_stack: true, .. }) && key.trace.is_none();
        if self.wait_rows >= MAX_WAIT_ROWS && !self.rows.contains_key(&key) {
            if by_address {
                key.measure.lock = 0;
            }
            if self.wait_rows >= 2 * MAX_WAIT_ROWS && !self.rows.contains_key(&key) {
                key.trace = None;
            }
            self.lost.count(Loss::RowsMerged, added.count);
            merged = true;
        }
        if merged && matches!(shape, Shape::Wait { .. }) {
            self.lost.merged_wait_ns += added.total_ns;
        }
        Some(self.rows.entry(key).or_insert_with(|| {
            self.wait_rows += 1;
            Totals::default()
        }))
    }

    pub fn add(&mut self, mut row: Row, shape: Shape, trace: Option<Trace>, behind: Behind) {
        if let Some(Single { end: None | Some(WaitEnd::Ended), started_at, ns, .. }) = row.single
            && self.closed_at.is_some_and(|closed_at| started_at + ns > closed_at)
        {
            return;
        }
        if shape == Shape::Detail {
            row.timing.histogram = Default::default();
        }
        let Behind { holder, handover, is_long } = behind;
        self.long_waits += usize::from(is_long);
        let may_grow = is_long && self.long_waits <= MAX_LONG_WAITS;
        let key = RowKey { space: row.key.space, trace, measure: row.key.measure };
        let Some(totals) = self.row(key.clone(), shape, &row.timing) else { return };
        totals.timing.merge(&row.timing);
        totals.part_ns += row.part_ns;
        totals.guesses += row.guesses;
        totals.span.extend(row.span);
        totals.thread.get_or_insert_with(|| row.thread.clone());

        let Some(Single { end: Some(end), started_at, ns, pid, tid, began_before_trace, .. }) = row.single
        else {
            return;
        };
        let (waiter, killed) = (Waiter::thread(tid, row.thread), end == WaitEnd::Abandoned);
        let episode = Episode { started_at, ns, pid, waiter, holder, handover, began_before_trace, killed };
        match end {
            WaitEnd::Ended => totals.add_worst(episode, may_grow),
            WaitEnd::Abandoned => {
                totals.add_unfinished(&episode);
                totals.open.push(episode);
            }
            WaitEnd::Open => self.open.push((key, shape, episode)),
        }
    }

    pub fn begin_walk(&mut self) {
        self.open.clear();
    }

    /// In the last interval, the open waits count as unfinished.
    pub fn take_interval(&mut self, last: bool) -> (Rows, Lost) {
        for (key, shape, episode) in std::mem::take(&mut self.open) {
            let Some(totals) = self.row(key, shape, &Timing::default()) else { continue };
            if last {
                totals.add_unfinished(&episode);
            }
            totals.open.push(episode);
        }
        (self.wait_rows, self.long_waits) = (0, 0);
        (std::mem::take(&mut self.rows).into_iter().collect(), std::mem::take(&mut self.lost))
    }

    /// A release can fall in one interval and the end of its wait, which names the lock, in the next.
    pub fn carry_over(&mut self, unclaimed: Rows) {
        let once = unclaimed.into_iter().filter(|(_, totals)| !totals.carried);
        self.rows.extend(once.map(|(key, totals)| (key, Totals { carried: true, ..totals })));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add_wait(tally: &mut Tally, address: u64, end: WaitEnd, ns: u64, new_ns: u64) {
        let mut row = Row::default();
        if end == WaitEnd::Ended {
            row.timing.record(ns, 1);
        }
        (row.key.measure.lock, row.timing.total_ns) = (address, new_ns);
        let (end, began_before_trace) = (Some(end), false);
        row.single =
            Some(Single { end, started_at: 1, ns, began_before_trace, holder_stack: 0, pid: 7, tid: 8 });
        let trace = Trace::native(7, lockscope_symbols::SpaceId(7), [address].into());
        tally.add(row, Shape::Wait { by_address: true, needs_stack: true }, Some(trace), Behind::default());
    }

    fn waits(rows: &Rows) -> Timing {
        rows.iter().map(|(_, totals)| &totals.timing).sum()
    }

    #[test]
    fn a_wait_across_intervals_adds_time_to_each_and_counts_once() {
        let mut tally = Tally::default();
        add_wait(&mut tally, 64, WaitEnd::Open, 300, 300);
        let first = waits(&tally.take_interval(false).0);
        add_wait(&mut tally, 64, WaitEnd::Ended, 500, 200);
        let second = waits(&tally.take_interval(true).0);
        assert_eq!((first.count, first.total_ns), (0, 300));
        assert_eq!((second.count, second.total_ns, second.max_ns, second.unfinished), (1, 200, 500, 0));
    }

    #[test]
    fn a_wait_that_is_open_at_the_end_is_unfinished_once() {
        let mut tally = Tally::default();
        for waited in [100, 200, 300] {
            tally.begin_walk();
            add_wait(&mut tally, 64, WaitEnd::Open, waited, 100);
        }
        let total = waits(&tally.take_interval(true).0);
        assert_eq!((total.count, total.unfinished, total.total_ns, total.max_ns), (1, 1, 300, 300));
    }

    #[test]
    fn past_the_limits_totals_stay_right_and_the_merging_is_stated() {
        let mut tally = Tally::default();
        for index in 1..=150_000 {
            add_wait(&mut tally, index * 64, WaitEnd::Ended, 10, 10);
        }
        let (rows, lost) = tally.take_interval(true);
        assert_eq!(rows.len(), 2 * MAX_WAIT_ROWS + 1);
        assert_eq!((waits(&rows).count, waits(&rows).total_ns), (150_000, 1_500_000));
        assert_eq!(lost.merged_wait_ns, 10 * (150_000 - MAX_WAIT_ROWS as u64));
    }
}
