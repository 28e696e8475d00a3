//! The verdict on each lock's wait and hold.

use crate::trials::judge::verdict::{Rule, Test};
use crate::trials::matching::{self, Pair};
use crate::trials::profile::typical_explanation;
use crate::trials::series::{Series, thread_time_ns};
use lockscope_model::trials::{Better, Compared, LockCheck, Matched, Thresholds, Trial, Verdict};

/// The worst verdict first, then by the cost on either side. `one_of` shares the significance among a number of tests.
pub fn check(
    old: &[Trial],
    new: &[Trial],
    thresholds: &Thresholds,
    one_of: impl Fn(usize) -> Test,
) -> Vec<LockCheck> {
    let per_work = Series::traced(new, |trial, profile| Some(thread_time_ns(profile) / trial.work));
    let Some(thread_time_ns) = per_work.median() else { return Vec::new() };
    // With both sides raised to this floor, their ratio reaches the effect exactly when the candidate is
    // both that much worse and costly enough. So one test covers the two conditions, and a baseline of zero.
    let least_rise = thresholds.lock_cost.max(1e-9) * thread_time_ns;
    let floor = least_rise / (1.0 + thresholds.lock_effect);
    // One preempted holder can multiply a lock's wait, and among many locks some run always has one.
    let rule = Rule {
        better: Better::Lower,
        effect: thresholds.lock_effect,
        floor,
        least_rise,
        ruins_borne: usize::MAX,
    };
    let pairs = matching::pairs(old, new);
    let test = one_of(pairs.iter().map(|pair| live_tests(pair, floor)).sum());
    let mut locks: Vec<LockCheck> = pairs.iter().map(|pair| lock(pair, test, rule, thread_time_ns)).collect();
    locks.sort_by(|a, b| b.verdict.cmp(&a.verdict).then(b.weight().total_cmp(&a.weight())));
    locks
}

/// How many of a lock's tests could raise an alarm; the others need no share of the significance.
fn live_tests(Pair { baseline: old, candidate: new, .. }: &Pair, floor: f64) -> usize {
    let is_live = |series: &[Series; 2]| series.iter().any(|side| side.largest() > floor);
    [[old.wait(), new.wait()], [old.hold(), new.hold()]].into_iter().filter(is_live).count()
}

fn lock(pair: &Pair, test: Test, rule: Rule, thread_time_ns: f64) -> LockCheck {
    let wait = test.compare(&pair.baseline.wait(), &pair.candidate.wait(), rule);
    let hold = holds(pair, rule.floor).map(|(old, new)| match test.compare(&old, &new, rule) {
        // The zeros that stand in for a new lock's baseline are no measurement.
        hold if pair.matched == Matched::New => Compared { baseline: None, from: None, ..hold },
        hold => hold,
    });
    let parts = || [&wait].into_iter().chain(&hold);
    let costliest = parts().filter_map(|part| part.candidate).map(|cost| cost.median).fold(0.0, f64::max);
    LockCheck {
        id: pair.lock.id.clone(),
        name: pair.lock.name.clone(),
        verdict: parts().map(|part| part.verdict).max().unwrap_or(Verdict::Inconclusive),
        matched: pair.matched,
        cost: costliest / thread_time_ns,
        callers: pair.lock.callers.clone(),
        explanation: typical_explanation(pair.candidate.samples()),
        wait,
        hold,
    }
}

/// The holds of both sides, where there is something to compare. An unmeasured hold is not a short one.
fn holds(pair: &Pair, floor: f64) -> Option<(Series, Series)> {
    let source = pair.candidate.samples().chain(pair.baseline.samples()).find_map(|lock| lock.hold_source)?;
    let [old, new] = [&pair.baseline, &pair.candidate].map(|side| {
        side.series(|lock, trial, _| {
            Some(lock.filter(|lock| lock.hold_source == Some(source))?.hold_ns? as f64 / trial.work)
        })
    });
    if pair.matched == Matched::New {
        return pair.candidate.mostly_has(&new).then(|| (pair.baseline.wait(), new));
    }
    let is_seen = pair.candidate.mostly_has(&pair.candidate.series(|lock, _, _| lock.and(Some(0.0))));
    let is_measured = pair.baseline.mostly_has(&old) || pair.candidate.mostly_has(&new);
    let can_tell = old.len().min(new.len()) >= 2 || old.largest().max(new.largest()) > floor;
    (is_seen && is_measured && can_tell).then_some((old, new))
}
