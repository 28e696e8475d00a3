//! What the holder does while others wait.

use super::command;
use super::diagnosis::{Diagnosis, Kind};
use super::places::{self, heaviest, within};
use super::run::{Run, counted, part, waiters_of};
use itertools::Itertools;
use lockscope_model::report::Lock;
use lockscope_model::sums::{share, total};
use lockscope_model::{Activity, HolderState, Role, units};
use std::cmp::Reverse;

/// A state that takes this share of the held time is a cause.
const CAUSE: f64 = 0.25;
/// Less observed holding than this is a handful of samples.
const MIN_OBSERVED_NS: u64 = 5_000_000;
/// Some ten context switches: past this, the hold costs more than handing the lock over.
pub(super) const LONG_HOLD_NS: u64 = 50_000;
const LISTED: usize = 4;
const THREAD_OPTIONS: [&str; 3] = ["threads", "workers", "jobs"];

/// The observed holding of a lock, or a part of it.
pub(super) struct Holding<'a> {
    /// By time.
    pub activities: Vec<&'a Activity>,
    all_ns: u64,
}

impl<'a> Holding<'a> {
    pub fn of(lock: &'a Lock) -> Option<Self> {
        let activities = &lock.hold.as_ref()?.activities;
        let all_ns = total(activities.iter().map(|activity| activity.ns));
        (all_ns >= MIN_OBSERVED_NS).then(|| Self { activities: activities.iter().collect(), all_ns })
    }

    pub fn share(&self, state: HolderState) -> f64 {
        self.only(|activity| activity.state == state).fraction()
    }

    pub fn only(&self, wanted: impl Fn(&Activity) -> bool) -> Self {
        let activities = self.activities.iter().copied().filter(|activity| wanted(activity));
        Self { activities: activities.collect(), all_ns: self.all_ns }
    }

    pub fn fraction(&self) -> f64 {
        share(total(self.activities.iter().map(|activity| activity.ns)), self.all_ns).unwrap_or(0.0)
    }

    pub fn at_least(self, fraction: f64) -> Option<Self> {
        (self.fraction() >= fraction).then_some(self)
    }

    /// Each kind of activity with its share of the held time, the largest first.
    fn by_share(&self, kind: impl Fn(&Activity) -> Option<String>) -> Vec<(String, f64)> {
        let kinds = self.activities.iter().filter_map(|activity| Some((kind(activity)?, activity.ns)));
        let sums = kinds.into_grouping_map().fold(0u64, |sum, _, ns| sum.saturating_add(ns));
        let sums = sums.into_iter().sorted_by_key(|(kind, ns)| (Reverse(*ns), kind.clone()));
        sums.map(|(kind, ns)| (kind, share(ns, self.all_ns).unwrap_or(0.0))).collect()
    }

    /// ` in fsync, called from f`, for the commonest such pair.
    pub fn call(&self) -> String {
        let call = |activity: &&'a Activity| (activity.syscall.as_deref(), places::function(&activity.stack));
        let chief = heaviest(self.activities.iter().map(|activity| (call(activity), activity.ns)));
        let chief =
            chief.and_then(|(chief, _)| self.activities.iter().find(|activity| call(activity) == chief));
        match chief.map(|it| (it.syscall.as_deref(), places::place(&it.stack))).unwrap_or_default() {
            (Some(syscall), Some(place)) => format!(" in {syscall}, called from {place},"),
            (syscall, place) => within(syscall.map(str::to_owned).or(place)),
        }
    }

    /// Waiting is charged to a state in proportion to its share of the held time.
    fn diagnosis(&self, run: &Run, lock: &Lock, kind: Kind, does: &str, more: &str) -> Diagnosis {
        let text = format!(
            "The holder of {} {does} for {} of the time that it is held; waiting for it costs {}.{more}",
            lock.label,
            units::share(self.fraction()),
            run.cost(lock.wait.total_ns),
        );
        let cause = format!("Its holder {}.", does.trim_end_matches(','));
        Diagnosis::new(kind, part(lock.wait.total_ns, self.fraction()), text).cause(cause)
    }
}

/// The lock that a holder waits for, unless that is a condition variable or the like.
fn inner_lock<'a>(run: &Run<'a>, activity: &Activity) -> Option<&'a Lock> {
    let id = activity.inner_lock.filter(|_| activity.state == HolderState::AwaitingLock)?;
    run.with_role(Role::Contention).find(|lock| lock.id == id)
}

pub(super) fn sleeps(run: &Run, lock: &Lock) -> Option<Diagnosis> {
    let asleep = Holding::of(lock)?.only(|activity| {
        !matches!(activity.state, HolderState::Running | HolderState::Preempted)
            && inner_lock(run, activity).is_none()
    });
    let asleep = asleep.at_least(CAUSE)?;
    let (does, remedy) = if asleep.share(HolderState::AwaitingReply) >= asleep.fraction() / 2.0 {
        (
            "sends a request and awaits the reply",
            "The threads share a connection, which carries one request at a time. Give each its own or use a \
             pool, or tag the requests so that several can be in flight.",
        )
    } else {
        (
            "sleeps",
            "Move the blocking call out of the critical section: copy what it needs, unlock, then call. \
             If calls must keep their order, batch them so that one serves every waiter.",
        )
    };
    let does = format!("{does}{}", asleep.call());
    Some(asleep.diagnosis(run, lock, Kind::SleepsWhileHolding, &does, &places::blame(lock)).change(remedy))
}

pub(super) fn nested_lock(run: &Run, lock: &Lock) -> Option<Diagnosis> {
    let blocked = Holding::of(lock)?.only(|activity| inner_lock(run, activity).is_some()).at_least(CAUSE)?;
    let inner = blocked.by_share(|activity| {
        let inner = inner_lock(run, activity)?;
        Some(if inner.id == lock.id { "another member of its class" } else { &inner.label }.to_owned())
    });
    let (chief, _) = inner.first()?;
    let (does, more) = match &inner[..] {
        [_] => {
            let place = within(places::place(&blocked.activities.first()?.stack));
            (format!("waits for {chief}{place}"), format!(" The cause is {chief}."))
        }
        _ => ("waits for other locks".to_owned(), format!(" The causes are {}.", listed(&inner))),
    };
    let diagnosis = blocked.diagnosis(run, lock, Kind::NestedLock, &does, &more);
    Some(diagnosis.change(format!("Relieve {chief} first, or release {} before taking it.", lock.label)))
}

/// `a (40.0%), b (20.0%)`, for the largest few.
fn listed(shares: &[(String, f64)]) -> String {
    shares.iter().take(LISTED).map(|(what, part)| format!("{what} ({})", units::share(*part))).join(", ")
}

/// A sentence, with its leading blank, on all that the holders were seen to do.
pub(super) fn doings(run: &Run, lock: &Lock) -> Option<String> {
    let holding = Holding::of(lock)?;
    // Together, as each alone could fall off the list.
    let inner = holding.by_share(|activity| Some(inner_lock(run, activity)?.label.to_string()));
    let inner = inner.iter().take(LISTED).map(|(label, _)| label).join(" or ");
    let doings = holding.by_share(|activity| {
        Some(match (activity.state, inner_lock(run, activity)) {
            (_, Some(_)) => format!("waiting for {inner}"),
            (HolderState::Running, _) => format!("running{}", within(places::function(&activity.stack))),
            (HolderState::Preempted, _) => "ready without a CPU".to_owned(),
            _ => format!("asleep{}", within(activity.syscall.as_ref())),
        })
    });
    let held = lock.hold.as_ref()?.utilization.map(|part| format!(" {} of the time", units::share(part)));
    Some(format!(" It is held{}, and its holders were {}.", held.unwrap_or_default(), listed(&doings)))
}

/// Whether the holds far outlast the calls that take and release the lock. Null where those were not sampled.
pub(super) fn has_long_holds(lock: &Lock) -> Option<bool> {
    let running =
        lock.hold.as_ref()?.activities.iter().filter(|activity| activity.state == HolderState::Running);
    Some(lock.cpu_ns? < total(running.map(|activity| activity.ns)) / 4)
}

pub(super) fn preempted(run: &Run, lock: &Lock) -> Option<Diagnosis> {
    let held = Holding::of(lock)?;
    let off_cpu = held.only(|activity| activity.state == HolderState::Preempted).at_least(CAUSE)?;
    // A holder that blocks also wakes others, and loses its CPU to them.
    if 1.0 - off_cpu.fraction() - held.share(HolderState::Running) >= CAUSE {
        return None;
    }
    let cpus = u64::from(run.info.machine.cpus).max(1);
    let used = run.report.cpu_time_ns.map(|ns| run.mean_threads(ns));
    let usage =
        used.map(|used| format!(", and the target uses {used:.1} of {}", counted(cpus as usize, "CPU")));
    let more = format!(" {} waited for it{}.", waiters_of(lock), usage.unwrap_or_default());
    let remedy = if used.is_some_and(|used| used < 0.75 * cpus as f64) {
        "The target does not fill the machine, so look for a throttled cgroup (nr_throttled in cpu.stat), \
         a narrow CPU affinity or a busy neighbour. Then run no more busy threads than it has CPUs."
    } else {
        "Run no more busy threads than there are CPUs, or add CPUs."
    };
    let sweep = |now: u64| {
        let mut values = vec![cpus.div_ceil(2), cpus, 2 * cpus];
        values.retain(|&threads| threads < now);
        values.dedup();
        (!values.is_empty()).then(|| [values, vec![now]].concat())
    };
    let diagnosis =
        off_cpu.diagnosis(run, lock, Kind::HolderPreempted, "is ready to run but has no CPU", &more);
    Some(diagnosis.remedy(remedy).command(command::tune_option(run.info, &THREAD_OPTIONS, sweep)))
}

pub(super) fn computes(run: &Run, lock: &Lock) -> Option<Diagnosis> {
    let utilization = lock.hold.as_ref()?.utilization?;
    let running = Holding::of(lock)?.only(|activity| activity.state == HolderState::Running);
    let functions =
        running.activities.iter().map(|activity| (places::function(&activity.stack), activity.ns));
    let function = heaviest(functions)?.0?;
    let hot = running.only(|activity| places::function(&activity.stack) == Some(function)).at_least(0.4)?;
    // A lock that is mostly free has short holds, and waits that they do not explain.
    if utilization * hot.fraction() < 0.2 || has_long_holds(lock) == Some(false) {
        return None;
    }
    let stack = &hot.activities.first()?.stack;
    let library = places::library_call(stack).map(|call| format!(" (most of all in {call})"));
    let does = format!("computes{}{}", places::path(stack), library.unwrap_or_default());
    let diagnosis = hot.diagnosis(run, lock, Kind::ComputesWhileHolding, &does, "");
    Some(diagnosis.change(format!(
        "Make {function} cheaper, or run it on a private copy outside the lock and lock only to publish the result."
    )))
}

/// For sources that time a hold but do not see inside it.
pub(super) fn long_hold(run: &Run, lock: &Lock) -> Option<Diagnosis> {
    // A sample of contended holds says little about the rest.
    let all =
        &lock.hold.as_ref().filter(|hold| hold.utilization.is_some() && hold.activities.is_empty())?.times;
    let holds = lock.callers.iter().filter_map(|caller| Some((caller, caller.hold.as_ref()?)));
    let (caller, hold) = holds.max_by_key(|(_, hold)| hold.total_ns)?;
    let typical_ns = hold.p50_ns.or(hold.mean_ns).filter(|&ns| ns >= LONG_HOLD_NS)?;
    let share = share(hold.total_ns, all.total_ns).filter(|&share| share >= CAUSE)?;
    let text = format!(
        "{} typically holds {} for {}, and accounts for {} of the time that it is held; waiting for it costs {}.",
        caller.function,
        lock.label,
        units::duration(typical_ns),
        units::share(share),
        run.cost(lock.wait.total_ns),
    );
    let diagnosis = Diagnosis::new(Kind::LongHold, part(lock.wait.total_ns, share), text);
    Some(diagnosis.change(format!(
        "Move work, and any blocking call, out of the critical section in {}.",
        caller.function
    )))
}
