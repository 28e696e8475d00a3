//! Locks that cost CPU time.

use super::diagnosis::{Diagnosis, Kind};
use super::places;
use super::run::Run;
use lockscope_model::report::Lock;
use lockscope_model::sums::share;
use lockscope_model::{LockKind, units};

/// Of the target's CPU time and of one CPU. Lock calls that meet nobody mostly stay below it.
pub(super) const MUCH: f64 = 0.1;
/// A library spreads its burn over several locks. Each of those needs this share.
const SOME: f64 = 0.03;

/// `1.20 s, 31.0% of the target's CPU time`.
fn of_cpu(run: &Run, ns: u64) -> String {
    let part = run.report.cpu_time_ns.and_then(|cpu_ns| share(ns, cpu_ns));
    let part = part.map(|part| format!(", {} of the target's CPU time", units::share(part)));
    units::duration(ns) + &part.unwrap_or_default()
}

pub(super) fn spinning(run: &Run, lock: &Lock) -> Option<Diagnosis> {
    let spun_ns = lock.modes.spinning_ns.filter(|&ns| run.matters(ns))?;
    let part = run.report.cpu_time_ns.and_then(|cpu_ns| share(spun_ns, cpu_ns));
    if part.unwrap_or_else(|| run.mean_threads(spun_ns)) < MUCH {
        return None;
    }
    let place = places::within(lock.chief_stack().and_then(places::place));
    let text =
        format!("Threads spin on {}{place} for {}.{}", lock.label, of_cpu(run, spun_ns), places::blame(lock));
    let mut diagnosis = Diagnosis::new(Kind::Spinning, spun_ns, text);
    // Spinning alone does not tell whether the holder works or has lost its CPU.
    let ready = run.report.time.as_ref().map(|time| time.runnable_ns).filter(|&ns| ns >= spun_ns / 2);
    let Some(ready_ns) = ready else {
        return Some(
            diagnosis.change("Take the lock less often or for less time, or split the data under it."),
        );
    };
    diagnosis.text += &format!(
        " A mean of {:.1} threads wait for a CPU, so a holder can lose its own while the others spin.",
        run.mean_threads(ready_ns)
    );
    Some(diagnosis.change("Run no more busy threads than there are CPUs, or use a lock that sleeps."))
}

fn burnt_ns(run: &Run, lock: &Lock) -> Option<u64> {
    let (ns, cpu_ns, all_ns) = (lock.cpu_ns?, run.report.cpu_time_ns?, run.report.burnt_ns());
    let is_much = share(all_ns, cpu_ns)? >= MUCH && run.mean_threads(all_ns) >= MUCH;
    (is_much && share(ns, cpu_ns)? >= SOME && run.matters(ns)).then_some(ns)
}

/// For a lock that burns enough for a finding.
pub(super) fn sentence(run: &Run, lock: &Lock) -> Option<String> {
    let from = places::way_in(lock).map(|way| format!(", most of all from {way}")).unwrap_or_default();
    Some(format!("Taking and releasing {} burns {}{from}.", lock.label, of_cpu(run, burnt_ns(run, lock)?)))
}

pub(super) fn burns_cpu(run: &Run, lock: &Lock) -> Option<Diagnosis> {
    let (ns, mut text) = (burnt_ns(run, lock)?, sentence(run, lock)?);
    let remedy = if lock.kind == LockKind::Rwlock && lock.wait.total_ns < ns {
        text += " Threads seldom sleep for it, but even a reader writes to the lock, which moves between the CPUs.";
        "Take it less often: keep what it guards in a copy for each thread, or publish that through a pointer (RCU)."
    } else {
        "Take it less often: do several operations under one hold, or let each thread collect its own and merge them."
    };
    Some(Diagnosis::new(Kind::BurnsCpu, ns, text).change(remedy))
}

/// A sentence, with its leading blank, for a lock that gets no finding for its burn.
pub(super) fn aside(run: &Run, lock: &Lock) -> String {
    burnt_ns(run, lock).map(|ns| format!(" It also burns {}.", of_cpu(run, ns))).unwrap_or_default()
}
