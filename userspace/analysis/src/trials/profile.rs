//! What a traced trial keeps of its report.

use itertools::Itertools;
use lockscope_model::generics::shortened;
use lockscope_model::report::{Lock, Report};
use lockscope_model::trials::{Explanation, LockSample, Profile};
use lockscope_model::{BlindSpot, HoldSource, Loss, Lost, Stack};

/// Past this many, each lock waits for less than 0.1% of thread time.
const MAX_LOCKS: usize = 1000;
const MAX_CALLERS: usize = 8;
/// One event lost in a run that has a handful of waits is no heavy loss.
const FEWEST_EVENTS: f64 = 200.0;

pub fn profile(report: &Report, lost: &Lost) -> Profile {
    let seen: f64 = report.all_locks().filter_map(|lock| lock.wait.count).map(|count| count as f64).sum();
    let missed = Loss::beyond_detail(&lost.by_cause) as f64;
    Profile {
        duration_ns: report.duration_ns,
        thread_time_ns: report.thread_time_ns,
        cpu_time_ns: report.cpu_time_ns,
        lost_wait_ns: lost.dropped_wait_ns.saturating_add(wait_without_its_lock_ns(report, lost)),
        lost_event_share: missed / (seen + missed).max(FEWEST_EVENTS),
        blind_spots: report.blind_spots.iter().cloned().chain(unexplained_sleep(report)).collect(),
        locks: report.locks.iter().take(MAX_LOCKS).map(|lock| sample(lock, report)).collect(),
    }
}

/// A trial keeps only its locks, so what else might be one stands in the way of a pass.
fn unexplained_sleep(report: &Report) -> Option<BlindSpot> {
    report.hidden_sleep_ns?;
    let row = report.unexplained.iter().max_by_key(|row| row.wait.total_ns).map(|row| row.name.to_string());
    Some(BlindSpot::UnexplainedSleep { row })
}

/// Of the merged waiting. A wait that lost only its stack still goes to its lock, if another wait names that.
fn wait_without_its_lock_ns(report: &Report, lost: &Lost) -> u64 {
    if lost.has(Loss::RowsMerged) || lost.has(Loss::LocksMerged) {
        return lost.merged_wait_ns;
    }
    let has_no_stack =
        |lock: &&Lock| lock.callers.iter().all(|caller| &*caller.function == Stack::UNKNOWN_CALLER);
    let unnamed = report.all_locks().filter(has_no_stack);
    unnamed.fold(0, |sum: u64, lock| sum.saturating_add(lock.wait.total_ns)).min(lost.merged_wait_ns)
}

fn explanation(lock: &Lock, report: &Report) -> Explanation {
    let finding = report.findings.iter().find(|finding| finding.lock_id == Some(lock.id));
    let origin = lock.user_callers.first().and_then(|caller| caller.stacks.first());
    let holder = lock.holders.iter().flat_map(|holder| &holder.stacks).find(|it| it.stack.caller().is_some());
    let place = |stack: &Stack| shortened(&stack.caller_place()).into_owned();
    let process = || Some(lock.holders_among_processes().first()?.process.to_string());
    Explanation {
        caller: origin.map(|it| &it.stack).or(lock.chief_stack()).map(place),
        holder: holder.map(|it| place(&it.stack)).or_else(process),
        finding: finding.map(|finding| finding.kind.clone()),
        text: finding.map(|finding| finding.text.clone()),
        remedy: finding.and_then(|finding| finding.remedy.clone()),
    }
}

/// Of the runs with the commonest finding, that with the most waiting.
pub(super) fn typical_explanation<'a>(samples: impl Iterator<Item = &'a LockSample>) -> Explanation {
    let samples: Vec<_> = samples.collect();
    let votes = samples.iter().filter_map(|lock| lock.explanation.finding.as_ref()).counts();
    let votes_for = |lock: &LockSample| lock.explanation.finding.as_ref().map(|kind| votes[kind]);
    let typical = samples.iter().max_by_key(|lock| (votes_for(lock), lock.wait_ns));
    typical.map(|lock| lock.explanation.clone()).unwrap_or_default()
}

fn sample(lock: &Lock, report: &Report) -> LockSample {
    let duration_ns = report.duration_ns;
    let hold_ns = lock.hold.as_ref().and_then(|hold| match hold.source {
        HoldSource::ProbeHeader | HoldSource::Fentry => Some(hold.times.total_ns),
        // Owner samples start once the lock is contended, so their total covers only part of the run.
        HoldSource::OwnerSamples => hold.utilization.map(|share| (share * duration_ns as f64) as u64),
        HoldSource::ContendedRelease => None,
    });
    // One that was only sampled in a lock call comes and goes from run to run.
    let callers = lock.callers.iter().filter(|caller| !caller.stacks.is_empty() || lock.wait.total_ns == 0);
    let callers = callers.map(|caller| caller.function.to_string());
    LockSample {
        id: lock.id.to_string(),
        id_stable: lock.id_stable,
        name: lock.name.to_string(),
        space: lock.space,
        kind: lock.kind,
        wait_ns: lock.wait.total_ns,
        wait_p99_ns: lock.wait.p99_ns,
        wait_max_ns: lock.wait.max_ns,
        hold_ns,
        hold_source: hold_ns.and(lock.hold.as_ref()).map(|hold| hold.source),
        utilization: lock.hold.as_ref().and_then(|hold| hold.utilization),
        callers: callers.filter(|name| name != Stack::UNKNOWN_CALLER).take(MAX_CALLERS).collect(),
        explanation: explanation(lock, report),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use lockscope_model::{
        Access, LockIdentity, LockKind, LockStats, Site, Snapshot, Space, Timing, TraceInfo, WaitSource,
    };
    use std::sync::Arc;

    /// One lock has a wait of 5 ns at each stack, and 7 ns were merged.
    fn after_losing(causes: &[&str], stacks: &[Stack]) -> (bool, u64) {
        let mut lost = Lost { merged_wait_ns: 7, ..Lost::default() };
        causes.iter().for_each(|cause| lost.count_named(cause, 1000));
        let identity = Arc::new(LockIdentity::named(Space::User, LockKind::Mutex, "a"));
        let mut lock = LockStats::new(identity, WaitSource::Scheduler);
        let mut wait = Timing::default();
        wait.record(5, 1);
        let site = |stack: &Stack| Site { wait: wait.clone(), ..Site::new(stack.clone(), Access::Exclusive) };
        lock.sites.extend(stacks.iter().map(site));
        let snapshot = Snapshot { locks: vec![lock], duration_ns: 100, ..Snapshot::default() };
        let profile =
            profile(&crate::report::build(&TraceInfo::default(), &snapshot, &Default::default()), &lost);
        (profile.lost_event_share > 0.0, profile.lost_wait_ns)
    }

    #[test]
    fn only_a_loss_that_changes_a_locks_totals_counts_against_a_trial() {
        let stacks = [Stack::of_functions(&["work"]), Stack::new(Vec::new(), None)];
        let tables = ["stacks", "holders", "members", "threads", "activities", "processes"];
        let merged = tables.map(|table| format!("{table}_merged"));
        assert_eq!(after_losing(&merged.each_ref().map(String::as_str), &stacks), (false, 0));
        assert_eq!(after_losing(&["stacks-dropped"], &stacks), (false, 0));
        assert_eq!(after_losing(&["stacks-dropped"], &stacks[1..]), (false, 5));
        assert_eq!(after_losing(&["rows-merged"], &stacks), (true, 7));
        for cause in ["samples-dropped", "threads-not-followed", "stacks-of-a-later-release"] {
            assert_eq!(after_losing(&[cause], &stacks), (true, 0), "{cause}");
        }
    }
}
