//! Turns the rows of wait events into locks, with their members, holders and statements.

use super::build::Event;
use super::servers::{Server, Servers};
use super::statements::Statements;
use super::{WAITS, callers, corrections, holds, owners};
use crate::capture::{Capture, Episode, RowKey, Rows};
use crate::claims::Named;
use crate::join::Join;
use lockscope_model::{
    Blame, BlameSource, BlindSpot, LockStats, Loss, Process, Stack, Text, WaitSource, WaiterId,
};
use lockscope_probe::abi::{event_class, lock_type, postgres_limits, postgres_metric as m};
use lockscope_probe::{Measure, pid_of};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;

/// Each takes some reads of the server's memory.
const MOST_OWNERS: usize = 256;
/// Less blame than this is not worth a caveat.
const NOTABLE_BLAME_NS: u64 = 100_000_000;
const MODES: [&str; 8] = [
    "AccessShareLock",
    "RowShareLock",
    "RowExclusiveLock",
    "ShareUpdateExclusiveLock",
    "ShareLock",
    "ShareRowExclusiveLock",
    "ExclusiveLock",
    "AccessExclusiveLock",
];

/// The server's number and the event, from a row's `lock`.
fn parts(lock: u64) -> (u32, Event) {
    ((lock >> 32) as u32, Event(lock as u32))
}

/// The relation, and the mode where the type of lock leaves a choice. An advisory lock's key is users' data.
fn member(server: &Server, Measure { lock, detail: relation, aux: mode, .. }: Measure) -> Option<Text> {
    let event = Some(parts(lock).1).filter(|event| event.class() == event_class::CLASS_LOCK)?;
    let by_number = || format!("relation {} of database {}", relation as u32, relation >> 32).into();
    let relation =
        (relation != 0).then(|| server.relations.get(&relation).cloned().unwrap_or_else(by_number));
    let mode = MODES.get((mode as usize).checked_sub(1)?)?;
    match lock_type(event.number()) {
        lock_type::LOCK_RELATION => Some(format!("{mode} on {}", relation?).into()),
        lock_type::LOCK_EXTEND
        | lock_type::LOCK_PAGE
        | lock_type::LOCK_TUPLE
        | lock_type::LOCK_TRANSACTION => relation,
        _ => Some(format!("{} {mode}", server.build.name_in_class(event)?).into()),
    }
}

fn named(servers: &mut Servers, key: &RowKey) -> Named {
    let (number, event) = parts(key.measure.lock);
    let Some(server) = servers.by_number.get_mut(&number) else {
        return Arc::new(super::build::identity(event, None)).into();
    };
    Named { instance: member(server, key.measure), ..server.identity(event, pid_of(key.space)).into() }
}

fn lock_of<'a>(servers: &mut Servers, lock: u64, join: &'a mut Join) -> Option<&'a mut LockStats> {
    let (number, event) = parts(lock);
    let pid = servers.pids_of(number).next()?;
    let identity = servers.by_number.get_mut(&number)?.identity(event, pid);
    Some(join.lock(&identity.into(), WaitSource::Scheduler, None))
}

fn is_tranche(servers: &Servers, lock: u64) -> bool {
    let (number, event) = parts(lock);
    servers.by_number.get(&number).is_some_and(|server| server.build.is_tranche(event))
}

fn add_releasers(rows: &Rows, servers: &mut Servers, capture: &mut Capture<'_>, join: &mut Join) {
    let mut by_lock = FxHashMap::<u64, Vec<Blame>>::default();
    for (key, totals) in rows {
        by_lock.entry(key.measure.lock).or_default().push(Blame {
            stack: capture.stack(key.trace.as_ref()),
            process: Some(Process { pid: key.measure.aux, name: totals.thread.clone().unwrap_or_default() }),
            source: BlameSource::Waker,
            blamed_ns: totals.timing.total_ns,
        });
    }
    for (lock, blames) in by_lock {
        let is_approximate = is_tranche(servers, lock)
            && blames.iter().map(|blame| blame.blamed_ns).sum::<u64>() >= NOTABLE_BLAME_NS;
        let Some(lock) = lock_of(servers, lock, join) else { continue };
        lock.holders.extend(blames);
        let caveat =
            is_approximate.then(|| BlindSpot::ApproximateBlame { lock: lock.identity.name.to_string() });
        join.snapshot.blind_spots.extend(caveat);
    }
}

fn take(rows: &mut Rows, metric: m) -> Rows {
    rows.extract_if(.., |(key, _)| key.measure.metric == metric.0).collect()
}

fn correct(rows: Rows, apply: fn(&mut LockStats, f64), servers: &mut Servers, join: &mut Join) {
    let mut missing_ns = FxHashMap::<u64, f64>::default();
    for (key, totals) in rows {
        *missing_ns.entry(key.measure.lock).or_default() +=
            totals.timing.total_ns as f64 - totals.part_ns as f64;
    }
    for (lock, missing_ns) in missing_ns {
        if let Some(lock) = lock_of(servers, lock, join) {
            apply(lock, missing_ns);
        }
    }
}

/// By the waiter's process id.
fn owners_of_lasting_waits(rows: &Rows, servers: &Servers) -> FxHashMap<u32, u32> {
    let open =
        rows.iter().flat_map(|(key, totals)| totals.open.iter().map(|wait| (parts(key.measure.lock), wait)));
    let mut lasting: Vec<_> = open
        .filter(|((_, event), _)| event.class() == event_class::CLASS_LOCK)
        .filter(|(_, wait)| wait.ns >= postgres_limits::LASTING_WAIT_NS.0.into())
        .collect();
    lasting.sort_by_key(|(_, wait)| wait.started_at);
    let owner = |((number, event), wait): (_, &Episode)| {
        Some((wait.pid, owners::owner(servers, number, wait.pid, event)?))
    };
    lasting.into_iter().take(MOST_OWNERS).filter_map(owner).collect()
}

/// Gives back the rows of threads whose waits are still to come.
pub(super) fn add(
    mut rows: Rows,
    servers: &mut Servers,
    mut statements: Statements,
    capture: &mut Capture<'_>,
    join: &mut Join,
) -> Rows {
    // First, before the server has moved on.
    let owners = owners_of_lasting_waits(&rows, servers);
    for (key, totals) in take(&mut rows, m::METRIC_POSTGRES_UNRELEASED) {
        let (lock, blamed_ns) = (key.measure.lock, totals.timing.total_ns);
        let (number, event) = parts(lock);
        let Some(pid) = owners::owner(servers, number, pid_of(key.space), event) else { continue };
        statements.add_transaction_of(pid, lock, blamed_ns, &capture.probes);
        // All of a server's processes have one name.
        let process = capture.processes.get(key.space).map(|waiter| Process { pid, ..waiter });
        if let Some(lock) = lock_of(servers, lock, join) {
            lock.holders.push(Blame {
                stack: Stack::default(),
                process,
                source: BlameSource::OwnerField,
                blamed_ns,
            });
        }
    }
    add_releasers(&take(&mut rows, m::METRIC_POSTGRES_RELEASE), servers, capture, join);
    let sampled_waits = take(&mut rows, m::METRIC_POSTGRES_SAMPLED_WAITS);
    let sampled_releases = take(&mut rows, m::METRIC_POSTGRES_SAMPLED_RELEASES);
    let waits = rows.iter().filter(|(_, totals)| !totals.worst.is_empty()).map(|(key, _)| key.measure.lock);
    let tranches: FxHashSet<_> = waits.filter(|&lock| is_tranche(servers, lock)).collect();
    let unnamed = WAITS.add(rows, capture, join, |key, _| named(servers, key));

    // One lock of a tranche cannot be told from another, so a long hold may be that of the wrong one.
    for lock in tranches {
        lock_of(servers, lock, join)
            .into_iter()
            .flat_map(|lock| &mut lock.worst)
            .for_each(|wait| wait.hold = None);
    }
    holds::explain(join.own.values_mut(), &statements.releases);
    join.snapshot.lost.count(Loss::StatementsMerged, statements.merged);
    for (lock, statement) in statements.into_rows() {
        if let Some(lock) = lock_of(servers, lock, join) {
            lock.statements.push(statement);
        }
    }
    correct(sampled_waits, corrections::correct_waits, servers, join);
    correct(sampled_releases, corrections::correct_blame, servers, join);
    for wait in join.own.values_mut().flat_map(|lock| &mut lock.open) {
        wait.owner = owners.get(&wait.pid).copied().map(WaiterId::thread);
    }
    callers::move_past_wrappers(join.own.values_mut(), &capture.symbols);
    unnamed
}
