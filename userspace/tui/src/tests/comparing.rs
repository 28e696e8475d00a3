//! The comparison's figures, its conclusions and its keys.

use super::fixtures::*;
use super::{line_with, type_keys};
use crate::{Command, Update};
use lockscope_analysis::trials::live::{Mode, Plan, Step, Work};
use lockscope_analysis::trials::{Evidence, Grid, SweepPlan};
use lockscope_model::trials::{Better, Figure, Measures, Per, THROUGHPUT, Trial};

#[test]
fn lock_columns_are_the_trace_divided_by_the_work() {
    let summary = demo(3, |_, _| 4e6).comparison().unwrap().summary();
    assert_eq!(summary.lock.as_deref(), Some("arc_mfu[]"));
    let one = &summary.points[0];
    let figures = [one.wait_ns_per_op, one.hold_ns, one.contention, one.acquisitions_per_op];
    // 800 ms for the list and 0.8 ms for the hash lock; 800,000 waits in 8,000,000 acquisitions.
    for (figure, truth) in figures.into_iter().zip([200.2, 40.0, 0.1, 2.0]) {
        assert!((figure.unwrap().median / truth - 1.0).abs() < 1e-9, "{figure:?} is not {truth}");
    }
}

#[test]
fn no_more_than_every_acquisition_is_contended() {
    let mut app = demo(0, rising);
    let step = Step { variant: 0, round: Some(0), work: Work::default() };
    app.update(Update::Interval(cache(0, 0, 360_000.0), Some(step)));
    assert_eq!(app.comparison().unwrap().summary().points[0].contention.unwrap().median, 1.0);
}

#[test]
fn drift_between_rounds_cancels_in_the_gain() {
    let mut app = demo(6, |variant, round| rising(variant, round) * (1 + round) as f64);
    let gain = app.comparison().unwrap().summary().points[5].gain.unwrap();
    assert!(1.9 < gain.low && gain.low < 2.0 && 2.0 < gain.high && gain.high < 2.1, "{gain:?}");
    line_with(&mut app, "sublists=16 wins: it gives 1.90× the throughput of 1");
}

#[test]
fn noise_names_no_winner_and_a_loss_is_reported() {
    line_with(
        &mut demo(7, |variant, round| 4e6 * noise(variant, round)),
        "No clear difference in throughput",
    );
    let falling = |variant, round| 4e6 * noise(variant, round) / (1 + variant) as f64;
    line_with(&mut demo(6, falling), "sublists=1 stays: 64 gives 0.14× the throughput of 1");
}

/// What `tune --runs ROUNDS` recommends, with its gain.
fn tuned(rounds: usize, ops_per_s: impl Fn(usize, usize) -> f64) -> Option<(usize, f64)> {
    let trial = |variant, round| {
        let figures = [(THROUGHPUT.to_owned(), ops_per_s(variant, round))].into();
        Trial { round, figures, units: Default::default(), work: 1.0, profile: None }
    };
    let trials = |variant| (0..rounds).map(|round| trial(variant, round)).collect();
    let figures = vec![Figure { name: THROUGHPUT.to_owned(), better: Better::Higher }];
    let sweep = SweepPlan {
        command: String::new(),
        machine: Default::default(),
        grid: Grid::new(vec!["sublists=1..64:x2".parse().unwrap()]).unwrap(),
        measures: Measures { figures, per: Per::Operation },
        tolerance: 0.1,
        looks: vec![rounds],
        traced_runs: 0,
        scale: None,
    };
    let advice = sweep.summarize(&Evidence::of((0..SUBLISTS.len()).map(trials))).recommendation?;
    Some((advice.point, advice.gain.change?.ratio))
}

#[test]
fn the_same_figures_have_the_same_winner_here_as_in_tune() {
    type Load = fn(usize, usize) -> f64;
    let cases: [(Load, Option<usize>); 5] = [
        // 32 sublists are the best, and 16 the fewest that come close.
        (rising, Some(4)),
        (|variant, round| rising(variant, round) * (1 + round) as f64, Some(4)),
        // A gain of 5% is clear, but too small to leave the baseline for.
        (|variant, _| if variant == 3 { 4.2e6 } else { 4e6 }, Some(0)),
        (|variant, round| 4e6 * noise(variant, round), None),
        // The leader stalls once.
        (|variant, round| rising(variant, round) / if (variant, round) == (4, 2) { 5.0 } else { 1.0 }, None),
    ];
    for (case, (load, winner)) in cases.into_iter().enumerate() {
        let (shown, tuned) = (demo(8, load).comparison().unwrap().summary(), tuned(8, load));
        assert_eq!([shown.winners.first().copied(), tuned.map(|(point, _)| point)], [winner; 2], "{case}");
        if let Some((point @ 1.., gain)) = tuned {
            assert_eq!(shown.points[point].gain.unwrap().ratio, gain);
        }
    }
}

#[test]
fn wide_intervals_say_what_is_still_possible() {
    let wild = |variant: usize, round: usize| 4e6 * [1.0, 1.2, 0.8][(variant + round) % 3];
    let mut app = demo(6, wild);
    let summary = app.comparison().unwrap().summary();
    let most = summary.points.iter().filter_map(|point| point.gain).map(|gain| gain.high).fold(0.0, f64::max);
    assert!(most > 1.2);
    assert!(
        line_with(&mut app, "Cannot tell").contains(&format!("to {most:.2}× the throughput of sublists=1"))
    );
}

#[test]
fn a_throughput_is_the_baselines_times_its_gain() {
    // The medians are 1M and 4M, and the rounds' ratios 4, 4 and 1/2.
    let mut app = demo(3, |variant, round| [[1e6, 1e6, 8e6], [4e6; 3]][variant.min(1)][round]);
    let row = line_with(&mut app, "2.00×");
    assert!(row.contains("2.00M"), "{row}");
}

#[test]
fn a_pinned_step_shows_but_stays_out_of_the_comparison() {
    let mut app = demo(2, rising);
    type_keys(&mut app, "-");
    let step = Step { variant: 5, round: None, work: Work { ops_per_s: Some(1e3), ..Work::default() } };
    app.update(Update::Interval(cache(14, 5, 1e3), Some(step)));
    line_with(&mut app, "PINNED at sublists=32: 1.00k ops/s");
    assert_eq!(app.comparison().unwrap().summary().points[5].rounds, 2);
}

#[test]
fn keys_step_a_setting_from_its_original_value_and_back() {
    let mut app = live_bank(&[1]).with_setting(plan(), "4".into());
    let steps = [
        ("+", Mode::Pinned(3)),
        ("+++++", Mode::Pinned(6)),
        ("p", Mode::Rounds),
        ("o", Mode::Original),
        ("---", Mode::Pinned(0)),
        ("c", Mode::Rounds),
    ];
    for (keys, wanted) in steps {
        let command = type_keys(&mut app, keys);
        assert!(matches!(command, Some(Command::Set(mode)) if mode == wanted), "{keys}: {command:?}");
    }
    app.update(Update::Ended("the command exited".into()));
    assert!(type_keys(&mut app, "c").is_none());
}

#[test]
fn without_a_throughput_waiting_is_compared() {
    let mut app = live_bank(&[]).with_setting(Plan { has_throughput: false, ..plan() }, "1".into());
    for second in 0..21 {
        let step = Step { variant: second % 7, round: Some(second / 7), work: Work::default() };
        app.update(Update::Interval(cache(second as u64, step.variant, 4e6), Some(step)));
    }
    line_with(&mut app, "sublists=64 wins: it waits 13.3 ms a second, against 801 ms for 1.");
}
