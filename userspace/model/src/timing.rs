//! The mergeable summary of a set of durations.

use crate::Histogram;
use crate::sums::add;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Timing {
    /// A wait that spans intervals adds its time to each, but counts once, in the one where it ends.
    pub count: u64,
    pub total_ns: u64,
    /// The least duration, but at least 1; 0 where it is not known, as in a recording of version 1.
    pub min_ns: u64,
    pub max_ns: u64,
    /// How many of `count` were still going on when the trace ended.
    pub unfinished: u64,
    /// The count and total are estimates: from a weighted sample, or where retries were guessed.
    pub sampled: bool,
    /// Empty where the source keeps only totals.
    pub histogram: Histogram,
    /// The part of the total that was seen in windows, dealt round by round into groups. Empty if there is none.
    pub in_round_groups_ns: Vec<u64>,
}

impl Timing {
    /// Adds one duration that stands for `weight` like it.
    pub fn record(&mut self, ns: u64, weight: u64) {
        self.count = self.count.saturating_add(weight);
        self.total_ns = self.total_ns.saturating_add(ns.saturating_mul(weight));
        self.lower_min(ns.max(1));
        self.max_ns = self.max_ns.max(ns);
        self.sampled |= weight > 1;
        self.histogram.record(ns, weight);
    }

    pub fn merge(&mut self, other: &Self) {
        self.count = self.count.saturating_add(other.count);
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.lower_min(other.min_ns);
        self.max_ns = self.max_ns.max(other.max_ns);
        self.unfinished = self.unfinished.saturating_add(other.unfinished);
        self.sampled |= other.sampled;
        self.histogram.merge(&other.histogram);
        let (groups, more) = (&mut self.in_round_groups_ns, &other.in_round_groups_ns);
        groups.resize(groups.len().max(more.len()), 0);
        groups.iter_mut().zip(more).for_each(|(sum, &ns)| add(sum, ns));
    }

    /// 0 changes nothing.
    pub fn lower_min(&mut self, ns: u64) {
        if self.min_ns == 0 || (1..self.min_ns).contains(&ns) {
            self.min_ns = ns;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0 && self.total_ns == 0
    }

    pub fn mean_ns(&self) -> Option<u64> {
        self.total_ns.checked_div(self.count)
    }

    /// Never outside the least and the greatest duration.
    pub fn quantile_ns(&self, q: f64) -> Option<u64> {
        Some(self.histogram.quantile(q)?.max(self.floor_ns()?).min(self.max_ns))
    }

    /// The least duration or, if that is not known, the most that it can be: the mean of the lowest bucket,
    /// were all the others as short as they can be.
    fn floor_ns(&self) -> Option<u64> {
        let mut buckets = self.histogram.buckets();
        let (lowest, count) = buckets.next()?;
        let most_ns = Histogram::bounds(lowest).1;
        if self.min_ns > 0 {
            return Some(self.min_ns.min(most_ns));
        }
        let left_ns = buckets.fold(self.total_ns, |left_ns, (bucket, count)| {
            let (low, high) = Histogram::bounds(bucket);
            let longest = if (low..=high).contains(&self.max_ns) { self.max_ns } else { low };
            left_ns.saturating_sub(low.saturating_mul(count - 1)).saturating_sub(longest)
        });
        Some((left_ns / count).min(most_ns))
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

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn merged(durations: &[u64]) -> Timing {
        let mut sum = Timing::default();
        for &ns in durations {
            let mut one = Timing::default();
            one.record(ns, 1);
            sum.merge(&one);
            sum.merge(&Timing::default());
        }
        sum
    }

    proptest! {
        #[test]
        fn quantiles_lie_between_the_least_and_the_greatest(
            least in 0..1u64 << 32,
            extras in prop::collection::vec((any::<u32>(), 0..32u32), 1..30),
            q in 0.0..=1.0,
        ) {
            let durations: Vec<_> = extras.iter().map(|&(bits, shift)| least + u64::from(bits >> shift)).collect();
            let range = *durations.iter().min().unwrap()..=*durations.iter().max().unwrap();
            let timing = merged(&durations);
            prop_assert!(range.contains(&timing.quantile_ns(q).unwrap()));
            let without_min = Timing { min_ns: 0, ..timing };
            prop_assert!(range.contains(&without_min.quantile_ns(q).unwrap()));
        }
    }

    #[test]
    fn equal_durations_are_their_own_quantiles_also_beside_a_long_one() {
        for durations in
            [vec![2_090_000], vec![2_090_000; 50], [vec![2_090_000; 200], vec![77_000_000]].concat()]
        {
            let timing = merged(&durations);
            assert_eq!(timing.quantile_ns(0.99), Some(2_090_000));
            assert_eq!(Timing { min_ns: 0, ..timing }.quantile_ns(0.99), Some(2_090_000));
        }
    }
}
