//! Whether one quantity has got worse or better, or breaks a limit.

use super::change::Change;
use super::forecast::{Future, Trend, forecast};
use super::ruin::{Costs, cost, ruinous};
use crate::trials::series::Series;
use crate::trials::statistics::LogMean;
use lockscope_model::trials::{Better, Compared, Forecast, Proof, Ruined, Verdict};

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
        let trend = |[old, new]: &[Series; 2]| Trend::between(old, new, self.interleaved);
        let of_ratio = trend(&floored);
        let differences = || trend(&[old, new].map(|side| side.map(|value| rule.exponential(value))));
        let of_rise = (rule.least_rise > 0.0).then(differences).flatten();
        let verdict_at = |future| {
            let Some(ratio) = of_ratio else { return Verdict::Inconclusive };
            self.verdict(ratio.at(future), of_rise.map(|rise| rise.at(future)), rule.better, rule.limit())
        };
        let verdict = verdict_at(Future::NOW);
        let ruined = rule.ruined(&floored).filter(|_| verdict != Verdict::Regression);
        let is_open = verdict == Verdict::Inconclusive && ruined.is_none();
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
            forecast: is_open.then(|| forecast(new.len(), verdict_at)).flatten(),
        }
    }

    /// Any significant gain will do. A candidate is not better once a gain of the rule's effect is ruled out, and
    /// `most_runs` would not prove a smaller one.
    pub fn prove_better(self, old: &Series, new: &Series, rule: Rule, most_runs: usize) -> Proof {
        let [old, new] = [old, new].map(|side| side.at_least(rule.floor));
        let Some(trend) = Trend::between(&old, &new, self.interleaved) else {
            return Proof { verdict: Verdict::Inconclusive, forecast: None };
        };
        let verdict_at = |future| {
            let ratio = trend.at(future);
            let (p_better, p_small) = match rule.better {
                Better::Lower => (ratio.p_below(1.0), ratio.p_above(1.0 - rule.effect)),
                Better::Higher => (ratio.p_above(1.0), ratio.p_below(1.0 + rule.effect)),
            };
            if p_better <= self.false_regression {
                Verdict::Pass
            } else if p_small <= self.false_pass {
                Verdict::NotBetter
            } else {
                Verdict::Inconclusive
            }
        };
        let of_gain = || forecast(new.len(), |future| verdict_at(future).min(Verdict::Inconclusive));
        let (verdict, forecast) = match verdict_at(Future::NOW) {
            Verdict::Inconclusive => (Verdict::Inconclusive, forecast(new.len(), verdict_at)),
            Verdict::NotBetter => match of_gain().filter(|gain| gain.runs <= most_runs) {
                None => (Verdict::NotBetter, None),
                within_reach => (Verdict::Inconclusive, within_reach),
            },
            verdict => (verdict, None),
        };
        Proof { verdict, forecast }
    }

    pub fn against(self, runs: &Series, better: Better, limit: f64) -> (Verdict, Option<Forecast>) {
        // How far a run is from the limit matters only near it, so zeros and wild runs weigh no more than
        // a factor of two. A run exactly at the limit keeps it.
        let relative =
            |value: f64| if value == limit { cost(0.5, better) } else { (value / limit).clamp(0.5, 2.0) };
        let Some(trend) = LogMean::of(&runs.map(relative).values()).map(Trend::of) else {
            return (Verdict::Inconclusive, None);
        };
        let verdict_at = |future| self.verdict(trend.at(future), None, better, 1.0);
        match verdict_at(Future::NOW) {
            Verdict::Inconclusive => (Verdict::Inconclusive, forecast(runs.len(), verdict_at)),
            verdict => (verdict, None),
        }
    }

    /// A regression must differ from 1, and reach `limit`; what reaches it without being significant stays open.
    /// For a pass, the ratio or the rise must lie within the limit.
    fn verdict(self, ratio: LogMean, rise: Option<LogMean>, better: Better, limit: f64) -> Verdict {
        let (p_worse, p_within) = match better {
            Better::Lower => (ratio.p_above(1.0), ratio.p_below(limit)),
            Better::Higher => (ratio.p_below(1.0), ratio.p_above(limit)),
        };
        let p_within = rise.map_or(p_within, |rise| rise.p_below(limit).min(p_within));
        match cost(ratio.value() / limit, better) >= 1.0 - 1e-9 {
            true if p_worse <= self.false_regression => Verdict::Regression,
            false if p_within <= self.false_pass => Verdict::Pass,
            _ => Verdict::Inconclusive,
        }
    }
}

/// When one quantity counts as worse.
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    pub better: Better,
    pub effect: f64,
    pub floor: f64,
    /// A pass need not rule out a rise that is smaller than this, however large its ratio.
    pub least_rise: f64,
    /// More ruined runs than this rule out a pass while the baseline has none, however little they add to the mean.
    pub ruins_borne: usize,
}

impl Rule {
    fn limit(self) -> f64 {
        if self.better == Better::Lower { 1.0 + self.effect } else { 1.0 - self.effect }
    }

    /// Turns differences into ratios, so that the same test serves: a rise by the least rise becomes the limit.
    /// Where that overflows there is no ratio, and so no pass on this ground.
    fn exponential(self, value: f64) -> f64 {
        self.limit().powf(value / self.least_rise)
    }

    /// The ruined runs, if they rule out a pass. A machine ruins those of both sides alike.
    fn ruined(self, sides: &[Series; 2]) -> Option<Ruined> {
        let [old, new] = sides.each_ref().map(|side| Costs::of(side, self.better));
        let bar = old.usual().max(new.usual()) * ruinous(self.effect);
        let [baseline, candidate] = [&old, &new].map(|side| side.count_above(bar));
        let is_alone = candidate > self.ruins_borne && baseline == 0 && sides[0].len() > 0;
        let is_costly =
            new.mean() > (old.mean() * cost(self.limit(), self.better)).max(old.mean() + self.least_rise);
        let ruined = Ruined { baseline, candidate, worst: new.worst_run() };
        (candidate > 0 && (is_alone || is_costly)).then_some(ruined)
    }
}
