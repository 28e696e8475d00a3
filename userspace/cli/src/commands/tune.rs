//! `lockscope tune`.

mod projection;

use crate::exit;
use crate::output::{OutputArgs, Outputs};
use crate::trials::{TrialArgs, run_count};
use anyhow::{Context, Result, bail};
use lockscope_analysis::trials::{Grid, Parameter, SweepPlan, parse_number, parse_share};
use lockscope_model::trials::{CPUS, Params};
use lockscope_runner::this_machine;
use lockscope_runner::trials::{self, Hooks, Job, Setting, Template, allowed_cpus};
use lockscope_views::{data, html, trials as views};
use projection::ProjectionArgs;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

const LOOKS: [usize; 3] = [5, 10, 20];
/// Lock figures only describe a point and decide nothing, so a few runs do.
const TRACED_RUNS: usize = 3;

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
    #[arg(long, value_name = "SHARE", value_parser = parse_share, default_value_t = lockscope_analysis::trials::TOLERANCE)]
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
    document: fn(&T) -> lockscope_views::Document,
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
    let plan = args.plan(&command, &runner.hooks)?;
    let jobs: Vec<Job> =
        plan.grid.points.iter().map(|params| args.job(&plan.grid, &command, params)).collect();
    let evidence = args
        .trials
        .course(&runner, &jobs, |course| trials::sweep(course, &plan, args.save.as_deref(), args.resume))?;
    let mut sweep = plan.summarize(&evidence);
    sweep.warnings.extend(args.unused(&command, &runner.hooks));
    sweep.command = args.trials.arguments.shown(&sweep.command);
    report(outputs, &sweep, views::sweep, html::sweep)?;
    Ok(if evidence.is_whole() { ExitCode::SUCCESS } else { ExitCode::from(exit::FAILED) })
}

impl Args {
    fn plan(&self, command: &Template, hooks: &Hooks) -> Result<SweepPlan> {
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
            let found = grid.parameters.iter().find(|parameter| parameter.name == *name);
            found.with_context(|| format!("there is no --param {name}"))
        };
        for (name, path) in &self.writes {
            parameter(name)?;
            if hooks.setup.is_none() {
                Setting::file(path)?;
            }
        }
        if let Some(scale) = self.scale.as_ref().map(parameter).transpose()?
            && scale.values.iter().any(|value| parse_number(value).is_none())
        {
            bail!("--scale needs counts, and the values of {} are not all numbers", scale.name);
        }
        let traced_runs =
            self.traced_runs.or(self.runs.map(|runs| runs.min(TRACED_RUNS))).unwrap_or(TRACED_RUNS);
        Ok(SweepPlan {
            command: command.to_string(),
            machine: this_machine(),
            grid,
            measures,
            tolerance: self.tolerance,
            looks: self.runs.map_or(LOOKS.into(), |runs| vec![runs]),
            traced_runs: if self.trials.no_trace { 0 } else { traced_runs },
            scale: self.scale.clone(),
        })
    }

    fn job(&self, grid: &Grid, command: &Template, params: &Params) -> Job {
        Job {
            label: if params.is_empty() { "the command".to_owned() } else { grid.label(params) },
            command: Some(command.clone()),
            params: params.clone(),
            hook_params: params.clone(),
            cpus: self.cpus.as_ref().and_then(|_| params[CPUS].parse().ok()),
        }
    }

    /// A lower-case parameter that nothing mentions is more likely a typing mistake than a variable.
    fn unused(&self, command: &Template, hooks: &Hooks) -> Vec<String> {
        let is_used = |name: &String| {
            *name == name.to_uppercase()
                || self.writes.iter().any(|write| write.0 == *name)
                || command.mentions(name)
                || hooks
                    .setup
                    .iter()
                    .chain(&hooks.apply)
                    .any(|script| Template::script(script).mentions(name))
        };
        let names = self.params.iter().map(|parameter| &parameter.name).filter(|name| !is_used(name));
        names
            .map(|name| format!("Nothing mentions {{{name}}}, so {name} was only put in the environment."))
            .collect()
    }
}
