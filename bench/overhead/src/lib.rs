//! What tracing costs, beside perf and bpftrace. docs/performance.md has the method and the figures.

mod accounts;
mod cache;
mod flight;
mod idle_header;
mod kernel;
mod loads;
mod profilers;
mod runtimes;
mod server;
mod servers;
mod speeds;
mod traps;
mod verdict;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Case {
    Postgresql,
    Mariadb,
    Memcached,
    Nbdkit,
    Nats,
    H2,
    Storms,
    Runtimes,
    KernelWaits,
    Header,
    Cache,
    Flight,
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
    /// Of the traces that give a server's cost and its locks
    #[arg(long, default_value_t = 30)]
    seconds: u32,
    /// Leave out the servers' rounds, which take most of the time
    #[arg(long)]
    without_throughput: bool,
    /// All by default
    cases: Vec<Case>,
}

pub fn run() -> Result<()> {
    let bench = Bench::parse();
    let traps = traps::Traps::measure()?;
    println!("{traps}");
    for case in if bench.cases.is_empty() { Case::value_variants() } else { &bench.cases } {
        let stolen = accounts::MachineTime::now()?;
        match case {
            Case::Storms => loads::storms(&bench, &traps),
            Case::Runtimes => runtimes::compare(&bench, &traps),
            Case::KernelWaits => kernel::waits(&bench),
            Case::Header => idle_header::compare(&bench),
            Case::Cache => cache::compare(&bench, &traps),
            Case::Flight => flight::compare(&bench, &traps),
            server => servers::measure(&bench, &traps, &format!("{server:?}").to_lowercase()),
        }?;
        println!("  the host took {:.1}% of the CPU time", 100.0 * stolen.stolen_share_since()?);
    }
    Ok(())
}
