//! Finds the holder behind each long wait, from the releases that woke the long waiters of its lock.

mod conduct;
#[cfg(test)]
mod tests;

use super::Trace;
use crate::system_calls;
use lockscope_model::{Conduct, LongHold, Process, Text, Waiter, WaiterId, WakeUp, overlap_ns};
use lockscope_probe::{abi, text};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::Arc;

/// For one lock, and for one thread.
const KEPT: usize = 8;
/// Past this many locks or threads, the half that has been quiet for longest is forgotten.
const MAX_KEYS: usize = 8192;
/// Most queues that move wake their next waiter sooner than this.
const SURE_SILENCE_NS: u64 = 5_000_000;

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
    by_waiter: FxHashMap<WaiterId, Vec<Handover>>,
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

/// Whether no release went unseen in the hold that this one seems to end. If one did, the holder has itself just come
/// out of the queue, from a sleep that went unseen too.
fn is_sure(event: &abi::handover_event) -> bool {
    let (from, to) = (event.previous_at.max(event.wait.since), event.now.at);
    let length = to.saturating_sub(from);
    let silence = to.saturating_sub(event.wait.followed_since);
    let has_not_slept_since =
        |it: &abi::checkpoint| (1..from + length / 2).contains(&it.at) && it.sleeps == event.now.sleeps;
    let past = Some(&event.past).filter(|_| event.in_target != 0);
    silence >= length.min(SURE_SILENCE_NS).max(length / 3)
        || event.on_cpu_ns >= length / 2
        || past.is_some_and(|past| past.found_at > from || past.slots.iter().any(has_not_slept_since))
}

impl Release {
    fn new(event: &abi::handover_event, user_stack: Option<Trace>) -> Self {
        let previous_at = if is_sure(event) { event.previous_at } else { event.now.at };
        let span = previous_at.max(event.wait.since).min(event.now.at)..event.now.at;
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
            statements: None,
        };
        let hold = match event.wait.releasing_goroutine {
            0 => hold,
            // Its thread may have run any number of others meanwhile.
            number => LongHold {
                holder: Waiter {
                    id: WaiterId::goroutine(event.pid, number.into()),
                    name: hold.process.name.clone(),
                },
                in_target: true,
                conduct: Conduct::default(),
                ..hold
            },
        };
        Self { hold, user_stack, previous_at }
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
        let waiter = WaiterId { number: event.wait.tid.into(), ..last.hold.holder.id };
        let handovers = self.by_waiter.entry(waiter).or_default();
        handovers.drain(..handovers.len().saturating_sub(KEPT - 1));
        handovers.push(Handover { last, longest });
        forget_quiet(&mut self.by_lock, |release| release.hold.released_ns);
        forget_quiet(&mut self.by_waiter, |handover| handover.last.hold.released_ns);
    }

    /// A wait with retries may have had several long sleeps.
    pub fn of_wait(&self, waiter: WaiterId, wait: &Range<u64>) -> Option<Handover> {
        let all = self.by_waiter.get(&waiter).filter(|_| waiter.number != 0)?.iter();
        let mut own = all.filter(|handover| wait.contains(&handover.last.hold.released_ns));
        let longest =
            own.clone().map(|handover| &handover.longest).max_by_key(|release| release.delayed(wait))?;
        Some(Handover { longest: longest.clone(), last: own.next_back()?.last.clone() })
    }
}
