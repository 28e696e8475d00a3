//! How many runs an open test needs, if its change and its noise stay as they were seen.

use super::change::Change;
use crate::trials::series::Series;
use crate::trials::statistics::LogMean;
use lockscope_model::trials::{Forecast, Verdict};

/// Nobody would wait for more.
const MOST_RUNS: usize = 10_000;
/// In standard errors. An estimate strays further to one side once in ten.
const BAD_LUCK: f64 = 1.28;

/// A ratio that further runs make more certain.
#[derive(Clone, Copy)]
pub struct Trend {
    growing: LogMean,
    /// A stored baseline gains no runs, so its noise stays.
    stored: Option<LogMean>,
}

/// One way in which further runs may turn out.
#[derive(Clone, Copy)]
pub struct Future {
    times_the_runs: f64,
    luck: f64,
}

impl Trend {
    pub fn of(growing: LogMean) -> Self {
        Self { growing, stored: None }
    }

    pub fn between(old: &Series, new: &Series, interleaved: bool) -> Option<Self> {
        if interleaved {
            return Change::between(old, new, true).ratio.map(Self::of);
        }
        Some(Self { growing: LogMean::of(&new.values())?, stored: Some(LogMean::of(&old.values())?) })
    }

    pub fn at(self, future: Future) -> LogMean {
        let grown = self.growing.with_more_runs(future.times_the_runs);
        self.stored.map_or(grown, |stored| grown.over(stored)).shifted(future.luck)
    }
}

impl Future {
    /// The runs as they are.
    pub const NOW: Self = Self { times_the_runs: 1.0, luck: 0.0 };
}

/// The fewest runs, above the `runs` so far, at which good luck and bad luck give the same clear verdict.
pub fn forecast(runs: usize, verdict: impl Fn(Future) -> Verdict) -> Option<Forecast> {
    let counts = std::iter::successors(Some(runs + 1), |count| Some(count + count.div_ceil(8)));
    counts.take_while(|count| *count <= MOST_RUNS).find_map(|count| {
        let with = |luck| verdict(Future { times_the_runs: count as f64 / runs as f64, luck });
        let verdict = with(BAD_LUCK);
        (verdict != Verdict::Inconclusive && verdict == with(-BAD_LUCK))
            .then_some(Forecast { runs: count, verdict })
    })
}
