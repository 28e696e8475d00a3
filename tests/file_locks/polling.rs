//! Programs that try, sleep and try again.

use crate::{Folder, blamed_ns, finding, run, timed_lock, total_wait};
use lockscope_testkit::{assert_leads, assert_time_within, column, unless_the_host_intrudes};

#[test]
fn sqlite_waits_for_its_database_between_processes_and_between_threads() {
    for writers in ["processes", "threads"] {
        for journal in ["delete", "wal"] {
            unless_the_host_intrudes(|| {
                let folder = Folder::new();
                let traced = run("sqlite_writers", &[writers, journal, &folder.file("shop.db")]);
                let lock = timed_lock(&traced, &folder.file("shop.db"));
                assert_leads(&lock["callers"], "function", "place_order");
                assert_time_within("blame", blamed_ns(lock), total_wait(lock), 0.05);
                finding(&traced.report, "sqlite-busy");
            });
        }
    }
}

#[test]
fn sleeps_between_tries_are_waits() {
    unless_the_host_intrudes(|| {
        let folder = Folder::new();
        let traced = run("take_turns", &["poll", &folder.file("records")]);
        let lock = timed_lock(&traced, &folder.file("records"));
        assert_time_within("blame", blamed_ns(lock), total_wait(lock), 0.05);
    });
}

#[test]
fn a_sleep_that_no_further_try_follows_is_no_wait() {
    unless_the_host_intrudes(|| {
        let folder = Folder::new();
        let traced = run("gives_up", &[&folder.file("taken"), &folder.file("free")]);
        assert_eq!(
            column(&timed_lock(&traced, &folder.file("taken"))["callers"], "function"),
            ["try_for_a_while"]
        );
    });
}
