//! A sparse log-linear histogram of nanoseconds, with the same buckets as the BPF side.

/// Each power of two is split into `2^SUB_BITS` buckets, so a bucket is at most 25% wide.
const SUB_BITS: u32 = 2;
const SUB_BUCKETS: u64 = 1 << SUB_BITS;
const LAST_BUCKET: u8 = 251;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Histogram {
    /// Bucket index and count, in index order.
    buckets: Vec<(u8, u64)>,
}

impl Histogram {
    pub fn bucket_of(ns: u64) -> u8 {
        if ns < SUB_BUCKETS {
            return ns as u8;
        }
        let shift = ns.ilog2() - SUB_BITS;
        (u64::from(shift) * SUB_BUCKETS + (ns >> shift)) as u8
    }

    /// The lowest and highest value of a bucket, both included.
    pub fn bounds(bucket: u8) -> (u64, u64) {
        let bucket = u64::from(bucket.min(LAST_BUCKET));
        if bucket < SUB_BUCKETS {
            return (bucket, bucket);
        }
        let shift = bucket / SUB_BUCKETS - 1;
        let low = (SUB_BUCKETS + bucket % SUB_BUCKETS) << shift;
        (low, low + ((1 << shift) - 1))
    }

    pub fn record(&mut self, ns: u64, count: u64) {
        self.add_to_bucket(Self::bucket_of(ns), count);
    }

    pub fn add_to_bucket(&mut self, bucket: u8, count: u64) {
        if count == 0 {
            return;
        }
        match self.buckets.binary_search_by_key(&bucket, |entry| entry.0) {
            Ok(at) => self.buckets[at].1 = self.buckets[at].1.saturating_add(count),
            Err(at) => self.buckets.insert(at, (bucket, count)),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        for (bucket, count) in other.buckets() {
            self.add_to_bucket(bucket, count);
        }
    }

    /// The occupied buckets and their counts, shortest first.
    pub fn buckets(&self) -> impl Iterator<Item = (u8, u64)> + '_ {
        self.buckets.iter().copied()
    }

    pub fn count(&self) -> u64 {
        self.buckets().fold(0, |sum, (_, count)| sum.saturating_add(count))
    }

    /// Entry n counts the durations from 2^(n-1) to just below 2^n.
    pub fn by_power(&self) -> [u64; 64] {
        let mut counts = [0u64; 64];
        for (bucket, count) in self.buckets() {
            let bits = Self::bounds(bucket).0.checked_ilog2().map_or(0, |log| log as usize + 1);
            let entry = &mut counts[bits.min(63)];
            *entry = entry.saturating_add(count);
        }
        counts
    }

    pub fn is_empty(&self) -> bool {
        self.buckets.is_empty()
    }

    /// The middle of the bucket that holds quantile `q`, which is within 12.5% of the true value.
    pub fn quantile(&self, q: f64) -> Option<u64> {
        let rank = ((self.count() as f64 * q).ceil() as u64).max(1);
        let mut seen = 0u64;
        let (bucket, _) = self.buckets().find(|&(_, count)| {
            seen = seen.saturating_add(count);
            seen >= rank
        })?;
        let (low, high) = Self::bounds(bucket);
        Some(low.midpoint(high))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn a_value_lies_in_its_bucket(bits: u64, shift in 0..64u32) {
            let ns = bits >> shift;
            let (low, high) = Histogram::bounds(Histogram::bucket_of(ns));
            prop_assert!(low <= ns && ns <= high);
            prop_assert!(high - low <= low / 4);
        }
    }

    #[test]
    fn quantiles_follow_the_weights() {
        let mut histogram = Histogram::default();
        assert_eq!(histogram.quantile(0.5), None);
        histogram.record(1_000, 98);
        histogram.record(1_000_000, 2);
        assert_eq!(histogram.quantile(0.5), Some(959));
        assert_eq!(histogram.quantile(0.99), Some(983_039));
    }
}
