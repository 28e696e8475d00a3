//! One trace, from loading the probes to the last snapshot.

use crate::capture::Plan;
use crate::engine::CaptureThread;
use crate::launch::{ExitWatch, Launched};
use crate::{Error, Scope, Target, TraceOptions, catch_interrupts, machine, resolve};
use lockscope_model::{BlindSpot, Loss, Snapshot, TraceInfo};
use std::process::{Child, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant, SystemTime};

/// A signal may be delivered to another thread, so waiting is cut into slices.
const WAIT_SLICE: Duration = Duration::from_millis(50);

/// Without the handlers a signal ends the process, and the kernel detaches the probes.
static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| catch_interrupts().unwrap_or_default());

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ended {
    /// The launched command, or the process given by `--pid`, has exited. With a duration, so have its
    /// descendants.
    TargetExited,
    DurationElapsed,
    /// Ctrl-C, SIGTERM or SIGHUP arrived.
    Interrupted,
}

pub struct Finished {
    /// Everything since the last snapshot, with open waits counted as unfinished.
    pub snapshot: Snapshot,
    /// Null when no command was launched, or when it was still running and had to be ended.
    pub status: Option<ExitStatus>,
}

/// Detached, and so free of cost. Loading them anew takes longer than a short trial.
pub struct LoadedProbes(CaptureThread);

/// A running trace. A thread of its own drains the probes, so the owner need not call in promptly.
/// Dropping it detaches the probes and ends a launched command.
pub struct Session {
    info: TraceInfo,
    launched: Option<Launched>,
    /// The process whose exit ends the trace.
    exit: Option<ExitWatch>,
    deadline: Option<Instant>,
    traces_command: bool,
    /// `exit` began as the ancestor of all that is traced, and not as a command that only supplies the load.
    watches_ancestor: bool,
    /// The trace ended with that process, whatever it had started.
    ended_with_ancestor: bool,
    capture: CaptureThread,
}

impl Session {
    /// Loads the probes, then launches the command, if there is one.
    pub fn start(target: Target, options: &TraceOptions) -> Result<Self, Error> {
        Self::start_with(target, options, None)
    }

    /// `loaded` must come from a session with the same options.
    pub(crate) fn start_with(
        target: Target,
        options: &TraceOptions,
        loaded: Option<LoadedProbes>,
    ) -> Result<Self, Error> {
        if !machine::has_own_proc() {
            return Err(Error::ForeignProc);
        }
        let (description, target_arguments) = resolve::describe(&target);
        let mut programs = target.command.as_ref().map(resolve::programs).transpose()?.unwrap_or_default();
        if !matches!(target.scope, Scope::Command | Scope::All) {
            programs.clear();
        }
        let scope = resolve::probe_scope(&target.scope)?;
        let attached = match target.scope {
            Scope::Pid(pid) => Some(ExitWatch::new(pid)?),
            _ => None,
        };
        let symbols = lockscope_symbols::Options {
            wrappers: options.wrappers.clone(),
            debug_dirs: options.debug_dirs.clone(),
            debuginfod: options.debuginfod.clone(),
        };
        let plan = Plan { scope, options: options.clone(), symbols, programs };
        let mut capture = match loaded.filter(|_| target.scope == Scope::Command) {
            Some(LoadedProbes(mut capture)) => capture.begin_again(plan).map(|()| capture)?,
            None => CaptureThread::start(plan)?,
        };
        LazyLock::force(&INTERRUPTED);

        let started = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let deadline = target.duration.and_then(|duration| Instant::now().checked_add(duration));
        let launched = target.command.map(Launched::spawn).transpose()?;
        capture.command_launched()?;
        let exit = launched.as_ref().map(|launched| ExitWatch::new(launched.child.id())).transpose()?;
        let budget = ("overhead_budget".to_owned(), options.overhead.to_string());
        let tracer = ("tracer_pid".to_owned(), std::process::id().to_string());
        let trigger = options.trigger.map(|it| (TraceInfo::TRIGGER.to_owned(), it.as_nanos().to_string()));
        let info = TraceInfo {
            target: description,
            target_arguments,
            machine: machine::this_machine(),
            started_unix_ns: started.as_nanos() as u64,
            lockscope_version: env!("CARGO_PKG_VERSION").to_owned(),
            settings: machine::settings().into_iter().chain([budget, tracer]).chain(trigger).collect(),
        };
        let traces_command = target.scope == Scope::Command;
        let watches_ancestor = traces_command || (launched.is_none() && attached.is_some());
        Ok(Self {
            info,
            launched,
            exit: exit.or(attached),
            deadline,
            traces_command,
            watches_ancestor,
            ended_with_ancestor: false,
            capture,
        })
    }

    pub fn info(&self) -> &TraceInfo {
        &self.info
    }

    /// The launched command, whose pipes the caller may take.
    pub fn child(&mut self) -> Option<&mut Child> {
        self.launched.as_mut().map(|launched| &mut launched.child)
    }

    /// Waits for the trace to end, for at most `timeout`.
    pub fn wait(&mut self, timeout: Duration) -> Result<Option<Ended>, Error> {
        let began = Instant::now();
        loop {
            let left = self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            let slice =
                timeout.saturating_sub(began.elapsed()).min(WAIT_SLICE).min(left.unwrap_or(WAIT_SLICE));
            match &self.exit {
                Some(exit) if exit.has_exited_within(slice) && !INTERRUPTED.load(Ordering::Relaxed) => {
                    if !self.follow_descendant()? {
                        return Ok(Some(Ended::TargetExited));
                    }
                }
                Some(_) => {}
                None => std::thread::sleep(slice),
            }
            if INTERRUPTED.load(Ordering::Relaxed) {
                return Ok(Some(Ended::Interrupted));
            }
            if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Ok(Some(Ended::DurationElapsed));
            }
            if began.elapsed() >= timeout {
                return Ok(None);
            }
        }
    }

    /// After an exit, as of a server's parent when it becomes a daemon. Without a duration that could last for ever.
    fn follow_descendant(&mut self) -> Result<bool, Error> {
        self.ended_with_ancestor = self.watches_ancestor && self.deadline.is_none();
        if !self.watches_ancestor || self.deadline.is_none() {
            return Ok(false);
        }
        let runs =
            |&pid: &u32| ExitWatch::new(pid).ok().filter(|exit| !exit.has_exited_within(Duration::ZERO));
        let mut tried = Vec::new();
        loop {
            // One may fork and exit between the list and the look at it, so the list is read until it stays.
            let survivors = self.capture.survivors()?;
            if let Some(exit) = survivors.iter().find_map(runs) {
                self.exit = Some(exit);
                return Ok(true);
            }
            if survivors == tried {
                return Ok(false);
            }
            tried = survivors;
        }
    }

    /// Everything since the start, or since the last snapshot.
    pub fn snapshot(&mut self) -> Result<Snapshot, Error> {
        self.capture.snapshot()
    }

    /// Stops tracing, and ends a launched command that still runs.
    pub fn finish(self) -> Result<Finished, Error> {
        self.finish_and_keep_probes().map(|(finished, _)| finished)
    }

    /// The probes serve again only if no thread is left that has state in them.
    pub(crate) fn finish_and_keep_probes(mut self) -> Result<(Finished, Option<LoadedProbes>), Error> {
        let mut last = self.capture.finish()?;
        if self.ended_with_ancestor && !last.survivors.is_empty() {
            last.snapshot.blind_spots.insert(BlindSpot::CutShort);
        }
        let mut status = None;
        if let Some(launched) = &mut self.launched {
            status = launched.status()?;
            // Other scopes have no processes that are ours to end.
            launched.end(if self.traces_command { &last.survivors } else { &[] })?;
        }
        let is_clean = self.traces_command
            && last.survivors.is_empty()
            && !last.snapshot.lost.has(Loss::ProcessEventsDropped);
        Ok((Finished { snapshot: last.snapshot, status }, is_clean.then_some(LoadedProbes(self.capture))))
    }
}
