//! Runs one trial of a command, traced or not, between its hooks.

use super::command::{Template, shell_command};
use super::deadlock::Watchdog;
use super::error::{TrialError, failed};
use super::fallback::Fallback;
use super::process::{self, Capture, Cut, Limits, Ran};
use super::readings::Readings;
use super::recordings::Recordings;
use super::setting::Setting;
use crate::session::LoadedProbes;
use crate::{Caller, Ended, Error, Scope, Session, Target, TraceOptions};
use lockscope_analysis::report;
use lockscope_model::merge::Merger;
use lockscope_model::trials::{Measures, Params, Profile, Trial};
use nix::unistd::Pid;
use std::cell::Cell;
use std::io::{self, Read, Write};
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// Around every trial, in this order.
#[derive(Clone, Debug, Default)]
pub struct Hooks {
    pub setup: Option<String>,
    /// A parameter, and the file that takes its value.
    pub writes: Vec<(String, PathBuf)>,
    pub apply: Option<String>,
    /// After the command, also when anything before it failed or was interrupted.
    pub cleanup: Option<String>,
}

impl Hooks {
    pub fn scripts(&self) -> impl Iterator<Item = &String> {
        [&self.setup, &self.apply, &self.cleanup].into_iter().flatten()
    }
}

/// What the trials of one variant run.
#[derive(Clone, Debug, Default)]
pub struct Job {
    pub label: String,
    /// Null to watch the scope for the duration, without a load.
    pub command: Option<Template>,
    pub params: Params,
    pub hook_params: Params,
    pub cpus: Option<usize>,
}

pub struct Runner {
    pub scope: Scope,
    /// Read after the hooks, for a server that they restart. It takes the place of `scope`.
    pub pid_file: Option<PathBuf>,
    pub trace: TraceOptions,
    /// Whether a deadlock in an untraced trial may be traced.
    pub may_trace: bool,
    pub recordings: Option<Recordings>,
    pub report: report::Options,
    pub readings: Readings,
    pub hooks: Hooks,
    /// Runs the commands. Hooks keep our privileges, as they are there to restart services and load modules.
    pub run_as: Option<Caller>,
    /// Ends the command, and is no failure.
    pub duration: Option<Duration>,
    /// Ends the command or a hook, and fails the trial.
    pub timeout: Option<Duration>,
    pub show_output: bool,
    pub interrupted: Arc<AtomicBool>,
    /// Those of the last traced trial, where they can serve the next.
    pub probes: Cell<Option<LoadedProbes>>,
}

impl Runner {
    pub fn run(&self, job: &Job, round: usize, traced: bool) -> Result<Trial, TrialError> {
        if self.interrupted.load(Ordering::Relaxed) {
            return Err(TrialError::Interrupted);
        }
        let cleanup = self.hooks.cleanup.as_ref().map(|script| shell_command(script, &job.hook_params));
        let fallback = cleanup.map(|cleanup| Fallback::arm(&cleanup, Stdio::null()));
        let trial = panic::catch_unwind(AssertUnwindSafe(|| {
            self.hook("--setup", &self.hooks.setup, job).and_then(|()| self.with_settings(job, round, traced))
        }));
        drop(fallback);
        // The interrupt that ended the trial must not end its clean-up; a further one does.
        let interrupted = self.interrupted.swap(false, Ordering::Relaxed);
        let cleaned = self.hook("--cleanup", &self.hooks.cleanup, job);
        self.interrupted.fetch_or(interrupted, Ordering::Relaxed);
        match (trial.unwrap_or_else(|panic| panic::resume_unwind(panic)), cleaned) {
            (Ok(_) | Err(TrialError::Interrupted), Err(error)) => Err(error),
            (trial, _) => trial,
        }
    }

    pub fn measures(&self) -> Measures {
        self.readings.measures(self.duration.is_none())
    }

    /// All that a trial of this job runs.
    pub(super) fn commands(&self, job: &Job) -> Vec<Command> {
        let hooks = self.hooks.scripts().map(|script| shell_command(script, &job.hook_params));
        hooks.chain(job.command.as_ref().map(|command| command.command(&job.params))).collect()
    }

    fn with_settings(&self, job: &Job, round: usize, traced: bool) -> Result<Trial, TrialError> {
        let fails_trial = |error| failed(format!("{error:#}"));
        let mut settings = Vec::new();
        for (name, path) in &self.hooks.writes {
            let mut setting = Setting::file(path).map_err(fails_trial)?;
            setting.set(&job.hook_params[name]).map_err(fails_trial)?;
            settings.push(setting);
        }
        let trial =
            self.hook("--apply", &self.hooks.apply, job).and_then(|()| self.measure(job, round, traced));
        settings.iter_mut().rev().try_for_each(Setting::restore).map_err(fails_trial)?;
        trial
    }

    fn limits(&self) -> Limits<'_> {
        let server = if let Ok(Scope::Pid(pid)) = self.scope() { Some(pid) } else { None };
        let watchdog = Some(Watchdog::new(self.may_trace.then_some(&self.trace), server));
        Limits {
            duration: self.duration,
            timeout: self.timeout,
            interrupted: Some(&self.interrupted),
            watchdog,
        }
    }

    fn prepare(mut command: Command, job: &Job) -> Result<(Command, Capture), TrialError> {
        let pinned = job.cpus.map_or(Ok(()), |cpus| process::pin(&mut command, cpus));
        pinned.map_err(|error| failed(format!("cannot choose its CPUs: {error}")))?;
        let capture = Capture::attach(&mut command)?;
        Ok((command, capture))
    }

    /// What a hook leaves running, such as a server, stays.
    fn hook(&self, flag: &str, script: &Option<String>, job: &Job) -> Result<(), TrialError> {
        let Some(script) = script else { return Ok(()) };
        let (mut command, capture) = Self::prepare(shell_command(script, &job.hook_params), job)?;
        let ran = Limits { duration: None, watchdog: None, ..self.limits() }.run(&mut command);
        let ran = ran.map_err(|error| failed(format!("cannot run {flag}: {error}")))?;
        self.judge(&format!("the {flag} hook"), &ran, &capture).map(drop)
    }

    fn measure(&self, job: &Job, round: usize, traced: bool) -> Result<Trial, TrialError> {
        let Some(template) = &job.command else { return self.watch_without_load(job, round) };
        let (mut command, capture) = Self::prepare(template.command(&job.params), job)?;
        self.run_as.inspect(|caller| caller.adopt(&mut command));
        let (ran, profile) = if traced {
            self.trace(command, job, round).map(|(ran, profile)| (ran, Some(profile)))?
        } else {
            let ran = self.limits().run(&mut command);
            let program = command.get_program().display();
            (ran.map_err(|error| failed(format!("cannot run {program}: {error}")))?, None)
        };
        if ran.cut.is_some() {
            process::await_group(ran.group);
        }
        // Whatever it left running would disturb the next trial.
        process::end_group(ran.group);
        let streams = self.judge("the command", &ran, &capture)?;
        Ok(Trial { profile, ..self.readings.read(&streams, ran.wall, round)? })
    }

    /// The output of a run that succeeded.
    fn judge(&self, what: &str, ran: &Ran, capture: &Capture) -> Result<Vec<String>, TrialError> {
        let streams = capture.streams()?;
        if self.show_output {
            let _ = io::stderr().write_all(streams.concat().as_bytes());
        }
        let reason = match (&ran.cut, ran.status) {
            (Some(Cut::Deadlock(cycle)), _) => return Err(TrialError::Deadlocked(cycle.clone())),
            (Some(Cut::Interrupt), _) => return Err(TrialError::Interrupted),
            (Some(Cut::Timeout), _) => format!("{what} ran past --timeout"),
            (Some(Cut::Duration), _) => return Ok(streams),
            (None, Some(status)) if status.success() => return Ok(streams),
            (None, Some(status)) => format!("{what} ended with {status}"),
            (None, None) => format!("the traced process exited before {what} did"),
        };
        Err(TrialError::Failed { reason, output: process::quote(&streams) })
    }

    fn scope(&self) -> Result<Scope, TrialError> {
        let Some(path) = &self.pid_file else { return Ok(self.scope.clone()) };
        let text = std::fs::File::open(path)
            .and_then(|file| io::read_to_string(file.take(64)))
            .map_err(|error| failed(format!("cannot read {}: {error}", path.display())))?;
        let pid = text.split_whitespace().next().and_then(|word| word.parse().ok());
        pid.map(Scope::Pid)
            .ok_or_else(|| failed(format!("{} does not start with a process id", path.display())))
    }

    fn start(&self, target: Target) -> Result<Session, TrialError> {
        Session::start_with(target, &self.trace, self.probes.take()).map_err(|error| match error {
            // A value may name the program, and a hook may have failed to start the server.
            Error::NoSuchCommand(_) | Error::Launch { .. } => failed(error.to_string()),
            Error::NoSuchProcess(_) if self.pid_file.is_some() => failed(error.to_string()),
            _ => error.into(),
        })
    }

    fn trace(&self, command: Command, job: &Job, round: usize) -> Result<(Ran, Profile), TrialError> {
        let target = Target { scope: self.scope()?, command: Some(command), duration: None };
        let mut session = self.start(target)?;
        let child = session.child().expect("a command was launched");
        let group = Pid::from_raw(child.id() as i32);
        let (ended, cut) = self.limits().watch(group, |timeout| session.wait(timeout).transpose());
        let cut = if ended? == Ended::Interrupted { Some(Cut::Interrupt) } else { cut };
        let (status, profile) = self.finish(session, job, round)?;
        Ok((Ran { group, status, cut, wall: Duration::from_nanos(profile.duration_ns) }, profile))
    }

    fn watch_without_load(&self, job: &Job, round: usize) -> Result<Trial, TrialError> {
        let target = Target { scope: self.scope()?, command: None, duration: self.duration };
        let mut session = self.start(target)?;
        match session.wait(Duration::MAX)? {
            Some(Ended::DurationElapsed) | None => {}
            Some(Ended::Interrupted) => return Err(TrialError::Interrupted),
            Some(Ended::TargetExited) => return Err(failed("the traced process exited".to_owned())),
        }
        let (_, profile) = self.finish(session, job, round)?;
        let trial = self.readings.read(&[], Duration::from_nanos(profile.duration_ns), round)?;
        Ok(Trial { profile: Some(profile), ..trial })
    }

    fn finish(
        &self,
        session: Session,
        job: &Job,
        round: usize,
    ) -> Result<(Option<ExitStatus>, Profile), TrialError> {
        let info = session.info().clone();
        let (finished, loaded) = session.finish_and_keep_probes()?;
        self.probes.set(loaded);
        if let Some(recordings) = &self.recordings {
            recordings.keep(&job.label, round, &info, &finished.snapshot)?;
        }
        let mut merger = Merger::default();
        merger.add(&finished.snapshot);
        let snapshot = merger.finish();
        let report = report::build(&info, &snapshot, &self.report);
        Ok((finished.status, lockscope_analysis::trials::profile(&report, &snapshot.lost)))
    }
}
