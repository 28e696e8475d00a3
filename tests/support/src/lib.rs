//! Shared code of the end-to-end tests.

mod summary;
#[cfg(test)]
mod tests;
mod times;

pub use summary::{leave_to_guest, note_retry, skip, skip_without_data};
pub use times::{assert_leads, assert_time_within, assert_times, unless_the_host_intrudes};

use serde_json::Value;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output};

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().to_owned()
}

/// `target/<profile>`, two levels above the running test.
pub fn build_directory() -> PathBuf {
    std::env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned()
}

pub fn lockscope_path() -> PathBuf {
    build_directory().join("lockscope")
}

pub fn lockscope() -> Command {
    Command::new(lockscope_path())
}

/// Builds `workloads/known/<group>` with its own Makefile, and gives the path of one of its programs.
pub fn known_program(group: &str, name: &str) -> PathBuf {
    let out = build_directory().join("known").join(group);
    std::fs::create_dir_all(&out).unwrap();
    let program = out.join(name);
    let mut make = Command::new("make");
    make.arg("-C").arg(repository().join("workloads/known").join(group));
    succeed(make.arg(format!("OUT={}", out.display())).arg(&program));
    program
}

pub const NO_MICROMAMBA: &str = "micromamba is not installed, so conda-forge's programs are not at hand";

/// The folder of a package's programs, which are installed into the cache the first time. Null without micromamba.
pub fn conda_forge(package: &str, version: &str) -> Option<PathBuf> {
    Command::new("micromamba").arg("--version").output().ok()?;
    let printed =
        succeed(Command::new(repository().join("scripts/conda-forge.sh")).args([package, version])).stdout;
    Some(text(&printed).trim().into())
}

/// Runs a command that must succeed.
#[track_caller]
pub fn succeed(command: &mut Command) -> Output {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let (stdout, stderr) = (text(&output.stdout), text(&output.stderr));
    assert!(output.status.success(), "{command:?} ended with {}\n{stdout}\n{stderr}", output.status);
    output
}

/// Runs a command that must succeed, and print JSON.
#[track_caller]
pub fn json_of(command: &mut Command) -> Value {
    serde_json::from_slice(&succeed(command).stdout).unwrap()
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// A JSON report, and what the traced command printed.
pub struct Traced {
    pub report: Value,
    pub stdout: String,
}

/// Runs `lockscope stat FLAGS -- PROGRAM ARGUMENTS` for real.
#[track_caller]
pub fn trace(flags: &[&str], program: impl AsRef<OsStr>, arguments: &[&str]) -> Traced {
    trace_with(&mut lockscope(), flags, program, arguments)
}

/// A variable for tests that hold a storm's figures closer than the intervals of a few seconds in windows.
pub const WITHOUT_WINDOWS: (&str, &str) = ("LOCKSCOPE_WITHOUT", "windows");

/// For `--overhead`: so many percent of one CPU, so that a machine of any size needs windows.
pub fn budget_of_one_cpu(percent: f64) -> String {
    format!("{}%", percent / std::thread::available_parallelism().unwrap().get() as f64)
}

/// Every wait is timed, and the budget only thins them.
#[track_caller]
pub fn trace_without_windows(flags: &[&str], program: impl AsRef<OsStr>, arguments: &[&str]) -> Traced {
    trace_with(lockscope().envs([WITHOUT_WINDOWS]), flags, program, arguments)
}

#[track_caller]
fn trace_with(stat: &mut Command, flags: &[&str], program: impl AsRef<OsStr>, arguments: &[&str]) -> Traced {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("report.json");
    stat.args(["stat", "--format", "json", "-o"]).arg(&path).args(flags);
    let output = succeed(stat.arg("--").arg(program).args(arguments));
    let report = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    Traced { report, stdout: text(&output.stdout) }
}

impl Traced {
    /// Runs a command that prints a JSON report.
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        let output = succeed(command);
        Self { report: serde_json::from_slice(&output.stdout).unwrap(), stdout: text(&output.stderr) }
    }

    /// What a known program printed about itself: one JSON object on its last line.
    #[track_caller]
    pub fn truth(&self) -> Value {
        serde_json::from_str(self.stdout.lines().last().expect("the program printed nothing")).unwrap()
    }

    /// But for recursion misses, which any interrupt on the machine can cause.
    #[track_caller]
    pub fn assert_nothing_lost(&self) {
        let lost = &self.report["lost"];
        let misses = lost["by_cause"]["recursion-misses"].as_u64().unwrap_or(0);
        assert_eq!(lost["total"], misses, "{lost}");
    }

    #[track_caller]
    pub fn lock(&self, name: &str) -> &Value {
        find(&self.report["locks"], "name", name)
    }
}

/// The values of one text field across a JSON array.
#[track_caller]
pub fn column<'a>(rows: &'a Value, field: &str) -> Vec<&'a str> {
    rows.as_array().expect("an array").iter().map(|row| row[field].as_str().expect("text")).collect()
}

/// A holder is among the callers too, with no wait, if a timer sample has met it in a lock function.
pub fn waiting_callers(lock: &Value) -> Vec<&str> {
    let callers = lock["callers"].as_array().expect("an array").iter();
    let waited = callers.filter(|caller| caller["wait"]["total_ns"] != 0);
    waited.map(|caller| caller["function"].as_str().expect("a name")).collect()
}

/// The row of a JSON array whose `field` is `wanted`.
#[track_caller]
pub fn find<'a>(rows: &'a Value, field: &str, wanted: &str) -> &'a Value {
    let names = column(rows, field);
    let at = names.iter().position(|name| *name == wanted);
    &rows[at.unwrap_or_else(|| panic!("no {field} {wanted:?} among {names:?}"))]
}

pub fn blind_spots(report: &Value) -> impl Iterator<Item = &str> {
    report["blind_spots"].as_array().unwrap().iter().filter_map(Value::as_str)
}

#[track_caller]
pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

/// A miss always stands. For times that the host can disturb, there is [`assert_time_within`].
#[track_caller]
pub fn assert_within(what: &str, measured: f64, truth: f64, tolerance: f64) {
    let error = relative_error(what, measured, truth);
    assert!(error <= tolerance, "{what}: {measured} is not within {tolerance} of {truth}");
}

#[track_caller]
fn relative_error(what: &str, measured: f64, truth: f64) -> f64 {
    let error = (measured - truth) / truth;
    println!("{what}: {measured} against {truth} ({:+.1}%)", error * 100.0);
    assert!(error.is_finite(), "{what}: {measured} cannot be compared with {truth}");
    error.abs()
}

/// Kills a process that a test started, also when the test fails.
pub struct KillOnDrop(pub Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Polls a condition; the limit is only there to turn a hang into a failure.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = std::time::Instant::now() + std::time::Duration::from_secs(60);
    while !holds() {
        assert!(std::time::Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
}

/// A default report must fit a terminal, and have all of `answer` in its first five lines.
#[track_caller]
pub fn assert_one_screen(report: &str, answer: &[&str]) {
    let fits = report.lines().count() <= 30 && report.lines().all(|line| line.chars().count() <= 100);
    let opening = report.lines().take(5).collect::<Vec<_>>().join(" ");
    assert!(fits && answer.iter().all(|words| opening.contains(words)), "{answer:?} in\n{report}");
}
