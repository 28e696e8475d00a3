//! More waits than the budget can pay for, so that most are outside the windows.

use crate::*;
use lockscope_testkit::{assert_time_within, assert_times, column, find, unless_the_host_intrudes};

fn in_windows(percent: f64, command: &str) -> Traced {
    let traced = run_with(&["--overhead", &lockscope_testkit::budget_of_one_cpu(percent)], command);
    assert!(rows(&traced.report["blind_spot_codes"]).contains(&"traced-in-windows".into()));
    traced
}

fn blamed_ns(lock: &Value, function: &str) -> f64 {
    number(&find(&lock["holders"], "function", function)["blamed_ns"])
}

#[test]
fn a_busy_lock_is_scaled_up_and_a_quiet_one_beside_it_stays_exact() {
    unless_the_host_intrudes(|| {
        let traced = in_windows(1.0, "busy 6000");
        let (busy, quiet, truth) = (traced.lock("busy_lock"), traced.lock("quiet_lock"), traced.truth());
        let [low, high] = [0, 1].map(|end| number(&busy["wait"]["total_interval_ns"][end]));
        assert!(low < total_wait(busy) && total_wait(busy) < high && busy["wait"]["sampled"] == true);
        // Twice the margin of a 95% interval is missed in 2 runs of 1,000.
        let error = (total_wait(busy) - number(&truth["busy_ns"])).abs();
        assert_times(error < high - low, format!("{low} to {high} is far from {}", truth["busy_ns"]));
        assert_time_within("the busy lock", total_wait(busy), number(&truth["busy_ns"]), 0.3);
        let slow_share = blamed_ns(busy, "hold_slowly")
            / (blamed_ns(busy, "hold_slowly") + blamed_ns(busy, "hold_briefly"));
        assert_time_within("the slow holder's share", slow_share, number(&truth["slow_share"]), 0.3);

        assert_eq!(
            (&quiet["wait"]["count"], &quiet["wait"]["sampled"]),
            (&truth["quiet_sleeps"], &false.into())
        );
        assert_eq!(quiet["wait"]["total_interval_ns"], Value::Null);
        assert_time_within("the quiet lock", total_wait(quiet), number(&truth["quiet_ns"]), 0.05);
        assert_eq!(traced.report["time"]["sampled"], true);
    });
}

#[test]
fn one_stall_outside_the_windows_has_its_length_its_waiters_and_its_holder() {
    unless_the_host_intrudes(|| {
        let traced = in_windows(0.2, "busy 2000 1200");
        let (lock, stall_ns) = (traced.lock("busy_lock"), number(&traced.truth()["stall_ns"]));
        // All six workers sit through it.
        for wait in &rows(&lock["worst"])[..6] {
            assert_time_within("a worker's wait", number(&wait["wait_ns"]), stall_ns, 0.1);
            assert!(column(&wait["stack"], "function").contains(&"work"), "{wait:#}");
        }
        assert_time_within("the blame", blamed_ns(lock, "stall"), 6.0 * stall_ns, 0.1);
    });
}
