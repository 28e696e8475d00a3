//! Locks of unmodified programs: sleeps in futex calls, spinning, and the holders behind both.

mod burn;
mod calls;
mod holders;
mod ledgers;
mod locks;
mod owners;
mod queues;
mod sends;
mod watch;
mod words;

use crate::capability::Capability;
use crate::capture::{Capture, Rows, Shape, Trace};
use crate::join::Join;
use crate::source::{News, Setup, Source};
use crate::{Error, privileges, timed_waits};
use burn::LockFunctions;
use calls::metric;
use ledgers::Ledgers;
use lockscope_model::{BlindSpot, Snapshot};
use lockscope_probe::abi::{futex_metric as m, source_number};
use lockscope_probe::libbpf::Link;
use lockscope_probe::{Features, Key, Measure, ProcessChange, Row, Timer, Unloaded, attach, monotonic_ns};
use lockscope_symbols::READS_MACHINE_CODE;
use owners::Owners;
use sends::Sends;
use watch::Watcher;

/// These rows only steer the sampling, so past this many the next ones will do.
const MAX_POSTPONED: usize = 4096;

#[derive(Default)]
pub(super) struct Futex {
    links: Vec<Link>,
    timer: Option<Timer>,
    no_timer: Option<BlindSpot>,
    /// Since when the timer has had holders or spinning to sample.
    sampling_since: Option<u64>,
    watcher: Watcher,
    sends: Sends,
    ledgers: Ledgers,
    owners: Owners,
    lock_functions: LockFunctions,
    /// Until their symbols are read. A pause here would teach no unwind rule, and stacks would fill the ring.
    postponed: Vec<(Row, Trace)>,
}

pub(super) fn load(programs: &mut Unloaded<'_>, setup: &Setup<'_>) -> Futex {
    programs.progs.on_timer.set_autoload(setup.features.has_lockless_user_reads());
    let sees_packets = setup.features.has_lockless_user_reads() && setup.features.has_type("net_device");
    programs.progs.on_packet_queued.set_autoload(sees_packets);
    programs.progs.on_syscall_entry.set_autoload(setup.options.futex_calls);
    programs.progs.on_syscall_exit.set_autoload(setup.options.futex_calls);
    Futex::default()
}

pub(super) fn capabilities(features: &Features, _: Option<&Snapshot>) -> Vec<Capability> {
    let timer_refusal = lockscope_probe::try_timer().err();
    vec![
        Capability::new(
            "timer-samples",
            timer_refusal.is_none(),
            "Holds and spinning of unmodified programs are not measured",
            "Run lockscope with sudo, give it CAP_SYS_ADMIN, or set kernel.perf_event_paranoid to 2. In a \
             container, allow perf_event_open.",
        )
        .because(timer_refusal),
        Capability::new(
            "lockless-user-reads",
            features.has_lockless_user_reads(),
            "Holds and spinning of unmodified programs are not measured: this kernel could hang if an \
             interrupt read a program's memory",
            "Use Linux 6.1.36 or a later 6.1, or else 6.3.10 or later.",
        ),
    ]
}

impl Futex {
    /// Chooses the locks to watch, and their ledgers, by what has just been measured.
    fn steer_by(&mut self, row: &Row, trace: &Trace, capture: &mut Capture<'_>) {
        let Key { space, measure, .. } = row.key;
        let is_claimed = capture.claims.covers(space, measure.lock);
        match metric(measure) {
            m::METRIC_FUTEX_WAIT | m::METRIC_SPIN if !capture.processes.is_alive(space) => {}
            m::METRIC_FUTEX_WAIT | m::METRIC_SPIN
                if !capture.symbols.has_symbols(trace.layout, &trace.addresses) =>
            {
                let has_room = self.postponed.len() < MAX_POSTPONED;
                self.postponed.extend(has_room.then(|| (row.clone(), trace.clone())));
            }
            m::METRIC_FUTEX_WAIT if is_claimed => self.watcher.notice_claimed(trace),
            m::METRIC_FUTEX_WAIT => {
                self.ledgers.notice_wait(row, trace, capture);
                if self.timer.is_some() {
                    self.watcher.notice_wait(row, trace, capture);
                }
            }
            m::METRIC_SPIN if !is_claimed && calls::is_spinning(trace, &mut capture.symbols) => {
                self.watcher.notice_spinning();
            }
            _ => {}
        }
        self.sends.steer(&self.watcher, capture);
        if self.sampling_since.is_none() {
            self.set_timer(monotonic_ns(), capture);
        }
    }

    fn set_timer(&mut self, now: u64, capture: &mut Capture<'_>) {
        let before = self.sampling_since;
        self.sampling_since = self.watcher.is_sampling().then(|| before.unwrap_or(now));
        // A change restarts the period, and a slow timer would lose much of its time to that.
        if let (Some(timer), Some(_)) = (&mut self.timer, before.or(self.sampling_since)) {
            capture.probes.globals().futex_control.samples_holders = self.sampling_since.is_some().into();
            timer.set_period(
                capture.rates.timer_period_ns(self.sampling_since.map(|since| now.saturating_sub(since))),
            );
        }
    }
}

impl Source for Futex {
    fn number(&self) -> source_number {
        source_number::SOURCE_futex
    }

    fn attach(&mut self, capture: &mut Capture<'_>) -> Result<(), Error> {
        capture.probes.globals().futex_control.samples_holders = 0;
        let (programs, maps) = (&capture.probes.skeleton.progs, &capture.probes.skeleton.maps);
        *self = Self {
            links: attach(&[&programs.on_syscall_exit, &programs.on_syscall_entry])?,
            ..Self::default()
        };
        let timer = if programs.on_timer.autoload() {
            Timer::start(&programs.on_timer, &maps.timer_periods, capture.rates.timer_period_ns(None))
        } else {
            Err(std::io::Error::other("this kernel could hang if an interrupt read a program's memory"))
        };
        match timer {
            Ok(timer) => self.timer = Some(timer),
            Err(cause) => {
                let (cause, lacks_sys_admin) = (cause.to_string(), privileges::lacks_sys_admin());
                self.no_timer = Some(BlindSpot::NoTimer { cause, lacks_sys_admin });
            }
        }
        Ok(())
    }

    fn detach(&mut self) {
        (self.links, self.timer, self.sends) = Default::default();
    }

    fn shape_of(&self, measure: Measure) -> Shape {
        match metric(measure) {
            m::METRIC_FUTEX_WAIT | m::METRIC_FUTEX_CALL => {
                Shape::Wait { by_address: true, needs_stack: true }
            }
            _ => Shape::Detail,
        }
    }

    fn notice(&mut self, news: News<'_>, capture: &mut Capture<'_>) {
        match news {
            News::Row(row, _) if metric(row.key.measure) == m::METRIC_HOLDER => {
                self.sends.are_needed |= holders::is_reading(row.key.measure);
                self.watcher.notice_holder(row)
            }
            News::Row(row, _) if metric(row.key.measure) == m::METRIC_CPU => {
                self.lock_functions.notice(row.key, capture)
            }
            News::Row(row, trace) => {
                timed_waits::book_open_wait(row, m::METRIC_FUTEX_THREAD.0, capture);
                if metric(row.key.measure) == m::METRIC_FUTEX_WAIT {
                    self.owners.notice_wait(row, trace, capture);
                }
                trace.inspect(|trace| self.steer_by(row, trace, capture));
            }
            News::Process { space, change: ProcessChange::Exited, at }
            | News::Process { change: ProcessChange::Executed { previous: space, .. }, at, .. } => {
                self.postponed.retain(|(row, _)| row.key.space != space);
                self.watcher.forget(space, at, &mut capture.probes);
            }
            News::Walked { at } => {
                self.owners.end_walk();
                self.watcher.review(at, capture);
                self.sends.steer(&self.watcher, capture);
                self.set_timer(at, capture);
            }
            _ => {}
        }
    }

    fn catch_up(&mut self, capture: &mut Capture<'_>) -> bool {
        if self
            .postponed
            .first()
            .is_some_and(|(_, trace)| capture.symbols.has_symbols(trace.layout, &trace.addresses))
        {
            for (row, trace) in std::mem::take(&mut self.postponed) {
                self.steer_by(&row, &trace, capture);
            }
        }
        !self.postponed.is_empty()
    }

    fn name(&mut self, rows: Rows, capture: &mut Capture<'_>, join: &mut Join) -> Rows {
        let (snapshot, burn) = (&mut join.snapshot, self.lock_functions.close_interval(&rows, capture));
        snapshot.blind_spots.extend(self.no_timer.clone());
        if let Some(timer) = &mut self.timer {
            let changed = timer.follow_hotplug(&capture.probes.skeleton.progs.on_timer);
            snapshot.blind_spots.extend(changed.into_iter().map(|cpu| BlindSpot::CpuHotplug { cpu }));
            snapshot.lock_cpu_ns = Some(burn.total_ns);
            snapshot.blind_spots.extend((!READS_MACHINE_CODE).then_some(BlindSpot::NoUserSpinning));
        }
        self.ledgers.add_to(snapshot);
        capture.processes.layouts_in_use.extend(self.watcher.traces().map(|trace| trace.layout));
        let unnamed = locks::add(rows, &burn, &self.owners, capture, join);
        self.owners.end_interval();
        unnamed
    }
}
