//! `check`: which trials to run, and what they show.

mod explain;
mod judge;
mod matching;
#[cfg(test)]
mod tests;

use super::ruin::cost;
use super::samples::{Series, thread_time_ns};
use super::{Budgets, Schedule};
pub(super) use explain::{blind_spots, doubts};
use judge::{Judge, LockRule};
use lockscope_model::Machine;
use lockscope_model::trials::{
    Better, Check, Compared, LockCheck, Measures, MetricCheck, SCHEMA_VERSION, Side, Thresholds, Trial,
    Verdict,
};
use std::collections::BTreeSet;

/// The chance of passing a change that is exactly the minimum effect, over all looks: one tail of 95%.
/// A pass needs every test to pass, so it need not be shared among them.
const FALSE_PASS: f64 = 0.025;
const FIRST_LOOK: usize = 5;

/// The numbers of rounds after which to look at the data: few, since each look costs significance.
pub fn looks(least: usize, most: usize) -> Vec<usize> {
    let grown = std::iter::successors(Some(FIRST_LOOK.max(least)), |rounds| {
        Some(rounds.saturating_add(rounds.div_ceil(2)))
    });
    grown.take_while(|rounds| rounds.saturating_add(rounds / 5) < most).chain([most]).collect()
}

#[derive(Clone, Debug)]
pub enum Baseline {
    /// Budgets alone decide.
    None,
    Interleaved {
        command: String,
    },
    Stored {
        command: String,
        file: String,
        trials: Vec<Trial>,
    },
}

/// One trial to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    pub baseline: bool,
    pub round: usize,
    pub traced: bool,
    /// The trials up to the next look at the data, this one included.
    pub left: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Evidence {
    pub baseline: Vec<Trial>,
    pub candidate: Vec<Trial>,
    /// A trial failed or was interrupted.
    pub cut_short: bool,
}

#[derive(Clone, Debug)]
pub struct Gate {
    pub baseline: Baseline,
    pub candidate: String,
    pub machine: Machine,
    pub measures: Measures,
    pub thresholds: Thresholds,
    pub budgets: Budgets,
    pub looks: Vec<usize>,
    pub trace: bool,
    /// Parts of the text of blind spots that do not stand in the way of a pass.
    pub accepted_blind_spots: Vec<String>,
    /// What rules out a pass before any trial has run.
    pub doubts: Vec<String>,
}

/// The kinds of trial that could still change the verdict.
#[derive(Clone, Copy)]
struct Wanted {
    untraced: bool,
    traced: bool,
}

impl Gate {
    /// Runs rounds until a look settles the verdict, or the last look is reached. `None` from `run` stops.
    pub fn gather(&self, seed: u64, mut run: impl FnMut(Slot) -> Option<Trial>) -> Evidence {
        let mut evidence = Evidence::default();
        if let Baseline::Stored { trials, .. } = &self.baseline {
            evidence.baseline.clone_from(trials);
        }
        let schedule = Schedule::new(if self.is_interleaved() { 2 } else { 1 }, seed);
        let mut wanted = Wanted { untraced: !self.measures.figures.is_empty(), traced: self.trace };
        let mut done = 0;
        for &next_look in &self.looks {
            let kinds = [(false, wanted.untraced), (true, wanted.traced)].into_iter().filter(|kind| kind.1);
            let mut order = Vec::new();
            for (round, traced) in
                (done..next_look).flat_map(|round| kinds.clone().map(move |kind| (round, kind.0)))
            {
                let sides = schedule.round(2 * round + usize::from(traced));
                order.extend(sides.into_iter().map(|side| (side == 1, round, traced)));
            }
            for (ran, &(baseline, round, traced)) in order.iter().enumerate() {
                let Some(trial) = run(Slot { baseline, round, traced, left: order.len() - ran }) else {
                    return Evidence { cut_short: true, ..evidence };
                };
                if baseline { &mut evidence.baseline } else { &mut evidence.candidate }.push(trial);
            }
            done = next_look;
            wanted = self.still_wanted(&self.judge(&evidence));
            if !wanted.untraced && !wanted.traced {
                break;
            }
        }
        evidence
    }

    fn is_interleaved(&self) -> bool {
        matches!(self.baseline, Baseline::Interleaved { .. })
    }

    fn still_wanted(&self, check: &Check) -> Wanted {
        if check.verdict == Verdict::Regression {
            // The verdict stands, but the first lock to be confirmed need not be the cause.
            return Wanted { untraced: false, traced: explain::suspect(check).is_some() };
        }
        let open_budget = |of_figure: bool| {
            let mut open = check
                .budgets
                .iter()
                .filter(|budget| budget.verdict == Verdict::Inconclusive && budget.measured.is_some());
            open.any(|budget| matches!(budget.key.as_str(), "min" | "max") == of_figure)
        };
        let open_figure = check
            .metrics
            .iter()
            .any(|metric| metric.decides && metric.compared.verdict == Verdict::Inconclusive);
        let open_lock = check.locks.iter().any(|lock| lock.verdict == Verdict::Inconclusive);
        Wanted { untraced: open_figure || open_budget(true), traced: open_lock || open_budget(false) }
    }

    pub fn judge(&self, evidence: &Evidence) -> Check {
        let compares = !matches!(self.baseline, Baseline::None);
        let mut limits = self.budgets.figure_limits(&evidence.candidate);
        limits.extend(self.budgets.lock_limits(&evidence.candidate));
        // The significance is shared equally among the looks, then among the deciding figure, the locks
        // and the budgets, then among the tests of each.
        let families =
            [compares && !self.measures.figures.is_empty(), compares && self.trace, !limits.is_empty()];
        let shares = self.looks.len() * families.iter().filter(|present| **present).count().max(1);
        let judge = |tests: usize| Judge {
            false_regression: self.thresholds.significance / (shares * tests.max(1)) as f64,
            false_pass: FALSE_PASS / self.looks.len() as f64,
            interleaved: self.is_interleaved(),
        };
        let budget_judge = judge(limits.len());
        let (baseline, candidate) = self.sides(evidence);
        let mut check = Check {
            schema: SCHEMA_VERSION,
            verdict: Verdict::Inconclusive,
            reasons: Vec::new(),
            baseline,
            candidate,
            machine: self.machine.clone(),
            per: self.measures.per,
            thresholds: self.thresholds,
            metrics: if compares { self.metrics(evidence, judge(1)) } else { Vec::new() },
            locks: if compares && self.trace { self.locks(evidence, judge) } else { Vec::new() },
            budgets: limits.into_iter().map(|limit| budget_judge.limit(limit)).collect(),
            doubts: self.doubts.clone(),
            failures: Vec::new(),
            warnings: Vec::new(),
        };
        check.budgets.sort_by_key(|budget| std::cmp::Reverse(budget.verdict));
        self.add_doubts_and_warnings(&mut check, evidence);

        let deciding = check.metrics.first().map(|metric| metric.compared.verdict);
        let parts = check
            .locks
            .iter()
            .map(|lock| lock.verdict)
            .chain(check.budgets.iter().map(|budget| budget.verdict));
        let least = if check.doubts.is_empty() { Verdict::Pass } else { Verdict::Inconclusive };
        if evidence.cut_short {
            // This look was not planned, so the significance does not cover it.
            check.reasons = vec!["The trials stopped early, so there is no verdict.".to_owned()];
        } else if !compares && check.budgets.is_empty() {
            check.reasons = vec!["There is no baseline and no budget to compare with.".to_owned()];
        } else {
            check.verdict = parts.chain(deciding).fold(least, Verdict::max);
            check.reasons = explain::reasons(&check);
        }
        check
    }

    /// Whether a candidate that passed may take the baseline's place. If one that is slightly worse did, each
    /// step of a slow decay would pass.
    pub fn is_improvement(&self, evidence: &Evidence) -> bool {
        let check = self.judge(evidence);
        // The ends of the interval, and its middle, as costs: below 1 is better.
        let costs = |compared: &Compared, better: Better| {
            let change = compared.change?;
            let [a, middle, b] = [change.low, change.ratio, change.high].map(|ratio| cost(ratio, better));
            Some([a.min(b), middle, a.max(b)])
        };
        let figure = check.metrics.first().map(|metric| {
            let Compared { from, to, .. } = metric.compared;
            let of_medians = to.zip(from).map_or(1.0, |(to, from)| cost(to / from, metric.better));
            costs(&metric.compared, metric.better).unwrap_or([of_medians; 3])
        });
        let costly = check.locks.iter().filter(|lock| lock.cost >= self.thresholds.lock_cost);
        let mut parts = costly.flat_map(|lock| [&lock.wait].into_iter().chain(&lock.hold));
        if figure.is_some_and(|[_, middle, _]| middle > 1.0)
            || parts.any(|part| costs(part, Better::Lower).is_some_and(|[least, ..]| least > 1.0))
        {
            return false;
        }
        let going_back = Evidence {
            baseline: evidence.candidate.clone(),
            candidate: evidence.baseline.clone(),
            cut_short: false,
        };
        figure.is_some_and(|[.., most]| most < 1.0)
            || self.judge(&going_back).locks.iter().any(|lock| lock.verdict == Verdict::Regression)
    }

    fn sides(&self, evidence: &Evidence) -> (Option<Side>, Side) {
        let side = |command: &String, file: Option<&String>, trials: &[Trial]| {
            let traced_runs = trials.iter().filter(|trial| trial.profile.is_some()).count();
            Side {
                command: command.clone(),
                file: file.cloned(),
                untraced_runs: trials.len() - traced_runs,
                traced_runs,
            }
        };
        let baseline = match &self.baseline {
            Baseline::None => None,
            Baseline::Interleaved { command } => Some(side(command, None, &evidence.baseline)),
            Baseline::Stored { command, file, .. } => Some(side(command, Some(file), &evidence.baseline)),
        };
        (baseline, side(&self.candidate, None, &evidence.candidate))
    }

    fn metrics(&self, evidence: &Evidence, judge: Judge) -> Vec<MetricCheck> {
        let figures = self.measures.figures.iter().enumerate();
        let checks = figures.map(|(index, figure)| {
            let [old, new] =
                [&evidence.baseline, &evidence.candidate].map(|trials| Series::figure(trials, &figure.name));
            let compared = judge.figure(&old, &new, figure.better, self.thresholds.metric_effect);
            MetricCheck { name: figure.name.clone(), better: figure.better, decides: index == 0, compared }
        });
        checks.collect()
    }

    fn locks(&self, evidence: &Evidence, judge: impl Fn(usize) -> Judge) -> Vec<LockCheck> {
        let per_work =
            Series::traced(&evidence.candidate, |trial, profile| Some(thread_time_ns(profile) / trial.work));
        let Some(thread_time_ns) = per_work.median() else { return Vec::new() };
        let rule = LockRule::new(&self.thresholds, thread_time_ns);
        let pairs = matching::pairs(&evidence.baseline, &evidence.candidate);
        let judge = judge(pairs.iter().map(|pair| rule.live_tests(pair)).sum());
        let mut locks: Vec<LockCheck> = pairs.iter().map(|pair| judge.lock(pair, rule)).collect();
        locks.sort_by(|a, b| b.verdict.cmp(&a.verdict).then(b.cost.total_cmp(&a.cost)));
        locks
    }

    fn add_doubts_and_warnings(&self, check: &mut Check, evidence: &Evidence) {
        for metric in check
            .metrics
            .iter()
            .filter(|metric| !metric.decides && metric.compared.verdict == Verdict::Regression)
        {
            check.warnings.push(format!(
                "{} {}, but only the first figure decides.",
                metric.name,
                explain::change(&metric.compared)
            ));
        }
        if !self.trace {
            check.warnings.push("Tracing was off, so no lock was compared.".to_owned());
            return;
        }
        let baseline = check.baseline.as_ref().map(|_| ("baseline", &evidence.baseline));
        let (mut blocking, mut noted) = (BTreeSet::new(), BTreeSet::new());
        for (side, trials) in baseline.into_iter().chain([("candidate", &evidence.candidate)]) {
            check.doubts.extend(explain::doubts(side, trials, &self.thresholds));
            let (usual, rare) = explain::blind_spots(trials);
            noted.extend(rare);
            for spot in usual {
                let accepted = !spot.hides_waiting()
                    || self.accepted_blind_spots.iter().any(|part| spot.text().contains(part.as_str()));
                if accepted { &mut noted } else { &mut blocking }.insert(spot);
            }
        }
        let advice = "To pass regardless, give part of this text to --accept-blind-spot.";
        check.doubts.extend(blocking.iter().map(|spot| {
            format!("The trace could not see everything: {}. {advice}", spot.text().trim_end_matches('.'))
        }));
        check.warnings.extend(noted.difference(&blocking).map(|spot| spot.to_string()));
    }
}
