//! What the waits themselves show.

use super::diagnosis::{Diagnosis, Kind};
use super::run::Run;
use super::{command, places};
use lockscope_model::report::Lock;
use lockscope_model::sums::{share, total};
use lockscope_model::{LockKind, WorstWait, units};

/// Longer than the few scheduler slices for which any holder may lose its CPU.
const STALL_NS: u64 = 20_000_000;

pub(super) fn readers_stalled(run: &Run, lock: &Lock) -> Option<Diagnosis> {
    let read = lock.modes.read.as_ref().filter(|read| run.matters(read.total_ns))?;
    let share = share(read.total_ns, lock.wait.total_ns).filter(|&share| share >= 0.5)?;
    let longest = read.max_ns.map(|ns| format!(", and the longest took {}", units::duration(ns)));
    let text = format!(
        "Readers of {} wait {} behind writers. Theirs is {} of its waiting{}.{}",
        lock.name,
        run.cost(read.total_ns),
        units::share(share),
        longest.unwrap_or_default(),
        places::blame(lock),
    );
    Some(Diagnosis::new(Kind::ReadersStalled, read.total_ns, text).remedy(
        "Prepare each update outside the lock and take it only to swap the result in, or let readers use \
         a snapshot (RCU, a seqlock). A writer that waits for one slow reader can stall the others too.",
    ))
}

pub(super) fn spinning(run: &Run, lock: &Lock) -> Option<Diagnosis> {
    let spun_ns = lock.modes.spinning_ns.filter(|&ns| run.matters(ns))?;
    let of_cpu = run.report.cpu_time_ns.and_then(|cpu_ns| share(spun_ns, cpu_ns));
    if of_cpu.unwrap_or_else(|| run.mean_threads(spun_ns)) < 0.1 {
        return None;
    }
    let of_cpu = of_cpu.map(|share| format!(", {} of the target's CPU time", units::share(share)));
    let text = format!(
        "Threads burn {} spinning on {}{}.{}",
        units::duration(spun_ns),
        lock.name,
        of_cpu.unwrap_or_default(),
        places::blame(lock),
    );
    Some(Diagnosis::new(Kind::Spinning, spun_ns, text).remedy(
        "Take the lock less often, or for less time. Where the holder can be preempted, use a lock that sleeps.",
    ))
}

pub(super) fn rare_long_wait(run: &Run, lock: &Lock) -> Option<Diagnosis> {
    let longest_ns = lock.wait.max_ns.filter(|&ns| ns >= STALL_NS)?;
    let long = || lock.wait.histogram.iter().filter(|bucket| bucket.high_ns >= longest_ns / 2);
    let (stalls, waits) = (total(long().map(|bucket| bucket.count)).max(1), lock.wait.count?);
    // One stall stops every thread that comes along, so both tests are for each thread.
    let threads = lock.threads.len().max(1) as f64;
    let stalled_ns = total(long().map(|bucket| bucket.count.saturating_mul(bucket.low_ns))).max(longest_ns);
    let queue = run.mean_threads(lock.wait.total_ns);
    let small = queue / threads <= 0.2 && (queue <= 0.5 || stalled_ns >= lock.wait.total_ns / 2);
    let rare = stalls <= waits / 100 || stalls as f64 / threads <= 1.0 + 2e-9 * run.report.duration_ns as f64;
    if !(small && rare) {
        return None;
    }
    let mut text = format!("A wait for {} took {}", lock.name, units::duration(longest_ns));
    if let Some(worst) = lock.worst.first() {
        let (at, place) = (units::duration(worst.at_ns), places::within(places::function(&worst.stack)));
        text += &format!(": {}{place}, {at} into the trace", worst.waiter);
        // The holder wakes only the first waiter of a stall, and the waiters then wake each other.
        let end = |wait: &WorstWait| wait.at_ns.saturating_add(wait.wait_ns);
        let meantime = worst.at_ns.saturating_add(worst.wait_ns / 2)..=end(worst);
        let first = lock
            .worst
            .iter()
            .filter(|wait| wait.wait_ns >= worst.wait_ns / 2 && meantime.contains(&end(wait)));
        let holder = first.min_by_key(|wait| end(wait)).and_then(|wait| wait.holder_stack.as_ref());
        let holder = holder.and_then(|stack| places::function(stack));
        text += &holder.map(|holder| format!(", behind {holder}")).unwrap_or_default();
    }
    text += &format!(". Waits about that long: {stalls} of {}.", units::count(waits));
    text += &format!(" All its waiting costs {}.", run.cost(lock.wait.total_ns));
    let diagnosis = Diagnosis::new(Kind::RareLongWait, stalled_ns.min(lock.wait.total_ns), text).remedy(
        "This hurts tail latency more than throughput. Break the holder's occasional long job into \
             steps that release the lock.",
    );
    Some(diagnosis.command(command::stat(run.info, &["--sort", "max"])))
}

/// A lock that matters, but fits no other rule.
pub(super) fn contended(run: &Run, lock: &Lock) -> Diagnosis {
    let caller = lock.callers.first().and_then(|caller| places::function(&caller.stacks.first()?.stack));
    let caller = caller.map(|function| format!(", most of all in {function}")).unwrap_or_default();
    let mut text = format!("Waiting for {} costs {}{caller}.", lock.name, run.cost(lock.wait.total_ns));
    text += &places::blame(lock);
    let runnable = lock.modes.runnable_ns.and_then(|ns| share(ns, lock.wait.total_ns));
    let remedy = if lock.kind == LockKind::Range {
        "The ranges overlap: lock smaller ones, hold them for less time, or give each thread its own region."
    } else if let Some(runnable) = runnable.filter(|&share| share >= 0.5) {
        text +=
            &format!(" For {} of it, the waiter is already woken and lacks a CPU.", units::share(runnable));
        if lock.threads.len() > run.info.machine.cpus as usize {
            "The CPUs are the scarcer resource: run fewer threads, or add CPUs."
        } else {
            "Waking up takes longer than the hold: spin briefly before sleeping, as an adaptive mutex does."
        }
    } else if lock.kind == LockKind::File {
        "Hold the file for less time."
    } else if lock.modes.write.as_ref().is_some_and(|write| write.total_ns > lock.wait.total_ns / 2) {
        text += " Writers do most of the waiting.";
        "A writer waits for every reader to leave: shorten the longest read sections, or write less often."
    } else if lock.hold.is_none() {
        text += " What its holder does meanwhile was not seen.";
        "Read the holders' stacks, and shorten the critical section that causes the most waiting."
    } else {
        "No single cause stands out. Take the lock less often, as by batching."
    };
    Diagnosis::new(Kind::Contended, lock.wait.total_ns, text).remedy(remedy)
}
