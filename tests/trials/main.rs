//! `tune` and `check`, end to end. Scripts that print set figures test the wiring; real programs the tracing.

mod check;
mod explanations;
mod kept_trials;
mod many_threads;
mod traced;
mod tune;
mod verdicts;

use lockscope_testkit::{lockscope, text, wait_until};
use serde_json::Value;
use std::path::PathBuf;
use std::process::{Command, Output};

/// A working directory, which also takes the state of sweeps.
struct Scratch(tempfile::TempDir);

impl Scratch {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: &str) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// `line` is split as a shell would split it.
    fn command(&self, line: &str) -> Command {
        let mut command = lockscope();
        command.args(shlex::split(line).unwrap()).current_dir(&self.0).env("XDG_STATE_HOME", self.0.path());
        command
    }

    #[track_caller]
    fn run(&self, status: i32, line: &str) -> Output {
        let output = self.command(line).output().unwrap();
        assert_eq!(
            output.status.code(),
            Some(status),
            "{line}\n{}\n{}",
            text(&output.stdout),
            text(&output.stderr)
        );
        output
    }

    #[track_caller]
    fn json(&self, status: i32, line: &str) -> Value {
        let output = self.run(status, &line.replacen(' ', " --format json ", 1));
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", text(&output.stderr)))
    }

    #[track_caller]
    fn refuses(&self, line: &str, cause: &str) {
        let message = text(&self.run(2, line).stderr);
        assert!(message.contains(cause), "{line}: {message}");
    }

    #[track_caller]
    fn await_file(&self, name: &str) {
        wait_until(name, || !self.read(name).is_empty());
    }
}
