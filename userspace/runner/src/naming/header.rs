//! Locks that time themselves through the probe header.

use super::{Builder, Rows, thread_wait};
use crate::capture::tally::{TallyKey, Totals};
use lockscope_model::{
    Access, BlindSpot, HoldSource, Instance, LockId, LockIdentity, LockKind, Occupancy, Site, Space, Stack,
    Text, Timing, WaitSource,
};
use lockscope_probe::Measure;
use lockscope_symbols::NamedLock;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::sync::Arc;

/// Locks come and go on the heap. When the addresses are dropped, the busy ones are soon learnt again.
const MAX_ADDRESSES: usize = 100_000;

#[derive(Default)]
pub(crate) struct HeaderLocks {
    classes: FxHashMap<u64, (Text, LockKind)>,
    /// The class and index at each space and address.
    members: FxHashMap<(u64, u64), (u64, u32)>,
    /// The class taken at each space and call, for members that sampling has not yet shown.
    calls: FxHashMap<(u64, Call), u64>,
    /// The size of each class that has had a storm, by space and class. The scheduler supplies its sleeps from
    /// then on, because a stall that begins in a storm brings no word from the header, then or later.
    storms: FxHashMap<(u64, u64), u32>,
}

/// A caller's name, and the offset of its call to the lock function.
pub(super) type Call = (Text, Option<u64>);

/// A lock with the header, as another source has met it.
pub(super) struct Member {
    pub lock: NamedLock,
    pub has_had_storm: bool,
}

pub(super) fn class_of(measure: Measure) -> Option<u64> {
    match measure {
        Measure::HeaderWait { class, .. }
        | Measure::HeaderHold { class, .. }
        | Measure::HeaderFailure { class, .. }
        | Measure::HeaderStorm { class, .. }
        | Measure::HeaderThread { class, .. }
        | Measure::HeaderMemberWait { class, .. }
        | Measure::HeaderMemberHold { class, .. } => Some(class),
        _ => None,
    }
}

fn has_slept(measure: Measure) -> bool {
    matches!(
        measure,
        Measure::HeaderWait { slept: true, .. }
            | Measure::HeaderThread { slept: true, .. }
            | Measure::HeaderMemberWait { slept: true, .. }
    )
}

/// What is left of waits once the scheduler supplies their number and their sleeps.
fn around_sleeps(totals: &Totals) -> Totals {
    let timing = Timing { total_ns: totals.part_ns, sampled: true, ..Timing::default() };
    Totals { timing, thread: totals.thread.clone(), ..Totals::default() }
}

fn member_name(identity: &LockIdentity, index: u32) -> Text {
    format!("{}[{index}]", identity.name).into()
}

/// The probe fires where the lock is released. That stack serves for the wait too if the function that
/// waited is its caller, or a wrapper; otherwise only that function is known.
fn waiting_stack(builder: &mut Builder<'_>, key: &TallyKey, acquire_pc: u64, released_at: Stack) -> Stack {
    if key.space == 0 || acquire_pc == 0 {
        return released_at;
    }
    let layout = builder.layout(key);
    let symbols = &mut *builder.context.symbols;
    let acquired_at = symbols.stack(layout, &[acquire_pc - 1]);
    match acquired_at.caller() {
        Some(frame) if frame.function_offset.is_some() && !symbols.is_wrapper(&frame.function) => {
            if *frame.function == *released_at.caller_name() { released_at } else { acquired_at }
        }
        _ => released_at,
    }
}

impl HeaderLocks {
    /// Whether it is new: the programs announce a class again when they have forgotten it.
    pub fn add_class(&mut self, id: u64, name: Text, kind: LockKind) -> bool {
        self.classes.insert(id, (name, kind)).is_none()
    }

    pub fn add_member(&mut self, space: u64, address: u64, class: u64, index: u32) {
        if self.members.len() >= MAX_ADDRESSES {
            self.members.clear();
        }
        self.members.insert((space, address), (class, index));
    }

    pub fn covers(&self, space: u64, address: u64) -> bool {
        self.members.contains_key(&(space, address))
    }

    pub fn forget_spaces(&mut self, gone: &FxHashSet<u64>) {
        if !gone.is_empty() {
            self.members.retain(|(space, _), _| !gone.contains(space));
            self.calls.retain(|(space, _), _| !gone.contains(space));
            self.storms.retain(|(space, _), _| !gone.contains(space));
        }
    }

    fn identity(&self, space: u64, class: u64) -> Arc<LockIdentity> {
        let side = if space == 0 { Space::Kernel } else { Space::User };
        let (name, kind) =
            self.classes.get(&class).map_or(("[unnamed]", LockKind::Mutex), |(name, kind)| (name, *kind));
        Arc::new(LockIdentity::named(side, kind, name))
    }

    /// Notes a call at which another source saw a wait for the lock at `address`.
    pub(super) fn learn_call(&mut self, space: u64, address: u64, call: Call) {
        if let Some(&(class, _)) = self.members.get(&(space, address)) {
            self.calls.insert((space, call), class);
        }
    }

    /// The lock with the header that another source has seen at this address or call, if it is one.
    pub(super) fn find(&self, space: u64, address: u64, call: Option<Call>) -> Option<Member> {
        let (class, index) = self.members.get(&(space, address)).copied().unzip();
        let class = class.or_else(|| self.calls.get(&(space, call?)).copied())?;
        let (identity, storm) = (self.identity(space, class), self.storms.get(&(space, class)));
        let index = index.filter(|_| storm.is_some_and(|&members| members != 1));
        let instance = index.map(|index| member_name(&identity, index));
        Some(Member { lock: NamedLock { identity, instance, members: None }, has_had_storm: storm.is_some() })
    }

    pub(super) fn add(&mut self, builder: &mut Builder<'_>, rows: &Rows) {
        for (key, _) in rows {
            if let Measure::HeaderStorm { class, members } = key.measure {
                self.storms.insert((key.space, class), members);
            }
        }
        let mut identities = FxHashMap::default();
        let mut held: FxHashMap<(LockId, u64, u64), u64> = FxHashMap::default();
        let mut sparsely_timed = BTreeSet::new();
        for (key, totals) in rows {
            let Some(class) = class_of(key.measure) else { continue };
            let identity =
                identities.entry((key.space == 0, class)).or_insert_with(|| self.identity(key.space, class));
            if has_slept(key.measure) && self.storms.contains_key(&(key.space, class)) {
                add_row(builder, identity, key, &around_sleeps(totals));
            } else {
                add_row(builder, identity, key, totals);
            }
            match key.measure {
                // Ranges are held side by side, so their holds do not add up to a share of the time.
                Measure::HeaderMemberHold { access, address, .. }
                    if access != Access::Read && identity.kind != LockKind::Range =>
                {
                    *held.entry((identity.id, key.space, address)).or_default() += totals.timing.total_ns;
                }
                Measure::HeaderHold { all_timed: false, .. } => {
                    sparsely_timed.insert((identity.name.clone(), key.space != 0));
                }
                _ => {}
            }
        }
        let observed_ns = builder.context.duration_ns;
        for ((id, ..), held_ns) in held {
            let Some(lock) = builder.locks.get_mut(&id) else { continue };
            let busiest = lock.occupancy.get_or_insert(Occupancy { observed_ns, ..Occupancy::default() });
            busiest.held_ns = busiest.held_ns.max(held_ns);
        }
        for lock in builder.locks.values_mut().filter(|lock| lock.members == Some(1)) {
            if lock.instances.iter().all(|instance| instance.name.ends_with("[0]")) {
                lock.instances.clear();
            }
        }
        builder.snapshot.blind_spots.extend(
            sparsely_timed
                .into_iter()
                .map(|(name, can_time_all)| BlindSpot::SampledHolds { lock: name.to_string(), can_time_all }),
        );
    }
}

fn add_row(builder: &mut Builder<'_>, identity: &Arc<LockIdentity>, key: &TallyKey, totals: &Totals) {
    let mut stack = builder.stack(key.trace.as_ref());
    if let Measure::HeaderWait { acquire_pc, .. } = key.measure {
        stack = waiting_stack(builder, key, acquire_pc, stack);
    }
    let worst = builder.worst(&totals.worst, &stack);
    let lock = builder.lock(identity, WaitSource::ProbeHeader, key.space);
    lock.hold_source = Some(HoldSource::ProbeHeader);
    lock.worst.extend(worst);

    let timing = totals.timing.clone();
    let site = |access| Site { failed_trylocks: Some(0), ..Site::new(stack, access) };
    let member = |index| member_name(identity, index);
    if let Measure::HeaderWait { members, .. } | Measure::HeaderHold { members, .. } = key.measure {
        lock.members = lock.members.max((members > 0).then_some(members));
    }
    match key.measure {
        Measure::HeaderWait { access, .. } => {
            let mut site = site(access);
            site.phases.spinning_ns = (identity.kind == LockKind::Spinlock).then_some(timing.total_ns);
            lock.sites.push(Site { wait: timing, ..site });
        }
        Measure::HeaderHold { access, .. } => lock.sites.push(Site { hold: Some(timing), ..site(access) }),
        Measure::HeaderFailure { access, .. } => {
            lock.sites.push(Site { failed_trylocks: Some(timing.count), ..site(access) });
            if timing.sampled {
                builder
                    .snapshot
                    .blind_spots
                    .insert(BlindSpot::SampledTrylocks { lock: identity.name.to_string() });
            }
        }
        Measure::HeaderThread { tid, .. } => lock.threads.push(thread_wait(key.space, tid, totals)),
        Measure::HeaderMemberWait { index, .. } => {
            lock.instances.push(Instance { name: member(index), wait: timing, held_ns: None });
        }
        Measure::HeaderMemberHold { access: Access::Exclusive | Access::Write, index, .. } => {
            let held_ns = Some(timing.total_ns);
            lock.instances.push(Instance { name: member(index), wait: Timing::default(), held_ns });
        }
        _ => {}
    }
}
