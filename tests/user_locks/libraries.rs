//! The primitives of common libraries, as Debian ships them: stripped.

use crate::*;
use lockscope_testkit::{assert_time_within, column, find, unless_the_host_intrudes};

/// Each line has a thread, and the role, kind and name of what it waits for.
fn check(traced: &Traced, table: &str) {
    for line in table.trim().lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        let (thread, role, kind, name) = (words[0], words[1], words[2], words[3..].join(" "));
        let lock = find(&traced.report[if role == "idle" { "idle" } else { "locks" }], "name", &name);
        assert_eq!([&lock["role"], &lock["kind"]], [role, kind], "{name}");
        let measured = total_wait(find(&lock["callers"], "function", thread));
        assert_time_within(thread, measured, number(&traced.truth()[thread]["ns"]), 0.05);
    }
}

fn user_locks(traced: &Traced) -> Vec<&str> {
    let locks = rows(&traced.report["locks"]).iter().filter(|lock| lock["space"] == "user");
    // Threads that start together meet on locks of the C library for a moment.
    let mut names: Vec<_> =
        locks.filter(|lock| total_wait(lock) > 50e6).map(|lock| lock["name"].as_str().unwrap()).collect();
    names.sort_unstable();
    names
}

fn holder<'a>(traced: &'a Traced, lock: &str) -> &'a Value {
    &traced.lock(lock)["holders"][0]["function"]
}

fn remedy<'a>(traced: &'a Traced, lock: &str) -> &'a str {
    let finding = rows(&traced.report["findings"]).iter().find(|finding| finding["lock"] == lock);
    finding.expect("no finding")["remedy"].as_str().unwrap()
}

#[test]
fn cpp20() {
    const WAITS: &str = "
        on_atomic       unclassified  futex      turn
        on_atomic_bool  unclassified  futex      futex@on_atomic_bool
        on_latch        idle          barrier    started
        on_barrier      idle          barrier    barrier@on_barrier
        on_semaphore    unclassified  semaphore  tickets";
    unless_the_host_intrudes(|| {
        for program in ["cpp20", "cpp20-nodebug"] {
            let traced = run(program);
            check(&traced, WAITS);
            assert_eq!(holder(&traced, "tickets"), "release_all");
        }
    });
}

#[test]
fn openmp() {
    const WAITS: &str = "
        on_critical  contention  mutex    OpenMP critical
        on_named     contention  mutex    .gomp_critical_user_journal
        on_simple    contention  mutex    table_lock
        on_nested    contention  mutex    tree_lock
        on_barrier   idle        barrier  OpenMP barrier";
    unless_the_host_intrudes(|| {
        let traced = run("openmp");
        check(&traced, WAITS);
        let locks = [".gomp_critical_user_journal", "OpenMP critical", "table_lock", "tree_lock"];
        assert_eq!(user_locks(&traced), locks);
        assert_eq!(locks.map(|lock| holder(&traced, lock)), ["hold_all"; 4]);
    });
}

#[test]
fn onetbb() {
    const WAITS: &str = "
        on_mutex  contention  mutex   ledger
        on_read   contention  rwlock  catalog
        on_write  contention  rwlock  catalog
        on_queue  idle        park    park@on_queue";
    unless_the_host_intrudes(|| {
        let traced = run("tbb");
        check(&traced, WAITS);
        assert_eq!(user_locks(&traced), ["catalog", "ledger"]);
        assert_eq!(holder(&traced, "ledger"), "release_all");
        let read = number(&traced.lock("catalog")["modes"]["read"]["total_ns"]);
        assert_time_within("reading", read, number(&traced.truth()["on_read"]["ns"]), 0.05);
        find(&traced.report["idle"], "name", "oneTBB scheduler");
    });
}

#[test]
fn jemalloc_and_tcmalloc() {
    unless_the_host_intrudes(|| {
        for (allocator, kind, lock, setting) in [
            ("jemalloc", "mutex", "jemalloc mutex", "MALLOC_CONF"),
            ("tcmalloc", "spinlock", "tcmalloc::Static::pageheap_lock_", "TCMALLOC_"),
        ] {
            let traced = run(&format!("allocator-{allocator}"));
            check(&traced, &format!("on_malloc contention {kind} {lock}"));
            assert_eq!(holder(&traced, lock), "grow_heap");
            assert!(remedy(&traced, lock).contains(setting));
        }
    });
}

#[test]
fn the_newer_futex_calls() {
    const WAITS: &str = "
        on_one_word    unclassified  futex  only_word
        on_two_words   unclassified  futex  futex@on_two_words
        on_futex_wait  unclassified  futex  plain_word";
    unless_the_host_intrudes(|| {
        let traced = run("futex2");
        check(&traced, WAITS);
        for lock in ["only_word", "futex@on_two_words", "plain_word"] {
            assert_eq!(holder(&traced, lock), "release_all", "{lock}");
        }
        assert!(!column(&traced.report["findings"], "kind").contains(&"no-contention"));
    });
}
