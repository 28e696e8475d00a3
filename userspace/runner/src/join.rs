//! Joins the locks of all sources into one snapshot. Each figure comes from one source, and is never a sum.

use crate::claims::Claims;
use lockscope_model::{LockId, LockIdentity, LockStats, Process, Site, Snapshot, WaitSource, merge};
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

/// A snapshot in the making, to which the sources add in turn.
pub(crate) struct Join {
    /// All but the locks.
    pub snapshot: Snapshot,
    /// Those of the source whose turn it is.
    pub own: FxHashMap<LockId, LockStats>,
    joined: FxHashMap<LockId, LockStats>,
}

impl Join {
    pub fn new(snapshot: Snapshot) -> Self {
        Self { snapshot, own: FxHashMap::default(), joined: FxHashMap::default() }
    }

    pub fn lock(
        &mut self,
        identity: &Arc<LockIdentity>,
        source: WaitSource,
        user: Option<Process>,
    ) -> &mut LockStats {
        let lock = self.own.entry(identity.id).or_insert_with(|| LockStats::new(identity.clone(), source));
        let user = user.filter(|user| lock.processes.last() != Some(user));
        lock.processes.extend(user);
        lock
    }

    pub fn end_turn(&mut self, claims: &Claims) {
        for (id, mut lock) in self.own.drain() {
            if let Some(owner) = claims.owner_of(id).filter(|&owner| owner != lock.wait_source) {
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
            merge::compact(&mut lock, &mut self.snapshot.lost);
            self.snapshot.locks.push(lock);
        }
        self.snapshot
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
    to.threads.extend(more.threads);
    to.worst.extend(more.worst);
    to.open.extend(more.open);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::capture::Episode;
    use lockscope_model::{Access, Blame, BlameSource, LockKind, Space, Stack, Timing};

    #[test]
    fn another_source_adds_only_holders_and_unfinished_waits_to_a_claimed_lock_in_either_order() {
        let identity = Arc::new(LockIdentity::named(Space::User, LockKind::Mutex, "cache"));
        let mut claims = Claims::default();
        claims.claim(7, 64, identity.clone(), WaitSource::ProbeHeader);
        let mut order = [WaitSource::ProbeHeader, WaitSource::Scheduler];
        for _ in 0..2 {
            let mut join = Join::new(Snapshot::default());
            for source in order {
                let lock = join.lock(&identity, source, None);
                let mut wait = Timing { count: 1, total_ns: 100, ..Timing::default() };
                if source == WaitSource::Scheduler {
                    wait = Timing { count: 2, unfinished: 1, total_ns: 90 + 500, ..wait };
                    let stuck = Episode { ns: 500, ..Episode::default() };
                    lock.open.push(stuck.open_wait(Stack::default(), "cache".into()));
                    let (stack, source) = (Stack::default(), BlameSource::Waker);
                    lock.holders.push(Blame { stack, process: None, source, blamed_ns: 80 });
                }
                lock.sites.push(Site { wait, ..Site::new(Stack::default(), Access::Exclusive) });
                join.end_turn(&claims);
            }
            let [lock] = &join.finish().locks[..] else { panic!("not one lock") };
            assert_eq!((lock.wait().count, lock.wait().unfinished, lock.wait_ns()), (2, 1, 600));
            assert_eq!((lock.wait_source, lock.holders.len()), (WaitSource::ProbeHeader, 1));
            order.reverse();
        }
    }
}
