//! What tracing costs a running program in Go, Java or Python.

use crate::Bench;
use crate::loads::{self, Background, STORM_SECONDS};
use crate::traps::Traps;
use anyhow::{Context, Result};
use serde_json::Value;
use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

/// `command` starts a program of `workloads/known/runtimes`, which runs its load for a second at each line that it reads.
fn measure(bench: &Bench, traps: &Traps, language: &str, command: &[&str], scene: &str) -> Result<()> {
    let mut start = Command::new(command[0]);
    start.args(&command[1..]).arg(scene).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut program = Background(start.spawn().with_context(|| format!("cannot run {start:?}"))?);
    let input = program.0.stdin.take().context("no pipe")?;
    let output = RefCell::new(BufReader::new(program.0.stdout.take().context("no pipe")?).lines().skip(1));
    let one_second = |_| {
        writeln!(&input)?;
        let figures: Value = serde_json::from_str(&output.borrow_mut().next().context("it has ended")??)?;
        figures["operations"].as_f64().context("it gave no rate")
    };
    let load = || (0..STORM_SECONDS).map(one_second).sum();
    // A JVM compiles during its first run.
    load()?;
    loads::account(bench, traps, &format!("{language}, {scene}"), program.0.id(), load)
}

pub fn compare(bench: &Bench, traps: &Traps) -> Result<()> {
    let program = |name| bench.programs.join(name).display().to_string();
    for scene in ["uncontended", "paced", "storm"] {
        measure(bench, traps, "Go", &[&program("shop")], scene)?;
        measure(bench, traps, "Java", &["java", "-jar", &program("shop.jar")], scene)?;
        measure(bench, traps, "Python", &["/usr/bin/python3", &program("shop.py")], scene)?;
    }
    Ok(())
}
