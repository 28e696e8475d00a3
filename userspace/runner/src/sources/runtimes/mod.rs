//! The locks of Go, Java and Python, with stacks in their own language.

mod discovery;
mod files;
mod go;
mod java;
mod language;
mod libraries;
mod locks;
mod owners;
mod probes;
mod process;
mod python;

use crate::Error;
use crate::capability::Capability;
use crate::capture::{Capture, Rows, Shape};
use crate::executable::Executable;
use crate::join::Join;
use crate::source::{News, Setup, Source};
use crate::timed_waits::TimedWaits;
use discovery::Discovery;
use lockscope_model::{BlindSpot, Snapshot};
use lockscope_probe::abi::{self, runtime_event, runtime_metric, source_number, timed_row};
use lockscope_probe::{Features, Measure, Plain, Unloaded};

const THREAD_WAITS: TimedWaits = TimedWaits(runtime_metric::METRIC_RUNTIME_THREAD_WAIT.0);
const GOROUTINE_WAITS: TimedWaits = TimedWaits(runtime_metric::METRIC_GOROUTINE_WAIT.0);

#[derive(Default)]
pub(super) struct Runtimes(Discovery);

pub(super) fn load(programs: &mut Unloaded<'_>, setup: &Setup<'_>) -> Runtimes {
    let on = &mut programs.progs;
    on.on_go_probe.set_autoload(true);
    on.visit_goroutines.set_autoload(true);
    on.list_processes.set_autoload(true);
    on.find_runtime_sleepers.set_autoload(setup.refusal.is_none());
    Runtimes::default()
}

pub(super) fn capabilities(_: &Features, _: Option<&Snapshot>) -> Vec<Capability> {
    Vec::new()
}

fn waits_of(measure: Measure) -> TimedWaits {
    if GOROUTINE_WAITS.owns(measure) { GOROUTINE_WAITS } else { THREAD_WAITS }
}

impl Runtimes {
    fn notice_event(&mut self, bytes: &[u8], capture: &mut Capture<'_>) -> Option<()> {
        if runtime_event(u16::read(bytes)?.into()) == runtime_event::EVENT_JAVA_THREAD {
            let event = abi::java_thread_event::read(bytes)?;
            self.0.process(event.space, capture)?.name_thread(event.tid, event.java_thread);
        } else {
            let event = abi::runtime_stack_event::read(bytes)?;
            let frames = event.frames.get(..event.depth as usize)?;
            self.0.process(event.space, capture)?.add_stack(event.id, frames, event.lock_class, capture);
        }
        Some(())
    }
}

impl Source for Runtimes {
    fn number(&self) -> source_number {
        source_number::SOURCE_runtimes
    }

    fn attach(&mut self, capture: &mut Capture<'_>) -> Result<(), Error> {
        self.0.begin(capture);
        Ok(())
    }

    fn detach(&mut self) {
        self.0.detach();
    }

    fn shape_of(&self, measure: Measure) -> Shape {
        match waits_of(measure).row_of(measure) {
            timed_row::TIMED_ROW_WAIT => Shape::Wait { by_address: true, needs_stack: false },
            _ => Shape::Detail,
        }
    }

    fn has_goroutines(&self, measure: Measure) -> bool {
        GOROUTINE_WAITS.owns(measure)
    }

    fn notice(&mut self, news: News<'_>, capture: &mut Capture<'_>) {
        match news {
            News::Starting => self.0.find_running(capture),
            News::Process { space, change, .. } => self.0.notice(space, change, capture),
            News::Walked { .. } => _ = self.0.catch_up(capture),
            News::Looking if !self.0.processes.is_empty() => _ = probes::find_sleepers(capture),
            News::Visiting => self.0.visit(capture),
            News::Row(row, _) => waits_of(row.key.measure).notice(row, capture),
            News::Event(bytes) => _ = self.notice_event(bytes, capture),
            _ => {}
        }
    }

    fn prepares_for(&self, program: &Executable) -> bool {
        self.0.may_have_runtime(program)
    }

    fn catch_up(&mut self, capture: &mut Capture<'_>) -> bool {
        self.0.catch_up(capture)
    }

    fn name(&mut self, rows: Rows, capture: &mut Capture<'_>, join: &mut Join) -> Rows {
        self.0.forget_ended(capture);
        join.snapshot.blind_spots.extend(self.0.blind_spots.iter().map(|(_, spot)| spot.clone()));
        let has_virtual_threads = self.0.processes.values().any(|process| process.has_virtual_threads);
        join.snapshot.blind_spots.extend(has_virtual_threads.then_some(BlindSpot::VirtualThreads));
        locks::add(rows, &mut self.0.processes, capture, join)
    }
}
