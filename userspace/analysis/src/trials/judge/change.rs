//! The change from one series to another, with the two figures that it is the ratio of.

use crate::trials::series::{Series, zero_floor};
use crate::trials::statistics::{CONFIDENCE, LogMean, trimmed_from_each_end};
use lockscope_model::trials::{Ratio, Trimmed};

/// Where a run gave zero or there are too few, there is no ratio, and the figures are medians.
pub struct Change {
    pub ratio: Option<LogMean>,
    /// Geometric means of the runs that were not trimmed.
    pub from: Option<f64>,
    pub to: Option<f64>,
    pub trimmed: Trimmed,
}

impl Change {
    /// Interleaved series are paired, unless most of their runs lack a partner.
    pub fn between(old: &Series, new: &Series, interleaved: bool) -> Self {
        let mut pairs: Vec<(f64, f64)> =
            old.rounds().filter_map(|round| old.get(round).zip(new.get(round))).collect();
        let is_paired = interleaved && pairs.len() >= 2 && 2 * pairs.len() > old.len().min(new.len());
        let (ratio, sides) = if is_paired {
            pairs.sort_by(|a, b| (a.1 / a.0).total_cmp(&(b.1 / b.0)));
            let (before, after): (Vec<f64>, Vec<f64>) = pairs.into_iter().unzip();
            (LogMean::paired(&before, &after), [before, after])
        } else {
            let mut sides = [old.values(), new.values()];
            sides.iter_mut().for_each(|side| side.sort_by(f64::total_cmp));
            (LogMean::unpaired(&sides[0], &sides[1]), sides)
        };
        if ratio.is_none() {
            return Self { ratio, from: old.median(), to: new.median(), trimmed: Trimmed::default() };
        }
        let [(from, baseline), (to, candidate)] = sides.map(trim);
        Self { ratio, from: Some(from), to: Some(to), trimmed: Trimmed { baseline, candidate } }
    }

    /// To decide by, and not to show: it has a ratio also where a run gave zero.
    pub fn despite_zeros(old: &Series, new: &Series, interleaved: bool) -> Self {
        let floor = zero_floor([old, new].into_iter());
        Self::between(&old.at_least(floor), &new.at_least(floor), interleaved)
    }

    pub fn interval(&self) -> Option<Ratio> {
        self.ratio.map(|ratio| ratio.interval(CONFIDENCE))
    }
}

/// The geometric mean of the middle, and the ends.
fn trim(mut ordered: Vec<f64>) -> (f64, Vec<f64>) {
    let cut = trimmed_from_each_end(ordered.len());
    let kept: Vec<f64> = ordered.drain(cut..ordered.len() - cut).collect();
    // Relative to one of them, so that equal runs give exactly their value.
    let logarithms: f64 = kept.iter().map(|value| (value / kept[0]).ln()).sum();
    (kept[0] * (logarithms / kept.len() as f64).exp(), ordered)
}
