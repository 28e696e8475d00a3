//! The binary from the .deb for arm64: user locks, the probe header, kernel locks, and what it owns up to.

#[path = "../user_locks/answers.rs"]
mod answers;

use crate::{arm64, cpus, guest, module, runtimes, types};
use answers::{rows, total_wait};
use lockscope_testkit::{assert_within, blind_spots, column, find, number};
use serde_json::Value;

fn states(report: &Value, code: &str) -> bool {
    rows(&report["blind_spot_codes"]).contains(&code.into())
}

#[test]
fn every_check_ends_without_an_error_and_with_a_clean_log() {
    guest::every_check_ends_without_an_error(arm64());
    module::the_kernel_log_stays_clean(arm64());
    assert_eq!(arm64().json("kinds")["machine"]["architecture"], "aarch64");
}

#[test]
fn each_primitive_of_glibc_has_its_role_time_and_holder() {
    answers::check_c(&arm64().traced("kinds"), " on_malloc on_stdio");
}

#[test]
fn the_slow_holder_gets_the_blame_through_signed_return_addresses() {
    let traced = arm64().traced("classes_and_blame");
    let lock = traced.lock("ledger_lock");
    assert_within("wait", total_wait(lock), number(&traced.truth()["wait_ns"]), 0.05);
    let blame = number(&find(&lock["holders"], "function", "slow_holder")["blamed_ns"]) / total_wait(lock);
    assert!((0.8..=1.02).contains(&blame), "slow_holder has {blame} of the blame");
    // Each of these functions has signed the address that leads to the next.
    let stack = &find(&lock["callers"], "function", "quick_user")["stacks"][0]["stack"];
    find(stack, "function", "mixed");
}

#[test]
fn heap_locks_fold_into_classes_and_the_report_says_how_they_are_named() {
    let traced = arm64().traced("classes_and_blame");
    answers::check_heap_classes(&traced);
    assert_eq!(traced.lock("buckets[].latch")["members"], 16);
    traced.lock("mutex@touch_shard");
    assert!(states(&traced.report, "no-heap-lock-names"));
    assert!(!states(&arm64().json("module_header"), "no-heap-lock-names"));
}

#[test]
fn spinning_is_a_blind_spot_here_and_not_on_x86() {
    let traced = arm64().traced("unread");
    assert!(number(&traced.truth()["wait_ns"]) > 0.0);
    assert!(!column(&traced.report["locks"], "name").contains(&"counter_spinlock"));
    assert!(states(&traced.report, "no-user-spinning"));
    assert!(!states(&crate::oldest().json("types"), "no-user-spinning"));
}

#[test]
fn go_and_java_are_blind_spots_and_python_is_read() {
    let report = arm64().json("unread");
    for cause in ["Go is read on x86-64 only", "Java is read on x86-64 only"] {
        assert!(blind_spots(&report).any(|spot| spot.contains(cause)), "{}", report["blind_spots"]);
    }
    runtimes::python_is_read(arm64());
}

#[test]
fn the_probe_header_agrees_with_the_programs_own_clocks() {
    // One for each run. The runs give their locks one name, and so share a row.
    const UNLOCKERS: [&str; 7] = [
        "post_entry",
        "post_spinning",
        "read_or_write",
        "commit_transaction",
        "post_if_free",
        "post_entry",
        "post_entry",
    ];
    let traced = arm64().traced("header_styles");
    let truths: Vec<Value> = traced.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(truths.len(), UNLOCKERS.len());
    let sum = |field: &str| truths.iter().map(|truth| number(&truth[field])).sum::<f64>();
    let lock = traced.lock("ledger");
    assert_eq!(lock["wait_source"], "probe-header");
    assert_eq!(number(&lock["acquisitions"]), sum("holds"));
    assert_eq!(number(&lock["wait"]["count"]), sum("waits"));
    assert_eq!(number(&lock["failed_trylocks"]), sum("failures"));
    assert_within("wait", total_wait(lock), sum("wait_ns"), 0.10);
    assert_within("hold", number(&lock["hold"]["total_ns"]), sum("hold_ns"), 0.10);
    for unlocker in UNLOCKERS {
        let runs = UNLOCKERS.iter().zip(&truths).filter(|(other, _)| **other == unlocker);
        let holds: f64 = runs.map(|(_, truth)| number(&truth["holds"])).sum();
        let caller = find(&lock["callers"], "function", unlocker);
        assert_eq!(number(&caller["hold"]["count"]), holds, "{unlocker}");
    }
    traced.assert_nothing_lost();
}

#[test]
fn the_probe_header_works_in_a_module() {
    let report = arm64().json("module_header");
    // Each read looks its block up.
    let lock = find(&report["locks"], "name", "arc.hash");
    assert_eq!((&lock["space"], &lock["wait_source"]), (&"kernel".into(), &"probe-header".into()));
    assert!(number(&lock["acquisitions"]) >= 1536.0, "{}", lock["acquisitions"]);
}

#[test]
fn every_type_of_kernel_lock_has_its_name_time_and_holder() {
    types::every_type_of_lock_has_its_name_kind_and_time(arm64());
    types::naming_a_lock_follows_no_pointer_beside_it(arm64());
    types::a_holder_outside_the_target_is_named(arm64());
    types::a_reader_of_smaps_is_blamed_for_mmap_lock(arm64());
}

#[test]
fn holds_of_kernel_mutexes_are_exact_and_those_of_inlined_spinlocks_are_a_caveat() {
    cpus::holds_agree_with_the_holders_own_clock(arm64());
    assert!(states(&arm64().json("more_holds"), "no-spinlock-holds"));
}
