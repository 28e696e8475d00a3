//! OpenZFS follows each mutex with a spinlock, which it holds while it unlocks. The two are one lock.

use super::locks::Locks;
use super::objects::Container;
use super::stacks::KernelStack;
use lockscope_model::LockKind;
use rustc_hash::{FxHashMap, FxHashSet};

/// The mutex that a spinlock belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OuterMutex {
    pub group: u64,
    /// From the mutex to the spinlock, in bytes.
    pub distance: u64,
}

/// The calls at which OpenZFS takes the exit lock of a mutex.
#[derive(Default)]
pub struct ExitCalls(FxHashSet<u64>);

impl ExitCalls {
    /// OpenZFS takes other spinlocks too. A call is known for an unlock once a mutex has been seen in
    /// front of its spinlock, and from then on stands for the mutexes that nobody has waited for.
    pub fn exit_locks(
        &mut self,
        locks: &Locks,
        distance: u64,
        uses: &[(u64, LockKind, &KernelStack)],
    ) -> FxHashMap<u64, OuterMutex> {
        let of_kind = |wanted| uses.iter().filter(move |(group, kind, _)| *kind == wanted && *group != 0);
        let mutexes: FxHashSet<u64> = of_kind(LockKind::Mutex).map(|(group, ..)| *group).collect();
        let candidates = of_kind(LockKind::Spinlock).filter_map(|&(spinlock, _, stack)| {
            Some((stack.call_from_zfs?, spinlock, group_before(&locks.containers, spinlock, distance)?))
        });
        let candidates: Vec<_> = candidates.collect();
        for &(call, _, mutex) in &candidates {
            if mutexes.contains(&mutex) || locks.is_known(mutex, LockKind::Mutex) {
                self.0.insert(call);
            }
        }
        let exits = candidates.into_iter().filter(|(call, ..)| self.0.contains(call));
        exits.map(|(_, spinlock, group)| (spinlock, OuterMutex { group, distance })).collect()
    }
}

fn group_before(containers: &FxHashMap<u64, Container>, group: u64, distance: u64) -> Option<u64> {
    let Some(inner) = containers.get(&group) else { return group.checked_sub(distance) };
    let outer = Container { offset: inner.offset.checked_sub(distance)?, ..inner.clone() };
    containers.iter().find_map(|(group, container)| (*container == outer).then_some(*group))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::stacks::tests::stack_of;

    const HEAP: u64 = 0xffff_8880_0000_0000;

    /// Each spinlock that is taken for an exit lock, with its mutex.
    fn exits(
        (calls, locks): &mut (ExitCalls, Locks),
        mutexes: &[u64],
        spinlocks: &[(u64, &str)],
    ) -> Vec<(u64, u64)> {
        let entering = stack_of("mutex_lock dbuf_read\t[zfs]");
        let stacks: Vec<_> = spinlocks.iter().map(|&(group, stack)| (group, stack_of(stack))).collect();
        let uses = stacks.iter().map(|(group, stack)| (*group, LockKind::Spinlock, stack));
        let uses = uses.chain(mutexes.iter().map(|&group| (group, LockKind::Mutex, &entering)));
        let found = calls.exit_locks(locks, 32, &uses.collect::<Vec<_>>());
        let mut found: Vec<_> = found.into_iter().map(|(spinlock, mutex)| (spinlock, mutex.group)).collect();
        found.sort_unstable();
        found
    }

    #[test]
    fn only_a_spinlock_of_openzfs_behind_a_mutex_is_an_exit_lock() {
        let known = &mut (ExitCalls::default(), Locks::new(&[]));
        let unlock = "_raw_spin_lock multilist_insert\t[zfs] release\t[zfs]";
        assert_eq!(exits(known, &[], &[(HEAP + 32, unlock)]), []);
        assert_eq!(exits(known, &[HEAP], &[(HEAP + 32, "_raw_spin_lock dput zpl_evict\t[zfs]")]), []);
        assert_eq!(exits(known, &[HEAP], &[(HEAP + 32, unlock)]), [(HEAP + 32, HEAP)]);
        assert_eq!(exits(known, &[], &[(HEAP + 96, unlock)]), [(HEAP + 96, HEAP + 64)]);
    }

    #[test]
    fn in_a_slab_object_the_mutex_is_found_by_its_offset() {
        let known = &mut (ExitCalls::default(), Locks::new(&[]));
        for (group, name, offset) in [(1, "dbuf", 88), (2, "dbuf", 120), (3, "dnode", 120)] {
            known.1.containers.insert(group, Container { name: name.into(), object_size: Some(400), offset });
        }
        let unlock = "_raw_spin_lock dbuf_read\t[zfs]";
        assert_eq!(exits(known, &[1], &[(2, unlock), (3, unlock)]), [(2, 1)]);
    }
}
