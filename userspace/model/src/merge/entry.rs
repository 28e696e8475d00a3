//! For each part of a lock: which entries are equal, how they add up, and how a small one is folded.

use crate::report::WeightedStack;
use crate::sums::{add, add_measured};
use crate::{
    Activity, Blame, Frame, Instance, Loss, Process, Site, Stack, Statement, ThreadWait, Waiter, WaiterId,
};
use std::hash::Hash;
use std::sync::LazyLock;

/// The name of a catch-all caller, holder, member or thread, and the start of a catch-all lock's.
pub const OTHER: &str = "[other]";

/// Whether this lock, member or function stands for many small ones.
pub fn is_catch_all(name: &str) -> bool {
    name.starts_with(OTHER)
}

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
    fn fold(&mut self);
}

impl Entry for Site {
    const CAUSE: Loss = Loss::StacksMerged;

    fn key(&self) -> impl Hash + Eq {
        (&self.stack, self.access)
    }

    fn add(&mut self, other: &Self) {
        self.merge(other);
    }

    fn weight(&self) -> u64 {
        self.wait.total_ns
    }

    fn detail(&self) -> Detail {
        Detail::of(&self.stack)
    }

    fn fold(&mut self) {
        self.stack = folded(&self.stack);
    }
}

impl Entry for WeightedStack {
    const CAUSE: Loss = Loss::HoldersMerged;

    fn key(&self) -> impl Hash + Eq {
        &self.stack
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

    fn fold(&mut self) {
        self.stack = folded(&self.stack);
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

    fn fold(&mut self) {
        (self.stack, self.process) = (folded(&self.stack), None);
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

    fn fold(&mut self) {
        self.name = OTHER.into();
    }
}

impl Entry for Statement {
    const CAUSE: Loss = Loss::StatementsMerged;

    fn key(&self) -> impl Hash + Eq {
        (self.side, &self.text)
    }

    fn add(&mut self, other: &Self) {
        add(&mut self.ns, other.ns);
    }

    fn weight(&self) -> u64 {
        self.ns
    }

    fn detail(&self) -> Detail {
        Detail::unless(is_catch_all(&self.text))
    }

    fn fold(&mut self) {
        self.text = OTHER.into();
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
    fn fold(&mut self) {
        (self.pid, self.waiter) = (0, Waiter::thread(u32::MAX, OTHER));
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

    fn fold(&mut self) {
        if self.detail() != Detail::Full {
            (self.syscall, self.inner_lock) = (None, None);
        }
        self.stack = folded(&self.stack);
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

    fn fold(&mut self) {
        (self.pid, self.name) = (0, OTHER.into());
    }
}
