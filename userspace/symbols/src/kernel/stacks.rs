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

const DISPATCH: [&str; 2] = ["bpf_trace_*", "bpf_trampoline_*"];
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

/// On `PREEMPT_RT` these are all built from an rtmutex, and the tracepoints call them one. The first
/// match counts. A tail call often leaves only the slow path, which `mutex` and `rt_mutex` share.
const BUILT_ON_RT_MUTEX: [(&str, LockKind, Access); 10] = [
    ("rt_spin_*", LockKind::Spinlock, Access::Exclusive),
    ("rt_read_*", LockKind::Rwlock, Access::Read),
    ("rt_write_*", LockKind::Rwlock, Access::Write),
    ("down_read*", LockKind::Rwsem, Access::Read),
    ("down_write*", LockKind::Rwsem, Access::Write),
    ("rwbase_read_*", LockKind::Rwsem, Access::Read),
    ("rwbase_write_*", LockKind::Rwsem, Access::Write),
    ("rt_mutex_*", LockKind::Mutex, Access::Exclusive),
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
    /// Where `spin_lock` returns to, if OpenZFS itself has called it.
    pub(super) call_from_zfs: Option<u64>,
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
        frames.drain(..tracing_depth(&frames));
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
        let built_on_rt_mutex = BUILT_ON_RT_MUTEX
            .iter()
            .find(|(pattern, ..)| {
                symbols.is_preempt_rt() && wrappers.iter().any(|name| matches(pattern, name))
            })
            .map(|&(_, kind, access)| (kind, access));
        let wait_lock_of = wrappers.iter().find_map(|name| {
            HAS_WAIT_LOCK.iter().find(|(pattern, _)| matches(pattern, name)).map(|&(_, outer)| outer)
        });
        let stack = Stack::new(frames, Some(wrapped));
        let call_from_zfs = call_from_zfs(symbols, return_addresses);
        KernelStack { stack, site, built_on_rt_mutex, wait_lock_of, call_from_zfs }
    }

    fn is_wrapper(&self, name: &str) -> bool {
        any(&self.kernel_wrappers, name) || self.wrappers.contains(name)
    }
}

/// BPF programs may have no symbols, but the dispatch below them has. A trampoline further out is that of
/// a lock function which is timed, and has the frames that matter inside it.
fn tracing_depth(frames: &[Frame]) -> usize {
    let is = |patterns: &[&str], frame: &Frame| any(patterns, &plain(&frame.function));
    let top = || frames.iter().take(TRACING_DEPTH);
    let dispatch = top().position(|frame| is(&DISPATCH, frame));
    let last = dispatch.or_else(|| top().rposition(|frame| is(&TRACING, frame)));
    last.map_or(0, |at| at + frames[at..].iter().take_while(|frame| is(&TRACING, frame)).count())
}

fn call_from_zfs(symbols: &Kallsyms, return_addresses: &[u64]) -> Option<u64> {
    let function = |address: u64| symbols.function(address.wrapping_sub(1));
    let is_spin_lock = |&address: &u64| function(address).is_some_and(|at| at.name == "_raw_spin_lock");
    let call = *return_addresses.get(return_addresses.iter().position(is_spin_lock)? + 1)?;
    matches!(function(call)?.module?, "zfs" | "spl").then_some(call)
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
            (
                "bpf_prog_1 bpf_trampoline_2 _raw_spin_lock rcu_unblock bpf_trampoline_3 mutex_lock f",
                "rcu_unblock",
            ),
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
        for (functions, kind, access) in [
            ("rtlock_slowlock_locked rt_spin_lock dput", LockKind::Spinlock, Access::Exclusive),
            ("rtlock_slowlock rwbase_write_lock rt_write_lock f", LockKind::Rwlock, Access::Write),
            ("__rt_mutex_slowlock_locked rwbase_write_lock f", LockKind::Rwsem, Access::Write),
            ("__rt_mutex_slowlock_locked rt_mutex_slowlock f", LockKind::Mutex, Access::Exclusive),
        ] {
            let on_preempt_rt = stack_of(&format!("{functions} rt_spin_lock"));
            assert_eq!(on_preempt_rt.built_on_rt_mutex, Some((kind, access)), "{functions}");
        }
        assert_eq!(stack_of("rt_mutex_slowlock i2c_transfer").built_on_rt_mutex, None);
    }
}
