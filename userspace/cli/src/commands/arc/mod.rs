//! `lockscope arc`.

pub mod experiment;
mod figures;
mod metadata;
mod plot;
mod replay;
mod run;
mod serve;
mod settings;
mod stats;

use anyhow::Result;
use std::process::ExitCode;

/// Run the bundled cache, a concurrent ARC whose locks are there to be profiled
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Run(run::Args),
    Replay(replay::Args),
    Serve(serve::Args),
    Metadata(metadata::Args),
    Stats(stats::Args),
    /// Run an experiment's load, under the control of standard input
    #[command(hide = true)]
    Experiment(experiment::LoadArgs),
}

pub fn run(args: Args) -> Result<ExitCode> {
    match args.command {
        Command::Run(args) => run::run(args)?,
        Command::Replay(args) => replay::run(args)?,
        Command::Serve(args) => serve::run(args)?,
        Command::Metadata(args) => metadata::run(args)?,
        Command::Stats(args) => stats::run(args)?,
        Command::Experiment(args) => experiment::run(args)?,
    }
    Ok(ExitCode::SUCCESS)
}
