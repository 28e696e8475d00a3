//! With a lock's contention gone, the work rises until the CPUs, the threads or another lock are full.

use super::relief::Relief;
use lockscope_model::{Gain, Limit};

/// A lock or the CPUs count as full from this share of the time.
const FULL: f64 = 0.85;
/// Two runs of one program differ by this factor.
const NOISE: f64 = 1.05;
/// The factors below and above a prediction of twice the throughput or more. A lock burns more than samples show, as
/// in cache misses, so the CPUs tend to give more. Threads tend to meet a limit that was not seen, such as a disk.
const SPREAD_OF_CPUS: [f64; 2] = [1.25, 1.55];
const SPREAD_OF_WAITING: [f64; 2] = [1.7, 1.15];

/// Means over the trace, in threads or CPUs.
#[derive(Clone, Copy, Debug)]
pub(super) struct Usage {
    pub threads: f64,
    /// Not idle.
    pub busy: f64,
    pub running: f64,
    pub runnable: f64,
    pub free_cpus: f64,
    /// Other programs, on the CPUs that the target may use.
    pub others: f64,
}

/// Where a trace leaves something open, the bounds are worked out for both answers.
#[derive(Clone, Copy)]
struct Bounds<'a> {
    usage: &'a Usage,
    relief: &'a Relief,
    is_hopeful: bool,
}

impl Bounds<'_> {
    fn burnt(&self) -> f64 {
        let Relief { burnt, unseen, .. } = *self.relief;
        burnt + if self.is_hopeful { unseen.min((self.usage.running - burnt).max(0.0) / 2.0) } else { 0.0 }
    }

    /// The CPU time that today's work would still need. Samples can add up to more than there was.
    fn work(&self) -> f64 {
        (self.usage.running - self.burnt()).max(0.05 * self.usage.running).max(f64::EPSILON)
    }

    /// Other work may rise with the throughput, as a load generator's does.
    fn of_cpus(&self, others_grow: bool) -> f64 {
        let Usage { running, free_cpus, others, .. } = *self.usage;
        // What exceeds the target's own is more likely a neighbour, with whom the scheduler would share.
        let neighbours = if self.is_hopeful { (others - running).max(0.0) } else { 0.0 };
        let growing = if others_grow { others - neighbours } else { 0.0 };
        (running + free_cpus + neighbours / 2.0 + growing) / (self.work() + growing)
    }

    fn cpus_in_use(&self) -> f64 {
        let Usage { running, others, free_cpus, .. } = self.usage;
        (running + others) / (running + others + free_cpus).max(f64::EPSILON)
    }

    /// A sleeping holder counts as idle in the trace, and a waiting goroutine not at all.
    fn busy(&self) -> f64 {
        let goroutines = if self.relief.are_goroutines { self.relief.blocked } else { 0.0 };
        self.usage.busy + goroutines + (self.relief.utilization.unwrap_or(0.0) - self.usage.running).max(0.0)
    }

    /// Threads that come and go were never all there at once.
    fn waiters(&self) -> f64 {
        let most = if self.relief.are_goroutines { f64::MAX } else { self.usage.threads };
        self.relief.waiters.map_or(self.busy(), |waiters| waiters.min(most))
    }

    /// How much faster so many threads would go, given all the CPUs that they want.
    fn of_threads(&self, threads: f64) -> f64 {
        let Relief { blocked, utilization, waiters, .. } = *self.relief;
        let freed = blocked + self.burnt() + self.usage.runnable * self.cpus_in_use();
        // The holds remain, and while any thread waits, one holds.
        let held = utilization.unwrap_or((blocked / threads).min(1.0));
        // The target's running may all be the waiters' own, or that of other threads.
        let running = if self.is_hopeful && waiters.is_some() { self.work().min(1.0) } else { self.work() };
        1.0 + freed / (threads - freed).max(running).max(held)
    }

    /// The least bound, and whose it is.
    fn least(&self, threads: f64, others_grow: bool) -> (f64, Limit) {
        let next = self.relief.next_lock.map(|(_, held)| (1.0 / held, Limit::NextLock));
        let bounds = [(self.of_threads(threads), Limit::Threads)].into_iter().chain(next);
        // Where there is a thread for each CPU the two bounds are one, and more threads would not help.
        bounds.fold(
            (self.of_cpus(others_grow), Limit::Cpus),
            |least, it| if it.0 * NOISE < least.0 { it } else { least },
        )
    }
}

pub(super) fn gain(usage: &Usage, relief: &Relief) -> Gain {
    let [bounds, hopes] = [false, true].map(|is_hopeful| Bounds { usage, relief, is_hopeful });
    let (waiters, busy) = (bounds.waiters(), bounds.busy());
    let has_slack = 2.0 * busy < waiters && bounds.cpus_in_use() < FULL;
    let has_queue = relief.blocked >= 1.0;
    let is_full = relief.utilization.map_or(has_queue, |held| held >= FULL || has_queue && relief.are_pooled);
    // Idle waiters may pause between operations, or be a pool's spare threads.
    let active = if has_slack && is_full { busy } else { waiters };
    let (bound, limit) = hopes.least(active, true);
    let least = bounds.least(waiters, true).0.min(bound);
    let most = bound.max(hopes.least(active, false).0);

    let [below, above] = if limit == Limit::Cpus { SPREAD_OF_CPUS } else { SPREAD_OF_WAITING };
    let expected = (least * bound).sqrt();
    let spread = |factor: f64| factor.powf(expected.log2().min(1.0)).max(NOISE);
    let (figures, limit) = match has_slack && !is_full {
        true => ([1.0 / NOISE, 1.0, most * NOISE], Limit::Load),
        false => ([(least / spread(below)).max(1.0 / NOISE), expected, most * spread(above)], limit),
    };
    let [low, expected, high] = figures.map(|figure| (figure * 100.0).round() / 100.0);
    Gain {
        low,
        expected,
        high,
        limit,
        next_lock: relief.next_lock.filter(|_| limit == Limit::NextLock).map(|(id, _)| id),
        latency_share: (limit == Limit::Load)
            .then(|| ((relief.blocked + relief.burnt) / busy.max(f64::EPSILON)).min(1.0)),
        together_with: relief.together_with.clone(),
    }
}
