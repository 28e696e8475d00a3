//! Reads a process's mappings from another thread, while the symbolizer is busy.

use crate::cache::Cache;
use crate::debug::DebugSearch;
use crate::space::{AddressSpace, Files, SpaceId};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Shares its open files with the symbolizer that it came from.
#[derive(Clone)]
pub struct Scout(Arc<Mutex<Shared>>);

pub(crate) struct Shared {
    pub files: Files,
    /// Read, with their files held open, and not yet taken by the symbolizer.
    pub found: Vec<(SpaceId, AddressSpace)>,
    /// Both threads hear of a new process at once, and only the first need read it.
    visited: Cache<SpaceId, (), 1024>,
}

impl Shared {
    /// Null if the process is gone.
    pub fn read(&mut self, space: SpaceId, pid: u32) -> Option<AddressSpace> {
        self.visited.insert(space, ());
        let mut mapped = AddressSpace::default();
        mapped.refresh(pid, &mut self.files).ok().map(|_| mapped)
    }
}

impl Scout {
    pub(crate) fn new(search: DebugSearch) -> Self {
        let shared = Shared { files: Files::new(search), found: Vec::new(), visited: Cache::default() };
        Self(Arc::new(Mutex::new(shared)))
    }

    pub(crate) fn shared(&self) -> MutexGuard<'_, Shared> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn visit(&self, space: SpaceId, pid: u32) {
        let mut shared = self.shared();
        if shared.visited.get(&space).is_none()
            && let Some(mapped) = shared.read(space, pid)
        {
            shared.found.push((space, mapped));
        }
    }
}
