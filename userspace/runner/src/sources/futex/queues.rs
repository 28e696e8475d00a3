//! Where each waiter sleeps on a word of its own, the programs may take its waker for the holder of its whole wait.

use itertools::Itertools;
use lockscope_model::{Conduct, LockKind, LockStats, SingleWait, overlap_ns};
use rustc_hash::FxHashMap;

fn held_up_ns(by: &SingleWait, wait: &SingleWait) -> u64 {
    by.hold.as_ref().map_or(0, |hold| overlap_ns(&hold.span(), &wait.span()))
}

/// Starts each hold at the release before it, and lets a waiter inherit the hold that kept those ahead of it.
pub(super) fn follow(lock: &mut LockStats) {
    // A row or a table is granted to the next waiter, and its class has many others, whose releases tell nothing.
    let is_granted = lock.identity.kind == LockKind::Transaction;
    let woken = lock.worst.iter_mut().filter_map(|wait| Some((wait.wake_up.clone()?, wait)));
    let mut latest = FxHashMap::<_, (u64, &SingleWait)>::default();
    for (wake_up, wait) in woken.sorted_by_key(|(wake_up, _)| wake_up.at_ns) {
        if let Some(&(woken_ns, ahead)) = latest.get(&is_granted.then_some(wake_up.waker.id))
            && let Some(hold) = wait.hold.as_mut().filter(|hold| hold.span().contains(&woken_ns))
        {
            (hold.from_ns, hold.conduct) = (woken_ns, Conduct::default());
            if held_up_ns(ahead, wait) > held_up_ns(wait, wait) {
                (wait.hold, wait.holder_stack) = (ahead.hold.clone(), ahead.holder_stack.clone());
            }
        }
        latest.insert(is_granted.then_some(wait.waiter.id), (wake_up.at_ns, wait));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use lockscope_model::{LockIdentity, LongHold, Space, WaitSource, Waiter, WakeUp};

    /// Each wait is a thread, its span and its waker. Gives each one's holder, and the length of the hold.
    fn holds(kind: LockKind, waits: &[(u32, u64, u64, u32)]) -> Vec<(u64, u64)> {
        let mut lock =
            LockStats::new(LockIdentity::named(Space::User, kind, "a").into(), WaitSource::Scheduler);
        for &(tid, at_ns, released_ns, waker) in waits {
            let [waiter, waker] = [tid, waker].map(|tid| Waiter::thread(tid, "t"));
            let hold = LongHold { holder: waker.clone(), from_ns: at_ns, released_ns, ..LongHold::default() };
            let wake_up = Some(WakeUp { at_ns: released_ns, waker, ..WakeUp::default() }.into());
            let (wait_ns, hold) = (released_ns - at_ns, Some(hold.into()));
            lock.worst.push(SingleWait { at_ns, wait_ns, waiter, hold, wake_up, ..SingleWait::default() });
        }
        follow(&mut lock);
        lock.worst
            .iter()
            .flat_map(|wait| &wait.hold)
            .map(|hold| (hold.holder.id.number, hold.duration_ns()))
            .collect()
    }

    #[test]
    fn a_queue_leads_back_to_the_holder_that_stalled_it() {
        let queue = [(3, 20, 302, 2), (2, 10, 301, 1), (1, 0, 300, 9)];
        assert_eq!(holds(LockKind::Transaction, &queue), [(9, 300); 3]);
        assert_eq!(holds(LockKind::Mutex, &[(1, 0, 300, 9), (2, 10, 301, 7)]), [(9, 300); 2]);
    }

    #[test]
    fn a_queue_that_moves_has_no_long_hold() {
        let queue = [(1, 0, 10, 9), (2, 1, 20, 1), (3, 2, 30, 2)];
        assert_eq!(holds(LockKind::Transaction, &queue), [(9, 10), (1, 10), (2, 10)]);
    }

    #[test]
    fn the_release_of_another_row_ends_no_hold() {
        assert_eq!(holds(LockKind::Transaction, &[(1, 0, 200, 8), (2, 0, 300, 9)]), [(8, 200), (9, 300)]);
    }
}
