//! The owners that open waits wait for. They are read as a wait goes on too, because a deadlock often ends in the
//! death of its process, which takes the memory with it.

use super::calls;
use crate::capture::{Capture, Episode, Processes, Trace};
use lockscope_model::WaiterId;
use lockscope_probe::{Row, Single, WaitEnd};
use lockscope_symbols::FutexWait;
use rustc_hash::FxHashMap;

/// A shorter wait is no part of a deadlock.
const LASTING_NS: u64 = 100_000_000;
/// At each walk. Each takes a read of the target's memory.
const MOST_WORDS: usize = 256;
const MOST_KILLED: usize = 65_536;

/// By the waiter, and the start of its wait.
type ByWait = FxHashMap<(WaiterId, u64), WaiterId>;

#[derive(Default)]
pub(super) struct Owners {
    /// What this walk has read, by process and address.
    words: FxHashMap<(u64, u64), Option<WaiterId>>,
    /// From this walk and the two before it, as one may come between a death and the news of it.
    recent: [ByWait; 3],
    killed: ByWait,
}

fn read(pid: u32, wait: &FutexWait) -> Option<WaiterId> {
    let owner = wait.owner?;
    let word = Processes::read_memory(pid, owner.address, 4).try_into().ok()?;
    let own_tid = u32::from_ne_bytes(word) & owner.mask;
    (own_tid != 0).then(|| Processes::visible_tid(pid, own_tid))?.map(WaiterId::thread)
}

impl Owners {
    pub fn notice_wait(&mut self, row: &Row, trace: Option<&Trace>, capture: &mut Capture<'_>) {
        let Some(Single { end: Some(end), started_at, ns: LASTING_NS.., pid, tid, .. }) = row.single else {
            return;
        };
        let key = (WaiterId::thread(tid), started_at);
        match (end, trace) {
            (WaitEnd::Open, Some(trace))
                if self.words.len() < MOST_WORDS
                    && capture.symbols.has_symbols(trace.layout, &trace.addresses) =>
            {
                let wait = calls::classify(row.key.measure, trace, &mut capture.symbols);
                let Some(word) = wait.owner.map(|owner| (row.key.space, owner.address)) else { return };
                let owner = *self.words.entry(word).or_insert_with(|| read(pid, &wait));
                self.recent[0].extend(owner.map(|owner| (key, owner)));
            }
            (WaitEnd::Abandoned, _) if self.killed.len() < MOST_KILLED => {
                self.killed.extend(self.last_seen(key).map(|owner| (key, owner)))
            }
            _ => {}
        }
    }

    fn last_seen(&self, key: (WaiterId, u64)) -> Option<WaiterId> {
        self.recent.iter().find_map(|walk| walk.get(&key)).copied()
    }

    pub fn end_walk(&mut self) {
        self.words.clear();
        self.recent.rotate_right(1);
        self.recent[0].clear();
    }

    pub fn end_interval(&mut self) {
        self.killed.clear();
    }

    pub fn of(&self, episode: &Episode, wait: &FutexWait) -> Option<WaiterId> {
        let at_death = self.killed.get(&(episode.waiter.id, episode.started_at));
        at_death.copied().or_else(|| read(episode.pid, wait))
    }
}
