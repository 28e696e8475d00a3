//! `lockscope check`.

use crate::exit;
use crate::output::{OutputArgs, Outputs, notice};
use crate::trials::{TrialArgs, parse_limit, run_count};
use anyhow::{Context, Result, bail};
use lockscope_analysis::trials::{Baseline, Budgets, Evidence, Gate, Schedule, parse_share};
use lockscope_model::trials::{Check, Params, SCHEMA_VERSION, Thresholds, Verdict};
use lockscope_runner::files::{Destination, input};
use lockscope_runner::this_machine;
use lockscope_runner::trials::{Job, Recordings, Runner, StoredBaseline, Template};
use lockscope_views::{data, html, trials as views};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

/// A stored baseline cannot gain runs later, and its runs bound what any check against it can tell.
const RUNS_TO_STORE: usize = 12;

const EXAMPLES: &str = r"Examples:
  lockscope check --baseline './old/bench' --candidate './new/bench' --metric '(\S+) ops/s'
  lockscope check --baseline './old/bench' --candidate './new/bench' --prove-better --time-budget 5m
  lockscope check --baseline './bench' --save main.json
  lockscope check --candidate './bench' --against main.json --emit junit=locks.xml
  lockscope check --candidate './load' --pid 1234 --budget budget.toml

Exit status: 0 pass, 1 regression or not better, 2 could not do the job, 3 inconclusive.";

/// Tell whether a change made throughput or any lock worse, for CI
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The shell command to compare with, in interleaved runs
    #[arg(long, value_name = "CMD")]
    baseline: Option<String>,
    /// The shell command to judge
    #[arg(long, value_name = "CMD")]
    candidate: Option<String>,
    /// Compare with a baseline that --save stored
    #[arg(long, value_name = "FILE", conflicts_with = "baseline")]
    against: Option<PathBuf>,
    /// Store the runs of --baseline; without one, those of the candidate, unless it fails the check. With
    /// --against, the better of the two is stored, so that small losses cannot add up
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Hold the candidate to the limits in a TOML file
    #[arg(long, value_name = "FILE")]
    budget: Option<PathBuf>,
    /// Run each command N times traced and N times untraced [default: until the verdict is clear]
    #[arg(long, value_name = "N", value_parser = run_count())]
    runs: Option<usize>,
    /// Without --runs, give up after this many [default: 40, and up to 200 within the first 5 minutes]
    #[arg(long, value_name = "N", value_parser = run_count(), conflicts_with = "runs")]
    max_runs: Option<usize>,
    /// Begin no round that would end after this time, and judge the runs that fitted
    #[arg(long, value_name = "TIME", value_parser = parse_limit)]
    time_budget: Option<Duration>,
    /// Pass only if the deciding figure is significantly better; locks are then shown, but not judged
    #[arg(long)]
    prove_better: bool,
    /// The smallest loss in the deciding figure that is a regression
    #[arg(long, value_name = "SHARE", value_parser = parse_fraction, default_value = "10%")]
    min_effect: f64,
    /// The smallest rise in a lock's wait or hold that is a regression
    #[arg(long, value_name = "SHARE", value_parser = parse_rise, default_value = "50%")]
    min_lock_effect: f64,
    /// The share of thread time below which a wait or hold cannot regress, and a rise need not be ruled out
    #[arg(long, value_name = "SHARE", value_parser = parse_fraction, default_value = "1%")]
    min_lock_cost: f64,
    /// The chance of a false regression, over all locks and all looks at the data
    #[arg(long, value_name = "SHARE", value_parser = parse_fraction, default_value = "1%")]
    significance: f64,
    /// Allow a pass in spite of a blind spot whose code is TEXT, or whose sentence holds it
    #[arg(long, value_name = "TEXT")]
    accept_blind_spot: Vec<String>,
    /// Allow a pass against a baseline that was stored on another machine, or under another kernel
    #[arg(long, requires = "against")]
    accept_other_machine: bool,
    /// Keep each traced run in DIR, as candidate-1.lsr and so on, for `lockscope report` and `diff`
    #[arg(long, value_name = "DIR", conflicts_with = "no_trace")]
    keep_recordings: Option<PathBuf>,
    /// The candidate, without a shell
    #[arg(last = true, value_name = "CMD", conflicts_with = "candidate")]
    command: Vec<OsString>,
    #[command(flatten)]
    trials: TrialArgs,
    #[command(flatten)]
    output: OutputArgs<CheckFormat>,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
enum CheckFormat {
    Text,
    Json,
    #[value(alias = "md")]
    Markdown,
    #[value(alias = "xml")]
    Junit,
    Html,
}

fn parse_rise(text: &str) -> Result<f64, String> {
    Some(parse_share(text)?).filter(|share| *share > 0.0).ok_or_else(|| "give more than 0%".to_owned())
}

fn parse_fraction(text: &str) -> Result<f64, String> {
    Some(parse_rise(text)?).filter(|share| *share < 1.0).ok_or_else(|| "give less than 100%".to_owned())
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    if args.save.is_some() && args.candidate.is_none() && args.command.is_empty() {
        args.candidate = args.baseline.take();
    }
    args.validate()?;
    let outputs = args.output.open()?;
    let scripts = args.baseline.iter().chain(&args.candidate);
    let inputs = args.trials.inputs().files(&args.budget).command(scripts).command(&args.command);
    // Only --save may update the file of --against.
    outputs.admit(args.save.as_deref(), &inputs)?;
    outputs.spare_all(&inputs.files(&args.against))?;
    let store = args.save.as_deref().map(Destination::open).transpose()?;
    let keep = |folder| {
        Recordings::open(folder, &["baseline", "candidate"], args.trials.arguments.shows_everywhere())
    };
    let recordings = args.keep_recordings.as_deref().map(keep).transpose()?;
    let runner = Runner { recordings, ..args.trials.runner(Vec::new())? };
    args.save.as_deref().map(StoredBaseline::check_replaceable).transpose()?;
    let load = |path: &PathBuf| {
        StoredBaseline::load(path, &runner, !args.trials.no_trace)
            .with_context(|| format!("cannot use the baseline {}", path.display()))
    };
    let against = args.against.as_ref().map(load).transpose()?;
    let gate = args.gate(against.as_ref())?;

    let stored = Evidence::of([Vec::new(), against.iter().flat_map(|old| old.trials.clone()).collect()]);
    let evidence =
        args.trials.course(&runner, &args.jobs(), |course| course.play(&gate, stored, |_, _| ()))?;
    let mut check = gate.judge(&evidence);
    args.describe_sides(&mut check);

    let only_stores = args.baseline.is_none() && args.against.is_none() && args.budget.is_none();
    let status = match check.verdict {
        // A deadlock stops the trials too.
        Verdict::Regression => exit::REGRESSION,
        _ if evidence.cut_short => exit::FAILED,
        _ if only_stores => 0,
        Verdict::Pass => 0,
        Verdict::NotBetter => exit::REGRESSION,
        Verdict::Inconclusive => exit::INCONCLUSIVE,
    };
    let stored = store.map_or(Ok(()), |store| {
        if status != 0 && (args.baseline.is_none() || evidence.cut_short) {
            notice(&format!("{store} is left as it was, since the check did not pass"));
            return Ok(());
        }
        let runs = check.candidate.untraced_runs.max(check.candidate.traced_runs);
        if evidence.out_of_time && runs < args.runs.or(args.max_runs).unwrap_or(usize::MAX).min(RUNS_TO_STORE)
        {
            bail!("{store} is left as it was, since only {runs} runs fitted the time; raise --time-budget");
        }
        let kept = against.filter(|_| !gate.is_improvement(&evidence)).inspect(|_| {
            notice(&format!("{store} keeps the baseline's runs, since the candidate is not clearly better"));
        });
        let mut baseline = kept.unwrap_or_else(|| StoredBaseline::of(&gate, &runner, &evidence));
        baseline.command = args.trials.arguments.shown(&baseline.command);
        store.write(baseline.to_text().as_bytes())
    });
    match args.save.filter(|_| only_stores && status == 0) {
        Some(file) => stored.and_then(|()| report_stored(outputs, &check, &file))?,
        None => report(outputs, &check).and(stored)?,
    }
    Ok(ExitCode::from(status))
}

impl Args {
    fn candidate(&self) -> Option<Template> {
        self.candidate.as_deref().map(Template::script).or_else(|| Template::new(self.command.clone()))
    }

    fn validate(&self) -> Result<()> {
        let has_figures = !self.trials.measures().figures.is_empty();
        let only_watches =
            !self.trials.traces_the_command() && self.trials.duration.is_some() && !has_figures;
        if self.candidate().is_none() && (!only_watches || self.baseline.is_some()) {
            bail!("nothing to judge: give --candidate 'CMD', or --pid PID and --duration to watch a server");
        }
        if self.baseline.is_none()
            && [&self.against, &self.budget, &self.save].iter().all(|file| file.is_none())
        {
            bail!("nothing to compare with: give --baseline 'CMD', --against FILE or --budget FILE");
        }
        if [&self.baseline, &self.candidate].into_iter().flatten().any(|script| script.trim().is_empty()) {
            bail!("a command is empty; if it comes from a variable, check that the variable is set");
        }
        if self.trials.no_trace && !has_figures {
            bail!("with --duration and --no-trace nothing is measured; give --metric REGEX");
        }
        if self.prove_better && self.baseline.is_none() && self.against.is_none() {
            bail!(
                "--prove-better needs two sides; give --candidate 'CMD' with --baseline 'CMD' or --against FILE"
            );
        }
        if self.prove_better && !has_figures {
            bail!(
                "--prove-better needs a figure, and with --duration the wall time is none; give --metric REGEX"
            );
        }
        Ok(())
    }

    fn gate(&self, against: Option<&StoredBaseline>) -> Result<Gate> {
        let measures = self.trials.measures();
        let read_budgets = |path: &PathBuf| {
            let read =
                || anyhow::Ok(Budgets::parse(&input::read(path, input::TYPED_MIB)?, &measures.figures)?);
            read().with_context(|| format!("cannot use the budgets in {}", path.display()))
        };
        let budgets = self.budget.as_ref().map(read_budgets).transpose()?.unwrap_or_default();
        if self.trials.no_trace && budgets.limits_locks() {
            bail!("the budgets limit locks, which --no-trace does not measure");
        }
        let baseline = match (&self.baseline, against.zip(self.against.as_ref())) {
            (Some(command), _) => Baseline::Interleaved { command: command.clone() },
            (_, Some((stored, path))) => Baseline::Stored {
                command: stored.command.clone(),
                file: path.display().to_string(),
                machine: stored.machine.clone(),
            },
            _ => Baseline::None,
        };
        let candidate = self.candidate.clone().or(self.candidate().map(|command| command.to_string()));
        let least_runs = if self.save.is_some() { RUNS_TO_STORE } else { 0 };
        let schedule = match (self.runs, self.max_runs) {
            (Some(runs), _) => Schedule::exactly(runs),
            (None, Some(most)) => Schedule::between(least_runs, most),
            (None, None) => Schedule::at_least(least_runs),
        };
        Ok(Gate {
            baseline,
            candidate: candidate.unwrap_or("(none)".to_owned()),
            machine: this_machine(),
            measures,
            thresholds: Thresholds {
                significance: self.significance,
                metric_effect: self.min_effect,
                lock_effect: self.min_lock_effect,
                lock_cost: self.min_lock_cost,
            },
            budgets,
            schedule: schedule.within(self.time_budget),
            proves_better: self.prove_better,
            trace: !self.trials.no_trace,
            accepted_blind_spots: self.accept_blind_spot.clone(),
            accepts_other_machine: self.accept_other_machine,
        })
    }

    /// Leaves out the commands' arguments, and says what was compared where they then read the same.
    fn describe_sides(&self, check: &mut Check) {
        let commands = check.baseline.as_ref().map(|baseline| [&baseline.command, &check.candidate.command]);
        let shown = |command: &str| self.trials.arguments.shown(command);
        let (are_same, read_same) =
            commands.map_or((false, false), |[old, new]| (old == new, shown(old) == shown(new)));
        let hooks = self.trials.hooks_with("side").join(" and ");
        let baseline = check.baseline.iter_mut().map(|side| ("baseline", side));
        for (name, side) in baseline.chain([("candidate", &mut check.candidate)]) {
            side.command = shown(&side.command);
            side.differs_by = match (read_same && self.baseline.is_some(), are_same) {
                (true, _) if !hooks.is_empty() => Some(format!("with side={name} in {hooks}")),
                (true, false) if name == "candidate" => {
                    Some("other arguments; --arguments show has them".to_owned())
                }
                _ => None,
            };
        }
    }

    /// In the order of the gate's variants.
    fn jobs(&self) -> Vec<Job> {
        let job = |side: &str, command| {
            // Only hooks learn the side, so that the two commands' environments are the same.
            let hook_params = Params::from([("side".to_owned(), side.to_owned())]);
            Job { label: side.to_owned(), command, hook_params, ..Job::default() }
        };
        let baseline = self.baseline.as_deref().map(|script| job("baseline", Some(Template::script(script))));
        [job("candidate", self.candidate())].into_iter().chain(baseline).collect()
    }
}

fn report(outputs: Outputs<CheckFormat>, check: &Check) -> Result<()> {
    outputs.write(|format, out| match format {
        CheckFormat::Text => Ok(out.write_all(views::check(check).to_text().as_bytes())?),
        CheckFormat::Markdown => Ok(out.write_all(views::check(check).to_markdown().as_bytes())?),
        CheckFormat::Junit => Ok(out.write_all(views::junit(check)?.as_bytes())?),
        CheckFormat::Json => Ok(data::write_json(check, out)?),
        CheckFormat::Html => Ok(html::gate(check, out)?),
    })
}

/// Nothing was compared, so there is no verdict.
fn report_stored(outputs: Outputs<CheckFormat>, check: &Check, file: &Path) -> Result<()> {
    let side = &check.candidate;
    let message = format!(
        "Stored {} untraced and {} traced runs in {}.",
        side.untraced_runs,
        side.traced_runs,
        file.display()
    );
    let mut document = lockscope_views::Document::default();
    for sentence in [&message].into_iter().chain(&check.doubts) {
        document.paragraph(sentence);
    }
    let file = file.to_string_lossy();
    let json = serde_json::json!({"schema": SCHEMA_VERSION, "verdict": null, "saved": file, "baseline": side, "doubts": check.doubts});
    outputs.write(|format, out| match format {
        CheckFormat::Text => Ok(out.write_all(document.to_text().as_bytes())?),
        CheckFormat::Markdown => Ok(out.write_all(document.to_markdown().as_bytes())?),
        CheckFormat::Junit => Ok(out.write_all(views::junit_without_verdict(&message)?.as_bytes())?),
        CheckFormat::Json => Ok(data::write_json(&json, out)?),
        CheckFormat::Html => Ok(html::gate(check, out)?),
    })
}
