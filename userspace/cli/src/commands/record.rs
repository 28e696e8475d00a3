//! `lockscope record`.

mod flight;

use crate::exit;
use crate::output;
use crate::target::TargetArgs;
use crate::time::parse_interval;
use anyhow::{Result, bail};
use flight::FlightArgs;
use lockscope_runner::files::{Destination, Inputs, is_closed_pipe};
use lockscope_runner::recorder::Recorder;
use lockscope_runner::{Session, TraceOptions};
use lockscope_views::units;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

const EXAMPLES: &str = "Examples:
  lockscope record -o before.lsr -- ./server --selftest
  lockscope record -o night.lsr -a --duration 8h --interval 10s
  lockscope report night.lsr --from 2h --to 3h
  lockscope record --keep 10m --trigger 100ms --pid 1234    stay on, and save each stall";

/// Save a trace to a file, for `report`, `diff` and `top` to read later or elsewhere
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The recording. An existing file stays until there is a snapshot to put in its place.
    /// For the flight recorder, the directory of its saves [default: lockscope-saves]
    #[arg(short, long, value_name = "FILE", required_unless_present = "flight")]
    output: Option<PathBuf>,
    /// The time between snapshots
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = parse_interval)]
    interval: Duration,
    /// Also time every hold of kernel locks, which costs on each acquisition
    #[arg(short = 'H', short_alias = 'A', long)]
    holds: bool,
    /// Keep up to N rows in the kernel between snapshots
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    capacity: Option<u32>,
    #[command(flatten)]
    flight: FlightArgs,
    #[command(flatten)]
    target: TargetArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut target = args.target.target()?;
    let Args { holds: exact_holds, capacity, flight: FlightArgs { trigger, .. }, .. } = args;
    if args.target.scope.long_wait.zip(trigger).is_some_and(|(long_wait, trigger)| long_wait > trigger) {
        bail!("--long-wait must be no longer than --trigger, or a save would lack its stall");
    }
    let options = TraceOptions { exact_holds, capacity, trigger, ..args.target.scope.options() };
    let Some(file) = args.output.as_ref().filter(|_| !args.flight.is_wanted()) else {
        return args.flight.run(args.output.as_deref(), args.interval, target, &options);
    };
    let destination = Destination::open(file)?;
    Inputs::default().command(&args.target.command).keep_from(&destination)?;
    if destination.is_terminal() {
        bail!("a recording is binary; give -o a file or a pipe");
    }
    if let Some(command) = target.command.as_mut().filter(|_| destination.is_stdout()) {
        command.stdout(std::io::stderr());
    }
    let name = destination.to_string();
    let mut session = Session::start(target, &options)?;
    let mut recorder = Recorder::new(destination, session.info())?;
    if let Err(error) = session.every(args.interval, |snapshot| recorder.save(snapshot)) {
        let saved = units::duration(recorder.saved_ns);
        let_command_finish(&mut session, args.interval, &error)?;
        return Err(error.context(format!("the recording stops after {saved}")));
    }
    let finished = session.finish()?;
    recorder.save(&finished.snapshot)?;
    let saved = units::duration(recorder.saved_ns);
    recorder.finish()?;
    output::notice(&format!("recorded {saved} to {name}"));
    Ok(exit::passed_on(finished.status))
}

/// A full disk, or any other fault of the recording, is no reason to end the user's command.
fn let_command_finish(session: &mut Session, interval: Duration, fault: &anyhow::Error) -> Result<()> {
    if session.child().is_none() || is_closed_pipe(fault) {
        return Ok(());
    }
    output::notice(&format!("{fault:#}; recording has stopped, and the command goes on"));
    session.every(interval, |_| Ok(()))
}
