//! What tracing costs, beside perf and bpftrace. docs/performance.md has the method and the figures.

mod accounts;
mod cache;
mod idle_header;
mod kernel;
mod loads;
mod profilers;
mod runtimes;
mod speeds;
mod traps;
mod verdict;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use lockscope_arc::experiment::Options;
use std::path::PathBuf;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Case {
    KernelWaits,
    Header,
    Uncontended,
    Calls,
    Switches,
    Nbdkit,
    Dbench,
    MutexStorm,
    Go,
    Java,
    Python,
    Cache,
    CacheSpin,
    CacheCrowded,
}

#[derive(Parser)]
struct Bench {
    #[arg(long)]
    lockscope: PathBuf,
    #[arg(long)]
    perf: PathBuf,
    /// The folder with the programs that `make bench-programs` builds
    #[arg(long)]
    programs: PathBuf,
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u32).range(2..))]
    rounds: u32,
    /// All by default
    cases: Vec<Case>,
}

pub fn run() -> Result<()> {
    let bench = Bench::parse();
    let traps = traps::Traps::measure()?;
    println!("{traps}");
    let program = |name| bench.programs.join(name).display().to_string();
    for case in if bench.cases.is_empty() { Case::value_variants() } else { &bench.cases } {
        let stolen = accounts::MachineTime::now()?;
        match case {
            Case::KernelWaits => kernel::waits(&bench),
            Case::Header => idle_header::compare(&bench),
            Case::Uncontended => loads::uncontended(&bench, &traps),
            Case::Calls => loads::calls(&bench, &traps),
            Case::Switches => loads::switches(&bench, &traps),
            Case::Nbdkit => loads::nbdkit(&bench, &traps),
            Case::Dbench => loads::dbench(&bench, &traps),
            Case::MutexStorm => loads::mutex_storm(&bench, &traps),
            Case::Go => runtimes::measure(&bench, &traps, "Go", &[&program("shop")]),
            Case::Java => runtimes::measure(&bench, &traps, "Java", &["java", "-jar", &program("shop.jar")]),
            Case::Python => {
                runtimes::measure(&bench, &traps, "Python", &["/usr/bin/python3", &program("shop.py")])
            }
            Case::Cache => cache::compare(&bench, &traps, &Options { threads: Some(2), spin: false }),
            Case::CacheSpin => cache::compare(&bench, &traps, &Options { threads: Some(2), spin: true }),
            Case::CacheCrowded => cache::compare(&bench, &traps, &Options { threads: Some(32), spin: false }),
        }?;
        println!("  the host took {:.1}% of the CPU time", 100.0 * stolen.stolen_share_since()?);
    }
    Ok(())
}
