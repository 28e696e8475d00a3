//! Targets that fork, exec and swarm keep their totals.

use lockscope_testkit::{Traced, known_program, lockscope_path, number, trace};

fn churn(flags: &[&str], mode: &str, count: &str) -> Traced {
    trace(flags, known_program("hostile", "churn"), &[mode, count])
}

#[test]
fn ten_thousand_forks() {
    assert_eq!(churn(&[], "forks", "10000").lock("gate")["wait"]["count"], 100);
}

#[test]
fn five_thousand_threads() {
    let traced = churn(&[], "threads", "5000");
    assert_eq!(traced.lock("gate")["wait"]["count"], 5000, "{}", traced.report["lost"]);
}

#[test]
fn a_full_table_loses_nothing() {
    let traced = churn(&["-n", "1"], "threads", "500");
    assert_eq!(traced.lock("gate")["wait"]["count"], 500);
    assert_eq!(traced.report["lost"]["total"], 0);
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
