//! From snapshots to outputs, for `stat` and `report` alike.

mod flags;

pub use flags::{FilterArgs, JudgementArgs};

use crate::choice::one_of;
use crate::output::{Arguments, ArgumentsFlag, OutputArgs, Outputs, Rows, notice};
use crate::time::{nanoseconds, parse_interval};
use anyhow::{Result, bail};
use flags::TableArgs;
use lockscope_analysis::arguments;
use lockscope_analysis::digest::{Digest, Intervals, Purpose};
use lockscope_analysis::report::Options;
use lockscope_model::report::Report;
use lockscope_model::{BlindSpot, Snapshot, TraceInfo};
use lockscope_runner::files::{Destination, Inputs, is_closed_pipe};
use lockscope_views::flame::By;
use lockscope_views::{data, flame, html, interval, lockmeter, lockstat, notes, perfetto, pprof, summary};
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Duration;

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReportFormat {
    /// One screen with the answer; with any of lockstat's flags, the same as lockstat
    Text,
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
    #[value(alias = "pftrace")]
    Perfetto,
}

impl ReportFormat {
    /// A program reads it, so nothing else may share its stream.
    fn is_for_machines(self) -> bool {
        !matches!(self, Self::Text | Self::Lockstat | Self::Lockmeter)
    }

    fn draws_timeline(self) -> bool {
        matches!(self, Self::Html | Self::Perfetto)
    }
}

#[derive(clap::Args, Clone, Debug)]
pub struct ReportingArgs {
    #[command(flatten)]
    output: OutputArgs<ReportFormat>,
    #[command(flatten)]
    arguments: ArgumentsFlag,
    /// Whose stacks the folded, svg and pprof formats show
    #[arg(long, default_value = "waiter", value_name = "SIDE", help_heading = "Output")]
    #[arg(value_parser = one_of(&[By::Waiter, By::Holder], By::name))]
    by: By,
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
pub fn print_help<A: clap::Args>(command: &'static str) -> Result<ExitCode> {
    A::augment_args(clap::Command::new(command)).print_help()?;
    Ok(ExitCode::SUCCESS)
}

pub struct Reporter<'a> {
    args: &'a ReportingArgs,
    options: Options,
    tables: lockstat::Options,
    digest: Digest,
    outputs: Outputs<ReportFormat>,
    /// With `--interval`, this has taken the main output.
    lines: Option<(Intervals, ReportFormat, Rows)>,
    machine_reads_stdout: bool,
}

impl<'a> Reporter<'a> {
    /// Fails before any work is done, if a flag or an output is at fault.
    pub fn open(args: &'a ReportingArgs, inputs: Inputs) -> Result<Self> {
        let tables = args.tables.options()?;
        let options = Options { sort: tables.sort.unwrap_or_default(), ..args.judgement.options()? };
        let mut outputs = args.output.open()?;
        for (binary, name) in [(ReportFormat::Pprof, "pprof"), (ReportFormat::Perfetto, "perfetto")] {
            if outputs.goes_to_terminal(|format| format == binary) {
                bail!("{name} is a binary format; write it to a file with -o FILE");
            }
        }
        outputs.spare_all(&inputs.files(&args.judgement.advice))?;
        let machine_reads_stdout =
            outputs.stdout_format().is_some_and(|format| format.is_for_machines() || tables.parsable);
        let draws_timeline = outputs.formats().any(ReportFormat::draws_timeline);
        let digest = Digest::new(args.filters.selection()).with_timeline(draws_timeline);
        let mut lines = None;
        if let Some(length) = args.interval
            && let Some((format, output)) = outputs.take_main()
        {
            let heading = match format {
                ReportFormat::Text | ReportFormat::Lockstat => interval::heading(),
                ReportFormat::Json => String::new(),
                _ => bail!("--interval prints text or json; add other formats with --emit FORMAT=FILE"),
            };
            let intervals = Intervals::new(nanoseconds(length), args.filters.selection());
            lines = Some((intervals, format, Rows::new(output, heading)));
        }
        Ok(Self { args, options, tables, digest, outputs, lines, machine_reads_stdout })
    }

    pub fn of_recording(mut self, file: &Path, replay_flags: Vec<String>) -> Self {
        (self.options.recording, self.options.replay_flags) =
            (file.to_str().map(str::to_owned), replay_flags);
        self
    }

    pub fn shows_holds(&self) -> bool {
        self.tables.events.has_holds()
    }

    pub fn draws_timeline(&self) -> bool {
        self.outputs.formats().any(ReportFormat::draws_timeline)
    }

    pub fn purpose(&self) -> Purpose {
        if self.lines.is_some() { Purpose::EachSnapshot } else { self.digest.purpose() }
    }

    pub fn keep_stdout_clean(&self, command: &mut Command) {
        if self.machine_reads_stdout {
            command.stdout(std::io::stderr());
        }
    }

    pub fn add(&mut self, snapshot: &Snapshot, info: &TraceInfo) -> Result<()> {
        self.digest.add(snapshot);
        match self.print_line(info, |intervals| intervals.add(snapshot)) {
            // The reader of the lines has gone, but files are still due.
            Err(error) if is_closed_pipe(&error) && self.outputs.formats().next().is_some() => {
                self.lines = None;
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// Prints the interval that `step` ends, if it ends one.
    fn print_line(
        &mut self,
        info: &TraceInfo,
        step: impl Fn(&mut Intervals) -> Option<Digest>,
    ) -> Result<()> {
        let Some((intervals, format, rows)) = &mut self.lines else { return Ok(()) };
        let Some(digest) = step(intervals) else { return Ok(()) };
        let mut profile = digest.finish(info, &self.options);
        if *format != ReportFormat::Json {
            return rows.push(interval::line(&profile).as_bytes());
        }
        self.args.guard_arguments(&mut profile.report, info, *format, &mut rows.output);
        let mut line = Vec::new();
        data::write_json_line(&profile.report, &mut line)?;
        rows.push(&line)
    }

    /// `missing` says what the snapshots lack, and joins the report's blind spots.
    pub fn finish(mut self, info: &TraceInfo, missing: Vec<BlindSpot>) -> Result<()> {
        let last_line = self.print_line(info, Intervals::end);
        let Self { args, options, tables, digest, outputs, .. } = self;
        let mut profile = digest.finish(info, &options);
        let has_no_room_for_caveats = |format| match format {
            ReportFormat::Text | ReportFormat::Lockstat => tables.parsable,
            _ => matches!(format, ReportFormat::Csv | ReportFormat::Folded),
        };
        if outputs.formats().all(has_no_room_for_caveats) {
            let report = &profile.report;
            notes::excess(report).iter().chain(&notes::caveats(report)).for_each(|caveat| notice(caveat));
        }
        missing.iter().for_each(|spot| notice(&spot.to_string()));
        profile.report.blind_spots.extend(missing);
        let whole =
            (profile.report.target.clone(), profile.report.answer.clone(), profile.report.findings.clone());
        let written = outputs.write_by_place(|format, destination, out| {
            (profile.report.target, profile.report.answer, profile.report.findings) = whole.clone();
            args.guard_arguments(&mut profile.report, info, format, destination);
            Ok(match format {
                ReportFormat::Text if !args.has_lockstat_flag() => summary::write(&profile.report, out),
                ReportFormat::Text | ReportFormat::Lockstat => lockstat::write(&profile, &tables, out),
                ReportFormat::Lockmeter => lockmeter::write(&profile, tables.rows, out),
                ReportFormat::Json => data::write_json(&profile.report, out),
                ReportFormat::Csv => data::write_csv(&profile.report, out),
                ReportFormat::Folded => flame::write_folded(&profile.report, args.by, out),
                ReportFormat::Svg => flame::write_svg(&profile.report, args.by, out),
                ReportFormat::Html => html::profile(&profile, out),
                ReportFormat::Pprof => pprof::write(&profile, args.by, out),
                ReportFormat::Perfetto => perfetto::write(&profile, out),
            }?)
        });
        written.and(last_line)
    }
}

impl ReportingArgs {
    fn has_lockstat_flag(&self) -> bool {
        self.tables != TableArgs::default()
            || self.filters.at_least.is_some()
            || !self.filters.selection().keeps_everything()
    }

    /// A finding's command is there to be run: from a terminal, or by a script that reads the JSON. The other
    /// outputs are made to be passed on, and a pipe may end in a public log.
    fn guard_arguments(
        &self,
        report: &mut Report,
        info: &TraceInfo,
        format: ReportFormat,
        to: &mut Destination,
    ) {
        match self.arguments.arguments {
            Some(Arguments::Show) => {}
            None if !format.is_for_machines() && to.is_terminal() => {}
            None if format == ReportFormat::Json && arguments::has_any(info) => {
                if !to.try_private() {
                    notice(&format!("{to} cannot be made private, so the command's arguments are left out"));
                    arguments::withhold(report, info);
                }
            }
            None | Some(Arguments::Hide) => arguments::withhold(report, info),
        }
    }
}
