//! lockscope beside `perf lock contention`.

use crate::accounts::Account;
use crate::loads::rate_of;
use crate::profilers::Profiler;
use crate::{Bench, verdict};
use anyhow::Result;
use std::process::Command;

#[derive(Default)]
struct PerWait {
    all_us: Vec<f64>,
    held_us: Vec<f64>,
    profile: String,
}

impl PerWait {
    /// The program that ends a wait runs once for each, with the lock held.
    fn add(&mut self, bench: &Bench, profiler: &Profiler, last_program: &str) -> Result<()> {
        let mut storm = Command::new(bench.programs.join("mmap_storm"));
        let account =
            Account::of(profiler.pid(), || rate_of(storm.args(["2", "2000"]), r#""rounds": (\d+)"#))?;
        let ends = account.program(last_program)?;
        self.all_us.push(account.bpf_ns() / ends.count / 1e3);
        self.held_us.push(ends.ns / ends.count / 1e3);
        self.profile = account.profile();
        Ok(())
    }
}

pub fn waits(bench: &Bench) -> Result<()> {
    println!("BPF time for each kernel lock wait in an mmap storm, in µs");
    let [mut own, mut peer] = <[PerWait; 2]>::default();
    for _ in 0..bench.rounds {
        own.add(bench, &Profiler::lockscope(bench, &["-a".into()])?, "on_wait_end")?;
        peer.add(bench, &Profiler::perf(bench)?, "contention_end")?;
    }
    for (name, tool) in [("lockscope", &own), ("perf", &peer)] {
        verdict::median(&format!("{name}, all programs"), &tool.all_us, None)?;
        verdict::median(&format!("{name}, with the lock held"), &tool.held_us, None)?;
        println!("    {}", tool.profile);
    }
    verdict::ratio("lockscope / perf, all programs", &peer.all_us, &own.all_us, Some(0.0..=0.5))?;
    verdict::ratio("lockscope / perf, with the lock held", &peer.held_us, &own.held_us, Some(0.0..=1.0))
}
