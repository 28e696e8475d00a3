//! When `check` looks at its data, and how long it may go on.

use std::time::Duration;

const FIRST_LOOK: usize = 5;
/// By default, every command gets this many rounds if it needs them.
const USUAL_ROUNDS: usize = 40;
/// Short runs are noisy, but they are also cheap, so they get more rounds while this time lasts.
const OVERTIME: Duration = Duration::from_secs(300);
const OVERTIME_LOOKS: [usize; 4] = [60, 90, 135, 200];
/// If one run in ten were ruined, which makes up the minimum effect, so many would show two 39 times in 40.
const RUNS_TO_RULE_OUT_STALLS: usize = 54;

#[derive(Clone, Debug)]
pub struct Schedule {
    /// The numbers of rounds after which to look at the data: few, since each look costs significance.
    pub(super) looks: Vec<usize>,
    /// Later rounds are overtime, which is only for a verdict that more runs can settle.
    usual_rounds: usize,
    time_budget: Option<Duration>,
}

impl Schedule {
    pub fn exactly(rounds: usize) -> Self {
        Self { looks: vec![rounds], usual_rounds: rounds, time_budget: None }
    }

    pub fn between(least: usize, most: usize) -> Self {
        let grown = std::iter::successors(Some(FIRST_LOOK.max(least)), |rounds| {
            Some(rounds.saturating_add(rounds.div_ceil(2)))
        });
        let looks = grown.take_while(|rounds| rounds.saturating_add(rounds / 5) < most).chain([most]);
        Self { looks: looks.collect(), ..Self::exactly(most) }
    }

    pub fn at_least(least: usize) -> Self {
        let mut schedule = Self::between(least, USUAL_ROUNDS);
        schedule.looks.extend(OVERTIME_LOOKS);
        schedule
    }

    pub fn within(self, time_budget: Option<Duration>) -> Self {
        Self { time_budget, ..self }
    }

    pub(super) fn most_rounds(&self) -> usize {
        self.looks.last().copied().unwrap_or(0)
    }

    pub(super) fn is_overtime(&self, round: usize) -> bool {
        round >= self.usual_rounds
    }

    pub(super) fn time_limit(&self, round: usize) -> Option<Duration> {
        self.time_budget.or(self.is_overtime(round).then_some(OVERTIME))
    }

    /// Overtime tells one hiccup of the machine from a stall that recurs. Whoever sets the runs may be looking
    /// for a rarer one.
    pub(super) fn ruins_borne(&self, runs: usize) -> usize {
        usize::from(runs >= RUNS_TO_RULE_OUT_STALLS && runs > self.usual_rounds)
    }

    /// Of each chance of error, for the look after `rounds`. The looks have equal shares, and the one that the
    /// clock makes the last also takes those of the looks that will not be made.
    pub(super) fn share(&self, rounds: usize, out_of_time: bool) -> f64 {
        let shares = if out_of_time { self.looks.iter().filter(|look| **look >= rounds).count() } else { 1 };
        shares.max(1) as f64 / self.looks.len() as f64
    }
}
