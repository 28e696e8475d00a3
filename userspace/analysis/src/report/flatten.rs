//! One lock's measurements as the rows of a report.

use itertools::Itertools;
use lockscope_model::generics::shortened;
use lockscope_model::merge::is_catch_all;
use lockscope_model::report::{
    Bucket, Caller, Durations, Hold, Holder, HoldingProcess, Instance, Lock, Modes, UserCaller, WeightedStack,
};
use lockscope_model::sums::{add, share, total};
use lockscope_model::{
    Access, Blame, Histogram, HoldSource, LockIdentity, LockKind, LockStats, OpenWait, Phases, Process,
    SingleWait, Site, Space, Stack, Text, Timing, WaitSource,
};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;

pub(super) struct Flattener {
    pub duration_ns: u64,
    /// No single duration can be longer, though clocks read on different CPUs may say so.
    pub trace_ns: u64,
}

impl Flattener {
    pub fn lock(&self, stats: &LockStats) -> Lock {
        let identity = &stats.identity;
        let all = Site::sum(&stats.sites);
        let hold = self.hold(stats, all.hold.as_ref());
        let instances = stats.instances.iter().map(|member| Instance {
            name: member.name.clone(),
            wait: self.wait(stats, &member.wait),
            held_ns: member.held_ns,
        });
        let worst = stats.worst.iter().map(|wait| SingleWait {
            at_ns: wait.at_ns.min(self.trace_ns),
            wait_ns: wait.wait_ns.min(self.trace_ns),
            ..wait.clone()
        });
        let open = stats
            .open
            .iter()
            .map(|wait| OpenWait { waited_ns: wait.waited_ns.min(self.trace_ns), ..wait.clone() });
        let mut lock = Lock {
            id: identity.id,
            id_stable: identity.id_stable,
            name: identity.name.clone(),
            label: identity.name.clone(),
            file: None,
            space: identity.space,
            kind: identity.kind,
            role: identity.role,
            idle_reason: None,
            evidence: None,
            gain: None,
            no_gain: None,
            consequence_of: None,
            processes: stats.processes.iter().cloned().sorted().collect(),
            wait_source: stats.wait_source,
            wait: self.wait(stats, &all.wait),
            timeouts: stats.timeouts,
            cpu_ns: all.cpu_ns,
            modes: self.modes(stats, all.phases),
            acquisitions: hold
                .as_ref()
                .filter(|hold| hold.source.sees_every_hold())
                .and_then(|hold| hold.times.count),
            hold,
            failed_trylocks: all.failed_trylocks,
            calls_without_sleep: all.calls_without_sleep,
            callers: self.callers(stats),
            user_callers: user_callers(&stats.origins),
            holders: holders(&stats.holders),
            holding_processes: holding_processes(&stats.holders),
            instances: largest_first(instances, |member| member.wait.total_ns),
            members: stats.members,
            threads: largest_first(stats.threads.clone(), |thread| thread.total_ns),
            worst: largest_first(worst, |wait| wait.wait_ns),
            open: largest_first(open, |wait| wait.waited_ns),
            statements: largest_first(stats.statements.clone(), |statement| statement.ns),
        };
        lock.file = file(identity, &lock);
        lock.label = label(&lock);
        lock
    }

    fn durations(&self, timing: &Timing) -> Durations {
        let limit = |ns: u64| ns.min(self.trace_ns);
        let max_ns = (timing.max_ns > 0 || !timing.histogram.is_empty()).then(|| limit(timing.max_ns));
        let buckets = timing.histogram.buckets().map(|(bucket, count)| {
            let (low_ns, high_ns) = Histogram::bounds(bucket);
            Bucket { low_ns: limit(low_ns), high_ns: limit(high_ns), count }
        });
        Durations {
            count: Some(timing.count),
            total_ns: timing.total_ns,
            total_interval_ns: super::interval::of_total(timing),
            // The total includes waits that go on, and so are not counted yet.
            mean_ns: timing.mean_ns().map(|ns| ns.min(max_ns.unwrap_or(self.trace_ns))),
            p50_ns: timing.quantile_ns(0.5).map(limit),
            p99_ns: timing.quantile_ns(0.99).map(limit),
            max_ns,
            unfinished: timing.unfinished,
            sampled: timing.sampled,
            histogram: buckets.collect(),
        }
    }

    fn wait(&self, stats: &LockStats, timing: &Timing) -> Durations {
        match stats.wait_source {
            WaitSource::Timer => sampled_total(timing.total_ns),
            _ => self.durations(timing),
        }
    }

    fn modes(&self, stats: &LockStats, phases: Phases) -> Modes {
        let shared =
            matches!(stats.identity.kind, LockKind::Rwlock | LockKind::Rwsem | LockKind::PercpuRwsem);
        let sites = || stats.sites.iter();
        // A lock may have readers and writers though its waits do not tell them apart.
        let split = sites().any(|site| site.access != Access::Exclusive) || shared && stats.sites.is_empty();
        let of = |access| {
            let waits = sites().filter(move |site| site.access == access).map(|site| &site.wait);
            split.then(|| self.wait(stats, &waits.sum()))
        };
        let Phases { spinning_ns, asleep_ns, runnable_ns } = phases;
        Modes { read: of(Access::Read), write: of(Access::Write), spinning_ns, asleep_ns, runnable_ns }
    }

    fn hold(&self, stats: &LockStats, timed: Option<&Timing>) -> Option<Hold> {
        let source = stats.hold_source?;
        let occupancy = stats.occupancy.as_ref();
        let times = match source {
            HoldSource::OwnerSamples => sampled_total(occupancy?.held_ns),
            _ => self.durations(timed?),
        };
        let activities = occupancy.iter().flat_map(|held| &held.activities).cloned();
        let activities = largest_first(activities, |activity| activity.ns);
        Some(Hold { source, times, utilization: self.utilization(stats), activities })
    }

    fn utilization(&self, stats: &LockStats) -> Option<f64> {
        // The holds of a range lock overlap, so their sum is no share of time.
        if stats.hold_source == Some(HoldSource::ContendedRelease) || stats.identity.kind == LockKind::Range {
            return None;
        }
        if let Some(occupancy) = &stats.occupancy {
            return share(occupancy.held_ns, occupancy.observed_ns);
        }
        let held_ns = if stats.instances.is_empty() && stats.members.is_none_or(|members| members <= 1) {
            let exclusive = stats.sites.iter().filter(|site| site.access != Access::Read);
            total(exclusive.filter_map(|site| site.hold.as_ref()).map(|hold| hold.total_ns))
        } else {
            let named = stats.instances.iter().filter(|member| !is_catch_all(&member.name));
            named.filter_map(|member| member.held_ns).max()?
        };
        share(held_ns, self.duration_ns)
    }

    fn callers(&self, stats: &LockStats) -> Vec<Caller> {
        let timed = stats.hold_source.is_some_and(|source| source != HoldSource::OwnerSamples);
        let caller = |sites: &[&Site]| {
            let sum = Site::sum(sites.iter().copied());
            let burning = sites.iter().filter(|site| site.cpu_ns > Some(0));
            let waiting = sites.iter().filter(|site| !site.wait.is_empty() || site.cpu_ns <= Some(0));
            Caller {
                function: function(&sites[0].stack),
                wait: self.wait(stats, &sum.wait),
                cpu_ns: sum.cpu_ns,
                hold: sum.hold.filter(|_| timed).map(|hold| self.durations(&hold)),
                failed_trylocks: sum.failed_trylocks,
                calls_without_sleep: sum.calls_without_sleep,
                stacks: stacks(waiting.map(|site| (&site.stack, site.wait.total_ns))),
                cpu_stacks: stacks(burning.filter_map(|site| Some((&site.stack, site.cpu_ns?)))),
            }
        };
        let callers = by_function(&stats.sites, |site| &site.stack, caller);
        largest_first(callers, |caller| (caller.cost_ns(), caller.hold.as_ref().map(|hold| hold.total_ns)))
    }
}

fn label(lock: &Lock) -> Text {
    match lock.chief_stack().filter(|_| lock.is_nameless()).and_then(Stack::nearest_name) {
        Some(nearest) => shortened(&format!("{} {nearest}", lock.name)).into(),
        None if lock.name.contains('<') => shortened(&lock.name).into(),
        None => lock.name.clone(),
    }
}

/// A program can export a library's variable, so the code that takes a lock says more than its address.
fn file(identity: &LockIdentity, lock: &Lock) -> Option<Text> {
    let by_code = lock.chief_stack().and_then(|stack| match lock.kind {
        // The C library only makes the system call.
        LockKind::File => stack.caller()?.module(),
        _ => stack.taking_module(),
    });
    let module = by_code.or(identity.address.as_ref().map(|address| &*address.module));
    module.filter(|_| lock.space == Space::User).map(|module| module.path.clone())
}

fn user_callers(origins: &[WeightedStack]) -> Vec<UserCaller> {
    let caller = |origins: &[&WeightedStack]| UserCaller {
        function: function(&origins[0].stack),
        wait_ns: total(origins.iter().map(|origin| origin.ns)),
        stacks: stacks(origins.iter().map(|origin| (&origin.stack, origin.ns))),
    };
    largest_first(by_function(origins, |origin| &origin.stack, caller), |caller| caller.wait_ns)
}

fn sampled_total(total_ns: u64) -> Durations {
    Durations { total_ns, sampled: true, ..Durations::default() }
}

fn holders(blames: &[Blame]) -> Vec<Holder> {
    let holder = |blames: &[&Blame]| {
        let largest = blames.iter().max_by_key(|blame| blame.blamed_ns).unwrap_or(&blames[0]);
        Holder {
            function: function(&largest.stack),
            blamed_ns: total(blames.iter().map(|blame| blame.blamed_ns)),
            source: largest.source,
            processes: blames.iter().filter_map(|blame| blame.process.clone()).sorted().dedup().collect(),
            stacks: stacks(blames.iter().map(|blame| (&blame.stack, blame.blamed_ns))),
        }
    };
    largest_first(by_function(blames, |blame| &blame.stack, holder), |holder| holder.blamed_ns)
}

fn by_process<'a>(blames: impl IntoIterator<Item = &'a Blame>) -> Vec<HoldingProcess> {
    let mut sums = BTreeMap::<&Process, u64>::new();
    for (process, ns) in
        blames.into_iter().filter_map(|blame| Some((blame.process.as_ref()?, blame.blamed_ns)))
    {
        add(sums.entry(process).or_default(), ns);
    }
    let rows =
        sums.into_iter().map(|(process, blamed_ns)| HoldingProcess { process: process.clone(), blamed_ns });
    largest_first(rows, |row| row.blamed_ns)
}

/// A process can come under the names of several threads, and keeps the one with the most blame.
fn holding_processes(blames: &[Blame]) -> Vec<HoldingProcess> {
    let mut rows = by_process(blames);
    rows.sort_by_key(|row| row.process.pid);
    rows.dedup_by(|lesser, kept| {
        let is_same = kept.process.pid != 0 && kept.process.pid == lesser.process.pid;
        add(&mut kept.blamed_ns, if is_same { lesser.blamed_ns } else { 0 });
        is_same
    });
    largest_first(rows, |row| row.blamed_ns)
}

/// One row for each calling function, in order of name. A group is never empty.
fn by_function<T, Row>(entries: &[T], stack: fn(&T) -> &Stack, row: impl Fn(&[&T]) -> Row) -> Vec<Row> {
    let entries = entries.iter().sorted_by_key(|entry| stack(entry).caller_name()).collect_vec();
    entries.chunk_by(|a, b| stack(a).caller_name() == stack(b).caller_name()).map(row).collect()
}

fn function(stack: &Stack) -> Text {
    stack.caller().map_or_else(|| Stack::UNKNOWN_CALLER.into(), |frame| frame.function.clone())
}

/// One stack can come several times: for each access mode, or for each process.
fn stacks<'a>(weights: impl Iterator<Item = (&'a Stack, u64)>) -> Vec<WeightedStack> {
    let several = weights.size_hint().1 != Some(1);
    let mut rows: Vec<WeightedStack> = Vec::new();
    let mut seen = FxHashMap::default();
    for (stack, ns) in weights {
        let at = if several { *seen.entry(stack).or_insert(rows.len()) } else { 0 };
        match rows.get_mut(at) {
            Some(row) => add(&mut row.ns, ns),
            None => rows.push(WeightedStack { ns, stack: stack.clone() }),
        }
    }
    largest_first(rows, |row| row.ns)
}

fn largest_first<T, K: Ord>(rows: impl IntoIterator<Item = T>, size: impl Fn(&T) -> K) -> Vec<T> {
    rows.into_iter().sorted_by_key(|row| Reverse(size(row))).collect()
}
