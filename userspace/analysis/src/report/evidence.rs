//! Tells a lock that is built on a condition variable, a semaphore or a pipe from a wait for work.
//!
//! The evidence is who wakes the waiters, weighted by the waiting that each wake-up ends. Peers take and give
//! back something in one function, and wait there in their turn. Producers run other code, and never do.

use super::paths::{Paths, compare};
use itertools::Itertools;
use lockscope_model::report::Lock;
use lockscope_model::sums::{share, total};
use lockscope_model::{BlameSource, Frame, LockKind, LockStats, Role, Space, Stack, ThreadWait, units};
use rustc_hash::FxHashSet;
use std::cmp::Reverse;

/// Of each lock's waiters and wakers, and of the idle rows, only the busiest are compared.
const COMPARED: usize = 32;
/// Fewer wake-ups than this may be those of a start and a shutdown.
const FEWEST_HANDOVERS: u64 = 10;
const WAKING_ONE: [&str; 3] = ["cond_signal", "cnd_signal", "notify_one"];
const MOST: f64 = 0.8;
const SOME: f64 = 0.5;
/// A release lies about as deep as its acquisition. A task that makes more tasks lies deeper.
const DEEPER_RELEASE: usize = 1;
/// A wait lies so much deeper than its thread's wait for work if it is part of a request.
const DEEPER_REQUEST: usize = 2;

struct Verdict {
    role: Role,
    evidence: String,
}

fn busiest<T>(all: impl Iterator<Item = T>, ns: fn(&T) -> u64) -> Vec<T> {
    all.sorted_by_key(|one| Reverse(ns(one))).take(COMPARED).collect()
}

/// One function that both waits and wakes may as well be a barrier, unless it wakes one thread at a time.
fn is_release(lock: &Lock, waker: &Stack, paths: Paths) -> bool {
    let wakes_one = |frame: &Frame| WAKING_ONE.iter().any(|name| frame.function.contains(name));
    match paths {
        Paths::Fork { depths: [0, 0], .. } => {
            lock.kind == LockKind::Semaphore || waker.frames().iter().any(wakes_one)
        }
        Paths::Fork { depths: [waits, wakes], .. } => wakes <= waits + DEEPER_RELEASE,
        _ => false,
    }
}

/// The shares of the waiting that each sort of waker ended.
#[derive(Default)]
struct Wakers<'a> {
    /// By their stacks.
    producers: f64,
    peers: f64,
    /// Those of the peers that wake from the counterpart of the function that waits.
    releasers: f64,
    /// The first function that is seen to do both.
    meeting: Option<&'a str>,
    /// Threads that wait here themselves, whatever their stacks.
    waiters: f64,
}

impl<'a> Wakers<'a> {
    fn of(lock: &'a Lock, stats: &LockStats) -> Self {
        let part = |ns| share(ns, blamed_ns(lock)).unwrap_or(0.0);
        let threads: FxHashSet<_> = lock.threads.iter().map(|thread| thread.waiter.id).collect();
        let waiting = stats.wakers.iter().filter(|waker| threads.contains(&waker.waiter.id));
        let mut wakers =
            Self { waiters: part(total(waiting.map(|waker| waker.total_ns))), ..Self::default() };
        let waiters = busiest(lock.stacks(), |waiter| waiter.ns);
        let all =
            lock.holders.iter().flat_map(|holder| holder.stacks.iter().map(|waker| (holder.source, waker)));
        for (source, waker) in busiest(all, |(_, waker)| waker.ns) {
            let paths = match source {
                BlameSource::Event => vec![Paths::Apart],
                _ => waiters.iter().map(|waiter| compare(&waiter.stack, &waker.stack)).collect(),
            };
            let fork = paths.iter().find_map(|paths| match paths {
                Paths::Fork { function, .. } => Some(*function),
                _ => None,
            });
            let when = |applies: bool| if applies { part(waker.ns) } else { 0.0 };
            wakers.producers += when(paths.iter().all(|paths| *paths == Paths::Apart));
            wakers.peers += when(fork.is_some());
            wakers.releasers += when(paths.iter().any(|paths| is_release(lock, &waker.stack, *paths)));
            wakers.meeting = wakers.meeting.or(fork);
        }
        wakers
    }

    fn of_peers(&self) -> String {
        match self.meeting.filter(|_| self.peers >= SOME) {
            Some(function) => format!(
                "{} of its waiting is ended by peers: {function} both waits here and wakes the waiters",
                units::share(self.peers),
            ),
            None => format!(
                "{} of its waiting is ended by threads that wait here themselves",
                units::share(self.waiters)
            ),
        }
    }

    fn of_producers(&self) -> String {
        format!(
            "{} of its waiting is ended by producers, which bring work and hold nothing",
            units::share(self.producers)
        )
    }

    fn of_others(&self) -> String {
        format!(
            "{} of its waiting is ended by threads that never wait here",
            units::share(1.0 - self.waiters)
        )
    }
}

fn blamed_ns(lock: &Lock) -> u64 {
    total(lock.holders.iter().map(|holder| holder.blamed_ns))
}

fn wakeups(stats: &LockStats) -> u64 {
    total(stats.wakers.iter().map(|waker| waker.count))
}

/// Waits that timed out or never ended have no waker, and leave their time to the next one.
fn is_mostly_woken(lock: &Lock, stats: &LockStats) -> bool {
    let ended = lock.wait.count.unwrap_or(0).saturating_sub(lock.wait.unfinished);
    wakeups(stats) > ended / 4 && share(blamed_ns(lock), lock.wait.total_ns) >= Some(SOME)
}

/// Gives rows the roles that their evidence shows. Each comes with what it was made from.
pub(super) fn weigh(rows: &mut [(Lock, &LockStats)], duration_ns: u64) {
    let accept =
        |lock: &mut Lock, Verdict { role, evidence }| (lock.role, lock.evidence) = (role, Some(evidence));
    for (lock, stats) in rows.iter_mut() {
        if let Some(verdict) = by_wakers(lock, stats, duration_ns) {
            accept(lock, verdict);
        }
    }
    for (at, verdict) in by_depth(rows) {
        accept(&mut rows[at].0, verdict);
    }
}

/// Null where the role that the source gave it stands.
fn by_wakers(lock: &Lock, stats: &LockStats, duration_ns: u64) -> Option<Verdict> {
    use LockKind::*;
    let is_open_question =
        matches!(lock.kind, Condvar | Semaphore | Futex | Pipe) && lock.role != Role::Contention;
    if !is_open_question || lock.space != Space::User || !is_mostly_woken(lock, stats) {
        return None;
    }
    let (wakers, threads) = (Wakers::of(lock, stats), lock.threads.len());
    let Wakers { producers, peers, releasers, waiters, .. } = wakers;
    let verdict = |role, evidence| Some(Verdict { role, evidence });
    if lock.kind == Pipe {
        // A thread that always gets there first never waits. A child that reports back writes only once.
        let has_hog = peers >= SOME && stats.wakers.iter().any(|waker| waker.count >= FEWEST_HANDOVERS);
        return match has_hog || waiters >= SOME && producers < SOME {
            true => verdict(Role::Unexplained, wakers.of_peers()),
            false if producers >= SOME => verdict(Role::Idle, wakers.of_producers()),
            false => verdict(Role::Idle, wakers.of_others()),
        };
    }
    // The waiters of a lock would wake each other at least now and then.
    if producers >= MOST && (lock.role == Role::Idle || threads > 1 && peers + waiters == 0.0) {
        return verdict(Role::Idle, wakers.of_producers());
    }
    // With a word for each thread, a producer ends only one thread's wait, and that thread wakes the others.
    let has_own_words =
        stats.identity.address.is_none() && (lock.instances.is_empty() || lock.instances.len() >= threads);
    if has_own_words && threads > 1 && producers * threads as f64 >= SOME {
        let asleep = lock.wait.total_ns as f64 / (duration_ns as f64 * threads as f64).max(1.0);
        let is_idle = asleep >= if lock.role == Role::Idle { SOME } else { MOST };
        let evidence = format!(
            "{}; its {threads} threads sleep here for {} of the time",
            wakers.of_producers(),
            units::share(asleep)
        );
        return verdict(if is_idle { Role::Idle } else { Role::Unclassified }, evidence);
    }
    let is_lock = releasers >= MOST && waiters >= SOME && wakeups(stats) >= FEWEST_HANDOVERS;
    let role = if is_lock { Role::Contention } else { Role::Unclassified };
    verdict(role, wakers.of_peers()).filter(|_| peers.max(waiters) >= SOME)
}

/// Whether the threads that wait on `lock` come back to `queue` between those waits.
fn alternate(lock: &Lock, queue: &Lock) -> bool {
    let returns = |thread: &&ThreadWait| {
        queue.threads.iter().any(|there| {
            there.waiter.id == thread.waiter.id && there.count > 1 && 4 * there.count >= thread.count
        })
    };
    share(total(lock.threads.iter().filter(returns).map(|thread| thread.total_ns)), lock.wait.total_ns)
        >= Some(SOME)
}

fn main_stack(lock: &Lock) -> Option<&Stack> {
    Some(&lock.callers.first()?.stacks.first()?.stack)
}

/// The idle rows on which threads wait in the middle of a request, as for a rate limiter's next tick, by
/// their index. Their threads wait for work elsewhere.
fn by_depth(rows: &[(Lock, &LockStats)]) -> Vec<(usize, Verdict)> {
    let is_idle =
        |lock: &Lock| lock.role == Role::Idle && matches!(lock.kind, LockKind::Condvar | LockKind::Semaphore);
    let idle = rows.iter().map(|(lock, _)| lock).enumerate().filter(|(_, lock)| is_idle(lock));
    let idle = busiest(idle, |(_, lock)| lock.wait.total_ns);
    let inside = |lock: &Lock, queue: &Lock| match compare(main_stack(lock)?, main_stack(queue)?) {
        Paths::Fork { function, depths: [deep, shallow] }
            if deep >= shallow + DEEPER_REQUEST && alternate(lock, queue) =>
        {
            Some(format!(
                "its threads wait here in the middle of a request: {function} waits for work on {}, {} frames further out",
                queue.name,
                deep - shallow,
            ))
        }
        _ => None,
    };
    let verdict = |&(at, lock): &(usize, &Lock)| {
        let evidence = idle.iter().find_map(|(_, queue)| inside(lock, queue))?;
        Some((at, Verdict { role: Role::Unclassified, evidence }))
    };
    idle.iter().filter(|&&(at, lock)| is_mostly_woken(lock, rows[at].1)).filter_map(verdict).collect()
}

#[cfg(test)]
mod tests {
    use crate::report::fixture::*;
    use lockscope_model::*;
    use std::sync::Arc;

    /// From the innermost function outwards, each as `name+offset`.
    fn stack(calls: &str) -> Stack {
        let module = Arc::new(Module { path: "server".into(), build_id: None });
        let frame = |call: &str| {
            let (function, offset) = call.split_once('+').unwrap_or((call, "0"));
            let address = FileAddress { module: module.clone(), offset: offset.parse().unwrap() };
            Frame { address: Some(address), ..Frame::named(function) }
        };
        Stack::new(calls.split(' ').map(frame).collect(), Some(0))
    }

    /// Four threads wait 900 times for 3.6 s in all. Each waker ends so many percent of that.
    fn row(kind: LockKind, role: Role, waiter: &str, wakers: &[(&str, u64)]) -> LockStats {
        let mut lock = with_role(class(mutex(waiter, 900, 4 * MS), None, &[100]), role);
        Arc::make_mut(&mut lock.identity).kind = kind;
        lock.sites[0].stack = stack(waiter);
        let blame = |&(waker, percent): &(&str, u64)| Blame {
            stack: stack(waker),
            process: None,
            source: BlameSource::Waker,
            blamed_ns: 36 * MS * percent,
        };
        let thread = |&(waker, percent): &(&str, u64)| {
            let waiter = Waiter::thread(if waker == PRODUCER { 9 } else { 1 }, "t");
            ThreadWait { pid: 1, waiter, count: 9 * percent, total_ns: 36 * MS * percent }
        };
        LockStats {
            holders: wakers.iter().map(blame).collect(),
            wakers: wakers.iter().map(thread).collect(),
            ..lock
        }
    }

    fn role(lock: LockStats) -> Role {
        report(vec![lock]).all_locks().next().unwrap().role
    }

    const WAITER: &str = "get serve+1 start";
    const PEER: &str = "put serve+2 start";
    const PRODUCER: &str = "put accept start";

    fn condvar(wakers: &[(&str, u64)]) -> LockStats {
        row(LockKind::Condvar, Role::Idle, WAITER, wakers)
    }

    #[test]
    fn peers_make_a_lock_and_producers_an_idle_pool() {
        assert_eq!(role(condvar(&[(PEER, 90), (PRODUCER, 10)])), Role::Contention);
        assert_eq!(role(condvar(&[(PEER, 60), (PRODUCER, 40)])), Role::Unclassified);
        assert_eq!(role(condvar(&[(PEER, 10), (PRODUCER, 90)])), Role::Idle);
    }

    #[test]
    fn what_may_be_a_barrier_or_a_task_that_spawns_is_left_open() {
        assert_eq!(role(condvar(&[("get+5 serve+1 start", 100)])), Role::Unclassified);
        assert_eq!(role(condvar(&[("put spawn task serve+2 start", 100)])), Role::Unclassified);
    }

    #[test]
    fn a_shutdown_does_not_answer_for_waits_that_timed_out() {
        let mut pool = condvar(&[(PEER, 100)]);
        pool.wakers[0].count = 4;
        assert_eq!(role(pool), Role::Idle);
    }

    #[test]
    fn a_waker_that_never_waits_proves_no_lock_and_one_that_writes_once_is_a_child() {
        let woken_by_another = |kind, count| {
            let mut lock = row(kind, Role::Idle, WAITER, &[(PEER, 100)]);
            let waker = |tid| ThreadWait {
                waiter: Waiter::thread(tid, "t"),
                count,
                total_ns: count * 4 * MS,
                pid: 1,
            };
            lock.wakers = (10..10 + 900 / count as u32).map(waker).collect();
            role(lock)
        };
        assert_eq!(woken_by_another(LockKind::Condvar, 900), Role::Unclassified);
        assert_eq!(woken_by_another(LockKind::Pipe, 900), Role::Unexplained);
        assert_eq!(woken_by_another(LockKind::Pipe, 1), Role::Idle);
    }

    #[test]
    fn with_a_word_for_each_thread_one_producers_wake_up_starts_a_cascade() {
        let own_words = |wakers| role(class(condvar(wakers), None, &[25; 4]));
        assert_eq!(own_words(&[(PEER, 80), (PRODUCER, 20)]), Role::Idle);
        assert_eq!(own_words(&[(PEER, 100)]), Role::Contention);
    }

    #[test]
    fn a_semaphore_is_idle_only_if_no_waiter_ever_posts_it() {
        let semaphore = |wakers| role(row(LockKind::Semaphore, Role::Unclassified, WAITER, wakers));
        assert_eq!(semaphore(&[(PRODUCER, 100)]), Role::Idle);
        assert_eq!(semaphore(&[(PRODUCER, 99), (PEER, 1)]), Role::Unclassified);
    }

    #[test]
    fn an_interpreters_stacks_prove_nothing() {
        let [waiter, waker] = [1, 2].map(|at| format!("call _PyEval_EvalFrameDefault+{at} start"));
        assert_eq!(role(row(LockKind::Pipe, Role::Idle, &waiter, &[(&waker, 100)])), Role::Unexplained);
        assert_eq!(
            role(row(LockKind::Semaphore, Role::Unclassified, &waiter, &[(&waker, 100)])),
            Role::Unclassified
        );
    }

    #[test]
    fn a_deep_wait_is_inside_a_request_only_if_its_threads_return_to_their_queue() {
        let deep_role = |returns| {
            let deep =
                row(LockKind::Condvar, Role::Idle, "await send handle serve+2 start", &[(PRODUCER, 100)]);
            let (id, mut queue) = (deep.identity.id, condvar(&[(PRODUCER, 100)]));
            queue.threads.iter_mut().for_each(|thread| thread.count = returns);
            report(vec![deep, queue]).all_locks().find(|lock| lock.id == id).unwrap().role
        };
        assert_eq!([900, 1].map(deep_role), [Role::Unclassified, Role::Idle]);
    }
}
