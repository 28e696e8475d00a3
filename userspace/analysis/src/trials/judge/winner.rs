//! Which of several interleaved variants wins: the smallest that is close to the best.

use super::change::Change;
use super::ruin::{Costs, ruinous};
use crate::trials::series::{Series, zero_floor};
use crate::trials::statistics::p_any_difference;
use lockscope_model::trials::Better;

/// How far from the best a winner may be, unless the user says otherwise.
pub const TOLERANCE: f64 = 0.1;
/// The chance of a winner for a setting that does nothing.
pub const SIGNIFICANCE: f64 = 0.01;
/// Smaller differences come from the length of an argument or the layout of memory as easily as from a setting.
const SMALLEST_DIFFERENCE: f64 = 0.02;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ruling {
    /// `reference` is what to measure the winner from: the baseline or, if that is the winner, the worst.
    Winner {
        winner: usize,
        best: usize,
        reference: usize,
    },
    TooFewVariants,
    TooFewRounds,
    /// No variant differs from the baseline by more than is negligible.
    Alike {
        baseline: usize,
    },
    /// The noise may hide a gain of this share.
    Unclear {
        gain: f64,
        from: usize,
        to: usize,
    },
    /// It would win by its median, but its ruined runs make it worse than another on average.
    Unsteady {
        variant: usize,
        ruined: usize,
        runs: usize,
    },
}

pub struct Entrant {
    pub variant: usize,
    /// The deciding figure.
    pub runs: Series,
}

#[derive(Clone, Copy, Debug)]
pub struct Contest {
    pub better: Better,
    pub tolerance: f64,
    /// They share the significance.
    pub looks: usize,
}

impl Contest {
    /// The largest difference that is not worth telling.
    pub fn negligible(self) -> f64 {
        self.tolerance.max(SMALLEST_DIFFERENCE)
    }

    /// The first entrant is the baseline. `size` orders the variants from the smallest up.
    pub fn rule(self, entrants: &[Entrant], size: impl Fn(usize) -> usize) -> Ruling {
        let measured: Vec<(&Entrant, f64)> =
            entrants.iter().filter_map(|entrant| Some((entrant, entrant.runs.median()?))).collect();
        let entrants: Vec<&Entrant> = measured.iter().map(|(entrant, _)| *entrant).collect();
        let merit = |median: f64| if self.better == Better::Higher { median } else { -median };
        let mut ranked = measured;
        ranked.sort_by(|a, b| merit(b.1).total_cmp(&merit(a.1)));
        let [(best, top), .., (worst, bottom)] = ranked[..] else { return Ruling::TooFewVariants };
        let Some(p) = p_differ(&entrants) else { return Ruling::TooFewRounds };
        let is_within = |median: f64, share: f64| (top - median).abs() <= share * top * (1.0 + 1e-9);
        if p > SIGNIFICANCE / self.looks as f64 || is_within(bottom, SMALLEST_DIFFERENCE.min(self.tolerance))
        {
            return self.without_difference(entrants[0], &entrants[1..]);
        }

        let close = ranked.iter().filter(|(_, median)| is_within(*median, self.tolerance));
        let winner = close.map(|(entrant, _)| *entrant).min_by_key(|it| size(it.variant)).unwrap_or(best);
        let reference = [entrants[0], worst].into_iter().find(|other| other.variant != winner.variant);
        self.unsteadiness(winner, &entrants).unwrap_or(Ruling::Winner {
            winner: winner.variant,
            best: best.variant,
            reference: reference.unwrap_or(best).variant,
        })
    }

    /// Finding no difference shows that there is none only where the intervals are narrow.
    fn without_difference(self, baseline: &Entrant, rivals: &[&Entrant]) -> Ruling {
        let possible_gain = |from: &Entrant, to: &Entrant| {
            let ratio = Change::despite_zeros(&from.runs, &to.runs, true).interval()?;
            let gain = if self.better == Better::Higher { ratio.high - 1.0 } else { 1.0 - ratio.low };
            (gain > self.negligible()).then_some((gain, from.variant, to.variant))
        };
        let largest = |gains: Vec<(f64, usize, usize)>| gains.into_iter().max_by(|a, b| a.0.total_cmp(&b.0));
        let of_rivals = rivals.iter().filter_map(|rival| possible_gain(baseline, rival)).collect();
        let of_baseline = rivals.iter().filter_map(|rival| possible_gain(rival, baseline)).collect();
        match largest(of_rivals).or(largest(of_baseline)) {
            Some((gain, from, to)) => Ruling::Unclear { gain, from, to },
            None => Ruling::Alike { baseline: baseline.variant },
        }
    }

    fn unsteadiness(self, winner: &Entrant, entrants: &[&Entrant]) -> Option<Ruling> {
        let costs = Costs::of(&winner.runs, self.better);
        let ruined = costs.count_above(costs.usual() * ruinous(self.negligible().max(TOLERANCE)));
        let beats_it = |other: &&Entrant| {
            Costs::of(&other.runs, self.better).mean() * (1.0 + self.negligible()) < costs.mean()
        };
        let unsteady = Ruling::Unsteady { variant: winner.variant, ruined, runs: winner.runs.len() };
        (ruined > 0 && entrants.iter().any(beats_it)).then_some(unsteady)
    }
}

/// The p-value for "some entrant differs", over the rounds that measured them all.
fn p_differ(entrants: &[&Entrant]) -> Option<f64> {
    let all = entrants.iter().map(|entrant| &entrant.runs);
    let floor = zero_floor(all.clone());
    let is_shared = |round: &usize| all.clone().all(|runs| runs.get(*round).is_some());
    let shared: Vec<usize> = entrants[0].runs.rounds().filter(is_shared).collect();
    let in_shared_rounds =
        |runs: &Series| shared.iter().filter_map(|round| Some(runs.get(*round)?.max(floor))).collect();
    p_any_difference(&all.map(in_shared_rounds).collect::<Vec<_>>())
}
