//! What it would take to settle an inconclusive verdict.

use crate::trials::clock::Clock;
use crate::trials::rounds::Kind;
use lockscope_model::trials::{BudgetCheck, Check, Compared, Forecast, Unit, Verdict};
use std::time::Duration;

/// In order of precedence: the outlook of a whole is the greatest of its parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Outlook {
    Runs(usize),
    /// The change seen is at the limit itself.
    AtTheLimit,
    /// Runs were ruined, but not so many more of the candidate's that the machine cannot have done it.
    Hiccups,
    /// The change is too near the limit for the noise of a stored baseline.
    StoredBaseline,
    TooFewRuns,
    /// Something other than noise rules out a pass.
    Blocked,
}

/// A test that is inconclusive.
struct Open {
    kind: Kind,
    forecast: Option<Forecast>,
    without_forecast: Outlook,
}

fn open_tests(check: &Check) -> Vec<Open> {
    let is_stored = check.baseline.as_ref().is_some_and(|side| side.file.is_some());
    let too_close = if is_stored { Outlook::StoredBaseline } else { Outlook::AtTheLimit };
    let comparison = |kind, compared: &Compared, forecast| {
        let runs = [compared.baseline, compared.candidate].map(|side| side.map_or(0, |side| side.runs));
        let without_forecast = match compared.ruined {
            Some(ruined) if ruined.candidate <= 2 * ruined.baseline + 1 => Outlook::Hiccups,
            None if runs.iter().all(|runs| *runs >= 2) => too_close,
            _ => Outlook::Blocked,
        };
        Open { kind, forecast, without_forecast }
    };
    let budget = |budget: &BudgetCheck| Open {
        kind: if budget.unit == Unit::Number { Kind::Untraced } else { Kind::Traced },
        forecast: budget.forecast,
        without_forecast: if budget.note.is_some() { Outlook::Blocked } else { Outlook::AtTheLimit },
    };
    let figure = check.metrics.first().map(|metric| &metric.compared);
    let locks = check.locks.iter().flat_map(|lock| lock.parts()).map(|(_, part)| (Kind::Traced, part));
    let compared = figure.map(|figure| (Kind::Untraced, figure)).into_iter().chain(locks);
    let proof = check.proof.filter(|proof| proof.verdict == Verdict::Inconclusive).zip(figure);
    compared
        .filter(|(_, compared)| compared.verdict == Verdict::Inconclusive)
        .map(|(kind, compared)| comparison(kind, compared, compared.forecast))
        .chain(proof.map(|(proof, figure)| comparison(Kind::Untraced, figure, proof.forecast)))
        .chain(check.budgets.iter().filter(|budget| budget.verdict == Verdict::Inconclusive).map(budget))
        .collect()
}

impl Outlook {
    /// One failure settles a check, and a pass needs every test.
    pub fn of(check: &Check) -> Self {
        let open = open_tests(check);
        let failures = open.iter().filter_map(|test| test.forecast).filter(|it| it.verdict != Verdict::Pass);
        if let Some(runs) = failures.map(|forecast| forecast.runs).min() {
            return Self::Runs(runs);
        }
        let runs = |kind| match kind {
            Kind::Traced => check.candidate.traced_runs,
            _ => check.candidate.untraced_runs,
        };
        if open.iter().any(|test| runs(test.kind) < 2) || runs(Kind::Traced) + runs(Kind::Untraced) == 0 {
            return Self::TooFewRuns;
        }
        let each =
            open.iter().map(|test| test.forecast.map_or(test.without_forecast, |it| Self::Runs(it.runs)));
        each.max().filter(|_| check.doubts.is_empty()).unwrap_or(Self::Blocked)
    }

    fn runs(self) -> Option<usize> {
        if let Self::Runs(runs) = self { Some(runs) } else { None }
    }

    /// A change that is seen at the limit may only have strayed there.
    pub fn is_worth_more_runs(self) -> bool {
        self <= Self::Hiccups
    }

    /// `round` is the time that one round of the check takes.
    fn sentence(self, round: Duration) -> String {
        let sentence = match self {
            Self::Runs(runs) => &format!(
                "About {runs} runs would settle it, if the change and the noise stay as they are: give --runs \
                 {runs}, which takes about {}. Longer runs or a quieter machine need fewer.",
                rough_time(round * runs as u32)
            ),
            Self::AtTheLimit => {
                "No number of runs is likely to settle it: the figure is at the limit itself."
            }
            Self::Hiccups => {
                "If the machine caused the far worse runs, another check may pass. If the candidate did, no \
                 number of runs would."
            }
            Self::StoredBaseline => {
                "No number of the candidate's runs is likely to settle it: the stored baseline is too noisy \
                 for a change this near the limit. Save it with more --runs."
            }
            Self::TooFewRuns => "These runs are too few to tell how many would settle it; allow at least 5.",
            Self::Blocked => "No number of runs would give a pass while that is so.",
        };
        sentence.to_owned()
    }
}

/// Adds to the reasons that the time ran out, and what would settle the verdict.
pub(super) fn conclude(check: &mut Check, clock: &Clock) {
    if check.out_of_time {
        let time = rough_time(clock.elapsed());
        check.reasons.push(format!("The time was up after {time}, so this rests on the runs that fitted."));
    }
    if check.verdict == Verdict::Inconclusive {
        let outlook = Outlook::of(check);
        check.runs_to_settle = outlook.runs();
        check.reasons.push(outlook.sentence(time_of_a_round(check, clock)));
    }
}

fn time_of_a_round(check: &Check, clock: &Clock) -> Duration {
    let sides = 1 + u32::from(check.baseline.as_ref().is_some_and(|side| side.file.is_none()));
    let kinds =
        [(Kind::Untraced, check.candidate.untraced_runs), (Kind::Traced, check.candidate.traced_runs)];
    kinds.into_iter().filter(|(_, runs)| *runs > 0).map(|(kind, _)| clock.pace(kind) * sides).sum()
}

fn rough_time(time: Duration) -> String {
    match time.as_secs_f64() {
        seconds if seconds < 100.0 => format!("{:.0} s", seconds.max(1.0)),
        seconds if seconds < 6000.0 => format!("{:.0} min", seconds / 60.0),
        seconds => format!("{:.0} h", seconds / 3600.0),
    }
}
