//! The smallest change that `check --runs N` tells from noise 9 times in 10, given a program's own noise.
//!
//! Usage: `cargo run --example detectable BASELINE`, with a baseline stored by `check --save`. Neighbouring
//! runs in it stand for the two sides of a round.

use lockscope_analysis::trials::LogMean;
use lockscope_model::trials::{Better, Thresholds, Trial};
use lockscope_runner::trials::StoredBaseline;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

const DRAWS: usize = 1000;
const POWER: f64 = 0.9;

/// The factor by which the candidate must be higher for the test to be significant at `alpha`.
fn detectable(pairs: &[[f64; 2]], runs: usize, alpha: f64) -> Option<f64> {
    let mut random = SmallRng::seed_from_u64(1);
    let mut needed = Vec::new();
    for _ in 0..DRAWS {
        let mut sides = [Vec::new(), Vec::new()];
        for _ in 0..runs {
            let (pair, first) = (pairs.choose(&mut random)?, usize::from(random.random::<bool>()));
            sides[0].push(pair[first]);
            sides[1].push(pair[1 - first]);
        }
        needed.push(1.0 / LogMean::paired(&sides[0], &sides[1])?.interval(1.0 - 2.0 * alpha).low);
    }
    needed.sort_by(f64::total_cmp);
    Some(needed[(DRAWS as f64 * POWER) as usize])
}

fn holds(first: &Trial, second: &Trial) -> Vec<[f64; 2]> {
    let hold = |trial: &Trial, id: &str| {
        let lock = trial.profile.as_ref()?.locks.iter().find(|lock| lock.id == id)?;
        lock.hold_ns.filter(|ns| *ns > 0).map(|ns| ns as f64 / trial.work)
    };
    let locks = first.profile.iter().flat_map(|profile| &profile.locks);
    locks.filter_map(|lock| Some([hold(first, &lock.id)?, hold(second, &lock.id)?])).collect()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: detectable BASELINE")?;
    let stored = StoredBaseline::parse(&std::fs::read(path)?)?;
    let figure = stored.measures.figures.first().ok_or("the baseline has no figure")?;
    let (traced, untraced): (Vec<&Trial>, Vec<&Trial>) =
        stored.trials.iter().partition(|trial| trial.profile.is_some());
    let figures: Vec<_> =
        untraced.windows(2).map(|pair| [0, 1].map(|side| pair[side].figures[&figure.name])).collect();
    let by_round: Vec<_> = traced.windows(2).map(|pair| holds(pair[0], pair[1])).collect();
    // As in the gate: half for the figure, and half among a wait and a hold of each lock.
    let alpha = Thresholds::default().significance / 2.0;
    let lock_tests = 2 * by_round.iter().map(Vec::len).max().unwrap_or(1).max(1);

    let show = |factor: Option<f64>, better| match (factor, better) {
        (Some(factor), Better::Higher) => format!("-{:.1}%", 100.0 - 100.0 / factor),
        (Some(factor @ ..100.0), Better::Lower) => format!("+{:.0}%", 100.0 * factor - 100.0),
        _ => "none".to_owned(),
    };
    println!("{:>4}  {:>12}  {:>12}", "runs", figure.name, "a hold");
    for runs in [3, 5, 8, 12, 20, 40] {
        let of_figure = show(detectable(&figures, runs, alpha), figure.better);
        let of_hold = show(detectable(&by_round.concat(), runs, alpha / lock_tests as f64), Better::Lower);
        println!("{runs:>4}  {of_figure:>12}  {of_hold:>12}");
    }
    Ok(())
}
