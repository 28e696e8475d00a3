//! The holds behind a lock's long waits, on the holder's track and on the lock's.

use super::event::Event;
use super::tracks::Track;
use super::{Export, Shown};
use itertools::Itertools;
use lockscope_model::{LongHold, SingleWait, Stack};
use std::collections::BTreeMap;

struct Hold<'a> {
    longest_seen: &'a LongHold,
    released_in: Option<&'a Stack>,
    waits: u64,
}

/// Each hold once. Its waiters agree on its release, but may have seen it from different times.
fn distinct<'a>(waits: &[&'a SingleWait]) -> Vec<Hold<'a>> {
    let mut holds = BTreeMap::new();
    for (wait, seen) in waits.iter().filter_map(|wait| Some((wait, wait.hold.as_deref()?))) {
        let key = (seen.released_ns, seen.process.pid, seen.holder.id);
        let hold = holds.entry(key).or_insert(Hold { longest_seen: seen, released_in: None, waits: 0 });
        if seen.from_ns < hold.longest_seen.from_ns {
            hold.longest_seen = seen;
        }
        // Where the lock changed hands, the stack may be that of another holder.
        hold.released_in = hold.released_in.or(wait.chief_hold().and(wait.holder_stack.as_ref()));
        hold.waits += 1;
    }
    holds.into_values().collect_vec()
}

impl Export {
    pub(super) fn add_holds(&mut self, lock_track: Track, Shown { lock, waits }: &Shown) {
        let mut holders = None;
        for Hold { longest_seen: hold, released_in, waits } in distinct(waits) {
            let mut event = |category, name: String| {
                Event::new(category, &name)
                    .of_lock(lock)
                    .text("doing", hold.doing())
                    .number("long_waits", waits)
                    .flag("start_is_estimate", true)
                    .flag("in_target", hold.in_target)
                    .stack("stack", released_in, &mut self.frames)
                    .stack("user_stack", hold.user_stack.as_ref(), &mut self.frames)
            };
            let on_thread = event("hold", format!("hold {}", lock.label));
            let on_lock =
                event("holder", hold.name(lock.processes.iter().exactly_one().ok().map(|it| it.pid)));
            let thread = self.threads.track(&mut self.tracks, Some(hold.process.pid), &hold.holder);
            self.tracks.slice(thread, hold.span(), on_thread);
            let holders = *holders.get_or_insert_with(|| self.tracks.named(Some(lock_track), "held by"));
            self.tracks.slice(holders, hold.span(), on_lock);
        }
    }
}
