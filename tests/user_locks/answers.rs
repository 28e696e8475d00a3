//! What a report must say of the known programs, here and in the arm64 guest.

use lockscope_testkit::{Traced, assert_within, column, number};
use serde_json::Value;

pub fn rows(array: &Value) -> &[Value] {
    array.as_array().expect("an array")
}

pub fn total_wait(row: &Value) -> f64 {
    number(&row["wait"]["total_ns"])
}

/// Sorted, and without namespaces.
pub fn short_names<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut names: Vec<_> = names.map(|name| name.rsplit("::").next().unwrap()).collect();
    names.sort_unstable();
    names
}

pub fn waiters(lock: &Value) -> Vec<&str> {
    short_names(lockscope_testkit::waiting_callers(lock).into_iter())
}

pub fn called_from<'a>(locks: &'a Value, function: &str) -> Vec<&'a Value> {
    rows(locks).iter().filter(|lock| waiters(lock).contains(&function)).collect()
}

const C_LOCKS: &str =
    "on_mutex on_timed on_recursive on_pi on_robust on_shared on_read on_write on_readers on_retake";
const C_IDLE: &str = "on_condvar on_barrier on_join";

pub fn check_roles(traced: &Traced, contended: &str, idle: &str) {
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

pub fn check_rwlock(traced: &Traced, name: &str, [reader, writer]: [&str; 2]) {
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

pub fn check_c(traced: &Traced, more_locks: &str) {
    check_roles(traced, &format!("{C_LOCKS}{more_locks}"), C_IDLE);
    check_rwlock(traced, "table_lock", ["on_read", "on_write"]);
    assert_eq!(traced.lock("unknown_word")["role"], "unclassified");
    for name in ["plain_lock", "pi_lock", "robust_lock", "table_lock"] {
        assert_eq!(traced.lock(name)["holders"][0]["function"], "release_all", "{name}");
    }
    let shared = called_from(&traced.report["locks"], "in_child");
    assert_eq!((shared.len(), rows(&shared[0]["processes"]).len()), (1, 2));
    assert_eq!((waiters(shared[0]), rows(&shared[0]["instances"]).len()), (vec!["in_child", "on_shared"], 1));
}

const HEAP_USERS: [&str; 5] = ["touch_shard", "deposit", "write_log", "send_mail", "visit_both"];

pub fn check_heap_classes(traced: &Traced) {
    let rows_of = HEAP_USERS.map(|function| called_from(&traced.report["locks"], function));
    assert_eq!(rows_of.each_ref().map(Vec::len), [1, 1, 1, 1, 2]);
    assert_eq!(rows(&rows_of[0][0]["instances"]).len(), 64);
    assert_eq!(waiters(rows_of[1][0]), ["audit", "deposit", "withdraw"]);
    assert_eq!(waiters(rows_of[2][0]), ["write_log"]);
}
