//! `lockscope tune`.

mod journal;
mod projection;
mod resumed;

use crate::exit;
use crate::output::{OutputArgs, Outputs, notice};
use crate::trials::{Progress, TrialArgs, Units, failure, run_count};
use anyhow::{Context, Result, bail};
use journal::Journal;
use lockscope_analysis::trials::{
    Grid, Parameter, PointTrials, Schedule, SweepPlan, parse_number, parse_share,
};
use lockscope_model::trials::{CPUS, Params};
use lockscope_runner::this_machine;
use lockscope_runner::trials::{
    Job, NamedFiles, Runner, SettingFile, SweepHeader, SweepRecord, Template, allowed_cpus,
};
use lockscope_views::{data, html, trials as views};
use projection::ProjectionArgs;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

const LOOKS: [usize; 3] = [5, 10, 20];
/// Lock figures only describe a point and decide nothing, so a few runs do.
const TRACED_RUNS: usize = 3;
/// A point that failed this often, and never succeeded, is not tried again.
const HOPELESS: usize = 2;

const EXAMPLES: &str = r"Examples:
  lockscope tune --param N=1..64:x2 --metric '(\S+) ops/s' -- lockscope arc run --sublists {N}
  lockscope tune --param MALLOC_ARENA_MAX=1,2,4,8 -- ./server-bench
  lockscope tune --param shards=1,8 --cpus 1,2,4,8 -- ./bench --shards {shards}
  lockscope tune --param pool=4,16,64 --apply 'dbctl set pool {pool}' --pid 1234 -- ./load
  lockscope tune --fit scaling.csv";

/// Sweep a setting, and recommend the smallest value that is close to the best
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Values such as 1,2,4 or 1..8 or 0..100:25 or 1..64:x2. Each replaces {NAME} in the command and the
    /// hooks, and is in the environment as NAME. Several parameters make a grid
    #[arg(long = "param", value_name = "NAME=VALUES")]
    params: Vec<Parameter>,
    /// Also sweep the number of CPUs that the command and the hooks may use
    #[arg(long, value_name = "COUNTS", value_parser = parse_cpus)]
    cpus: Option<Parameter>,
    /// Write a parameter to a file such as a sysctl before every trial, and restore the file after it
    #[arg(long = "write", value_name = "NAME=FILE", value_parser = parse_write)]
    writes: Vec<(String, PathBuf)>,
    /// Untraced runs of each point [default: 5, then 10 and 20 if noise hides a large difference]
    #[arg(long, value_name = "N", value_parser = run_count())]
    runs: Option<usize>,
    /// Traced runs of each point [default: 3, or --runs if that is less]
    #[arg(long, value_name = "N", value_parser = run_count(), conflicts_with = "no_trace")]
    traced_runs: Option<usize>,
    /// How far from the best the recommended value may be
    #[arg(long, value_name = "SHARE", value_parser = parse_share, default_value = "10%")]
    tolerance: f64,
    /// The parameter or column that counts threads or CPUs, where its name does not say so
    #[arg(long, value_name = "NAME")]
    scale: Option<String>,
    /// Keep the trials in FILE, also after the sweep has ended. Only --resume adds to a file that exists
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Run only the trials that the last sweep of this command did not finish, unless its program has changed
    #[arg(long)]
    resume: bool,
    /// The command. With --pid, --pid-file, --cgroup or -a it only supplies the load
    #[arg(last = true, value_name = "CMD")]
    command: Vec<OsString>,
    #[command(flatten)]
    projection: ProjectionArgs,
    #[command(flatten)]
    trials: TrialArgs,
    #[command(flatten)]
    output: OutputArgs<TuneFormat>,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
enum TuneFormat {
    Text,
    Json,
    #[value(alias = "md")]
    Markdown,
    Html,
}

fn report<T: serde::Serialize>(
    outputs: Outputs<TuneFormat>,
    result: &T,
    document: fn(&T) -> views::Document,
    page: fn(&T, &mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    outputs.write(|format, out| {
        Ok(match format {
            TuneFormat::Text => out.write_all(document(result).to_text().as_bytes()),
            TuneFormat::Markdown => out.write_all(document(result).to_markdown().as_bytes()),
            TuneFormat::Json => data::write_json(result, out),
            TuneFormat::Html => page(result, out),
        }?)
    })
}

fn parse_cpus(text: &str) -> Result<Parameter, String> {
    let cpus: Parameter = format!("{CPUS}={text}").parse().map_err(|_| "write it like 1,2,4 or 1..32:x2")?;
    let allowed = allowed_cpus().len();
    match cpus.values.iter().find(|count| !count.parse().is_ok_and(|count| (1..=allowed).contains(&count))) {
        Some(count) => {
            Err(format!("{count} is not a count from 1 to {allowed}, the CPUs that lockscope may use here"))
        }
        None => Ok(cpus),
    }
}

fn parse_write(text: &str) -> Result<(String, PathBuf), &'static str> {
    let (name, path) = text.split_once('=').ok_or("write it like shards=/sys/module/db/parameters/shards")?;
    Ok((name.trim().to_owned(), path.into()))
}

pub fn run(args: Args) -> Result<ExitCode> {
    let outputs = args.output.open()?;
    let settings = args.writes.iter().map(|(_, file)| file);
    let inputs = args.trials.inputs().files(args.projection.input()).files(settings).command(&args.command);
    outputs.admit(args.save.as_deref(), &inputs)?;
    outputs.spare_all(&inputs)?;
    if let Some(scaling) = args.projection.project(args.scale.as_deref())? {
        report(outputs, &scaling, views::scaling, html::scaling)?;
        return Ok(ExitCode::SUCCESS);
    }
    let command = Template::new(args.command.clone())
        .context("nothing to run: give a command after `--`, or a table with --fit FILE")?;
    let runner = args.trials.runner(args.writes.clone())?;
    let plan = args.plan(&command, &runner)?;
    let (journal, kept) = Journal::open(args.save.as_deref(), &args.header(&plan, &runner), args.resume)?;
    let mut results = vec![PointTrials::default(); plan.grid.points.len()];
    let mut files = NamedFiles::default();
    plan.grid.points.iter().for_each(|params| files.note(&runner.commands(&command, params)));
    // Without warm-ups no trial is run to be thrown away, unless nothing else vouches for the stored ones.
    let mut needs_control = args.trials.warmup > 0 || kept.iter().any(|record| record.files.is_none());
    let mut now = BTreeMap::new();
    for record in kept {
        if let Some(point) = plan.grid.points.iter().position(|point| *point == record.params) {
            let now =
                now.entry(point).or_insert_with(|| files.digests(&runner.commands(&command, &record.params)));
            resumed::check_files(&record, now)?;
            results[point].trials.push(record.trial);
        }
    }
    let units = Units::of(results.iter().flat_map(|result| &result.trials));
    let mut books = Books { journal, files, units };
    let kept: usize = results.iter().map(|result| result.trials.len()).sum();
    if kept > 0 {
        notice(&format!("resuming after {kept} finished trials"));
    }

    let mut complete = Ok(true);
    for (look, &runs) in plan.looks.iter().enumerate() {
        if look > 0 {
            notice(&format!("noise may hide a difference, so the sweep goes on to {runs} runs"));
        }
        let steps = args.steps(&results, runs, if look == 0 { args.trials.warmup } else { 0 });
        if !steps.is_empty() && std::mem::take(&mut needs_control) {
            resumed::check_figures(&plan, &results, |params, round| {
                runner.run(args.job(&command, params, round, false))
            })?;
        }
        complete = args.sweep(&plan.grid, &command, &runner, &steps, &mut books, &mut results);
        if !matches!(complete, Ok(true)) || !plan.needs_more_runs(&results) {
            break;
        }
    }
    let succeeded = matches!(complete, Ok(true)) && results.iter().all(|result| result.failures.is_empty());
    books.journal.close(succeeded);
    let mut sweep = plan.summarize(&results, complete?);
    sweep.warnings.extend(unused(&plan.grid, &command, &runner, args.cpus.is_some()));
    sweep.command = args.trials.arguments.shown(&sweep.command);
    report(outputs, &sweep, views::sweep, html::sweep)?;
    Ok(if succeeded { ExitCode::SUCCESS } else { ExitCode::from(exit::FAILED) })
}

/// A lower-case parameter that nothing mentions is more likely a typing mistake than a variable.
fn unused(grid: &Grid, command: &Template, runner: &Runner, pins: bool) -> Vec<String> {
    let hooks = &runner.hooks;
    let scripts = [&hooks.setup, &hooks.apply].into_iter().flatten().map(|script| Template::script(script));
    let templates: Vec<Template> = scripts.chain([command.clone()]).collect();
    let is_used = |name: &String| {
        let is_special = *name == name.to_uppercase() || (pins && name == CPUS);
        is_special
            || hooks.writes.iter().any(|write| write.0 == *name)
            || templates.iter().any(|template| template.mentions(name))
    };
    let names = grid.parameters.iter().map(|parameter| &parameter.name).filter(|name| !is_used(name));
    names
        .map(|name| format!("Nothing mentions {{{name}}}, so {name} was only put in the environment."))
        .collect()
}

/// What each finished trial is checked against and entered in.
struct Books {
    journal: Journal,
    files: NamedFiles,
    units: Units,
}

/// One trial to run; a warm-up has no round.
#[derive(Clone, Copy)]
struct Step {
    point: usize,
    round: Option<usize>,
    traced: bool,
}

impl Args {
    fn plan(&self, command: &Template, runner: &Runner) -> Result<SweepPlan> {
        let grid = Grid::new(self.params.iter().chain(&self.cpus).cloned().collect())?;
        let measures = self.trials.measures();
        if measures.figures.is_empty() {
            bail!("with --duration every trial takes as long; give --metric REGEX or --ops REGEX");
        }
        if self.cpus.is_some() && self.trials.scope.pid.is_some() {
            bail!(
                "--cpus does not move a running process; start it in --setup, and trace it with --pid-file"
            );
        }
        let parameter = |name: &String| {
            grid.parameters
                .iter()
                .find(|parameter| parameter.name == *name)
                .with_context(|| format!("there is no --param {name}"))
        };
        for (name, path) in &self.writes {
            parameter(name)?;
            if runner.hooks.setup.is_none() {
                SettingFile::open(path).with_context(|| {
                    format!("cannot read {}, so it could not be restored", path.display())
                })?;
            }
        }
        if let Some(scale) = self.scale.as_ref().map(parameter).transpose()?
            && scale.values.iter().any(|value| parse_number(value).is_none())
        {
            bail!("--scale needs counts, and the values of {} are not all numbers", scale.name);
        }
        Ok(SweepPlan {
            command: command.to_string(),
            machine: this_machine(),
            grid,
            measures,
            tolerance: self.tolerance,
            looks: self.runs.map_or(LOOKS.into(), |runs| vec![runs]),
            scale: self.scale.clone(),
        })
    }

    fn header(&self, plan: &SweepPlan, runner: &Runner) -> SweepHeader {
        let hooks = runner.hooks.clone();
        let names: Vec<&str> = plan.grid.parameters.iter().map(|parameter| parameter.name.as_str()).collect();
        let flags = [
            ("--param", Some(names.join(" "))),
            ("--setup", hooks.setup),
            ("--apply", hooks.apply),
            ("--cleanup", hooks.cleanup),
            ("--duration", runner.duration.map(|duration| duration.as_nanos().to_string())),
            ("directory", std::env::current_dir().ok().map(|directory| directory.display().to_string())),
        ];
        let mut settings = runner.readings.patterns();
        settings.extend(flags.into_iter().filter_map(|(flag, value)| Some((flag.to_owned(), value?))));
        settings.extend(
            hooks.writes.iter().map(|(name, path)| (format!("--write {name}"), path.display().to_string())),
        );
        SweepHeader {
            command: plan.command.clone(),
            machine: plan.machine.clone(),
            measures: plan.measures.clone(),
            settings,
        }
    }

    /// The trials that `results` lacks, after a warm-up of each point that has any.
    fn steps(&self, results: &[PointTrials], runs: usize, warmup: usize) -> Vec<Step> {
        let traced_runs =
            if self.trials.no_trace { 0 } else { self.traced_runs.unwrap_or(runs.min(TRACED_RUNS)) };
        let schedule = Schedule::random(results.len());
        let mut steps = Vec::new();
        for round in 0..runs.max(traced_runs) {
            for (traced, _) in
                [(false, runs), (true, traced_runs)].into_iter().filter(|(_, runs)| round < *runs)
            {
                let is_done = |point: usize| {
                    results[point]
                        .trials
                        .iter()
                        .any(|trial| (trial.round, trial.profile.is_some()) == (round, traced))
                };
                let points = schedule
                    .round(2 * round + usize::from(traced))
                    .into_iter()
                    .filter(|point| !is_done(*point));
                steps.extend(points.map(|point| Step { point, round: Some(round), traced }));
            }
        }
        let warmups = Schedule::random(results.len())
            .trials(warmup)
            .filter(|(_, point)| steps.iter().any(|step| step.point == *point));
        [warmups.map(|(_, point)| Step { point, round: None, traced: false }).collect(), steps].concat()
    }

    fn job<'a>(&self, command: &'a Template, params: &'a Params, round: usize, traced: bool) -> Job<'a> {
        let cpus = self.cpus.as_ref().and_then(|_| params[CPUS].parse().ok());
        Job { command: Some(command), params, hook_params: params, cpus, round, traced }
    }

    /// False if it was interrupted.
    fn sweep(
        &self,
        grid: &Grid,
        command: &Template,
        runner: &Runner,
        steps: &[Step],
        books: &mut Books,
        results: &mut [PointTrials],
    ) -> Result<bool> {
        let mut progress = Progress::new();
        for (done, &Step { point, round, traced }) in steps.iter().enumerate() {
            let (params, result): (&Params, _) = (&grid.points[point], &mut results[point]);
            if result.trials.is_empty() && result.failures.len() >= HOPELESS {
                continue;
            }
            let label = Some(grid.label(params))
                .filter(|label| !label.is_empty())
                .unwrap_or_else(|| "the command".to_owned());
            let kind = if round.is_none() {
                ", warm-up"
            } else if traced {
                ", traced"
            } else {
                ""
            };
            progress.begin(&format!("{label}{kind}"), steps.len() - done);
            match runner.run(self.job(command, params, round.unwrap_or(0), traced)) {
                Ok(_) if round.is_none() => {}
                Ok(trial) => {
                    if let Some(conflict) = books.units.conflict(&trial) {
                        bail!("{label}: {conflict}");
                    }
                    let files = Some(books.files.digests(&runner.commands(command, params)));
                    let record = SweepRecord { params: params.clone(), trial: trial.clone(), files };
                    if let Err(error) = books.journal.append(&record) {
                        progress.notice(&format!("{error:#}; the sweep goes on, but cannot be resumed"));
                    }
                    result.trials.push(trial);
                }
                Err(error) => {
                    let Some(failed) = failure(&label, error)? else { return Ok(false) };
                    progress.notice(&format!("{label}: {}", failed.reason));
                    result.failures.push(failed);
                }
            }
        }
        Ok(true)
    }
}
