//! `lockscope diff`.

use crate::output::{self, ArgumentsFlag, OutputArgs};
use crate::replay::ReplayArgs;
use crate::reporting::{FilterArgs, JudgementArgs};
use anyhow::Result;
use lockscope_analysis::arguments;
use lockscope_analysis::digest::Digest;
use lockscope_runner::files::Inputs;
use lockscope_views::{data, diff, html};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
enum DiffFormat {
    Text,
    Json,
    Csv,
    Html,
}

/// Compare two recordings lock by lock, and show where the waiting moved
#[derive(clap::Args)]
#[command(
    after_help = "Two single runs carry no significance; `lockscope check` repeats them and gives a verdict."
)]
pub struct Args {
    /// The earlier recording
    before: PathBuf,
    /// The later recording
    after: PathBuf,
    /// Show at most N locks as text
    #[arg(short = 'D', long, value_name = "N", default_value_t = 20)]
    rows: usize,
    #[command(flatten)]
    output: OutputArgs<DiffFormat>,
    #[command(flatten)]
    arguments: ArgumentsFlag,
    #[command(flatten)]
    replay: ReplayArgs,
    #[command(flatten)]
    filters: FilterArgs,
    #[command(flatten)]
    judgement: JudgementArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (outputs, options) = (args.output.open()?, args.judgement.options()?);
    outputs.spare_all(&Inputs::default().files([&args.before, &args.after]).files(&args.judgement.advice))?;
    let read = |path: &Path| {
        let mut digest = Digest::new(args.filters.selection());
        let replayed = args.replay.replay(digest.purpose(), path, |snapshot, _| {
            digest.add(snapshot);
            Ok(())
        })?;
        replayed.notices.iter().for_each(|notice| output::notice(&format!("{}: {notice}", path.display())));
        let mut report = digest.finish(&replayed.info, &options).report;
        report.blind_spots.extend(replayed.blind_spots());
        if !args.arguments.shows_everywhere() {
            arguments::withhold(&mut report, &replayed.info);
        }
        anyhow::Ok((path.display().to_string(), report))
    };
    let (before, after) = (read(&args.before)?, read(&args.after)?);
    let compared = lockscope_analysis::diff::compare((&before.0, &before.1), (&after.0, &after.1));
    if outputs.formats().all(|format| format == DiffFormat::Csv) {
        diff::caveats(&compared).iter().for_each(|caveat| output::notice(caveat));
    }
    outputs.write(|format, out| {
        Ok(match format {
            DiffFormat::Text => diff::write_text(&compared, args.rows, out),
            DiffFormat::Json => data::write_json(&compared, out),
            DiffFormat::Csv => diff::write_csv(&compared, out),
            DiffFormat::Html => html::diff(&compared, out),
        }?)
    })?;
    Ok(ExitCode::SUCCESS)
}
