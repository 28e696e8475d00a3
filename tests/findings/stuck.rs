use crate::{of_kind, play, raised, silent};
use lockscope_testkit::{KillOnDrop, find, json_of, known_program, lockscope};
use serde_json::Value;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const CYCLE: [&str; 3] =
    ["Deadlock", "waits for checking_lock in transfer", "waits for savings_lock in transfer"];

/// Attaches once every thread of the scene is asleep for good.
fn attach(scene: &str) -> Value {
    let mut program = Command::new(known_program("findings", "deadlock"));
    let mut child =
        KillOnDrop(program.args([scene, "--ms", "60000"]).stdout(Stdio::piped()).spawn().unwrap());
    BufReader::new(child.0.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    let (pid, start) = (child.0.id().to_string(), Instant::now());
    let asleep =
        |task: std::fs::DirEntry| std::fs::read_to_string(task.path().join("stat")).unwrap().contains(") S ");
    while !std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten().all(asleep) {
        assert!(start.elapsed() < Duration::from_secs(30), "{scene} never got stuck");
        std::thread::yield_now();
    }
    json_of(lockscope().args(["stat", "--format", "json", "--duration", "500ms", "--pid", &pid]))
}

#[test]
fn a_deadlock_needs_opposite_orders() {
    let report = play(&["--duration", "700ms"], "deadlock opposite-order");
    raised(&report, "stuck", &CYCLE);
    assert_eq!(of_kind(&report, "stuck").count(), 1);
    silent(&play(&["--duration", "700ms"], "deadlock same-order --ms 60000"), "stuck");
}

#[test]
fn a_deadlock_that_ends_in_the_death_of_its_process_is_still_one() {
    let script =
        "timeout --foreground --signal=KILL 2 \"$0\" opposite-order --ms 60000 >/dev/null; sleep 0.5";
    let (program, directory) = (known_program("findings", "deadlock"), tempfile::tempdir().unwrap());
    let (target, file) =
        (["--", "sh", "-c", script, program.to_str().unwrap()], directory.path().join("run.lsr"));
    raised(&json_of(lockscope().args(["stat", "--format", "json"]).args(target)), "stuck", &CYCLE);
    lockscope_testkit::succeed(
        lockscope().args(["record", "--interval", "100ms", "-o"]).arg(&file).args(target),
    );
    raised(&json_of(lockscope().args(["report", "--format", "json"]).arg(&file)), "stuck", &CYCLE);
}

#[test]
fn a_deadlock_from_before_the_trace_is_found() {
    let report = attach("opposite-order");
    raised(&report, "stuck", &CYCLE);
    raised(&report, "stuck", &["before the trace"]);
}

#[test]
fn a_missed_unlock_is_stuck_but_no_deadlock() {
    let report = attach("missed-unlock");
    let text = raised(&report, "stuck", &["checking_lock", "holds it"]).unwrap()["text"].as_str().unwrap();
    assert!(!text.contains("Deadlock"), "{text}");
}

#[test]
fn a_leaked_lock_whose_waiters_give_up_is_stuck_with_its_timeouts_counted() {
    let report = play(&[], "deadlock leaked --ms 1500");
    let lock = find(&report["locks"], "name", "checking_lock");
    assert_eq!(lock["timeouts"], lock["wait"]["count"]);
    raised(&report, "stuck", &[&format!("All {} waits for checking_lock in give_up", lock["timeouts"])]);
    silent(&report, "contended");
    assert_eq!(find(&play(&[], "deadlock same-order")["locks"], "name", "checking_lock")["timeouts"], 0);
}
