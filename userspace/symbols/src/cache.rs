//! A map that forgets what has not been used lately.

use rustc_hash::FxHashMap;
use std::hash::Hash;

/// Holds at most twice `GENERATION` entries.
pub struct Cache<K, V, const GENERATION: usize> {
    young: FxHashMap<K, V>,
    old: FxHashMap<K, V>,
}

impl<K, V, const GENERATION: usize> Default for Cache<K, V, GENERATION> {
    fn default() -> Self {
        Self { young: FxHashMap::default(), old: FxHashMap::default() }
    }
}

impl<K: Hash + Eq, V: Clone, const GENERATION: usize> Cache<K, V, GENERATION> {
    pub fn get(&self, key: &K) -> Option<V> {
        self.young.get(key).or_else(|| self.old.get(key)).cloned()
    }

    pub fn get_or_insert_with(&mut self, key: K, make: impl FnOnce() -> V) -> V {
        if let Some(value) = self.young.get(&key) {
            return value.clone();
        }
        let value = self.old.remove(&key).unwrap_or_else(make);
        self.insert(key, value.clone());
        value
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&K, &mut V) -> bool) {
        self.young.retain(&mut keep);
        self.old.retain(keep);
    }

    pub fn insert(&mut self, key: K, value: V) {
        if self.young.len() >= GENERATION {
            self.old = std::mem::take(&mut self.young);
        }
        self.young.insert(key, value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_what_is_used_and_stays_bounded() {
        let mut cache = Cache::<u32, u32, 8>::default();
        for key in 0..1000 {
            assert_eq!(cache.get_or_insert_with(0, || key), 0);
            cache.get_or_insert_with(key, || key);
        }
        assert!(cache.young.len() + cache.old.len() <= 16);
    }
}
