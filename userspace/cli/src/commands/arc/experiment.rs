//! `lockscope arc experiment`: the child process of `lockscope demo`, which has these flags too.

use anyhow::{Context, Result};
use lockscope_arc::LockKind;
use lockscope_arc::experiment::kernel::KernelMultilist;
use lockscope_arc::experiment::{self, Client, Experiment, Options};
use lockscope_arc::job::limits;
use std::process::Command;

#[derive(clap::Args)]
pub struct LoadArgs {
    /// The experiment
    #[arg(default_value = "multilist")]
    name: String,
    /// Threads of load [default: one for each CPU]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=limits::THREADS))]
    threads: Option<u64>,
    /// The kind of the list locks: mutex or spin
    #[arg(long, value_name = "KIND", default_value = "mutex")]
    lock: LockKind,
    /// Compare sublist counts on the cache's kernel module, which must be loaded; see `make demo-kernel`
    #[arg(long, conflicts_with_all = ["name", "lock"])]
    pub kernel: bool,
}

impl LoadArgs {
    pub fn experiment(&self) -> Result<Box<dyn Experiment>> {
        if self.kernel { Ok(Box::new(KernelMultilist)) } else { experiment::find(&self.name) }
    }

    pub fn options(&self) -> Options {
        Options { threads: self.threads.map(|count| count as usize), spin: self.lock == LockKind::Spin }
    }

    /// The process that runs the load.
    pub fn command(&self) -> Result<Command> {
        let program = std::env::current_exe().context("cannot find the lockscope binary")?;
        Ok(Client::command(&program, if self.kernel { "--kernel" } else { &self.name }, &self.options()))
    }
}

pub fn run(args: LoadArgs) -> Result<()> {
    experiment::serve(&*args.experiment()?, &args.options(), std::io::stdin().lock(), std::io::stdout())
}
