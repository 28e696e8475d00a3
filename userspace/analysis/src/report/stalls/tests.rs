use super::*;
use crate::report::fixture::{MS, mutex, report_of, snapshot, timing, with_role};
use lockscope_model::Waiter;

/// The waiter, its span and, unless 0, the holder with its own. Times are in milliseconds.
type Planted = (u32, [u64; 2], u32, [u64; 2]);

fn lock(name: &str, waits: &[Planted]) -> LockStats {
    let mut lock = mutex(name, 100, MS);
    for &(tid, [from, to], holder, held) in waits {
        let (holder_thread, [from_ns, released_ns]) =
            (Waiter::thread(holder, "holder"), held.map(|ms| ms * MS));
        let hold = LongHold { holder: holder_thread, from_ns, released_ns, ..LongHold::default() };
        let (waiter, wait_ns, hold) =
            (Waiter::thread(tid, "t"), (to - from) * MS, (holder > 0).then(|| hold.into()));
        lock.long_waits.push(SingleWait { at_ns: from * MS, wait_ns, waiter, hold, ..SingleWait::default() });
        lock.sites[0].wait.record(wait_ns, 1);
    }
    lock
}

fn report(locks: Vec<LockStats>) -> Report {
    report_of(&Snapshot { long_wait_ns: Some(10 * MS), ..snapshot(locks) })
}

/// The locks of each stall's chain, its root and its number of waits.
fn stalls(locks: Vec<LockStats>) -> Vec<(String, Option<u64>, u64)> {
    let told = |it: Stall| {
        (
            it.chain.iter().map(|link| &link.lock).join(" "),
            it.root.map(|root| root.holder.id.number),
            it.waits,
        )
    };
    report(locks).stalls.into_iter().map(told).collect()
}

#[test]
fn all_that_wait_behind_one_hold_are_one_stall_told_by_its_longest_chain() {
    let a = lock("a", &[(1, [100, 402], 2, [100, 401])]);
    let b = lock("b", &[(2, [101, 401], 3, [90, 400]), (5, [90, 403], 3, [90, 400])]);
    assert_eq!(stalls(vec![a, b]), [("a b".to_owned(), Some(3), 3)]);
}

#[test]
fn a_holders_wait_before_the_hold_or_in_a_small_part_of_it_is_no_link() {
    let a = lock("a", &[(1, [100, 402], 2, [100, 401])]);
    let b = lock("b", &[(2, [10, 99], 3, [10, 98]), (2, [150, 200], 4, [150, 199])]);
    assert_eq!(stalls(vec![a, b])[0], ("a".to_owned(), Some(2), 1));
}

#[test]
fn a_hold_that_ended_before_the_first_wait_is_not_its_root() {
    let a = lock("a", &[(1, [700, 1001], 2, [700, 1000])]);
    let b = lock("b", &[(2, [0, 1000], 3, [0, 600])]);
    assert_eq!(stalls(vec![a, b]), [("b".to_owned(), Some(3), 1), ("a b".to_owned(), None, 1)]);
}

#[test]
fn a_lock_that_changed_hands_has_no_root() {
    let report = report(vec![lock("a", &[(1, [100, 400], 2, [300, 399])])]);
    assert_eq!(report.stalls[0].root, None);
    assert!(report.stalls[0].text.ends_with("The lock changed hands: the longest hold seen was 99.0 ms."));
}

#[test]
fn without_holders_only_overlapping_waits_are_one_stall() {
    let waits = [(1, [100, 300], 0, [0; 2]), (2, [200, 301], 0, [0; 2]), (1, [500, 600], 0, [0; 2])];
    assert_eq!(stalls(vec![lock("a", &waits)]), [("a".to_owned(), None, 2), ("a".to_owned(), None, 1)]);
}

#[test]
fn what_may_be_idleness_is_a_link_but_no_stall() {
    let doubtful = || with_role(lock("b", &[(2, [101, 401], 3, [101, 400])]), Role::Unclassified);
    assert_eq!(stalls(vec![doubtful()]), []);
    let a = lock("a", &[(1, [100, 402], 2, [100, 401])]);
    assert_eq!(stalls(vec![a, doubtful()]), [("a b".to_owned(), Some(3), 1)]);
}

#[test]
fn a_loop_of_holders_ends() {
    let a = lock("a", &[(1, [100, 400], 2, [100, 400]), (2, [100, 400], 1, [100, 400])]);
    assert_eq!(report(vec![a]).stalls[0].chain.len(), MAX_LINKS);
}

#[test]
fn long_waits_that_are_only_in_the_totals_are_counted() {
    let mut a = lock("a", &[(1, [100, 400], 0, [0; 2])]);
    a.sites[0].wait.merge(&timing(7, 20 * MS));
    let LongWaits { kept, left_out, .. } = report(vec![a]).long_waits.unwrap();
    assert_eq!((kept, left_out), (1, 7));
}
