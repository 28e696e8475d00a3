//! Bounded lists in which equal entries add up.

use super::entry::{Detail, Entry};
use crate::Lost;
use crate::sums::add;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// For each of a lock's sites, holders, members, threads, processes and activities.
pub const MAX_ENTRIES: usize = 1024;
/// Most lists are this short, and a scan spares them an index.
const SCANNED: usize = 8;

/// `sum` has each key once, before and after.
pub(super) fn add_all<T: Entry>(sum: &mut Vec<T>, more: &[T]) {
    let places = (more.len() > SCANNED).then(|| places(sum, more));
    for (at, entry) in more.iter().enumerate() {
        let known = match &places {
            Some(places) => sum.get_mut(places[at]),
            None => sum.iter_mut().find(|known| known.key() == entry.key()),
        };
        match known {
            Some(known) => known.add(entry),
            None => {
                // Most lists stay this short, and would be mostly spare room.
                sum.reserve_exact((sum.len() < SCANNED).into());
                sum.push(entry.clone());
            }
        }
    }
}

/// The index in `sum` for each of `more`, if new keys are appended in turn.
fn places<T: Entry>(sum: &[T], more: &[T]) -> Vec<usize> {
    let mut index: FxHashMap<_, usize> = sum.iter().map(T::key).zip(0..).collect();
    let place = |key| {
        let next = index.len();
        *index.entry(key).or_insert(next)
    };
    more.iter().map(T::key).map(place).collect()
}

/// If longer than `above`, keeps the `MAX_ENTRIES` largest at each level of detail. Gives the weight that
/// lost its full detail.
pub(super) fn limit<T: Entry>(list: &mut Vec<T>, above: usize, lost: &mut Lost) -> u64 {
    if list.len() <= above {
        return 0;
    }
    let (count, weight) = fold(list, Detail::Full);
    fold(list, Detail::CallerOnly);
    lost.count(T::CAUSE, count);
    weight
}

/// Gives the number and the weight of the entries that were folded.
fn fold<T: Entry>(list: &mut Vec<T>, detail: Detail) -> (u64, u64) {
    list.sort_by_key(|entry| (entry.detail() != detail, Reverse(entry.weight())));
    let mut rest = list.split_off(MAX_ENTRIES.min(list.len()));
    let (mut count, mut weight) = (0, 0);
    for entry in rest.iter_mut().filter(|entry| entry.detail() == detail) {
        count += 1;
        add(&mut weight, entry.weight());
        entry.fold();
    }
    add_all(list, &rest);
    (count, weight)
}
