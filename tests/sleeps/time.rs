use crate::{TOLERANCE, assert_all_clear, assert_is_the_wait, is_all_clear, play, share_of_time};
use lockscope_testkit::*;
use std::process::Command;

#[test]
fn a_lock_that_is_not_known_is_unexplained_and_gets_no_all_clear() {
    for (scene, name) in [
        ("pipe-lock", "pipe@take_token"),
        ("eventfd-lock", "pipe@take_token"),
        ("socket-lock", "read@take_token"),
        ("lock-in-poll", "poll@await_token"),
        ("system-v-lock", "@take_semaphore"),
    ] {
        unless_the_host_intrudes(|| {
            let traced = play(&[], "sleeps", scene);
            assert_is_the_wait(scene, &traced.report["time"]["unexplained_ns"], &traced);
            let doubt = find(&traced.report["findings"], "kind", "not-ruled-out");
            assert!(doubt["text"].to_string().contains(name), "{doubt}");
            assert!(!is_all_clear(&traced));
        });
    }
}

#[test]
fn sleeping_until_a_try_succeeds_is_unexplained() {
    unless_the_host_intrudes(|| {
        let traced = play(&[], "sleeps", "polled-lock");
        assert_leads(&traced.report["unexplained"], "name", "polling@try_until_free");
        assert_times(!is_all_clear(&traced), "an all-clear");
    });
}

#[test]
fn the_text_starts_with_the_unexplained_stacks() {
    let program = known_program("sleeps", "sleeps");
    // A missed budget would come first, and reading symbols alone can miss it in so short a trace.
    let stat = ["stat", "--format", "lockstat", "--overhead", "off", "--"];
    let report = text(&succeed(lockscope().args(stat).arg(&program).arg("pipe-lock")).stdout);
    let lines: Vec<_> = report.lines().filter(|line| line.starts_with('#')).collect();
    assert!(lines[0].starts_with("# Unexplained:") && lines[1].contains("take_token < transact"), "{report}");
    assert!(lines.iter().any(|line| line.starts_with("# Thread time")), "{report}");
    let summary = succeed(lockscope().args(["stat", "--"]).arg(program).arg("pipe-lock")).stdout;
    let summary = text(&summary).replace('\n', " ");
    assert!(summary.contains("not ruled out") && summary.contains("take_token"), "{summary}");
}

#[test]
fn the_user_can_file_unexplained_sleep_either_way() {
    unless_the_host_intrudes(|| {
        let traced = play(&["--not-idle", "pipe@*"], "sleeps", "pipe-lock");
        assert_is_the_wait("as a lock", &traced.report["time"]["lock_ns"], &traced);
        assert_eq!(traced.lock("pipe@take_token")["holders"][0]["function"], "give_token");
        assert_all_clear(&play(&["--idle", "pipe@*"], "sleeps", "pipe-lock"));
    });
}

#[test]
fn timers_and_a_pipe_of_work_are_idle() {
    for scene in ["paced", "pipe-of-work"] {
        unless_the_host_intrudes(|| {
            let traced = play(&[], "sleeps", scene);
            assert_all_clear(&traced);
            assert_times(share_of_time(&traced, "idle_ns") > 0.8, &traced.report["time"]);
        });
    }
}

#[test]
fn four_threads_on_one_cpu_are_runnable_three_times_as_long_as_they_run() {
    unless_the_host_intrudes(|| {
        let traced = play(&[], "sleeps", "crowded");
        let (time, cpu_ns) = (&traced.report["time"], number(&traced.truth()["cpu_ns"]));
        assert_time_within("running", number(&time["running_ns"]), cpu_ns, TOLERANCE);
        let busy_ns = 4.0 * number(&traced.report["duration_ns"]);
        assert_time_within("runnable", number(&time["runnable_ns"]), busy_ns - cpu_ns, TOLERANCE);
    });
}

#[test]
fn a_write_that_blocks_is_io() {
    unless_the_host_intrudes(|| {
        let traced = play(&[], "sleeps", "full-pipe");
        assert_is_the_wait("I/O", &traced.report["time"]["io_ns"], &traced);
    });
}

#[test]
fn sleep_that_began_before_the_trace_counts() {
    let sleeper = KillOnDrop(Command::new("sleep").arg("1000").spawn().unwrap());
    let pid = sleeper.0.id().to_string();
    let is_in = |function| {
        std::fs::read_to_string(format!("/proc/{pid}/wchan")).is_ok_and(|at| at.contains(function))
    };
    wait_until("the sleep", || is_in("nanosleep"));
    let report =
        json_of(lockscope().args(["stat", "--format", "json", "--duration", "300ms", "--pid", &pid]));
    assert_within("idle", number(&report["time"]["idle_ns"]), number(&report["thread_time_ns"]), 0.001);
}
