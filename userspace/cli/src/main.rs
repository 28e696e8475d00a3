//! The `lockscope` binary: arguments and wiring.

mod choice;
mod commands;
mod exit;
mod live;
mod output;
mod replay;
mod reporting;
mod target;
mod time;
mod trials;

use clap::{CommandFactory, Parser, Subcommand};
use commands::{arc, check, demo, diff, doctor, generate, record, report, serve, stat, top, tune};
use std::process::ExitCode;

/// Names the contended lock, who holds it and why, in kernel and user code.
#[derive(Parser)]
#[command(name = "lockscope", version, arg_required_else_help = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Args),
    Top(top::Args),
    Stat(stat::Args),
    Record(record::Args),
    Report(report::Args),
    Diff(diff::Args),
    Tune(tune::Args),
    Check(check::Args),
    Serve(serve::Args),
    Arc(arc::Args),
    Doctor(doctor::Args),
    Generate(generate::Args),
}

fn main() -> ExitCode {
    let failure = exit::own_failure_status(std::env::args_os().nth(1).as_deref());
    match Cli::try_parse() {
        Ok(cli) => exit::status_of(|| run(cli.command), failure),
        Err(usage) => exit::report_usage(&usage, failure),
    }
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Demo(args) => demo::run(args),
        Command::Top(args) => top::run(args),
        Command::Stat(args) => stat::run(args),
        Command::Record(args) => record::run(args),
        Command::Report(args) => report::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Tune(args) => tune::run(args),
        Command::Check(args) => check::run(args),
        Command::Serve(args) => serve::run(args),
        Command::Arc(args) => arc::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Generate(args) => generate::run(args, Cli::command()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_argument_definitions_are_consistent() {
        Cli::command().debug_assert();
    }
}
