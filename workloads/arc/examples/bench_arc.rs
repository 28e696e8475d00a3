//! What 32 sublists gain over one, and what tracing costs. Usage: `bench_arc LOCKSCOPE [ROUNDS [RUN_FLAGS…]]`.
//!
//! Each round runs every arm once, in a new order. A second untraced arm shows what noise alone gives.

use anyhow::{Context, Result, ensure};
use lockscope_analysis::trials::{Schedule, median, paired_ratio};
use std::process::{Command, ExitCode, Stdio};

const SUBLISTS: [&str; 2] = ["1", "32"];
const MODES: [&str; 3] = ["untraced", "control", "traced"];

fn throughput(lockscope: &str, sublists: &str, traced: bool, flags: &[String]) -> Result<f64> {
    let mut command = Command::new(lockscope);
    if traced {
        command.args(["stat", "-A", "-o", "/dev/null", "--", lockscope]);
    }
    command.args(["arc", "run", "--runtime", "1s", "--format", "json", "--sublists", sublists]).args(flags);
    let output =
        command.stderr(Stdio::inherit()).output().with_context(|| format!("cannot run {lockscope}"))?;
    ensure!(output.status.success(), "{command:?} failed");
    serde_json::from_slice::<serde_json::Value>(&output.stdout)?["ops_per_s"]
        .as_f64()
        .context("no throughput")
}

/// Prints a ratio, and says whether its interval leaves room for the target.
fn compare(
    what: &str,
    baseline: &[f64],
    candidate: &[f64],
    target: std::ops::RangeInclusive<f64>,
) -> Result<bool> {
    let ratio = paired_ratio(baseline, candidate).context("give at least 2 rounds")?;
    let possible = ratio.high >= *target.start() && ratio.low <= *target.end();
    let verdict = match (target.contains(&ratio.low) && target.contains(&ratio.high), possible) {
        (true, _) => "met",
        (_, true) => "undecided",
        _ => "missed",
    };
    println!(
        "{what:<32} {:.3} ({:.3} to {:.3})  target {target:?}: {verdict}",
        ratio.ratio, ratio.low, ratio.high
    );
    Ok(possible)
}

fn main() -> Result<ExitCode> {
    let mut arguments = std::env::args().skip(1);
    let lockscope = arguments.next().context("give the path of lockscope")?;
    let rounds = arguments.next().map_or(Ok(30), |rounds| rounds.parse())?;
    let flags: Vec<_> = arguments.collect();
    let mut samples: [[Vec<f64>; MODES.len()]; SUBLISTS.len()] = Default::default();
    for (round, arm) in Schedule::random(SUBLISTS.len() * MODES.len()).trials(rounds) {
        let (count, mode) = (arm / MODES.len(), arm % MODES.len());
        let rate = throughput(&lockscope, SUBLISTS[count], MODES[mode] == "traced", &flags)?;
        eprintln!("round {round}: {} sublists, {}: {rate:.0} ops/s", SUBLISTS[count], MODES[mode]);
        samples[count][mode].push(rate);
    }
    println!("Ratios of throughput with 95% intervals, from {rounds} rounds");
    let mut passed = compare("32 sublists / 1", &samples[0][0], &samples[1][0], 1.5..=f64::INFINITY)?;
    for (sublists, [untraced, control, traced]) in SUBLISTS.iter().zip(&samples) {
        println!(
            "--sublists {sublists}: {:.2} M ops/s untraced",
            median(untraced).context("no rounds")? / 1e6
        );
        passed &= compare("  traced / untraced", untraced, traced, 0.95..=1.05)?;
        compare("  control / untraced", untraced, control, 0.95..=1.05)?;
    }
    Ok(ExitCode::from(u8::from(!passed)))
}
