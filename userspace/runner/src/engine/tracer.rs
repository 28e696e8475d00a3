//! One trace: it answers events at once, drains the tables on its tick, and has the sources name the rows.

use super::cpu_supply::Meter;
use super::looks::Looks;
use super::scouting::Scouting;
use crate::capture::{Capture, Handovers, Plan, Processes, Rows, Stacks, Tally, Trace};
use crate::claims::Claims;
use crate::executable::Executable;
use crate::governor::{self, Budget, Cost, Rates, TICK_NS};
use crate::join::Join;
use crate::source::{News, Source};
use crate::{Error, machine, privileges};
use lockscope_model::{BlindSpot, Loss, Snapshot};
use lockscope_probe::abi::counter;
use lockscope_probe::{Event, Features, Probes, ProcessChange, Row, Walk, monotonic_ns, pid_of, source_of};
use lockscope_symbols::kernel::KernelSymbols;
use lockscope_symbols::{SpaceId, Symbolizer};

/// More batches than the ring can hold, so a reader that stops here has seen all that was in it.
const BATCHES_IN_RING: usize = 2048;

const LOSSES: [(Loss, counter); 5] = [
    (Loss::SamplesDropped, counter::COUNTER_LOST_SAMPLES),
    (Loss::StacksDropped, counter::COUNTER_LOST_STACKS),
    (Loss::ProcessEventsDropped, counter::COUNTER_LOST_PROCESS_EVENTS),
    (Loss::ThreadsNotFollowed, counter::COUNTER_LOST_TASKS),
    (Loss::BlameDropped, counter::COUNTER_LOST_BLAME),
];

/// When things last happened, and what has been spent since.
#[derive(Default)]
struct Clock {
    ticked_at: u64,
    drained_at: u64,
    interval_started_at: u64,
    /// The CPU time of this process when it was last read.
    process_ns: u64,
    since_tick: Cost,
    interval_overhead_ns: u64,
    interval_was_thinned: bool,
    interval_had_windows: bool,
}

pub(super) struct Tracer<'a> {
    sources: Vec<Box<dyn Source>>,
    pub capture: Capture<'a>,
    _scouting: Scouting,
    budget: Budget,
    clock: Clock,
    cpus: Meter,
    looks: Looks,
}

impl<'a> Tracer<'a> {
    pub fn start(
        probes: Probes<'a>,
        sources: Vec<Box<dyn Source>>,
        kernel_symbols: KernelSymbols,
        features: &Features,
        plan: Plan,
    ) -> Result<Self, Error> {
        let (share, allows_windows) = (plan.options.overhead.0, features.allows("windows"));
        let budget = Budget { share, cpus: machine::online_cpus(), allows_windows };
        let symbols = Symbolizer::new(&plan.symbols);
        let scouting = Scouting::start(probes.newcomers()?, &symbols)?;
        let capture = Capture {
            plan,
            probes,
            symbols,
            kernel_symbols,
            has_kernel_stacks: false,
            processes: Processes::default(),
            stacks: Stacks::default(),
            handovers: Handovers::default(),
            claims: Claims::default(),
            tally: Tally::default(),
            rates: Rates::first(budget),
            started_at: 0,
        };
        let (clock, cpus, looks) = Default::default();
        let mut tracer = Self { sources, capture, _scouting: scouting, budget, clock, cpus, looks };
        tracer.begin().map(|()| tracer)
    }

    /// After a trace whose processes have all ended. The programs announce a stack only once, so those stay
    /// known; names start afresh, as the next command may be another build.
    pub fn begin_again(&mut self, plan: Plan) -> Result<(), Error> {
        for _ in 0..2 {
            self.take_retired_rows()?;
            self.capture.probes.retire_tables();
        }
        let capture = &mut self.capture;
        capture.symbols = Symbolizer::new(&plan.symbols);
        self._scouting = Scouting::start(capture.probes.newcomers()?, &capture.symbols)?;
        (capture.tally, capture.plan) = (Tally::default(), plan);
        self.begin()
    }

    fn begin(&mut self) -> Result<(), Error> {
        self.set_rates(Rates::first(self.budget));
        let capture = &mut self.capture;
        capture.probes.prepare_walk(Walk::First);
        capture.has_kernel_stacks = capture.probes.mark_bpf_code(capture.kernel_symbols.bpf_functions());
        for source in &mut self.sources {
            source.attach(capture)?;
        }
        // Attaching one source may have run the programs of another.
        capture.probes.forget_counts();
        capture.probes.follow_threads(capture.plan.scope)?;
        self.tell_all(News::Starting);
        self.cpus = Meter::start();
        let capture = &mut self.capture;
        let (now, process_ns) = (monotonic_ns(), machine::process_cpu_ns());
        capture.started_at = now;
        self.clock = Clock {
            ticked_at: now,
            drained_at: now,
            interval_started_at: now,
            process_ns,
            ..Clock::default()
        };
        let control = &mut capture.probes.globals().control;
        (control.looked_at, control.has_used_windows) = (now, 0);
        control.long_wait_ns = capture.plan.options.long_wait_ns();
        self.looks = Looks::new(capture.plan.options.trigger, now);
        capture.probes.walk_tasks()?;
        self.read_events()?;
        self.tell_all(News::Walked { at: now });
        Ok(())
    }

    fn set_rates(&mut self, rates: Rates) {
        self.capture.rates = rates;
        let control = &mut self.capture.probes.globals().control;
        control.allowance = rates.allowance as u32;
        control.lock_waits = rates.lock_waits();
        control.kernel_sleeps = rates.kernel_sleeps(self.budget);
        control.other_sleeps = rates.other_sleeps(self.budget);
    }

    pub fn detach(&mut self) {
        self.capture.probes.detach();
        self.sources.iter_mut().for_each(|source| source.detach());
    }

    pub fn age_ns(&self) -> u64 {
        monotonic_ns() - self.capture.started_at
    }

    fn tell_all(&mut self, news: News<'_>) {
        self.sources.iter_mut().for_each(|source| source.notice(news, &mut self.capture));
    }

    /// True while a source has more to do.
    pub fn catch_up(&mut self) -> bool {
        self.sources
            .iter_mut()
            .fold(false, |is_behind, source| is_behind | source.catch_up(&mut self.capture))
    }

    pub fn read_events(&mut self) -> Result<(), Error> {
        for _ in 0..BATCHES_IN_RING {
            let events = self.capture.probes.next_events()?;
            if events.is_empty() {
                break;
            }
            events.into_iter().for_each(|event| self.handle(event));
        }
        Ok(())
    }

    fn handle(&mut self, event: Event) {
        let Capture { symbols, processes, probes, stacks, handovers, .. } = &mut self.capture;
        match event {
            Event::Sample(row) => self.add(*row),
            Event::UserStack(stack) => {
                processes.add_layout(stack.space, SpaceId(stack.layout), symbols);
                stacks.add_user(&stack, symbols, probes);
            }
            Event::KernelStack { id, return_addresses } => {
                stacks.add(id, Trace::native(0, SpaceId(0), return_addresses.into()));
            }
            Event::Process { space, name, change, at } => {
                processes.apply(space, name.clone(), change, at, symbols);
                self.tell_all(News::Process { space, change, at });
                if let ProcessChange::Executed { program: Some(program), .. } = change
                    && let Some(file) = Executable::of(pid_of(space), name, program)
                    && !self.sources.iter().any(|source| source.prepares_for(&file))
                {
                    self.capture.probes.file_as_plain(program);
                }
            }
            Event::Handover(event) => handovers.add(&event, stacks.get(event.user_stack)),
            Event::OfSource { number, bytes } => {
                if let Some(source) =
                    self.sources.iter_mut().find(|source| source.number() == source_of(number))
                {
                    source.notice(News::Event(&bytes), &mut self.capture);
                }
            }
        }
    }

    fn add(&mut self, row: Row) {
        let (measure, trace) = (row.key.measure, self.capture.stacks.of_row(&row));
        if let Some(source) =
            self.sources.iter_mut().find(|source| source.number() == source_of(measure.metric))
        {
            let behind = self.capture.behind(&row, source.has_goroutines(measure));
            source.notice(News::Row(&row, trace.as_ref()), &mut self.capture);
            self.capture.tally.add(row, source.shape_of(measure), trace, behind);
        }
    }

    fn take_retired_rows(&mut self) -> Result<(), Error> {
        // A stack's announcement precedes the rows that use it.
        self.read_events()?;
        self.capture.probes.take_retired_rows()?.into_iter().for_each(|row| self.add(row));
        Ok(())
    }

    /// Takes the tables that the last drain retired, which no program can be using any more, and retires
    /// the others. Gives the time at which those were cut off.
    fn drain(&mut self, walk: Walk) -> Result<u64, Error> {
        let cpu_before = machine::thread_cpu_ns();
        self.take_retired_rows()?;
        self.capture.tally.begin_walk();
        self.capture.probes.prepare_walk(walk);
        self.capture.probes.walk_tasks()?;
        self.tell_all(News::Visiting);
        self.capture.probes.retire_tables();
        let now = monotonic_ns();
        self.clock.drained_at = now;
        self.capture.tally.closed_at = (walk == Walk::Last).then_some(now);
        self.read_events()?;

        self.tell_all(News::Walked { at: now });
        self.cpus.notice(self.capture.processes.alive());
        self.capture.stacks.age(&self.capture.processes, &mut self.capture.probes);
        if self.capture.kernel_symbols.notice_new_modules() {
            self.tell_all(News::ModuleLoaded);
        }
        self.clock.since_tick.drain_ns = machine::thread_cpu_ns() - cpu_before;
        Ok(now)
    }

    fn measure_cost(&mut self) {
        let has_windows = std::mem::take(&mut self.capture.probes.globals().control.has_used_windows) != 0;
        let (clock, mut take) = (&mut self.clock, |which: counter| self.capture.probes.take_count(which.0));
        let (following_ns, steady_ns) =
            (take(counter::COUNTER_FOLLOWING_NS), take(counter::COUNTER_STEADY_NS));
        let thinned_runs = take(counter::COUNTER_THINNED_RUNS);
        let process_ns = machine::process_cpu_ns() - clock.process_ns;
        clock.process_ns += process_ns;
        clock.since_tick.following_ns += following_ns;
        clock.since_tick.steady_ns += steady_ns;
        clock.since_tick.process_ns += process_ns;
        clock.since_tick.newcomers += take(counter::COUNTER_NEWCOMERS);
        clock.since_tick.runs += take(counter::COUNTER_RUNS_OF_EVENTS);
        clock.since_tick.thinned_runs += thinned_runs;
        clock.since_tick.has_windows |= has_windows;
        clock.interval_overhead_ns += following_ns + steady_ns + process_ns;
        clock.interval_was_thinned |= thinned_runs > 0;
        clock.interval_had_windows |= has_windows;
    }

    /// Has the programs follow each thread that has slept for long outside a window.
    fn look_for_stalls(&mut self) -> Result<(), Error> {
        let (now, control) = (monotonic_ns(), &mut self.capture.probes.globals().control);
        control.looking_at = now;
        // A sleep that began just before the last look was too young for it, so the last tick's windows count too.
        let has_windows = self.capture.rates.has_windows
            || self.clock.since_tick.has_windows
            || control.has_used_windows != 0;
        self.looks.note(now, has_windows);
        if has_windows {
            self.capture.probes.prepare_walk(Walk::Look);
            self.tell_all(News::Looking);
            self.capture.probes.walk_tasks()?;
            // Their stacks are read while they still sleep.
            self.read_events()?;
        }
        self.capture.probes.globals().control.looked_at = now;
        Ok(())
    }

    pub fn until_tick_ns(&self) -> u64 {
        (self.clock.ticked_at + TICK_NS).min(self.looks.next_at()).saturating_sub(monotonic_ns())
    }

    pub fn tick_if_due(&mut self) -> Result<(), Error> {
        let now = monotonic_ns();
        let elapsed_ns = now - self.clock.ticked_at;
        if elapsed_ns >= TICK_NS || now >= self.looks.next_at() {
            self.look_for_stalls()?;
        }
        if elapsed_ns < TICK_NS {
            return Ok(());
        }
        self.measure_cost();
        let cost = Cost { elapsed_ns, age_ns: self.age_ns(), ..self.clock.since_tick };
        (self.clock.ticked_at, self.clock.since_tick) =
            (now, Cost { drain_ns: cost.drain_ns, ..Cost::default() });
        let rates = governor::next_rates(self.budget, self.capture.rates, &cost);
        self.set_rates(rates);
        // At the nearest tick.
        if now - self.clock.drained_at + TICK_NS / 2 >= rates.drain_interval_ns {
            self.drain(Walk::Periodic)?;
        }
        Ok(())
    }

    pub fn snapshot(&mut self, walk: Walk) -> Result<Snapshot, Error> {
        // No look can be taken while the rows are named.
        if self.capture.plan.options.trigger.is_some() {
            self.look_for_stalls()?;
        }
        // Only these processes' last rows are sure to be in this snapshot.
        self.read_events()?;
        let gone = self.capture.processes.gone.clone();
        let ended_at = self.drain(walk)?;
        let mut snapshot = self.close_interval(ended_at);
        self.sources.iter_mut().for_each(|source| source.close_interval(&mut self.capture, &mut snapshot));
        Probes::wait_for_programs();
        self.take_retired_rows()?;

        let capture = &mut self.capture;
        let (mut rows, lost) = capture.tally.take_interval(walk == Walk::Last);
        let mut join = Join::new(Snapshot { lost, ..snapshot });
        for source in &mut self.sources {
            let own: Rows =
                rows.extract_if(.., |(key, _)| source_of(key.measure.metric) == source.number()).collect();
            let unnamed = source.name(own, capture, &mut join);
            capture.tally.carry_over(unnamed);
            join.end_turn();
        }
        let mut snapshot = join.finish();
        let Capture { symbols, processes, claims, stacks, .. } = capture;
        snapshot.blind_spots.extend(privileges::closed_processes(processes.alive()));
        snapshot
            .blind_spots
            .extend(symbols.blind_spots(processes.spaces().map(|space| processes.layout(space))));

        symbols.adopt_scouted();
        stacks.forget_spaces(&gone);
        claims.forget_spaces(&gone);
        gone.iter().for_each(|&space| processes.forget(space, symbols));
        processes.forget_old_layouts(stacks.layouts(), symbols);
        if !gone.is_empty() {
            machine::return_free_memory();
        }
        Ok(snapshot)
    }

    /// The snapshot as far as the counters tell it.
    fn close_interval(&mut self, ended_at: u64) -> Snapshot {
        self.measure_cost();
        let (clock, Capture { probes, plan, started_at, tally, .. }) = (&mut self.clock, &mut self.capture);
        let began_at = std::mem::replace(&mut clock.interval_started_at, ended_at);
        let mut snapshot = Snapshot {
            start_ns: began_at - *started_at,
            duration_ns: ended_at - began_at,
            thread_time_ns: Some(probes.take_count(counter::COUNTER_THREAD_NS.0)),
            cpu_time_ns: Some(probes.take_count(counter::COUNTER_CPU_NS.0)),
            overhead_cpu_ns: Some(std::mem::take(&mut clock.interval_overhead_ns)),
            long_wait_ns: Some(plan.options.long_wait_ns()),
            ..Snapshot::default()
        };
        snapshot.cpu_supply = self.cpus.close_interval(&snapshot);
        LOSSES.into_iter().for_each(|(cause, which)| tally.lost.count(cause, probes.take_count(which.0)));
        tally.lost.count(Loss::RecursionMisses, probes.take_recursion_misses());
        tally.lost.dropped_wait_ns = probes.take_count(counter::COUNTER_LOST_WAIT_NS.0);
        let budget = || plan.options.overhead.to_string();
        if std::mem::take(&mut clock.interval_was_thinned) {
            snapshot.blind_spots.insert(BlindSpot::SampledWaits { budget: budget() });
        }
        if std::mem::take(&mut clock.interval_had_windows) {
            snapshot.blind_spots.insert(BlindSpot::TracedInWindows { budget: budget() });
        }
        snapshot.blind_spots.extend(self.looks.take_blind_spot());
        snapshot
    }
}
