//! What tracing costs a running program in Go, Java or Python that does nothing but wait for a lock.

use crate::Bench;
use crate::loads::{self, Background, STORM_SECONDS};
use crate::traps::Traps;
use anyhow::{Context, Result};
use serde_json::Value;
use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

/// `command` starts a program of `workloads/known/runtimes`, which runs its load for a second at each line that it reads.
fn storm(bench: &Bench, traps: &Traps, language: &str, command: &[&str]) -> Result<()> {
    let mut start = Command::new(command[0]);
    start.args(&command[1..]).arg("storm").stdin(Stdio::piped()).stdout(Stdio::piped());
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
    loads::account(bench, traps, &format!("A storm in {language}"), program.0.id(), load)
}

pub fn storms(bench: &Bench, traps: &Traps) -> Result<()> {
    let program = |name| bench.programs.join(name).display().to_string();
    storm(bench, traps, "Go", &[&program("shop")])?;
    storm(bench, traps, "Java", &["java", "-jar", &program("shop.jar")])?;
    storm(bench, traps, "Python", &["/usr/bin/python3", &program("shop.py")])
}
