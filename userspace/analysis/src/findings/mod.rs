//! Diagnoses: pure functions over a report. `docs/findings.md` lists the rules and their thresholds.

mod advice;
mod answer;
mod burn;
mod command;
mod diagnosis;
mod gil;
mod holder;
mod known;
mod next_step;
mod owner;
mod places;
mod queues;
mod run;
mod shards;
mod stall;
mod stripped;
mod stuck;
#[cfg(test)]
mod tests;
mod verdict;
mod waiters;

pub(crate) use advice::joint_cause;
pub use advice::{Advice, AdviceError};
pub(crate) use queues::work_queue_reason;

use crate::report::Options;
use diagnosis::{Diagnosis, Kind};
use lockscope_model::merge::is_catch_all;
use lockscope_model::report::{Finding, Lock, Report};
use lockscope_model::{LockId, Role, TraceInfo};
use run::Run;
use rustc_hash::FxHashSet;
use std::cmp::Reverse;
use stuck::Stuck;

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
    burn::spinning,
];

/// Gives its findings and its answer to a report that ends `trace_ns` into its trace.
pub(crate) fn conclude(report: &mut Report, info: &TraceInfo, options: &Options, trace_ns: u64) {
    let deadlocked;
    (report.findings, deadlocked) = diagnose(&Run::new(report, info, &options.advice, trace_ns), options);
    answer::withdraw_gains(report, &deadlocked);
    report.answer = answer::answer(&Run::new(report, info, &options.advice, trace_ns), options);
    if let Some(lead) = report.answer.as_ref().and_then(|answer| answer.lock_id) {
        report.findings.sort_by_key(|it| (Kind::of(it) != Some(Kind::Stuck), it.lock_id != Some(lead)));
    }
}

/// In the order of the locks, and with those that are part of a deadlock.
fn diagnose(run: &Run, options: &Options) -> (Vec<Finding>, FxHashSet<LockId>) {
    let report = run.report;
    let Stuck { mut found, deadlocked } = stuck::find(run);
    found.sort_by_key(|(_, diagnosis)| Reverse(diagnosis.at_stake_ns));
    let endless: Vec<_> = found.iter().map(|(lock, _)| lock.id).collect();
    for lock in run.with_role(Role::Contention) {
        if !is_catch_all(&lock.name) && !deadlocked.contains(&lock.id) && lock.consequence_of.is_none() {
            let is_vague =
                |diagnosis: &Diagnosis| matches!(diagnosis.kind, Kind::Contended | Kind::RareLongWait);
            let news =
                explain(run, lock).into_iter().filter(|it| !(is_vague(it) && endless.contains(&lock.id)));
            found.extend(news.map(|diagnosis| (lock, diagnosis)));
        }
    }
    stall::add(run, &mut found);
    let explained = !found.is_empty();
    let minor = run
        .with_role(Role::Contention)
        .filter(|lock| run.shows(lock.wait.total_ns) && !run.matters(lock.wait.total_ns));
    found.extend(minor.filter_map(|lock| Some((lock, queues::send_queue(run, lock)?))));
    found.extend(report.idle.iter().filter_map(|lock| Some((lock, queues::work_queue(run, lock)?))));
    // Those that say why a lock is harmless go last.
    found.sort_by_key(|(_, diagnosis)| matches!(diagnosis.kind, Kind::SendQueue | Kind::WorkQueue));
    for kind in [Kind::BurnsCpu, Kind::RareLongWait, Kind::Contended, Kind::WorkQueue] {
        let mut seen = 0;
        found.retain(|(_, diagnosis)| {
            seen += usize::from(diagnosis.kind == kind);
            diagnosis.kind != kind || seen <= MAX_OF_A_KIND
        });
    }
    advice::apply(run, &mut found);
    let at_stake = found.iter().filter(|(_, diagnosis)| diagnosis.at_stake_ns > 0);
    let stripped = stripped::notice(run, at_stake.map(|(lock, _)| *lock), options.recording.as_deref());
    let of_run = stripped.into_iter().chain(verdict::verdict(run, explained));
    let of_locks = found.into_iter().map(|(lock, diagnosis)| diagnosis.about(Some(lock)));
    (of_locks.chain(of_run.map(|diagnosis| diagnosis.about(None))).collect(), deadlocked)
}

/// By the time at stake.
fn explain(run: &Run, lock: &Lock) -> Vec<Diagnosis> {
    let (matters, burn) = (run.matters(lock.wait.total_ns), burn::burns_cpu(run, lock));
    if (matters || burn.is_some())
        && let Some(known) = known::held_by_tracer(run, lock).or_else(|| known::diagnosis(run, lock))
    {
        // A convoy that is most of the waiting is the whole story.
        let convoy = gil::convoy(run, lock);
        let is_news = convoy.as_ref().is_none_or(|convoy| convoy.at_stake_ns < known.at_stake_ns / 2);
        return is_news.then_some(known).into_iter().chain(convoy).collect();
    }
    let queues = [queues::send_queue, queues::futex_bucket, queues::shared_resource];
    if matters && let Some(queue) = queues.iter().find_map(|rule| rule(run, lock)) {
        return vec![queue];
    }
    let mut found: Vec<_> = RULES.iter().filter(|_| matters).filter_map(|rule| rule(run, lock)).collect();
    // Behind a holder that sleeps, every waiter must sleep and be woken, which burns a little by itself.
    let explains = |cause: &Diagnosis, burn: &Diagnosis| match cause.kind {
        Kind::SleepsWhileHolding => burn.at_stake_ns < cause.at_stake_ns / 10,
        kind => kind == Kind::HotShard,
    };
    found.extend(burn.filter(|burn| !found.iter().any(|cause| explains(cause, burn))));
    if found.iter().all(|diagnosis| !matches!(diagnosis.kind, Kind::TooFewShards | Kind::BurnsCpu)) {
        found.extend(waiters::rare_long_wait(run, lock));
    }
    // A small burn does not explain far more waiting.
    let is_aside = |it: &Diagnosis| it.kind == Kind::BurnsCpu && it.at_stake_ns < lock.wait.total_ns / 2;
    if matters && found.iter().all(is_aside) {
        found.push(waiters::contended(run, lock));
    }
    // A lock that is full of one long computation, or mostly of sleep, is saturated by that.
    let is_root = |it: &Diagnosis| match it.kind {
        Kind::ComputesWhileHolding => holder::has_long_holds(lock) == Some(true),
        kind => kind == Kind::SleepsWhileHolding && it.at_stake_ns >= lock.wait.total_ns / 2,
    };
    found.sort_by_key(|it| (it.kind != Kind::HotShard, !is_root(it), Reverse(it.at_stake_ns)));
    if matters && let Some(first) = found.first_mut() {
        first.text += &(places::circumstances(lock) + &queues::shared_by_connections(run, lock));
    }
    found
}
