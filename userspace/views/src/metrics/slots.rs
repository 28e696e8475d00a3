//! Decides which names get a series of their own, so that their number stays bounded.

use std::collections::BTreeMap;

/// Waiting counts half as much after this long.
const HALF_LIFE_NS: f64 = 300e9;
/// A newcomer must have this many times the recent waiting of the name that it replaces.
const MARGIN: f64 = 2.0;
/// Each replacement makes new series in Prometheus, so a slot changes hands at most this often.
const TENURE_NS: u64 = 300_000_000_000;
const CANDIDATES_PER_SLOT: usize = 16;

#[derive(Clone, Debug, Default)]
pub(super) struct Slots<K, V> {
    /// The value, and the time until which it keeps its slot.
    held: BTreeMap<K, (V, u64)>,
    recent_ns: BTreeMap<K, f64>,
    updated_ns: u64,
    /// For all names without a slot.
    pub other: V,
}

impl<K: Clone + Ord, V: Default> Slots<K, V> {
    /// Takes an interval's waiting by name, and gives up to `capacity` slots to the names that have earned one.
    pub fn award(&mut self, capacity: usize, now_ns: u64, waits: impl Iterator<Item = (K, u64)>) {
        let decay = 0.5f64.powf(now_ns.saturating_sub(self.updated_ns) as f64 / HALF_LIFE_NS);
        self.updated_ns = now_ns;
        self.recent_ns.values_mut().for_each(|ns| *ns *= decay);
        waits.for_each(|(key, ns)| *self.recent_ns.entry(key).or_default() += ns as f64);

        let outside = self.recent_ns.iter().filter(|(key, _)| !self.held.contains_key(key));
        let mut candidates: Vec<(K, f64)> = outside.map(|(key, &ns)| (key.clone(), ns)).collect();
        candidates.sort_by(|a, b| b.1.total_cmp(&a.1));
        for (key, _) in candidates.iter().skip(capacity.saturating_mul(CANDIDATES_PER_SLOT)) {
            self.recent_ns.remove(key);
        }
        for (key, ns) in candidates.into_iter().take(capacity) {
            if self.held.len() >= capacity && !self.evict_one_below(ns / MARGIN) {
                break;
            }
            self.held.insert(key, (V::default(), now_ns.saturating_add(TENURE_NS)));
        }
    }

    fn evict_one_below(&mut self, limit_ns: f64) -> bool {
        let open = self.held.iter().filter(|(_, (_, until_ns))| *until_ns <= self.updated_ns);
        let scored = open.map(|(key, _)| (key, self.recent_ns.get(key).copied().unwrap_or(0.0)));
        let weakest = scored.min_by(|a, b| a.1.total_cmp(&b.1)).filter(|(_, ns)| *ns < limit_ns);
        weakest.map(|(key, _)| key.clone()).is_some_and(|key| self.held.remove(&key).is_some())
    }

    pub fn get_mut(&mut self, key: &K) -> &mut V {
        self.held.get_mut(key).map_or(&mut self.other, |(value, _)| value)
    }

    pub fn named(&self) -> impl Iterator<Item = (&K, &V)> {
        self.held.iter().map(|(key, (value, _))| (key, value))
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.held.values_mut().map(|(value, _)| value).chain([&mut self.other])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000_000;

    #[test]
    fn a_late_hot_name_takes_the_place_of_the_coldest() {
        let mut slots: Slots<&str, ()> = Slots::default();
        let mut names_after = |seconds: std::ops::Range<u64>, waits: &[(&'static str, u64)]| {
            seconds.for_each(|second| slots.award(2, second * SECOND, waits.iter().copied()));
            slots.named().map(|(name, ())| *name).collect::<Vec<_>>()
        };
        assert_eq!(names_after(0..600, &[("a", 100), ("b", 10), ("c", 9)]), ["a", "b"]);
        assert_eq!(names_after(600..3000, &[("a", 100), ("b", 10), ("c", 15)]), ["a", "b"]);
        assert_eq!(names_after(3000..3060, &[("a", 100), ("b", 10), ("d", 500)]), ["a", "d"]);
    }

    #[test]
    fn ever_new_names_make_few_series_and_use_little_memory() {
        let mut slots: Slots<u64, ()> = Slots::default();
        let mut ever_named = std::collections::BTreeSet::new();
        for second in 0..900 {
            slots.award(3, second * SECOND, (0..10).map(|step| (second * 10 + step, second.pow(4))));
            ever_named.extend(slots.named().map(|(name, ())| *name));
        }
        assert_eq!(ever_named.len(), 9);
        assert!(slots.recent_ns.len() <= 3 * (CANDIDATES_PER_SLOT + 1));
    }
}
