//! Kernel stacks: their frames, their caller, and what they reveal about the lock.

use super::kallsyms::Kallsyms;
use crate::Wrappers;
use crate::names::{plain, without_suffix};
use lockscope_model::pattern::matches;
use lockscope_model::{Access, Frame, LockKind, Stack, Text};

/// What lies between a tracepoint and a BPF program.
const TRACING: [&str; 7] = [
    "bpf_prog_*",
    "bpf_trace_*",
    "bpf_trampoline_*",
    "bpf_get_stack*",
    "traceiter_*",
    "trace_*",
    "do_trace_*",
];

const TRACING_DEPTH: usize = 5;

/// The way from a lock function into the scheduler, to sleep or to wake a waiter.
const SCHEDULER: [&str; 12] = [
    "schedule*",
    "io_schedule*",
    "try_to_wake_up",
    "wake_up*",
    "*_wake_function",
    "swake_up*",
    "rcuwait_wake_up",
    "rt_mutex_wake_up_q",
    "ttwu_*",
    "preempt_schedule*",
    "locks_wake_up_blocks",
    "locks_delete_lock_ctx",
];

/// On `PREEMPT_RT` these are all built from an rtmutex, and the tracepoints call them one.
const BUILT_ON_RT_MUTEX: [(&str, LockKind, Access); 7] = [
    ("rt_spin_*", LockKind::Spinlock, Access::Exclusive),
    ("rt_read_*", LockKind::Rwlock, Access::Read),
    ("rt_write_*", LockKind::Rwlock, Access::Write),
    ("down_read*", LockKind::Rwsem, Access::Read),
    ("down_write*", LockKind::Rwsem, Access::Write),
    ("mutex_*", LockKind::Mutex, Access::Exclusive),
    ("ww_mutex_*", LockKind::Mutex, Access::Exclusive),
];

/// Sleeping locks guard their queue of waiters with a spinlock of their own.
const HAS_WAIT_LOCK: [(&str, &str); 6] = [
    ("mutex_*", "mutex"),
    ("rwsem_*", "rw_semaphore"),
    ("up_read", "rw_semaphore"),
    ("up_write", "rw_semaphore"),
    ("rt_mutex_*", "rt_mutex"),
    ("rtlock_*", "rt_mutex"),
];

/// Wrappers that say more about a lock than its type does.
const FAMILIES: [&str; 5] = ["multilist", "aggsum", "rrw", "rrm", "zfs_rangelock"];

/// A timeout or a signal wakes a waiter from one of these, on behalf of no holder.
const INTERRUPTIONS: [&str; 8] = [
    "call_timer_fn",
    "process_timeout",
    "hrtimer_wakeup",
    "hrtimer_run_queues",
    "signal_wake_up*",
    "complete_signal",
    "zap_other_threads",
    "zap_process",
];

pub fn is_interruption(waker: &Stack) -> bool {
    any(&INTERRUPTIONS, waker.caller_name().trim_start_matches('_'))
}

/// The call that takes a lock: the first frame above the wrappers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallSite {
    pub function: Text,
    pub offset: u64,
    pub family: Option<&'static str>,
}

#[derive(Clone, Debug, Default)]
pub struct KernelStack {
    pub stack: Stack,
    pub(super) site: Option<CallSite>,
    /// What an rtmutex at the top of this stack stands for.
    pub built_on_rt_mutex: Option<(LockKind, Access)>,
    /// The structure whose `wait_lock` a spinlock at the top of this stack is.
    pub(super) wait_lock_of: Option<&'static str>,
}

pub struct StackNamer {
    wrappers: Wrappers,
    kernel_wrappers: Vec<&'static str>,
}

impl StackNamer {
    pub fn new(wrappers: Wrappers) -> Self {
        let lines = include_str!("../../data/kernel-wrappers.txt").lines();
        Self {
            wrappers,
            kernel_wrappers: lines.filter(|line| !line.is_empty() && !line.starts_with('#')).collect(),
        }
    }

    pub fn name(&self, symbols: &Kallsyms, return_addresses: &[u64]) -> KernelStack {
        let mut frames: Vec<_> = return_addresses.iter().map(|&address| frame_at(symbols, address)).collect();
        // BPF programs may have no symbols, but the dispatch below them has.
        let last_tracing =
            frames.iter().take(TRACING_DEPTH).rposition(|frame| any(&TRACING, &plain(&frame.function)));
        frames.drain(..last_tracing.map_or(0, |last| last + 1));
        frames.retain(|frame| !frame.function.starts_with("bpf_trampoline_"));

        let names: Vec<_> = frames.iter().map(|frame| plain(&frame.function)).collect();
        // The scheduler is a wrapper only at the top; below a spinlock, it is what takes the run queue's lock.
        let in_scheduler = names.iter().take_while(|name| any(&SCHEDULER, name)).count();
        let wrapped =
            in_scheduler + names[in_scheduler..].iter().take_while(|name| self.is_wrapper(name)).count();
        let wrappers = &names[..wrapped];

        let has_family = |family: &&str| wrappers.iter().any(|name| name.starts_with(family));
        let site = frames.get(wrapped).map(|frame| CallSite {
            function: frame.function.clone(),
            offset: frame.function_offset.unwrap_or(0),
            family: FAMILIES.into_iter().find(has_family),
        });
        let built_on_rt_mutex = wrappers.iter().find_map(|name| {
            let known = BUILT_ON_RT_MUTEX.iter().find(|(pattern, ..)| matches(pattern, name));
            known.map(|&(_, kind, access)| (kind, access))
        });
        let wait_lock_of = wrappers.iter().find_map(|name| {
            HAS_WAIT_LOCK.iter().find(|(pattern, _)| matches(pattern, name)).map(|&(_, outer)| outer)
        });
        KernelStack { stack: Stack::new(frames, Some(wrapped)), site, built_on_rt_mutex, wait_lock_of }
    }

    fn is_wrapper(&self, name: &str) -> bool {
        any(&self.kernel_wrappers, name) || self.wrappers.contains(name)
    }
}

fn any(patterns: &[&str], name: &str) -> bool {
    patterns.iter().any(|pattern| matches(pattern, name))
}

fn frame_at(symbols: &Kallsyms, return_address: u64) -> Frame {
    // A call that never returns may be the last instruction of its function.
    let symbol = symbols.function(return_address.wrapping_sub(1));
    Frame {
        function: symbol.map_or("[kernel]", |symbol| without_suffix(symbol.name)).into(),
        function_offset: symbol.map(|symbol| return_address - symbol.address),
        kernel: true,
        ..Frame::default()
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub fn stack_of(functions: &str) -> KernelStack {
        let start = |index: usize| 0xffff_ffff_8100_0000 + 0x100 * index as u64;
        let lines = functions.split(' ').enumerate().map(|(at, name)| format!("{:x} T {name}\n", start(at)));
        let addresses: Vec<_> = (0..functions.split(' ').count()).map(|index| start(index) + 8).collect();
        StackNamer::new(Wrappers::new(&[])).name(&Kallsyms::parse(lines.collect(), ""), &addresses)
    }

    #[test]
    fn the_caller_is_above_the_tracing_and_the_wrappers() {
        for (functions, caller) in [
            ("bpf_trace_run2 __bpf_trace_contention_begin __mutex_lock.constprop.0 pipe_write", "pipe_write"),
            ("__mutex_lock multilist_insert remove_reference.isra.0 arc_read", "remove_reference"),
            ("bpf_trace_run1 try_to_wake_up wake_up_q rwsem_wake up_read m_stop seq_read", "m_stop"),
            (
                "__pv_queued_spin_lock_slowpath _raw_spin_lock raw_spin_rq_lock_nested try_to_wake_up",
                "try_to_wake_up",
            ),
            ("__schedule schedule cv_wait_common __cv_wait zfs_rangelock_enter_impl zfs_write", "zfs_write"),
        ] {
            let stack = stack_of(functions).stack;
            assert_eq!(stack.caller_name(), caller);
            assert!(stack.frames().iter().all(|frame| frame.kernel && !frame.function.contains("bpf_")));
        }
    }

    #[test]
    fn the_stack_tells_what_an_rtmutex_stands_for() {
        let kind = |functions| stack_of(functions).built_on_rt_mutex;
        assert_eq!(
            kind("rtlock_slowlock_locked rt_spin_lock dput"),
            Some((LockKind::Spinlock, Access::Exclusive))
        );
        assert_eq!(
            kind("rt_mutex_slowlock rwbase_write_lock down_write f"),
            Some((LockKind::Rwsem, Access::Write))
        );
        assert_eq!(kind("rt_mutex_slowlock rt_mutex_lock i2c_transfer"), None);
    }
}
