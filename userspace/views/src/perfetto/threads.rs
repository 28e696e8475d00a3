//! A track for each thread or other waiter, under its process.

use super::proto::{ProcessDescriptor, ThreadDescriptor, TrackDescriptor};
use super::tracks::{Track, Tracks};
use crate::text;
use lockscope_model::{Process, Text, Waiter, WaiterId, WaiterKind};
use rustc_hash::FxHashMap;

pub struct Threads {
    process_names: FxHashMap<u32, Text>,
    processes: FxHashMap<Option<i32>, Track>,
    waiters: FxHashMap<(Option<i32>, WaiterId, Option<Text>), Track>,
}

/// To Perfetto 0 is the idle task, and to lockscope any task of another PID namespace.
fn task_id(number: u64) -> Option<i32> {
    number.try_into().ok().filter(|&id| id > 0)
}

impl Threads {
    pub fn new<'a>(processes: impl Iterator<Item = &'a Process>) -> Self {
        let process_names = processes.map(|process| (process.pid, process.name.clone())).collect();
        Self { process_names, processes: Default::default(), waiters: Default::default() }
    }

    fn process(&mut self, tracks: &mut Tracks, pid: Option<i32>) -> Track {
        *self.processes.entry(pid).or_insert_with(|| {
            let Some(pid) = pid else { return tracks.named(None, "Process not known") };
            let process_name = self.process_names.get(&pid.cast_unsigned()).map(|it| text::safe(it).into());
            let process = Some(ProcessDescriptor { pid, process_name });
            tracks.describe(None, TrackDescriptor { process, ..Default::default() })
        })
    }

    pub fn track(&mut self, tracks: &mut Tracks, pid: Option<u32>, waiter: &Waiter) -> Track {
        let pid = pid.and_then(|pid| task_id(pid.into()));
        let parent = Some(self.process(tracks, pid));
        let name_for_number = (waiter.id.number == 0).then(|| waiter.name.clone());
        *self.waiters.entry((pid, waiter.id, name_for_number)).or_insert_with(|| {
            let tid = task_id(waiter.id.number).filter(|_| waiter.id.kind == WaiterKind::Thread);
            let Some((pid, tid)) = pid.zip(tid) else { return tracks.named(parent, &waiter.label()) };
            let thread = Some(ThreadDescriptor { pid, tid, thread_name: text::safe(&waiter.name).into() });
            tracks.describe(parent, TrackDescriptor { thread, ..Default::default() })
        })
    }
}
