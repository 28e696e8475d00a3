//! What tracing costs a running program in Go, Java or Python.

use crate::Bench;
use crate::loads::{Background, Load};
use crate::profilers::Profiler;
use crate::traps::Traps;
use anyhow::{Context, Result};
use serde_json::Value;
use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

/// With its limit. A storm has none, and is held to that of a busy program.
const SCENES: [(&str, f64); 3] = [("uncontended", 1.0), ("paced", 3.0), ("storm", 3.0)];

/// Of all the user locks, during one run of a second.
fn count_waits(bench: &Bench, target: u32, run: &dyn Fn() -> Result<f64>) -> Result<u64> {
    let report = tempfile::NamedTempFile::new()?;
    let profiler = Profiler::lockscope_into(bench, &["--pid".into(), target.to_string()], report.path())?;
    run()?;
    drop(profiler);
    let report: Value = serde_json::from_slice(&std::fs::read(report.path())?)?;
    let locks = report["locks"].as_array().context("no locks")?.iter().filter(|lock| lock["space"] == "user");
    Ok(locks.filter_map(|lock| lock["wait"]["count"].as_u64()).sum())
}

/// `command` starts a program of `workloads/known/runtimes`, which runs its load for each line that it reads.
pub fn measure(bench: &Bench, traps: &Traps, language: &str, command: &[&str]) -> Result<()> {
    for (scene, limit_percent) in SCENES {
        let mut start = Command::new(command[0]);
        start.args(&command[1..]).arg(scene).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut program = Background(start.spawn().with_context(|| format!("cannot run {start:?}"))?);
        let input = program.0.stdin.take().context("no pipe")?;
        let output =
            RefCell::new(BufReader::new(program.0.stdout.take().context("no pipe")?).lines().skip(1));
        let run = || {
            writeln!(&input)?;
            let figures: Value = serde_json::from_str(&output.borrow_mut().next().context("it has ended")??)?;
            figures["operations"].as_f64().context("it gave no rate")
        };
        // A JVM compiles during its first runs.
        (0..3).try_for_each(|_| run().map(drop))?;
        let target = program.0.id();
        let title = format!("{language}, {scene}: {} waits a second", count_waits(bench, target, &run)?);
        Load { target, warms_up: true, ..Load::new(&title, limit_percent, &run) }.measure(bench, traps)?;
    }
    Ok(())
}
