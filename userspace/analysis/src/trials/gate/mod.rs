//! `check`: how long its trials go on, and what they show.

mod explain;
mod locks;
mod outlook;
mod schedule;
#[cfg(test)]
mod tests;

use super::budget::{ALL_LOCKS, Budgets};
use super::doubts::Doubts;
use super::judge::ruin::cost;
use super::judge::verdict::{Rule, Test};
use super::profile::typical_explanation;
use super::rounds::{Evidence, Look, Referee};
use super::series::{Series, zero_floor};
use lockscope_model::trials::{
    Better, BudgetCheck, Check, Compared, Figure, LockSample, Measures, MetricCheck, SCHEMA_VERSION, Side,
    Thresholds, Trial, Unit, Verdict,
};
use lockscope_model::{BlindSpot, Machine};
use outlook::Outlook;
pub use schedule::Schedule;
use std::collections::BTreeSet;
use std::time::Duration;

/// The variants of a check's evidence.
pub const CANDIDATE: usize = 0;
pub const BASELINE: usize = 1;

/// The chance of passing a change that is exactly the minimum effect, over all looks: one tail of 95%.
/// A pass needs every test to pass, so it need not be shared among them.
const FALSE_PASS: f64 = 0.025;
/// No number of trials changes this.
const UNPROVEN: &str = "what was seen keeps it, but the trace could not see everything";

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
        machine: Machine,
    },
}

#[derive(Clone, Debug)]
pub struct Gate {
    pub baseline: Baseline,
    pub candidate: String,
    pub machine: Machine,
    pub measures: Measures,
    pub thresholds: Thresholds,
    pub budgets: Budgets,
    pub schedule: Schedule,
    /// A pass also needs the deciding figure to be significantly better.
    pub proves_better: bool,
    pub trace: bool,
    /// Codes, or parts of the text, of blind spots that do not stand in the way of a pass.
    pub accepted_blind_spots: Vec<String>,
    pub accepts_other_machine: bool,
}

impl Referee for Gate {
    /// No pass can follow one.
    const BEARS_FAILURES: bool = false;

    /// Goes on only with the kinds of trial that could still change the verdict.
    fn next_look(&self, looks: usize, evidence: &Evidence) -> Option<Look> {
        let rounds = *self.schedule.looks.get(looks)?;
        let [untraced, traced] = match looks {
            0 => [!self.measures.figures.is_empty(), self.trace],
            _ => {
                let check = self.judge(evidence);
                let has_prospects =
                    check.verdict == Verdict::Inconclusive && Outlook::of(&check).is_worth_more_runs();
                still_open(&check)
                    .map(|open| open && (has_prospects || !self.schedule.is_overtime(rounds - 1)))
            }
        };
        let wanted = |is_open| if is_open { rounds } else { 0 };
        (untraced || traced).then(|| Look { untraced: wanted(untraced), traced: wanted(traced) })
    }

    fn last_look(&self) -> Look {
        Look { untraced: self.schedule.most_rounds(), traced: self.schedule.most_rounds() }
    }

    fn time_limit(&self, round: usize) -> Option<Duration> {
        self.schedule.time_limit(round)
    }

    fn objection(&self, variant: usize, trial: &Trial) -> Option<String> {
        self.budgets.unclear_unit(trial).filter(|_| variant == CANDIDATE)
    }
}

/// Whether more untraced trials could change the result, and whether more traced ones could.
fn still_open(check: &Check) -> [bool; 2] {
    if check.verdict == Verdict::Regression {
        // The verdict stands, but the first lock to be confirmed need not be the cause.
        return [false, explain::suspect(check).is_some()];
    }
    if check.verdict == Verdict::NotBetter {
        return [false, false];
    }
    let is_open = |budget: &&BudgetCheck| {
        budget.verdict == Verdict::Inconclusive
            && budget.measured.is_some()
            && budget.note.as_deref() != Some(UNPROVEN)
    };
    let mut budgets = check.budgets.iter().filter(is_open);
    let figure = check.metrics.first().is_some_and(|metric| metric.compared.verdict == Verdict::Inconclusive);
    let proof = check.proof.is_some_and(|proof| proof.verdict == Verdict::Inconclusive);
    let lock = check.locks.iter().any(|lock| lock.verdict == Verdict::Inconclusive);
    [
        figure || proof || budgets.clone().any(|budget| budget.unit == Unit::Number),
        lock || budgets.any(|budget| budget.unit != Unit::Number),
    ]
}

impl Gate {
    pub fn judge(&self, evidence: &Evidence) -> Check {
        let [old, new] = [BASELINE, CANDIDATE].map(|side| evidence.variants[side].trials.as_slice());
        let baseline = match &self.baseline {
            Baseline::None => None,
            Baseline::Interleaved { command } => Some(side(command, None, old)),
            Baseline::Stored { command, file, .. } => Some(side(command, Some(file), old)),
        };
        let (compares, limits) = (baseline.is_some(), self.budgets.limits(new));
        let candidate = side(&self.candidate, None, new);
        let rounds = candidate.untraced_runs.max(candidate.traced_runs);
        // The significance is shared among the looks, then equally among the deciding figure, the locks
        // and the budgets, then among the tests of each.
        let share = self.schedule.share(rounds, evidence.out_of_time);
        let families =
            [compares && !self.measures.figures.is_empty(), compares && self.trace, !limits.is_empty()];
        let families = families.iter().filter(|present| **present).count().max(1);
        let one_of = |tests: usize| Test {
            false_regression: self.thresholds.significance * share / (families * tests.max(1)) as f64,
            false_pass: FALSE_PASS * share,
            interleaved: matches!(self.baseline, Baseline::Interleaved { .. }),
        };
        let figures = self.measures.figures.iter().filter(|_| compares);
        let proof = figures.clone().next().filter(|_| self.proves_better).map(|figure| {
            // To call it better wrongly is another error than a false alarm, with a significance of its own.
            let test = Test { false_regression: self.thresholds.significance * share, ..one_of(1) };
            let most_runs = if evidence.out_of_time { rounds } else { self.schedule.most_rounds() };
            let ([old, new], rule) = self.series(figure, [old, new]);
            test.prove_better(&old, &new, rule, most_runs)
        });
        let mut check = Check {
            schema: SCHEMA_VERSION,
            verdict: Verdict::Inconclusive,
            reasons: Vec::new(),
            runs_to_settle: None,
            out_of_time: evidence.out_of_time,
            proof,
            baseline,
            candidate,
            machine: self.machine.clone(),
            per: self.measures.per,
            thresholds: self.thresholds,
            metrics: figures.map(|figure| self.metric(figure, [old, new], one_of(1))).collect(),
            locks: if compares { locks::check(old, new, &self.thresholds, one_of) } else { Vec::new() },
            budgets: limits.iter().map(|limit| limit.check(one_of(limits.len()))).collect(),
            doubts: Vec::new(),
            failures: evidence.failures(),
            warnings: Vec::new(),
        };
        check.budgets.sort_by_key(|budget| std::cmp::Reverse(budget.verdict));
        check.budgets.iter_mut().for_each(|budget| explain_if_broken(budget, new));
        self.add_doubts_and_warnings(&mut check, old, new);

        let deciding = check.metrics.first().map(|metric| metric.compared.verdict);
        if proof.is_some() && deciding != Some(Verdict::Regression) {
            excuse_locks(&mut check);
        }
        let locks = check.locks.iter().map(|lock| lock.verdict);
        let budgets = check.budgets.iter().map(|budget| budget.verdict);
        let least = if check.doubts.is_empty() { Verdict::Pass } else { Verdict::Inconclusive };
        if let Some(deadlock) =
            evidence.variants[CANDIDATE].failures.iter().find(|failure| failure.deadlocked)
        {
            // One is proof enough.
            check.verdict = Verdict::Regression;
            check.reasons = vec![format!("In a run of the candidate, {}", deadlock.reason)];
            check.doubts.clear();
        } else if evidence.cut_short {
            // This look was not planned, so the significance does not cover it.
            check.reasons = vec!["The trials stopped early, so there is no verdict.".to_owned()];
        } else if !compares && check.budgets.is_empty() {
            check.reasons = vec!["There is no baseline and no budget to compare with.".to_owned()];
        } else {
            let proof = proof.map(|proof| proof.verdict);
            check.verdict = locks.chain(budgets).chain(deciding).chain(proof).fold(least, Verdict::max);
            check.reasons = explain::reasons(&check);
            outlook::conclude(&mut check, &evidence.clock);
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
        let mut parts = costly.flat_map(|lock| lock.parts().map(|(_, part)| part));
        if figure.is_some_and(|[_, middle, _]| middle > 1.0)
            || parts.any(|part| costs(part, Better::Lower).is_some_and(|[least, ..]| least > 1.0))
        {
            return false;
        }
        let mut going_back = evidence.clone();
        going_back.variants.swap(BASELINE, CANDIDATE);
        figure.is_some_and(|[.., most]| most < 1.0)
            || self.judge(&going_back).locks.iter().any(|lock| lock.verdict == Verdict::Regression)
    }

    fn metric(&self, figure: &Figure, sides: [&[Trial]; 2], test: Test) -> MetricCheck {
        let (Figure { name, better }, decides) = (figure.clone(), *figure == self.measures.figures[0]);
        let ([old, new], rule) = self.series(figure, sides);
        MetricCheck { name, better, decides, compared: test.compare(&old, &new, rule) }
    }

    /// A figure's runs on both sides, and the rule to judge them by.
    fn series(&self, figure: &Figure, sides: [&[Trial]; 2]) -> ([Series; 2], Rule) {
        let sides = sides.map(|trials| Series::figure(trials, &figure.name));
        let (effect, floor) = (self.thresholds.metric_effect, zero_floor(sides.iter()));
        let ruins_borne = self.schedule.ruins_borne(sides[1].len());
        (sides, Rule { better: figure.better, effect, floor, least_rise: 0.0, ruins_borne })
    }

    fn add_doubts_and_warnings(&self, check: &mut Check, old: &[Trial], new: &[Trial]) {
        if let Baseline::Stored { machine, .. } = &self.baseline
            && let Some(fact) = explain::machine_difference(machine, &self.machine)
        {
            let advice = "Save it again here or, if the machines are alike, give --accept-other-machine.";
            if self.accepts_other_machine {
                check.warnings.push(fact);
            } else {
                check.doubts.push(format!("{fact} {advice}"));
            }
        }
        for MetricCheck { name, compared, .. } in check.metrics.iter().skip(1) {
            if compared.verdict == Verdict::Regression {
                let change = explain::change(compared);
                check.warnings.push(format!("{name} {change}, but only the first figure decides."));
            }
        }
        if !self.trace {
            check.warnings.push("Tracing was off, so no lock was compared.".to_owned());
            return;
        }
        let blocks = |spot: &&BlindSpot| {
            let accepts = |given: &String| spot.code() == given || spot.text().contains(given);
            spot.hides_waiting() && !self.accepted_blind_spots.iter().any(accepts)
        };
        let (baseline, other_doubts) =
            (check.baseline.as_ref().map(|_| ("baseline", old)), check.doubts.len());
        let (mut blocking, mut all) = (BTreeSet::new(), BTreeSet::new());
        for (side, trials) in baseline.into_iter().chain([("candidate", new)]) {
            let doubts = Doubts::about(side, trials, &self.thresholds);
            check.doubts.extend(doubts.faults);
            blocking.extend(doubts.usual_blind_spots.into_iter().filter(blocks));
            all.extend(doubts.blind_spots);
        }
        let advice = "To pass regardless, give part of this text to --accept-blind-spot.";
        check.doubts.extend(blocking.iter().map(|spot| {
            format!("The trace could not see everything: {}. {advice}", spot.text().trim_end_matches('.'))
        }));
        if check.proof.is_some() && check.budgets.iter().all(|budget| budget.unit == Unit::Number) {
            // No verdict rests on the trace.
            check.doubts.truncate(other_doubts);
            blocking.clear();
        }
        let is_kept =
            |budget: &&mut BudgetCheck| budget.unit != Unit::Number && budget.verdict == Verdict::Pass;
        for budget in check.budgets.iter_mut().filter(|_| !blocking.is_empty()).filter(is_kept) {
            (budget.verdict, budget.note) = (Verdict::Inconclusive, Some(UNPROVEN.to_owned()));
        }
        let unsaid = all.difference(&blocking).filter(|spot| spot.bears_on_comparisons());
        check.warnings.extend(unsaid.map(|spot| spot.to_string()));
    }
}

/// A fix brings out the next lock, so beside the proof of a gain, locks are only shown.
fn excuse_locks(check: &mut Check) {
    for lock in &mut check.locks {
        if lock.verdict == Verdict::Regression {
            check.warnings.push(format!("This may be the next limit: {}.", explain::lock_change(lock)));
        }
        lock.verdict = Verdict::Pass;
        for part in [&mut lock.wait].into_iter().chain(&mut lock.hold) {
            (part.verdict, part.forecast) = (Verdict::Pass, None);
        }
    }
}

fn explain_if_broken(budget: &mut BudgetCheck, trials: &[Trial]) {
    if budget.verdict == Verdict::Regression && budget.unit != Unit::Number {
        let is_meant = |lock: &&LockSample| budget.subject == ALL_LOCKS || budget.subject == lock.name;
        let samples = trials.iter().filter_map(|trial| trial.profile.as_ref()?.locks.iter().find(is_meant));
        budget.explanation = typical_explanation(samples);
    }
}

fn side(command: &str, file: Option<&String>, trials: &[Trial]) -> Side {
    let traced_runs = trials.iter().filter(|trial| trial.profile.is_some()).count();
    let untraced_runs = trials.len() - traced_runs;
    Side { command: command.to_owned(), differs_by: None, file: file.cloned(), untraced_runs, traced_runs }
}
