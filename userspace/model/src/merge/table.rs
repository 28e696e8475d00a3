//! A bounded list in which equal entries add up, and what "equal" means for each part of a lock.

use super::{MAX_ENTRIES, OTHER, add, is_catch_all};
use crate::{
    Activity, Blame, Frame, Instance, Loss, Lost, Process, Site, Stack, ThreadWait, Timing, Waiter, WaiterId,
    add_measured,
};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::cmp::Reverse;
use std::hash::{BuildHasher, Hash};
use std::sync::LazyLock;

/// Most tables are this short, and a scan spares them an index.
const SCANNED: usize = 8;

static OTHER_STACK: LazyLock<Stack> = LazyLock::new(|| Stack::of_functions(&[OTHER]));

/// How much an entry still says. Folding moves it one step down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Detail {
    Full,
    CallerOnly,
    CatchAll,
}

impl Detail {
    fn unless(catch_all: bool) -> Self {
        if catch_all { Self::CatchAll } else { Self::Full }
    }

    pub fn of(stack: &Stack) -> Self {
        match stack.frames() {
            [_, outer] if *outer.function == *OTHER => Self::CallerOnly,
            _ => Self::unless(*stack == *OTHER_STACK),
        }
    }
}

/// A stack keeps its caller as long as it can, so that the totals of callers stay exact.
fn folded(stack: &Stack) -> Stack {
    match stack.caller().filter(|_| Detail::of(stack) == Detail::Full) {
        Some(caller) => {
            let caller =
                Frame { function: caller.function.clone(), kernel: caller.kernel, ..Frame::default() };
            Stack::new(vec![caller, Frame::named(OTHER)], Some(0))
        }
        None => OTHER_STACK.clone(),
    }
}

pub(super) trait Entry: Clone {
    /// What folded entries count as.
    const CAUSE: Loss;
    fn key(&self) -> impl Hash + Eq;
    fn add(&mut self, other: &Self);
    fn weight(&self) -> u64;
    fn detail(&self) -> Detail;
    fn folded(self) -> Self;
}

#[derive(Clone, Debug)]
pub(super) struct Table<T> {
    entries: Vec<T>,
    /// The hash of a key to its entry, for entries past `SCANNED`. A collision takes the next hash.
    index: FxHashMap<u64, usize>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), index: FxHashMap::default() }
    }
}

impl<T: Entry> Table<T> {
    pub fn entries(&self) -> &[T] {
        &self.entries
    }

    /// Keys must stay as they are.
    pub fn entries_mut(&mut self) -> &mut [T] {
        &mut self.entries
    }

    pub fn into_entries(self) -> Vec<T> {
        self.entries
    }

    pub fn add_all(&mut self, entries: &[T]) {
        entries.iter().for_each(|entry| self.add(entry));
    }

    pub fn add(&mut self, entry: &T) {
        if let Some(at) = self.entries.iter().take(SCANNED).position(|known| known.key() == entry.key()) {
            return self.entries[at].add(entry);
        }
        if self.entries.len() >= SCANNED {
            let mut hash = FxBuildHasher.hash_one(entry.key());
            while let Some(&at) = self.index.get(&hash) {
                if self.entries[at].key() == entry.key() {
                    return self.entries[at].add(entry);
                }
                hash = hash.wrapping_add(1);
            }
            self.index.insert(hash, self.entries.len());
        }
        self.entries.push(entry.clone());
    }

    /// If longer than `above`, keeps the `MAX_ENTRIES` largest at each level of detail. Gives the
    /// weight that lost its full detail.
    pub fn limit(&mut self, above: usize, lost: &mut Lost) -> u64 {
        if self.entries.len() <= above {
            return 0;
        }
        let (count, weight) = self.fold(Detail::Full);
        self.fold(Detail::CallerOnly);
        lost.count(T::CAUSE, count);
        weight
    }

    /// Gives the number and the weight of the entries that were folded.
    fn fold(&mut self, detail: Detail) -> (u64, u64) {
        let mut entries = std::mem::take(self).entries;
        entries.sort_by_key(|entry| (entry.detail() != detail, Reverse(entry.weight())));
        let (mut count, mut weight) = (0, 0);
        for (rank, mut entry) in entries.into_iter().enumerate() {
            if rank >= MAX_ENTRIES && entry.detail() == detail {
                count += 1;
                add(&mut weight, entry.weight());
                entry = entry.folded();
            }
            self.add(&entry);
        }
        (count, weight)
    }
}

impl Entry for Site {
    const CAUSE: Loss = Loss::StacksMerged;

    fn key(&self) -> impl Hash + Eq {
        (&self.stack, self.access)
    }

    fn add(&mut self, other: &Self) {
        self.wait.merge(&other.wait);
        self.phases.spinning_ns = add_measured(self.phases.spinning_ns, other.phases.spinning_ns);
        self.phases.asleep_ns = add_measured(self.phases.asleep_ns, other.phases.asleep_ns);
        self.phases.runnable_ns = add_measured(self.phases.runnable_ns, other.phases.runnable_ns);
        Timing::merge_measured(&mut self.hold, other.hold.as_ref());
        self.failed_trylocks = add_measured(self.failed_trylocks, other.failed_trylocks);
        self.calls_without_sleep = add_measured(self.calls_without_sleep, other.calls_without_sleep);
    }

    fn weight(&self) -> u64 {
        self.wait.total_ns
    }

    fn detail(&self) -> Detail {
        Detail::of(&self.stack)
    }

    fn folded(self) -> Self {
        Self { stack: folded(&self.stack), ..self }
    }
}

impl Entry for Blame {
    const CAUSE: Loss = Loss::HoldersMerged;

    fn key(&self) -> impl Hash + Eq {
        (&self.stack, &self.process, self.source)
    }

    fn add(&mut self, other: &Self) {
        add(&mut self.blamed_ns, other.blamed_ns);
    }

    fn weight(&self) -> u64 {
        self.blamed_ns
    }

    fn detail(&self) -> Detail {
        Detail::of(&self.stack)
    }

    fn folded(self) -> Self {
        Self { stack: folded(&self.stack), process: None, ..self }
    }
}

impl Entry for Instance {
    const CAUSE: Loss = Loss::MembersMerged;

    fn key(&self) -> impl Hash + Eq {
        &self.name
    }

    fn add(&mut self, other: &Self) {
        self.wait.merge(&other.wait);
        self.held_ns = add_measured(self.held_ns, other.held_ns);
    }

    fn weight(&self) -> u64 {
        self.wait.total_ns
    }

    fn detail(&self) -> Detail {
        Detail::unless(is_catch_all(&self.name))
    }

    fn folded(self) -> Self {
        Self { name: OTHER.into(), ..self }
    }
}

impl Entry for ThreadWait {
    const CAUSE: Loss = Loss::ThreadsMerged;

    fn key(&self) -> impl Hash + Eq {
        (self.pid, self.waiter.id)
    }

    fn add(&mut self, other: &Self) {
        add(&mut self.count, other.count);
        add(&mut self.total_ns, other.total_ns);
        // A thread often names itself only after it has started.
        if self.waiter.name != other.waiter.name {
            self.waiter.name = other.waiter.name.clone();
        }
    }

    fn weight(&self) -> u64 {
        self.total_ns
    }

    fn detail(&self) -> Detail {
        Detail::unless(self.waiter.id == WaiterId::thread(u32::MAX))
    }

    /// No thread has this id, whereas 0 stands for those outside the profiler's PID namespace.
    fn folded(self) -> Self {
        Self { pid: 0, waiter: Waiter::thread(u32::MAX, OTHER), ..self }
    }
}

impl Entry for Activity {
    const CAUSE: Loss = Loss::ActivitiesMerged;

    fn key(&self) -> impl Hash + Eq {
        (&self.stack, self.state, &self.syscall, self.inner_lock)
    }

    fn add(&mut self, other: &Self) {
        add(&mut self.ns, other.ns);
    }

    fn weight(&self) -> u64 {
        self.ns
    }

    fn detail(&self) -> Detail {
        Detail::of(&self.stack)
    }

    fn folded(self) -> Self {
        if self.detail() == Detail::Full {
            return Self { stack: folded(&self.stack), ..self };
        }
        Self { stack: OTHER_STACK.clone(), syscall: None, inner_lock: None, ..self }
    }
}

impl Entry for Process {
    const CAUSE: Loss = Loss::ProcessesMerged;

    fn key(&self) -> impl Hash + Eq {
        self
    }

    fn add(&mut self, _: &Self) {}

    fn weight(&self) -> u64 {
        0
    }

    fn detail(&self) -> Detail {
        Detail::unless(self.pid == 0 && is_catch_all(&self.name))
    }

    fn folded(self) -> Self {
        Self { pid: 0, name: OTHER.into() }
    }
}
