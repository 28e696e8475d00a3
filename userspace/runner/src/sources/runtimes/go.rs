//! Go: its locks by the functions that wait, and the goroutines that were waiting before the trace.

use super::language::{Language, Meaning, lock_functions, taker};
use super::process::Process;
use crate::capture::Capture;
use lockscope_model::{Access, Frame, LockKind, Role, Stack};
use lockscope_probe::abi::{self, runtime_metric, runtime_wait, sample_flags};
use lockscope_probe::libbpf::{MapCore, MapFlags};
use lockscope_probe::{Plain, monotonic_ns, pid_of};
use lockscope_symbols::{GoProgram, ProcessMemory};
use rustc_hash::{FxBuildHasher, FxHashSet};
use std::hash::BuildHasher;
use std::ops::Range;
use std::rc::Rc;

/// The starts of their names.
const LOCK_FUNCTIONS: [&str; 14] = [
    "sync.",
    "internal/sync.",
    "internal/poll.runtime_",
    "internal/poll.(*fdMutex).",
    "runtime.sema",
    "runtime.semrelease",
    "runtime.futex",
    "runtime.lock2",
    "runtime.lockWithRank",
    "runtime.unlock2",
    "runtime.unlockWithRank",
    "runtime.sellock",
    "runtime.selunlock",
    "runtime.deferreturn",
];

const STANDARD_PACKAGES: &str = "archive bufio bytes compress container context crypto database encoding errors \
    expvar flag fmt hash html image internal io iter log maps math mime net os path reflect regexp runtime slices \
    sort strconv strings sync syscall testing text time unicode unique vendor weak";

const CHANNEL_FUNCTIONS: [&str; 4] =
    ["runtime.chan", "runtime.select", "runtime.closechan", "runtime.selpark"];

#[derive(Clone)]
pub(super) struct Go {
    pub program: Rc<GoProgram>,
    pub bias: u64,
}

/// `store.Cache` for `example.org/store.(*Cache[...]).Put.func1`, and `main.serve` for `main.serve.func2`.
fn owner_of(function: &str) -> String {
    let plain = function.replace("[...]", "").replace(['(', '*', ')'], "");
    Vec::from_iter(plain.rsplit('/').next().unwrap_or_default().split('.').take(2)).join(".")
}

/// A semaphore lies inside its lock, and only the stack tells which lock that is.
fn meaning_of_semaphore(stack: &Stack) -> Meaning {
    let passes = |name: &str| lock_functions(stack).any(|function| function.contains(name));
    let shared =
        |access, offset| Meaning { access, offset, ..Meaning::lock("sync.RWMutex", LockKind::Rwlock) };
    let reads_file = || taker(stack).is_some_and(|taker| taker.function.ends_with(".readLock"));
    if passes("(*RWMutex).RLock") {
        shared(Access::Read, 12)
    } else if passes("(*RWMutex).Lock") {
        shared(Access::Write, if passes("(*Mutex).") { 4 } else { 8 })
    } else if passes("(*Once).") {
        Meaning { offset: 8, ..Meaning::lock("sync.Once", LockKind::Mutex) }
    } else if passes("(*Mutex).") {
        Meaning { offset: 4, ..Meaning::lock("sync.Mutex", LockKind::Mutex) }
    } else if passes("(*WaitGroup).") {
        Meaning::new("sync.WaitGroup", LockKind::Join, Role::Idle)
    } else if passes("(*fdMutex).") && reads_file() {
        Meaning::idle("poll.fdMutex reader")
    } else if passes("(*fdMutex).") {
        Meaning::lock("poll.fdMutex", LockKind::Mutex)
    } else {
        Meaning::new("semaphore", LockKind::Semaphore, Role::Unclassified)
    }
}

impl Language for Go {
    fn layout(&self) -> abi::runtime {
        let range = |code: &Range<u64>| abi::address_range {
            start: code.start.wrapping_add(self.bias),
            end: code.end.wrapping_add(self.bias),
        };
        let GoProgram { futex, usleep, lock, .. } = &*self.program;
        let go = abi::go_layout { futex: range(futex), usleep: range(usleep), lock: range(lock) };
        abi::runtime { language: abi::language::LANGUAGE_GO.0.into(), go, ..Default::default() }
    }

    fn frames(&self, _: &ProcessMemory, frame: abi::runtime_frame, _: bool) -> Vec<Frame> {
        self.program.frames(frame.code.wrapping_sub(self.bias))
    }

    fn is_lock_code(&self, frame: &Frame) -> bool {
        matches!(&*frame.function, "runtime.lock" | "runtime.unlock")
            || LOCK_FUNCTIONS.iter().any(|start| frame.function.starts_with(start))
    }

    fn is_standard(&self, frame: &Frame) -> bool {
        let path = frame.function.split('/').next().unwrap_or_default();
        let first = if frame.function.contains('/') { path } else { path.split('.').next().unwrap_or(path) };
        STANDARD_PACKAGES.split(' ').any(|package| package == first)
    }

    fn owner(&self, taker: &Frame) -> String {
        let is_channel = CHANNEL_FUNCTIONS.iter().any(|start| taker.function.starts_with(start));
        if is_channel { "runtime.hchan".to_owned() } else { owner_of(&taker.function) }
    }

    fn meaning(&self, sort: runtime_wait, _: &[String], stack: &Stack) -> Meaning {
        match sort {
            runtime_wait::IN_GO_SCHEDULER => Meaning { is_class: false, ..Meaning::idle("Go scheduler") },
            runtime_wait::IN_GO_RUNTIME_LOCK => Meaning::lock("runtime.mutex", LockKind::Mutex),
            _ => meaning_of_semaphore(stack),
        }
    }
}

impl Go {
    /// After the probes are attached. A goroutine that has met one since has an entry, and keeps it.
    pub fn add_parked(&self, space: u64, process: &mut Process, capture: &mut Capture<'_>) {
        let mut stacks = FxHashSet::default();
        for parked in self.program.parked(&ProcessMemory::of(pid_of(space)), self.bias) {
            let stack = FxBuildHasher.hash_one((space, &parked.return_addresses)) << 1;
            if stacks.insert(stack) {
                let frames =
                    parked.return_addresses.iter().map(|&code| abi::runtime_frame { code, position: 0 });
                process.add_stack(stack, &Vec::from_iter(frames), 0, capture);
            }
            let key = abi::row_key {
                space,
                lock: parked.semaphore,
                stack,
                aux: runtime_wait::IN_GO_SEMAPHORE.0,
                metric: runtime_metric::METRIC_GOROUTINE_WAIT.0 as u16,
                ..Default::default()
            };
            let (now, flags) = (monotonic_ns(), sample_flags::SAMPLE_BEGAN_BEFORE_TRACE.0);
            let goroutine = abi::goroutine {
                as_thread: abi::thread { space, tid: parked.number as u32, own_tid: 0, ..Default::default() },
                wait: abi::timed_wait {
                    reported_until: now,
                    started_at: now,
                    key,
                    share: 1,
                    flags,
                    ..Default::default()
                },
            };
            let (maps, key) =
                (&capture.probes.skeleton.maps, abi::goroutine_key { space, address: parked.address });
            let process = abi::go_process { alive_until: now, visit: 0 };
            let _ = maps.go_processes.update(space.bytes(), process.bytes(), MapFlags::NO_EXIST);
            let _ = maps.goroutines.update(key.bytes(), goroutine.bytes(), MapFlags::NO_EXIST);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_belongs_to_the_receiver_or_to_the_outer_function() {
        let functions =
            ["example.org/a.b/store.(*Cache[...]).Put.func1", "main.serve.func2", "main.Store.Get"];
        assert_eq!(functions.map(owner_of), ["store.Cache", "main.serve", "main.Store"]);
    }

    #[test]
    fn each_semaphore_of_a_lock_leads_to_its_start() {
        let meaning = |functions: &str| {
            let frames: Vec<_> = functions.split(' ').map(Frame::named).collect();
            let taker = frames.iter().position(|frame| frame.function.starts_with("main."));
            let Meaning { name, access, offset, .. } = meaning_of_semaphore(&Stack::new(frames, taker));
            format!("{name} {access} {offset}")
        };
        assert_eq!(meaning("sync.(*RWMutex).RLock main.f"), "sync.RWMutex read 12");
        assert_eq!(meaning("sync.(*RWMutex).Lock main.f"), "sync.RWMutex write 8");
        assert_eq!(meaning("sync.(*Mutex).Lock sync.(*RWMutex).Lock main.f"), "sync.RWMutex write 4");
        assert_eq!(meaning("sync.(*Mutex).Lock main.f sync.(*Once).doSlow main.g"), "sync.Mutex exclusive 4");
    }
}
