//! The flags that `tune` and `check` share.

mod figures;
mod progress;

use crate::output::ArgumentsFlag;
use crate::reporting::JudgementArgs;
use crate::target::ScopeArgs;
use crate::time::parse_duration;
use anyhow::{Result, bail};
use figures::FigureArgs;
use lockscope_model::trials::Measures;
use lockscope_runner::files::Inputs;
use lockscope_runner::trials::{Course, Hooks, Job, Runner};
use lockscope_runner::{Scope, catch_interrupts};
use progress::Bar;
use std::path::PathBuf;
use std::time::Duration;

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Trials")]
pub struct TrialArgs {
    /// Runs of each command that are thrown away first
    #[arg(long, value_name = "N", default_value_t = 1)]
    warmup: usize,
    /// Run this shell command before every trial, to start a service or reload a module
    #[arg(long, value_name = "CMD")]
    setup: Option<String>,
    /// Run this shell command after --setup, to change a live setting
    #[arg(long, value_name = "CMD")]
    apply: Option<String>,
    /// Run this shell command after every trial, also after a failure or Ctrl-C
    #[arg(long, value_name = "CMD")]
    cleanup: Option<String>,
    /// End the command after this long, and count the trial as finished
    #[arg(long, value_name = "TIME", value_parser = parse_limit)]
    pub duration: Option<Duration>,
    /// Fail a trial whose command or hook takes longer than this
    #[arg(long, value_name = "TIME", value_parser = parse_limit)]
    timeout: Option<Duration>,
    /// Run no traced trials; this needs no privileges, and says nothing about locks
    #[arg(long)]
    pub no_trace: bool,
    /// Copy the output of commands and hooks to standard error
    #[arg(long)]
    show_output: bool,
    #[command(flatten)]
    figures: FigureArgs,
    #[command(flatten)]
    pub scope: ScopeArgs,
    /// Trace the process whose id is in FILE, which is read anew after each --setup
    #[arg(long, value_name = "FILE", conflicts_with = "scope", help_heading = "Target")]
    pid_file: Option<PathBuf>,
    #[command(flatten)]
    judgement: JudgementArgs,
    #[command(flatten)]
    pub arguments: ArgumentsFlag,
}

pub fn parse_limit(text: &str) -> Result<Duration, String> {
    Some(parse_duration(text)?)
        .filter(|limit| !limit.is_zero())
        .ok_or_else(|| "give a time above 0".to_owned())
}

pub fn run_count() -> clap::builder::RangedU64ValueParser<usize> {
    (1..=100_000).into()
}

impl TrialArgs {
    pub fn measures(&self) -> Measures {
        self.figures.0.measures(self.duration.is_none())
    }

    pub fn inputs(&self) -> Inputs {
        let hooks = [&self.setup, &self.apply, &self.cleanup].into_iter().flatten();
        Inputs::default().files(&self.judgement.advice).files(&self.pid_file).command(hooks)
    }

    /// The flags of those that name this parameter.
    pub fn hooks_with(&self, parameter: &str) -> Vec<&'static str> {
        let hooks = [("--setup", &self.setup), ("--apply", &self.apply), ("--cleanup", &self.cleanup)];
        let names_it =
            |script: &Option<String>| script.as_ref().is_some_and(|script| script.contains(parameter));
        hooks.into_iter().filter(|(_, script)| names_it(script)).map(|(flag, _)| flag).collect()
    }

    pub fn traces_the_command(&self) -> bool {
        self.scope.scope() == Scope::Command && self.pid_file.is_none()
    }

    /// Shows the progress until `play` returns.
    pub fn course<T>(&self, runner: &Runner, jobs: &[Job], play: impl FnOnce(&Course) -> T) -> T {
        let warm_ups = if jobs.iter().all(|job| job.command.is_some()) { self.warmup } else { 0 };
        play(&Course { runner, jobs, warm_ups, progress: &Bar::new() })
    }

    /// From here on, Ctrl-C ends the trial and not the process.
    pub fn runner(&self, writes: Vec<(String, PathBuf)>) -> Result<Runner> {
        let figures = &self.figures.0.figures;
        for (index, (figure, _)) in figures.iter().enumerate() {
            if figures[..index].iter().any(|(earlier, _)| earlier.name == figure.name) {
                bail!("two figures are named {}; give each a name of its own", figure.name);
            }
        }
        Ok(Runner {
            scope: self.scope.scope(),
            pid_file: self.pid_file.clone(),
            trace: self.scope.options(),
            may_trace: !self.no_trace,
            recordings: None,
            report: self.judgement.options()?,
            readings: self.figures.0.clone(),
            hooks: Hooks {
                setup: self.setup.clone(),
                writes,
                apply: self.apply.clone(),
                cleanup: self.cleanup.clone(),
            },
            run_as: self.scope.run_as(),
            duration: self.duration,
            timeout: self.timeout,
            show_output: self.show_output,
            interrupted: catch_interrupts()?,
            probes: Default::default(),
        })
    }
}
