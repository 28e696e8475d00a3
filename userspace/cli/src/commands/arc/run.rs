//! `lockscope arc run`.

use super::figures::{SCHEMA, percent};
use super::settings::CacheArgs;
use crate::output::{OutputArgs, TextOrJson, notice};
use crate::time::parse_duration;
use anyhow::{Result, bail};
use lockscope_arc::job::{BUNDLED, Environment, Job, JobFile, format_size, limits};
use lockscope_arc::load::{Driver, Plan, Work, available_memory};
use lockscope_arc::{Arcstats, LockKind, Lookup};
use lockscope_views::text::safe;
use serde::Serialize;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::Duration;

const EXAMPLES: &str = "\
Examples:
  lockscope arc run --sublists 1                     One list lock, for three seconds
  lockscope stat -- lockscope arc run --sublists 1   The same, traced
  lockscope arc run overflow --lock spin             Misses and eviction, with spinlocks
  lockscope arc run mine.fio --dry-run               How a job file is understood";

/// Drive the cache with the threads of a fio job, and verify what they read
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A fio job file, or a bundled job: multilist, overflow, hot-block, range-lock, multilist-published or
    /// range-lock-published [default: multilist]
    #[arg(value_name = "JOB.fio")]
    job: Option<PathBuf>,
    /// Replace each job's runtime, such as 10s
    #[arg(long, value_name = "TIME", value_parser = parse_runtime)]
    runtime: Option<Duration>,
    /// Replace each job's numjobs
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=limits::THREADS))]
    threads: Option<u64>,
    /// What one range lock covers when a job that syncs writes back
    #[arg(long, value_enum, value_name = "UNIT", default_value = "page")]
    range_lock: Granularity,
    /// Print the jobs as they are understood, and run nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    cache: CacheArgs,
    #[command(flatten)]
    output: OutputArgs<TextOrJson>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Granularity {
    Page,
    Range,
}

fn parse_runtime(text: &str) -> Result<Duration, String> {
    let runtime =
        Some(parse_duration(text)?).filter(|runtime| !runtime.is_zero() && *runtime <= limits::TIME);
    runtime.ok_or_else(|| "give a time above 0 and up to a year".to_owned())
}

pub fn run(args: Args) -> Result<()> {
    let outputs = args.output.open()?;
    args.cache.spare(args.job.as_slice(), &outputs)?;
    let mut file = read_job(args.job.as_deref())?;
    // Only now are the included files known.
    args.cache.spare(&file.read_from, &outputs)?;
    file.notices.iter().for_each(|text| notice(text));
    file.cache_size = args.cache.cache_size.or(file.cache_size);
    for job in &mut file.jobs {
        job.threads = args.threads.unwrap_or(job.threads);
        job.runtime = args.runtime.or(job.runtime);
    }
    if args.dry_run {
        return outputs.print(&Understood { schema: SCHEMA, file });
    }
    let plan = Plan::new(file.jobs, file.cache_size, available_memory())?;
    plan.notices.iter().for_each(|text| notice(text));
    if args.range_lock == Granularity::Range && plan.jobs.iter().all(|job| job.sync_every.is_none()) {
        notice("--range-lock changes nothing, as no job has sync_file_range, fsync or fdatasync");
    }
    let notices = [file.notices, plan.notices.clone()].concat();
    outputs.print(&drive(plan, &args, notices)?)
}

fn read_job(path: Option<&Path>) -> Result<JobFile> {
    if let Some(path) = path.filter(|path| path.exists() && !path.is_dir()) {
        return Ok(JobFile::read(path, &Environment::of_process())?);
    }
    let name = path.map_or(BUNDLED[0].0.into(), Path::to_string_lossy);
    match JobFile::bundled(&name) {
        Some(file) => Ok(file),
        None => bail!(
            "there is no job file {name}; the bundled jobs are {}",
            BUNDLED.map(|(name, _)| name).join(", ")
        ),
    }
}

fn drive(plan: Plan, args: &Args, notices: Vec<String>) -> Result<Outcome> {
    let mut controls = args.cache.controls()?;
    let config = args.cache.config(plan.config());
    let driver = Driver::new(plan, &config)?;
    driver.set_coarse_range_lock(args.range_lock == Granularity::Range);
    if driver.plan.warm_up_bytes() >= 1 << 30 {
        notice(&format!("loading {} into the cache first", format_size(driver.plan.warm_up_bytes())));
    }
    driver.warm_up(&controls.interrupted)?;
    args.cache.inject_delays(&driver.cache);
    let (mut groups, mut total) = (Vec::new(), Work::default());
    for group in driver.plan.groups() {
        if !controls.poll(&driver.cache) {
            break;
        }
        let work = driver.run(group.clone(), || controls.poll(&driver.cache))?;
        let jobs = &driver.plan.jobs[group];
        let names = jobs.iter().map(|job| job.name.clone()).collect();
        groups.push(Group {
            jobs: names,
            threads: jobs.iter().map(|job| job.threads).sum(),
            rates: work.into(),
        });
        total = total.plus(work);
    }
    controls.write_arcstats(&driver.cache);
    let interrupted = controls.interrupted.load(Ordering::Relaxed);
    let (sublists, arcstats) = (driver.cache.sublists(), driver.cache.arcstats());
    let (lock, lookup, cache_size) = (config.lock, config.lookup, config.size);
    let rates = total.into();
    Ok(Outcome {
        schema: SCHEMA,
        rates,
        interrupted,
        sublists,
        lock,
        lookup,
        cache_size,
        groups,
        notices,
        arcstats,
    })
}

#[derive(Serialize)]
struct Outcome {
    schema: u32,
    #[serde(flatten)]
    rates: Rates,
    interrupted: bool,
    sublists: u32,
    lock: LockKind,
    lookup: Lookup,
    cache_size: u64,
    groups: Vec<Group>,
    notices: Vec<String>,
    /// Since the cache was made, so with warm-up and ramp time.
    arcstats: Arcstats,
}

/// Jobs that ran together.
#[derive(Serialize)]
struct Group {
    jobs: Vec<String>,
    threads: u64,
    #[serde(flatten)]
    rates: Rates,
}

#[derive(Serialize)]
struct Rates {
    ops_per_s: Option<f64>,
    bytes_per_s: Option<f64>,
    hit_ratio: Option<f64>,
    #[serde(flatten)]
    work: Work,
}

impl From<Work> for Rates {
    fn from(work: Work) -> Self {
        let (ops_per_s, bytes_per_s) = (work.per_second(work.ops), work.per_second(work.bytes));
        Self { ops_per_s, bytes_per_s, hit_ratio: work.hit_ratio(), work }
    }
}

impl Rates {
    /// Operations and MiB a second, in plain digits that a regular expression can take.
    fn texts(&self) -> (String, String) {
        let ops = self.ops_per_s.map_or("-".to_owned(), |rate| format!("{rate:.0}"));
        (ops, self.bytes_per_s.map_or("-".to_owned(), |rate| format!("{:.1}", rate / f64::from(1 << 20))))
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (work, (ops, mebibytes)) = (&self.rates.work, self.rates.texts());
        let cut_short = if self.interrupted { " (interrupted)" } else { "" };
        let Self { sublists, lock, lookup, .. } = self;
        writeln!(
            out,
            "cache: {}, sublists {sublists}, lock {lock}, lookup {lookup}",
            format_size(self.cache_size)
        )?;
        writeln!(out, "threads: {}", self.groups.iter().map(|group| group.threads).max().unwrap_or(0))?;
        writeln!(out, "runtime: {:.3} s{cut_short}", work.duration_ns as f64 / 1e9)?;
        writeln!(out, "throughput: {ops} ops/s")?;
        writeln!(out, "bandwidth: {mebibytes} MiB/s")?;
        writeln!(
            out,
            "ops: {} ({} reads, {} writes, {} trims)",
            work.ops, work.reads, work.writes, work.trims
        )?;
        writeln!(out, "hit ratio: {}", percent(self.rates.hit_ratio))?;
        if self.groups.len() > 1 {
            writeln!(out, "\n{:>7} {:>11} {:>9} {:>8}  jobs", "threads", "IOPS", "MiB/s", "hits")?;
            for Group { jobs, threads, rates } in &self.groups {
                let ((ops, mebibytes), hits) = (rates.texts(), percent(rates.hit_ratio));
                writeln!(out, "{threads:>7} {ops:>11} {mebibytes:>9} {hits:>8}  {}", safe(&jobs.join(", ")))?;
            }
        }
        Ok(())
    }
}

#[derive(Serialize)]
struct Understood {
    schema: u32,
    #[serde(flatten)]
    file: JobFile,
}

impl fmt::Display for Understood {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            out,
            "cache size: {}",
            self.file.cache_size.map_or("enough for all files".into(), format_size)
        )?;
        self.file.jobs.iter().try_for_each(|job: &Job| {
            writeln!(out, "\n[{}]", safe(&job.name))?;
            let fields = serde_json::to_value(job).map_err(|_| fmt::Error)?;
            let mut fields = fields.as_object().into_iter().flatten().filter(|(name, _)| *name != "name");
            fields.try_for_each(|(name, value)| writeln!(out, "{name:<17} {}", safe(&value.to_string())))
        })
    }
}
