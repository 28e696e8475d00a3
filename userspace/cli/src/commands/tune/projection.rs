//! `tune --fit` and `tune --profile`, which run no trials.

use crate::output::notice;
use crate::replay::ReplayArgs;
use anyhow::{Context, Result, anyhow, bail, ensure};
use lockscope_analysis::digest::Purpose;
use lockscope_analysis::report;
use lockscope_analysis::trials::{DecimalMark, TableOptions, fit_table, parse_number, saturation};
use lockscope_model::merge::Merger;
use lockscope_model::trials::{SCHEMA_VERSION, Saturation, Scaling};
use lockscope_runner::files::input;
use serde_json::Value;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

const MAX_LOCKS: usize = 10;

#[derive(clap::Args)]
#[command(next_help_heading = "Without trials")]
pub struct ProjectionArgs {
    /// Fit the universal scalability law to a CSV table: a row of names, then a row for each count of threads
    /// or CPUs
    #[arg(long, value_name = "FILE.csv", conflicts_with_all = ["command", "params", "cpus", "profile"])]
    fit: Option<PathBuf>,
    /// A column of throughputs to fit; may be repeated [default: all with numbers, but that of the counts]
    #[arg(long, value_name = "NAME", requires = "fit")]
    series: Vec<String>,
    /// The table's decimal mark, where a number such as 1.560 leaves it open
    #[arg(long, value_name = "point|comma", requires = "fit", value_parser = parse_mark)]
    decimal: Option<DecimalMark>,
    /// Project the throughput at which each lock of a recording or JSON report saturates
    #[arg(long, value_name = "FILE", requires = "throughput", conflicts_with_all = ["command", "params", "cpus"])]
    profile: Option<PathBuf>,
    /// The operations per second while the profile was taken, such as 25k
    #[arg(long, value_name = "RATE", requires = "profile", value_parser = parse_rate)]
    throughput: Option<f64>,
}

fn parse_rate(text: &str) -> Result<f64, &'static str> {
    parse_number(text).filter(|rate| *rate > 0.0).ok_or("write it like 25000 or 25k")
}

fn parse_mark(text: &str) -> Result<DecimalMark, &'static str> {
    match text {
        "point" | "." => Ok(DecimalMark::Point),
        "comma" | "," => Ok(DecimalMark::Comma),
        _ => Err("give point or comma"),
    }
}

impl ProjectionArgs {
    pub fn input(&self) -> Option<&PathBuf> {
        self.fit.as_ref().or(self.profile.as_ref())
    }

    /// Null where neither flag was given.
    pub fn project(&self, counts: Option<&str>) -> Result<Option<Scaling>> {
        let Some(path) = self.input() else { return Ok(None) };
        let mut scaling = Scaling {
            schema: SCHEMA_VERSION,
            source: path.display().to_string(),
            fits: Vec::new(),
            saturation: Vec::new(),
        };
        if let Some(throughput) = self.throughput {
            scaling.saturation = limits(path, throughput)?;
        } else {
            let readable = if path == Path::new("-") { Path::new("/dev/stdin") } else { path };
            let options = TableOptions { counts, series: &self.series, decimal: self.decimal };
            let fit = || anyhow::Ok(fit_table(&input::read(readable, input::TYPED_MIB)?, options)?);
            scaling.fits = fit().with_context(|| format!("cannot fit {}", path.display()))?;
        }
        Ok(Some(scaling))
    }
}

fn limits(path: &Path, throughput: f64) -> Result<Vec<Saturation>> {
    let report = json_report(path).or_else(|not_json| {
        report_of_recording(path)
            .map_err(|error| anyhow!("{error:#}. As a JSON report it fails too: {not_json}"))
    })?;
    let limit =
        |lock: &Value| saturation(lock["name"].as_str()?, lock["hold"]["utilization"].as_f64()?, throughput);
    let mut limits: Vec<Saturation> =
        report["locks"].as_array().into_iter().flatten().filter_map(limit).collect();
    if limits.is_empty() {
        bail!(
            "no lock in {} has a measured hold; take the profile under a load that contends for one",
            path.display()
        );
    }
    limits.sort_by(|a, b| a.projected_throughput.total_cmp(&b.projected_throughput));
    limits.truncate(MAX_LOCKS);
    Ok(limits)
}

/// Read as a stream, so that a long recording is told apart by its first bytes.
fn json_report(path: &Path) -> Result<Value> {
    let (file, limit) = (std::fs::File::open(path)?, input::STORED_MIB << 20);
    let too_large =
        format!("it has more than the {} MiB that one may have; give the recording", input::STORED_MIB);
    ensure!(file.metadata()?.len() <= limit, too_large);
    let mut bytes = file.take(limit + 1);
    let report = serde_json::from_reader(BufReader::new(&mut bytes));
    ensure!(bytes.limit() > 0, too_large);
    Ok(report?)
}

fn report_of_recording(path: &Path) -> Result<Value> {
    let mut merger = Merger::default();
    let replayed = ReplayArgs::default().replay(Purpose::Sum, path, |snapshot, _| {
        merger.add(snapshot);
        Ok(())
    })?;
    replayed.notices.iter().for_each(|text| notice(text));
    Ok(serde_json::to_value(report::build(&replayed.info, &merger.finish(), &report::Options::default()))?)
}
