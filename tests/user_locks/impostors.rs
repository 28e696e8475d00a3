//! Threads whose saved registers only look like those of a futex wait.

use crate::*;
use lockscope_testkit::{KillOnDrop, succeed};
use std::io::{BufRead, BufReader};
use std::process::Stdio;

fn user_rows(traced: &Traced) -> Vec<&str> {
    let all = rows(&traced.report["locks"]).iter().chain(rows(&traced.report["idle"]));
    all.filter(|lock| lock["space"] == "user").map(|lock| lock["name"].as_str().unwrap()).collect()
}

/// How many threads of the process have a file of this name that passes the test.
fn threads_with(pid: &str, file: &str, test: impl Fn(&str) -> bool) -> usize {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    threads.filter(|thread| test(&std::fs::read_to_string(thread.path().join(file)).unwrap())).count()
}

#[test]
fn a_restarted_poll_or_sleep_is_no_lock_and_a_restarted_timed_wait_is() {
    let sleeper =
        KillOnDrop(Command::new(known_program("user", "impostors")).arg("restart").spawn().unwrap());
    let pid = sleeper.0.id().to_string();
    let until_all_are = |state: &str| {
        wait_until(state, || (threads_with(&pid, "stat", |stat| stat.contains(state)) == 8).then_some(()));
    };
    for (state, signal) in [(") S ", "STOP"), (") T ", "CONT")] {
        until_all_are(state);
        succeed(Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, signal, &pid]));
    }
    until_all_are(") S ");
    let restart = if cfg!(target_arch = "x86_64") { "219 " } else { "128 " };
    assert!(threads_with(&pid, "syscall", |call| call.starts_with(restart)) >= 3);

    let traced = stat_with(&["--pid", &pid, "--duration", "300ms"], |_| {});
    assert_eq!(user_rows(&traced), ["gate_lock"]);
    let lock = traced.lock("gate_lock");
    assert_eq!(waiters(lock), ["wait_with_deadline"]);
    assert_eq!(lock["wait"]["unfinished"], 1);
}

#[test]
fn an_io_uring_worker_does_not_share_the_wait_of_the_thread_that_made_it() {
    let mut program = Command::new(known_program("user", "impostors"));
    let mut server = KillOnDrop(program.stdout(Stdio::piped()).spawn().unwrap());
    let line = BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let truth: Value = serde_json::from_str(&line).unwrap();
    if truth["has_ring"] == 0 {
        return lockscope_testkit::skip("this kernel refuses io_uring");
    }
    let pid = server.0.id().to_string();
    wait_until("the worker sleeps too", || {
        (threads_with(&pid, "stat", |stat| stat.contains(") S ")) == 3).then_some(())
    });

    // A worker is made without a fork event, so only the walk at the start finds it.
    let traced = stat_with(&["--pid", &pid, "--duration", "300ms"], |_| {});
    assert_eq!(user_rows(&traced), ["gate_lock"]);
    let waiters = rows(&traced.lock("gate_lock")["open"]).iter().map(|thread| &thread["tid"]);
    assert_eq!(waiters.collect::<Vec<_>>(), [&truth["tid"]]);
}
