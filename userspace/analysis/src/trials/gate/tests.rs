//! The gate on simulated trials: how often it cries wolf, and what it catches.

use super::*;
use crate::trials::clock::Clock;
use crate::trials::rounds::{Kind, Rounds, Slot};
use crate::trials::simulation::{Lock, Noise, Program, SimulatedMachine, measures, play};
use lockscope_model::trials::{Matched, Profile};

fn gate() -> Gate {
    Gate {
        baseline: Baseline::Interleaved { command: "old".to_owned() },
        candidate: "new".to_owned(),
        machine: Machine::default(),
        measures: measures(),
        thresholds: Thresholds::default(),
        budgets: Budgets::default(),
        schedule: Schedule::at_least(0),
        proves_better: false,
        trace: true,
        accepted_blind_spots: Vec::new(),
        accepts_other_machine: false,
    }
}

fn without_overtime() -> Gate {
    Gate { schedule: Schedule::between(0, 40), ..gate() }
}

fn simulate(gate: &Gate, noise: Noise, seed: u64, program: impl Fn(Slot) -> Program) -> Evidence {
    let sides = 1 + usize::from(matches!(gate.baseline, Baseline::Interleaved { .. }));
    let none = Evidence::of([Vec::new(), Vec::new()]);
    play(gate, Rounds::seeded(sides, seed), none, SimulatedMachine::new(noise, seed), program)
}

fn gather(gate: &Gate, old: &Program, new: &Program, noise: Noise, seed: u64) -> Evidence {
    simulate(gate, noise, seed, |slot| if slot.variant == BASELINE { old } else { new }.clone())
}

fn stored() -> Baseline {
    Baseline::Stored { command: String::new(), file: String::new(), machine: Machine::default() }
}

fn check(gate: &Gate, old: &Program, new: &Program) -> Check {
    gate.judge(&gather(gate, old, new, Noise::QUIET, 1))
}

/// Passes, inconclusive results and failures.
fn tally(gate: &Gate, old: &Program, new: &Program, noise: Noise, comparisons: u64) -> [u64; 3] {
    let mut counts = [0; 3];
    for seed in 0..comparisons {
        let verdict = gate.judge(&gather(gate, old, new, noise, seed)).verdict;
        counts[(verdict as usize).min(2)] += 1;
    }
    println!("{counts:?}");
    counts
}

#[test]
fn looks_grow_by_half_and_end_at_the_cap() {
    let looks = |least, most| Schedule::between(least, most).looks;
    assert_eq!(looks(0, 40), [5, 8, 12, 18, 27, 40]);
    assert_eq!(Schedule::at_least(12).looks, [12, 18, 27, 40, 60, 90, 135, 200]);
    assert_eq!([looks(10, 16), looks(0, 3)], [vec![10, 16], vec![3]]);
}

#[test]
fn a_program_compared_with_itself_rarely_regresses_under_drift() {
    let program = Program::with_locks(3);
    let [passes, _, regressions] = tally(&gate(), &program, &program, Noise::DRIFTING, 300);
    assert!(passes >= 270 && regressions <= 3);
}

#[test]
fn significance_alone_holds_false_alarms_to_its_level_over_all_locks_and_looks() {
    let thresholds = Thresholds { metric_effect: 1e-6, lock_effect: 1e-6, ..Thresholds::default() };
    let program = Program::with_locks(3);
    // At a true rate of 1%, more than 8 in 300 has a chance of 0.4%.
    assert!(tally(&Gate { thresholds, ..gate() }, &program, &program, Noise::DRIFTING, 300)[2] <= 8);
}

#[test]
fn a_program_compared_with_itself_passes_on_a_quiet_machine() {
    let program = Program::with_locks(20);
    assert_eq!(tally(&gate(), &program, &program, Noise::QUIET, 20), [20, 0, 0]);
}

#[test]
fn one_doubled_hold_among_twenty_is_caught_and_never_passes() {
    let old = Program::with_locks(20);
    let mut new = old.clone();
    new.locks[7].hold_ns = Some(100e3);
    let [passes, _, regressions] = tally(&gate(), &old, &new, Noise::DRIFTING, 20);
    assert!(passes == 0 && regressions >= 18);
    let check = check(&gate(), &old, &new);
    assert_eq!((check.locks[0].name.as_str(), check.locks[0].verdict), ("lock7", Verdict::Regression));
    assert!(check.locks[1..].iter().all(|lock| lock.verdict != Verdict::Regression));
    assert!(check.reasons[0].starts_with("lock7: hold rose"), "{:?}", check.reasons);
}

#[test]
fn a_real_change_below_the_minimum_effect_passes_and_one_at_it_rarely_does() {
    let old = Program::with_locks(0);
    let slower = |share: f64| Program { throughput: old.throughput * (1.0 - share), ..old.clone() };
    assert_eq!(tally(&gate(), &old, &slower(0.04), Noise::QUIET, 50), [50, 0, 0]);
    assert!(tally(&gate(), &old, &slower(0.1), Noise::QUIET, 200)[0] <= 10);
    assert!(tally(&gate(), &old, &slower(0.2), Noise::DRIFTING, 100)[2] >= 95);
    assert_eq!(check(&gate(), &slower(0.5), &old).verdict, Verdict::Pass);
}

#[test]
fn runs_go_on_until_the_lock_behind_a_regression_is_named() {
    let old = Program::with_locks(2);
    let mut new = Program { throughput: old.throughput / 2.0, ..old.clone() };
    new.locks[0].hold_ns = Some(100e3);
    new.locks[1].wait_ns *= 8.0;
    for seed in 0..10 {
        let check = gate().judge(&gather(&gate(), &old, &new, Noise { wait: 0.6, ..Noise::QUIET }, seed));
        assert!(
            check.reasons.iter().any(|reason| reason.starts_with("lock1: wait rose")),
            "{:?}",
            check.reasons
        );
        assert_eq!(check.candidate.untraced_runs, 5);
    }
}

#[test]
fn too_few_runs_are_inconclusive() {
    let program = Program::with_locks(1);
    assert_eq!(
        check(&Gate { schedule: Schedule::exactly(1), ..gate() }, &program, &program).verdict,
        Verdict::Inconclusive
    );
}

#[test]
fn a_cheap_lock_cannot_regress_and_a_costly_new_one_does() {
    let old = Program::with_locks(1);
    let with = |wait_ns| {
        let extra = Lock { name: "extra".to_owned(), caller: "fresh".to_owned(), wait_ns, hold_ns: None };
        Program { locks: [old.locks.clone(), vec![extra]].concat(), ..old.clone() }
    };
    assert_eq!(check(&gate(), &with(100.0), &with(5_000.0)).verdict, Verdict::Pass);
    assert_eq!(check(&gate(), &old, &with(5_000.0)).verdict, Verdict::Pass);
    assert_eq!(check(&gate(), &with(100_000.0), &old).verdict, Verdict::Pass);
    let new = check(&gate(), &old, &with(100_000.0));
    assert_eq!((new.verdict, new.locks[0].matched), (Verdict::Regression, Matched::New));
}

#[test]
fn a_lock_whose_id_changed_is_matched_by_its_callers() {
    let old = Program::with_locks(3);
    let mut new = old.clone();
    new.locks.iter_mut().for_each(|lock| lock.name += "_rebuilt");
    let same = check(&gate(), &old, &new);
    assert_eq!(same.verdict, Verdict::Pass);
    assert_eq!(same.locks.iter().map(|lock| lock.matched).collect::<Vec<_>>(), [Matched::Callers; 3]);
    new.locks[1].wait_ns *= 4.0;
    assert_eq!(check(&gate(), &old, &new).locks[0].name, "lock1_rebuilt");
}

#[test]
fn a_hold_that_one_side_did_not_measure_is_not_taken_for_zero() {
    let new = Program::with_locks(1);
    let mut old = new.clone();
    old.locks[0].hold_ns = None;
    assert_eq!(check(&gate(), &new, &old).verdict, Verdict::Inconclusive);
    assert_eq!(check(&gate(), &old, &new).verdict, Verdict::Inconclusive);
}

#[test]
fn a_stored_baseline_is_compared_without_pairs() {
    let old = Program::with_locks(2);
    let earlier = gather(&Gate { schedule: Schedule::exactly(10), ..gate() }, &old, &old, Noise::QUIET, 9);
    let gate = Gate { baseline: stored(), ..gate() };
    let verdict = |new: &Program| {
        let evidence = Evidence::of([Vec::new(), earlier.variants[BASELINE].trials.clone()]);
        let machine = SimulatedMachine::new(Noise::QUIET, 1);
        gate.judge(&play(&gate, Rounds::seeded(1, 1), evidence, machine, |_| new.clone())).verdict
    };
    assert_eq!(verdict(&old), Verdict::Pass);
    assert_eq!(verdict(&Program { throughput: 1500.0, ..old.clone() }), Verdict::Regression);
}

#[test]
fn a_trace_that_cannot_vouch_for_the_locks_is_never_a_pass() {
    let program = Program::with_locks(1);
    let clean = gather(&gate(), &program, &program, Noise::QUIET, 1);
    let verdict = |gate: &Gate, spoil: fn(&mut Profile)| {
        let mut evidence = clean.clone();
        let trials = &mut evidence.variants[CANDIDATE].trials;
        trials.iter_mut().filter_map(|trial| trial.profile.as_mut()).for_each(spoil);
        gate.judge(&evidence).verdict
    };
    let blind: fn(&mut Profile) = |profile| profile.blind_spots.push(BlindSpot::VirtualThreads);
    let faults = [
        blind,
        |profile| profile.lost_wait_ns = 50_000_000,
        |profile| profile.lost_event_share = 0.2,
        |profile| (profile.cpu_time_ns, profile.locks) = (Some(0), Vec::new()),
    ];
    assert_eq!(faults.map(|fault| verdict(&gate(), fault)), [Verdict::Inconclusive; 4]);
    assert_eq!(verdict(&gate(), |_| ()), Verdict::Pass);
    assert_eq!(verdict(&gate(), |profile| profile.blind_spots.push(BlindSpot::LockDebugging)), Verdict::Pass);
    let accepting =
        |given: &str| verdict(&Gate { accepted_blind_spots: vec![given.to_owned()], ..gate() }, blind);
    assert_eq!(
        ["Flight Recorder", "virtual-threads", "unknown-runtime"].map(accepting),
        [Verdict::Pass, Verdict::Pass, Verdict::Inconclusive]
    );
    assert_eq!(gate().judge(&Evidence { cut_short: true, ..clean.clone() }).verdict, Verdict::Inconclusive);
    assert_eq!(Gate { baseline: Baseline::None, ..gate() }.judge(&clean).verdict, Verdict::Inconclusive);
}

#[test]
fn budgets_pass_fail_or_say_that_they_could_not_look() {
    let program = Program::with_locks(2);
    let cases = [
        ("[metrics.throughput]\nmin = '1.8k'", Verdict::Pass),
        ("[metrics.throughput]\nmin = 2200", Verdict::Regression),
        ("[locks.'lock*']\nmax_wait = '45us'\nmax_hold = '60us'\nmax_utilization = '15%'", Verdict::Pass),
        ("[locks.lock1]\nmax_wait_share = '1%'", Verdict::Regression),
        ("[locks.lock1]\nmax_wait = 0", Verdict::Regression),
        ("[total]\nmax_wait = '45us'", Verdict::Regression),
        ("[locks.lock1]\nmax_wait_p99 = '1s'", Verdict::Inconclusive),
        ("[locks.lokc1]\nmax_wait = '1s'", Verdict::Inconclusive),
        ("[locks.lokc1]\nmax_wait = '1s'\noptional = true", Verdict::Pass),
    ];
    for (text, verdict) in cases {
        let budgets = Budgets::parse(text.as_bytes(), &measures().figures).unwrap();
        assert_eq!(
            check(&Gate { baseline: Baseline::None, budgets, ..gate() }, &program, &program).verdict,
            verdict,
            "{text}"
        );
    }
}

/// The sides run `usual`, but for the rounds in which `odd` gives another program.
fn with_odd_runs(gate: &Gate, usual: &Program, odd: impl Fn(Slot) -> Option<Program>) -> Check {
    gate.judge(&simulate(gate, Noise::QUIET, 1, |slot| odd(slot).unwrap_or_else(|| usual.clone())))
}

#[test]
fn ruined_runs_rule_out_a_pass_unless_the_baseline_suffers_as_much() {
    let usual = Program::with_locks(0);
    let verdict = |ruin: fn(Slot) -> Option<f64>| {
        let slowed = |slot| ruin(slot).map(|times| Program { throughput: 2000.0 / times, ..usual.clone() });
        with_odd_runs(&without_overtime(), &usual, slowed).verdict
    };
    assert_eq!(
        verdict(|slot| (slot.variant == CANDIDATE && slot.round == 1).then_some(3.0)),
        Verdict::Inconclusive
    );
    assert_eq!(verdict(|slot| (slot.variant == BASELINE && slot.round == 1).then_some(50.0)), Verdict::Pass);
    assert_eq!(verdict(|slot| (slot.round == slot.variant).then_some(50.0)), Verdict::Pass);
    // One slow run of the baseline excuses no stalls of the candidate.
    let mild_and_severe =
        |slot: Slot| (slot.round % 40 == 1).then_some(if slot.variant == BASELINE { 3.0 } else { 90.0 });
    assert_eq!(verdict(mild_and_severe), Verdict::Inconclusive);
}

#[test]
fn a_lock_that_stalls_in_a_few_runs_passes_neither_a_comparison_nor_a_budget() {
    let usual = Program::with_locks(1);
    let mut stalled = usual.clone();
    stalled.locks[0].wait_ns *= 40.0;
    let odd = |slot: Slot| (slot.variant == CANDIDATE && slot.round % 9 == 3).then(|| stalled.clone());
    let check = with_odd_runs(&gate(), &usual, odd);
    assert_eq!(check.verdict, Verdict::Inconclusive);
    assert_eq!(check.locks[0].wait.ruined.map(|ruined| (ruined.baseline, ruined.candidate)), Some((0, 5)));

    let budgets = Budgets::parse(b"[locks.lock0]\nmax_wait = '70us'", &[]).unwrap();
    let check = with_odd_runs(&Gate { baseline: Baseline::None, budgets, ..gate() }, &usual, odd);
    assert_eq!(
        check.reasons,
        [
            "max_wait of lock0: 5 of 40 runs were far past the limit.",
            "No number of runs would give a pass while that is so."
        ]
    );
}

#[test]
fn every_change_is_the_ratio_of_the_figures_beside_it() {
    let program = Program::with_locks(3);
    let paired = Gate { schedule: Schedule::exactly(12), ..gate() };
    let evidence = gather(&paired, &program, &program, Noise::DRIFTING, 3);
    for check in [paired.judge(&evidence), Gate { baseline: stored(), ..paired }.judge(&evidence)] {
        for row in check.locks.iter().map(|lock| &lock.wait).chain([&check.metrics[0].compared]) {
            assert!((row.to.unwrap() / row.from.unwrap() / row.change.unwrap().ratio - 1.0).abs() < 1e-9);
            assert_eq!([row.trimmed.baseline.len(), row.trimmed.candidate.len()], [4, 4]);
        }
    }
}

#[test]
fn only_a_candidate_that_is_better_and_nowhere_worse_may_become_the_baseline() {
    let old = Program::with_locks(1);
    let improves = |speed: f64, wait: f64| {
        let mut new = Program { throughput: old.throughput * speed, ..old.clone() };
        new.locks[0].wait_ns *= wait;
        let gate = Gate { schedule: Schedule::exactly(40), ..gate() };
        gate.is_improvement(&gather(&gate, &old, &new, Noise::QUIET, 1))
    };
    assert!(improves(1.05, 1.0) && improves(1.01, 0.1));
    assert!(!improves(1.0, 1.0) && !improves(0.95, 0.1) && !improves(1.05, 1.3));
}

/// A program whose one lock is waited for during this share of thread time.
fn waiting(share: f64) -> Program {
    let mut program = Program::with_locks(1);
    (program.locks[0].wait_ns, program.locks[0].hold_ns) = (share * 2e6, None);
    program
}

fn faster(times: f64) -> Program {
    Program { throughput: 2000.0 * times, ..Program::with_locks(0) }
}

/// As the waits behind a few preempted holders are.
const ERRATIC: Noise = Noise { wait: 0.7, ..Noise::QUIET };
const SHAKY: Noise = Noise { run: 0.15, ..Noise::QUIET };

#[test]
fn an_erratic_lock_that_costs_little_does_not_keep_the_verdict_open() {
    assert!(tally(&without_overtime(), &waiting(0.008), &waiting(0.008), ERRATIC, 40)[0] >= 39);
}

#[test]
fn a_lock_that_rose_by_both_the_effect_and_the_cost_rarely_passes() {
    for (old, new) in [(0.0, 0.01), (0.005, 0.015), (0.02, 0.03), (0.1, 0.15)] {
        // At a true rate of 2.5%, more than 7 in 100 has a chance of 0.4%.
        let noise = Noise { wait: 0.3, ..Noise::QUIET };
        assert!(tally(&gate(), &waiting(old), &waiting(new), noise, 100)[0] <= 7, "{old} to {new}");
    }
}

#[test]
fn a_lock_that_doubles_to_the_cost_regresses_though_its_rise_is_smaller() {
    assert_eq!(tally(&gate(), &waiting(0.007), &waiting(0.014), Noise::QUIET, 20), [0, 0, 20]);
}

#[test]
fn only_short_runs_get_overtime() {
    let program = waiting(0.2);
    let short = Noise { run_time: Duration::from_millis(200), ..ERRATIC };
    assert!(tally(&without_overtime(), &program, &program, short, 20)[0] <= 12);
    assert_eq!(tally(&gate(), &program, &program, short, 20), [20, 0, 0]);
    let long = Noise { run_time: Duration::from_secs(60), run: 0.2, ..Noise::QUIET };
    let check = gate().judge(&gather(&gate(), &faster(1.0), &faster(1.0), long, 1));
    assert_eq!((check.candidate.untraced_runs, check.out_of_time), (40, true));
}

#[test]
fn overtime_clears_one_hiccup_and_no_stall_that_recurs_or_is_costly() {
    let outcome = |gate: &Gate, every: usize, times: f64| {
        let odd =
            |slot: Slot| (slot.variant == CANDIDATE && slot.round % every == 1).then(|| faster(1.0 / times));
        let check = with_odd_runs(gate, &faster(1.0), odd);
        (check.verdict, check.candidate.untraced_runs)
    };
    assert_eq!(outcome(&gate(), 1000, 3.0), (Verdict::Pass, 60));
    assert_eq!(outcome(&gate(), 50, 3.0), (Verdict::Inconclusive, 60));
    assert_eq!(outcome(&gate(), 1000, 90.0).0, Verdict::Inconclusive);
    let thorough = Gate { schedule: Schedule::exactly(100), ..gate() };
    assert_eq!(outcome(&thorough, 1000, 3.0).0, Verdict::Inconclusive);
}

#[test]
fn the_runs_that_a_verdict_asks_for_mostly_settle_it() {
    let with = |runs| Gate { schedule: Schedule::exactly(runs), trace: false, ..gate() };
    for new in [faster(1.0), faster(0.8)] {
        let check = |runs, seed| with(runs).judge(&gather(&with(runs), &faster(1.0), &new, SHAKY, seed));
        let asked = (0..100).filter_map(|seed| check(10, seed).runs_to_settle).collect::<Vec<_>>();
        let settles = |(seed, runs): &(u64, &usize)| check(**runs, *seed).verdict != Verdict::Inconclusive;
        let settled = (100..).zip(&asked).filter(settles).count();
        let usual =
            crate::trials::median(&asked.iter().map(|runs| *runs as f64).collect::<Vec<_>>()).unwrap();
        println!("{settled} of {} settled; the median asked for {usual}", asked.len());
        assert!(asked.len() >= 30 && 3 * settled >= 2 * asked.len() && usual < 100.0);
    }
}

#[test]
fn no_runs_of_the_candidate_make_up_for_a_noisy_stored_baseline() {
    let few = Gate { schedule: Schedule::exactly(4), ..gate() };
    let mut evidence = gather(&few, &faster(1.0), &faster(1.0), Noise::QUIET, 1);
    for trial in &mut evidence.variants[BASELINE].trials {
        trial.figures.values_mut().for_each(|value| *value *= [0.8, 1.25][trial.round % 2]);
    }
    assert!(few.judge(&evidence).runs_to_settle.is_some());
    let check = Gate { baseline: stored(), ..few }.judge(&evidence);
    assert_eq!((check.verdict, check.runs_to_settle), (Verdict::Inconclusive, None));
    assert!(check.reasons.last().unwrap().contains("stored baseline"), "{:?}", check.reasons);
}

fn within(seconds: u64) -> Gate {
    Gate { schedule: Schedule::at_least(0).within(Some(Duration::from_secs(seconds))), ..gate() }
}

#[test]
fn a_time_budget_is_kept_with_whole_pairs() {
    let program = waiting(0.2);
    for seconds in 0..40 {
        let evidence = gather(&within(seconds), &program, &program, ERRATIC, 1);
        let check = within(seconds).judge(&evidence);
        // Nothing is known of the first pair before it has run.
        assert_eq!(evidence.clock.elapsed().as_secs(), (seconds - seconds % 2).max(2));
        assert_eq!(evidence.variants[BASELINE].trials.len(), evidence.variants[CANDIDATE].trials.len());
        assert!(check.out_of_time && check.verdict != Verdict::Regression, "{seconds}");
    }
    assert_eq!(tally(&within(16), &faster(1.0), &faster(0.5), Noise::QUIET, 20), [0, 0, 20]);
}

#[test]
fn a_time_budget_keeps_both_chances_of_error() {
    let untraced = Gate { trace: false, ..within(30) };
    // At true rates of 2.5% and 1%, more than these in 1,000 have a chance of under 1%.
    assert!(tally(&untraced, &faster(1.0), &faster(0.9), SHAKY, 1000)[0] <= 37);
    let thresholds = Thresholds { metric_effect: 1e-6, ..Thresholds::default() };
    assert!(tally(&Gate { thresholds, ..untraced }, &faster(1.0), &faster(1.0), SHAKY, 1000)[2] <= 18);
}

#[test]
fn the_time_left_spans_the_next_look_and_the_last() {
    let left = |gate: &Gate, timed: &[Kind], look: Look| {
        let (mut clock, slot) = (Clock::default(), |kind| Slot { variant: 0, round: 4, kind });
        timed.iter().for_each(|kind| clock.record(slot(*kind), Duration::from_secs(*kind as u64)));
        let left = clock.time_left(gate, look, [slot(Kind::Traced); 2].into_iter(), 2)?;
        Some([left.to_next_look, left.at_most].map(|time| time.as_secs()))
    };
    let (both, open) = ([Kind::Untraced, Kind::Traced], Look { untraced: 5, traced: 5 });
    assert_eq!(left(&gate(), &[Kind::Untraced], open), None);
    assert_eq!(left(&without_overtime(), &both, open), Some([4, 4 + 35 * 6]));
    assert_eq!(left(&without_overtime(), &both, Look { untraced: 0, ..open }), Some([4, 4 + 35 * 4]));
    assert_eq!(left(&gate(), &both, open), Some([4, 300 - 3]));
    assert_eq!(left(&within(60), &both, open), Some([4, 60 - 3]));
}

#[test]
fn only_a_real_gain_is_proved() {
    let proving = Gate { proves_better: true, ..gate() };
    let outcomes = |times, noise, tries| tally(&proving, &faster(1.0), &faster(times), noise, tries);
    let [proved, _, refuted] = outcomes(1.0, Noise::QUIET, 300);
    assert!(proved <= 8 && refuted >= 285);
    assert!(outcomes(1.05, Noise::QUIET, 50)[0] >= 45);
    assert!(outcomes(1.2, Noise::DRIFTING, 50)[0] >= 45);
    assert_eq!(check(&proving, &faster(1.0), &faster(0.97)).verdict, Verdict::NotBetter);
    assert_eq!(check(&proving, &faster(1.0), &faster(0.5)).verdict, Verdict::Regression);

    let check = check(&proving, &waiting(0.02), &Program { throughput: 3000.0, ..waiting(0.2) });
    assert_eq!((check.verdict, check.locks[0].verdict), (Verdict::Pass, Verdict::Pass));
    assert!(
        check.warnings.iter().any(|it| it.starts_with("This may be the next limit: ")),
        "{:?}",
        check.warnings
    );
}
