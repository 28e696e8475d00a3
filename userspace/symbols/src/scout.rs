//! Reads a process's mappings from another thread, while the symbolizer is busy.

use crate::debug::DebugSearch;
use crate::space::{AddressSpace, Files};
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Shares its open files with the symbolizer that it came from.
#[derive(Clone)]
pub struct Scout(Arc<Mutex<Files>>);

/// What one process had mapped, with the files held open.
pub struct Mappings(pub(crate) AddressSpace);

impl Scout {
    pub(crate) fn new(search: DebugSearch) -> Self {
        Self(Arc::new(Mutex::new(Files::new(search))))
    }

    pub(crate) fn files(&self) -> MutexGuard<'_, Files> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn read(&self, pid: u32) -> io::Result<Mappings> {
        let mut space = AddressSpace::default();
        space.refresh(pid, &mut self.files())?;
        Ok(Mappings(space))
    }
}
