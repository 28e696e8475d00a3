//! What the gate tells a reviewer.

use crate::Scratch;
use lockscope_testkit::{assert_times, find, known_program, text, unless_the_host_intrudes};

/// Of the call, in the program's source.
fn line_of_sync() -> usize {
    let source = include_str!("../../workloads/known/diagnosis/own.c");
    1 + source.lines().position(|line| line.contains("fdatasync(")).unwrap()
}

#[test]
fn a_sync_that_has_moved_under_a_lock_is_explained_in_every_format() {
    let run = format!("{} sync-under-lock --ms 400", known_program("diagnosis", "own").display());
    let formats =
        "--emit markdown=c.md --emit junit=c.xml --emit html=c.html --emit text=c.txt --format json";
    unless_the_host_intrudes(|| {
        let scratch = Scratch::new();
        // A temporary folder may be in memory, where a sync does not sleep.
        let mut check = scratch.command(&format!(
            "check --baseline 'cd {0}; FIXED=1 {run}' --candidate 'cd {0}; {run}' --metric '\"ops_per_s\": (\\d+)' \
             --keep-recordings runs/new {formats}",
            env!("CARGO_TARGET_TMPDIR"),
        ));
        let check: serde_json::Value = serde_json::from_slice(&check.output().unwrap().stdout).unwrap();
        let lock = find(&check["locks"], "name", "stats_lock");
        let is_found =
            lock["verdict"] == "regression" && lock["explanation"]["finding"] == "sleeps-while-holding";
        assert_times(is_found, format!("{lock:#}"));
        if !is_found {
            return;
        }
        let call = format!("in fdatasync, called from save_stats (own.c:{})", line_of_sync());
        let top = scratch.read("c.md").lines().take(5).collect::<String>();
        let others = ["c.xml", "c.html", "c.txt"].map(|file| scratch.read(file).replace("\n ", ""));
        for shown in others.iter().chain([&top]) {
            for words in
                ["stats_lock", &call, "Holder: sync_under_lock (own.c:", "Caller: ", "Remedy: Move the"]
            {
                assert!(shown.contains(words), "{words:?} is not in {shown}");
            }
            assert!(!shown.contains("kallsyms"), "{shown}");
        }
        let change = scratch.json(0, "diff runs/new/baseline-1.lsr runs/new/candidate-1.lsr");
        find(&change["locks"], "name", "stats_lock");
    });
}

#[test]
fn kept_recordings_have_no_arguments_and_replace_none() {
    let scratch = Scratch::new();
    let line = "check --runs 2 --baseline 'true hunter2' --candidate 'true hunter2' --keep-recordings runs";
    scratch.command(line).output().unwrap();
    let report = scratch.json(0, "report --arguments show runs/candidate-2.lsr");
    assert!(report["target"].is_string() && !report.to_string().contains("hunter2"), "{report}");
    let again = scratch.command(line).output().unwrap();
    assert_eq!(again.status.code(), Some(2));
    assert!(text(&again.stderr).contains("has recordings already"), "{}", text(&again.stderr));
}

#[test]
fn a_deadlock_is_the_candidates_regression_and_the_baselines_failure() {
    let (scratch, program) = (Scratch::new(), known_program("findings", "deadlock"));
    let [sound, stuck] =
        ["same-order --ms 50", "opposite-order"].map(|scene| format!("'{} {scene}'", program.display()));
    let check = scratch.json(1, &format!("check --baseline {sound} --candidate {stuck}"));
    let reason = check["reasons"][0].as_str().unwrap();
    for words in
        ["waits for checking_lock in transfer (deadlock.c:", "waits for savings_lock in", "in one order"]
    {
        assert!(reason.contains(words), "{reason}");
    }
    let check = scratch.json(2, &format!("check --no-trace --baseline {stuck} --candidate {sound}"));
    assert!(
        check["failures"][0]["reason"].as_str().unwrap().contains("a mutex that the next one holds"),
        "{check:#}"
    );
}

#[test]
fn a_program_that_only_waits_long_is_no_deadlock() {
    let (scratch, program) = (Scratch::new(), known_program("findings", "deadlock"));
    let line = format!(
        "tune --no-trace --warmup 0 --runs 1 --timeout 3500ms --param n=1 -- {} missed-unlock",
        program.display()
    );
    let said = text(&scratch.command(&line).output().unwrap().stderr);
    assert!(said.contains("ran past --timeout") && !said.contains("deadlocked"), "{said}");
}

#[test]
fn a_holder_that_awaits_another_process_is_no_deadlock() {
    let program = known_program("findings", "deadlock");
    let line = format!("tune --warmup 0 --runs 1 --param n=1 -- {} awaits-child", program.display());
    let sweep = Scratch::new().json(0, &line).to_string();
    assert!(sweep.contains("checking_lock") && !sweep.contains("are blocked"), "{sweep}");
}

#[test]
fn sides_that_differ_only_in_their_hooks_say_so() {
    let line = "check --no-trace --runs 2 --setup 'echo {side}' --baseline true --candidate true";
    let shown = text(&Scratch::new().command(line).output().unwrap().stdout);
    assert!(
        ["baseline", "candidate"]
            .iter()
            .all(|side| shown.contains(&format!("true (with side={side} in --setup)"))),
        "{shown}"
    );
}
