//! `lockscope arc experiment`: the child process of `lockscope demo`.

use anyhow::Result;
use lockscope_arc::LockKind;
use lockscope_arc::experiment::{self, Options};
use lockscope_arc::job::limits;

/// Run an experiment's load, under the control of standard input
#[derive(clap::Args)]
pub struct Args {
    name: String,
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..=limits::THREADS))]
    threads: Option<u64>,
    #[arg(long, default_value = "mutex")]
    lock: LockKind,
}

pub fn run(args: Args) -> Result<()> {
    let options =
        Options { threads: args.threads.map(|count| count as usize), spin: args.lock == LockKind::Spin };
    experiment::serve(&*experiment::find(&args.name)?, &options, std::io::stdin().lock(), std::io::stdout())
}
