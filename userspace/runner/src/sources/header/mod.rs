//! Locks that time themselves through the probe header, in programs and in kernel modules.

mod files;
mod locks;

use crate::Error;
use crate::capability::Capability;
use crate::capture::{Capture, Rows, Shape};
use crate::executable::Executable;
use crate::join::Join;
use crate::source::{News, Setup, Source};
use files::Files;
use locks::Classes;
use lockscope_model::{Loss, Snapshot, WaitSource};
use lockscope_probe::abi::{self, header_counter, header_metric as m, source_number};
use lockscope_probe::libbpf::Link;
use lockscope_probe::{Features, Key, Measure, Plain, ProcessChange, Unloaded, pid_of};
use std::path::Path;

const LOSSES: [(Loss, header_counter); 2] = [
    (Loss::UnreadableHeaderRecords, header_counter::COUNTER_UNREADABLE_RECORDS),
    (Loss::OutlyingHolds, header_counter::COUNTER_OUTLYING_HOLDS),
];

#[derive(Default)]
pub(super) struct Header {
    classes: Classes,
    files: Files,
    /// It keeps its module from being unloaded.
    module_link: Option<Link>,
    /// The first walk is over, so a file that is found now has run unobserved for a moment.
    is_tracing: bool,
}

/// One link for many uprobes, from Linux 6.6.
fn has_multiple_uprobes(features: &Features) -> bool {
    features.has_type("bpf_uprobe_multi_link")
}

pub(super) fn load(programs: &mut Unloaded<'_>, setup: &Setup<'_>) -> Header {
    let has_multiple = has_multiple_uprobes(setup.features);
    programs.progs.on_header_probes.set_autoload(has_multiple);
    programs.progs.on_header_probe.set_autoload(!has_multiple);
    programs
        .progs
        .on_module_probe
        .set_autoload(setup.refusal.is_none() && Path::new("/proc/modules").exists());
    Header::default()
}

pub(super) fn capabilities(features: &Features, _: Option<&Snapshot>) -> Vec<Capability> {
    let uprobe_refusal = lockscope_probe::try_uprobes(!has_multiple_uprobes(features)).err();
    vec![
        Capability::new(
            "uprobes",
            uprobe_refusal.is_none(),
            "The probe header is not seen in programs, nor are the waits of goroutines",
            "Run lockscope with sudo or give it CAP_SYS_ADMIN, on a kernel built with CONFIG_UPROBE_EVENTS.",
        )
        .because(uprobe_refusal),
    ]
}

impl Header {
    /// It fails until a module with the header is loaded.
    fn attach_to_module(&mut self, capture: &Capture<'_>) {
        let program = &capture.probes.skeleton.progs.on_module_probe;
        if self.module_link.is_none() && program.autoload() && capture.has_kernel_stacks {
            self.module_link = program.attach().ok();
        }
    }
}

impl Source for Header {
    fn number(&self) -> source_number {
        source_number::SOURCE_header
    }

    fn attach(&mut self, capture: &mut Capture<'_>) -> Result<(), Error> {
        (self.files, self.is_tracing) = Default::default();
        capture.plan.programs.iter().for_each(|program| self.files.attach(program, program, false, capture));
        Ok(())
    }

    fn detach(&mut self) {
        self.files.probed.clear();
        self.module_link = None;
    }

    fn shape_of(&self, measure: Measure) -> Shape {
        match m(measure.metric) {
            m::METRIC_HEADER_WAIT => Shape::Wait { by_address: false, needs_stack: false },
            m::METRIC_HEADER_HOLD => Shape::Hold { by_address: false },
            _ => Shape::Detail,
        }
    }

    fn notice(&mut self, news: News<'_>, capture: &mut Capture<'_>) {
        match news {
            News::Event(bytes) => {
                abi::class_event::read(bytes).iter().for_each(|class| self.classes.add(class))
            }
            News::Row(row, _) => {
                let Key { space, measure: Measure { metric, lock: class, detail: address, .. }, .. } =
                    row.key;
                if matches!(m(metric), m::METRIC_HEADER_MEMBER_WAIT | m::METRIC_HEADER_MEMBER_HOLD) {
                    capture.claims.claim(
                        space,
                        address,
                        self.classes.identity(space, class),
                        WaitSource::ProbeHeader,
                    );
                }
            }
            // An exec is answered within milliseconds, but new mappings only at the next walk.
            News::Process { space, change: ProcessChange::Executed { program: Some(_), .. }, .. } => {
                self.files.attach_process(pid_of(space), false, capture);
            }
            News::Process { space, change: ProcessChange::MappedCode, .. } => {
                self.files.attach_process(pid_of(space), self.is_tracing, capture);
            }
            News::ModuleLoaded => self.attach_to_module(capture),
            // Not sooner: other sources mark the kernel's code as they attach.
            News::Walked { .. } if !self.is_tracing => {
                self.is_tracing = true;
                self.attach_to_module(capture);
            }
            _ => {}
        }
    }

    fn prepares_for(&self, program: &Executable) -> bool {
        !self.files.without_probes.contains(&program.version)
    }

    fn catch_up(&mut self, _: &mut Capture<'_>) -> bool {
        self.files.give_way_to_writers();
        false
    }

    fn name(&mut self, rows: Rows, capture: &mut Capture<'_>, join: &mut Join) -> Rows {
        self.classes.add_locks(&rows, capture, join);
        join.snapshot.blind_spots.extend(self.files.blind_spots.iter().cloned());
        for (cause, counter) in LOSSES {
            join.snapshot.lost.count(cause, capture.probes.take_count(counter.0));
        }
        Rows::new()
    }
}
