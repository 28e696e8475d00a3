//! Adds one lock's measurements to its running sum.

use super::entry::{Detail, OTHER, is_catch_all};
use super::list::{self, MAX_ENTRIES, add_all};
use crate::sums::{add, add_measured};
use crate::{HoldSource, LockId, LockIdentity, LockStats, Loss, Lost, SingleWait, Site, WaitSource};
use std::sync::Arc;

pub const MAX_WORST: usize = 10;

/// Adds up equal entries within one lock, and applies the limits.
pub fn compact(lock: &mut LockStats, lost: &mut Lost) {
    let parts = std::mem::replace(lock, LockStats::new(lock.identity.clone(), lock.wait_source));
    add_to(lock, &parts, lost);
    limit(lock, MAX_ENTRIES, lost);
}

pub(super) fn add_to(sum: &mut LockStats, lock: &LockStats, lost: &mut Lost) {
    if wait_fidelity(lock.wait_source) > wait_fidelity(sum.wait_source) {
        sum.wait_source = lock.wait_source;
    }
    add_sites(sum, lock);
    add_all(&mut sum.holders, &lock.holders);
    add_all(&mut sum.wakers, &lock.wakers);
    add_all(&mut sum.instances, &lock.instances);
    add_all(&mut sum.statements, &lock.statements);
    add_all(&mut sum.origins, &lock.origins);
    sum.timeouts = add_measured(sum.timeouts, lock.timeouts);
    add_all(&mut sum.threads, &lock.threads);
    add_all(&mut sum.processes, &lock.processes);
    sum.members = sum.members.max(lock.members);
    if let Some(occupancy) = &lock.occupancy {
        let sum = sum.occupancy.get_or_insert_default();
        add(&mut sum.held_ns, occupancy.held_ns);
        add(&mut sum.observed_ns, occupancy.observed_ns);
        add_all(&mut sum.activities, &occupancy.activities);
    }
    for wait in &lock.worst {
        keep_if_worst(&mut sum.worst, wait);
    }
    sum.long_waits.extend_from_slice(&lock.long_waits);
    sum.open.extend_from_slice(&lock.open);
    limit(sum, 3 * MAX_ENTRIES, lost);
}

/// Holds from two sources measure different things, so only those of the better one are kept.
fn add_sites(sum: &mut LockStats, lock: &LockStats) {
    let (known, new) = (hold_fidelity(sum.hold_source), hold_fidelity(lock.hold_source));
    if new > known {
        sum.hold_source = lock.hold_source;
        sum.sites.iter_mut().for_each(|site| site.hold = None);
    }
    if new < known {
        let waits: Vec<_> = lock.sites.iter().map(|site| Site { hold: None, ..site.clone() }).collect();
        add_all(&mut sum.sites, &waits);
    } else {
        add_all(&mut sum.sites, &lock.sites);
    }
}

/// Folds the small entries of each list that is longer than `above`.
pub(super) fn limit(lock: &mut LockStats, above: usize, lost: &mut Lost) {
    let merged_ns = list::limit(&mut lock.sites, above, lost);
    // A catch-all lock's waiting was counted on its way in.
    if merged_ns > 0 && lock.identity.role.is_ranked() && !is_catch_all(&lock.identity.name) {
        add(&mut lost.merged_wait_ns, merged_ns);
    }
    list::limit(&mut lock.holders, above, lost);
    list::limit(&mut lock.instances, above, lost);
    list::limit(&mut lock.statements, above, lost);
    list::limit(&mut lock.origins, above, lost);
    list::limit(&mut lock.threads, above, lost);
    list::limit(&mut lock.wakers, above, lost);
    list::limit(&mut lock.processes, above, lost);
    if let Some(occupancy) = &mut lock.occupancy {
        list::limit(&mut occupancy.activities, above, lost);
    }
}

/// The same waiting, under the catch-all lock of its kind. Holds and members mean nothing there.
pub(super) fn anonymous(mut lock: LockStats, lost: &mut Lost) -> LockStats {
    let LockIdentity { space, kind, role, .. } = *lock.identity;
    let timer = if lock.wait_source == WaitSource::Timer { " (timer)" } else { "" };
    let name = format!("{OTHER} {kind}{timer}");
    let id = LockId::of(space, &[&name, role.as_str()]);
    lock.identity = Arc::new(LockIdentity { id, role, ..LockIdentity::named(space, kind, &name) });
    lost.count(Loss::LocksMerged, 1);
    for site in &mut lock.sites {
        if role.is_ranked() && Detail::of(&site.stack) == Detail::Full {
            add(&mut lost.merged_wait_ns, site.wait.total_ns);
        }
        (site.hold, site.failed_trylocks) = (None, None);
    }
    LockStats { hold_source: None, instances: Vec::new(), members: None, occupancy: None, ..lock }
}

/// `worst` is longest first.
fn keep_if_worst(worst: &mut Vec<SingleWait>, wait: &SingleWait) {
    let at = worst.partition_point(|kept| kept.wait_ns >= wait.wait_ns);
    if at < MAX_WORST {
        worst.truncate(MAX_WORST - 1);
        worst.reserve_exact(1);
        worst.insert(at, wait.clone());
    }
}

fn wait_fidelity(source: WaitSource) -> u8 {
    match source {
        WaitSource::Timer => 0,
        WaitSource::Scheduler | WaitSource::Goroutines => 1,
        WaitSource::Syscall | WaitSource::Tracepoint => 2,
        WaitSource::ProbeHeader => 3,
    }
}

fn hold_fidelity(source: Option<HoldSource>) -> u8 {
    match source {
        None => 0,
        Some(HoldSource::ContendedRelease) => 1,
        Some(HoldSource::OwnerSamples) => 2,
        Some(HoldSource::Fentry) => 3,
        Some(HoldSource::ProbeHeader) => 4,
    }
}
