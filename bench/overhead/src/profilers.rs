//! Starts and stops the profilers that are compared.

use crate::Bench;
use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

/// A profiler starts its command once it is tracing. This one says so, and lasts until its input ends.
const WAITER: [&str; 4] = ["--", "sh", "-c", "echo ready; read -r line; true"];

/// Stops when dropped.
pub struct Profiler {
    child: Child,
    needs_signal: bool,
}

impl Profiler {
    pub fn lockscope(bench: &Bench, target: &[String]) -> Result<Self> {
        Self::lockscope_into(bench, target, Path::new("/dev/null"))
    }

    /// Traces while `work` runs, which gets the profiler's process id.
    pub fn report<T>(
        bench: &Bench,
        target: &[String],
        work: impl FnOnce(u32) -> Result<T>,
    ) -> Result<(T, Value)> {
        let report = tempfile::NamedTempFile::new()?;
        let result = work(Self::lockscope_into(bench, target, report.path())?.pid())?;
        Ok((result, serde_json::from_slice(&std::fs::read(report.path())?)?))
    }

    /// It writes its report, as JSON, when it is dropped.
    fn lockscope_into(bench: &Bench, target: &[String], report: &Path) -> Result<Self> {
        let mut stat = Command::new(&bench.lockscope);
        Self::start(stat.args(["stat", "--format", "json", "-o"]).arg(report).args(target).args(WAITER))
    }

    pub fn recorder(bench: &Bench, flags: &[&str], pid: u32, output: &Path) -> Result<Self> {
        let mut record = Command::new(&bench.lockscope);
        record.args(["record", "--pid", &pid.to_string(), "-o"]).arg(output).stderr(Stdio::null());
        Self::start(record.args(flags).args(WAITER))
    }

    pub fn perf(bench: &Bench) -> Result<Self> {
        let arguments = ["lock", "contention", "-abq", "--output", "/dev/null"];
        Self::start(Command::new(&bench.perf).args(arguments).args(WAITER))
    }

    pub fn bpftrace() -> Result<Self> {
        // It needs tracefs, which is mounted for it alone.
        let script = r#"[ -d /sys/kernel/tracing/events ] || mount -t tracefs none /sys/kernel/tracing
            [ -d /sys/kernel/debug/tracing/events ] || mount -t debugfs none /sys/kernel/debug
            exec bpftrace -q -e "$0""#;
        let mut command = Command::new("unshare");
        command.args(["--mount", "sh", "-c", script, include_str!("../futex.bt")]);
        let mut profiler = Self::start(&mut command)?;
        profiler.needs_signal = true;
        // It attaches its other probes just after the one that says "ready".
        std::thread::sleep(std::time::Duration::from_millis(300));
        Ok(profiler)
    }

    fn start(command: &mut Command) -> Result<Self> {
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut profiler =
            Self { child: child.with_context(|| format!("cannot run {command:?}"))?, needs_signal: false };
        let mut line = String::new();
        BufReader::new(profiler.child.stdout.as_mut().context("no pipe")?).read_line(&mut line)?;
        ensure!(line.trim() == "ready", "{command:?} did not start");
        Ok(profiler)
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        if self.needs_signal {
            let _ = kill(Pid::from_raw(self.pid() as i32), Signal::SIGKILL);
        }
        let _ = self.child.wait();
    }
}
