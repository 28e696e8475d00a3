//! `--debug-dir` and `--debuginfod`: gives a recording's locks and frames the names that it could not have when it was made.

use anyhow::{Result, ensure};
use lockscope_model::{Access, Instance, LockId, LockStats, SingleWait, Snapshot, Space, Stack, WaitSource};
use lockscope_symbols::{NamedLock, Options, Renamer};
use std::collections::HashMap;

/// Past this, stacks are looked up afresh, which keeps memory flat.
const MAX_CACHED_STACKS: usize = 100_000;

pub struct Naming {
    renamer: Renamer,
    stacks: HashMap<Stack, Stack>,
    locks: HashMap<LockId, Option<NamedLock>>,
    pub named_anything: bool,
}

impl Naming {
    pub fn new(options: &Options) -> Result<Self> {
        for directory in &options.debug_dirs {
            ensure!(directory.exists(), "--debug-dir {} does not exist", directory.display());
        }
        let renamer = Renamer::new(options);
        Ok(Self { renamer, stacks: HashMap::new(), locks: HashMap::new(), named_anything: false })
    }

    /// Several locks may end up with one id, as members of a class; merging adds them up.
    pub fn apply(&mut self, snapshot: &mut Snapshot) {
        for lock in &mut snapshot.locks {
            self.name_lock(lock);
            self.name_stacks(lock);
        }
        let held = snapshot.locks.iter_mut().flat_map(|lock| &mut lock.occupancy);
        let inner_locks =
            held.flat_map(|held| &mut held.activities).flat_map(|activity| &mut activity.inner_lock);
        let aliased = snapshot.aliases.iter_mut().flat_map(|alias| [&mut alias.from, &mut alias.to]);
        for id in inner_locks.chain(aliased) {
            if let Some(Some(named)) = self.locks.get(id) {
                *id = named.identity.id;
            }
        }
        keep_busiest_members(&mut snapshot.locks);
    }

    fn name_lock(&mut self, lock: &mut LockStats) {
        // The kernel and the probe header name their locks better than a symbol does.
        let identity = &lock.identity;
        if identity.address.is_none()
            || identity.space == Space::Kernel
            || lock.wait_source == WaitSource::ProbeHeader
        {
            return;
        }
        let Some(named) = self.locks.entry(identity.id).or_insert_with(|| self.renamer.lock(identity)) else {
            return;
        };
        self.named_anything |= named.identity.name != identity.name;
        if let Some(name) = named.instance.clone().filter(|_| lock.instances.is_empty()) {
            let exclusive = lock.sites.iter().filter(|site| site.access != Access::Read);
            let held_ns =
                exclusive.filter_map(|site| Some(site.hold.as_ref()?.total_ns)).reduce(u64::saturating_add);
            lock.instances.push(Instance { name, wait: lock.wait(), held_ns });
        }
        (lock.identity, lock.members) = (named.identity.clone(), named.members.or(lock.members));
    }

    fn name_stacks(&mut self, lock: &mut LockStats) {
        if self.stacks.len() > MAX_CACHED_STACKS {
            self.stacks.clear();
        }
        let mut name = |stack: &mut Stack| {
            let named = self.stacks.entry(stack.clone()).or_insert_with(|| self.renamer.stack(stack));
            self.named_anything = self.named_anything || named != stack;
            *stack = named.clone();
        };
        let activities = lock.occupancy.iter_mut().flat_map(|held| &mut held.activities);
        activities.for_each(|activity| name(&mut activity.stack));
        lock.sites.iter_mut().for_each(|site| name(&mut site.stack));
        lock.holders.iter_mut().for_each(|blame| name(&mut blame.stack));
        lock.origins.iter_mut().for_each(|origin| name(&mut origin.stack));
        lock.open.iter_mut().for_each(|wait| name(&mut wait.stack));
        lock.worst.iter_mut().chain(&mut lock.long_waits).flat_map(SingleWait::stacks_mut).for_each(name);
    }
}

/// The occupancy of a class is that of its busiest member, and not a sum.
fn keep_busiest_members(locks: &mut [LockStats]) {
    let held_ns = |lock: &LockStats| lock.occupancy.as_ref().map(|occupancy| occupancy.held_ns);
    locks.sort_by_key(|lock| (lock.identity.id, std::cmp::Reverse(held_ns(lock))));
    for class in locks.chunk_by_mut(|a, b| a.identity.id == b.identity.id) {
        for occupancy in class[1..].iter_mut().flat_map(|lock| &mut lock.occupancy) {
            (occupancy.held_ns, occupancy.observed_ns) = (0, 0);
        }
    }
}
