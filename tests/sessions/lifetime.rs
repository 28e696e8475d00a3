//! However a trace ends, the report is given if it can be, and nothing stays behind.

use lockscope_runner::{Scope, Session, Target, TraceOptions};
use lockscope_testkit::{
    KillOnDrop, known_program, lockscope, lockscope_path, number, succeed, text, trace, wait_until,
};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

#[test]
fn the_commands_status_is_passed_on() {
    let status =
        |script| lockscope().args(["stat", "--", "sh", "-c", script]).output().unwrap().status.code();
    assert_eq!(status("exit 7"), Some(7));
    assert_eq!(status("kill -USR1 $$"), Some(128 + Signal::SIGUSR1 as i32));
}

#[test]
fn the_duration_ends_a_command_and_its_children() {
    let traced = trace(&["--duration", "500ms"], "sh", &["-c", "sleep 600 & echo $!; wait"]);
    assert!(number(&traced.report["duration_ns"]) >= 5e8);
    let status = format!("/proc/{}/status", traced.stdout.trim());
    wait_until("the child to end", || {
        std::fs::read_to_string(&status).map_or(true, |text| text.contains("zombie"))
    });
}

/// Starts a process and waits for its first line.
pub fn started(command: &mut Command) -> KillOnDrop {
    let mut process = KillOnDrop(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    BufReader::new(process.0.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    process
}

pub fn loaded_programs(pid: u32) -> Vec<String> {
    let descriptors = std::fs::read_dir(format!("/proc/{pid}/fdinfo")).unwrap();
    let texts = descriptors.filter_map(|entry| std::fs::read_to_string(entry.ok()?.path()).ok());
    let ids = texts.filter_map(|text| {
        Some(text.lines().find_map(|line| line.strip_prefix("prog_id:"))?.trim().to_owned())
    });
    ids.collect()
}

pub fn is_loaded(id: &str) -> bool {
    Command::new("bpftool").args(["prog", "show", "id", id]).output().unwrap().status.success()
}

fn trace_until(signal: Signal, report: &Path) {
    // Whatever runs the tests may ignore hang-ups, which lockscope would inherit.
    let mut stat = Command::new("env");
    stat.arg("--default-signal").arg(lockscope_path()).args(["stat", "--format", "json", "-o"]).arg(report);
    let mut stat = started(stat.arg("--").arg(known_program("hostile", "churn")).args(["storm", "0"]));
    let programs = loaded_programs(stat.0.id());
    assert!(!programs.is_empty() && programs.iter().all(|id| is_loaded(id)));
    kill(Pid::from_raw(stat.0.id() as i32), signal).unwrap();
    wait_until("lockscope to end", || stat.0.try_wait().unwrap().is_some());
    wait_until("the programs to be unloaded", || !programs.iter().any(|id| is_loaded(id)));
}

#[test]
fn a_signal_gives_the_report_and_leaves_no_program_loaded() {
    let directory = tempfile::tempdir().unwrap();
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
        let path = directory.path().join(signal.as_str());
        trace_until(signal, &path);
        let report: serde_json::Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        assert!(number(&report["duration_ns"]) > 0.0);
    }
    trace_until(Signal::SIGKILL, &directory.path().join("killed"));
}

#[test]
fn under_nohup_a_hang_up_does_not_end_the_trace() {
    let script = "kill -HUP $PPID; sleep 0.5; exit 7";
    let mut stat = Command::new("nohup");
    stat.arg(lockscope_path()).args(["stat", "--", "sh", "-c", script]);
    assert_eq!(stat.output().unwrap().status.code(), Some(7));

    let mut tune = Command::new("nohup");
    tune.arg(lockscope_path()).args([
        "tune",
        "--no-trace",
        "--runs",
        "1",
        "--warmup",
        "0",
        "--param",
        "n=1,2",
    ]);
    succeed(tune.args(["--save", "/dev/null", "--", "sh", "-c", "kill -HUP $PPID; sleep 0.2 # {n}"]));
}

#[test]
fn a_closed_pipe_ends_every_command_quietly() {
    for line in [
        "stat -- true",
        "stat -a --interval 100ms",
        "record -a --interval 100ms -o -",
        "doctor",
        "arc run --runtime 50ms",
        "arc run --dry-run",
        "tune --no-trace --runs 1 --param n=1,2 --save /dev/null -- true {n}",
        "generate completions bash",
        "report --json-schema",
        "--help",
    ] {
        let (_, closed) = std::io::pipe().unwrap();
        let said = text(&succeed(lockscope().args(line.split(' ')).stdout(closed)).stderr);
        assert!(!said.contains("pipe") && !said.contains("panic"), "{line}: {said}");
    }
}

#[test]
fn a_storm_outlives_a_hundred_attachments() {
    let mut storm = started(Command::new(known_program("hostile", "churn")).args(["storm", "0"]));
    let pid = storm.0.id();
    // In this process, where a descriptor that is left open would add up.
    let descriptors = || std::fs::read_dir("/proc/self/fd").unwrap().count();
    let cycle = || {
        let target = Target { scope: Scope::Pid(pid), command: None, duration: None };
        let mut session = Session::start(target, &TraceOptions::default()).unwrap();
        wait_until("the storm to be seen", || session.snapshot().unwrap().cpu_time_ns > Some(0));
        session.finish().unwrap();
    };
    cycle();
    let before = descriptors();
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| (0..50).for_each(|_| cycle()));
        }
    });
    assert_eq!(loaded_programs(std::process::id()), Vec::<String>::new());
    // A helper thread closes its own a moment after the session has ended.
    wait_until("the descriptors to be closed", || descriptors() <= before);
    assert!(storm.0.wait().unwrap().success());
}
