//! Running totals, under a bounded number of labels.

use super::slots::Slots;
use crate::text;
use lockscope_model::merge::is_catch_all;
use lockscope_model::report::{Lock, Report};
use lockscope_model::sums::add;
use lockscope_model::{Lost, add_measured};
use std::collections::BTreeMap;

const FUNCTIONS_PER_LOCK: usize = 5;
const LABEL_COLUMNS: usize = 200;
/// Powers of 4 from 1.024 µs to 17 s. They are edges of the kernel's buckets, so no count is interpolated.
pub const BOUND_POWERS: [u32; 13] = [10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30, 32, 34];

pub type Labels = Vec<(&'static str, String)>;

#[derive(Clone, Debug, Default)]
pub struct Metrics {
    max_locks: usize,
    pub(super) locks: Slots<Labels, LockSeries>,
    pub(super) traced_ns: u64,
    pub(super) idle_ns: u64,
    pub(super) thread_time_ns: Option<u64>,
    /// By part of thread time.
    pub(super) time_ns: BTreeMap<&'static str, u64>,
    pub(super) overhead_ns: Option<u64>,
    pub(super) lost: Lost,
    pub(super) blind_spots: usize,
}

#[derive(Clone, Debug, Default)]
pub struct LockSeries {
    pub(super) wait_ns: u64,
    /// Null until a source has counted waits. The last entry has no upper bound.
    pub(super) buckets: Option<[u64; BOUND_POWERS.len() + 1]>,
    pub(super) counted_wait_ns: u64,
    pub(super) sampled: bool,
    pub(super) hold_ns: Option<u64>,
    pub(super) acquisitions: Option<u64>,
    pub(super) failed_trylocks: Option<u64>,
    pub(super) callers: Slots<String, u64>,
    pub(super) holders: Slots<String, u64>,
    pub(super) latest: Gauges,
}

/// Of the last interval.
#[derive(Clone, Debug, Default)]
pub struct Gauges {
    pub(super) utilization: Option<f64>,
    pub(super) waiting_threads: usize,
    pub(super) longest_open_ns: u64,
}

pub fn labels(lock: &str, space: &str, kind: &str) -> Labels {
    vec![("lock", text::fit(lock, LABEL_COLUMNS)), ("space", space.to_owned()), ("kind", kind.to_owned())]
}

/// A name and not an id, so that a fleet with several builds adds up.
fn key(lock: &Lock) -> Labels {
    labels(&lock.name, lock.space.as_str(), lock.kind.as_str())
}

impl Metrics {
    /// At most `max_locks` locks have series of their own; the rest add up under `[other]`.
    pub fn new(max_locks: usize) -> Self {
        Self { max_locks, ..Self::default() }
    }

    /// Adds the report of one interval, and what its snapshot lost.
    pub fn add(&mut self, report: &Report, lost: &Lost) {
        add(&mut self.traced_ns, report.duration_ns);
        add(&mut self.idle_ns, report.idle_ns());
        self.thread_time_ns = add_measured(self.thread_time_ns, report.thread_time_ns);
        for (part, ns) in report.time.iter().flat_map(|time| time.parts()) {
            add(self.time_ns.entry(part).or_default(), ns);
        }
        self.overhead_ns = add_measured(self.overhead_ns, report.overhead.cpu_ns);
        self.blind_spots = report.blind_spots.len();
        lost.by_cause.iter().for_each(|(cause, &events)| self.lost.count_named(&text::safe(cause), events));
        add(&mut self.lost.dropped_wait_ns, lost.dropped_wait_ns);
        add(&mut self.lost.merged_wait_ns, lost.merged_wait_ns);

        let named = report.locks.iter().filter(|lock| !is_catch_all(&lock.name));
        self.locks.award(self.max_locks, self.traced_ns, named.map(|lock| (key(lock), lock.wait.total_ns)));
        self.locks.values_mut().for_each(|series| series.latest = Gauges::default());
        for lock in &report.locks {
            self.locks.get_mut(&key(lock)).add(lock, self.traced_ns);
        }
    }
}

impl LockSeries {
    fn add(&mut self, lock: &Lock, now_ns: u64) {
        add(&mut self.wait_ns, lock.wait.total_ns);
        self.sampled |= lock.wait.sampled;
        if lock.wait.count.is_some() {
            add(&mut self.counted_wait_ns, lock.wait.total_ns);
            let buckets = self.buckets.get_or_insert_default();
            for bucket in &lock.wait.histogram {
                add(
                    &mut buckets[BOUND_POWERS.partition_point(|power| bucket.low_ns >= 1 << power)],
                    bucket.count,
                );
            }
        }
        let hold = lock.hold.as_ref().filter(|hold| hold.source.sees_every_hold());
        self.hold_ns = add_measured(self.hold_ns, hold.map(|hold| hold.times.total_ns));
        self.acquisitions = add_measured(self.acquisitions, lock.acquisitions);
        self.failed_trylocks = add_measured(self.failed_trylocks, lock.failed_trylocks);

        let latest = &mut self.latest;
        let utilization = lock.hold.as_ref().and_then(|hold| hold.utilization);
        latest.utilization = utilization.into_iter().chain(latest.utilization).reduce(f64::max);
        let waiting = lock.open.iter().filter(|wait| !wait.killed);
        latest.waiting_threads += waiting.clone().count();
        latest.longest_open_ns = waiting.map(|wait| wait.waited_ns).fold(latest.longest_open_ns, u64::max);

        let callers = lock.callers.iter().map(|caller| (&*caller.function, caller.wait.total_ns));
        charge(&mut self.callers, now_ns, callers);
        charge(
            &mut self.holders,
            now_ns,
            lock.holders.iter().map(|holder| (&*holder.function, holder.blamed_ns)),
        );
    }
}

fn charge<'a>(functions: &mut Slots<String, u64>, now_ns: u64, waits: impl Iterator<Item = (&'a str, u64)>) {
    let waits: Vec<_> =
        waits.filter(|(_, ns)| *ns > 0).map(|(name, ns)| (text::fit(name, LABEL_COLUMNS), ns)).collect();
    functions.award(
        FUNCTIONS_PER_LOCK,
        now_ns,
        waits.iter().filter(|(name, _)| !is_catch_all(name)).cloned(),
    );
    waits.iter().for_each(|(name, ns)| add(functions.get_mut(name), *ns));
}
