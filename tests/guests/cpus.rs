//! A crowd on one mutex, above all in a guest with 16 CPUs, whose spinlocks are invisible.

use crate::guest::Guest;
use crate::{assert_between, crowded};
use lockscope_testkit::{Traced, blind_spots, column, find, number};
use serde_json::Value;

const SHORTEST_HOLD_NS: f64 = 3e6;

/// A figure of `/proc/known_locks/crowd`, over all its readers.
fn truth(traced: &Traced, field: &str) -> f64 {
    let readers = traced.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    readers.map(|reader| number(&reader[field])).sum()
}

fn assert_right_waits(traced: &Traced) {
    let lock = traced.lock("crowd_mutex");
    assert_eq!(number(&lock["wait"]["count"]), truth(traced, "waits"));
    assert_between("wait", truth(traced, "least_ns"), &lock["wait"]["total_ns"], truth(traced, "most_ns"));
    let blamed = lock["holders"].as_array().unwrap().iter().map(|holder| number(&holder["blamed_ns"]));
    assert!(blamed.sum::<f64>() <= number(&lock["wait"]["total_ns"]) * 1.01);
}

#[test]
fn doctor_finds_what_a_guest_has() {
    let doctor = crowded().json("doctor");
    for name in
        ["kernel-lock-programs", "contention-tracepoints", "fentry", "slab-names", "timer-samples", "uprobes"]
    {
        assert_eq!(find(&doctor["capabilities"], "name", name)["present"], true, "{name}");
    }
    assert_eq!(find(&doctor["capabilities"], "name", "contended-release")["present"], false);
}

#[test]
fn a_guest_whose_spinlocks_are_invisible_says_so() {
    assert_eq!(find(&crowded().json("doctor")["capabilities"], "name", "spinlock-waits")["present"], false);
    let report = crowded().json("hotplug");
    assert!(report["blind_spots"].to_string().contains("Waits for kernel spinlocks are invisible"));
    assert!(!column(&report["locks"], "kind").contains(&"spinlock"));
}

#[test]
fn sixteen_cpus_give_right_totals() {
    let traced = crowded().traced("crowd");
    assert_eq!(traced.report["machine"]["cpus"], 16);
    assert_right_waits(&traced);
}

pub fn holds_agree_with_the_holders_own_clock(guest: &Guest) {
    let traced = guest.traced("more_holds");
    let hold = &traced.lock("crowd_mutex")["hold"];
    let missed = truth(&traced, "holds") - number(&hold["count"]);
    let mut least_ns = truth(&traced, "least_hold_ns");
    // On PREEMPT_RT, the reader may still preempt a kernel thread inside a program.
    if missed > 0.0 && traced.report["machine"]["kernel"].to_string().contains("-rt-") {
        assert!(missed <= number(&traced.report["lost"]["by_cause"]["recursion-misses"]).min(4.0));
        least_ns = number(&hold["count"]) * SHORTEST_HOLD_NS;
    } else {
        assert_eq!(missed, 0.0);
    }
    assert_between("hold", least_ns, &hold["total_ns"], truth(&traced, "most_hold_ns"));
}

#[test]
fn a_cpu_that_goes_offline_loses_no_wait_and_its_missed_samples_are_stated() {
    let traced = crowded().traced("hotplug");
    assert_right_waits(&traced);
    let spots = blind_spots(&traced.report);
    let cpus: Vec<_> = spots.filter_map(|spot| Some(spot.split_once(" went offline")?.0)).collect();
    assert_eq!(cpus, ["CPU 2"]);
}
