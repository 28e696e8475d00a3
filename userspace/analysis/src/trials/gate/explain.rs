//! The sentences of a verdict.

use crate::trials::number::{movement, percent};
use lockscope_model::Machine;
use lockscope_model::generics::shortened;
use lockscope_model::trials::{
    Check, Compared, LockCheck, Matched, MetricCheck, Ruined, Thresholds, Verdict,
};

const MAX_NAMED: usize = 5;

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

pub(super) fn lock_change(lock: &LockCheck) -> String {
    let (name, cost) = (shortened(&lock.name), percent(lock.cost));
    if lock.matched == Matched::New {
        return format!("{name} is new, and costs {cost} of thread time");
    }
    let parts = lock.parts().filter(|(_, part)| part.verdict == lock.verdict);
    let changes = parts.map(|(what, part)| format!("{what} {}", change(part)));
    format!("{name}: {}, at {cost} of thread time", changes.collect::<Vec<_>>().join(" and "))
}

/// The largest rise among those of a lock's wait and hold that have this verdict.
fn rise(lock: &LockCheck, verdict: Verdict) -> f64 {
    let ratio = |part: &Compared| {
        let [old, new] = [part.baseline, part.candidate].map(|side| side.map_or(0.0, |side| side.median));
        part.change.map_or(new / old, |change| change.ratio)
    };
    lock.parts().map(|(_, part)| part).filter(|part| part.verdict == verdict).map(ratio).fold(0.0, f64::max)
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
    if *verdict == Verdict::NotBetter {
        return Vec::from_iter(proof(check));
    }
    let mut reasons = Vec::new();
    for metric in check.metrics.iter().filter(|metric| metric.decides && metric.compared.verdict == *verdict)
    {
        let unclear = if metric.compared.ruined.is_some() { "No pass: " } else { unclear };
        reasons.push(format!("{unclear}{} {}.", metric.name, change(&metric.compared)));
    }
    let locks: Vec<&LockCheck> = check.locks.iter().filter(|lock| lock.verdict == *verdict).collect();
    if *verdict == Verdict::Regression {
        reasons.extend(locks.iter().map(|lock| format!("{}.{}", lock_change(lock), lock.explanation)));
    } else {
        reasons.extend(locks.iter().take(MAX_NAMED).map(|lock| format!("{unclear}{}.", lock_change(lock))));
        let more = locks.len().saturating_sub(MAX_NAMED);
        reasons.extend((more > 0).then(|| format!("The same goes for {more} more locks.")));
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
                // Each lock is explained once.
                let explanation = Some(budget.explanation.to_string())
                    .filter(|it| !reasons.iter().any(|said| said.ends_with(it)));
                format!(
                    "The budget {} of {} is broken.{}",
                    budget.key,
                    budget.subject,
                    explanation.unwrap_or_default()
                )
            }
            (None, _) => format!("{unclear}{} is close to its {}.", budget.subject, budget.key),
        });
    }
    // Beside a broken budget, only a gain is news.
    let has_gain = check.proof.is_some_and(|proof| proof.verdict == Verdict::Pass);
    reasons.extend(proof(check).filter(|_| has_gain || *verdict != Verdict::Regression));
    reasons.extend(check.doubts.iter().cloned());
    reasons
}

fn proof(check: &Check) -> Option<String> {
    let MetricCheck { name, compared, .. } = check.metrics.first()?;
    let moved = change(&Compared { ruined: None, ..compared.clone() });
    match check.proof?.verdict {
        Verdict::Pass => Some(format!("{name} is significantly better: it {moved}.")),
        Verdict::NotBetter => Some(format!(
            "{name} is not significantly better: it {moved}, and a gain of {} is ruled out.",
            percent(check.thresholds.metric_effect)
        )),
        _ => Some(format!("Too uncertain to tell whether {name} is better: it {moved}.")),
    }
}

fn passed(check: &Check) -> Vec<String> {
    let Thresholds { metric_effect, lock_effect, lock_cost, .. } = check.thresholds;
    let mut reasons = Vec::from_iter(proof(check));
    if let Some(baseline) = &check.baseline {
        let deciding = check.metrics.first().filter(|_| check.proof.is_none());
        reasons.extend(
            deciding.map(|metric| format!("{} is not {} worse.", metric.name, percent(metric_effect))),
        );
        if check.proof.is_none() && baseline.traced_runs > 0 && check.candidate.traced_runs > 0 {
            let (effect, cost) = (percent(lock_effect), percent(lock_cost));
            reasons.push(format!("No wait or hold rose by both {effect} and {cost} of thread time."));
        }
    }
    if !check.budgets.is_empty() {
        reasons.push("Every budget is kept.".to_owned());
    }
    reasons
}

pub(super) fn machine_difference(then: &Machine, now: &Machine) -> Option<String> {
    let facts = |machine: &Machine| {
        let Machine { hostname, kernel, architecture, cpu_model, cpus } = machine.clone();
        [
            format!("host {hostname}"),
            format!("Linux {kernel}"),
            architecture,
            cpu_model,
            format!("{cpus} CPUs"),
        ]
    };
    let changed = facts(then).into_iter().zip(facts(now)).filter(|(then, now)| then != now);
    let changes = changed.map(|(then, now)| format!("{then}, now {now}")).collect::<Vec<_>>().join("; ");
    (!changes.is_empty()).then(|| {
        format!(
            "The baseline was stored on a different machine ({changes}), and a change may be the machine's."
        )
    })
}
