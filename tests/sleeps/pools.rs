use crate::{assert_all_clear, assert_is_the_wait, is_all_clear, play, share_of_time};
use lockscope_testkit::{assert_leads, assert_times, find, unless_the_host_intrudes};

#[test]
fn a_lock_that_peers_hand_over_is_ranked_and_the_workers_beside_it_stay_idle() {
    for (scene, name, caller) in [
        ("pool", "connections.changed", "query"),
        ("semaphore", "permits", "query_with_permit"),
        ("range-lock", "ranges.changed", "write_blocks"),
        ("fair-lock", "condvar@await_turn", "query_in_turn"),
    ] {
        unless_the_host_intrudes(|| {
            let traced = play(&[], "pools", scene);
            let lock = assert_leads(&traced.report["locks"], "name", name);
            assert_eq!(lock["role"], "contention", "{}", lock["evidence"]);
            assert!(lock["evidence"].to_string().contains(&format!("{caller} both waits here and wakes")));
            assert_is_the_wait(scene, &traced.report["time"]["lock_ns"], &traced);
            assert_eq!(traced.report["findings"][0]["lock"], name);
            let workers = find(&traced.report["idle"], "name", "jobs.changed");
            assert!(
                workers["evidence"].to_string().contains("ended by producers"),
                "{}",
                workers["evidence"]
            );
        });
    }
}

#[test]
fn the_evidence_needs_no_symbols() {
    unless_the_host_intrudes(|| {
        let traced = play(&[], "pools-stripped", "pool");
        assert_eq!(traced.report["locks"][0]["role"], "contention");
        assert_is_the_wait("pool", &traced.report["locks"][0]["wait"]["total_ns"], &traced);
        assert_is_the_wait("all locks", &traced.report["time"]["lock_ns"], &traced);
    });
}

#[test]
fn a_wait_for_a_clock_in_the_middle_of_a_request_is_not_idle() {
    let traced = play(&[], "pools", "rate-limiter");
    let limiter = traced.lock("tokens.changed");
    assert!(
        limiter["evidence"].to_string().contains("waits for work on jobs.changed"),
        "{}",
        limiter["evidence"]
    );
    assert!(!is_all_clear(&traced));
}

#[test]
fn pythons_idle_workers_and_a_shells_child_are_no_locks() {
    let pool = "import time, concurrent.futures as f\nwith f.ThreadPoolExecutor(4) as pool:\n  for _ in range(50): time.sleep(.01); pool.submit(int).result()";
    for (program, script) in [("/usr/bin/python3", pool), ("sh", "x=$(sleep 0.5; echo done)")] {
        unless_the_host_intrudes(|| {
            let traced = lockscope_testkit::trace(&[], program, &["-c", script]);
            assert_times(share_of_time(&traced, "lock_ns") < 0.05, &traced.report["time"]);
            assert_times(program != "sh" || share_of_time(&traced, "idle_ns") > 0.95, &traced.report["time"]);
        });
    }
}

#[test]
fn idle_workers_get_an_all_clear() {
    unless_the_host_intrudes(|| assert_all_clear(&play(&[], "pools", "only-workers")));
}

#[test]
fn workers_that_steal_and_wake_each_other_stay_idle() {
    for (program, scene) in [("stealing", "rayon"), ("stealing", "tokio"), ("stealing-stripped", "rayon")] {
        unless_the_host_intrudes(|| {
            let traced = play(&[], program, scene);
            let doubtful = share_of_time(&traced, "lock_ns") + share_of_time(&traced, "unexplained_ns");
            assert_times(doubtful < 0.05, format!("{program} {scene}: {}", traced.report["time"]));
        });
    }
}

#[test]
fn a_mutex_round_a_request_and_its_reply_is_no_work_queue() {
    for scene in ["unix-connection", "tcp-connection"] {
        unless_the_host_intrudes(|| {
            let traced = play(&[], "sleeps", scene);
            let lock = assert_leads(&traced.report["locks"], "name", "connection_lock");
            assert_is_the_wait(scene, &lock["wait"]["total_ns"], &traced);
            let finding = find(&traced.report["findings"], "kind", "sleeps-while-holding");
            assert!(finding["remedy"].to_string().contains("share a connection"), "{finding}");
        });
    }
}
