//! What 32 sublists gain over one, and what tracing costs. Usage: `bench_arc LOCKSCOPE [ROUNDS [RUN_FLAGS…]]`.
//!
//! Throughput drifts by tens of percent from one second to the next on a shared machine. So the arms of a
//! round run at once and take turns of 50 ms, the others stopped; a traced arm's profiler stops with it.

use anyhow::{Context, Result, ensure};
use lockscope_analysis::trials::paired_ratio;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

const TURN: Duration = Duration::from_millis(50);
/// Whole cycles of turns, so that each arm gets the same time wherever its run begins.
const CYCLES: u32 = 22;

struct Arm {
    sublists: &'static str,
    traced: bool,
}

const ARMS: [Arm; 4] = [
    Arm { sublists: "1", traced: false },
    Arm { sublists: "1", traced: true },
    Arm { sublists: "32", traced: false },
    Arm { sublists: "32", traced: true },
];

fn signal(arm: &Child, signal: libc::c_int) {
    // SAFETY: the call takes no pointer, and the group is that of a child which has not been reaped.
    unsafe { libc::killpg(arm.id() as libc::pid_t, signal) };
}

/// A probe is set in a file, so each arm runs a copy of its own.
fn start(arm: &Arm, lockscope: &Path, flags: &[String]) -> Result<Child> {
    let mut command = Command::new(lockscope);
    if arm.traced {
        command.args(["stat", "-A", "-o", "/dev/null", "--"]).arg(lockscope);
    }
    let runtime = format!("{}ms", (TURN * CYCLES * ARMS.len() as u32).as_millis());
    command.args(["arc", "run", "--runtime", &runtime, "--format", "json", "--sublists", arm.sublists]);
    let child = command.args(flags).process_group(0).stdout(Stdio::piped()).spawn()?;
    signal(&child, libc::SIGSTOP);
    Ok(child)
}

/// The operations that each arm completes.
fn round(copies: &[impl AsRef<Path>], flags: &[String]) -> Result<Vec<f64>> {
    let arms = ARMS.iter().zip(copies).map(|(arm, copy)| start(arm, copy.as_ref(), flags));
    let arms = arms.collect::<Result<Vec<_>>>()?;
    // The extra cycles cover start-up, which takes turns too.
    let turns = arms.iter().cycle().take(arms.len() * (CYCLES + 8) as usize);
    let began = Instant::now();
    for (turn, arm) in (1..).zip(turns) {
        signal(arm, libc::SIGCONT);
        std::thread::sleep((TURN * turn).saturating_sub(began.elapsed()));
        signal(arm, libc::SIGSTOP);
    }
    arms.iter().for_each(|arm| signal(arm, libc::SIGCONT));
    let operations = arms.into_iter().map(|arm| {
        let output = arm.wait_with_output()?;
        ensure!(output.status.success(), "an arm ended with {}", output.status);
        serde_json::from_slice::<serde_json::Value>(&output.stdout)?["ops"]
            .as_f64()
            .context("no count of operations")
    });
    operations.collect()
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
    let rounds: u32 = arguments.next().map_or(Ok(12), |rounds| rounds.parse())?;
    let flags: Vec<_> = arguments.collect();
    let folder = tempfile::tempdir()?;
    let copies: Vec<_> = (0..ARMS.len()).map(|arm| folder.path().join(format!("lockscope-{arm}"))).collect();
    for copy in &copies {
        std::fs::copy(&lockscope, copy).with_context(|| format!("cannot copy {lockscope}"))?;
    }
    // Turns must end on time while the arms keep every CPU busy; the arms themselves must not inherit this.
    let urgent = libc::sched_param { sched_priority: 1 };
    // SAFETY: the parameters outlive the call.
    unsafe { libc::sched_setscheduler(0, libc::SCHED_FIFO | libc::SCHED_RESET_ON_FORK, &urgent) };

    let mut samples: [Vec<f64>; ARMS.len()] = Default::default();
    for number in 1..=rounds {
        let operations = round(&copies, &flags)?;
        eprintln!("round {number}: {operations:?}");
        samples.iter_mut().zip(operations).for_each(|(arm, operations)| arm.push(operations));
    }
    let [one, one_traced, many, many_traced] = &samples;
    println!("Ratios of throughput with 95% intervals, from {rounds} rounds");
    let verdicts = [
        compare("32 sublists / 1", one, many, 1.5..=f64::INFINITY)?,
        compare("traced / untraced, 1 sublist", one, one_traced, 0.95..=1.05)?,
        compare("traced / untraced, 32 sublists", many, many_traced, 0.95..=1.05)?,
    ];
    Ok(ExitCode::from(u8::from(verdicts.contains(&false))))
}
