//! Would more locks help? Yes if the load is even, and no if one member takes it.

use super::diagnosis::{Diagnosis, Kind};
use super::holder::{Holding, LONG_HOLD_NS};
use super::run::Run;
use super::{advice, burn, command, places};
use lockscope_model::merge::is_catch_all;
use lockscope_model::report::{Instance, Lock};
use lockscope_model::sums::share;
use lockscope_model::{HolderState, LockKind, Space, WaitSource, units};

const SHARD_OPTIONS: [&str; 6] = ["shards", "sublists", "stripes", "partitions", "buckets", "instances"];
/// Fewer waits than this land on one member by chance, as when one holder is preempted once.
const MIN_WAITS: u64 = 20;
const FEWEST_SHARDS: usize = 3;
/// Taking and releasing a shared lock keep others from it too, and can outlast the hold between them.
const HANDOVER_NS: u64 = 50;

/// How many locks share the load.
fn size(run: &Run, lock: &Lock) -> u64 {
    let seen = lock.instances.len() as u64;
    advice::shards(run.advice, run.info, lock).or(lock.members.map(u64::from)).unwrap_or(seen).max(1)
}

/// How many processes have a private lock of this name, where it is no class.
pub(super) fn copies(lock: &Lock) -> usize {
    let is_static = lock.instances.is_empty() && lock.file.is_some();
    let is_private =
        is_static && matches!(lock.kind, LockKind::Mutex | LockKind::Rwlock | LockKind::Spinlock);
    if is_private { lock.processes.len().max(1) } else { 1 }
}

/// Whether a key could choose among its members. Those of a kernel class belong to CPUs, tasks or files, and two
/// places in a variable of unknown type may be unrelated fields.
fn is_sharded(run: &Run, lock: &Lock) -> bool {
    advice::shards(run.advice, run.info, lock).is_some()
        || lock.wait_source == WaitSource::ProbeHeader
        || lock.space == Space::User && (lock.members.is_some() || lock.instances.len() >= FEWEST_SHARDS)
}

/// The member whose share of the waiting is more than half-way from an even one to all of it.
fn dominant(lock: &Lock, size: u64) -> Option<(&Instance, f64)> {
    let member = lock.instances.iter().find(|member| !is_catch_all(&member.name))?;
    let share = share(member.wait.total_ns, lock.wait.total_ns)?;
    (size > 1 && share >= 0.5 + 0.5 / size as f64).then_some((member, share))
}

pub(super) fn hot_shard(run: &Run, lock: &Lock) -> Option<Diagnosis> {
    let size = size(run, lock);
    let (member, share) = dominant(lock, size).filter(|_| is_sharded(run, lock))?;
    if let (Some(waits), Some(all)) = (member.wait.count, lock.wait.count)
        && (waits < MIN_WAITS || waits < all / 2)
    {
        return None;
    }
    let text = format!(
        "{}{} takes {} of the waiting on the {size}{} locks of {}: {}.{}{}",
        if member.name.starts_with("0x") { "The one at " } else { "" },
        member.name,
        units::share(share),
        if advice::is_exact(run.advice, lock) { "" } else { " or more" },
        lock.label,
        run.cost(member.wait.total_ns),
        places::blame(lock),
        burn::aside(run, lock),
    );
    Some(Diagnosis::new(Kind::HotShard, lock.wait.total_ns, text).change(
        "More shards will not help: one key, or a poor hash, sends the load to one member. \
         Cache or replicate that key, batch its updates, or fix the hash.",
    ))
}

/// Why the lock counts as saturated by ordinary work, if it does.
fn saturation(run: &Run, lock: &Lock, size: u64) -> Option<String> {
    let queue = run.mean_threads(lock.wait.total_ns) / size as f64;
    let hold = lock.hold.as_ref();
    let Some(utilization) = hold.and_then(|hold| hold.utilization) else {
        // With no view of the holder, only many short waits rule out a holder that sleeps.
        let rate = units::per_second(lock.wait.count?, run.report.duration_ns)?;
        let busy = queue >= 0.1 && rate / size as f64 >= 1000.0 && lock.wait.p50_ns? <= 200_000;
        return busy.then(|| format!("threads find it taken {} times a second", units::quantity(rate)));
    };
    let subject = if size > 1 { "its busiest member" } else { "it" };
    let held = format!("{subject} is held {} of the time", units::share(utilization));
    if hold?.times.mean_ns.is_some_and(|mean| mean >= 20 * LONG_HOLD_NS) {
        return None;
    }
    if let Some(contended) = lock.acquisitions.and_then(|all| share(lock.wait.count?, all)) {
        let handovers = lock.acquisitions?.saturating_mul(HANDOVER_NS) / size;
        let taken = utilization + share(handovers, run.report.duration_ns).unwrap_or(0.0);
        // A preempted holder also keeps a lock busy, but stops few acquisitions.
        let busy = contended >= 0.02 && taken >= 0.1 || contended >= 0.01 && taken >= 0.5;
        return busy.then(|| format!("{held}, {} of acquisitions wait", units::share(contended)));
    }
    let running = Holding::of(lock).map_or(1.0, |held| held.share(HolderState::Running));
    let working = utilization * running;
    // In a convoy the lock lies free while the waiter that it woke looks for a CPU.
    let convoy = queue >= 1.0 && running >= 0.5 && utilization >= 0.1;
    let busy = working >= 0.6 || working >= 0.25 && queue >= 0.25 || convoy;
    busy.then(|| format!("{held}, with a mean queue of {queue:.1} threads"))
}

pub(super) fn too_few_shards(run: &Run, lock: &Lock) -> Option<Diagnosis> {
    let size = size(run, lock);
    // A range lock or a file is divided already, by the ranges that its callers ask for.
    let is_divided = matches!(lock.kind, LockKind::Range | LockKind::File);
    if is_divided
        || is_sharded(run, lock) && dominant(lock, size).is_some()
        || size > 1 && lock.space == Space::Kernel && !is_sharded(run, lock)
    {
        return None;
    }
    let size = if dominant(lock, size).is_some() { 1 } else { size };
    let evidence = saturation(run, lock, size * copies(lock) as u64)?;
    let cause = if size == 1 {
        "Too much work goes through this one lock."
    } else {
        "It has too few shards for the load."
    };
    let (shape, remedy) = match size {
        1 => {
            ("is one saturated lock".to_owned(), "Split the data under it by key, with a lock for each part")
        }
        _ => (format!("has {size} locks, and the load is spread over them"), "Raise the number of shards"),
    };
    let text = format!(
        "{} {shape}: {evidence}, and waiting costs {}.{}",
        lock.label,
        run.cost(lock.wait.total_ns),
        places::blame(lock),
    );
    let sweep =
        |now: u64| (now == size).then(|| [1, 4, 16, 64].map(|times| now.saturating_mul(times)).to_vec());
    let diagnosis = Diagnosis::new(Kind::TooFewShards, lock.wait.total_ns, text).cause(cause);
    let remedy = format!("{remedy}, and judge the result by throughput.");
    Some(diagnosis.change(remedy).command(command::tune_option(run.info, &SHARD_OPTIONS, sweep)))
}
