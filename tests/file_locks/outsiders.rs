//! Packaged programs that wait behind a process which is not traced.

use crate::{Folder, blamed_ns, finding, total_wait};
use lockscope_testkit::{
    KillOnDrop, assert_time_within, json_of, lockscope, number, succeed, trace, unless_the_host_intrudes,
    wait_until,
};
use serde_json::Value;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

/// Starts a program that answers a line of input once it has its lock, and holds that until its input ends.
fn hold(command: &mut Command, line: &str) -> KillOnDrop {
    let mut holder = KillOnDrop(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    writeln!(holder.0.stdin.as_ref().unwrap(), "{line}").unwrap();
    assert_ne!(BufReader::new(holder.0.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap(), 0);
    holder
}

#[track_caller]
fn assert_held_by(lock: &Value, name: &str, holder: &KillOnDrop) {
    let [only] = &lock["holding_processes"].as_array().unwrap()[..] else { panic!("{lock}") };
    assert_eq!((&only["name"], &only["pid"]), (&name.into(), &holder.0.id().into()));
    assert_time_within("blame", blamed_ns(lock), total_wait(lock), 0.05);
}

#[test]
fn a_holder_that_ends_answers_for_the_waiters_and_one_that_gives_up_does_not() {
    unless_the_host_intrudes(|| {
        let folder = Folder::new();
        let path = folder.file("job");
        let holder = hold(Command::new("flock").args(["--no-fork", &path, "cat"]), "");
        let script = r#"flock -w 0.3 "$0" true & sleep 0.1; flock "$0" true & sleep 0.6; kill "$1"; wait"#;
        let traced = trace(&[], "sh", &["-c", script, &path, &holder.0.id().to_string()]);
        assert_held_by(traced.lock(&path), "cat", &holder);
    });
}

#[test]
fn waits_from_before_the_trace_that_never_end_name_their_holder() {
    unless_the_host_intrudes(|| {
        let folder = Folder::new();
        let path = folder.file("job");
        let holder = hold(Command::new("flock").args([&path, "cat"]), "");
        // The kernel hangs the second request under the first.
        let waiters = ["--exclusive", "--shared"].map(|mode| {
            let waiter = KillOnDrop(Command::new("flock").args([mode, &path, "true"]).spawn().unwrap());
            let (call, flock) = (format!("/proc/{}/syscall", waiter.0.id()), format!("{} ", libc::SYS_flock));
            wait_until("the waiter", || fs::read_to_string(&call).unwrap().starts_with(&flock));
            waiter
        });
        let pid = waiters[1].0.id().to_string();
        let report =
            json_of(lockscope().args(["stat", "--format", "json", "--duration", "600ms", "--pid", &pid]));
        let lock = lockscope_testkit::find(&report["locks"], "name", &path);
        assert_held_by(lock, "flock", &holder);
        assert_time_within(
            "wait",
            number(&lock["modes"]["read"]["total_ns"]),
            number(&report["duration_ns"]),
            0.05,
        );
        let open = &lock["open"][0];
        assert_eq!((&open["began_before_trace"], &open["owner_tid"]), (&true.into(), &holder.0.id().into()));
        let text = finding(&report, "stuck");
        assert!(text.contains(&format!("Process flock (pid {}) holds it", holder.0.id())), "{text}");
    });
}

#[test]
fn the_sqlite_shell_waits_out_its_timeout_behind_an_open_transaction() {
    for journal in ["delete", "wal"] {
        unless_the_host_intrudes(|| {
            let folder = Folder::new();
            let path = folder.file("shop.db");
            succeed(
                Command::new("sqlite3")
                    .args([&path, &format!("PRAGMA journal_mode = {journal}; CREATE TABLE t (a)")]),
            );
            let holder = hold(Command::new("sqlite3").arg(&path), "BEGIN IMMEDIATE; SELECT 1;");
            let script = r#"! sqlite3 "$0" '.timeout 800' 'INSERT INTO t VALUES (1)'"#;
            let traced = trace(&[], "sh", &["-c", script, &path]);
            assert_time_within("wait", total_wait(traced.lock(&path)), 800e6, 0.05);
            assert_held_by(traced.lock(&path), "sqlite3", &holder);
        });
    }
}
