//! Go, Java and Python, traced while they run and compared with what they measured themselves.

mod commands;
mod go;
mod harm;
mod java;
mod packaged;
mod python;

use lockscope_testkit::{
    KillOnDrop, Traced, assert_leads, assert_time_within, assert_times, column, find, known_program,
    lockscope, number, repository,
};
use serde_json::Value;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{ChildStdout, Command, Stdio};

/// A running program that says when it is ready, and then acts on each line of its input.
struct Running {
    process: KillOnDrop,
    output: BufReader<ChildStdout>,
}

impl Running {
    #[track_caller]
    fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let mut running = Self { process: KillOnDrop(child), output };
        assert_eq!(running.line(), "ready\n", "{command:?}");
        running
    }

    fn pid(&self) -> u32 {
        self.process.0.id()
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line
    }

    fn prompt(&mut self) {
        writeln!(self.process.0.stdin.as_ref().unwrap()).unwrap();
    }

    fn play(&mut self) -> String {
        self.prompt();
        self.line()
    }

    #[track_caller]
    fn finish(mut self) {
        self.process.0.stdin.take();
        assert!(self.process.0.wait().unwrap().success());
    }
}

/// Runs `lockscope ARGUMENTS --pid PID` for as long as `meanwhile` takes.
fn attached<T>(arguments: &[&str], pid: u32, output: &Path, meanwhile: impl FnOnce() -> T) -> T {
    let mut trace = lockscope();
    trace.args(arguments).args(["--pid", &pid.to_string(), "-o"]).arg(output);
    let trace = Running::start(trace.args(["--", "sh", "-c", "echo ready; read -r line; true"]));
    let outcome = meanwhile();
    trace.finish();
    outcome
}

fn stat(pid: u32, meanwhile: impl FnOnce() -> String) -> Traced {
    stat_with(&[], pid, meanwhile)
}

fn stat_with(flags: &[&str], pid: u32, meanwhile: impl FnOnce() -> String) -> Traced {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("report.json");
    let stdout = attached(&[&["stat", "--format", "json"], flags].concat(), pid, &path, meanwhile);
    Traced { report: serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap(), stdout }
}

/// Attaches to a known program whose idle pools are asleep, and has it play its scene.
fn play(program: &mut Command) -> Traced {
    let mut running = Running::start(program);
    stat(running.pid(), || running.play())
}

fn go(build: &str, scene: &str) -> Command {
    let mut command = Command::new(known_program("runtimes", build));
    command.arg(scene);
    command
}

fn java(program: impl AsRef<OsStr>, options: &[&str], scene: &str) -> Command {
    let mut command = Command::new(program);
    command.args(options).arg("-jar").arg(known_program("runtimes", "shop.jar")).arg(scene);
    command
}

const DEBIANS_PYTHON: &str = "/usr/bin/python3";

fn python(program: impl AsRef<OsStr>, scene: &str) -> Command {
    let mut command = Command::new(program);
    command.arg(repository().join("workloads/known/runtimes/shop.py")).arg(scene);
    command
}

/// The three that wait for the outer lock, and its holder, are one stall. `holders` has the function of each link's.
fn check_chain(traced: &Traced, holders: [&str; 2]) {
    let stall = &traced.report["stalls"][0];
    let (text, chain) = (stall["text"].as_str().unwrap(), stall["chain"].as_array().unwrap());
    assert_eq!(
        (chain.len(), &stall["waits"], &stall["root"]["tid"]),
        (2, &4.into(), &chain[1]["hold"]["tid"]),
        "{text}"
    );
    for (link, holder) in chain.iter().zip(holders) {
        find(&link["holder_stack"], "function", holder);
    }
}

fn total_wait(row: &Value) -> f64 {
    number(&row["wait"]["total_ns"])
}

fn rows(array: &Value) -> &[Value] {
    array.as_array().expect("an array")
}

fn codes(traced: &Traced) -> Vec<&str> {
    rows(&traced.report["blind_spot_codes"]).iter().filter_map(Value::as_str).collect()
}

/// `file:line` of a caller's or a holder's chief stack, and the text of that line in the known program.
fn source_of(row: &Value, folder: &str) -> String {
    let frame = find(&row["stacks"][0]["stack"], "function", row["function"].as_str().unwrap());
    let name = Path::new(frame["file"].as_str().unwrap()).file_name().unwrap();
    let source =
        std::fs::read_to_string(repository().join("workloads/known/runtimes").join(folder).join(name));
    source.unwrap().lines().nth(number(&frame["line"]) as usize - 1).unwrap().trim().to_owned()
}

/// One slow holder among four quick users.
#[track_caller]
fn check_ledger<'a>(traced: &'a Traced, name: &str, truth: &str, [quick, slow]: [&str; 2]) -> &'a Value {
    let lock = traced.lock(name);
    assert_eq!(lock["role"], "contention");
    assert_time_within(name, total_wait(lock), number(&traced.truth()[truth]), 0.05);
    assert_leads(&lock["callers"], "function", quick);
    let blame = number(&find(&lock["holders"], "function", slow)["blamed_ns"]) / total_wait(lock);
    assert_times((0.9..1.05).contains(&blame), format!("{slow} has {blame} of the blame"));
    lock
}

/// The idle pools sleep for far longer than anything waits, so none of that may be ranked or unexplained.
#[track_caller]
fn check_only_locks_are_ranked(traced: &Traced, locks: &[&str], idle: &[&str]) {
    let waited: f64 = locks.iter().map(|name| total_wait(traced.lock(name))).sum();
    let all = rows(&traced.report["locks"]).iter().chain(rows(&traced.report["unexplained"]));
    let others: Vec<_> = all.filter(|row| locks.iter().all(|name| row["name"] != *name)).collect();
    let names: Vec<_> = others.iter().map(|row| (&row["name"], total_wait(row))).collect();
    assert_times(others.iter().copied().map(total_wait).sum::<f64>() < 0.05 * waited, format!("{names:?}"));
    idle.iter().for_each(|name| _ = find(&traced.report["idle"], "name", name));
    assert!(!codes(traced).contains(&"unknown-runtime"), "{}", traced.report["blind_spots"]);
}

/// Three workers sit through one long hold, under a budget that leaves their lock almost no window.
#[track_caller]
fn check_stall(program: &mut Command, [waiter, holder]: [&str; 2]) {
    let mut running = Running::start(program);
    let budget = lockscope_testkit::budget_of_one_cpu(0.2);
    let traced = stat_with(&["--overhead", &budget], running.pid(), || running.play());
    assert!(codes(&traced).contains(&"traced-in-windows"));
    let is_awaited = |lock: &&Value| column(&lock["callers"], "function").contains(&waiter);
    let mut locks = rows(&traced.report["locks"]).iter().filter(|lock| lock["name"] != "Python GIL");
    let (lock, stall_ns) = (locks.find(is_awaited).unwrap(), number(&traced.truth()["stall_ns"]));
    for wait in &rows(&lock["worst"])[..3] {
        assert_time_within("a worker's wait", number(&wait["wait_ns"]), stall_ns, 0.1);
        find(&wait["stack"], "function", waiter);
    }
    let blamed_ns = number(&find(&lock["holders"], "function", holder)["blamed_ns"]);
    assert_time_within("the blame", blamed_ns, 3.0 * stall_ns, 0.1);
}

/// A wait from before the trace that never ends. Gives that wait.
#[track_caller]
fn check_stuck<'a>(traced: &'a Traced, name: &str, caller: &str) -> &'a Value {
    let lock = traced.lock(name);
    let [open] = rows(&lock["open"]) else { panic!("{}", lock["open"]) };
    assert_eq!((&lock["wait"]["unfinished"], &open["began_before_trace"]), (&1.into(), &true.into()));
    let waited = total_wait(find(&lock["callers"], "function", caller));
    assert_time_within("the endless wait", waited, number(&traced.report["duration_ns"]), 0.05);
    open
}
