//! Joins the locks of all sources into one snapshot. Each figure comes from one source, and is never a sum.

use crate::claims::{LockKey, Named};
use lockscope_model::{
    Access, LockId, LockKind, LockStats, Process, SingleWait, Site, Snapshot, Space, WaitSource,
    add_measured, merge,
};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::hash_map::Entry;

/// A snapshot in the making, to which the sources add in turn.
pub(crate) struct Join {
    /// All but the locks.
    pub snapshot: Snapshot,
    /// Those of the source whose turn it is.
    pub own: FxHashMap<LockKey, LockStats>,
    joined: FxHashMap<LockId, LockStats>,
}

impl Join {
    pub fn new(snapshot: Snapshot) -> Self {
        Self { snapshot, own: FxHashMap::default(), joined: FxHashMap::default() }
    }

    pub fn lock(&mut self, named: &Named, source: WaitSource, user: Option<Process>) -> &mut LockStats {
        let lock =
            self.own.entry(named.key()).or_insert_with(|| LockStats::new(named.identity.clone(), source));
        let user = user.filter(|user| lock.processes.last() != Some(user));
        lock.processes.extend(user);
        lock.members = lock.members.max(named.members);
        lock
    }

    pub fn end_turn(&mut self) {
        for ((id, owner), mut lock) in self.own.drain() {
            if let Some(owner) = owner {
                lock = beyond_owner(lock, owner);
            }
            match self.joined.entry(id) {
                Entry::Vacant(free) => _ = free.insert(lock),
                Entry::Occupied(mut known) => append(known.get_mut(), lock),
            }
        }
    }

    pub fn finish(mut self) -> Snapshot {
        for mut lock in self.joined.into_values() {
            doubt_last_readers(&mut lock);
            if let Some(long_ns) = self.snapshot.long_wait_ns.filter(|_| lock.identity.role.is_ranked()) {
                lock.long_waits = lock.worst.iter().filter(|wait| wait.wait_ns >= long_ns).cloned().collect();
            }
            merge::compact(&mut lock, &mut self.snapshot.lost);
            self.snapshot.locks.push(lock);
        }
        merge::keep_longest(&mut self.snapshot.locks, merge::LONG_WAITS_PER_SNAPSHOT);
        self.snapshot
    }
}

/// Many user locks let readers pass a waiting writer, so the one that wakes it may be only the last of many. A hold stands
/// if it kept a reader out too, or if its holder spent it in one sleep.
fn doubt_last_readers(lock: &mut LockStats) {
    if (lock.identity.kind, lock.identity.space) != (LockKind::Rwlock, Space::User) {
        return;
    }
    let reads =
        |wait: &&SingleWait| lock.sites.iter().any(|it| it.access == Access::Read && it.stack == wait.stack);
    let of_writers = lock.worst.iter().filter(reads).filter_map(|wait| Some(wait.hold.as_ref()?.released_ns));
    let of_writers: FxHashSet<_> = of_writers.collect();
    for wait in &mut lock.worst {
        wait.hold.take_if(|hold| {
            let has_slept = hold.conduct.slept_once && hold.conduct.asleep_ns >= hold.duration_ns() / 2;
            !has_slept && !of_writers.contains(&hold.released_ns)
        });
    }
}

/// What the lock's owner cannot know: the holders, the calls that did not wait, and the waits that never ended.
fn beyond_owner(seen: LockStats, owner: WaitSource) -> LockStats {
    let mut open: Vec<_> = seen.open.iter().collect();
    let sites = seen.sites.into_iter().filter_map(|whole| {
        let mut site =
            Site { calls_without_sleep: whole.calls_without_sleep, ..Site::new(whole.stack, whole.access) };
        let unfinished =
            open.extract_if(.., |wait| wait.stack == site.stack).take(whole.wait.unfinished as usize);
        unfinished.for_each(|wait| site.wait.record(wait.waited_ns, 1));
        site.wait.unfinished = site.wait.count;
        (!site.wait.is_empty() || site.calls_without_sleep.is_some()).then_some(site)
    });
    let sites = sites.collect();
    LockStats {
        sites,
        processes: seen.processes,
        holders: seen.holders,
        open: seen.open,
        origins: seen.origins,
        ..LockStats::new(seen.identity, owner)
    }
}

fn append(to: &mut LockStats, more: LockStats) {
    to.hold_source = to.hold_source.or(more.hold_source);
    to.occupancy = to.occupancy.take().or(more.occupancy);
    to.members = to.members.max(more.members);
    to.processes.extend(more.processes);
    to.sites.extend(more.sites);
    to.instances.extend(more.instances);
    to.holders.extend(more.holders);
    to.wakers.extend(more.wakers);
    to.statements.extend(more.statements);
    to.origins.extend(more.origins);
    to.timeouts = add_measured(to.timeouts, more.timeouts);
    to.threads.extend(more.threads);
    to.worst.extend(more.worst);
    to.open.extend(more.open);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::capture::Episode;
    use crate::claims::{Claims, Sighting};
    use lockscope_model::{Blame, BlameSource, LockIdentity, Stack, Timing};
    use std::sync::Arc;

    /// The header, in space 7, has timed one wait of 100 ns. The scheduler has seen one of 90 ns in this space,
    /// and one that goes on after 500.
    fn joined(space: u64, order: [WaitSource; 2]) -> LockStats {
        let identity = Arc::new(LockIdentity::named(Space::User, LockKind::Mutex, "cache"));
        let (mut claims, mut join) = (Claims::default(), Join::new(Snapshot::default()));
        claims.claim(7, 64, identity.clone(), WaitSource::ProbeHeader);
        for source in order {
            let mut site = Site::new(Stack::default(), Access::Exclusive);
            if source == WaitSource::ProbeHeader {
                site.wait.record(100, 1);
                join.lock(&identity.clone().into(), source, None).sites.push(site);
            } else {
                let claim = claims.identify(&[Sighting { space, address: 64, taken_at: None }]).remove(0);
                let lock = join.lock(&claim.unwrap_or(identity.clone().into()), source, None);
                let wait = Timing { count: 2, unfinished: 1, total_ns: 90 + 500, ..Timing::default() };
                lock.sites.push(Site { wait, ..site });
                lock.open.push(
                    Episode { ns: 500, ..Episode::default() }.open_wait(Stack::default(), "cache".into()),
                );
                let (stack, source) = (Stack::default(), BlameSource::Waker);
                lock.holders.push(Blame { stack, process: None, source, blamed_ns: 80 });
            }
            join.end_turn();
        }
        let [lock] = join.finish().locks.try_into().unwrap();
        lock
    }

    #[test]
    fn another_source_adds_only_holders_and_unfinished_waits_to_a_claimed_lock_in_either_order() {
        use WaitSource::{ProbeHeader, Scheduler};
        for lock in [[ProbeHeader, Scheduler], [Scheduler, ProbeHeader]].map(|order| joined(7, order)) {
            assert_eq!((lock.wait().count, lock.wait().unfinished, lock.wait_ns()), (2, 1, 600));
            assert_eq!((lock.wait_source, lock.holders.len()), (ProbeHeader, 1));
        }
    }

    #[test]
    fn a_claim_takes_nothing_from_a_lock_of_the_same_name_in_another_process() {
        assert_eq!(joined(8, [WaitSource::ProbeHeader, WaitSource::Scheduler]).wait_ns(), 690);
    }
}
