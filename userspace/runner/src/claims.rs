//! Which source owns a wait that several can see.
//!
//! A source that knows a lock better than the others claims it by address. The others ask here before they name a
//! lock, and `join` keeps of their figures only what the owner cannot know.

use lockscope_model::{LockId, LockIdentity, Stack, Text, WaitSource};
use lockscope_symbols::NamedLock;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;

/// Locks come and go on the heap. When the addresses are dropped, the busy ones are soon claimed again.
const MAX_ADDRESSES: usize = 100_000;

/// A space, a caller's name, and the offset of its call to the lock function.
type Call = (u64, Text, Option<u64>);

/// A lock as a source has met it.
#[derive(Clone, Copy)]
pub(crate) struct Sighting<'a> {
    /// 0 for the kernel.
    pub space: u64,
    pub address: u64,
    /// Null unless this stack was taking the lock.
    pub taken_at: Option<&'a Stack>,
}

impl Sighting<'_> {
    fn call(&self) -> Option<Call> {
        let caller = self.taken_at?.caller()?;
        Some((self.space, caller.function.clone(), caller.function_offset))
    }
}

/// A lock under its name.
#[derive(Clone)]
pub(crate) struct Named {
    pub identity: Arc<LockIdentity>,
    /// The member of the class, and their number.
    pub instance: Option<Text>,
    pub members: Option<u32>,
    /// The source that has claimed it, if that is where the name is from.
    pub owner: Option<WaitSource>,
}

/// Another program may have an unclaimed lock of the same name.
pub(crate) type LockKey = (LockId, Option<WaitSource>);

impl Named {
    pub fn key(&self) -> LockKey {
        (self.identity.id, self.owner)
    }
}

impl From<NamedLock> for Named {
    fn from(NamedLock { identity, instance, members }: NamedLock) -> Self {
        Self { identity, instance, members, owner: None }
    }
}

impl From<Arc<LockIdentity>> for Named {
    fn from(identity: Arc<LockIdentity>) -> Self {
        Self { identity, instance: None, members: None, owner: None }
    }
}

#[derive(Default)]
pub(crate) struct Claims {
    by_address: FxHashMap<(u64, u64), Named>,
    /// An owner that samples may never meet most members of a class, but they are all taken at the same calls.
    by_call: FxHashMap<Call, Named>,
}

impl Claims {
    pub fn claim(&mut self, space: u64, address: u64, lock: Arc<LockIdentity>, owner: WaitSource) {
        if self.by_address.len() >= MAX_ADDRESSES {
            self.by_address.clear();
        }
        self.by_address.insert((space, address), Named { owner: Some(owner), ..lock.into() });
    }

    pub fn covers(&self, space: u64, address: u64) -> bool {
        self.by_address.contains_key(&(space, address))
    }

    /// For each sighting, the claimed lock that it is.
    pub fn identify(&mut self, sightings: &[Sighting<'_>]) -> Vec<Option<Named>> {
        let at_address = |seen: &Sighting<'_>| self.by_address.get(&(seen.space, seen.address)).cloned();
        self.by_call.extend(
            sightings.iter().filter_map(|seen| at_address(seen).and_then(|lock| Some((seen.call()?, lock)))),
        );
        sightings
            .iter()
            .map(|seen| at_address(seen).or_else(|| self.by_call.get(&seen.call()?).cloned()))
            .collect()
    }

    pub fn forget_spaces(&mut self, gone: &FxHashSet<u64>) {
        self.by_address.retain(|(space, _), _| !gone.contains(space));
        self.by_call.retain(|(space, ..), _| !gone.contains(space));
    }
}
