//! Diagnoses: pure functions over a report. `docs/findings.md` lists the rules and their thresholds.

mod advice;
mod command;
mod diagnosis;
mod holder;
mod known;
mod places;
mod queues;
mod run;
mod shards;
mod stuck;
#[cfg(test)]
mod tests;
mod verdict;
mod waiters;

pub use advice::{Advice, AdviceError};
pub(crate) use queues::work_queue_reason;

use diagnosis::{Diagnosis, Kind};
use lockscope_model::merge::is_catch_all;
use lockscope_model::report::{Finding, Lock, Report};
use lockscope_model::{Role, TraceInfo};
use run::Run;
use std::cmp::Reverse;

/// For the kinds that any number of small locks can raise.
const MAX_OF_A_KIND: usize = 3;

/// The rules for a lock whose waiting matters. Of two with equal stakes, the earlier ranks first.
const RULES: [fn(&Run, &Lock) -> Option<Diagnosis>; 9] = [
    shards::hot_shard,
    shards::too_few_shards,
    holder::sleeps,
    holder::nested_lock,
    holder::preempted,
    holder::computes,
    holder::long_hold,
    waiters::readers_stalled,
    waiters::spinning,
];

/// The findings of a report that ends `trace_ns` into its trace, by the time at stake.
pub(crate) fn diagnose(report: &Report, info: &TraceInfo, advice: &[Advice], trace_ns: u64) -> Vec<Finding> {
    let run = &Run::new(report, info, advice, trace_ns);
    let stuck = stuck::find(run);
    let mut found: Vec<(&Lock, Diagnosis)> = Vec::new();
    for lock in run.with_role(Role::Contention) {
        if !is_catch_all(&lock.name) && !stuck.deadlocked.contains(&lock.id) {
            let endless = stuck.found.iter().any(|(stuck, _)| stuck.id == lock.id);
            let news = |diagnosis: &Diagnosis| {
                !(endless && matches!(diagnosis.kind, Kind::Contended | Kind::RareLongWait))
            };
            found.extend(explain(run, lock).into_iter().filter(news).map(|diagnosis| (lock, diagnosis)));
        }
    }
    found.extend(stuck.found);
    let explained = !found.is_empty();
    found.extend(report.idle.iter().filter_map(|lock| Some((lock, queues::work_queue(run, lock)?))));
    let minor = run
        .with_role(Role::Contention)
        .filter(|lock| run.shows(lock.wait.total_ns) && !run.matters(lock.wait.total_ns));
    found.extend(minor.filter_map(|lock| Some((lock, queues::send_queue(run, lock)?))));
    found.sort_by_key(|(_, diagnosis)| (diagnosis.kind != Kind::Stuck, Reverse(diagnosis.at_stake_ns)));
    for kind in [Kind::RareLongWait, Kind::Contended, Kind::WorkQueue] {
        let mut seen = 0;
        found.retain(|(_, diagnosis)| {
            seen += usize::from(diagnosis.kind == kind);
            diagnosis.kind != kind || seen <= MAX_OF_A_KIND
        });
    }
    advice::apply(advice, info, &mut found);
    let mut findings: Vec<_> =
        found.into_iter().map(|(lock, diagnosis)| diagnosis.about(Some(lock))).collect();
    findings.extend(verdict::verdict(run, explained).map(|diagnosis| diagnosis.about(None)));
    findings
}

fn explain(run: &Run, lock: &Lock) -> Vec<Diagnosis> {
    let matters = run.matters(lock.wait.total_ns);
    if matters && let Some(known) = known::diagnosis(run, lock) {
        return vec![known];
    }
    let queues = [queues::send_queue, queues::futex_bucket, queues::shared_resource];
    if matters && let Some(queue) = queues.iter().find_map(|rule| rule(run, lock)) {
        return vec![queue];
    }
    let mut found: Vec<_> = RULES.iter().filter(|_| matters).filter_map(|rule| rule(run, lock)).collect();
    if found.iter().all(|diagnosis| diagnosis.kind != Kind::TooFewShards) {
        found.extend(waiters::rare_long_wait(run, lock));
    }
    if found.is_empty() && matters {
        found.push(waiters::contended(run, lock));
    }
    if matters && let Some(first) = found.first_mut() {
        first.text += &queues::shared_by_connections(run, lock);
    }
    found
}
