//! The wait events of unmodified PostgreSQL servers.

mod build;
mod callers;
mod corrections;
mod holds;
mod knowledge;
mod literals;
mod locks;
mod owners;
mod servers;
mod statements;

use crate::Error;
use crate::capability::Capability;
use crate::capture::{Capture, Rows, Shape};
use crate::executable::Executable;
use crate::join::Join;
use crate::source::{News, Setup, Source};
use crate::timed_waits::TimedWaits;
use lockscope_model::{BlindSpot, Loss, Snapshot, StatementSide};
use lockscope_probe::abi::{self, postgres_counter, postgres_event, postgres_metric, source_number};
use lockscope_probe::libbpf::Iter;
use lockscope_probe::{Features, Measure, Plain, ProcessChange, Scope, Unloaded, attach, pid_of, text};
use servers::{Servers, may_be_server};
use statements::Statements;
use std::collections::BTreeSet;
use std::{fs, io, mem};

const WAITS: TimedWaits = TimedWaits(postgres_metric::METRIC_POSTGRES_WAIT.0);
/// Backends whose transactions are kept, at 4 kB each.
const MAX_TRANSACTIONS: u32 = 4096;
/// Further relations of a server go by their numbers.
const MAX_RELATIONS: usize = 65536;

#[derive(Default)]
pub(super) struct Postgres {
    servers: Servers,
    statements: Statements,
    blind_spots: BTreeSet<BlindSpot>,
    has_missed_sleepers: bool,
}

pub(super) fn load(programs: &mut Unloaded<'_>, setup: &Setup<'_>) -> Postgres {
    programs.progs.find_sleeping_backends.set_autoload(setup.refusal.is_none());
    if let Some(constants) = programs.maps.rodata_data.as_deref_mut().filter(|_| setup.options.statements) {
        constants.reads_statements = 1;
        programs.maps.transactions.set_max_entries(MAX_TRANSACTIONS).expect("it is not loaded yet");
    }
    Postgres::default()
}

pub(super) fn capabilities(_: &Features, _: Option<&Snapshot>) -> Vec<Capability> {
    Vec::new()
}

/// Reads the waits that began before the trace. Without that, each goes to another source until it next wakes.
fn find_sleeping_backends(capture: &Capture<'_>) -> Option<u64> {
    let link = attach(&[&capture.probes.skeleton.progs.find_sleeping_backends]).ok()?.pop()?;
    io::copy(&mut Iter::new(&link).ok()?, &mut io::sink()).ok()
}

impl Postgres {
    fn notice_process(&mut self, space: u64, change: ProcessChange, capture: &mut Capture<'_>) {
        let inherited = match change {
            ProcessChange::Exited => return,
            ProcessChange::Forked { parent, .. } => parent,
            _ => space,
        };
        if let Some(&number) = self.servers.of_space.get(&inherited) {
            self.servers.of_space.insert(space, number);
        } else if capture.processes.get(space).is_some_and(|process| may_be_server(&process.name)) {
            match self.servers.examine(pid_of(space), capture) {
                Some(Ok(number)) => self.servers.add_process(space, number, capture),
                Some(Err(blind_spot)) => _ = self.blind_spots.insert(blind_spot),
                None => {}
            }
        }
    }

    /// All that the target has.
    fn doubt_servers(&mut self, cause: &str) {
        let files = self.servers.by_number.values().map(|server| server.file.clone());
        self.blind_spots.extend(files.map(|file| BlindSpot::UnknownPostgresql { file, cause: cause.into() }));
    }

    fn notice_event(&mut self, bytes: &[u8], started_at: u64) {
        match u16::read(bytes).map(|number| postgres_event(number.into())) {
            Some(postgres_event::EVENT_WAITING_STATEMENT) => {
                self.statements.add_event(StatementSide::Waiting, bytes, started_at)
            }
            Some(postgres_event::EVENT_BLOCKING_STATEMENTS) => {
                self.statements.add_event(StatementSide::Blocking, bytes, started_at)
            }
            Some(postgres_event::EVENT_RELATION) => {
                if let Some(event) = abi::relation_event::read(bytes)
                    && let Some(server) = self.servers.by_number.get_mut(&event.server)
                    && server.relations.len() < MAX_RELATIONS
                {
                    server.relations.insert(event.relation, text(&event.name).into());
                }
            }
            _ => {}
        }
    }
}

impl Source for Postgres {
    fn number(&self) -> source_number {
        source_number::SOURCE_postgres
    }

    /// The target's processes are not known yet, so this looks at every server. Only those of the target are read.
    fn attach(&mut self, capture: &mut Capture<'_>) -> Result<(), Error> {
        (self.statements, self.blind_spots) = Default::default();
        if matches!(capture.plan.scope, Scope::Launched { .. }) {
            return Ok(());
        }
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        for pid in entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()) {
            if fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| may_be_server(&name)) {
                self.servers.examine(pid, capture);
            }
        }
        Ok(())
    }

    fn detach(&mut self) {}

    fn shape_of(&self, measure: Measure) -> Shape {
        WAITS.shape_of(measure)
    }

    fn notice(&mut self, news: News<'_>, capture: &mut Capture<'_>) {
        match news {
            News::Starting if !self.servers.by_number.is_empty() => {
                self.has_missed_sleepers = find_sleeping_backends(capture).is_none()
            }
            News::Looking if !self.servers.of_space.is_empty() => _ = find_sleeping_backends(capture),
            News::Process { space, change, .. } => self.notice_process(space, change, capture),
            News::Row(row, _) => WAITS.notice(row, capture),
            News::Event(bytes) => self.notice_event(bytes, capture.started_at),
            _ => {}
        }
    }

    fn prepares_for(&self, program: &Executable) -> bool {
        may_be_server(&program.process_name)
    }

    fn name(&mut self, rows: Rows, capture: &mut Capture<'_>, join: &mut Join) -> Rows {
        self.servers.forget_ended(capture);
        if capture.probes.take_count(postgres_counter::COUNTER_STRANGE_LAYOUTS.0) > 0 {
            self.doubt_servers("its structures are not those of its version");
        }
        if self.has_missed_sleepers {
            self.doubt_servers("the kernel did not let the waits that began before the trace be read");
        }
        join.snapshot.blind_spots.extend(self.blind_spots.iter().cloned());
        let lost_statements = capture.probes.take_count(postgres_counter::COUNTER_LOST_STATEMENTS.0);
        join.snapshot.lost.count(Loss::DetailsDropped, lost_statements);
        locks::add(rows, &mut self.servers, mem::take(&mut self.statements), capture, join)
    }
}
