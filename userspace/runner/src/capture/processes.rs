//! The traced processes: their names, their ends, and their memory.

use lockscope_model::{Process, Text};
use lockscope_probe::{ProcessChange, pid_of};
use lockscope_symbols::{SpaceId, Symbolizer};
use rustc_hash::{FxHashMap, FxHashSet};
use std::fs::{self, File};
use std::os::unix::fs::FileExt;

#[derive(Default)]
pub(crate) struct Processes {
    names: FxHashMap<u64, Text>,
    /// Ended, but still needed to name their last events.
    pub gone: FxHashSet<u64>,
}

impl Processes {
    pub fn apply(&mut self, space: u64, name: Text, change: ProcessChange, symbols: &mut Symbolizer) {
        self.names.insert(space, name);
        match change {
            // The child may be gone before its first stack is read, and its parent's mappings serve.
            ProcessChange::Forked { parent } if parent != 0 => {
                if !symbols.knows(SpaceId(parent)) {
                    let _ = symbols.refresh(SpaceId(parent), pid_of(parent));
                }
                symbols.inherit(SpaceId(space), SpaceId(parent));
            }
            ProcessChange::Executed { previous } if previous != 0 => _ = self.gone.insert(previous),
            ProcessChange::Exited => _ = self.gone.insert(space),
            _ => {}
        }
    }

    pub fn get(&self, space: u64) -> Process {
        Process { pid: pid_of(space), name: self.names.get(&space).cloned().unwrap_or_default() }
    }

    pub fn spaces(&self) -> impl Iterator<Item = u64> {
        self.names.keys().copied()
    }

    pub fn alive(&self) -> impl Iterator<Item = u32> {
        self.spaces().filter(|&space| self.is_alive(space)).map(pid_of)
    }

    pub fn is_alive(&self, space: u64) -> bool {
        !self.gone.contains(&space)
    }

    pub fn forget(&mut self, space: u64) {
        self.names.remove(&space);
        self.gone.remove(&space);
    }

    /// As many of the bytes as are mapped.
    pub fn read_memory(pid: u32, address: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        let read =
            File::open(format!("/proc/{pid}/mem")).and_then(|memory| memory.read_at(&mut bytes, address));
        bytes.truncate(read.unwrap_or(0));
        bytes
    }

    /// Our id of the thread that process `pid` itself knows as `own_tid`.
    pub fn visible_tid(pid: u32, own_tid: u32) -> Option<u32> {
        let ids = |tid: u32| -> Option<Vec<u32>> {
            let status = fs::read(format!("/proc/{pid}/task/{tid}/status")).ok()?;
            let status = String::from_utf8_lossy(&status);
            let line = status.lines().find_map(|line| line.strip_prefix("NSpid:"))?;
            Some(line.split_whitespace().filter_map(|id| id.parse().ok()).collect())
        };
        if ids(pid).is_none_or(|ids| ids.len() == 1) {
            return Some(own_tid);
        }
        let threads = fs::read_dir(format!("/proc/{pid}/task")).ok()?;
        let mut tids = threads.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        tids.find(|&tid| ids(tid).is_some_and(|ids| ids.last() == Some(&own_tid)))
    }
}
