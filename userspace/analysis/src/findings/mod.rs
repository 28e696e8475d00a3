//! Diagnoses: pure functions over a report. `docs/findings.md` lists the rules and their thresholds.

mod advice;
mod command;
mod holder;
mod places;
mod queues;
mod shards;
mod stuck;
#[cfg(test)]
mod tests;
mod verdict;
mod waiters;

pub use advice::{Advice, AdviceError};
pub(crate) use queues::work_queue_reason;

use crate::report::{share, total};
use lockscope_model::merge::is_catch_all;
use lockscope_model::report::{Finding, Lock, Report};
use lockscope_model::{Role, TraceInfo, units};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

/// Time is negligible below this share of the time that threads ran or waited for locks...
const NEGLIGIBLE_OF_BUSY: f64 = 0.02;
/// ...or below this share of the trace, which keeps a nearly idle program quiet.
const NEGLIGIBLE_OF_TRACE: f64 = 0.01;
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    Stuck,
    HotShard,
    TooFewShards,
    SleepsWhileHolding,
    NestedLock,
    HolderPreempted,
    ComputesWhileHolding,
    LongHold,
    ReadersStalled,
    Spinning,
    RareLongWait,
    Contended,
    SendQueue,
    WorkQueue,
    NotRuledOut,
    NoContention,
}

impl Kind {
    fn name(self) -> String {
        toml::Value::try_from(self).ok().and_then(|name| name.as_str().map(str::to_owned)).unwrap_or_default()
    }
}

/// A finding before it is tied to a lock and given specific advice.
struct Diagnosis {
    kind: Kind,
    at_stake_ns: u64,
    text: String,
    remedy: Option<String>,
    command: Option<String>,
}

impl Diagnosis {
    fn new(kind: Kind, at_stake_ns: u64, text: String) -> Self {
        Self { kind, at_stake_ns, text, remedy: None, command: None }
    }

    fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }

    fn command(self, command: Option<String>) -> Self {
        Self { command, ..self }
    }

    fn about(self, lock: Option<&Lock>) -> Finding {
        Finding {
            kind: self.kind.name(),
            lock: lock.map(|lock| lock.name.clone()),
            lock_id: lock.map(|lock| lock.id.clone()),
            text: self.text,
            remedy: self.remedy,
            command: self.command,
            at_stake_ns: self.at_stake_ns,
        }
    }
}

/// What every rule may look at.
struct Run<'a> {
    report: &'a Report,
    info: &'a TraceInfo,
    advice: &'a [Advice],
    /// From the start of the trace to the end of the report.
    trace_ns: u64,
    /// CPU time plus lock waits. Unlike thread time, a thousand sleeping threads do not dilute it.
    busy_ns: u64,
}

impl<'a> Run<'a> {
    fn new(report: &'a Report, info: &'a TraceInfo, advice: &'a [Advice], trace_ns: u64) -> Self {
        // Spinning is CPU time already.
        let off_cpu = |lock: &Lock| lock.wait.total_ns.saturating_sub(lock.modes.spinning_ns.unwrap_or(0));
        let contended = report.locks.iter().filter(|lock| lock.role == Role::Contention);
        let busy_ns = report.cpu_time_ns.unwrap_or(0).saturating_add(total(contended.map(off_cpu)));
        Self { report, info, advice, trace_ns, busy_ns }
    }

    fn matters(&self, ns: u64) -> bool {
        self.shows(ns) && ns >= part(self.busy_ns, NEGLIGIBLE_OF_BUSY)
    }

    /// Whether a reader would wonder about so much waiting, even beside far more.
    fn shows(&self, ns: u64) -> bool {
        ns > 0 && ns >= part(self.report.duration_ns, NEGLIGIBLE_OF_TRACE)
    }

    fn with_role(&self, role: Role) -> impl Iterator<Item = &'a Lock> + use<'a> {
        self.report.locks.iter().filter(move |lock| lock.role == role)
    }

    fn all_locks(&self) -> impl Iterator<Item = &'a Lock> + use<'a> {
        self.report.locks.iter().chain(&self.report.idle)
    }

    /// How many threads, on average, spend `ns` within the report.
    fn mean_threads(&self, ns: u64) -> f64 {
        ns as f64 / self.report.duration_ns.max(1) as f64
    }

    /// `1.20 s (31.0% of thread time)`.
    fn cost(&self, ns: u64) -> String {
        match self.report.thread_time_ns.and_then(|all| share(ns, all)) {
            Some(share) => format!("{} ({} of thread time)", units::duration(ns), units::share(share)),
            None => units::duration(ns),
        }
    }
}

fn part(ns: u64, share: f64) -> u64 {
    (ns as f64 * share) as u64
}

/// `1 thread`, `3 threads`.
fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `3 threads`, or `3 goroutines`.
fn waiters_of(lock: &Lock) -> String {
    let kind = lock.threads.first().map(|first| first.waiter.id.kind).unwrap_or_default();
    counted(lock.threads.len(), kind.as_str())
}

/// The findings of a report that ends `trace_ns` into its trace, by the time at stake.
pub(crate) fn diagnose(report: &Report, info: &TraceInfo, advice: &[Advice], trace_ns: u64) -> Vec<Finding> {
    let run = &Run::new(report, info, advice, trace_ns);
    let stuck = stuck::find(run);
    let mut found: Vec<(&Lock, Diagnosis)> = Vec::new();
    for lock in run.with_role(Role::Contention) {
        if !is_catch_all(&lock.name) && !stuck.deadlocked.contains(&*lock.id) {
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
    advice::apply(run, &mut found);
    let mut findings: Vec<_> =
        found.into_iter().map(|(lock, diagnosis)| diagnosis.about(Some(lock))).collect();
    findings.extend(verdict::verdict(run, explained).map(|diagnosis| diagnosis.about(None)));
    findings
}

fn explain(run: &Run, lock: &Lock) -> Vec<Diagnosis> {
    let matters = run.matters(lock.wait.total_ns);
    if matters && let Some(queue) = queues::send_queue(run, lock).or_else(|| queues::futex_bucket(run, lock))
    {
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
