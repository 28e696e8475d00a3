//! The loaded programs: attaching, steering and draining what all sources share.

use crate::code_marks::{self, Marked};
use crate::ring::Ring;
use crate::skeleton::LockscopeSkel;
use crate::{
    Config, Error, Event, NewProgram, Newcomers, Plain, Row, Scope, Storage, Unloaded, abi, load, rows,
};
use libbpf_rs::skel::Skel;
use libbpf_rs::{Iter, Link, MapCore, MapFlags, MapHandle, ProgramMut, libbpf_sys};
use std::collections::HashMap;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Walk {
    /// Finds the target's threads, and those already blocked.
    First,
    Periodic,
    /// Finds the stalls that windows would miss.
    Look,
    /// Also reports waits that ended a moment ago.
    Last,
}

/// Attaches, in this order, those of the programs that were loaded. They run until their links are dropped.
pub fn attach(programs: &[&ProgramMut<'_>]) -> Result<Vec<Link>, Error> {
    let links = programs.iter().filter(|program| program.autoload()).map(|program| program.attach());
    links.collect::<Result<_, _>>().map_err(Error::of_loading)
}

pub struct Probes<'a> {
    links: Vec<Link>,
    walker: Link,
    ring: Ring,
    marked_code: Vec<Marked>,
    /// The totals as they were last taken.
    counts: HashMap<u32, u64>,
    recursion_misses: u64,
    pub skeleton: LockscopeSkel<'a>,
}

impl<'a> Probes<'a> {
    /// `choose` picks the optional programs, and sets their constants. Nothing is attached yet.
    pub fn load<T>(
        storage: &'a mut Storage,
        config: &Config,
        choose: impl FnOnce(&mut Unloaded<'_>) -> T,
    ) -> Result<(Self, T), Error> {
        let (skeleton, chosen) = load::load(storage, config, choose)?;
        let probes = Self {
            links: Vec::new(),
            walker: skeleton.progs.walk_tasks.attach().map_err(Error::of_loading)?,
            ring: Ring::new(&skeleton.maps.events).map_err(Error::of_loading)?,
            marked_code: Vec::new(),
            counts: HashMap::new(),
            recursion_misses: 0,
            skeleton,
        };
        Ok((probes, chosen))
    }

    /// The programs' variables. A running program sees each aligned word change whole.
    pub fn globals(&mut self) -> &mut abi::bss {
        self.skeleton.maps.bss_data.as_deref_mut().expect("a loaded object has its variables mapped")
    }

    /// After [`Self::detach`], the scope may differ only in its launcher.
    pub fn follow_threads(&mut self, scope: Scope) -> Result<(), Error> {
        let on = &self.skeleton.progs;
        // Exits first and forks last, so that no thread is adopted before all that follows it can be seen.
        self.links =
            attach(&[&on.on_exit, &on.on_waking, &on.on_switch, &on.on_mapping, &on.on_exec, &on.on_fork])?;
        if let Scope::Launched { launcher_tid } = scope {
            self.globals().control.launcher_tid = launcher_tid;
        }
        Ok(())
    }

    /// Whatever the launching thread forks from now on is not the target.
    pub fn command_launched(&mut self) {
        self.globals().control.launcher_tid = 0;
    }

    /// The programs stay loaded, and no longer run.
    pub fn detach(&mut self) {
        self.links.clear();
    }

    /// Marks our programs, and these functions of the kernel, as BPF, in place of all earlier marks. False if
    /// the kernel hides its addresses. Then no kernel stack may be taken: BPF's locks could pass for the target's.
    pub fn mark_bpf_code(&mut self, bpf_functions: Vec<Range<u64>>) -> bool {
        self.marked_code = code_marks::bpf_code(self.skeleton.object(), bpf_functions).unwrap_or_default();
        !self.marked_code.is_empty() && self.mark_code([])
    }

    /// A kernel stack through these functions gets their mark. False if some did not fit.
    pub fn mark_code(&mut self, more: impl IntoIterator<Item = Marked>) -> bool {
        self.marked_code.extend(more);
        let marked = self.marked_code.clone();
        code_marks::fill_table(&mut self.globals().code_ranges, &marked)
    }

    /// Readable when an event is urgent, or the ring is filling.
    pub fn readiness(&self) -> BorrowedFd<'_> {
        self.ring.readiness()
    }

    pub fn newcomers(&self) -> Result<Newcomers, Error> {
        MapHandle::try_from(&self.skeleton.maps.newcomers)
            .map(Newcomers)
            .map_err(Error::failed("share a BPF map"))
    }

    /// Empty when the ring is.
    pub fn next_events(&self) -> Result<Vec<Event>, Error> {
        self.ring.next_batch()
    }

    /// For [`Self::walk_tasks`], and for the sources' own walks.
    pub fn prepare_walk(&mut self, walk: Walk) {
        use abi::walk_purpose as purpose;
        self.globals().control.walk = match walk {
            Walk::First => purpose::WALK_FIRST.0,
            Walk::Periodic => purpose::WALK_BEFORE_DRAIN.0,
            Walk::Look => purpose::WALK_TO_LOOK.0,
            Walk::Last => purpose::WALK_LAST.0,
        };
    }

    pub fn walk_tasks(&mut self) -> Result<(), Error> {
        let mut tasks = Iter::new(&self.walker).map_err(Error::failed("walk the tasks"))?;
        std::io::copy(&mut tasks, &mut std::io::sink()).map_err(Error::failed("walk the tasks"))?;
        Ok(())
    }

    /// Makes the programs fill the other tables. The retired ones are still for a running program to finish.
    pub fn retire_tables(&mut self) {
        self.globals().control.epoch ^= 1;
    }

    /// Waits for the programs that are running now, which takes an RCU grace period.
    pub fn wait_for_programs() {
        // SAFETY: the call takes no pointer.
        if unsafe { libc::syscall(libc::SYS_membarrier, libc::MEMBARRIER_CMD_GLOBAL, 0, 0) } != 0 {
            // Refused under nohz_full and by some sandboxes. A program runs for microseconds.
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    pub fn take_retired_rows(&mut self) -> Result<Vec<Row>, Error> {
        let epoch = self.globals().control.epoch;
        let maps = &self.skeleton.maps;
        let (timings, sums) = match epoch & 1 {
            1 => (&maps.timings_even, &maps.sums_even),
            _ => (&maps.timings_odd, &maps.sums_odd),
        };
        let mut taken = Vec::new();
        rows::take_all(timings.as_fd(), |key, value| taken.push(Row::of_timing(key, value)))?;
        rows::take_all(sums.as_fd(), |key, value| taken.push(Row::of_sum(key, value)))?;
        Ok(taken)
    }

    /// A rule that cannot be stored only costs another copy of the stack.
    pub fn add_unwind_rule(&self, layout: u64, address: u64, rule: abi::unwind_rule) {
        let key = abi::code_address { layout, address };
        let _ = self.skeleton.maps.unwind_rules.update(key.bytes(), rule.bytes(), MapFlags::ANY);
    }

    /// From now on, its execs wake nobody. If it cannot be stored, they only go on doing so.
    pub fn file_as_plain(&self, program: NewProgram) {
        let _ = self.skeleton.maps.plain_programs.update(program.id.bytes(), &[1], MapFlags::ANY);
    }

    /// For a process whose code has been replaced.
    pub fn forget_unwind_rules(&mut self, layout: u64) {
        let rules = &self.skeleton.maps.unwind_rules;
        let in_layout = |key: &Vec<u8>| abi::code_address::read(key).is_some_and(|key| key.layout == layout);
        // A walk restarts when its last key is evicted, so it needs a bound.
        let keys = rules.keys().take(2 * rules.max_entries() as usize);
        for key in keys.filter(in_layout).collect::<Vec<_>>() {
            let _ = rules.delete(&key);
        }
        self.empty_caches();
    }

    /// Makes the programs announce this stack or class again when they next meet it.
    pub fn forget_announcement(&mut self, id: u64) {
        let _ = self.skeleton.maps.announced.delete(id.bytes());
        self.empty_caches();
    }

    fn empty_caches(&mut self) {
        let control = &mut self.globals().control;
        control.generation = control.generation.wrapping_add(1);
    }

    /// What a counter has gained since it was last taken.
    pub fn take_count(&mut self, counter: u32) -> u64 {
        let per_cpu = self.skeleton.maps.counters.lookup_percpu(&counter.to_ne_bytes(), MapFlags::ANY);
        let total =
            per_cpu.into_iter().flatten().flatten().filter_map(|value| u64::read(&value)).sum::<u64>();
        total.saturating_sub(self.counts.insert(counter, total).unwrap_or(0))
    }

    /// Runs that the kernel skipped since the last call, because the same program was running on that CPU.
    pub fn take_recursion_misses(&mut self) -> u64 {
        let misses = self.skeleton.object().progs().filter(|program| program.autoload()).map(|program| {
            let mut info = libbpf_sys::bpf_prog_info::default();
            let mut size = size_of_val(&info) as u32;
            // SAFETY: the kernel writes at most `size` bytes, and the record names no further buffer.
            unsafe { libbpf_sys::bpf_prog_get_info_by_fd(program.as_fd().as_raw_fd(), &mut info, &mut size) };
            info.recursion_misses
        });
        let total = misses.sum::<u64>();
        total.saturating_sub(std::mem::replace(&mut self.recursion_misses, total))
    }

    pub fn forget_counts(&mut self) {
        (0..self.skeleton.maps.counters.max_entries()).for_each(|counter| _ = self.take_count(counter));
        self.take_recursion_misses();
    }
}
