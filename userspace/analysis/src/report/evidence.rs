//! Tells a lock that is built on a condition variable, a semaphore or a pipe from a wait for work.
//!
//! The evidence is who wakes the waiters, weighted by the waiting that each wake-up ends. Peers take and give
//! back something in one function, and wait there in their turn. Producers run other code, and never do.

#[cfg(test)]
mod tests;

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
    /// Producers only because they had just come out of epoll or a timeout. They may as well have held a connection.
    releasers_after_event: f64,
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
            let paths: Vec<_> = waiters.iter().map(|waiter| compare(&waiter.stack, &waker.stack)).collect();
            let when = |applies: bool| if applies { part(waker.ns) } else { 0.0 };
            let releases = paths.iter().any(|paths| is_release(lock, &waker.stack, *paths));
            if source == BlameSource::Event {
                wakers.producers += when(true);
                wakers.releasers_after_event += when(releases);
                continue;
            }
            let fork = paths.iter().find_map(|paths| match paths {
                Paths::Fork { function, .. } => Some(*function),
                _ => None,
            });
            wakers.producers += when(paths.iter().all(|paths| *paths == Paths::Apart));
            wakers.peers += when(fork.is_some());
            wakers.releasers += when(releases);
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
    let has_own_words =
        stats.identity.address.is_none() && (lock.instances.is_empty() || lock.instances.len() >= threads);
    if wakers.releasers_after_event >= SOME && !has_own_words {
        let evidence = "its waiters' peers wake it after an event, which may be new work or a holder's reply";
        return verdict(Role::Unclassified, evidence.to_owned());
    }
    // The waiters of a lock would wake each other at least now and then. Those of a class may be a pipeline's stages.
    let is_fed = match lock.role {
        Role::Idle => waiters < SOME || lock.instances.len() > 1,
        _ => threads > 1 && peers + waiters == 0.0,
    };
    if producers >= MOST && is_fed {
        return verdict(Role::Idle, wakers.of_producers());
    }
    // With a word for each thread, a producer ends only one thread's wait, and that thread wakes the others.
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
            there.waiter.id == thread.waiter.id && there.count > 1 && there.count >= thread.count / 4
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
