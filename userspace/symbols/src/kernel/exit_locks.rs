//! OpenZFS follows each mutex with a spinlock, which it holds while it unlocks. The two are one lock.

use super::KernelSymbols;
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

impl KernelSymbols {
    /// Which of the spinlocks among these uses are exit locks, by their groups.
    pub fn exit_locks(&mut self, uses: &[(u64, LockKind, &KernelStack)]) -> FxHashMap<u64, OuterMutex> {
        if uses.iter().all(|(_, _, stack)| stack.call_from_zfs.is_none()) {
            return FxHashMap::default();
        }
        let btf = self.objects.btf();
        let size = btf.structure("mutex").and_then(|mutex| btf.size(mutex));
        size.map(|size| self.exit_locks_at(size, uses)).unwrap_or_default()
    }

    /// OpenZFS takes other spinlocks too. A call is known for an unlock once a mutex has been seen in
    /// front of its spinlock, and from then on stands for the mutexes that nobody has waited for.
    fn exit_locks_at(
        &mut self,
        distance: u64,
        uses: &[(u64, LockKind, &KernelStack)],
    ) -> FxHashMap<u64, OuterMutex> {
        let of_kind = |wanted| uses.iter().filter(move |(group, kind, _)| *kind == wanted && *group != 0);
        let mutexes: FxHashSet<u64> = of_kind(LockKind::Mutex).map(|(group, ..)| *group).collect();
        let candidates = of_kind(LockKind::Spinlock).filter_map(|&(spinlock, _, stack)| {
            Some((stack.call_from_zfs?, spinlock, self.group_before(spinlock, distance)?))
        });
        let candidates: Vec<_> = candidates.collect();
        for &(call, _, mutex) in &candidates {
            if mutexes.contains(&mutex) || self.locks.is_known(mutex, LockKind::Mutex) {
                self.exit_calls.insert(call);
            }
        }
        let exits = candidates.into_iter().filter(|(call, ..)| self.exit_calls.contains(call));
        exits.map(|(_, spinlock, group)| (spinlock, OuterMutex { group, distance })).collect()
    }

    fn group_before(&self, group: u64, distance: u64) -> Option<u64> {
        let containers = &self.locks.containers;
        let Some(inner) = containers.get(&group) else { return group.checked_sub(distance) };
        let outer = Container { offset: inner.offset.checked_sub(distance)?, ..inner.clone() };
        containers.iter().find_map(|(group, container)| (*container == outer).then_some(*group))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::stacks::tests::stack_of;

    const HEAP: u64 = 0xffff_8880_0000_0000;

    /// Each spinlock that is taken for an exit lock, with its mutex.
    fn exits(symbols: &mut KernelSymbols, mutexes: &[u64], spinlocks: &[(u64, &str)]) -> Vec<(u64, u64)> {
        let entering = stack_of("mutex_lock dbuf_read\t[zfs]");
        let stacks: Vec<_> = spinlocks.iter().map(|&(group, stack)| (group, stack_of(stack))).collect();
        let uses = stacks.iter().map(|(group, stack)| (*group, LockKind::Spinlock, stack));
        let uses = uses.chain(mutexes.iter().map(|&group| (group, LockKind::Mutex, &entering)));
        let found = symbols.exit_locks_at(32, &uses.collect::<Vec<_>>());
        let mut found: Vec<_> = found.into_iter().map(|(spinlock, mutex)| (spinlock, mutex.group)).collect();
        found.sort_unstable();
        found
    }

    #[test]
    fn only_a_spinlock_of_openzfs_behind_a_mutex_is_an_exit_lock() {
        let symbols = &mut KernelSymbols::new(&crate::Options::default());
        let unlock = "_raw_spin_lock multilist_insert\t[zfs] release\t[zfs]";
        assert_eq!(exits(symbols, &[], &[(HEAP + 32, unlock)]), []);
        assert_eq!(exits(symbols, &[HEAP], &[(HEAP + 32, "_raw_spin_lock dput zpl_evict\t[zfs]")]), []);
        assert_eq!(exits(symbols, &[HEAP], &[(HEAP + 32, unlock)]), [(HEAP + 32, HEAP)]);
        assert_eq!(exits(symbols, &[], &[(HEAP + 96, unlock)]), [(HEAP + 96, HEAP + 64)]);
    }

    #[test]
    fn in_a_slab_object_the_mutex_is_found_by_its_offset() {
        let symbols = &mut KernelSymbols::new(&crate::Options::default());
        for (group, name, offset) in [(1, "dbuf", 88), (2, "dbuf", 120), (3, "dnode", 120)] {
            symbols.add_container(group, Container { name: name.into(), object_size: Some(400), offset });
        }
        let unlock = "_raw_spin_lock dbuf_read\t[zfs]";
        assert_eq!(exits(symbols, &[1], &[(2, unlock), (3, unlock)]), [(2, 1)]);
    }
}
