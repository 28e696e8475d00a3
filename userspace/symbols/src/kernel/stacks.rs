//! Kernel stacks: their frames, their caller, and what they reveal about the lock.

use super::kallsyms::Kallsyms;
use crate::cache::Cache;
use crate::names::{plain, without_suffix};
use crate::wrappers::Wrappers;
use lockscope_model::pattern::matches;
use lockscope_model::{Access, Frame, LockKind, Stack, Text};
use std::sync::Arc;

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
const SCHEDULER: [&str; 17] = [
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
    "folio_wait_bit*",
    "folio_lock*",
    "*_entry_wait_on_locked",
    "wake_page_function",
    "folio_wake_bit",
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
const HAS_WAIT_LOCK: [(&str, &str); 10] = [
    ("mutex_*", "mutex"),
    ("rwsem_*", "rw_semaphore"),
    ("up_read", "rw_semaphore"),
    ("up_write", "rw_semaphore"),
    ("rt_mutex_*", "rt_mutex"),
    ("rtlock_*", "rt_mutex"),
    ("rt_spin_*", "rt_mutex"),
    ("rt_read_*", "rt_mutex"),
    ("rt_write_*", "rt_mutex"),
    ("rwbase_*", "rt_mutex"),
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

/// What one return address says, whatever stack it is in.
struct Call {
    address: u64,
    frame: Frame,
    /// As the patterns have it.
    name: String,
    is_dispatch: bool,
    is_tracing: bool,
    is_scheduler: bool,
    is_wrapper: bool,
    is_in_zfs: bool,
    wait_lock_of: Option<&'static str>,
}

pub struct StackNamer {
    wrappers: Wrappers,
    kernel_wrappers: Vec<&'static str>,
    /// Interrupts make ever new stacks out of the same few calls.
    calls: Cache<u64, Arc<Call>, 4096>,
}

impl StackNamer {
    pub fn new(wrappers: Wrappers) -> Self {
        let lines = include_str!("../../data/kernel-wrappers.txt").lines();
        Self {
            wrappers,
            kernel_wrappers: lines.filter(|line| !line.is_empty() && !line.starts_with('#')).collect(),
            calls: Cache::default(),
        }
    }

    /// For when the symbols change.
    pub fn forget_calls(&mut self) {
        self.calls = Cache::default();
    }

    pub fn name(&mut self, symbols: &Kallsyms, return_addresses: &[u64]) -> KernelStack {
        let mut calls: Vec<_> = return_addresses.iter().map(|&address| self.call(symbols, address)).collect();
        let call_from_zfs = call_from_zfs(&calls);
        calls.drain(..tracing_depth(&calls));
        calls.retain(|call| !call.frame.function.starts_with("bpf_trampoline_"));

        // The scheduler is a wrapper only at the top; below a spinlock, it is what takes the run queue's lock.
        let in_scheduler = calls.iter().take_while(|call| call.is_scheduler).count();
        let wrapped = in_scheduler + calls[in_scheduler..].iter().take_while(|call| call.is_wrapper).count();
        let wrappers = &calls[..wrapped];

        let has_family = |family: &&str| wrappers.iter().any(|call| call.name.starts_with(family));
        let site = calls.get(wrapped).map(|call| CallSite {
            function: call.frame.function.clone(),
            offset: call.frame.function_offset.unwrap_or(0),
            family: FAMILIES.into_iter().find(has_family),
        });
        let built_on_rt_mutex = BUILT_ON_RT_MUTEX
            .iter()
            .find(|(pattern, ..)| {
                symbols.is_preempt_rt() && wrappers.iter().any(|call| matches(pattern, &call.name))
            })
            .map(|&(_, kind, access)| (kind, access));
        let wait_lock_of = wrappers.iter().find_map(|call| call.wait_lock_of);
        let stack = Stack::new(calls.iter().map(|call| call.frame.clone()).collect(), Some(wrapped));
        KernelStack { stack, site, built_on_rt_mutex, wait_lock_of, call_from_zfs }
    }

    fn call(&mut self, symbols: &Kallsyms, address: u64) -> Arc<Call> {
        self.calls.get_or_insert_with(address, || {
            // A call that never returns may be the last instruction of its function.
            let symbol = symbols.function(address.wrapping_sub(1));
            let frame = Frame {
                function: symbol.map_or("[kernel]", |symbol| without_suffix(symbol.name)).into(),
                function_offset: symbol.map(|symbol| address - symbol.address),
                kernel: true,
                ..Frame::default()
            };
            let name = plain(&frame.function);
            let outer = HAS_WAIT_LOCK.iter().find(|(pattern, _)| matches(pattern, &name));
            Arc::new(Call {
                address,
                frame,
                is_dispatch: any(&DISPATCH, &name),
                is_tracing: any(&TRACING, &name),
                is_scheduler: any(&SCHEDULER, &name),
                is_wrapper: any(&self.kernel_wrappers, &name) || self.wrappers.contains(&name),
                is_in_zfs: matches!(symbol.and_then(|symbol| symbol.module), Some("zfs" | "spl")),
                wait_lock_of: outer.map(|&(_, outer)| outer),
                name,
            })
        })
    }
}

/// BPF programs may have no symbols, but the dispatch below them has. A trampoline further out is that of
/// a lock function which is timed, and has the frames that matter inside it.
fn tracing_depth(calls: &[Arc<Call>]) -> usize {
    let top = || calls.iter().take(TRACING_DEPTH);
    let last = top().position(|call| call.is_dispatch).or_else(|| top().rposition(|call| call.is_tracing));
    last.map_or(0, |at| at + calls[at..].iter().take_while(|call| call.is_tracing).count())
}

fn call_from_zfs(calls: &[Arc<Call>]) -> Option<u64> {
    let caller = calls.get(calls.iter().position(|call| &*call.frame.function == "_raw_spin_lock")? + 1)?;
    caller.is_in_zfs.then_some(caller.address)
}

fn any(patterns: &[&str], name: &str) -> bool {
    patterns.iter().any(|pattern| matches(pattern, name))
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
    fn an_address_is_named_anew_once_another_module_has_taken_it() {
        let mut namer = StackNamer::new(Wrappers::new(&[]));
        for function in ["cache_read", "ledger_post"] {
            let symbols = Kallsyms::parse(format!("ffffffffc0001000 t {function}\t[module]\n"), "");
            assert_eq!(namer.name(&symbols, &[0xffff_ffff_c000_1008]).stack.caller_name(), function);
            namer.forget_calls();
        }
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
