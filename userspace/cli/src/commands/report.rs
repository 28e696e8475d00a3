//! `lockscope report`.

use crate::output;
use crate::replay::ReplayArgs;
use crate::reporting::{self, Reporter, ReportingArgs};
use anyhow::Result;
use lockscope_model::report::Report;
use lockscope_runner::files::{Destination, Inputs};
use lockscope_views::data;
use std::path::PathBuf;
use std::process::ExitCode;

const EXAMPLES: &str = "Examples:
  lockscope report run.lsr -kP -D 10          the ten most costly callers of each kind of lock
  lockscope report run.lsr --interval 1m      find when it went wrong
  lockscope report run.lsr --from 12m --to 14m -o incident.html
  lockscope report run.lsr --by holder -o holders.svg";

/// Print a recording in any format; it needs no privilege and none of the profiled programs
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, disable_help_flag = true)]
pub struct Args {
    /// A file from `lockscope record`, or - for standard input
    #[arg(value_name = "FILE", required_unless_present_any = ["histograms", "json_schema"])]
    file: Option<PathBuf>,
    /// Print the JSON Schema of --format json, and nothing else
    #[arg(long, exclusive = true)]
    json_schema: bool,
    #[arg(short = 'n', hide = true)]
    capacity: Option<u32>,
    #[command(flatten)]
    replay: ReplayArgs,
    #[command(flatten)]
    reporting: ReportingArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    if args.json_schema {
        let mut schema = Vec::new();
        data::write_json(&data::schema_of::<Report>(), &mut schema)?;
        Destination::open("-".as_ref())?.write(&schema)?;
        return Ok(ExitCode::SUCCESS);
    }
    let Some(file) = &args.file else { return reporting::print_help::<Args>("lockscope report") };
    if args.capacity.is_some() {
        output::notice(
            "-n has no effect here: it sizes the kernel's tables, so give it to `record` or `stat`",
        );
    }
    let mut reporter = Reporter::open(&args.reporting, Inputs::default().files([file]))?
        .of_recording(file, args.replay.flags());
    let replayed =
        args.replay.replay(reporter.purpose(), file, |snapshot, info| reporter.add(snapshot, info))?;
    reporter.finish(&replayed.info, replayed.blind_spots())?;
    Ok(ExitCode::SUCCESS)
}
