//! Where thread time goes, and locks that are built from other things, on programs that time themselves.

mod gate;
mod pools;
mod time;

use lockscope_testkit::{Traced, assert_time_within, assert_times, column, known_program, number, trace};
use serde_json::Value;

const TOLERANCE: f64 = 0.05;

/// Traces a scene of `workloads/known/sleeps`. In every report, the six parts must add up.
fn play(flags: &[&str], program: &str, scene: &str) -> Traced {
    let traced = trace(flags, known_program("sleeps", program), &[scene]);
    let time = &traced.report["time"];
    let parts = ["running", "runnable", "lock", "idle", "io", "unexplained"];
    let sum: u64 = parts.iter().map(|part| time[format!("{part}_ns")].as_u64().unwrap()).sum();
    assert_eq!((&time["thread_ns"], &traced.report["thread_time_ns"]), (&sum.into(), &sum.into()));
    traced
}

#[track_caller]
fn assert_is_the_wait(what: &str, measured: &Value, traced: &Traced) {
    assert_time_within(what, number(measured), number(&traced.truth()["waited_ns"]), TOLERANCE);
}

fn is_all_clear(traced: &Traced) -> bool {
    column(&traced.report["findings"], "kind").contains(&"no-contention")
}

#[track_caller]
fn assert_all_clear(traced: &Traced) {
    assert_times(is_all_clear(traced), format!("no all-clear: {:#}", traced.report["findings"]));
}

fn share_of_time(traced: &Traced, part: &str) -> f64 {
    number(&traced.report["time"][part]) / number(&traced.report["time"]["thread_ns"])
}
