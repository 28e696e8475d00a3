//! Turns the header's rows into locks. Each class is one, under the name that the program gives it.

use crate::capture::{Capture, RowKey, Rows, Totals};
use crate::join::Join;
use lockscope_model::{
    Access, BlindSpot, HoldSource, Instance, LockId, LockIdentity, LockKind, LockStats, Occupancy, Site,
    Space, Stack, Timing, WaitSource,
};
use lockscope_probe::abi::{class_event, header_metric as m};
use lockscope_probe::{Measure, text};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// In the order of `enum lockscope_kind`.
const KINDS: [LockKind; 4] = [LockKind::Mutex, LockKind::Spinlock, LockKind::Rwlock, LockKind::Range];

/// Below this, reading the clock is a large part of a hold, and changes the waits behind it.
const SHORTEST_EXACT_HOLD_NS: u64 = 2000;

/// By id, and by whether it is in the kernel.
#[derive(Default)]
pub(super) struct Classes(FxHashMap<(u64, Space), Arc<LockIdentity>>);

impl Classes {
    pub fn add(&mut self, class: &class_event) {
        let kind = KINDS.get(class.kind as usize).copied().unwrap_or(LockKind::Mutex);
        for side in [Space::Kernel, Space::User] {
            self.0.insert((class.id, side), Arc::new(LockIdentity::named(side, kind, &text(&class.name))));
        }
    }

    pub fn identity(&self, space: u64, class: u64) -> Arc<LockIdentity> {
        let side = if space == 0 { Space::Kernel } else { Space::User };
        let unnamed = || Arc::new(LockIdentity::named(side, LockKind::Mutex, "[unnamed]"));
        self.0.get(&(class, side)).cloned().unwrap_or_else(unnamed)
    }

    pub fn add_locks(&self, rows: &Rows, capture: &mut Capture<'_>, join: &mut Join) {
        let mut held: FxHashMap<(LockId, u64, u64), u64> = FxHashMap::default();
        for (key, totals) in rows {
            let (measure, identity) = (key.measure, self.identity(key.space, key.measure.lock));
            add_row(&identity, key, totals, capture, join);
            let lock = || identity.name.to_string();
            match m(measure.metric) {
                // Ranges are held side by side, so their holds do not add up to a share of the time.
                m::METRIC_HEADER_MEMBER_HOLD
                    if measure.access() != Access::Read && identity.kind != LockKind::Range =>
                {
                    *held.entry((identity.id, key.space, measure.detail)).or_default() +=
                        totals.timing.total_ns;
                }
                m::METRIC_HEADER_HOLD if measure.detail == 0 => {
                    join.snapshot
                        .blind_spots
                        .insert(BlindSpot::SampledHolds { lock: lock(), can_time_all: key.space != 0 });
                }
                m::METRIC_HEADER_FAILURE if totals.timing.sampled => {
                    join.snapshot.blind_spots.insert(BlindSpot::SampledTrylocks { lock: lock() });
                }
                _ => {}
            }
        }
        let observed_ns = join.snapshot.duration_ns;
        for ((id, ..), held_ns) in held {
            let Some(lock) = join.own.get_mut(&(id, None)) else { continue };
            let busiest = lock.occupancy.get_or_insert(Occupancy { observed_ns, ..Occupancy::default() });
            busiest.held_ns = busiest.held_ns.max(held_ns);
        }
        let is_precise = |lock: &LockStats| {
            lock.identity.space == Space::User && capture.plan.options.overhead.0.is_infinite()
        };
        join.own.values_mut().filter(|lock| !is_precise(lock)).for_each(mark_if_brief);
        for lock in join.own.values_mut().filter(|lock| lock.members == Some(1)) {
            if lock.instances.iter().all(|instance| instance.name.ends_with("[0]")) {
                lock.instances.clear();
            }
        }
    }
}

fn mark_if_brief(lock: &mut LockStats) {
    if lock.hold().and_then(|hold| hold.mean_ns()).is_some_and(|ns| ns < SHORTEST_EXACT_HOLD_NS) {
        let of_sites = lock.sites.iter_mut().flat_map(|site| site.hold.iter_mut().chain([&mut site.wait]));
        let timings = of_sites.chain(lock.instances.iter_mut().map(|member| &mut member.wait));
        timings.filter(|timing| !timing.is_empty()).for_each(|timing| timing.sampled = true);
    }
}

/// The probe fires where the lock is released. That stack serves for the wait too if the function that
/// waited is its caller, or a wrapper; otherwise only that function is known.
fn waiting_stack(key: &RowKey, released_at: Stack, capture: &mut Capture<'_>) -> Stack {
    let acquire_pc = key.measure.detail;
    if key.space == 0 || acquire_pc == 0 {
        return released_at;
    }
    let layout = capture.layout(key);
    let symbols = &mut capture.symbols;
    let acquired_at = symbols.stack(layout, &[acquire_pc - 1]);
    match acquired_at.caller() {
        Some(frame) if frame.function_offset.is_some() && !symbols.is_wrapper(&frame.function) => {
            if *frame.function == *released_at.caller_name() { released_at } else { acquired_at }
        }
        _ => released_at,
    }
}

fn add_row(
    identity: &Arc<LockIdentity>,
    key: &RowKey,
    totals: &Totals,
    capture: &mut Capture<'_>,
    join: &mut Join,
) {
    let (Measure { metric, detail, aux, .. }, timing) = (key.measure, totals.timing.clone());
    let lock = join.lock(&identity.clone().into(), WaitSource::ProbeHeader, capture.processes.get(key.space));
    lock.hold_source = Some(HoldSource::ProbeHeader);
    if matches!(m(metric), m::METRIC_HEADER_WAIT | m::METRIC_HEADER_HOLD) {
        lock.members = lock.members.max((aux > 0).then_some(aux));
    }
    let stack = capture.stack(key.trace.as_ref());
    let site = |stack| Site { failed_trylocks: Some(0), ..Site::new(stack, key.measure.access()) };
    let member = |wait, held_ns| Instance { name: format!("{}[{aux}]", identity.name).into(), wait, held_ns };
    match m(metric) {
        m::METRIC_HEADER_WAIT => {
            let mut site = site(waiting_stack(key, stack, capture));
            site.phases.spinning_ns = (identity.kind == LockKind::Spinlock).then_some(timing.total_ns);
            lock.worst.extend(capture.worst(&totals.worst, &site.stack));
            lock.sites.push(Site { wait: timing, ..site });
        }
        m::METRIC_HEADER_HOLD => lock.sites.push(Site { hold: Some(timing), ..site(stack) }),
        m::METRIC_HEADER_FAILURE => {
            lock.sites.push(Site { failed_trylocks: Some(timing.count), ..site(stack) })
        }
        m::METRIC_HEADER_THREAD => lock.threads.push(totals.of_thread(detail, aux)),
        m::METRIC_HEADER_MEMBER_WAIT => lock.instances.push(member(timing, None)),
        m::METRIC_HEADER_MEMBER_HOLD if key.measure.access() != Access::Read => {
            lock.instances.push(member(Timing::default(), Some(timing.total_ns)));
        }
        _ => {}
    }
}
