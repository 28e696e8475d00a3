//! The sentences of a verdict: its reasons, and the doubts that rule out a pass.

use crate::trials::number::{movement, percent};
use crate::trials::samples::{thread_time_ns, total_wait_ns};
use lockscope_model::BlindSpot;
use lockscope_model::trials::{
    Check, Compared, LockCheck, Matched, Profile, Ruined, Thresholds, Trial, Verdict,
};
use std::collections::BTreeSet;

/// Of the waiting, or of the events.
const HEAVY_LOSS: f64 = 0.05;
/// A target that used less of one CPU than this did no more than tick over.
const IDLE_CPU_SHARE: f64 = 1e-4;
const MAX_NAMED: usize = 5;

/// Why the traced trials of one side cannot vouch for its locks.
pub fn doubts(side: &str, trials: &[Trial], thresholds: &Thresholds) -> Vec<String> {
    let profiles: Vec<&Profile> = trials.iter().filter_map(|trial| trial.profile.as_ref()).collect();
    if profiles.is_empty() {
        return vec![format!("The {side} has no traced runs.")];
    }
    let never_ran = |profile: &Profile| {
        let idle = |cpu_ns| (cpu_ns as f64) < IDLE_CPU_SHARE * profile.duration_ns as f64;
        profile.locks.is_empty() && profile.cpu_time_ns.is_none_or(idle)
    };
    let lost_much = |profile: &Profile| {
        let lost_ns = profile.lost_wait_ns as f64;
        let could_matter = lost_ns > thresholds.lock_cost * thread_time_ns(profile) / 10.0;
        profile.lost_event_share > HEAVY_LOSS
            || (could_matter && lost_ns > HEAVY_LOSS * total_wait_ns(profile))
    };
    let heavy = format!("more than {} of the waits were lost", percent(HEAVY_LOSS));
    let count =
        |has_fault: &dyn Fn(&Profile) -> bool| profiles.iter().filter(|profile| has_fault(profile)).count();
    let faults = [
        (count(&never_ran), "the traced target did not run; check that the load reaches it"),
        (count(&lost_much), &heavy),
    ];
    let sentence = |(runs, what): (usize, &str)| {
        // The statistics set up to a fifth of the runs aside, and so bear that many bad ones.
        (5 * runs > profiles.len())
            .then(|| format!("In {runs} of {} runs of the {side}, {what}.", profiles.len()))
    };
    faults.into_iter().filter_map(sentence).collect()
}

/// The blind spots of more than a fifth of one side's traced runs, and the rarer ones.
pub fn blind_spots(trials: &[Trial]) -> (BTreeSet<&BlindSpot>, BTreeSet<&BlindSpot>) {
    let profiles = || trials.iter().filter_map(|trial| trial.profile.as_ref());
    profiles().flat_map(|profile| &profile.blind_spots).partition(|spot| {
        let has = |profile: &&Profile| profile.blind_spots.iter().any(|other| other.is_like(spot));
        5 * profiles().filter(has).count() > profiles().count()
    })
}

pub(super) fn change(compared: &Compared) -> String {
    if let Some(Ruined { baseline, candidate, .. }) = compared.ruined {
        let [old, new] = [compared.baseline, compared.candidate].map(|side| side.map_or(0, |side| side.runs));
        return format!(
            "was far worse than usual in {candidate} of the candidate's {new} runs, and in {baseline} of the baseline's {old}"
        );
    }
    let medians = compared.baseline.zip(compared.candidate).map(|(old, new)| (old.median, new.median));
    match (compared.change, medians) {
        (Some(change), _) => movement(change.ratio),
        (None, Some((old, new))) if old > 0.0 => movement(new / old),
        (None, Some((_, new))) if new > 0.0 => "rose from zero".to_owned(),
        (None, Some(_)) => "was zero in most runs".to_owned(),
        (None, None) => "was not measured on both sides".to_owned(),
    }
}

fn lock_change(lock: &LockCheck) -> String {
    let cost = percent(lock.cost);
    if lock.matched == Matched::New {
        return format!("{} is new, and costs {cost} of thread time", lock.name);
    }
    let parts = [("wait", Some(&lock.wait)), ("hold", lock.hold.as_ref())].into_iter();
    let changes = parts.filter_map(|(what, part)| {
        Some(format!("{what} {}", change(part.filter(|part| part.verdict == lock.verdict)?)))
    });
    format!("{}: {}, at {cost} of thread time", lock.name, changes.collect::<Vec<_>>().join(" and "))
}

/// The largest rise among those of a lock's wait and hold that have this verdict.
fn rise(lock: &LockCheck, verdict: Verdict) -> f64 {
    let ratio = |part: &Compared| {
        let [old, new] = [part.baseline, part.candidate].map(|side| side.map_or(0.0, |side| side.median));
        part.change.map_or(new / old, |change| change.ratio)
    };
    let parts = [&lock.wait].into_iter().chain(&lock.hold).filter(|part| part.verdict == verdict);
    parts.map(ratio).fold(0.0, f64::max)
}

/// A lock that is not beyond doubt, but looks worse than the minimum effect and than any lock that is.
pub(super) fn suspect(check: &Check) -> Option<&LockCheck> {
    let confirmed = check.locks.iter().map(|lock| rise(lock, Verdict::Regression));
    let bar = confirmed.fold(1.0 + check.thresholds.lock_effect, f64::max);
    let mut open = check.locks.iter().filter(|lock| lock.verdict == Verdict::Inconclusive);
    open.find(|lock| lock.cost >= check.thresholds.lock_cost && rise(lock, Verdict::Inconclusive) > bar)
}

pub(super) fn reasons(check: &Check) -> Vec<String> {
    let verdict = &check.verdict;
    if *verdict == Verdict::Pass {
        return passed(check);
    }
    let unclear = if *verdict == Verdict::Inconclusive { "Too uncertain to tell: " } else { "" };
    let mut reasons = Vec::new();
    for metric in check.metrics.iter().filter(|metric| metric.decides && metric.compared.verdict == *verdict)
    {
        let unclear = if metric.compared.ruined.is_some() { "No pass: " } else { unclear };
        reasons.push(format!("{unclear}{} {}.", metric.name, change(&metric.compared)));
    }
    let locks: Vec<&LockCheck> = check.locks.iter().filter(|lock| lock.verdict == *verdict).collect();
    reasons.extend(locks.iter().take(MAX_NAMED).map(|lock| format!("{unclear}{}.", lock_change(lock))));
    if locks.len() > MAX_NAMED {
        reasons.push(format!("The same goes for {} more locks.", locks.len() - MAX_NAMED));
    }
    if *verdict == Verdict::Regression {
        reasons.extend(
            suspect(check).map(|lock| format!("Also suspect, but not beyond doubt: {}.", lock_change(lock))),
        );
    }
    for budget in check.budgets.iter().filter(|budget| budget.verdict == *verdict) {
        reasons.push(match (&budget.note, verdict) {
            (Some(note), _) => format!("{} of {}: {note}.", budget.key, budget.subject),
            (None, Verdict::Regression) => {
                format!("The budget {} of {} is broken.", budget.key, budget.subject)
            }
            (None, _) => format!("{unclear}{} is close to its {}.", budget.subject, budget.key),
        });
    }
    reasons.extend(check.doubts.iter().cloned());
    reasons
}

fn passed(check: &Check) -> Vec<String> {
    let Thresholds { metric_effect, lock_effect, lock_cost, .. } = check.thresholds;
    let mut reasons = Vec::new();
    if let Some(baseline) = &check.baseline {
        let deciding = check.metrics.first();
        reasons.extend(
            deciding.map(|metric| format!("{} is not {} worse.", metric.name, percent(metric_effect))),
        );
        if baseline.traced_runs > 0 && check.candidate.traced_runs > 0 {
            let (effect, cost) = (percent(lock_effect), percent(lock_cost));
            reasons.push(format!("No wait or hold that costs {cost} of thread time is {effect} worse."));
        }
    }
    if !check.budgets.is_empty() {
        reasons.push("Every budget is kept.".to_owned());
    }
    reasons
}
