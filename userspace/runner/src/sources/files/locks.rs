//! Turns the rows about files into one lock for each path.

use super::paths::{self, Paths};
use super::sqlite;
use crate::capture::{Capture, RowKey, Rows, Totals};
use crate::claims::Named;
use crate::join::Join;
use crate::system_calls;
use crate::timed_waits::TimedWaits;
use lockscope_model::{
    Activity, Blame, BlameSource, HoldSource, HolderState, LockIdentity, LockKind, LockStats, Process, Role,
    Site, Space, Stack,
};
use lockscope_probe::abi::{file_activity, files_metric as m};
use rustc_hash::FxHashMap;
use std::sync::Arc;

pub(super) const FILE_WAITS: TimedWaits = TimedWaits(m::METRIC_FILE_WAIT.0);
pub(super) const FILE_SLEEPS: TimedWaits = TimedWaits(m::METRIC_FILE_SLEEP.0);

/// Gives back the details of waits that are still to come.
pub(super) fn add(mut rows: Rows, paths: &mut Paths, capture: &mut Capture<'_>, join: &mut Join) -> Rows {
    let (mut names, mut unnamed) = (FxHashMap::default(), Rows::new());
    for waits in [FILE_WAITS, FILE_SLEEPS] {
        unnamed.extend(waits.add(waits.take_own(&mut rows), capture, join, |key, capture| {
            let named = Named::from(identity(key, paths, capture));
            names.insert((key.space, key.measure.lock), named.key());
            named
        }));
    }
    for (key, totals) in rows {
        match names.get(&(key.space, key.measure.lock)).and_then(|id| join.own.get_mut(id)) {
            Some(lock) if lock.identity.kind != LockKind::File => {}
            Some(lock) => add_detail(lock, &key, totals, capture.stack(key.trace.as_ref())),
            None => unnamed.push((key, totals)),
        }
    }
    join.own.values_mut().for_each(finish);
    unnamed
}

fn identity(key: &RowKey, paths: &mut Paths, capture: &mut Capture<'_>) -> Arc<LockIdentity> {
    let stack = capture.stack(key.trace.as_ref());
    if FILE_SLEEPS.owns(key.measure) && !sqlite::waits_for_lock(&stack) {
        let sleep =
            LockIdentity::named(Space::User, LockKind::Sleep, &format!("sleep@{}", stack.caller_name()));
        let role = if sqlite::may_wait_for_lock(&stack) { Role::Unexplained } else { Role::Idle };
        return Arc::new(LockIdentity { role, id_stable: false, ..sleep });
    }
    match key.measure.detail {
        0 => paths::identity(sqlite::ANY_DATABASE),
        file => paths.get(file),
    }
}

fn add_detail(lock: &mut LockStats, key: &RowKey, totals: Totals, stack: Stack) {
    let (measure, ns) = (key.measure, totals.timing.total_ns);
    match m(measure.metric) {
        m::METRIC_FILE_OWNER => {
            let process = Some(Process { pid: measure.aux, name: totals.thread.unwrap_or_default() });
            lock.holders.push(Blame { stack, process, source: BlameSource::OwnerField, blamed_ns: ns });
        }
        m::METRIC_FILE_HOLD => {
            lock.hold_source = Some(HoldSource::ContendedRelease);
            lock.sites.push(Site { hold: Some(totals.timing), ..Site::new(stack, measure.access()) });
        }
        _ => {
            let state = match file_activity(measure.aux) {
                file_activity::FILE_HOLDER_RUNS => HolderState::Running,
                file_activity::FILE_HOLDER_IS_PREEMPTED => HolderState::Preempted,
                _ => HolderState::Asleep,
            };
            let syscall = Some(measure.detail as i64).filter(|&call| call >= 0).map(system_calls::name);
            let activity = Activity { state, syscall, inner_lock: None, ns, stack };
            lock.occupancy.get_or_insert_default().activities.push(activity);
        }
    }
}

fn finish(lock: &mut LockStats) {
    let sites = lock.sites.iter_mut().map(|site| &mut site.stack);
    let worst = lock.worst.iter_mut().map(|wait| &mut wait.stack);
    sites.chain(worst).chain(lock.open.iter_mut().map(|wait| &mut wait.stack)).for_each(sqlite::look_past);
    // The holds that were seen must not stand for those of a process outside the target.
    let seen = lock.holders.iter().filter(|holder| !holder.stack.frames().is_empty());
    if 2 * seen.map(|holder| holder.blamed_ns).sum::<u64>()
        < lock.holders.iter().map(|holder| holder.blamed_ns).sum()
    {
        lock.occupancy = None;
    }
}
