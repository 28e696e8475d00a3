//! Each role, and the nearest evidence that must not give it.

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
fn wakers_that_look_like_producers_clear_nothing_if_they_may_have_held_something() {
    let mut after_reply = condvar(&[(PEER, 100)]);
    after_reply.holders[0].source = BlameSource::Event;
    assert_eq!(role(after_reply.clone()), Role::Unclassified);
    assert_eq!(role(class(after_reply, None, &[25; 4])), Role::Idle);
    assert_eq!(role(condvar(&[("put other_handler start", 100)])), Role::Unclassified);
}

#[test]
fn a_filter_and_the_history_keep_the_role_that_the_whole_trace_shows() {
    let whole = snapshot(vec![condvar(&[(PEER, 100)])]);
    let mut digest =
        crate::digest::Digest::new(crate::select::Selection { at_least_ns: 1, ..Default::default() });
    digest.add(&whole);
    assert_eq!(digest.finish(&info(&[]), &Default::default()).report.locks[0].role, Role::Contention);
    assert_eq!(crate::report::ranked_wait_ns(&whole), 3600 * MS);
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
        let waker =
            |tid| ThreadWait { waiter: Waiter::thread(tid, "t"), count, total_ns: count * 4 * MS, pid: 1 };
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
        let deep = row(LockKind::Condvar, Role::Idle, "await send handle serve+2 start", &[(PRODUCER, 100)]);
        let (id, mut queue) = (deep.identity.id, condvar(&[(PRODUCER, 100)]));
        queue.threads.iter_mut().for_each(|thread| thread.count = returns);
        report(vec![deep, queue]).all_locks().find(|lock| lock.id == id).unwrap().role
    };
    assert_eq!([900, 1].map(deep_role), [Role::Unclassified, Role::Idle]);
}
