//! What is known of one lock as a whole, in words.

use crate::units::{count, duration, marked, share};
use lockscope_model::report::{Durations, Lock};

const PROCESSES_NAMED: usize = 4;

/// Labels, each with its phrases. They are not yet safe for a terminal.
pub fn of_lock(lock: &Lock) -> impl Iterator<Item = (&'static str, Vec<String>)> {
    let kind = format!("{} {}, seen through {}", lock.space, lock.kind, lock.wait_source);
    let idle = lock.idle_reason.as_ref().map(|why| format!("idle: {why}"));
    let processes = lock.processes.iter().map(|process| format!("{} ({})", process.name, process.pid));
    let more = lock.processes.len().checked_sub(PROCESSES_NAMED + 1).map(|more| format!("{} more", more + 1));
    let modes = &lock.modes;
    let phases = [modes.spinning_ns, modes.asleep_ns, modes.runnable_ns].into_iter();
    let phases = phases.zip(["spinning", "asleep", "waiting for a CPU"]);
    let holds = lock.hold.as_ref().map_or(vec!["not measured".to_owned()], |hold| {
        let busy = hold.utilization.map(|busy| format!("busy {} of the time", share(busy)));
        let timed = hold.times.count.map(|_| figures(&hold.times));
        timed.into_iter().flatten().chain(busy).chain([format!("from {}", hold.source)]).collect()
    });
    let taken = [
        lock.acquisitions.map(|all| format!("{} times", count(all))),
        lock.contended().map(|part| format!("{} contended", marked(share(part), lock.wait.sampled))),
        lock.failed_trylocks.map(|failed| format!("{} failed trylocks", count(failed))),
    ];
    let burnt = lock.cpu_ns.filter(|&ns| ns > 0);
    let origins = lock.user_callers.iter().take(PROCESSES_NAMED).filter_map(|caller| {
        Some(format!("{} for ~{}", caller.stacks.first()?.stack.caller_place(), duration(caller.wait_ns)))
    });
    let timeouts =
        lock.timeouts.filter(|&waits| waits > 0).map(|waits| format!("{} timed out", count(waits)));
    let facts: [(_, Vec<String>); _] = [
        ("Kind", [kind].into_iter().chain(idle).collect()),
        ("Role", lock.evidence.iter().map(|evidence| format!("{}: {evidence}", lock.role)).collect()),
        ("Gain", crate::answer::gain_in_full(lock)),
        ("In", processes.take(PROCESSES_NAMED).chain(more).collect()),
        ("Waits", figures(&lock.wait).into_iter().chain(timeouts).collect()),
        ("Read", modes.read.iter().flat_map(figures).collect()),
        ("Write", modes.write.iter().flat_map(figures).collect()),
        ("Spent", phases.filter_map(|(ns, phase)| Some(format!("{} {phase}", duration(ns?)))).collect()),
        (
            "Burns",
            burnt.map(|ns| format!("~{} of CPU time in lock calls", duration(ns))).into_iter().collect(),
        ),
        ("From", origins.collect()),
        ("Holds", holds),
        ("Taken", taken.into_iter().flatten().collect()),
    ];
    facts.into_iter().filter(|(_, phrases)| !phrases.is_empty())
}

fn figures(times: &Durations) -> Vec<String> {
    let total = marked(duration(times.total_ns), times.sampled);
    let events = times.count.map(|events| marked(count(events), times.sampled));
    let named =
        [("mean", times.mean_ns), ("p50", times.p50_ns), ("p99", times.p99_ns), ("max", times.max_ns)];
    let named = named.into_iter().filter_map(|(name, ns)| Some(format!("{name} {}", duration(ns?))));
    let unfinished = (times.unfinished > 0).then(|| format!("{} unfinished", times.unfinished));
    let first = events.map_or(format!("{total} in all"), |events| format!("{events} for {total}"));
    [first].into_iter().chain(named).chain(unfinished).collect()
}
