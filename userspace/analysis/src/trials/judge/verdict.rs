//! Whether one quantity has got worse, or breaks a limit.

use super::change::Change;
use super::ruin::{Costs, cost, ruinous};
use crate::trials::series::Series;
use crate::trials::statistics::LogMean;
use lockscope_model::trials::{Better, Compared, Ruined, Verdict};

/// The chances of error that one test may spend at one look at the data.
#[derive(Clone, Copy, Debug)]
pub struct Test {
    pub false_regression: f64,
    pub false_pass: f64,
    pub interleaved: bool,
}

impl Test {
    /// Judges the values raised to the rule's floor, and shows them as they are.
    pub fn compare(self, old: &Series, new: &Series, rule: Rule) -> Compared {
        let floored = [old, new].map(|side| side.at_least(rule.floor));
        let judged = Change::between(&floored[0], &floored[1], self.interleaved);
        let verdict = self.verdict(judged.ratio, rule.better, rule.limit());
        let ruined = rule.ruined(&floored).filter(|_| verdict != Verdict::Regression);
        let Change { ratio, from, to, trimmed } = Change::between(old, new, self.interleaved);
        Compared {
            verdict: if ruined.is_some() { Verdict::Inconclusive } else { verdict },
            baseline: old.estimate(),
            candidate: new.estimate(),
            change: ratio.map(|ratio| ratio.interval(1.0 - 2.0 * self.false_pass)),
            from,
            to,
            trimmed,
            ruined,
        }
    }

    pub fn against(self, runs: &Series, better: Better, limit: f64) -> Verdict {
        // How far a run is from the limit matters only near it, so zeros and wild runs weigh no more than
        // a factor of two. A run exactly at the limit keeps it.
        let relative =
            |value: f64| if value == limit { cost(0.5, better) } else { (value / limit).clamp(0.5, 2.0) };
        self.verdict(LogMean::of(&runs.values().into_iter().map(relative).collect::<Vec<_>>()), better, 1.0)
    }

    /// A regression must differ from 1, and reach `limit`.
    fn verdict(self, ratio: Option<LogMean>, better: Better, limit: f64) -> Verdict {
        let Some(ratio) = ratio else { return Verdict::Inconclusive };
        let (p_worse, p_within) = match better {
            Better::Lower => (ratio.p_above(1.0), ratio.p_below(limit)),
            Better::Higher => (ratio.p_below(1.0), ratio.p_above(limit)),
        };
        if cost(ratio.value() / limit, better) >= 1.0 - 1e-9 && p_worse <= self.false_regression {
            Verdict::Regression
        } else if p_within <= self.false_pass {
            Verdict::Pass
        } else {
            Verdict::Inconclusive
        }
    }
}

/// When one quantity counts as worse.
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    pub better: Better,
    pub effect: f64,
    pub floor: f64,
    /// A ruined run rules out a pass while the baseline has none, however little it adds to the mean.
    pub one_ruin_counts: bool,
}

impl Rule {
    fn limit(self) -> f64 {
        if self.better == Better::Lower { 1.0 + self.effect } else { 1.0 - self.effect }
    }

    /// The ruined runs, if they rule out a pass. A machine ruins those of both sides alike.
    fn ruined(self, sides: &[Series; 2]) -> Option<Ruined> {
        let [old, new] = sides.each_ref().map(|side| Costs::of(side, self.better));
        let bar = old.usual().max(new.usual()) * ruinous(self.effect);
        let [baseline, candidate] = [&old, &new].map(|side| side.count_above(bar));
        let is_alone = self.one_ruin_counts && baseline == 0 && sides[0].len() > 0;
        let is_costly = new.mean() > old.mean() * cost(self.limit(), self.better);
        let ruined = Ruined { baseline, candidate, worst: new.worst_run() };
        (candidate > 0 && (is_alone || is_costly)).then_some(ruined)
    }
}
