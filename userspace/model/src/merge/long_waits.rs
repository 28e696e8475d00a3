//! Bounds the number of long waits that are kept one by one.

use crate::LockStats;
use std::cmp::Reverse;

/// In a sum of snapshots, and so in a report.
pub const MAX_LONG_WAITS: usize = 10_000;

/// Drops the shortest of all the locks' long waits, but for `most` of them.
pub fn keep_longest<'a>(locks: impl IntoIterator<Item = &'a mut LockStats>, most: usize) {
    let mut lists: Vec<_> = locks.into_iter().map(|lock| &mut lock.long_waits).collect();
    let waits = lists.iter().flat_map(|list| list.iter());
    let mut ranks: Vec<_> = waits.map(|wait| (Reverse(wait.wait_ns), wait.at_ns)).collect();
    if ranks.len() > most {
        let first_dropped = *ranks.select_nth_unstable(most).1;
        for list in &mut lists {
            list.retain(|wait| (Reverse(wait.wait_ns), wait.at_ns) < first_dropped);
            list.shrink_to_fit();
        }
    }
}
