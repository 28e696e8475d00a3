//! Chooses the locks whose owners are sampled: the hottest of each process that record an owner.

use super::calls::classify;
use crate::capture::{Capture, Shape, Tally, Trace};
use lockscope_model::Role;
use lockscope_probe::abi::{self, futex_metric, watched_lock};
use lockscope_probe::libbpf::{MapCore, MapFlags};
use lockscope_probe::{Key, Measure, Plain, Probes, Row, Single, WaitEnd, monotonic_ns};
use rustc_hash::{FxHashMap, FxHashSet};

/// How long sampling goes on after the last wait or spin.
const LINGER_NS: u64 = 5_000_000_000;
/// A lock may be freed at any time, and would then pass for an idle one. So it is judged only if it is still
/// waited for this long into its watch, or is seen held for as long.
const PROOF_OF_USE_NS: u64 = 20_000_000;
const HEAT_HALF_LIFE_NS: f64 = 1e9;
/// One idle worker waits longer between two drains.
const MUCH_WAITING_NS: f64 = 2e7;
const WATCHED_LOCKS: usize = abi::futex_limits::WATCHED_LOCKS.0 as usize;

struct Watched {
    lock: watched_lock,
    /// The latest wait on it, by which it is named.
    key: Key,
    trace: Trace,
    trace_at: u64,
    began_at: u64,
    held_ns: u64,
    is_proven: bool,
    /// Watched, but not yet in the tally, for want of proof.
    unbooked_ns: u64,
    /// Recent waiting, which decays.
    heat_ns: f64,
    last_wait_at: u64,
    observed_until: u64,
    /// Whoever holds it has been found. An owner that slept from before the watch began has not.
    owner_known: bool,
}

#[derive(Default)]
pub(super) struct Watcher {
    spaces: FxHashMap<u64, Vec<Watched>>,
    /// Locks that lost their place, with the time at which they did.
    displaced: Vec<(Watched, u64)>,
    last_spin_at: Option<u64>,
    /// Where threads wait for locks that another source owns. Of a large class, few members are ever claimed.
    claimed: FxHashSet<Trace>,
}

/// False if too many processes have a list.
fn install(probes: &mut Probes<'_>, space: u64, locks: &[Watched]) -> bool {
    let lists = &probes.skeleton.maps.watch_lists;
    let mut list = abi::watch_list { count: locks.len() as u64, ..Default::default() };
    list.locks.iter_mut().zip(locks).for_each(|(slot, watched)| *slot = watched.lock);
    let changed = match locks {
        [] => lists.delete(space.bytes()),
        _ => lists.update(space.bytes(), list.bytes(), MapFlags::ANY),
    };
    let any = lists.keys().next().is_some();
    probes.globals().futex_control.watches_locks = any.into();
    changed.is_ok()
}

/// Then the lock has changed hands.
fn is_over(wait: &Row) -> bool {
    !matches!(wait.single, Some(Single { end: Some(WaitEnd::Open), .. }))
}

impl Watched {
    fn observe(&mut self, now: u64, tally: &mut Tally) {
        let ns = now.saturating_sub(self.observed_until);
        if self.owner_known {
            self.unbooked_ns += ns;
        }
        if self.owner_known && self.is_proven {
            let measure = Measure { metric: futex_metric::METRIC_WATCHED.0, ..self.key.measure };
            let mut row = Row { key: Key { measure, ..self.key }, ..Row::default() };
            row.timing.total_ns = std::mem::take(&mut self.unbooked_ns);
            tally.add(row, Shape::Detail, Some(self.trace.clone()), Default::default());
        }
        self.observed_until = self.observed_until.max(now);
        self.heat_ns *= 0.5f64.powf(ns as f64 / HEAT_HALF_LIFE_NS);
    }

    fn warm(&mut self, wait: &Row, trace: &Trace) {
        self.heat_ns += wait.timing.total_ns as f64;
        self.last_wait_at = self.observed_until;
        self.owner_known |= is_over(wait);
        let longest_ns = wait.single.map_or(wait.timing.max_ns, |single| single.ns);
        self.is_proven |= wait.span.last_at.saturating_sub(longest_ns) >= self.began_at + PROOF_OF_USE_NS;
        if wait.span.last_at > self.trace_at && wait.key.measure.lock == self.lock.lock {
            (self.key, self.trace, self.trace_at) = (wait.key, trace.clone(), wait.span.last_at);
        }
    }
}

impl Watcher {
    pub fn is_sampling(&self) -> bool {
        !self.spaces.is_empty() || self.last_spin_at.is_some()
    }

    pub fn has_much_waiting(&self) -> bool {
        self.spaces.values().flatten().any(|watched| watched.heat_ns >= MUCH_WAITING_NS)
    }

    pub fn traces(&self) -> impl Iterator<Item = &Trace> {
        let displaced = self.displaced.iter().map(|(watched, _)| watched);
        self.spaces.values().flatten().chain(displaced).map(|watched| &watched.trace)
    }

    pub fn notice_spinning(&mut self) {
        self.last_spin_at = Some(monotonic_ns());
    }

    fn find(&mut self, space: u64, is: impl Fn(&watched_lock) -> bool) -> Option<&mut Watched> {
        self.spaces.get_mut(&space)?.iter_mut().find(|watched| is(&watched.lock))
    }

    pub fn notice_claimed(&mut self, trace: &Trace) {
        self.claimed.insert(trace.clone());
    }

    pub fn notice_holder(&mut self, held: &Row) {
        if let Some(watched) = self.find(held.key.space, |lock| lock.lock == held.key.measure.lock) {
            watched.owner_known = true;
            watched.held_ns += held.timing.total_ns;
            watched.is_proven |= watched.held_ns >= PROOF_OF_USE_NS;
        }
    }

    pub fn notice_wait(&mut self, wait: &Row, trace: &Trace, capture: &mut Capture<'_>) {
        let (Key { space, measure, .. }, heat_ns) = (wait.key, wait.timing.total_ns as f64);
        if self.claimed.contains(trace) {
            return;
        }
        if let Some(watched) = self.find(space, |lock| lock.lock == measure.lock) {
            return watched.warm(wait, trace);
        }
        let class = classify(measure, trace, &mut capture.symbols);
        let Some(owner) = class.owner.filter(|_| class.role == Role::Contention) else { return };
        // A rwlock has several words.
        if let Some(watched) = self.find(space, |lock| lock.owner_address == owner.address) {
            return watched.warm(wait, trace);
        }

        let now = monotonic_ns();
        let list = self.spaces.entry(space).or_default();
        if list.len() == WATCHED_LOCKS {
            list.sort_by(|a, b| b.heat_ns.total_cmp(&a.heat_ns));
            let Some(coldest) = list.pop_if(|coldest| coldest.heat_ns * 2.0 < heat_ns) else { return };
            self.displaced.push((coldest, now));
        }
        list.push(Watched {
            lock: watched_lock {
                lock: measure.lock,
                owner_address: owner.address,
                owner_mask: owner.mask,
                unused: 0,
            },
            key: wait.key,
            trace: trace.clone(),
            trace_at: wait.span.last_at,
            began_at: now,
            held_ns: 0,
            is_proven: false,
            unbooked_ns: 0,
            heat_ns,
            last_wait_at: now,
            observed_until: now,
            owner_known: is_over(wait),
        });
        if !install(&mut capture.probes, space, list) {
            self.spaces.remove(&space);
        }
    }

    /// Books the time for which each lock was watched, and lets go of those that have cooled or been claimed.
    pub fn review(&mut self, now: u64, capture: &mut Capture<'_>) {
        for (mut watched, displaced_at) in self.displaced.drain(..) {
            watched.observe(displaced_at, &mut capture.tally);
        }
        self.spaces.retain(|&space, list| {
            let claimed = list.iter().filter(|watched| capture.claims.covers(space, watched.lock.lock));
            self.claimed.extend(claimed.map(|watched| watched.trace.clone()));
            let before = list.len();
            list.retain_mut(|watched| {
                watched.observe(now, &mut capture.tally);
                now.saturating_sub(watched.last_wait_at) < LINGER_NS && !self.claimed.contains(&watched.trace)
            });
            if list.len() != before {
                install(&mut capture.probes, space, list);
            }
            !list.is_empty()
        });
        self.last_spin_at.take_if(|&mut at| now.saturating_sub(at) > LINGER_NS);
    }

    /// The process has ended, and its locks are not idle but gone.
    pub fn forget(&mut self, space: u64, ended_at: u64, probes: &mut Probes<'_>) {
        self.claimed.retain(|trace| trace.space != space);
        if let Some(list) = self.spaces.remove(&space) {
            self.displaced.extend(list.into_iter().map(|watched| (watched, ended_at)));
            install(probes, space, &[]);
        }
    }
}
