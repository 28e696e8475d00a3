//! From snapshots to outputs, for `stat` and `report` alike.

mod digest;
mod flags;
mod intervals;

pub use digest::{Digest, Digested};
pub use flags::{FilterArgs, JudgementArgs, nanoseconds, parse_interval};

use crate::output::{self, Arguments, ArgumentsFlag, Destination, Format, Inputs, OutputArgs, Outputs};
use crate::replay::Purpose;
use anyhow::{Result, bail};
use flags::TableArgs;
use intervals::Intervals;
use lockscope_analysis::arguments;
use lockscope_analysis::report::Options;
use lockscope_model::report::Report;
use lockscope_model::{BlindSpot, Snapshot, TraceInfo};
use lockscope_views::{Timeline, data, flame, html, lockmeter, lockstat, notes, pprof};
use std::io::Write;
use std::process::Command;
use std::time::Duration;

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReportFormat {
    Lockstat,
    Lockmeter,
    Json,
    Csv,
    Folded,
    Svg,
    #[value(alias = "htm")]
    Html,
    #[value(alias = "pb", alias = "gz")]
    Pprof,
}

impl Format for ReportFormat {
    const DEFAULT: Self = Self::Lockstat;

    fn is_for_machines(self) -> bool {
        !matches!(self, Self::Lockstat | Self::Lockmeter)
    }

    fn is_binary(self) -> bool {
        self == Self::Pprof
    }
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum Side {
    Waiter,
    Holder,
}

#[derive(clap::Args, Clone, Debug)]
pub struct ReportingArgs {
    #[command(flatten)]
    output: OutputArgs<ReportFormat>,
    #[command(flatten)]
    arguments: ArgumentsFlag,
    /// Whose stacks the folded, svg and pprof formats show
    #[arg(long, value_enum, default_value = "waiter", value_name = "SIDE", help_heading = "Output")]
    by: Side,
    /// Print a line for each stretch of this length, like vmstat; with --format json, a report on each line
    #[arg(long, value_name = "TIME", value_parser = parse_interval, help_heading = "Output")]
    pub interval: Option<Duration>,
    #[command(flatten)]
    pub tables: TableArgs,
    #[command(flatten)]
    pub filters: FilterArgs,
    #[command(flatten)]
    judgement: JudgementArgs,
    /// Print help; -h is lockstat's flag for histograms
    #[arg(long, action = clap::ArgAction::Help, help_heading = "Options")]
    help: Option<bool>,
}

/// For a bare `-h`, which was not meant as a request for histograms.
pub fn print_help(subcommand: &str) -> Result<std::process::ExitCode> {
    let mut cli = <crate::Cli as clap::CommandFactory>::command();
    cli.build();
    cli.find_subcommand_mut(subcommand).map(clap::Command::print_help).transpose()?;
    Ok(std::process::ExitCode::SUCCESS)
}

pub struct Reporter {
    outputs: Outputs<ReportFormat>,
    intervals: Option<Intervals>,
    digest: Digest,
    options: Options,
    lockstat: lockstat::Options,
    by: flame::By,
    arguments: ArgumentsFlag,
    machine_reads_stdout: bool,
}

impl Reporter {
    /// Fails before any work is done, if a flag or an output is at fault.
    pub fn open(args: &ReportingArgs, inputs: Inputs) -> Result<Self> {
        let lockstat = args.tables.options()?;
        let options = Options { sort: args.tables.sort(), ..args.judgement.options()? };
        let mut outputs = args.output.open()?;
        outputs.spare_all(&inputs.files(&args.judgement.advice))?;
        let machine_reads_stdout =
            outputs.stdout_format().is_some_and(|format| format.is_for_machines() || lockstat.parsable);
        let selection = args.filters.selection();
        let mut digest = Digest::new(&selection);
        digest.timeline =
            outputs.formats().any(|format| format == ReportFormat::Html).then(Timeline::default);
        let intervals = match args.interval.and_then(|length| Some((length, outputs.take_main()?))) {
            Some((length, (format @ (ReportFormat::Lockstat | ReportFormat::Json), output))) => {
                Some(Intervals::new(output.into(), format, length, selection, args.arguments))
            }
            Some(_) => bail!("--interval prints text or json; add other formats with --emit FORMAT=FILE"),
            None => None,
        };
        let by = match args.by {
            Side::Waiter => flame::By::Waiter,
            Side::Holder => flame::By::Holder,
        };
        Ok(Self {
            outputs,
            intervals,
            digest,
            options,
            lockstat,
            by,
            arguments: args.arguments,
            machine_reads_stdout,
        })
    }

    pub fn shows_holds(&self) -> bool {
        self.lockstat.events.has_holds()
    }

    pub fn draws_timeline(&self) -> bool {
        self.digest.timeline.is_some()
    }

    pub fn purpose(&self) -> Purpose {
        if self.intervals.is_some() { Purpose::EachSnapshot } else { self.digest.purpose() }
    }

    pub fn keep_stdout_clean(&self, command: &mut Command) {
        if self.machine_reads_stdout {
            command.stdout(std::io::stderr());
        }
    }

    pub fn add(&mut self, snapshot: &Snapshot, info: &TraceInfo) -> Result<()> {
        self.digest.add(snapshot);
        let Some(intervals) = &mut self.intervals else { return Ok(()) };
        match intervals.add(snapshot, info, &self.options) {
            // The reader of the lines has gone, but files are still due.
            Err(error) if output::is_closed_pipe(&error) && self.outputs.formats().next().is_some() => {
                self.intervals = None;
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// `notices` say what is missing from the snapshots, and join the report's blind spots.
    pub fn finish(self, info: &TraceInfo, notices: &[String]) -> Result<()> {
        let Self { outputs, intervals, digest, options, lockstat, by, arguments: flag, .. } = self;
        let last_line = intervals.map_or(Ok(()), |mut intervals| intervals.end_interval(info, &options));
        let mut digested = digest.finish(info, &options);
        let has_no_room_for_caveats = |format| match format {
            ReportFormat::Lockstat => lockstat.parsable,
            _ => matches!(format, ReportFormat::Csv | ReportFormat::Folded),
        };
        if outputs.formats().all(has_no_room_for_caveats) {
            notes::caveats(&digested.report).iter().for_each(|caveat| output::notice(caveat));
        }
        notices.iter().for_each(|notice| output::notice(notice));
        digested
            .report
            .blind_spots
            .extend(notices.iter().cloned().map(|notice| BlindSpot::IncompleteRecording { notice }));
        let whole = (digested.report.target.clone(), digested.report.findings.clone());
        let written = outputs.write_by_place(|format, destination, out| {
            (digested.report.target, digested.report.findings) = whole.clone();
            guard_arguments(&mut digested.report, info, flag, format, destination);
            Ok(render(&digested, format, &lockstat, by, out)?)
        });
        written.and(last_line)
    }
}

/// A finding's command is there to be run: from a terminal, or by a script that reads the JSON. The other
/// outputs are made to be passed on, and a pipe may end in a public log.
fn guard_arguments(
    report: &mut Report,
    info: &TraceInfo,
    flag: ArgumentsFlag,
    format: ReportFormat,
    destination: &mut Destination,
) {
    match flag.arguments {
        Some(Arguments::Show) => {}
        None if !format.is_for_machines() && destination.is_terminal() => {}
        None if format == ReportFormat::Json && arguments::has_any(info) => {
            if !destination.try_private() {
                output::notice(&format!(
                    "{destination} cannot be made private, so the command's arguments are left out"
                ));
                arguments::withhold(report, info);
            }
        }
        None | Some(Arguments::Hide) => arguments::withhold(report, info),
    }
}

fn render(
    digested: &Digested,
    format: ReportFormat,
    tables: &lockstat::Options,
    by: flame::By,
    out: &mut dyn Write,
) -> std::io::Result<()> {
    let (profile, report) = (&digested.profile(), &digested.report);
    match format {
        ReportFormat::Lockstat => lockstat::write(profile, tables, out),
        ReportFormat::Lockmeter => lockmeter::write(profile, tables.rows, out),
        ReportFormat::Json => data::write_json(report, out),
        ReportFormat::Csv => data::write_csv(report, out),
        ReportFormat::Folded => flame::write_folded(report, by, out),
        ReportFormat::Svg => flame::write_svg(report, by, out),
        ReportFormat::Html => html::profile(profile, out),
        ReportFormat::Pprof => pprof::write(profile, by, out),
    }
}
