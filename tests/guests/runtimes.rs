//! Go, Java and Python on other kernels.

use crate::guest::Guest;
use lockscope_testkit::{find, number};

#[track_caller]
fn check_waits(guest: &Guest, name: &str, lock: &str, caller: &str) -> serde_json::Value {
    let traced = guest.traced(name);
    assert!(
        !traced.report["blind_spot_codes"].to_string().contains("unknown-runtime"),
        "{}",
        traced.report["blind_spots"]
    );
    assert!(number(&find(&traced.lock(lock)["callers"], "function", caller)["wait"]["total_ns"]) > 0.0);
    traced.lock(lock).clone()
}

#[test]
fn goroutines_are_timed_on_the_oldest_kernel_and_where_their_probes_can_be_preempted() {
    for guest in [crate::oldest(), crate::newest()] {
        let lock = check_waits(guest, "go", "sync.Mutex@main.Store", "main.(*Store).Put");
        find(&lock["holders"], "function", "main.(*Store).Compact");
    }
}

pub fn python_is_read(guest: &Guest) {
    let lock = check_waits(guest, "python", "threading.Lock@shop.Store", "Store.put");
    assert_eq!(lock["open"][0]["began_before_trace"], true);
}

#[test]
fn the_oldest_kernel_reads_threads_that_waited_before_the_trace() {
    python_is_read(crate::oldest());
    // A monitor's waiter wakes on a timer, but the finalizer sleeps on.
    check_waits(crate::oldest(), "java", "com.shop.Cart", "com.shop.Cart.add");
    find(&crate::oldest().json("java")["idle"], "name", "Object.wait@java.lang.ref.ReferenceQueue");
}

/// Linux 7.3 does not set them either way, so this needs a guest.
#[test]
fn a_program_that_is_overwritten_in_place_gets_none_of_the_old_ones_breakpoints() {
    for (name, source) in [("overwritten-go", "goroutines"), ("overwritten-header", "probe-header")] {
        let traced = crate::oldest().traced(name);
        find(&traced.report["locks"], "wait_source", source);
        assert_eq!(traced.truth()["changed"], serde_json::json!([]), "{name}");
        assert!(number(&traced.truth()["compared"]) > 1e6);
    }
}
