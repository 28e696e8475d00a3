//! Waits on their threads' tracks, and the arrows that end them.

use super::event::Event;
use super::{Export, Shown};
use lockscope_model::{OpenWait, SingleWait, overlap_ns};
use std::collections::BTreeMap;

impl Shown<'_> {
    /// A recording of version 1 names only the lock's processes.
    fn pid_of(&self, wait: &SingleWait) -> Option<u32> {
        wait.pid.or(match &self.lock.processes[..] {
            [only] => Some(only.pid),
            _ => None,
        })
    }
}

impl Export {
    pub(super) fn add_waits(&mut self, shown: &Shown) {
        for wait in &shown.waits {
            let event = Event::new("wait", &format!("wait for {}", shown.lock.label))
                .of_lock(shown.lock)
                .number("before_range_ns", Some(self.before_range_ns(wait)).filter(|&ns| ns > 0))
                .text("caller", wait.stack.caller().map(|_| wait.stack.caller_place()))
                .text("held_by", wait.chief_hold().map(|hold| hold.name(wait.pid)))
                .stack("stack", Some(&wait.stack), &mut self.frames)
                .stack("holder_stack", wait.holder_stack.as_ref(), &mut self.frames);
            let track = self.threads.track(&mut self.tracks, shown.pid_of(wait), &wait.waiter);
            self.tracks.slice(track, wait.span(), event);
        }
    }

    /// Without these, a deadlock would be an empty track.
    pub(super) fn add_open_waits(&mut self, shown: &Shown, threshold_ns: u64) {
        for open in shown.lock.open.iter().filter(|open| !open.killed && open.waited_ns >= threshold_ns) {
            let OpenWait { pid, waiter, waited_ns, .. } = open;
            let span = self.range.end.saturating_sub(*waited_ns)..self.range.end;
            // The worst waits may include one that never ended.
            let is_same = |wait: &&SingleWait| {
                wait.waiter.id == waiter.id && overlap_ns(&wait.span(), &span) > waited_ns / 2
            };
            if shown.waits.iter().any(is_same) {
                continue;
            }
            let event = Event::new("open_wait", &format!("unfinished wait for {}", shown.lock.label))
                .of_lock(shown.lock)
                .flag("began_before_trace", open.began_before_trace)
                .text("held_by", open.owner.map(|owner| owner.to_string()))
                .stack("stack", Some(&open.stack), &mut self.frames);
            let track = self.threads.track(&mut self.tracks, Some(*pid), waiter);
            self.tracks.slice(track, span, event);
        }
    }

    /// An arrow joins two instants, since Perfetto would draw it to the start of a wait's slice.
    pub(super) fn add_wake_ups(&mut self, shown: &Shown) {
        let Shown { lock, waits } = shown;
        let mut releases = BTreeMap::new();
        for (wait, wake_up) in waits.iter().filter_map(|wait| Some((wait, wait.wake_up.as_ref()?))) {
            self.last_arrow += 1;
            let waker = self.threads.track(&mut self.tracks, Some(wake_up.process.pid), &wake_up.waker);
            let release = releases
                .entry((waker, wake_up.at_ns))
                .or_insert_with(|| Event::new("release", &format!("release {}", lock.label)).of_lock(lock));
            release.0.flow_ids.push(self.last_arrow);

            let mut woken = Event::new("wake_up", &format!("woken for {}", lock.label)).of_lock(lock);
            woken.0.terminating_flow_ids.push(self.last_arrow);
            let waiter = self.threads.track(&mut self.tracks, shown.pid_of(wait), &wait.waiter);
            self.tracks.instant(waiter, wake_up.at_ns, woken);
        }
        for ((waker, at_ns), release) in releases {
            self.tracks.instant(waker, at_ns, release);
        }
    }
}
