//! Gives each kernel lock the best name that there is for it.

use super::classes::{Classes, Taker};
use super::debug::DebugData;
use super::kallsyms::Kallsyms;
use super::objects::{Container, Objects, rooted};
use super::stacks::KernelStack;
use crate::cache::Cache;
use crate::debug::MemberPath;
use crate::locks::NamedLock;
use crate::names::without_suffix;
use lockscope_model::{LockIdentity, LockKind, Space, Text};
use rustc_hash::FxHashMap;
use std::path::PathBuf;
use std::sync::Arc;

/// A variable of unknown type that is larger than this is taken for a table of locks.
const LARGEST_PLAIN_VARIABLE: u64 = 512;
/// Where `PREEMPT_RT` keeps the rtmutex of an rwsem or an rwlock.
const RT_MUTEX_IN_RWBASE: u64 = 8;

#[derive(Clone)]
enum Naming {
    Named(NamedLock),
    InClass { node: usize, instance: Option<Text> },
}

enum Found {
    Name(NamedLock),
    Place { container: Option<Text>, instance: Option<Text> },
}

/// A lock is known by its group: its address, or the id of a [`Container`].
pub struct Locks {
    pub containers: FxHashMap<u64, Container>,
    pub objects: Objects,
    pub classes: Classes,
    debug: DebugData,
    namings: Cache<(u64, LockKind), Naming, 65_536>,
}

impl Locks {
    pub fn new(debug_dirs: &[PathBuf]) -> Self {
        Self {
            containers: FxHashMap::default(),
            objects: Objects::default(),
            classes: Classes::default(),
            debug: DebugData::new(debug_dirs),
            namings: Cache::default(),
        }
    }

    pub fn is_known(&self, group: u64, kind: LockKind) -> bool {
        self.namings.get(&(group, kind)).is_some()
    }

    pub fn observe(
        &mut self,
        symbols: &Kallsyms,
        group: u64,
        kind: LockKind,
        stack: &KernelStack,
        uses: u64,
    ) {
        // A row that was merged for lack of room would join every class.
        if group == 0 {
            return;
        }
        let built_on =
            stack.built_on_rt_mutex.filter(|_| matches!(kind, LockKind::RtMutex | LockKind::Rwsem));
        let real_kind = built_on.map_or(kind, |(kind, _)| kind);
        let known = self.namings.get(&(group, kind));
        let naming = match known {
            Some(Naming::Named(lock)) => Naming::Named(lock),
            _ if kind == LockKind::RtMutex
                && matches!(real_kind, LockKind::Rwsem | LockKind::Rwlock)
                && !self.containers.contains_key(&group) =>
            {
                let outer = group.wrapping_sub(RT_MUTEX_IN_RWBASE);
                self.observe(symbols, outer, LockKind::Rwsem, stack, uses);
                let Some(naming) = self.namings.get(&(outer, LockKind::Rwsem)) else { return };
                naming
            }
            _ => {
                let wait_lock_of = stack.wait_lock_of.filter(|_| kind == LockKind::Spinlock);
                match self.find(symbols, group, real_kind, wait_lock_of, known.is_some()) {
                    Found::Name(lock) => Naming::Named(lock),
                    Found::Place { container, instance } => {
                        let Some(site) = stack.site.clone() else { return };
                        let node = self.classes.add(Taker { site, kind: real_kind, container }, uses);
                        if let Some(Naming::InClass { node: other, .. }) = known {
                            self.classes.join(node, other);
                        }
                        Naming::InClass { node, instance }
                    }
                }
            }
        };
        self.namings.get_or_insert_with((group, kind), || naming);
    }

    pub fn lock(&self, group: u64, kind: LockKind) -> NamedLock {
        let known = self.namings.get(&(group, kind)).and_then(|naming| match naming {
            Naming::Named(lock) => Some(lock),
            Naming::InClass { node, instance } => {
                Some(NamedLock { identity: self.classes.identity(node)?, instance, members: None })
            }
        });
        known.unwrap_or_else(|| class(kind, &format!("{kind}@[unknown]")))
    }

    /// `is_nameless` spares the search through types for a lock that has been through it.
    fn find(
        &mut self,
        symbols: &Kallsyms,
        group: u64,
        kind: LockKind,
        wait_lock_of: Option<&str>,
        is_nameless: bool,
    ) -> Found {
        let nameless = |container: Option<&str>, instance: Option<String>| match wait_lock_of {
            Some(outer) => Found::Name(class(kind, &format!("{outer}.wait_lock"))),
            None => Found::Place { container: container.map(Into::into), instance: instance.map(Into::into) },
        };
        if let Some(container) = self.containers.get(&group) {
            return match (!is_nameless).then(|| self.objects.member(container)).flatten() {
                Some(path) => Found::Name(class(kind, &path.class)),
                None => nameless(Some(&container.name), None),
            };
        }
        let Some(variable) = symbols.variable(group) else {
            return match (!is_nameless).then(|| self.objects.per_cpu(group)).flatten() {
                Some(path) => Found::Name(member(kind, path)),
                None => nameless(None, None),
            };
        };
        let (name, offset) = (without_suffix(variable.name), group - variable.address);
        // Reading a kernel's DWARF takes seconds, and a variable that is no larger than a lock needs none.
        let is_lone = offset == 0 && variable.extent <= 64;
        let typed = (!is_lone && !is_nameless).then(|| self.debug.lock_in(&variable, offset)).flatten();
        let is_plain =
            variable.extent <= LARGEST_PLAIN_VARIABLE || (offset == 0 && kind == LockKind::PercpuRwsem);
        let place = if offset == 0 { name.to_owned() } else { format!("{name}+{offset:#x}") };
        Found::Name(match (typed.map(|path| rooted(name, path)), wait_lock_of) {
            (Some(path), Some(_)) => class(kind, &format!("{}.wait_lock", path.class)),
            (Some(path), None) => member(kind, path),
            (None, Some(_)) if offset < 24 => lone(kind, &format!("{name}.wait_lock"), true),
            (None, None) if is_plain => lone(kind, &place, offset == 0),
            _ => return nameless(Some(name), Some(place)),
        })
    }
}

fn class(kind: LockKind, name: &str) -> NamedLock {
    NamedLock {
        identity: Arc::new(LockIdentity::named(Space::Kernel, kind, name)),
        instance: None,
        members: None,
    }
}

fn member(kind: LockKind, path: MemberPath) -> NamedLock {
    let members = path.members.filter(|&count| count > 1);
    NamedLock { instance: Some(path.instance.into()), members, ..class(kind, &path.class) }
}

fn lone(kind: LockKind, name: &str, id_stable: bool) -> NamedLock {
    let identity = Arc::new(LockIdentity { id_stable, ..LockIdentity::named(Space::Kernel, kind, name) });
    NamedLock { identity, instance: Some(name.into()), members: None }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::stacks::tests::stack_of;

    const STATICS: u64 = 0xffff_ffff_c000_0000;
    const HEAP: u64 = 0xffff_8880_0000_0000;

    /// The names of locks, each taken through one stack.
    fn names(kind: LockKind, uses: &[(u64, &str)]) -> Vec<String> {
        let text = [("pool_lock", 0), ("hash_table", 0x20), ("after", 0x4000)]
            .map(|(name, offset)| format!("{:x} b {name}\t[absent]\n", STATICS + offset));
        let (symbols, mut locks) = (Kallsyms::parse(text.concat(), "absent 65536 0"), Locks::new(&[]));
        uses.iter().for_each(|&(address, stack)| locks.observe(&symbols, address, kind, &stack_of(stack), 1));
        locks.classes.settle();
        uses.iter().map(|&(address, _)| locks.lock(address, kind).identity.name.to_string()).collect()
    }

    #[test]
    fn a_table_of_locks_and_the_sublists_of_a_multilist_are_one_class_each() {
        let (find, insert) = ("mutex_lock hash_find", "mutex_lock multilist_insert release");
        let uses = [
            (STATICS, find),
            (STATICS + 0x60, find),
            (STATICS + 0xa0, find),
            (HEAP, insert),
            (HEAP + 64, insert),
        ];
        let (table, lists) = ("hash_table@hash_find", "multilist@release");
        assert_eq!(names(LockKind::Mutex, &uses), ["pool_lock", table, table, lists, lists]);
    }

    #[test]
    fn the_spinlock_inside_a_mutex_is_named_after_it() {
        let unlock = "_raw_spin_lock __mutex_unlock_slowpath pool_put";
        let uses = [(STATICS + 8, unlock), (HEAP + 8, unlock)];
        assert_eq!(names(LockKind::Spinlock, &uses), ["pool_lock.wait_lock", "mutex.wait_lock"]);
    }

    #[test]
    fn on_preempt_rt_the_spinlock_inside_a_lock_is_not_taken_for_that_lock() {
        for outer in ["rt_spin_lock", "rt_read_lock", "rt_write_unlock", "rwbase_write_lock down_write"] {
            let stack = format!("_raw_spin_lock_irqsave {outer} pool_get");
            assert_eq!(names(LockKind::Spinlock, &[(HEAP, &stack)]), ["rt_mutex.wait_lock"], "{outer}");
        }
    }

    #[test]
    fn on_preempt_rt_a_writer_waits_for_the_rwsem_itself() {
        assert_eq!(
            names(LockKind::RtMutex, &[(STATICS + 8, "rt_mutex_slowlock down_write pool_grow rt_spin_lock")]),
            ["pool_lock"]
        );
    }

    #[test]
    fn a_lock_without_a_stack_still_has_no_bare_address() {
        assert_eq!(names(LockKind::Mutex, &[(HEAP, "mutex_lock")]), ["mutex@[unknown]"]);
    }
}
