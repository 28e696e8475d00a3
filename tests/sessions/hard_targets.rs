//! Targets that fork, exec and swarm keep their totals.

use lockscope_testkit::{
    Traced, known_program, lockscope_path, number, succeed, trace, trace_without_windows,
};
use serde_json::Value;
use std::process::Command;

fn churn(flags: &[&str], mode: &str, count: &str) -> Traced {
    trace(flags, known_program("hostile", "churn"), &[mode, count])
}

#[test]
fn ten_thousand_forks() {
    assert_eq!(churn(&[], "forks", "10000").lock("gate")["wait"]["count"], 100);
}

#[test]
fn five_thousand_threads() {
    let traced = trace_without_windows(&[], known_program("hostile", "churn"), &["threads", "5000"]);
    assert_eq!(traced.lock("gate")["wait"]["count"], 5000, "{}", traced.report["lost"]);
}

#[test]
fn a_full_table_loses_nothing() {
    let traced = churn(&["-n", "1"], "threads", "500");
    assert_eq!(traced.lock("gate")["wait"]["count"], 500);
    traced.assert_nothing_lost();
}

/// An image that lives for a millisecond may be gone before it can be named, but its wait still counts.
#[test]
fn twenty_execs() {
    let traced = churn(&[], "exec", "20");
    let locks = traced.report["locks"].as_array().unwrap().iter();
    let mutexes = locks.filter(|lock| lock["space"] == "user" && lock["kind"] != "spinlock");
    let waits: f64 = mutexes.map(|lock| number(&lock["wait"]["count"])).sum();
    assert!((20.0..=40.0).contains(&waits), "{waits} waits, of 20 for the gate and at most 20 joins");
}

#[test]
fn two_profilers_at_once_each_see_every_wait() {
    let program = known_program("hostile", "churn");
    let directory = tempfile::tempdir().unwrap();
    let inner = directory.path().join("inner.json");
    let arguments = ["stat", "--format", "json", "-o", inner.to_str().unwrap(), "--"];
    let arguments = [&arguments[..], &[program.to_str().unwrap(), "threads", "300"]].concat();
    let outer = trace(&[], lockscope_path(), &arguments);
    let inner = Traced {
        report: serde_json::from_slice(&std::fs::read(inner).unwrap()).unwrap(),
        stdout: String::new(),
    };
    assert_eq!(outer.lock("gate")["wait"]["count"], 300);
    assert_eq!(inner.lock("gate")["wait"]["count"], 300);
}

/// The waits of all user locks that have this caller.
fn waits_in(report: &Value, function: &str) -> f64 {
    let callers =
        report["locks"].as_array().unwrap().iter().flat_map(|lock| lock["callers"].as_array().unwrap());
    callers
        .filter(|caller| caller["function"] == function)
        .map(|caller| number(&caller["wait"]["count"]))
        .sum()
}

#[test]
fn two_locks_at_one_address_keep_their_own_callers() {
    let report = churn(&[], "reuse", "20").report;
    assert_eq!([waits_in(&report, "pass_gate"), waits_in(&report, "pass_successor")], [20.0, 40.0]);
}

#[test]
fn a_reused_pid_gets_the_names_of_its_new_program() {
    let script = r#""$0" 30000 "$1" linger 30 && "$0" 30000 "$2" linger 50"#;
    // In a namespace of its own, the id is sure to be free.
    let mut stat = Command::new("unshare");
    stat.args(["--pid", "--fork", "--mount-proc"]).arg(lockscope_path());
    stat.args(["stat", "--format", "json", "--", "sh", "-c", script]);
    stat.args(["with_pid", "churn-old", "churn-new"].map(|name| known_program("hostile", name)));
    let traced = Traced::of(&mut stat);
    for (name, waits) in [("old_gate", 30), ("new_gate", 50)] {
        assert_eq!(traced.lock(name)["wait"]["count"], waits);
        assert_eq!(traced.lock(name)["processes"][0]["pid"], 30000);
    }
}

/// The kernel and the loader read no section, so each of these still runs.
#[test]
fn a_corrupt_or_truncated_program_keeps_its_waits() {
    let intact = std::fs::read(known_program("hostile", "churn")).unwrap();
    let sections = u64::from_le_bytes(*intact[0x28..].first_chunk().unwrap()) as usize;
    let overwritten = |range: std::ops::Range<usize>| {
        let mut bytes = intact.clone();
        bytes[range].fill(0xfe);
        bytes
    };
    let directory = tempfile::tempdir().unwrap();
    let program = directory.path().join("damaged");
    for bytes in [
        intact[..sections + 100].to_vec(),
        overwritten(0x28..0x30),
        overwritten(sections - 2000..intact.len() - 200),
    ] {
        // By way of a child, since no file can be run that some thread here may have open for writing.
        std::fs::write(directory.path().join("bytes"), bytes).unwrap();
        succeed(Command::new("install").arg(directory.path().join("bytes")).arg(&program));
        let report = trace(&[], &program, &["linger", "40"]).report;
        let locks = report["locks"].as_array().unwrap().iter().filter(|lock| lock["space"] == "user");
        let counts: Vec<f64> = locks.map(|lock| number(&lock["wait"]["count"])).collect();
        assert!(counts.contains(&40.0), "{counts:?}");
    }
}
