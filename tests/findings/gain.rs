//! What limits the gain of a fix, in programs that are built around one limit each.

use crate::situation;
use lockscope_testkit::{assert_times, json_of, known_program, lockscope, number, unless_the_host_intrudes};
use serde_json::Value;

fn lock<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["locks"].as_array().unwrap().iter().find(|lock| lock["name"] == name).unwrap()
}

#[test]
fn a_second_lock_that_is_held_half_the_time_limits_the_gain_to_two() {
    unless_the_host_intrudes(|| {
        let report = situation("limits half-full-journal");
        let gain = &lock(&report, "table_lock")["gain"];
        assert_times(gain["next_lock"] == lock(&report, "journal_lock")["id"], format!("{gain}"));
        assert_times((number(&gain["low"])..number(&gain["high"])).contains(&1.8), format!("{gain}"));
    });
}

#[test]
fn a_paced_load_gains_latency() {
    unless_the_host_intrudes(|| {
        let report = situation("limits paced");
        assert_times(report["answer"]["outlook"] == "latency", format!("{}", report["answer"]));
    });
}

#[test]
fn an_idle_cpu_that_the_target_may_not_use_is_no_gain() {
    unless_the_host_intrudes(|| {
        let mut stat = lockscope();
        stat.args(["stat", "--format", "json", "--", "taskset", "-c", "0"]);
        let report =
            json_of(stat.arg(known_program("diagnosis", "limits")).args(["busy-cpus", "--ms", "1000"]));
        let (supply, gain) = (&report["cpu_supply"], &lock(&report, "table_lock")["gain"]);
        assert_times(
            gain["limit"] == "cpus" && number(&gain["expected"]) < 1.2,
            format!("{gain} with {supply}"),
        );
    });
}
