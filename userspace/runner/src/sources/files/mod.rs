//! The locks of files, whether a program blocks on them or sleeps and tries again, and of their pages.

mod locks;
mod owners;
mod pages;
mod paths;
mod sqlite;

use crate::Error;
use crate::capability::Capability;
use crate::capture::{Capture, Rows, Shape};
use crate::join::Join;
use crate::source::{News, Setup, Source};
use crate::timed_waits::TimedWaits;
use locks::{FILE_SLEEPS, FILE_WAITS};
use lockscope_model::{BlindSpot, Snapshot};
use lockscope_probe::abi::{self, files_event, files_metric as m, source_number};
use lockscope_probe::libbpf::Link;
use lockscope_probe::{Features, Measure, Plain, Unloaded, attach};
use owners::Owners;
use pages::PAGE_WAITS;
use paths::Paths;

#[derive(Default)]
pub(super) struct Files {
    links: Vec<Link>,
    /// The programs tell a path only once, so these outlive a trace.
    paths: Paths,
    owners: Owners,
    misses_tries: bool,
}

fn has_tracepoints(features: &Features) -> bool {
    features.allows("file-lock-tracepoints") && features.has_type("btf_trace_flock_lock_inode")
}

pub(super) fn load(programs: &mut Unloaded<'_>, setup: &Setup<'_>) -> Files {
    let (on, sees_tries) = (&mut programs.progs, setup.refusal.is_none() && has_tracepoints(setup.features));
    on.on_flock.set_autoload(sees_tries);
    on.on_posix_lock.set_autoload(sees_tries);
    if let Some(constants) = programs.maps.rodata_data.as_deref_mut() {
        constants.sees_pages = setup.refusal.is_none().into();
    }
    Files { misses_tries: !sees_tries, ..Files::default() }
}

pub(super) fn capabilities(features: &Features, _: Option<&Snapshot>) -> Vec<Capability> {
    vec![Capability::against(
        "file-lock-tracepoints",
        has_tracepoints(features),
        &BlindSpot::NoFileLockTracepoints,
        "Use a kernel built with CONFIG_FILE_LOCKING, and do not list them in LOCKSCOPE_WITHOUT.",
    )]
}

fn timed_waits_of(measure: Measure) -> Option<TimedWaits> {
    [FILE_WAITS, FILE_SLEEPS, PAGE_WAITS].into_iter().find(|waits| waits.owns(measure))
}

impl Source for Files {
    fn number(&self) -> source_number {
        source_number::SOURCE_files
    }

    fn attach(&mut self, capture: &mut Capture<'_>) -> Result<(), Error> {
        pages::prepare(capture);
        let on = &capture.probes.skeleton.progs;
        self.links = attach(&[&on.on_flock, &on.on_posix_lock])?;
        Ok(())
    }

    fn detach(&mut self) {
        self.links.clear();
    }

    fn shape_of(&self, measure: Measure) -> Shape {
        match timed_waits_of(measure) {
            Some(waits) => waits.shape_of(measure),
            None if m(measure.metric) == m::METRIC_FILE_HOLD => Shape::Hold { by_address: false },
            None => Shape::Detail,
        }
    }

    fn notice(&mut self, news: News<'_>, capture: &mut Capture<'_>) {
        match news {
            News::Row(row, _) => {
                timed_waits_of(row.key.measure).iter().for_each(|waits| waits.notice(row, capture))
            }
            News::Event(bytes) => match u16::read(bytes).map(|number| files_event(number.into())) {
                Some(files_event::EVENT_FILE_PATH) => {
                    abi::file_path_event::read(bytes).iter().for_each(|event| self.paths.add(event));
                }
                _ => abi::file_owner_event::read(bytes).iter().for_each(|event| self.owners.add(event)),
            },
            _ => {}
        }
    }

    fn name(&mut self, mut rows: Rows, capture: &mut Capture<'_>, join: &mut Join) -> Rows {
        join.snapshot.blind_spots.extend(self.misses_tries.then_some(BlindSpot::NoFileLockTracepoints));
        let of_pages = PAGE_WAITS.take_own(&mut rows);
        let mut unnamed = locks::add(rows, &mut self.paths, capture, join);
        std::mem::take(&mut self.owners).add_to(join);
        unnamed.extend(pages::add(of_pages, capture, join));
        self.paths.age().into_iter().for_each(|id| capture.probes.forget_announcement(id));
        unnamed
    }
}
