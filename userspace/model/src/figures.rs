//! Figures that follow from a report, the same in every view.

use crate::merge::is_catch_all;
use crate::report::{Bucket, Caller, Durations, HoldingProcess, Instance, Lock, Report, Time, WeightedStack};
use crate::sums::total;
use crate::{Histogram, LockId, LockKind, Stack, Statement, StatementSide, WaitSource, units};

impl Report {
    /// The idle waits too.
    pub fn all_locks(&self) -> impl Iterator<Item = &Lock> {
        self.locks.iter().chain(self.unranked())
    }

    /// A ranked one.
    pub fn lock(&self, id: LockId) -> Option<&Lock> {
        self.locks.iter().find(|lock| lock.id == id)
    }

    /// The waits that are not known to be for locks.
    pub fn unranked(&self) -> impl Iterator<Item = &Lock> {
        self.unexplained.iter().chain(&self.io).chain(&self.idle)
    }

    pub fn wait_ns(&self) -> u64 {
        total(self.locks.iter().map(|lock| lock.wait.total_ns))
    }

    /// How much this waiting is: `31.0% of thread time`. Goroutines wait without a thread, so where they do, it
    /// is `3.20 waiting on average`.
    pub fn extent(&self, ns: u64) -> Option<String> {
        if self.waited_for().any(|lock| lock.wait_source == WaitSource::Goroutines) {
            return Some(format!("{:.2} waiting on average", units::ratio(ns, self.duration_ns)?));
        }
        Some(format!("{} of thread time", units::share(units::ratio(ns, self.thread_time_ns?)?)))
    }

    /// The CPU time that is charged to the locks.
    pub fn burnt_ns(&self) -> u64 {
        total(self.locks.iter().filter_map(|lock| lock.cpu_ns))
    }

    pub fn cost_ns(&self) -> u64 {
        total(self.locks.iter().map(Lock::cost_ns))
    }

    /// The locks that were waited for, or burnt CPU time.
    pub fn costly(&self) -> impl Iterator<Item = &Lock> {
        self.locks.iter().filter(|lock| lock.cost_ns() > 0)
    }

    pub fn idle_ns(&self) -> u64 {
        total(self.idle.iter().map(|lock| lock.wait.total_ns))
    }

    /// The stacks of the unexplained rows, by time.
    pub fn unexplained_stacks(&self) -> Vec<(&Lock, &WeightedStack)> {
        let stacks = self.unexplained.iter().flat_map(|row| row.stacks().map(move |stack| (row, stack)));
        let mut stacks: Vec<_> = stacks.collect();
        stacks.sort_by_key(|(_, stack)| std::cmp::Reverse(stack.ns));
        stacks
    }

    /// Without the locks that were only held.
    pub fn waited_for(&self) -> impl Iterator<Item = &Lock> {
        self.locks.iter().filter(|lock| lock.wait.total_ns > 0)
    }

    /// Whether [`Self::wait_ns`] is an estimate.
    pub fn is_sampled(&self) -> bool {
        self.waited_for().any(|lock| lock.wait.sampled)
    }
}

impl Time {
    /// The six parts, by name.
    pub fn parts(&self) -> [(&'static str, u64); 6] {
        [
            ("running", self.running_ns),
            ("runnable", self.runnable_ns),
            ("locks", self.lock_ns),
            ("idle", self.idle_ns),
            ("I/O", self.io_ns),
            ("unexplained", self.unexplained_ns),
        ]
    }
}

impl Caller {
    pub fn cost_ns(&self) -> u64 {
        self.wait.total_ns.saturating_add(self.cpu_ns.unwrap_or(0))
    }

    /// That with the most waiting or, if it burns more than it waits, the most CPU time.
    pub fn chief_stack(&self) -> Option<&Stack> {
        let stacks = if self.cpu_ns > Some(self.wait.total_ns) { &self.cpu_stacks } else { &self.stacks };
        stacks.first().map(|top| &top.stack)
    }
}

impl Lock {
    /// What ranks it: its waiting, and the CPU time that it burns.
    pub fn cost_ns(&self) -> u64 {
        self.wait.total_ns.saturating_add(self.cpu_ns.unwrap_or(0))
    }

    /// The probe header does not tell how a wait was spent, but a spinlock has only one way.
    pub fn spinning_ns(&self) -> u64 {
        self.modes.spinning_ns.unwrap_or(if self.kind == LockKind::Spinlock { self.wait.total_ns } else { 0 })
    }

    pub fn chief_stack(&self) -> Option<&Stack> {
        self.callers.iter().filter_map(Caller::chief_stack).find(|stack| stack.caller().is_some())
    }

    /// The member with most of the waiting, if it has a name of its own.
    pub fn chief_member(&self) -> Option<&Instance> {
        let has_name = |name: &str| !is_catch_all(name) && !name.starts_with("0x") && *name != *self.name;
        self.instances.first().filter(|it| has_name(&it.name) && it.wait.total_ns >= self.wait.total_ns / 2)
    }

    /// Whether its name is only a place in a file. In `mutex@deposit@app+0x40`, that just tells two classes apart.
    pub fn is_nameless(&self) -> bool {
        self.file.is_some()
            && !self.id_stable
            && self.name.contains("+0x")
            && self.name.matches('@').count() <= 1
    }

    /// The share of its waiting that follows the wake-up, if that is most of it.
    pub fn mostly_runnable(&self) -> Option<f64> {
        units::ratio(self.modes.runnable_ns?, self.wait.total_ns).filter(|&share| share >= 0.5)
    }

    /// The waiting that is charged to no holder.
    pub fn unblamed_ns(&self) -> u64 {
        self.wait.total_ns.saturating_sub(total(self.holders.iter().map(|holder| holder.blamed_ns)))
    }

    /// Those of its waiters.
    pub fn stacks(&self) -> impl Iterator<Item = &WeightedStack> {
        self.callers.iter().flat_map(|caller| &caller.stacks)
    }

    /// The share of acquisitions that waited. Sampled waits can add up to more than there were acquisitions.
    pub fn contended(&self) -> Option<f64> {
        units::ratio(self.wait.count?, self.acquisitions?).map(|share| share.min(1.0))
    }

    pub fn statements_on(&self, side: StatementSide) -> impl Iterator<Item = &Statement> {
        self.statements.iter().filter(move |statement| statement.side == side)
    }

    /// The holding processes, or none where one process both holds the lock and waits for it.
    pub fn holders_among_processes(&self) -> &[HoldingProcess] {
        match &self.holding_processes[..] {
            [only] if self.processes.iter().all(|waiter| waiter.pid == only.process.pid) => &[],
            all => all,
        }
    }
}

impl Durations {
    /// The figures of all parts together, without their histogram and interval.
    pub fn sum<'a>(parts: impl Iterator<Item = &'a Self> + Clone) -> Self {
        // A count that covers only some of the time would give a wrong rate and mean.
        let count = parts.clone().try_fold(0u64, |sum, part| Some(sum.saturating_add(part.count?)));
        let total_ns = total(parts.clone().map(|part| part.total_ns));
        let max_ns = parts.clone().filter_map(|part| part.max_ns).max();
        // No percentile of the whole is below every part's median.
        let floor_ns = parts.clone().filter_map(|part| part.p50_ns).min();
        let histogram: Histogram = parts.clone().flat_map(|part| &part.histogram).collect();
        let quantile = |q| Some(histogram.quantile(q)?.max(floor_ns?).min(max_ns?));
        Self {
            count,
            total_ns,
            total_interval_ns: None,
            // The total includes waits that go on, and so are not counted yet.
            mean_ns: count
                .and_then(|count| Some(total_ns.checked_div(count)?.min(max_ns.unwrap_or(u64::MAX)))),
            p50_ns: quantile(0.5),
            p99_ns: quantile(0.99),
            max_ns,
            unfinished: total(parts.clone().map(|part| part.unfinished)),
            sampled: parts.clone().any(|part| part.sampled),
            histogram: Vec::new(),
        }
    }
}

impl<'a> FromIterator<&'a Bucket> for Histogram {
    fn from_iter<I: IntoIterator<Item = &'a Bucket>>(buckets: I) -> Self {
        let mut histogram = Self::default();
        buckets.into_iter().for_each(|bucket| histogram.record(bucket.low_ns, bucket.count));
        histogram
    }
}
