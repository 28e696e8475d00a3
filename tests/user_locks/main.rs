//! User locks of unmodified programs, traced for real and compared with what the programs measured.

mod answers;
mod attach;
mod classes;
mod impostors;
mod kinds;
mod libraries;
mod nbdkit;
mod nginx;
mod retries;
mod reuse;
mod timing;
mod windows;

use answers::*;
use lockscope_testkit::{Traced, known_program, number, text};
use serde_json::Value;
use std::process::Command;
use std::time::{Duration, Instant};

/// Runs `lockscope stat FLAGS` as on a machine without debug packages, after `prepare` has had its say.
fn stat_with(flags: &[&str], prepare: impl FnOnce(&mut Command)) -> Traced {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("report.json");
    let mut stat = lockscope_testkit::lockscope();
    stat.env("LOCKSCOPE_DEBUG_PATH", "").env_remove("DEBUGINFOD_URLS");
    prepare(stat.args(["stat", "--format", "json", "-o"]).arg(&path).args(flags));
    let stdout = text(&lockscope_testkit::succeed(&mut stat).stdout);
    Traced { report: serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap(), stdout }
}

/// Traces a known program, given with its arguments.
fn run_with(flags: &[&str], command: &str) -> Traced {
    stat_with(flags, |stat| launch(stat, command))
}

fn run_without_windows(flags: &[&str], command: &str) -> Traced {
    stat_with(flags, |stat| launch(stat.envs([lockscope_testkit::WITHOUT_WINDOWS]), command))
}

fn launch(stat: &mut Command, command: &str) {
    let mut words = command.split(' ');
    stat.arg("--").arg(known_program("user", words.next().unwrap())).args(words);
}

fn run(command: &str) -> Traced {
    run_with(&[], command)
}

fn functions(array: &Value) -> Vec<&str> {
    short_names(lockscope_testkit::column(array, "function").into_iter())
}

#[track_caller]
fn wait_until<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(20), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
