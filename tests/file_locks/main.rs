//! The locks of files and pages, traced for real and compared with what the programs measured.

mod blocking;
mod commands;
mod outsiders;
mod pages;
mod polling;

use lockscope_testkit::{Traced, assert_time_within, find, known_program, number, trace};
use serde_json::Value;
use tempfile::TempDir;

/// A folder in memory, so that no disk delays a program. It is also on a mount of its own.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir_in("/dev/shm").unwrap())
    }

    fn file(&self, name: &str) -> String {
        self.0.path().canonicalize().unwrap().join(name).to_str().unwrap().to_owned()
    }
}

fn run(program: &str, arguments: &[&str]) -> Traced {
    trace(&[], known_program("files", program), arguments)
}

fn total_wait(row: &Value) -> f64 {
    number(&row["wait"]["total_ns"])
}

/// The file's lock, whose waiting must be what the program timed.
#[track_caller]
fn timed_lock<'a>(traced: &'a Traced, path: &str) -> &'a Value {
    let lock = traced.lock(path);
    assert_eq!((&lock["kind"], &lock["role"]), (&"file".into(), &"contention".into()));
    assert_time_within(path, total_wait(lock), number(&traced.truth()["wait_ns"]), 0.05);
    lock
}

fn blamed_ns(lock: &Value) -> f64 {
    lock["holding_processes"].as_array().unwrap().iter().map(|process| number(&process["blamed_ns"])).sum()
}

#[track_caller]
fn finding<'a>(report: &'a Value, kind: &str) -> &'a str {
    find(&report["findings"], "kind", kind)["text"].as_str().unwrap()
}
