//! Finds the holder behind each long wait, from the releases that woke the long waiters of its lock.

mod conduct;
#[cfg(test)]
mod tests;

use super::Trace;
use crate::system_calls;
use lockscope_model::{LongHold, Process, Text, Waiter, WakeUp, overlap_ns};
use lockscope_probe::{abi, text};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::Arc;

/// For one lock, and for one thread.
const KEPT: usize = 8;
/// Past this many locks or threads, the half that has been quiet for longest is forgotten.
const MAX_KEYS: usize = 8192;

/// A release, and the stretch that it ended. Its times are the kernel's.
#[derive(Debug)]
pub(crate) struct Release {
    pub hold: LongHold,
    pub user_stack: Option<Trace>,
    /// 0 where no earlier one is known.
    previous_at: u64,
}

/// What ended one long sleep of a waiter.
#[derive(Clone, Debug)]
pub(crate) struct Handover {
    /// The release that woke it.
    pub last: Arc<Release>,
    /// The one that it waited longest for. The holder behind a stall wakes only the first in the queue.
    pub longest: Arc<Release>,
}

#[derive(Default)]
pub(crate) struct Handovers {
    by_lock: FxHashMap<u64, Vec<Arc<Release>>>,
    /// A wait is recorded only at its thread's next sleep, so its handovers wait here.
    by_waiter: FxHashMap<u32, Vec<Handover>>,
}

fn proc_path(event: &abi::handover_event) -> Option<Text> {
    let path = match (text(&event.proc_directory), text(&event.proc_file)) {
        (_, file) if file.is_empty() => return None,
        (directory, file) if directory == "/" => format!("/proc/{file}"),
        (directory, file) if directory.parse::<u32>().is_ok() => format!("/proc/{directory}/{file}"),
        (directory, file) => format!("/proc/.../{directory}/{file}"),
    };
    Some(path.into())
}

impl Release {
    fn new(event: &abi::handover_event, user_stack: Option<Trace>) -> Self {
        let span = event.previous_at.max(event.wait.since).min(event.now.at)..event.now.at;
        // Every release of a user lock is in a futex call or the like, which says nothing.
        let in_kernel = event.wait.lock >> 63 == 1;
        let hold = LongHold {
            process: Process { pid: event.pid, name: text(&event.process).into() },
            holder: Waiter::thread(event.tid, text(&event.thread)),
            in_target: event.in_target != 0,
            from_ns: span.start,
            released_ns: span.end,
            syscall: (in_kernel && event.now.call >= 0).then(|| system_calls::name(event.now.call.into())),
            proc_file: proc_path(event).filter(|_| in_kernel),
            user_stack: None,
            conduct: conduct::during(&span, event),
        };
        Self { hold, user_stack, previous_at: event.previous_at }
    }

    /// The first to be woken need not be the first to have come, so this may be longer than the hold's own span.
    fn delayed(&self, wait: &Range<u64>) -> u64 {
        overlap_ns(&(self.previous_at..self.hold.released_ns), wait)
    }

    pub fn wake_up(&self) -> WakeUp {
        let LongHold { process, holder, released_ns, .. } = self.hold.clone();
        WakeUp { at_ns: released_ns, process, waker: holder }
    }
}

fn forget_quiet<K, V>(lists: &mut FxHashMap<K, Vec<V>>, time_of: impl Fn(&V) -> u64) {
    if lists.len() > MAX_KEYS {
        let latest = |list: &Vec<V>| list.last().map(&time_of);
        let mut times: Vec<_> = lists.values().map(latest).collect();
        let middle = *times.select_nth_unstable(MAX_KEYS / 2).1;
        lists.retain(|_, list| latest(list) > middle);
    }
}

impl Handovers {
    pub fn add(&mut self, event: &abi::handover_event, user_stack: Option<Trace>) {
        let (last, wait) = (Arc::new(Release::new(event, user_stack)), event.wait.since..event.now.at);
        let releases = self.by_lock.entry(event.wait.lock).or_default();
        // Waiters are mostly woken in order, and a later and longer hold hides an earlier one from those that are left.
        let matters =
            |hold: &LongHold| hold.released_ns > wait.start && hold.duration_ns() > last.hold.duration_ns();
        releases.retain(|earlier| matters(&earlier.hold));
        releases.push(last.clone());
        let longest = releases.iter().max_by_key(|release| release.delayed(&wait)).unwrap_or(&last).clone();
        releases.truncate(KEPT);
        let handovers = self.by_waiter.entry(event.wait.tid).or_default();
        handovers.drain(..handovers.len().saturating_sub(KEPT - 1));
        handovers.push(Handover { last, longest });
        forget_quiet(&mut self.by_lock, |release| release.hold.released_ns);
        forget_quiet(&mut self.by_waiter, |handover| handover.last.hold.released_ns);
    }

    /// A wait with retries may have had several long sleeps.
    pub fn of_wait(&self, tid: u32, wait: &Range<u64>) -> Option<Handover> {
        let all = self.by_waiter.get(&tid).filter(|_| tid != 0)?.iter();
        let mut own = all.filter(|handover| wait.contains(&handover.last.hold.released_ns));
        let longest =
            own.clone().map(|handover| &handover.longest).max_by_key(|release| release.delayed(wait))?;
        Some(Handover { longest: longest.clone(), last: own.next_back()?.last.clone() })
    }
}
