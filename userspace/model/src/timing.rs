//! The mergeable summary of a set of durations.

use crate::Histogram;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timing {
    /// A wait that spans intervals adds its time to each, but counts once, in the one where it ends.
    pub count: u64,
    pub total_ns: u64,
    pub max_ns: u64,
    /// How many of `count` were still going on when the trace ended.
    pub unfinished: u64,
    /// The count and total are estimates from a weighted sample.
    pub sampled: bool,
    /// Empty where the source keeps only totals.
    pub histogram: Histogram,
}

impl Timing {
    /// Adds one duration that stands for `weight` like it.
    pub fn record(&mut self, ns: u64, weight: u64) {
        self.count = self.count.saturating_add(weight);
        self.total_ns = self.total_ns.saturating_add(ns.saturating_mul(weight));
        self.max_ns = self.max_ns.max(ns);
        self.sampled |= weight > 1;
        self.histogram.record(ns, weight);
    }

    pub fn merge(&mut self, other: &Self) {
        self.count = self.count.saturating_add(other.count);
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.max_ns = self.max_ns.max(other.max_ns);
        self.unfinished = self.unfinished.saturating_add(other.unfinished);
        self.sampled |= other.sampled;
        self.histogram.merge(&other.histogram);
    }

    /// Merges into a timing that may not have been measured so far.
    pub fn merge_measured(into: &mut Option<Self>, other: Option<&Self>) {
        if let Some(other) = other {
            into.get_or_insert_default().merge(other);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0 && self.total_ns == 0
    }

    pub fn mean_ns(&self) -> Option<u64> {
        self.total_ns.checked_div(self.count)
    }

    pub fn quantile_ns(&self, q: f64) -> Option<u64> {
        self.histogram.quantile(q).map(|ns| ns.min(self.max_ns))
    }
}

impl<'a> std::iter::Sum<&'a Timing> for Timing {
    fn sum<I: Iterator<Item = &'a Timing>>(timings: I) -> Self {
        timings.fold(Self::default(), |mut sum, timing| {
            sum.merge(timing);
            sum
        })
    }
}
