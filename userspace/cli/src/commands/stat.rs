//! `lockscope stat`.

use crate::exit;
use crate::reporting::{self, Reporter, ReportingArgs};
use crate::target::TargetArgs;
use anyhow::Result;
use lockscope_analysis::select::Place;
use lockscope_runner::files::Inputs;
use lockscope_runner::{Session, TraceOptions};
use std::process::ExitCode;
use std::time::Duration;

/// Merging as the trace goes keeps the memory of a long one bounded.
const MERGE_INTERVAL: Duration = Duration::from_secs(5);
const TIMELINE_INTERVAL: Duration = Duration::from_millis(500);

const EXAMPLES: &str = "Examples:
  lockscope stat -- make -j8                  the locks of a command and its children
  lockscope stat -A -kP --pid 1234 --duration 10s
                                              waits and holds by function, the most costly first
  lockscope stat -s 8 -l mmap_lock -a -- sleep 5
                                              histograms and stacks for one lock
  lockscope stat --interval 1s -a             a line a second
  lockscope stat --emit html=locks.html -- ./server --selftest";

/// Trace a command, a process or the machine, and print its lock contention
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, disable_help_flag = true)]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// Keep up to N rows in the kernel between snapshots
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    capacity: Option<u32>,
    #[command(flatten)]
    reporting: ReportingArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut reporter = Reporter::open(&args.reporting, Inputs::default().command(&args.target.command))?;
    let mut target = match args.target.target() {
        Err(_) if args.reporting.tables.histograms => return reporting::print_help::<Args>("lockscope stat"),
        target => target?,
    };
    target.command.iter_mut().for_each(|command| reporter.keep_stdout_clean(command));
    let names = |places: &[Place]| places.iter().map(|place| place.name.clone()).collect();
    let options = TraceOptions {
        exact_holds: reporter.shows_holds(),
        hold_locks: names(&args.reporting.filters.locks),
        hold_callers: names(&args.reporting.filters.callers),
        capacity: args.capacity,
        ..args.target.scope.options()
    };
    let default_interval = if reporter.draws_timeline() { TIMELINE_INTERVAL } else { MERGE_INTERVAL };
    let interval = args.reporting.interval.unwrap_or(default_interval);

    let mut session = Session::start(target, &options)?;
    let info = session.info().clone();
    session.every(interval, |snapshot| reporter.add(snapshot, &info))?;
    let finished = session.finish()?;
    reporter.add(&finished.snapshot, &info)?;
    reporter.finish(&info, Vec::new())?;
    Ok(exit::passed_on(finished.status))
}
