//! From trials to the series of numbers that the statistics take.

use super::statistics::{estimate, median};
use lockscope_model::trials::{Estimate, LockSample, Profile, Trial};
use std::collections::{BTreeMap, BTreeSet};

/// One quantity, by round.
#[derive(Clone, Debug, Default)]
pub struct Series(BTreeMap<usize, f64>);

impl FromIterator<(usize, f64)> for Series {
    fn from_iter<I: IntoIterator<Item = (usize, f64)>>(by_round: I) -> Self {
        Self(by_round.into_iter().collect())
    }
}

impl Series {
    /// A figure of the untraced trials.
    pub fn figure(trials: &[Trial], name: &str) -> Self {
        let untraced = trials.iter().filter(|trial| trial.profile.is_none());
        untraced.filter_map(|trial| Some((trial.round, *trial.figures.get(name)?))).collect()
    }

    /// A quantity of the traced trials.
    pub fn traced(trials: &[Trial], read: impl Fn(&Trial, &Profile) -> Option<f64>) -> Self {
        trials.iter().filter_map(|trial| Some((trial.round, read(trial, trial.profile.as_ref()?)?))).collect()
    }

    /// On all locks, per unit of work.
    pub fn total_wait(trials: &[Trial]) -> Self {
        Self::traced(trials, |trial, profile| Some(total_wait_ns(profile) / trial.work))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn get(&self, round: usize) -> Option<f64> {
        self.0.get(&round).copied()
    }

    pub fn rounds(&self) -> impl Iterator<Item = usize> {
        self.0.keys().copied()
    }

    pub fn values(&self) -> Vec<f64> {
        self.0.values().copied().collect()
    }

    pub fn largest(&self) -> f64 {
        self.0.values().copied().fold(0.0, f64::max)
    }

    pub fn median(&self) -> Option<f64> {
        median(&self.values())
    }

    pub fn estimate(&self) -> Option<Estimate> {
        estimate(&self.values())
    }

    pub fn at_least(&self, floor: f64) -> Self {
        self.map(|value| value.max(floor))
    }

    pub fn map(&self, change: impl Fn(f64) -> f64) -> Self {
        self.0.iter().map(|(round, value)| (*round, change(*value))).collect()
    }
}

/// A logarithm needs more than zero, so zeros count as a hundredth of the largest value.
pub fn zero_floor<'a>(all: impl Iterator<Item = &'a Series> + Clone) -> f64 {
    let has_zero = all.clone().any(|series| series.0.values().any(|value| *value <= 0.0));
    if has_zero { (all.map(Series::largest).fold(0.0, f64::max) / 100.0).max(f64::MIN_POSITIVE) } else { 0.0 }
}

/// Where thread time was not measured, the duration stands in: that of one thread, which is the strictest.
pub fn thread_time_ns(profile: &Profile) -> f64 {
    profile.thread_time_ns.filter(|ns| *ns > 0).unwrap_or(profile.duration_ns).max(1) as f64
}

pub fn total_wait_ns(profile: &Profile) -> f64 {
    profile.locks.iter().map(|lock| lock.wait_ns as f64).fold(0.0, |sum, ns| sum + ns)
}

/// One lock across the traced trials of one command.
#[derive(Clone, Debug)]
pub struct History<'a> {
    trials: &'a [Trial],
    seen: BTreeMap<usize, &'a LockSample>,
}

impl<'a> History<'a> {
    pub fn unseen(trials: &'a [Trial]) -> Self {
        Self { trials, seen: BTreeMap::new() }
    }

    pub fn by_id(trials: &'a [Trial]) -> BTreeMap<&'a str, Self> {
        let mut locks = BTreeMap::new();
        for trial in trials {
            for lock in trial.profile.iter().flat_map(|profile| &profile.locks) {
                let history = locks.entry(lock.id.as_str()).or_insert_with(|| Self::unseen(trials));
                history.seen.insert(trial.round, lock);
            }
        }
        locks
    }

    pub fn samples(&self) -> impl Iterator<Item = &'a LockSample> {
        self.seen.values().copied()
    }

    /// Null for a lock that these trials never saw.
    pub fn identity(&self) -> Option<&'a LockSample> {
        self.samples().max_by_key(|lock| lock.wait_ns)
    }

    pub fn callers(&self) -> BTreeSet<&'a str> {
        self.samples().flat_map(|lock| &lock.callers).map(String::as_str).collect()
    }

    /// Two ids that show up in one run are two locks.
    pub fn meets(&self, other: &Self) -> bool {
        self.seen.keys().any(|round| other.seen.contains_key(round))
    }

    pub fn absorb(&mut self, other: Self) {
        self.seen.extend(other.seen);
    }

    /// `read` gets no sample for a run in which nobody waited for the lock.
    pub fn series(&self, read: impl Fn(Option<&LockSample>, &Trial, &Profile) -> Option<f64>) -> Series {
        Series::traced(self.trials, |trial, profile| {
            read(self.seen.get(&trial.round).copied(), trial, profile)
        })
    }

    /// Per unit of work.
    pub fn wait(&self) -> Series {
        self.series(|lock, trial, _| Some(lock.map_or(0, |lock| lock.wait_ns) as f64 / trial.work))
    }

    /// Per unit of work, in the runs that measured it.
    pub fn hold(&self) -> Series {
        self.series(|lock, trial, _| Some(lock?.hold_ns? as f64 / trial.work))
    }

    pub fn utilization(&self) -> Series {
        self.series(|lock, _, _| lock?.utilization)
    }

    /// Whether at least half of the traced runs have a value in `series`.
    pub fn mostly_has(&self, series: &Series) -> bool {
        series.len() > 0
            && 2 * series.len() >= self.trials.iter().filter(|trial| trial.profile.is_some()).count()
    }
}
