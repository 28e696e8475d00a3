//! The stall that a recorder was set to catch, or one that runs through several locks.

use super::diagnosis::{Diagnosis, Kind};
use super::run::Run;
use lockscope_model::report::{Lock, Report};
use lockscope_model::{Conduct, Stall, TraceInfo};

/// The longest, if it reaches the trigger that the trace had.
pub(super) fn triggered<'a>(report: &'a Report, info: &TraceInfo) -> Option<&'a Stall> {
    report.stalls.first().filter(|stall| info.trigger_ns().is_some_and(|ns| stall.longest_ns >= ns))
}

/// The last in the chain of the stall that a finding tells of.
pub(super) fn root_lock(report: &Report) -> Option<&Lock> {
    report.lock(report.stalls.first()?.chain.last()?.lock_id)
}

/// It stands in for the rare long waits of the locks in its chain.
pub(super) fn add<'a>(run: &Run<'a>, found: &mut Vec<(&'a Lock, Diagnosis)>) {
    let is_chain = |stall: &&Stall| stall.chain.len() > 1;
    let triggered = triggered(run.report, run.info);
    let Some(stall) = triggered.or(run.report.stalls.first().filter(is_chain)) else { return };
    let Some(lock) = run.report.lock(stall.chain[0].lock_id) else { return };
    let is_in_chain = |lock: &Lock| stall.chain.iter().any(|link| link.lock_id == lock.id);
    let is_told = |(lock, it): &(&Lock, Diagnosis)| it.kind == Kind::RareLongWait && is_in_chain(lock);
    if triggered.is_none() && !stall.is_noticeable() && !found.iter().any(is_told) {
        return;
    }
    // A lock that is stuck stays first.
    let is_later = |it: &(&Lock, Diagnosis)| is_told(it) || triggered.is_some() && it.1.kind != Kind::Stuck;
    let place = found.iter().position(is_later).unwrap_or(found.len());
    let diagnosis = Diagnosis::new(Kind::Stall, stall.longest_ns, stall.text.clone());
    found.insert(place, (lock, Diagnosis { remedy: remedy(stall), ..diagnosis }));
    found.retain(|it| !is_told(it));
}

/// Only for a known root.
fn remedy(stall: &Stall) -> Option<String> {
    let last = stall.chain.last()?;
    let (hold, lock) = (last.wait.chief_hold()?, &last.lock);
    let (name, Conduct { running_ns, runnable_ns, asleep_ns, .. }) = (&hold.holder.name, &hold.conduct);
    let is_most = |ns: &u64| *ns >= hold.duration_ns() / 2;
    let at_root = match &hold.proc_file {
        _ if is_most(runnable_ns) => {
            format!("Give {name} a CPU: look for a CPU quota, or for more busy threads than CPUs.")
        }
        Some(file) => format!("Have {name} use {file} less often, or a cheaper file such as statm."),
        None if is_most(asleep_ns) => format!("Have {name} release {lock} before it sleeps or waits."),
        None if is_most(running_ns) => {
            format!("Break the long job of {name} into steps that release {lock}.")
        }
        None => format!("Have {name} hold {lock} for less time."),
    };
    Some(match &stall.chain[..] {
        [first, second, ..] if first.lock_id != second.lock_id => {
            format!("{at_root} Or release {} before waiting for {}.", first.lock, second.lock)
        }
        _ => at_root,
    })
}
