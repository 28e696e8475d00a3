use super::*;
use crate::trials::rounds::Rounds;
use crate::trials::simulation::{Noise, Program, SimulatedMachine, measures, play};
use lockscope_model::trials::FailedTrial;

fn sweep(
    parameters: &[&str],
    noise: Noise,
    seed: u64,
    program: impl Fn(&Params) -> Program,
) -> (SweepPlan, Evidence) {
    let mut plan = SweepPlan {
        command: String::new(),
        machine: Machine::default(),
        grid: Grid::new(parameters.iter().map(|text| text.parse().unwrap()).collect()).unwrap(),
        measures: measures(),
        tolerance: 0.1,
        looks: vec![5],
        traced_runs: 5,
        scale: None,
    };
    plan.measures.figures.push(Figure { name: "hits".to_owned(), better: Better::Higher });
    let points = &plan.grid.points;
    let (rounds, none) = (Rounds::seeded(points.len(), seed), Evidence::of(vec![Vec::new(); points.len()]));
    let evidence =
        play(&plan, rounds, none, SimulatedMachine::new(noise, seed), |slot| program(&points[slot.variant]));
    (plan, evidence)
}

fn sharded(params: &Params) -> Program {
    let shards: f64 = params["shards"].parse().unwrap();
    let mut program = Program::with_locks(2);
    program.throughput *= 2.0 - 1.0 / shards;
    program.hits -= 0.02 * shards.log2();
    program.locks[0].wait_ns = 1e5 / shards;
    program.locks[1].wait_ns = 1e4 * shards.log2();
    program
}

#[test]
fn the_smallest_value_near_the_best_wins_with_its_gain_and_cost() {
    let (plan, results) = sweep(&["shards=1,64,16,2,8"], Noise::QUIET, 1, sharded);
    let sweep = plan.summarize(&results);
    assert_eq!(sweep.recommended.unwrap()["shards"], "8", "{}", sweep.summary);
    let advice = sweep.recommendation.unwrap();
    let gain = advice.gain.change.unwrap();
    assert!(gain.low < 1.875 && 1.875 < gain.high, "{gain:?}");
    assert!(advice.costs[0].worse && sweep.summary.contains("but hits fell"), "{}", sweep.summary);
    let directions: Vec<_> =
        advice.moved.iter().map(|row| (row.lock.as_str(), row.to_ns > row.from_ns)).collect();
    assert_eq!(directions, [("lock0", false), ("lock1", true)]);
    assert_eq!([0, 1].map(|point| sweep.points[point].top_lock.as_deref()), [Some("lock0"), Some("lock1")]);
}

#[test]
fn a_point_that_failed_or_an_unfinished_sweep_is_not_recommended() {
    let (plan, mut results) = sweep(&["shards=1,8,16"], Noise::QUIET, 1, sharded);
    assert_eq!(plan.summarize(&Evidence { cut_short: true, ..results.clone() }).recommended, None);
    let failure =
        FailedTrial { of: String::new(), reason: String::new(), output: String::new(), deadlocked: false };
    results.variants[1].failures.push(failure);
    assert_eq!(plan.summarize(&results).recommended.unwrap()["shards"], "16");
}

#[test]
fn a_parameter_that_does_nothing_gets_no_recommendation() {
    for noise in [Noise::QUIET, Noise::DRIFTING] {
        let recommends = |seed: &u64| {
            let (plan, results) = sweep(&["x=1..5"], noise, *seed, |_| Program::with_locks(0));
            plan.summarize(&results).recommended.is_some()
        };
        assert!((0..400).filter(recommends).count() <= 10);
    }
}

#[test]
fn a_value_with_the_best_median_and_ruined_runs_is_not_recommended() {
    let (plan, _) = sweep(&["x=1,2"], Noise::QUIET, 1, |_| Program::with_locks(0));
    let mut machine = SimulatedMachine::new(Noise::QUIET, 1);
    let results = [(1000.0, 1000.0), (2000.0, 50.0)].map(|(usual, rare)| {
        let run = |round| {
            let throughput = if round == 7 { rare } else { usual };
            machine.run(&Program { throughput, ..Program::with_locks(0) }, round, false)
        };
        (0..25).map(run).collect()
    });
    let summary = plan.summarize(&Evidence::of(results)).summary;
    assert!(
        summary.starts_with("By its median x=2 would win, but its throughput was far worse in 1 of 25"),
        "{summary}"
    );
}

#[test]
fn stored_runs_hold_under_noise_and_not_after_a_real_change() {
    let noise = Noise { run: 0.1, ..Noise::QUIET };
    let refusals = |speed: f64| {
        let refuses = |seed: &u64| {
            let (plan, results) = sweep(&["x=1"], noise, *seed, |_| Program::with_locks(0));
            let mut machine = SimulatedMachine::new(noise, seed + 1000);
            let now = Program { throughput: 2000.0 * speed, ..Program::with_locks(0) };
            let stored = &results.variants[0].trials;
            plan.movement_since(stored, |round| Some(machine.run(&now, round, false))).is_some()
        };
        (0..200).filter(refuses).count()
    };
    assert!(refusals(1.0) <= 2 && refusals(2.0) == 200 && refusals(0.5) == 200);
}

#[test]
fn settings_are_judged_at_the_most_cpus_and_fitted_across_them() {
    let program = |params: &Params| {
        let [shards, cpus] = ["shards", CPUS].map(|name| params[name].parse::<f64>().unwrap());
        Program {
            throughput: 1e3 * cpus / (1.0 + 0.01 * cpus * (cpus - 1.0) / shards),
            ..Program::with_locks(0)
        }
    };
    let (plan, results) = sweep(&["shards=1,64", "cpus=1..32:x2"], Noise::QUIET, 1, program);
    let sweep = plan.summarize(&results);
    assert_eq!(sweep.recommended, Some(Params::from([("shards".to_owned(), "64".to_owned())])));
    let [one, many] = [0, 1].map(|series| sweep.fits[series].peak);
    assert!(
        (9.0..11.0).contains(&one.unwrap().n) && many.is_none_or(|peak| peak.projection),
        "{:?}",
        sweep.fits
    );
}
