//! The reference cache: what 32 sublists gain over one, and what tracing its waits and holds costs.
//!
//! Throughput differs by 5% between two processes, and drifts by 20% within seconds. So the cache runs in
//! this process, and a profiler comes and goes. That is still noisy, so the cost is also taken in two parts:
//! the probe header's, by switching its semaphore in turns of milliseconds, and the rest, from the accounts.

use crate::accounts::Account;
use crate::profilers::Profiler;
use crate::traps::Traps;
use crate::{Bench, speeds, verdict};
use anyhow::{Result, ensure};
use lockscope_arc::experiment::{self, Load, Options};
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

/// Traced turns are the longer ones, because the header's budget of samples runs by the wall clock.
const TRACED_TURN: Duration = Duration::from_millis(40);
const UNTRACED_TURN: Duration = Duration::from_millis(10);
const TURNS: u32 = 20;
const WHOLE_TURN: Duration = Duration::from_millis(150);
const READING_SYMBOLS: Duration = Duration::from_millis(150);
const SETTLING: Duration = Duration::from_millis(20);
/// The limit for the default job, and the aim for all.
const TARGETS: [f64; 2] = [0.05, 0.02];
/// The experiment's variants are the powers of two.
const SUBLISTS: [(usize, &str); 2] = [(0, "1 sublist"), (5, "32 sublists")];

// SAFETY: the header defines it as two aligned bytes, which the cache reads atomically.
unsafe extern "C" {
    safe static lockscope_semaphore: AtomicU16;
}

#[derive(Default)]
struct Rate {
    ops: u64,
    ns: u64,
}

impl Rate {
    fn add_turn(&mut self, load: &mut dyn Load, length: Duration) -> Result<()> {
        let before = load.counters()?;
        std::thread::sleep(length);
        let after = load.counters()?;
        self.ops += after.ops - before.ops;
        self.ns += after.elapsed_ns - before.elapsed_ns;
        Ok(())
    }

    fn of_turn(load: &mut dyn Load, length: Duration) -> Result<f64> {
        let mut rate = Self::default();
        rate.add_turn(load, length).map(|()| rate.value())
    }

    fn value(&self) -> f64 {
        self.ops as f64 / self.ns as f64
    }
}

/// The rates in the short turns, with the header off, and in the long ones, with it as the tracer left it.
fn take_turns(load: &mut dyn Load) -> Result<(f64, f64)> {
    let [mut off, mut on] = <[Rate; 2]>::default();
    for _ in 0..TURNS {
        on.add_turn(load, TRACED_TURN)?;
        let tracers = lockscope_semaphore.swap(0, Ordering::Relaxed);
        let measured = off.add_turn(load, UNTRACED_TURN);
        lockscope_semaphore.store(tracers, Ordering::Relaxed);
        measured?;
    }
    Ok((off.value(), on.value()))
}

fn compare_sublists(bench: &Bench, load: &mut dyn Load, threads: usize) -> Result<()> {
    let mut rates: [Vec<f64>; 2] = Default::default();
    for _ in 0..2 * bench.rounds {
        for ((variant, _), rates) in SUBLISTS.iter().zip(&mut rates) {
            load.switch(*variant)?;
            std::thread::sleep(SETTLING);
            rates.push(Rate::of_turn(load, WHOLE_TURN)?);
        }
    }
    verdict::ratio(
        "throughput, 32 sublists / 1",
        &rates[0],
        &rates[1],
        (threads == 2).then_some(1.5..=f64::INFINITY),
    )
}

fn attach(bench: &Bench) -> Result<Profiler> {
    let profiler =
        Profiler::lockscope(bench, &["-A".into(), "--pid".into(), std::process::id().to_string()])?;
    ensure!(
        lockscope_semaphore.load(Ordering::Relaxed) > 0,
        "lockscope has not attached to the probe header"
    );
    Ok(profiler)
}

/// The untraced turns before and after each traced one are each other's control.
fn compare_traced(bench: &Bench, load: &mut dyn Load, label: &str) -> Result<()> {
    let mut rates: [Vec<f64>; 3] = Default::default();
    for _ in 0..4 * bench.rounds {
        for (arm, rates) in rates.iter_mut().enumerate() {
            let profiler = (arm == 1).then(|| attach(bench)).transpose()?;
            std::thread::sleep(if profiler.is_some() { READING_SYMBOLS } else { SETTLING });
            rates.push(Rate::of_turn(load, WHOLE_TURN)?);
        }
    }
    let [before, traced, after] = &rates;
    verdict::ratio(&format!("{label}: untraced / untraced"), before, after, None)?;
    let what = format!("{label}: traced / untraced");
    speeds::ratios(&what, [before, after], traced, &TARGETS.map(verdict::within))
}

fn split_cost(bench: &Bench, traps: &Traps, load: &mut dyn Load, label: &str) -> Result<()> {
    let profiler = attach(bench)?;
    // Symbols are read and the samplers settle, once.
    take_turns(load)?;
    let (off, on) = (0..bench.rounds).map(|_| take_turns(load)).collect::<Result<(Vec<_>, Vec<_>)>>()?;
    let mut account = Account::of(profiler.pid(), || Rate::of_turn(load, 10 * WHOLE_TURN))?;
    let profile = account.profile();
    account.programs.retain(|name, _| !name.starts_with("on_header"));
    let rest = traps.share_of(&account);
    speeds::ratios(&format!("{label}: header on / off"), [&off, &off], &on, &[])?;
    println!("    all else takes {:.1}% of the CPU time; {profile}", 100.0 * rest);
    Ok(())
}

fn set_urgent(urgent: bool) {
    let (policy, sched_priority) = if urgent { (libc::SCHED_FIFO, 1) } else { (libc::SCHED_OTHER, 0) };
    let priority = libc::sched_param { sched_priority };
    // SAFETY: the parameters outlive the call.
    unsafe { libc::sched_setscheduler(0, policy | libc::SCHED_RESET_ON_FORK, &priority) };
}

pub fn compare(bench: &Bench, traps: &Traps) -> Result<()> {
    let options = Options { threads: Some(2), spin: false };
    let threads = options.threads();
    println!("The reference cache with {threads} threads, under `stat -A`");
    let mut load = experiment::find("multilist")?.start(&options)?;
    // Turns must end on time while the cache keeps every CPU busy.
    set_urgent(true);
    compare_sublists(bench, &mut *load, threads)?;
    for (variant, label) in SUBLISTS {
        load.switch(variant)?;
        compare_traced(bench, &mut *load, label)?;
        split_cost(bench, traps, &mut *load, label)?;
    }
    set_urgent(false);
    Ok(())
}
