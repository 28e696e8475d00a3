//! What 32 sublists gain over one, and what tracing costs.
//!
//! Throughput drifts by tens of percent from one second to the next on a shared machine. So the arms of a
//! round run at once and take turns of 50 ms, the others stopped; a traced arm's profiler stops with it.

use crate::{Bench, verdict};
use anyhow::{Context, Result, ensure};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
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
fn start(arm: &Arm, lockscope: &Path, threads: u32) -> Result<Child> {
    let mut command = Command::new(lockscope);
    if arm.traced {
        command.args(["stat", "-A", "-o", "/dev/null", "--"]).arg(lockscope);
    }
    let runtime = format!("{}ms", (TURN * CYCLES * ARMS.len() as u32).as_millis());
    command.args(["arc", "run", "--runtime", &runtime, "--format", "json", "--sublists", arm.sublists]);
    let child =
        command.args(["--threads", &threads.to_string()]).process_group(0).stdout(Stdio::piped()).spawn()?;
    signal(&child, libc::SIGSTOP);
    Ok(child)
}

/// The operations that each arm completes.
fn round(copies: &[impl AsRef<Path>], threads: u32) -> Result<Vec<f64>> {
    let arms = ARMS.iter().zip(copies).map(|(arm, copy)| start(arm, copy.as_ref(), threads));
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

fn set_urgent(urgent: bool) {
    let (policy, sched_priority) = if urgent { (libc::SCHED_FIFO, 1) } else { (libc::SCHED_OTHER, 0) };
    // SAFETY: the parameters outlive the call.
    unsafe {
        libc::sched_setscheduler(0, policy | libc::SCHED_RESET_ON_FORK, &libc::sched_param { sched_priority })
    };
}

pub fn compare(bench: &Bench, threads: u32) -> Result<()> {
    println!("The reference cache with {threads} threads, under `stat -A`");
    let folder = tempfile::tempdir()?;
    let copies: Vec<_> = (0..ARMS.len()).map(|arm| folder.path().join(format!("lockscope-{arm}"))).collect();
    for copy in &copies {
        std::fs::copy(&bench.lockscope, copy).context("cannot copy lockscope")?;
    }
    // Turns must end on time while the arms keep every CPU busy; the arms themselves must not inherit this.
    set_urgent(true);
    let mut samples: [Vec<f64>; ARMS.len()] = Default::default();
    for _ in 0..bench.rounds {
        samples.iter_mut().zip(round(&copies, threads)?).for_each(|(arm, operations)| arm.push(operations));
    }
    set_urgent(false);
    let [one, one_traced, many, many_traced] = &samples;
    verdict::ratio("throughput, 32 sublists / 1", one, many, (threads == 2).then_some(1.5..=f64::INFINITY))?;
    verdict::ratio("traced / untraced, 1 sublist", one, one_traced, Some(verdict::within(0.02)))?;
    verdict::ratio("traced / untraced, 32 sublists", many, many_traced, Some(verdict::within(0.02)))
}
