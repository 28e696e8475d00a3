//! Bounds the number of long waits that are kept one by one.

use crate::{LockStats, Role, SingleWait};
use std::cmp::Reverse;

pub const LONG_WAITS_PER_SNAPSHOT: usize = 500;
/// In a sum of snapshots, and so in a report.
pub const MAX_LONG_WAITS: usize = 10_000;

/// Keeps the longest `most` of all the locks' long waits. Those that may be idleness give way first.
pub fn keep_longest<'a>(locks: impl IntoIterator<Item = &'a mut LockStats>, most: usize) {
    let rank = |role, wait: &SingleWait| (role != Role::Contention, Reverse(wait.wait_ns), wait.at_ns);
    let mut lists: Vec<_> =
        locks.into_iter().map(|lock| (lock.identity.role, &mut lock.long_waits)).collect();
    let mut ranks: Vec<_> =
        lists.iter().flat_map(|(role, list)| list.iter().map(|wait| rank(*role, wait))).collect();
    if ranks.len() > most {
        let first_dropped = *ranks.select_nth_unstable(most).1;
        for (role, list) in &mut lists {
            list.retain(|wait| rank(*role, wait) < first_dropped);
            list.shrink_to_fit();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::merge::tests::lock;

    #[test]
    fn a_stall_outlasts_longer_waits_that_may_be_idleness() {
        let mut locks = [[5, 3, 4], [900, 800, 700]].map(|lengths| LockStats {
            long_waits: lengths.map(|wait_ns| SingleWait { wait_ns, ..SingleWait::default() }).into(),
            ..lock("a", "f", 1)
        });
        std::sync::Arc::make_mut(&mut locks[1].identity).role = Role::Unclassified;
        keep_longest(&mut locks, 4);
        let kept: Vec<_> = locks.iter().flat_map(|lock| &lock.long_waits).map(|wait| wait.wait_ns).collect();
        assert_eq!(kept, [5, 3, 4, 900]);
    }
}
