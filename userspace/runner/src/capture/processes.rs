//! The traced processes: their names, their ends, and their memory.

use crate::machine;
use lockscope_model::{Process, Text};
use lockscope_probe::{ProcessChange, monotonic_ns, pid_of};
use lockscope_symbols::{Memory, ProcessMemory, SpaceId, Symbolizer};
use rustc_hash::{FxHashMap, FxHashSet};
use std::time::Duration;

struct Sighting {
    name: Text,
    at: u64,
}

#[derive(Default)]
pub(crate) struct Processes {
    last_seen: FxHashMap<u64, Sighting>,
    /// Oldest first, for those that have had another than their first.
    layouts: FxHashMap<u64, Vec<SpaceId>>,
    /// By sources, for the next interval.
    pub layouts_in_use: FxHashSet<SpaceId>,
    /// Ended, but still needed to name their last events.
    pub gone: FxHashSet<u64>,
}

impl Processes {
    pub fn apply(
        &mut self,
        space: u64,
        name: Text,
        change: ProcessChange,
        at: u64,
        symbols: &mut Symbolizer,
    ) {
        self.last_seen.insert(space, Sighting { name, at });
        match change {
            // The child may be gone before its first stack is read, and its parent's mappings serve.
            ProcessChange::Forked { parent, parent_layout } if parent != 0 => {
                self.add_layout(parent, SpaceId(parent_layout), symbols);
                symbols.inherit(SpaceId(space), SpaceId(parent_layout));
            }
            ProcessChange::Executed { previous, .. } if previous != 0 => _ = self.gone.insert(previous),
            ProcessChange::Exited => _ = self.gone.insert(space),
            _ => {}
        }
    }

    /// Reads the mappings of a layout that is new. If the process is gone by now, the last ones serve.
    pub fn add_layout(&mut self, space: u64, layout: SpaceId, symbols: &mut Symbolizer) {
        if !symbols.learn(layout, pid_of(space)) {
            symbols.inherit(layout, self.layout(space));
        }
        if layout != SpaceId(space) {
            let known = self.layouts.entry(space).or_insert_with(|| vec![SpaceId(space)]);
            if !known.iter().rev().any(|&earlier| earlier == layout) {
                known.push(layout);
            }
        }
    }

    /// The latest.
    pub fn layout(&self, space: u64) -> SpaceId {
        self.layouts.get(&space).and_then(|known| known.last().copied()).unwrap_or(SpaceId(space))
    }

    /// Keeps the latest layout of each process, and those that are in use.
    pub fn forget_old_layouts(&mut self, of_stacks: impl Iterator<Item = SpaceId>, symbols: &mut Symbolizer) {
        let mut in_use = std::mem::take(&mut self.layouts_in_use);
        in_use.extend(of_stacks);
        for known in self.layouts.values_mut() {
            let unused = known.extract_if(..known.len() - 1, |layout| !in_use.contains(layout));
            unused.for_each(|layout| symbols.forget(layout));
        }
        symbols.forget_ended_programs();
    }

    /// Null for the kernel's space.
    pub fn get(&self, space: u64) -> Option<Process> {
        let name = self.last_seen.get(&space).map(|seen| seen.name.clone());
        (space != 0).then(|| Process { pid: pid_of(space), name: name.unwrap_or_default() })
    }

    pub fn knows(&self, space: u64) -> bool {
        self.last_seen.contains_key(&space)
    }

    pub fn spaces(&self) -> impl Iterator<Item = u64> {
        self.last_seen.keys().copied()
    }

    pub fn alive(&self) -> impl Iterator<Item = u32> {
        self.spaces().filter(|&space| self.is_alive(space)).map(pid_of)
    }

    /// Those that are safe to signal. An exit event can be lost, and the id given to a stranger since.
    pub fn survivors(&self) -> impl Iterator<Item = u32> {
        let survives = |space, seen: &Sighting| {
            let since = Duration::from_nanos(monotonic_ns().saturating_sub(seen.at));
            self.is_alive(space) && machine::age_of(pid_of(space)).is_some_and(|age| age >= since)
        };
        self.last_seen
            .iter()
            .filter(move |&(&space, seen)| survives(space, seen))
            .map(|(&space, _)| pid_of(space))
    }

    pub fn is_alive(&self, space: u64) -> bool {
        !self.gone.contains(&space)
    }

    pub fn forget(&mut self, space: u64, symbols: &mut Symbolizer) {
        let layouts = self.layouts.remove(&space).into_iter().flatten();
        layouts.chain([SpaceId(space)]).for_each(|layout| symbols.forget(layout));
        self.last_seen.remove(&space);
        self.gone.remove(&space);
    }

    /// As many of the bytes as are mapped.
    pub fn read_memory(pid: u32, address: u64, length: usize) -> Vec<u8> {
        ProcessMemory::of(pid).up_to(address, length)
    }

    /// Our id of the thread that process `pid` itself knows as `own_tid`.
    pub fn visible_tid(pid: u32, own_tid: u32) -> Option<u32> {
        let ids = |tid: u32| machine::status_of(format!("{pid}/task/{tid}"))?.nspid;
        if ids(pid).is_none_or(|ids| ids.len() == 1) {
            return Some(own_tid);
        }
        machine::threads_of(pid)
            .find(|&tid| ids(tid).is_some_and(|ids| ids.last() == Some(&(own_tid as i32))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::process::{Command, Stdio};

    fn survivors_if_seen_at(pid: u32, at: u64) -> Vec<u32> {
        let mut processes = Processes::default();
        processes.last_seen.insert(pid.into(), Sighting { name: Text::default(), at });
        processes.survivors().collect()
    }

    #[test]
    fn a_process_whose_exit_was_lost_does_not_survive_in_the_next_owner_of_its_id() {
        let before_its_birth = monotonic_ns() - 1_000_000_000;
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let (pid, after_its_birth) = (child.id(), monotonic_ns());
        assert_eq!(survivors_if_seen_at(pid, after_its_birth), [pid]);
        assert_eq!(survivors_if_seen_at(pid, before_its_birth), [0; 0]);
        child.wait().unwrap();
        assert_eq!(survivors_if_seen_at(pid, after_its_birth), [0; 0]);
    }
}
