//! The kernel's own locks: what to trace on this kernel, and what a report must admit about it.

mod locks;
mod programs;
mod rows;
mod sampled_blame;
mod support;

pub(super) use support::capabilities;

use crate::Error;
use crate::capture::{Capture, Rows, Shape};
use crate::join::Join;
use crate::source::{News, Setup, Source};
use lockscope_model::{BlindSpot, LockIdentity, Loss};
use lockscope_probe::abi::{self, code_marks, kernel_counter, source_number};
use lockscope_probe::libbpf::Link;
use lockscope_probe::libbpf::skel::OpenSkel;
use lockscope_probe::{Measure, Plain, Unloaded, text};
use lockscope_symbols::kernel::Container;
use rows::KernelMeasure;
use std::collections::BTreeSet;
use std::sync::Arc;
use support::Support;

const LOSSES: [(Loss, kernel_counter); 3] = [
    (Loss::UnpairedKernelWaits, kernel_counter::COUNTER_UNPAIRED_WAITS),
    (Loss::UnpairedKernelHolds, kernel_counter::COUNTER_UNPAIRED_HOLDS),
    (Loss::WaitsInsideBpf, kernel_counter::COUNTER_WAITS_INSIDE_BPF),
];

/// The program that times a lock or unlock function is named after it.
const HOLD_PREFIX: &str = "hold_";

#[derive(Default)]
pub(super) struct Kernel {
    links: Vec<Link>,
    finds_slabs: bool,
    times_holds: bool,
    /// Every hold of a lock that has any is timed.
    sees_all_holds: bool,
    /// By their number in the rows, less one.
    wait_queues: Vec<Arc<LockIdentity>>,
    blind_spots: BTreeSet<BlindSpot>,
}

pub(super) fn load(programs: &mut Unloaded<'_>, setup: &Setup<'_>) -> Kernel {
    let (mut source, Setup { options, features, .. }) = (Kernel::default(), setup);
    let gaps = &mut source.blind_spots;
    if setup.refusal.is_some() {
        gaps.insert(BlindSpot::KernelProgramsRefused { cause: setup.refusal.clone() });
        return source;
    }
    let support = Support::of(features);
    gaps.extend(support.hidden_waits());
    gaps.extend(support.debugs_locks.then_some(BlindSpot::LockDebugging));
    gaps.extend(
        (options.kernel_releases && !support.contended_release).then_some(BlindSpot::NoContendedRelease),
    );
    match options.exact_holds.then(|| features.try_fentry()) {
        Some(Ok(())) => {
            source.times_holds = true;
            gaps.extend((!support.spinlock_holds).then_some(BlindSpot::NoSpinlockHolds));
            let can_time = |name: &str| {
                (support.spinlock_holds || !name.starts_with("_raw_spin")) && features.has_type(name)
            };
            for mut program in programs.open_object_mut().progs_mut() {
                if program.name().to_string_lossy().strip_prefix(HOLD_PREFIX).is_some_and(can_time) {
                    program.set_autoload(true);
                }
            }
        }
        Some(Err(cause)) => {
            let (cause, shows_contended_holds) = (Some(cause.to_string()), support.contended_release);
            gaps.insert(BlindSpot::NoFentry { cause, shows_contended_holds });
        }
        None => {}
    }
    let samples_holds = options.exact_holds && !source.times_holds;
    // Only on request: attaching it rewrites every spin unlock in the kernel.
    let sees_releases = support.contended_release && (options.kernel_releases || samples_holds);
    let has_wait_queues = setup.kernel_symbols.may_have_wait_queue_locks();
    let on = &mut programs.progs;
    for program in [&mut on.on_wait_begin, &mut on.on_wait_end, &mut on.find_run_queue] {
        program.set_autoload(support.contention_tracepoints);
    }
    on.on_release.set_autoload(sees_releases);
    on.on_queue_switch.set_autoload(has_wait_queues);
    if let Some(constants) = programs.maps.rodata_data.as_deref_mut() {
        let [has_wait_queues, samples_holds, sees_releases] =
            [has_wait_queues, samples_holds, sees_releases].map(u32::from);
        constants.kernel_settings = abi::kernel_settings { has_wait_queues, samples_holds, sees_releases };
    }
    Kernel { finds_slabs: support.contention_tracepoints && !support.slab_lookup, ..source }
}

impl Kernel {
    /// Marks the functions in which each one's waiters sleep with its number. False if some did not fit.
    fn mark_wait_queues(&mut self, capture: &mut Capture<'_>) -> bool {
        let (locks, shift) = (capture.kernel_symbols.wait_queue_locks(), code_marks::MARK_NUMBER_SHIFT.0);
        let numbers = (1..=code_marks::MARK_BITS.0 >> shift).map(|number| number << shift);
        let has_numbers = locks.len() <= numbers.clone().count();
        self.wait_queues = locks.iter().map(|lock| Arc::new(lock.identity.clone())).collect();
        capture.probes.mark_code(numbers.zip(locks).map(|(mark, lock)| (mark, lock.functions))) && has_numbers
    }

    /// Only a variable can be found in advance. Any other lock shows itself by a wait. False if some of the
    /// callers did not fit.
    fn limit_holds(&mut self, capture: &mut Capture<'_>) -> bool {
        let (options, symbols) = (&capture.plan.options, &capture.kernel_symbols);
        let setup = &mut capture.probes.globals().kernel_setup;
        let mut held = Vec::new();
        for lock in &options.hold_locks {
            let found = symbols.find_all(lock.split(['.', '[', '+']).next().unwrap_or_default(), false);
            if found.is_empty() || held.len() + found.len() > setup.held_ranges.len() {
                setup.holds_contended_locks = 1;
                self.blind_spots.insert(BlindSpot::HoldsFromFirstWait { lock: lock.clone() });
            } else {
                held.extend(
                    found.into_iter().map(|range| abi::address_range { start: range.start, end: range.end }),
                );
            }
        }
        setup.held_ranges[..held.len()].copy_from_slice(&held);
        setup.held_range_count = held.len() as u32;
        setup.holds_marked_callers = (!options.hold_callers.is_empty()).into();
        self.sees_all_holds = setup.holds_contended_locks == 0 && options.hold_callers.is_empty();
        let callers = options.hold_callers.iter().map(|caller| caller.split('+').next().unwrap_or_default());
        let functions = callers.flat_map(|caller| symbols.find_all(caller, true)).collect();
        capture.probes.mark_code([(code_marks::MARK_FLAG.0, functions)])
    }
}

impl Source for Kernel {
    fn number(&self) -> source_number {
        source_number::SOURCE_kernel
    }

    fn attach(&mut self, capture: &mut Capture<'_>) -> Result<(), Error> {
        if !capture.has_kernel_stacks {
            self.blind_spots.insert(BlindSpot::KernelAddressesHidden);
            return Ok(());
        }
        if !(self.mark_wait_queues(capture) & (!self.times_holds || self.limit_holds(capture))) {
            self.blind_spots.insert(BlindSpot::TooManyKernelFunctions);
        }
        programs::describe_memory(&mut capture.probes, &capture.kernel_symbols, self.finds_slabs);
        capture.kernel_symbols.set_run_queues(programs::find_run_queues(&capture.probes));
        self.links = programs::attach(&mut capture.probes, !self.wait_queues.is_empty())?;
        if self.times_holds {
            // Attaching has put trampolines among the kernel's functions.
            capture.kernel_symbols.forget_functions();
        }
        Ok(())
    }

    fn detach(&mut self) {
        self.links.clear();
    }

    fn shape_of(&self, measure: Measure) -> Shape {
        // Of the groups, only addresses have the top bit set.
        let by_address = measure.lock >> 63 == 1;
        match KernelMeasure::decode(measure) {
            Some((_, measure)) if measure.is_wait() => Shape::Wait { by_address, needs_stack: true },
            Some((_, KernelMeasure::Hold(..))) => Shape::Hold { by_address },
            _ => Shape::Detail,
        }
    }

    fn notice(&mut self, news: News<'_>, capture: &mut Capture<'_>) {
        if let News::Event(bytes) = news
            && let Some(group) = abi::kernel_group_event::read(bytes)
        {
            let (name, object_size) =
                (text(&group.container).into(), Some(group.object_size).filter(|&size| size > 0));
            capture
                .kernel_symbols
                .add_container(group.id, Container { name, object_size, offset: group.offset.into() });
        }
    }

    fn name(&mut self, rows: Rows, capture: &mut Capture<'_>, join: &mut Join) -> Rows {
        join.snapshot.blind_spots.extend(self.blind_spots.iter().cloned());
        if !rows.is_empty() && !capture.kernel_symbols.kallsyms().has_variables() {
            join.snapshot.blind_spots.insert(BlindSpot::NoKernelVariables);
        }
        for (cause, counter) in LOSSES {
            join.snapshot.lost.count(cause, capture.probes.take_count(counter.0));
        }
        locks::add(rows, &self.wait_queues, self.sees_all_holds, capture, join)
    }
}
