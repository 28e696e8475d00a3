//! Whose each lock on the heap is. One lock has one name, though the code of several types may take it.

use lockscope_model::{Span, Text};
use rustc_hash::FxHashMap;

/// A function, a line, and the type of the lock that is taken there.
pub(super) type Place = (Text, Option<u32>, String);

/// Waits for the lock at one address, from one place.
pub(super) struct Use {
    pub address: u64,
    pub span: Span,
    pub place: Place,
    /// The type or function that has the place.
    pub owner: String,
}

/// A place keeps the owner that it is first given, so a lock keeps its name from one interval to the next.
#[derive(Default)]
pub(super) struct Owners(FxHashMap<Place, String>);

fn overlap(one: Span, other: Span) -> bool {
    one.first_at <= other.last_at && other.first_at <= one.last_at
}

impl Owners {
    /// Places that wait at one address at one time share the owner that comes first in the alphabet.
    pub fn settle(&mut self, mut uses: Vec<Use>) {
        uses.sort_by_cached_key(|it| {
            (it.address, it.place.2.clone(), !self.0.contains_key(&it.place), it.owner.clone())
        });
        let mut of_locks: Vec<_> = uses
            .chunk_by(|one, other| (one.address, &one.place.2) == (other.address, &other.place.2))
            .collect();
        of_locks.sort_by_key(|uses| std::cmp::Reverse(uses.len()));
        for uses in of_locks {
            for used in uses {
                let first = uses.iter().find(|other| overlap(other.span, used.span)).unwrap_or(used);
                let owner = self.0.get(&first.place).unwrap_or(&first.owner).clone();
                self.0.entry(used.place.clone()).or_insert(owner);
            }
        }
    }

    pub fn of(&self, place: &Place) -> Option<&str> {
        self.0.get(place).map(String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn used(address: u64, owner: &str, first_at: u64) -> Use {
        let span = Span { first_at, last_at: first_at + 10 };
        Use { address, span, place: (owner.into(), None, String::new()), owner: owner.to_owned() }
    }

    fn owners_after(intervals: Vec<Vec<Use>>) -> [String; 2] {
        let mut owners = Owners::default();
        intervals.into_iter().for_each(|uses| owners.settle(uses));
        ["Cart", "Shop"].map(|place| owners.of(&(place.into(), None, String::new())).unwrap().to_owned())
    }

    #[test]
    fn a_lock_that_two_types_take_has_one_name_and_keeps_it() {
        assert_eq!(owners_after(vec![vec![used(64, "Shop", 1), used(64, "Cart", 5)]]), ["Cart", "Cart"]);
        let later = vec![used(64, "Shop", 21), used(64, "Cart", 25)];
        assert_eq!(owners_after(vec![vec![used(64, "Shop", 1)], later]), ["Shop", "Shop"]);
    }

    #[test]
    fn other_locks_stay_apart_even_if_they_take_turns_at_one_address() {
        assert_eq!(owners_after(vec![vec![used(64, "Shop", 1), used(128, "Cart", 1)]]), ["Cart", "Shop"]);
        assert_eq!(owners_after(vec![vec![used(64, "Shop", 1), used(64, "Cart", 50)]]), ["Cart", "Shop"]);
    }
}
