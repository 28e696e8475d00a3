//! What the holder does while others wait.

use super::command;
use super::diagnosis::{Diagnosis, Kind};
use super::places::{self, heaviest, within};
use super::run::{Run, counted, part, waiters_of};
use lockscope_model::report::Lock;
use lockscope_model::sums::{share, total};
use lockscope_model::{Activity, HolderState, Role, units};

/// A state that takes this share of the held time is a cause.
const CAUSE: f64 = 0.25;
/// Less observed holding than this is a handful of samples.
const MIN_OBSERVED_NS: u64 = 5_000_000;
/// Some ten context switches: past this, the hold costs more than handing the lock over.
pub(super) const LONG_HOLD_NS: u64 = 50_000;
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

    /// ` in fsync, called from f`, for the commonest such pair.
    pub fn call(&self) -> String {
        let call = |activity: &&'a Activity| {
            ((activity.syscall.as_deref(), places::function(&activity.stack)), activity.ns)
        };
        match heaviest(self.activities.iter().map(call)).map(|(call, _)| call).unwrap_or_default() {
            (Some(syscall), Some(function)) => format!(" in {syscall}, called from {function},"),
            (syscall, function) => within(syscall.or(function)),
        }
    }

    /// Waiting is charged to a state in proportion to its share of the held time.
    fn diagnosis(&self, run: &Run, lock: &Lock, kind: Kind, does: &str, more: &str) -> Diagnosis {
        let text = format!(
            "The holder of {} {does} for {} of the time that it is held; waiting for it costs {}.{more}",
            lock.name,
            units::share(self.fraction()),
            run.cost(lock.wait.total_ns),
        );
        Diagnosis::new(kind, part(lock.wait.total_ns, self.fraction()), text)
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
    Some(asleep.diagnosis(run, lock, Kind::SleepsWhileHolding, &does, &places::blame(lock)).remedy(remedy))
}

pub(super) fn nested_lock(run: &Run, lock: &Lock) -> Option<Diagnosis> {
    let blocked = Holding::of(lock)?.only(|activity| inner_lock(run, activity).is_some());
    let (id, _) = heaviest(blocked.activities.iter().map(|activity| (activity.inner_lock, activity.ns)))?;
    let blocked = blocked.only(|activity| activity.inner_lock == id).at_least(CAUSE)?;
    let first = blocked.activities.first()?;
    let inner = inner_lock(run, first)?;
    let name = if inner.id == lock.id { "another member of its class" } else { &inner.name };
    let does = format!("waits for {name}{}", within(places::function(&first.stack)));
    let diagnosis = blocked.diagnosis(run, lock, Kind::NestedLock, &does, &format!(" The cause is {name}."));
    Some(diagnosis.remedy(format!("Relieve {name} first, or release {} before taking it.", lock.name)))
}

pub(super) fn preempted(run: &Run, lock: &Lock) -> Option<Diagnosis> {
    let off_cpu = Holding::of(lock)?.only(|activity| activity.state == HolderState::Preempted);
    let off_cpu = off_cpu.at_least(CAUSE)?;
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
    if utilization * hot.fraction() < 0.2 {
        return None;
    }
    let stack = &hot.activities.first()?.stack;
    let library = places::library_call(stack).map(|call| format!(" (most of all in {call})"));
    let does = format!("computes{}{}", places::path(stack), library.unwrap_or_default());
    let diagnosis = hot.diagnosis(run, lock, Kind::ComputesWhileHolding, &does, "");
    Some(diagnosis.remedy(format!(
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
        lock.name,
        units::duration(typical_ns),
        units::share(share),
        run.cost(lock.wait.total_ns),
    );
    let diagnosis = Diagnosis::new(Kind::LongHold, part(lock.wait.total_ns, share), text);
    Some(diagnosis.remedy(format!(
        "Move work, and any blocking call, out of the critical section in {}.",
        caller.function
    )))
}
