//! What the waits themselves show.

use super::diagnosis::{Diagnosis, Kind};
use super::run::Run;
use super::{command, holder, places, shards};
use itertools::Itertools;
use lockscope_model::report::Lock;
use lockscope_model::sums::{share, total};
use lockscope_model::{LockKind, LongHold, SingleWait, units};

/// Longer than the few scheduler slices for which any holder may lose its CPU.
pub(super) const STALL_NS: u64 = 20_000_000;

pub(super) fn readers_stalled(run: &Run, lock: &Lock) -> Option<Diagnosis> {
    let read = lock.modes.read.as_ref().filter(|read| run.matters(read.total_ns))?;
    let share = share(read.total_ns, lock.wait.total_ns).filter(|&share| share >= 0.5)?;
    let longest = read.max_ns.map(|ns| format!(", and the longest took {}", units::duration(ns)));
    let text = format!(
        "Readers of {} wait {} behind writers. Theirs is {} of its waiting{}.{}",
        lock.label,
        run.cost(read.total_ns),
        units::share(share),
        longest.unwrap_or_default(),
        places::blame(lock),
    );
    Some(Diagnosis::new(Kind::ReadersStalled, read.total_ns, text).change(
        "Prepare each update outside the lock and take it only to swap the result in, or let readers use \
         a snapshot (RCU, a seqlock). A writer that waits for one slow reader can stall the others too.",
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
    // Where most waits are long, the long ones are no exception.
    if !(small && rare) || stalls > waits / 2 {
        return None;
    }
    let mut text = format!("A wait for {} took {}", lock.label, units::duration(longest_ns));
    if let Some(worst) = lock.worst.first() {
        let (at, place) = (units::duration(worst.at_ns), places::within(places::place(&worst.stack)));
        text += &format!(": {}{place}, {at} into the trace", worst.waiter);
        // The holder wakes only the first waiter of a stall, and the waiters then wake each other.
        let end = SingleWait::end_ns;
        let meantime = worst.at_ns.saturating_add(worst.wait_ns / 2)..=end(worst);
        let first = lock
            .worst
            .iter()
            .filter(|wait| wait.wait_ns >= worst.wait_ns / 2 && meantime.contains(&end(wait)));
        let holder = first.min_by_key(|wait| end(wait)).and_then(|wait| wait.holder_stack.as_ref());
        let holder = holder.and_then(places::place);
        text += &holder.map(|holder| format!(", behind {holder}")).unwrap_or_default();
        let doing = worst.chief_hold().and_then(LongHold::doing);
        text += &doing.map(|doing| format!(". {}", doing.trim_end_matches('.'))).unwrap_or_default();
    }
    text += &format!(". Waits about that long: {stalls} of {}.", units::count(waits));
    text += &format!(" All its waiting costs {}.", run.cost(lock.wait.total_ns));
    let diagnosis = Diagnosis::new(Kind::RareLongWait, stalled_ns.min(lock.wait.total_ns), text).change(
        "This hurts tail latency more than throughput. Break the holder's occasional long job into \
             steps that release the lock.",
    );
    Some(diagnosis.command(command::stat(run.info, &["--sort", "max"])))
}

/// A lock that matters, but fits no other rule. It has a remedy only where the waits themselves point to one.
pub(super) fn contended(run: &Run, lock: &Lock) -> Diagnosis {
    let caller = lock.chief_stack().and_then(places::place);
    let caller = caller.map(|place| format!(", most of all in {place}")).unwrap_or_default();
    let mut text = format!("Waiting for {} costs {}{caller}.", lock.label, run.cost(lock.wait.total_ns));
    if shards::copies(lock) > 1 {
        text += " Each process has a lock of its own.";
    }
    text += &places::blame(lock);
    text += &holder::doings(run, lock).unwrap_or_else(|| other_holders(lock));
    let writers_wait = lock.modes.write.as_ref().is_some_and(|write| write.total_ns > lock.wait.total_ns / 2);
    if writers_wait {
        text += " Writers do most of the waiting.";
    }
    let diagnosis =
        Diagnosis::new(Kind::Contended, lock.wait.total_ns, text).cause(match lock.mostly_runnable() {
            Some(_) => "Its waiters mostly lack a CPU once they are woken.",
            None if writers_wait => "Its writers do most of the waiting.",
            None => "No one cause stands out.",
        });
    match lock.mostly_runnable() {
        _ if lock.kind == LockKind::Range => diagnosis.change(
            "The ranges overlap: lock smaller ones, hold them for less time, or give each thread its own region.",
        ),
        Some(_) if lock.threads.len() > run.info.machine.cpus as usize => {
            diagnosis.remedy("The CPUs are the scarcer resource: run fewer threads, or add CPUs.")
        }
        Some(_) => diagnosis
            .change("Waking up takes longer than the hold: spin briefly before sleeping, as an adaptive mutex does."),
        None if lock.kind == LockKind::File => diagnosis.remedy("Hold the file for less time."),
        None if writers_wait => diagnosis.change(
            "A writer waits for every reader to leave: shorten the longest read sections, or write less often.",
        ),
        None => Diagnosis { needs_source: true, ..diagnosis },
    }
}

/// For a lock into whose holds nothing sees.
fn other_holders(lock: &Lock) -> String {
    let others = lock.holders.iter().skip(1).take(3).filter_map(|holder| {
        let part = share(holder.blamed_ns, lock.wait.total_ns).filter(|&part| part >= 0.05)?;
        Some(format!("{} is behind {}", units::share(part), holder.function))
    });
    let others = others.map(|other| format!(" {other}.")).join("");
    format!("{others} What its holders do meanwhile was not seen.")
}
