use crate::{assert_says, play, raised, silent};
use lockscope_testkit::{assert_leads, find, unless_the_host_intrudes};

#[test]
fn a_sleep_counts_only_inside_the_lock() {
    unless_the_host_intrudes(|| {
        let report = play(&[], "holders sleep-inside");
        raised(&report, "sleeps-while-holding", &["ledger_lock", "nanosleep", "flush_journal"]);
        for kind in ["work-queue", "too-few-shards", "computes-while-holding", "no-contention"] {
            silent(&report, kind);
        }
        silent(&play(&[], "holders sleep-outside"), "sleeps-while-holding");
    });
}

#[test]
fn a_computation_counts_only_inside_the_lock() {
    unless_the_host_intrudes(|| {
        let report = play(&[], "holders compute-inside");
        raised(&report, "computes-while-holding", &["ledger_lock", "checksum_ledger"]);
        silent(&report, "holder-preempted");
        silent(&play(&[], "holders compute-outside"), "computes-while-holding");
    });
}

#[test]
fn a_computation_on_a_crowded_cpu_is_preempted() {
    unless_the_host_intrudes(|| {
        let report = play(&[], "holders crowded");
        raised(&report, "holder-preempted", &["ledger_lock"]);
        silent(&report, "sleeps-while-holding");
    });
}

#[test]
fn an_inner_lock_is_the_cause_only_when_it_is_nested() {
    unless_the_host_intrudes(|| {
        let report = play(&[], "holders nested");
        if let Some(nested) = raised(&report, "nested-lock", &["The cause is journal_lock"]) {
            assert_eq!(nested["lock"], "ledger_lock");
        }
        let report = play(&[], "holders one-after-another");
        raised(&report, "sleeps-while-holding", &["journal_lock"]);
        silent(&report, "nested-lock");
    });
}

#[test]
fn a_work_queue_is_idle_unless_the_user_objects() {
    unless_the_host_intrudes(|| {
        let report = play(&[], "holders work-queue");
        assert_says(
            &find(&report["idle"], "name", "ledger_lock")["idle_reason"],
            "read, called from next_request",
        );
        raised(&report, "work-queue", &["ledger_lock"]);
        silent(&report, "sleeps-while-holding");
        let report = play(&["--not-idle", "ledger*"], "holders work-queue");
        assert_leads(&report["locks"], "name", "ledger_lock");
    });
}

#[test]
fn a_work_queue_that_gets_one_request_is_idle_too() {
    unless_the_host_intrudes(|| {
        let report = play(&[], "holders quiet-queue --ms 1500");
        raised(&report, "work-queue", &["ledger_lock"]);
        silent(&report, "sleeps-while-holding");
    });
}

#[test]
fn timed_holds_are_long_or_not() {
    unless_the_host_intrudes(|| {
        let report = play(&[], "probed long-holds");
        raised(&report, "long-hold", &["count_sleeping"]);
        silent(&report, "spinning");
        silent(&play(&[], "probed short-holds"), "long-hold");
    });
}

#[test]
fn replies_queue_harmlessly_only_under_a_lock_for_each_connection() {
    unless_the_host_intrudes(|| {
        let report = play(&[], "replies lock-each");
        raised(&report, "send-queue", &["2 locks of connections[].lock"]);
        silent(&report, "sleeps-while-holding");
        let report = play(&[], "replies lock-all");
        raised(&report, "sleeps-while-holding", &["send_reply"]);
        silent(&report, "send-queue");
    });
}
