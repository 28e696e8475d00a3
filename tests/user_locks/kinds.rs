//! Each kind of lock is contention, and each way to wait for work is idle.

use crate::*;
use lockscope_testkit::{assert_within, column, find};

const C_LOCKS: &str =
    "on_mutex on_timed on_recursive on_pi on_robust on_shared on_read on_write on_readers on_retake";
const C_IDLE: &str = "on_condvar on_barrier on_join";

fn check(traced: &Traced, contended: &str, idle: &str) {
    let (locks, idlers) = (&traced.report["locks"], &traced.report["idle"]);
    for (thread, waits, role) in [(contended, locks, "contention"), (idle, idlers, "idle")]
        .into_iter()
        .flat_map(|(threads, waits, role)| threads.split(' ').map(move |thread| (thread, waits, role)))
    {
        let found =
            called_from(waits, thread).into_iter().max_by(|a, b| total_wait(a).total_cmp(&total_wait(b)));
        let lock =
            found.unwrap_or_else(|| panic!("{thread} is not under {role}: {:?}", column(waits, "name")));
        assert_eq!(lock["role"], role, "{thread}");
        let is_thread =
            |caller: &&Value| caller["function"].as_str().unwrap().rsplit("::").next() == Some(thread);
        let measured = total_wait(rows(&lock["callers"]).iter().find(is_thread).unwrap());
        // These do something else for a while before they wait.
        if !["on_retake", "on_malloc", "on_stdio"].contains(&thread) {
            assert_within(thread, measured, number(&traced.truth()[thread]["ns"]), 0.05);
        }
    }
}

fn check_rwlock(traced: &Traced, name: &str, [reader, writer]: [&str; 2]) {
    let lock = traced.lock(name);
    assert_eq!(column(&traced.report["locks"], "name").iter().filter(|row| row.starts_with(name)).count(), 1);
    assert_eq!(lock["kind"], "rwlock");
    for (mode, thread) in [("read", reader), ("write", writer)] {
        let (found, truth) = (&lock["modes"][mode], &traced.truth()[thread]);
        assert_within(mode, number(&found["total_ns"]), number(&truth["ns"]), 0.05);
        // The release wakes both threads, and the one that loses sleeps again, which may be a new wait.
        assert!((1.0..=number(&truth["sleeps"])).contains(&number(&found["count"])), "{found}, {truth}");
    }
}

fn check_c(program: &str, more_locks: &str) {
    let traced = run(program);
    check(&traced, &format!("{C_LOCKS}{more_locks}"), C_IDLE);
    check_rwlock(&traced, "table_lock", ["on_read", "on_write"]);
    assert_eq!(traced.lock("unknown_word")["role"], "unclassified");
    for name in ["plain_lock", "pi_lock", "robust_lock", "table_lock"] {
        assert_eq!(traced.lock(name)["holders"][0]["function"], "release_all", "{name}");
    }
    let shared = called_from(&traced.report["locks"], "in_child");
    assert_eq!((shared.len(), rows(&shared[0]["processes"]).len()), (1, 2));
    assert_eq!(
        (waiters(&shared[0]), rows(&shared[0]["instances"]).len()),
        (vec!["in_child", "on_shared"], 1)
    );
}

#[test]
fn glibc() {
    check_c("kinds", " on_malloc on_stdio");
}

#[test]
fn musl() {
    check_c("kinds-musl", "");
}

#[test]
fn cpp_and_abseil() {
    let traced = run("kinds-cpp");
    check(&traced, "on_mutex on_read on_write on_absl", "on_condvar on_future on_absl_when on_absl_cond");
    check_rwlock(&traced, "store::catalog", ["on_read", "on_write"]);
    assert_eq!(traced.lock("store::index")["holders"][0]["function"], "store::release_all");
    find(&traced.lock("store::cache.shards[].mutex")["instances"], "name", "store::cache.shards[2].mutex");
}

#[test]
fn rust_and_parking_lot() {
    let traced = run("kinds-rust");
    check(
        &traced,
        "on_mutex on_read on_write on_lot_mutex on_lot_read on_lot_write",
        "on_condvar on_lot_condvar on_channel",
    );
    check_rwlock(&traced, "kinds_rust::CATALOG", ["on_read", "on_write"]);
    check_rwlock(&traced, "kinds_rust::LOT_RWLOCK", ["on_lot_read", "on_lot_write"]);
}
