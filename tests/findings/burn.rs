//! The CPU time that locks burn.

use crate::{raised, silent, situation};
use lockscope_testkit::{assert_leads, assert_time_within, assert_times, find, known_program, number};
use lockscope_testkit::{trace, unless_the_host_intrudes};

#[test]
fn a_read_lock_that_never_sleeps_comes_first_with_its_caller() {
    unless_the_host_intrudes(|| {
        let report = situation("own read-lock");
        assert_leads(&report["locks"], "name", "routes_lock");
        let lock = find(&report["locks"], "name", "routes_lock");
        assert_eq!(
            (&lock["wait"]["count"], &lock["callers"][0]["function"]),
            (&0.into(), &"find_route".into())
        );
        // The loop does nothing else.
        let share = number(&lock["cpu_ns"]) / number(&report["cpu_time_ns"]);
        assert_times((0.7..1.1).contains(&share), format!("it burns {share} of the CPU time"));
        raised(&report, "burns-cpu", &["routes_lock", "find_route (own.c:"]);
    });
}

#[test]
fn a_lock_of_each_threads_own_is_not_charged_however_often_it_is_taken() {
    unless_the_host_intrudes(|| {
        let program = known_program("diagnosis", "own");
        let report =
            trace(&[], "env", &["FIXED=1", program.to_str().unwrap(), "read-lock", "--ms", "1000"]).report;
        assert!(
            report["locks"].as_array().unwrap().iter().all(|lock| lock["space"] == "kernel"),
            "{:#}",
            report["locks"]
        );
        raised(&report, "not-ruled-out", &["inside lock functions"]);
    });
}

#[test]
fn a_spinlock_that_is_made_by_hand_spins_for_as_long_as_the_program_says() {
    unless_the_host_intrudes(|| {
        let traced = trace(&[], known_program("findings", "spin_then_sleep"), &[]);
        let lock = traced.lock("spinlock@serve");
        assert_time_within(
            "spinning",
            number(&lock["wait"]["total_ns"]),
            number(&traced.truth()["wait_ns"]),
            0.25,
        );
        raised(&traced.report, "spinning", &["in serve"]);
        silent(&traced.report, "no-contention");
    });
}
