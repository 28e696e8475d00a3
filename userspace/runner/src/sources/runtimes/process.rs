//! A process whose runtime is understood, and what has been read from its memory.

use super::language::{Language, Meaning, stack_of};
use super::libraries;
use super::owners::Owners;
use crate::capture::{Capture, Trace};
use lockscope_model::{Frame, Loss, Stack, Text};
use lockscope_probe::abi::{runtime_frame, runtime_wait};
use lockscope_probe::pid_of;
use lockscope_symbols::ProcessMemory;
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// A compiler that runs in the process makes ever new frames, and a server ever new threads.
const MOST_REMEMBERED: usize = 65536;

pub(super) struct Process {
    pub language: Rc<dyn Language>,
    pub owners: Owners,
    pub thread_names: FxHashMap<u32, Text>,
    pub has_virtual_threads: bool,
    space: u64,
    frames: FxHashMap<(u64, u64, bool), Vec<Frame>>,
    lineages: FxHashMap<u64, Vec<String>>,
}

impl Process {
    pub fn new(space: u64, language: Rc<dyn Language>) -> Self {
        let (owners, thread_names, frames, lineages) = Default::default();
        Self { language, owners, thread_names, has_virtual_threads: false, space, frames, lineages }
    }

    /// Not kept open, as a target may have more processes than we may have descriptors.
    fn memory(&self) -> ProcessMemory {
        ProcessMemory::of(pid_of(self.space))
    }

    pub fn add_stack(&mut self, id: u64, raw: &[runtime_frame], lock_class: u64, capture: &mut Capture<'_>) {
        let (memory, mut frames) = (self.memory(), Vec::new());
        if self.frames.len() >= MOST_REMEMBERED {
            self.frames.clear();
        }
        for &frame in raw {
            let known = self.frames.entry((frame.code, frame.position, frames.is_empty()));
            let is_first = frames.is_empty();
            frames.extend_from_slice(known.or_insert_with(|| self.language.frames(&memory, frame, is_first)));
        }
        if lock_class != 0 {
            self.lineages.entry(lock_class).or_insert_with(|| self.language.lineage(&memory, lock_class));
        }
        capture.tally.lost.count(Loss::StacksDropped, (frames.is_empty() && raw.len() > 1).into());
        let stack =
            stack_of(frames, &*self.language, |function| capture.symbols.is_runtime_wrapper(function));
        capture.stacks.add(id, Trace::named(self.space, capture.processes.layout(self.space), stack));
    }

    pub fn name_thread(&mut self, tid: u32, record: u64) {
        if self.thread_names.len() >= MOST_REMEMBERED {
            self.thread_names.clear();
        }
        let memory = self.memory();
        self.has_virtual_threads |= self.language.has_carrier(&memory, Some(record));
        let name = self.language.thread_name(&memory, record);
        self.thread_names.extend(name.map(|name| (tid, name.into())));
    }

    pub fn meaning(&self, sort: runtime_wait, lock_class: u64, stack: &Stack) -> Meaning {
        let usual =
            self.language.meaning(sort, self.lineages.get(&lock_class).map_or(&[], Vec::as_slice), stack);
        libraries::meaning(&usual, stack).unwrap_or(usual)
    }

    /// A carrier that is always busy never sleeps, and so is never announced.
    pub fn look_for_virtual_threads(&mut self) {
        self.has_virtual_threads =
            self.has_virtual_threads || self.language.has_carrier(&self.memory(), None);
    }
}
