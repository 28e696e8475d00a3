//! The thread that owns the probes: it answers their events at once, and drains their tables in turn.

mod budget;
mod headers;
mod ledgers;
mod processes;
mod scouting;
mod stacks;
pub(crate) mod tally;
mod thread;
mod watch;

pub(crate) use processes::Processes;
pub(crate) use stacks::Trace;
pub(crate) use thread::{CaptureThread, Plan};

use crate::kernel::KernelSource;
use crate::naming::{self, Namer};
use crate::{Error, machine, privileges};
use budget::Governor;
use headers::Headers;
use ledgers::Ledgers;
use lockscope_model::{BlindSpot, Snapshot, Timing};
use lockscope_probe::kernel::KernelEvent;
use lockscope_probe::{
    Counters, Event, Key, Measure, Probes, ProcessChange, Spending, WaitEnd, Walk, monotonic_ns,
};
use lockscope_symbols::kernel::Container;
use lockscope_symbols::{SpaceId, Symbolizer};
use scouting::Scouting;
use stacks::Stacks;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use tally::Tally;
use watch::{Amount, Watcher};

const DRAIN_INTERVAL: Duration = Duration::from_millis(100);
const LONGEST_DRAIN_INTERVAL: Duration = Duration::from_secs(2);
/// Drains are spaced to take one part in so many of a CPU; early ones, which find the sampling rates, more.
const DRAIN_SPACING: u32 = 1000;
const EARLY_DRAIN_SPACING: u32 = 100;
/// Until a new class's rows arrive, two drains later, its locks look like any others and the timer samples them.
const HURRIED_DRAINS: u8 = 2;
const HURRIED_DRAIN_INTERVAL: Duration = Duration::from_millis(20);
/// A check reads a counter from every CPU, and events can wake this thread far more often.
const SURGE_CHECK_INTERVAL_NS: u64 = 15_000_000;
/// More batches than the ring can hold, so a reader that stops here has seen all that was in it.
const BATCHES_IN_RING: usize = 2048;
/// Notices only steer the sampling, so past this many the next ones will do.
const MAX_POSTPONED: usize = 4096;

/// The arguments of a call to `notice`.
type Notice = (Key, Trace, Amount);

pub(crate) struct Capture<'a> {
    probes: Probes<'a>,
    symbols: Symbolizer,
    scouting: Scouting,
    kernel: KernelSource,
    stacks: Stacks,
    processes: Processes,
    headers: Headers,
    ledgers: Ledgers,
    watcher: Watcher,
    /// Until their symbols are read. A pause here would teach no unwind rule, and stacks would fill the ring.
    postponed: Vec<Notice>,
    namer: Namer,
    tally: Tally,
    started_at: u64,
    interval_started_at: u64,
    next_drain: Instant,
    hurried_drains: u8,
    next_surge_check: u64,
    counted: Counters,
    governor: Governor,
    /// The CPU time that this process had used when tracing began.
    process_before_ns: u64,
    /// The profiler's CPU time up to the last drain, and up to the last snapshot.
    spent_ns: u64,
    reported_spent_ns: u64,
}

impl<'a> Capture<'a> {
    fn start(probes: Probes<'a>, kernel: KernelSource, plan: &Plan) -> Result<Self, Error> {
        let symbols = Symbolizer::new(&plan.symbols);
        let mut capture = Self {
            scouting: Scouting::start(probes.newcomers()?, &symbols)?,
            probes,
            symbols,
            kernel,
            stacks: Stacks::default(),
            processes: Processes::default(),
            headers: Headers::new(plan.options.overhead),
            ledgers: Ledgers::default(),
            watcher: Watcher::default(),
            postponed: Vec::new(),
            namer: Namer::default(),
            tally: Tally::default(),
            started_at: 0,
            interval_started_at: 0,
            next_drain: Instant::now() + DRAIN_INTERVAL,
            hurried_drains: 0,
            next_surge_check: 0,
            counted: Counters::default(),
            governor: Governor::new(plan.options.overhead, machine::online_cpus()),
            process_before_ns: 0,
            spent_ns: 0,
            reported_spent_ns: 0,
        };
        capture.begin(&plan.programs)?;
        Ok(capture)
    }

    fn begin(&mut self, programs: &[PathBuf]) -> Result<(), Error> {
        self.probes.set_thinning(self.governor.thinning());
        for program in programs {
            self.headers.attach_file(&mut self.probes, program, program, false);
        }
        self.kernel.attach(&mut self.probes)?;
        let spent = self.probes.spending();
        self.governor.start_from(spent);
        (self.process_before_ns, self.reported_spent_ns) = (machine::process_cpu_ns(), spent.cpu_ns);
        self.started_at = monotonic_ns();
        self.interval_started_at = self.started_at;
        self.next_drain = Instant::now() + DRAIN_INTERVAL;
        self.probes.walk_tasks(Walk::First)?;
        self.read_events()?;
        self.headers.tracing = true;
        Ok(())
    }

    /// Begins another trace, after one whose processes have all ended. The programs announce a stack or a
    /// class only once, so those stay known; names start afresh, as the next command may be another build.
    fn begin_again(&mut self, plan: &Plan) -> Result<(), Error> {
        for _ in 0..2 {
            self.take_retired_rows()?;
            self.probes.retire_tables();
        }
        self.symbols = Symbolizer::new(&plan.symbols);
        self.scouting = Scouting::start(self.probes.newcomers()?, &self.symbols)?;
        (self.tally, self.ledgers, self.watcher, self.postponed) = Default::default();
        self.headers = Headers::new(plan.options.overhead);
        self.counted = self.probes.counters();
        self.governor = Governor::new(plan.options.overhead, machine::online_cpus());
        self.probes.attach(plan.scope)?;
        self.begin(&plan.programs)
    }

    fn read_events(&mut self) -> Result<(), Error> {
        for _ in 0..BATCHES_IN_RING {
            let events = self.probes.next_events()?;
            if events.is_empty() {
                break;
            }
            events.into_iter().for_each(|event| self.handle(event));
        }
        if self.postponed.first().is_some_and(|(_, trace, ..)| trace.has_symbols(&mut self.symbols)) {
            for (key, trace, amount) in std::mem::take(&mut self.postponed) {
                self.notice(&key, Some(&trace), amount);
            }
        }
        Ok(())
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Sample(sample) => {
                let (trace, holder) =
                    (self.stacks.get(sample.key.stack), self.stacks.get(sample.holder_stack));
                let (count, ns) = if sample.counted { (0, 0) } else { (sample.weight, sample.new_ns) };
                let progressed = sample.wait != Some(WaitEnd::Open);
                self.notice(
                    &sample.key,
                    trace.as_ref(),
                    Amount { count, ns, longest_ns: sample.ns, span: sample.span(), progressed },
                );
                self.tally.add_sample(&sample, trace, holder);
            }
            Event::UserStack(stack) => {
                self.scouting.hand_over(&mut self.symbols);
                self.processes.add_layout(stack.space, SpaceId(stack.layout), &mut self.symbols);
                self.stacks.add_user(&stack, &mut self.symbols, &self.probes);
            }
            Event::Class { id, name, kind } => {
                if self.namer.header.add_class(id, name, kind) {
                    self.hurried_drains = HURRIED_DRAINS;
                    self.next_drain = self.next_drain.min(Instant::now() + HURRIED_DRAIN_INTERVAL);
                }
            }
            Event::Kernel(KernelEvent::Stack { id, return_addresses }) => {
                self.stacks
                    .add(id, Trace { space: 0, layout: SpaceId(0), addresses: return_addresses.into() });
            }
            Event::Kernel(KernelEvent::Group { id, container: name, object_size, offset }) => {
                self.kernel.symbols.add_container(id, Container { name, object_size, offset });
            }
            Event::Process { space, name, change, at } => {
                self.processes.apply(space, name, change, at, &mut self.symbols);
                match change {
                    ProcessChange::Exited => self.watcher.forget(space, at, &self.probes),
                    ProcessChange::Executed { previous } => self.watcher.forget(previous, at, &self.probes),
                    _ => {}
                }
                if matches!(change, ProcessChange::Executed { .. } | ProcessChange::MappedCode) {
                    // An exec is answered within milliseconds, but new mappings only at the next walk.
                    let late = self.headers.tracing && change == ProcessChange::MappedCode;
                    self.headers.attach_process(&mut self.probes, lockscope_probe::pid_of(space), late);
                }
            }
        }
    }

    /// Steers the sampling of holders by what has just been measured.
    fn notice(&mut self, key: &Key, trace: Option<&Trace>, amount: Amount) {
        let alive = self.processes.is_alive(key.space);
        let was_sampling = self.watcher.is_sampling();
        match (key.measure, trace) {
            (Measure::FutexWait(_) | Measure::Spin { .. }, Some(trace))
                if !trace.has_symbols(&mut self.symbols) =>
            {
                let has_room = self.postponed.len() < MAX_POSTPONED;
                self.postponed.extend(has_room.then(|| (*key, trace.clone(), amount)));
            }
            (Measure::FutexWait(futex), Some(trace))
                if alive && self.namer.header.covers(key.space, futex.word) =>
            {
                self.watcher.notice_self_timed(trace);
            }
            (Measure::FutexWait(futex), Some(trace)) if alive => {
                let wait = watch::Wait { space: key.space, futex, trace, amount };
                self.ledgers.notice_wait(key.stack, &wait, &mut self.symbols, &self.probes);
                self.watcher.notice_wait(&wait, &mut self.symbols, &self.probes);
            }
            (Measure::Holder { word, .. }, _) => self.watcher.notice_holder(key.space, word, amount.ns),
            (Measure::Spin { lock }, Some(trace))
                if !self.namer.header.covers(key.space, lock) && trace.is_spinning(&mut self.symbols) =>
            {
                self.watcher.notice_spinning();
            }
            (
                Measure::HeaderMemberWait { class, address, index, .. }
                | Measure::HeaderMemberHold { class, address, index, .. },
                _,
            ) => {
                self.namer.header.add_member(key.space, address, class, index);
            }
            _ => {}
        }
        if !was_sampling && self.watcher.is_sampling() {
            self.probes.set_timer(self.governor.pace(self.watcher.need(), monotonic_ns()));
        }
    }

    fn take_retired_rows(&mut self) -> Result<(), Error> {
        // A stack's announcement precedes the rows that use it.
        self.read_events()?;
        for row in self.probes.take_retired_rows()? {
            let trace = self.stacks.get(row.key.stack);
            let Timing { count, total_ns: ns, max_ns: longest_ns, .. } = row.timing;
            let amount = Amount { count, ns, longest_ns, span: row.span, progressed: true };
            self.notice(&row.key, trace.as_ref(), amount);
            self.tally.add_row(row, trace);
        }
        Ok(())
    }

    /// Takes the tables that the last drain retired, which no program can be using any more, and retires
    /// the others. Gives the time at which those were cut off.
    fn drain(&mut self, walk: Walk) -> Result<u64, Error> {
        let cpu_before = machine::thread_cpu_ns();
        self.take_retired_rows()?;
        self.tally.begin_walk();
        self.probes.walk_tasks(walk)?;
        self.probes.retire_tables();
        let now = monotonic_ns();
        self.tally.closed_at = (walk == Walk::Last).then_some(now);
        self.keep_to_budget(now, self.probes.spending());
        self.read_events()?;

        let header = &self.namer.header;
        self.watcher.review(now, &mut self.tally, &self.probes, |space, word| header.covers(space, word));
        self.probes.set_timer(self.governor.pace(self.watcher.need(), now));
        self.stacks.age(&self.processes, &self.probes);
        self.kernel.follow_modules(&mut self.probes);
        let cost = Duration::from_nanos(machine::thread_cpu_ns() - cpu_before);
        let interval = (self.age() / 2).clamp(cost * EARLY_DRAIN_SPACING, cost * DRAIN_SPACING);
        self.hurried_drains = self.hurried_drains.saturating_sub(1);
        self.next_drain = Instant::now()
            + match self.hurried_drains {
                0 => interval.clamp(DRAIN_INTERVAL, LONGEST_DRAIN_INTERVAL),
                _ => HURRIED_DRAIN_INTERVAL,
            };
        Ok(now)
    }

    fn age(&self) -> Duration {
        Duration::from_nanos(monotonic_ns() - self.started_at)
    }

    fn answer_surge(&mut self) {
        let now = monotonic_ns();
        if now < self.next_surge_check {
            return;
        }
        self.next_surge_check = now + SURGE_CHECK_INTERVAL_NS;
        let spent = self.probes.spending();
        if self.governor.sees_surge(now - self.started_at, spent) {
            self.keep_to_budget(now, spent);
        }
    }

    fn keep_to_budget(&mut self, now: u64, spent: Spending) {
        let process_ns = machine::process_cpu_ns() - self.process_before_ns;
        self.spent_ns = spent.cpu_ns + process_ns;
        self.governor.review(now - self.started_at, spent, process_ns);
        self.probes.set_thinning(self.governor.thinning());
    }

    fn snapshot(&mut self, walk: Walk) -> Result<Snapshot, Error> {
        // Only these processes' last rows are sure to be in this snapshot.
        self.read_events()?;
        let gone = self.processes.gone.clone();
        let ended_at = self.drain(walk)?;
        let counters = self.probes.counters();
        Probes::wait_for_programs();
        self.take_retired_rows()?;

        let interval = self.tally.take_interval(walk == Walk::Last);
        let context = naming::Context {
            symbols: &mut self.symbols,
            kernel: &mut self.kernel,
            processes: &self.processes,
            trace_started_at: self.started_at,
            start_ns: self.interval_started_at - self.started_at,
            duration_ns: ended_at - self.interval_started_at,
            timer_runs: self.probes.timer_failure().is_none(),
        };
        let (mut snapshot, unclaimed) = self.namer.name(interval, context);
        self.tally.carry_over(unclaimed);
        self.interval_started_at = ended_at;
        self.add_counters(&mut snapshot, counters);
        self.ledgers.add_to(&mut snapshot);
        self.governor.add_to(&mut snapshot);
        snapshot.blind_spots.extend(self.headers.blind_spots.iter().cloned());
        snapshot.blind_spots.extend(self.probes.timer_failure().map(|cause| BlindSpot::NoTimer {
            cause: cause.to_owned(),
            lacks_sys_admin: privileges::lacks_sys_admin(),
        }));
        snapshot
            .blind_spots
            .extend(self.probes.follow_hotplug().into_iter().map(|cpu| BlindSpot::CpuHotplug { cpu }));

        self.scouting.hand_over(&mut self.symbols);
        self.stacks.forget_spaces(&gone);
        self.postponed.retain(|(key, ..)| !gone.contains(&key.space));
        self.namer.header.forget_spaces(&gone);
        for &space in &gone {
            self.processes.forget(space, &mut self.symbols);
        }
        self.processes
            .forget_old_layouts(self.stacks.traces().chain(self.watcher.traces()), &mut self.symbols);
        if !gone.is_empty() {
            machine::return_free_memory();
        }
        Ok(snapshot)
    }

    fn add_counters(&mut self, snapshot: &mut Snapshot, now: Counters) {
        let before = std::mem::replace(&mut self.counted, now);
        let now = &self.counted;
        for (index, &(cause, events)) in now.lost.iter().enumerate() {
            snapshot
                .lost
                .count(cause, events.saturating_sub(before.lost.get(index).map_or(0, |lost| lost.1)));
        }
        snapshot.lost.dropped_wait_ns += now.lost_wait_ns.saturating_sub(before.lost_wait_ns);
        snapshot.thread_time_ns = Some(now.thread_ns.saturating_sub(before.thread_ns));
        snapshot.cpu_time_ns = Some(now.cpu_ns.saturating_sub(before.cpu_ns));
        let reported_ns = std::mem::replace(&mut self.reported_spent_ns, self.spent_ns);
        snapshot.overhead_cpu_ns = Some(self.spent_ns.saturating_sub(reported_ns));
    }
}
