//! Trials of made-up programs on a made-up machine, whose true figures the tests know.

use super::rounds::{Evidence, Kind, Referee, Rounds, Slot};
use lockscope_model::trials::{Better, Figure, LockSample, Measures, Per, Profile, THROUGHPUT, Trial};
use lockscope_model::{HoldSource, LockKind, Space};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use std::time::Duration;

const THREADS: u64 = 4;
const SECOND: u64 = 1_000_000_000;

/// Standard deviations of logarithms, and the chance of a ruined run.
#[derive(Clone, Copy)]
pub struct Noise {
    pub run: f64,
    pub wait: f64,
    /// Of each step of a slow random walk, which all figures follow.
    pub drift: f64,
    pub ruined: f64,
    /// What each trial adds to the clock.
    pub run_time: Duration,
}

impl Noise {
    pub const QUIET: Self =
        Self { run: 0.02, wait: 0.15, drift: 0.0, ruined: 0.0, run_time: Duration::from_secs(1) };
    pub const DRIFTING: Self = Self { run: 0.05, wait: 0.3, drift: 0.05, ruined: 0.05, ..Self::QUIET };
}

/// Per operation.
#[derive(Clone)]
pub struct Lock {
    pub name: String,
    pub caller: String,
    pub wait_ns: f64,
    pub hold_ns: Option<f64>,
}

#[derive(Clone)]
pub struct Program {
    pub throughput: f64,
    pub hits: f64,
    pub locks: Vec<Lock>,
}

impl Program {
    /// Each operation takes 2 ms of thread time, of which each lock's hold is 2.5% and its wait 1.5%.
    pub fn with_locks(locks: usize) -> Self {
        let lock = |index| Lock {
            name: format!("lock{index}"),
            caller: format!("caller{index}"),
            wait_ns: 30e3,
            hold_ns: Some(50e3),
        };
        Self { throughput: 2000.0, hits: 0.9, locks: (0..locks).map(lock).collect() }
    }
}

pub fn measures() -> Measures {
    Measures {
        figures: vec![Figure { name: THROUGHPUT.to_owned(), better: Better::Higher }],
        per: Per::Operation,
    }
}

/// Adds the rounds that the referee asks for, in which each trial runs `program`.
pub fn play(
    referee: &impl Referee,
    mut rounds: Rounds,
    mut evidence: Evidence,
    mut machine: SimulatedMachine,
    program: impl Fn(Slot) -> Program,
) -> Evidence {
    while let Some(slot) = rounds.next(|looks| referee.next_look(looks, &evidence)) {
        if evidence.clock.is_up(referee, slot, evidence.variants.len()) {
            return Evidence { out_of_time: true, ..evidence };
        }
        evidence.clock.record(slot, machine.noise.run_time);
        let trial = machine.run(&program(slot), slot.round, slot.kind == Kind::Traced);
        evidence.variants[slot.variant].trials.push(trial);
    }
    evidence
}

pub struct SimulatedMachine {
    noise: Noise,
    random: SmallRng,
    load: f64,
}

impl SimulatedMachine {
    pub fn new(noise: Noise, seed: u64) -> Self {
        Self { noise, random: SmallRng::seed_from_u64(!seed), load: 0.0 }
    }

    /// Log-normal, by the Box-Muller transform.
    fn factor(&mut self, deviation: f64) -> f64 {
        let (radius, angle) = (1.0 - self.random.random::<f64>(), self.random.random::<f64>());
        (deviation * (-2.0 * radius.ln()).sqrt() * (std::f64::consts::TAU * angle).cos()).exp()
    }

    pub fn run(&mut self, program: &Program, round: usize, traced: bool) -> Trial {
        self.load = 0.98 * self.load + self.factor(self.noise.drift).ln();
        let ruin = if self.random.random_bool(self.noise.ruined) { 2.0 } else { 1.0 };
        let slowdown = self.load.exp() * ruin * self.factor(self.noise.run);
        let work = program.throughput / slowdown;
        let figures =
            [(THROUGHPUT.to_owned(), work), ("hits".to_owned(), program.hits * self.factor(0.001))].into();
        let sample = |lock: &Lock| {
            let hold_ns = lock.hold_ns.map(|ns| ns * work * slowdown * self.factor(self.noise.wait / 2.0));
            LockSample {
                explanation: Default::default(),
                id: lock.name.clone(),
                id_stable: true,
                name: lock.name.clone(),
                space: Space::User,
                kind: LockKind::Mutex,
                wait_ns: (lock.wait_ns * work * slowdown.powi(2) * self.factor(self.noise.wait)) as u64,
                wait_p99_ns: None,
                wait_max_ns: None,
                hold_ns: hold_ns.map(|ns| ns as u64),
                hold_source: hold_ns.and(Some(HoldSource::OwnerSamples)),
                utilization: hold_ns.map(|ns| ns / SECOND as f64),
                callers: vec![lock.caller.clone()],
            }
        };
        let profile = traced.then(|| Profile {
            duration_ns: SECOND,
            thread_time_ns: Some(THREADS * SECOND),
            cpu_time_ns: Some(SECOND),
            locks: program.locks.iter().map(sample).collect(),
            ..Profile::default()
        });
        Trial { round, figures, units: Default::default(), work, profile }
    }
}
