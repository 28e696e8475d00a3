//! Ranks and flattens a snapshot into a report.

mod consequences;
mod evidence;
#[cfg(test)]
pub(crate) mod fixture;
mod flatten;
mod gain;
mod interval;
mod paths;
mod stalls;
#[cfg(test)]
mod tests;
mod time;

use crate::findings::{self, Advice};
use lockscope_model::pattern;
use lockscope_model::report::{Lock, Losses, Overhead, Report, SCHEMA_VERSION};
use lockscope_model::sums::{share, total};
use lockscope_model::{LockStats, Role, Snapshot, TraceInfo};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

pub use lockscope_model::report::Sort;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub sort: Sort,
    /// Names or ids of locks to file as idle; `*` is a wildcard.
    pub idle: Vec<String>,
    /// Names or ids of locks to rank as contention. It wins over `idle`.
    pub not_idle: Vec<String>,
    /// From [`Advice::parse`]; tried in order, before the built-in advice.
    pub advice: Vec<Advice>,
    /// The file that is being read, for a command that reads it again.
    pub recording: Option<String>,
    /// Those that chose its stretch and its names, for the same.
    pub replay_flags: Vec<String>,
}

pub fn build(info: &TraceInfo, snapshot: &Snapshot, options: &Options) -> Report {
    let mut locks = weighed(snapshot, snapshot.locks.iter());
    locks.iter_mut().for_each(|lock| settle_role(lock, options));
    assemble(info, snapshot, options, locks)
}

/// Of what a filter has left. That lacks the wakers and holders which decide a role, so the roles are the `whole`'s.
pub(crate) fn build_part(info: &TraceInfo, part: &Snapshot, options: &Options, whole: &Report) -> Report {
    let known: FxHashMap<_, _> = whole.all_locks().map(|lock| (lock.id, lock)).collect();
    let mut locks: Vec<_> = part.locks.iter().map(|stats| flattener(part).lock(stats)).collect();
    for lock in &mut locks {
        if let Some(Lock { role, evidence, idle_reason, .. }) = known.get(&lock.id) {
            (lock.role, lock.evidence, lock.idle_reason) = (*role, evidence.clone(), idle_reason.clone());
        }
    }
    assemble(info, part, options, locks)
}

/// The waiting that a report would rank, at a part of its cost. It knows no options, and no work queues.
pub(crate) fn ranked_wait_ns(snapshot: &Snapshot) -> u64 {
    let (plain, woken): (Vec<_>, Vec<_>) = snapshot.locks.iter().partition(|stats| stats.wakers.is_empty());
    let plain = plain.into_iter().map(|stats| (stats.identity.role, stats.wait_ns()));
    let woken = weighed(snapshot, woken.into_iter()).into_iter().map(|lock| (lock.role, lock.wait.total_ns));
    total(plain.chain(woken).filter(|(role, _)| role.is_ranked()).map(|(_, ns)| ns))
}

fn flattener(snapshot: &Snapshot) -> flatten::Flattener {
    // A wait that ends in this snapshot may have begun in an earlier one.
    flatten::Flattener { duration_ns: snapshot.duration_ns, trace_ns: snapshot.end_ns() }
}

fn weighed<'a>(snapshot: &Snapshot, locks: impl Iterator<Item = &'a LockStats>) -> Vec<Lock> {
    let mut rows: Vec<_> = locks.map(|stats| (flattener(snapshot).lock(stats), stats)).collect();
    evidence::weigh(&mut rows, snapshot.duration_ns);
    rows.into_iter().map(|(lock, _)| lock).collect()
}

fn budget(info: &TraceInfo) -> Option<f64> {
    Some(info.settings.get("overhead_budget")?.strip_suffix('%')?.parse::<f64>().ok()? / 100.0)
}

fn assemble(info: &TraceInfo, snapshot: &Snapshot, options: &Options, mut locks: Vec<Lock>) -> Report {
    rank(&mut locks, options.sort);
    let time = time::divide(snapshot, &locks);
    let [idle, io, unexplained] = [Role::Idle, Role::Io, Role::Unexplained]
        .map(|role| locks.extract_if(.., |lock| lock.role == role).collect());
    let machine_ns = snapshot.duration_ns.saturating_mul(info.machine.cpus.into());
    let cpu_ns = snapshot.overhead_cpu_ns;
    let mut report = Report {
        schema: SCHEMA_VERSION,
        target: info.target.clone(),
        machine: info.machine.clone(),
        started_unix_ns: info.started_unix_ns,
        duration_ns: snapshot.duration_ns,
        thread_time_ns: snapshot.thread_time_ns,
        cpu_time_ns: snapshot.cpu_time_ns,
        lock_cpu_ns: snapshot.lock_cpu_ns,
        time,
        cpu_supply: snapshot.cpu_supply,
        hidden_sleep_ns: None,
        overhead: Overhead {
            cpu_ns,
            share: cpu_ns.and_then(|ns| share(ns, machine_ns)),
            budget: budget(info),
        },
        lost: losses(snapshot, &locks),
        blind_spots: snapshot.blind_spots.iter().cloned().collect(),
        filter: None,
        answer: None,
        findings: Vec::new(),
        long_waits: None,
        stalls: Vec::new(),
        locks,
        idle,
        io,
        unexplained,
    };
    report.hidden_sleep_ns = time::hidden_sleep_ns(&report);
    (report.long_waits, report.stalls) = stalls::find(&report, snapshot);
    consequences::mark(&mut report);
    gain::predict(&mut report, info, &options.advice);
    findings::conclude(&mut report, info, options, snapshot.end_ns());
    report
}

fn settle_role(lock: &mut Lock, options: &Options) {
    let listed = |patterns: &[String]| {
        patterns.iter().any(|wanted| *wanted == lock.id.to_string() || pattern::matches(wanted, &lock.name))
    };
    if listed(&options.not_idle) {
        (lock.role, lock.evidence) = (Role::Contention, None);
    } else if lock.role != Role::Idle {
        let asked = listed(&options.idle).then(|| "filed as idle on request".to_owned());
        lock.idle_reason = asked.or_else(|| findings::work_queue_reason(lock));
        if lock.idle_reason.is_some() {
            (lock.role, lock.evidence) = (Role::Idle, None);
        }
    }
}

fn rank(locks: &mut [Lock], sort: Sort) {
    locks.sort_by_cached_key(|lock| {
        let first = match sort {
            Sort::Total => None,
            Sort::P99 => lock.wait.p99_ns,
            Sort::Max => lock.wait.max_ns,
        };
        (Reverse((first, lock.cost_ns())), lock.name.clone(), lock.id)
    });
}

/// Idle waiting stays out of the divisor, where one sleeping thread pool would hide any loss.
fn losses(snapshot: &Snapshot, locks: &[Lock]) -> Losses {
    let lost = &snapshot.lost;
    let lost_ns = lost.dropped_wait_ns.saturating_add(lost.merged_wait_ns);
    let all_ns = total(locks.iter().map(|lock| lock.wait.total_ns)).saturating_add(lost.dropped_wait_ns);
    let wait_share = share(lost_ns, all_ns.max(lost_ns)).unwrap_or(0.0);
    Losses { total: lost.total(), wait_share, by_cause: lost.by_cause.clone() }
}
