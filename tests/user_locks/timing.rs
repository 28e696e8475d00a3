//! Times, percentiles and blame.

use crate::*;
use lockscope_testkit::{
    assert_leads, assert_time_within, assert_times, assert_within, find, known_program, note_retry,
    unless_the_host_intrudes,
};
use std::ops::RangeBounds;

fn compare(traced: &Traced, field: &str, own_field: &str, tolerance: f64) {
    let measured = number(&traced.lock("ledger_lock")["wait"][field]);
    assert_time_within(field, measured, number(&traced.truth()[own_field]), tolerance);
}

fn utilization_error(traced: &Traced) -> f64 {
    let measured = number(&traced.lock("ledger_lock")["hold"]["utilization"]);
    let truth = number(&traced.truth()["utilization"]);
    println!("utilization: {measured} against {truth}");
    measured - truth
}

fn assert_within_five_points(error: f64) {
    assert_times(error.abs() <= 0.05, format!("utilization is off by {error}"));
}

#[track_caller]
fn assert_blame(lock: &Value, function: &str, shares: impl RangeBounds<f64>) {
    let share = number(&find(&lock["holders"], "function", function)["blamed_ns"]) / total_wait(lock);
    assert_times(shares.contains(&share), format!("{function} has {share} of the blame"));
}

#[test]
fn millisecond_holds() {
    unless_the_host_intrudes(|| {
        let traces = [(); 3].map(|()| run("ledger steady 2 4000 2000 3000"));
        // One pause of a waiter just before or after its sleep is on the program's clock alone.
        let mut longest = traces.each_ref().map(|traced| {
            number(&traced.lock("ledger_lock")["wait"]["max_ns"]) / number(&traced.truth()["max_ns"])
        });
        longest.sort_by(f64::total_cmp);
        assert_time_within("max_ns", longest[1], 1.0, 0.2);
        for outvoted in [longest[0], longest[2]].into_iter().filter(|share| (share - 1.0).abs() > 0.2) {
            note_retry(&format!(
                "one trace of three had {outvoted:.2} of the longest wait, and was left out"
            ));
        }
        let [traced, ..] = traces;
        compare(&traced, "total_ns", "wait_ns", 0.05);
        compare(&traced, "p99_ns", "p99_ns", 0.2);
        assert_within_five_points(utilization_error(&traced));
        let lock = traced.lock("ledger_lock");
        assert_eq!(waiters(lock), ["update_ledger"]);
        let parts = number(&lock["modes"]["asleep_ns"]) + number(&lock["modes"]["runnable_ns"]);
        assert_within("asleep and runnable", parts, total_wait(lock), 0.05);
    });
}

#[test]
fn holds_of_60_microseconds() {
    unless_the_host_intrudes(|| {
        // One trace has a sampling error of 1.5 points, on top of a bias of up to 3 (docs/measurement.md).
        let mut errors = [(); 5].map(|()| {
            let traced = run_without_windows(&[], "ledger steady 2 4000 60 30");
            compare(&traced, "total_ns", "wait_ns", 0.2);
            utilization_error(&traced)
        });
        errors.sort_by(f64::total_cmp);
        assert_within_five_points(errors[errors.len() / 2]);
    });
}

#[test]
fn a_holder_that_sleeps_still_holds() {
    unless_the_host_intrudes(|| {
        let traced = run("ledger sleepy 2 1500 2000 3000");
        compare(&traced, "total_ns", "wait_ns", 0.05);
        assert_within_five_points(utilization_error(&traced));
        assert_eq!(traced.lock("ledger_lock")["hold"]["activities"][0]["state"], "asleep");
    });
}

#[test]
fn the_slow_holder_gets_the_blame_and_retries_count_once() {
    unless_the_host_intrudes(|| {
        for program in ["ledger", "ledger-musl"] {
            let traced = run(&format!("{program} mixed 5 1000"));
            compare(&traced, "total_ns", "wait_ns", 0.05);
            let lock = traced.lock("ledger_lock");
            assert_blame(lock, "slow_holder", 0.8..=1.02);
            assert!(number(&lock["wait"]["count"]) <= number(&traced.truth()["count"]));
        }
    });
}

#[test]
fn a_writer_that_waits_for_a_writer_and_then_for_a_reader_counts_once() {
    unless_the_host_intrudes(|| {
        let traced = run("two_phases");
        let [waits, sleeps] = ["waits", "sleeps"].map(|key| number(&traced.truth()[key]));
        assert_times(sleeps > 1.5 * waits, format!("the writer seldom slept twice: {}", traced.truth()));
        // A second sleep that comes too late for a retry is a wait of its own.
        let counted = number(&traced.lock("table_lock")["modes"]["write"]["count"]);
        assert_within("waits", counted, waits, 0.25);
    });
}

#[test]
fn blame_is_right_where_each_waiter_sleeps_on_its_own_word() {
    unless_the_host_intrudes(|| {
        let traced = run("ledger-absl mixed 5 1000");
        assert_blame(traced.lock("ledger_lock"), "slow_holder", 0.8..=1.02);
    });
}

#[test]
fn a_hundred_waiters_cost_a_hundred_times_one() {
    unless_the_host_intrudes(|| {
        let [one, hundred] = [2, 101].map(|threads| {
            let traced = run(&format!("ledger crowd {threads} 0"));
            compare(&traced, "total_ns", "wait_ns", 0.05);
            number(&find(&traced.lock("ledger_lock")["holders"], "function", "hold_up_crowd")["blamed_ns"])
        });
        assert_time_within("blame with 100 waiters", hundred, 100.0 * one, 0.2);
    });
}

#[test]
fn one_stall_among_many_short_waits_is_kept_whole() {
    unless_the_host_intrudes(|| {
        assert_stall_is_whole(&run("ledger stall 3 1500"));
    });
}

fn run_within(budget: &str, arguments: &[&str]) -> Traced {
    let traced = lockscope_testkit::trace_without_windows(
        &["--overhead", budget],
        known_program("user", "ledger"),
        arguments,
    );
    assert_eq!(traced.lock("ledger_lock")["wait"]["sampled"], true);
    assert!(traced.report["blind_spots"].to_string().contains(&format!("overhead budget of {budget}")));
    traced
}

#[test]
fn a_stall_is_never_sampled_away() {
    unless_the_host_intrudes(|| {
        assert_stall_is_whole(&run_within("0.01%", &["stall", "3", "1500"]));
    });
}

#[test]
fn sampled_waits_keep_their_totals_and_their_holder() {
    unless_the_host_intrudes(|| {
        let traced = run_within("0.3%", &["steady", "2", "3000", "200", "100"]);
        compare(&traced, "total_ns", "wait_ns", 0.2);
        let waits = number(&traced.lock("ledger_lock")["wait"]["count"]);
        assert_within("waits", waits, number(&traced.truth()["count"]), 0.1);
        assert_blame(traced.lock("ledger_lock"), "update_ledger", 0.2..1.1);
    });
}

#[test]
fn quiet_locks_stay_exact_beside_a_sampled_one() {
    let traced = run_without_windows(&["--overhead", "0.01%"], "neighbours");
    assert_eq!(traced.lock("busy_lock")["wait"]["sampled"], true);
    let quiet = &traced.lock("quiet_locks[]")["wait"];
    assert_eq!((&quiet["sampled"], &quiet["count"]), (&false.into(), &traced.truth()["quiet_waits"]));
}

fn assert_stall_is_whole(traced: &Traced) {
    let (lock, truth) = (traced.lock("ledger_lock"), traced.truth());
    assert!(number(&lock["wait"]["count"]) > 300.0);
    compare(traced, "max_ns", "max_ns", 0.2);
    let by_stall = |worst: &&Value| {
        worst["holder_stack"].is_array() && functions(&worst["holder_stack"]).contains(&"stall_once")
    };
    let stall = rows(&lock["worst"]).iter().find(by_stall).expect("no worst wait names the stall");
    assert_times(number(&stall["wait_ns"]) > 40e6, format!("the stall took {} ns", stall["wait_ns"]));
    let began = number(&traced.report["started_unix_ns"]) + number(&stall["at_ns"]);
    let error = began - number(&truth["stall_unix_ns"]);
    assert_times(error.abs() < 25e6, format!("the stall is placed {error} ns off"));
}

#[test]
fn idle_workers_never_outrank_a_hot_mutex() {
    unless_the_host_intrudes(|| {
        for program in ["ledger", "ledger-musl"] {
            let report = run(&format!("{program} idle 34 500 500 200")).report;
            let lock = assert_leads(&report["locks"], "name", "ledger_lock");
            assert_eq!(waiters(&report["idle"][0]), ["await_work"]);
            assert_times(
                total_wait(&report["idle"][0]) > 10.0 * total_wait(lock),
                "the workers were seldom idle",
            );
        }
    });
}

#[test]
fn spinning_is_found_by_the_timer() {
    unless_the_host_intrudes(|| {
        // The scene is periodic, so it takes several draws of the timer's period to even out.
        let traced = run("ledger spin 2 5000");
        let lock = traced.lock("counter_spinlock");
        assert_eq!((&lock["kind"], waiters(lock)), (&"spinlock".into(), vec!["bump_counter"]));
        assert_time_within(
            "spinning",
            number(&lock["modes"]["spinning_ns"]),
            number(&traced.truth()["wait_ns"]),
            0.2,
        );
    });
}
