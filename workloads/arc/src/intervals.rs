//! Rates and sizes between readings of arcstats, as `arcstat` shows them.

use crate::Arcstats;
use crate::kstat::{Reading, Times};
use serde::Serialize;
use std::collections::BTreeMap;

/// `arcstat`'s headings, and the counters under them.
pub const RATES: [(&str, &str); 7] = [
    ("hits", "hits"),
    ("miss", "misses"),
    ("dmis", "demand_data_misses"),
    ("mmis", "demand_metadata_misses"),
    ("mrug", "mru_ghost_hits"),
    ("mfug", "mfu_ghost_hits"),
    ("mtxmis", "mutex_miss"),
];

/// Sizes that belong in one chart.
pub const SIZES: [(&str, &[&str]); 3] = [
    ("Size and targets", &["size", "c", "p"]),
    ("States", &["mru_size", "mfu_size", "mru_ghost_size", "mfu_ghost_size"]),
    ("Metadata", &["arc_meta_used", "arc_meta_limit", "hdr_size"]),
];

/// What a source does not report is null.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Interval {
    /// Its end, from the first reading.
    pub at_ns: u64,
    pub duration_ns: Option<u64>,
    pub hit_ratio: Option<f64>,
    pub per_second: BTreeMap<&'static str, Option<f64>>,
    pub bytes: BTreeMap<&'static str, Option<u64>>,
}

/// Turns readings into intervals. The first is the time since the cache was made, as is the first after a reload.
#[derive(Default)]
pub struct Intervals {
    previous: Option<Reading>,
    pub all: Vec<Interval>,
}

impl Intervals {
    pub fn of(readings: impl IntoIterator<Item = Reading>) -> Vec<Interval> {
        let mut intervals = Self::default();
        for reading in readings {
            intervals.add(reading);
        }
        intervals.all
    }

    pub fn add(&mut self, reading: Reading) -> &Interval {
        let created = |reading: &Reading| reading.times.map(|times| times.created_ns);
        let taken = |reading: &Reading| reading.times.map(|times| times.taken_ns);
        let step = self.previous.as_ref().and_then(|previous| taken(&reading)?.checked_sub(taken(previous)?));
        let previous = self.previous.take().filter(|previous| created(previous) == created(&reading));
        let age = |times: Times| times.taken_ns.checked_sub(times.created_ns);
        let duration_ns = if previous.is_some() { step } else { reading.times.and_then(age) };

        let earlier: Option<&Arcstats> = previous.as_ref().map(|previous| &previous.stats);
        let growth =
            |name| reading.stats.get(name)?.checked_sub(earlier.map_or(Some(0), |stats| stats.get(name))?);
        let rate = |name| Some(growth(name)? as f64 * 1e9 / duration_ns.filter(|&ns| ns > 0)? as f64);
        let requests = growth("hits").zip(growth("misses")).filter(|&requests| requests != (0, 0));
        let sizes = SIZES.iter().flat_map(|(_, names)| *names);
        self.all.push(Interval {
            at_ns: self.all.last().map_or(0, |last| last.at_ns.saturating_add(step.unwrap_or(0))),
            duration_ns,
            hit_ratio: requests
                .and_then(|(hits, misses)| Some(hits as f64 / hits.checked_add(misses)? as f64)),
            per_second: RATES.iter().map(|(_, name)| (*name, rate(name))).collect(),
            bytes: sizes.map(|name| (*name, reading.stats.get(name))).collect(),
        });
        self.previous = Some(reading);
        &self.all[self.all.len() - 1]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From the creation time, time, hits and misses of each reading.
    fn intervals(readings: &[[u64; 4]]) -> Vec<Interval> {
        Intervals::of(readings.iter().map(|&[created, taken, hits, misses]| Reading {
            times: Some(Times { created_ns: created * 1_000_000_000, taken_ns: taken * 1_000_000_000 }),
            stats: [("hits".to_owned(), hits), ("misses".to_owned(), misses)].into_iter().collect(),
        }))
    }

    #[test]
    fn rates_follow_the_clock_of_the_source_across_a_reload() {
        let all = intervals(&[[5, 15, 100, 100], [5, 17, 160, 120], [18, 19, 7, 0]]);
        let figures =
            all.iter().map(|one| (one.at_ns / 1_000_000_000, one.per_second["hits"], one.hit_ratio));
        let expected = [(0, Some(10.0), Some(0.5)), (2, Some(30.0), Some(0.75)), (4, Some(7.0), Some(1.0))];
        assert_eq!(figures.collect::<Vec<_>>(), expected);
    }

    #[test]
    fn what_is_absent_stale_or_backwards_is_null() {
        let all = intervals(&[[0, 1, 9, 1], [0, 1, 9, 1], [0, 2, 3, 1]]);
        assert_eq!((all[0].per_second["mutex_miss"], all[0].bytes["p"]), (None, None));
        assert!(all[1..].iter().all(|one| one.per_second["hits"].is_none() && one.hit_ratio.is_none()));
    }
}
