//! What tracing costs programs that do nothing but lock, switch or fork, by the kernel's accounts.

use crate::accounts::Account;
use crate::profilers::Profiler;
use crate::traps::Traps;
use crate::{Bench, verdict};
use anyhow::{Context, Result, ensure};
use regex::Regex;
use std::process::{Child, Command, Stdio};

const LOOP_RATE: &str = r#""ops_per_s": (\d+)"#;
pub const STORM_SECONDS: u32 = 4;
const LIMIT_PERCENT: f64 = 3.0;

pub fn output_of(load: &mut Command) -> Result<String> {
    let output = load.output().with_context(|| format!("cannot run {load:?}"))?;
    ensure!(output.status.success(), "{load:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

pub fn rate_of(load: &mut Command, pattern: &str) -> Result<f64> {
    let text = output_of(load)?;
    Ok(Regex::new(pattern)?.captures(&text).with_context(|| format!("{load:?} gave no rate"))?[1].parse()?)
}

pub struct Background(pub Child);

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Traces process `target` and its descendants, from the start of a trace, while `load` runs.
pub fn account(
    bench: &Bench,
    traps: &Traps,
    title: &str,
    target: u32,
    load: impl Fn() -> Result<f64>,
) -> Result<()> {
    let [mut measured, mut own, mut floors] = <[Vec<f64>; 3]>::default();
    let mut profile = String::new();
    for _ in 0..bench.rounds {
        let target = ["--pid".into(), target.to_string()];
        let (account, report) = Profiler::report(bench, &target, |pid| Account::of(pid, &load))?;
        measured.push(100.0 * traps.share_of_machine(&account));
        own.push(100.0 * report["overhead"]["share"].as_f64().context("no overhead")?);
        floors.push(100.0 * traps.floor_of(&account));
        profile = account.profile();
    }
    println!("{title}");
    verdict::median("lockscope, % of the machine", &measured, Some(LIMIT_PERCENT))?;
    verdict::median("  by its own count", &own, None)?;
    verdict::median("  the traps alone", &floors, None)?;
    println!("    {profile}");
    Ok(())
}

pub fn storms(bench: &Bench, traps: &Traps) -> Result<()> {
    let bystander = Background(Command::new("cat").stdin(Stdio::piped()).spawn()?);
    let own = std::process::id();
    for (title, name, target) in [
        ("An uncontended lock", "uncontended", own),
        ("Four threads on one mutex", "storm", own),
        ("Many locks that are busy only together", "crowd", own),
        ("Processes that end at once", "forks", own),
        ("Context switches outside the target", "switches", bystander.0.id()),
    ] {
        let (program, milliseconds) = (bench.programs.join("loops"), (STORM_SECONDS * 1000).to_string());
        account(bench, traps, title, target, || {
            rate_of(Command::new(&program).args([name, &milliseconds]), LOOP_RATE)
        })?;
    }
    Ok(())
}
