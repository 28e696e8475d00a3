//! Counters and gauges by their ZFS names.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// One reading. It serialises as an object of names and values.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Arcstats(BTreeMap<String, u64>);

impl Arcstats {
    pub fn get(&self, name: &str) -> Option<u64> {
        self.0.get(name).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0.iter().map(|(name, value)| (name.as_str(), *value))
    }
}

/// For the names that the bundled cache always reports; panics on any other.
impl std::ops::Index<&str> for Arcstats {
    type Output = u64;

    fn index(&self, name: &str) -> &u64 {
        self.0.get(name).unwrap_or_else(|| panic!("no arcstat is called {name:?}"))
    }
}

impl FromIterator<(String, u64)> for Arcstats {
    fn from_iter<I: IntoIterator<Item = (String, u64)>>(stats: I) -> Self {
        Arcstats(stats.into_iter().collect())
    }
}
