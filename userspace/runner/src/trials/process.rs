//! One run of a command or a hook: its output, its CPUs, and its end.

use super::deadlock::Watchdog;
use anyhow::{Context, Result};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(50);
/// From SIGTERM to SIGKILL.
const GRACE: Duration = Duration::from_secs(5);
const SEARCHED_BYTES: u64 = 16 << 20;
const QUOTED_LINES: usize = 20;
const QUOTED_CHARACTERS: usize = 400;

/// The CPUs that this process may run on.
pub fn allowed_cpus() -> Vec<usize> {
    let allowed = sched_getaffinity(Pid::from_raw(0)).unwrap_or_default();
    (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu) == Ok(true)).collect()
}

/// Limits the command, and all that it starts, to the first `count` allowed CPUs.
pub(super) fn pin(command: &mut Command, count: usize) -> io::Result<()> {
    let mut cpus = CpuSet::new();
    allowed_cpus().into_iter().take(count).try_for_each(|cpu| cpus.set(cpu))?;
    // SAFETY: between fork and exec the closure makes one system call, and allocates nothing.
    unsafe { command.pre_exec(move || Ok(sched_setaffinity(Pid::from_raw(0), &cpus)?)) };
    Ok(())
}

/// Files and not pipes: nothing has to drain them during a trial, and a daemon may keep them open.
pub(super) struct Capture([File; 2]);

impl Capture {
    /// Also gives the command a process group, so that all of it can be ended.
    pub fn attach(command: &mut Command) -> Result<Self> {
        let file = || {
            tempfile::tempfile().context("cannot keep a command's output; set TMPDIR to a writable directory")
        };
        let [stdout, stderr] = [file()?, file()?];
        [&stdout, &stderr].into_iter().for_each(crate::give_to_caller);
        command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).process_group(0);
        Ok(Self([stdout, stderr]))
    }

    /// Standard output, then standard error; of a very long one, the end.
    pub fn streams(&self) -> Result<Vec<String>> {
        let end = |file: &File| {
            let length = file.metadata()?.len();
            let mut bytes = vec![0; length.min(SEARCHED_BYTES) as usize];
            file.read_exact_at(&mut bytes, length.saturating_sub(SEARCHED_BYTES))?;
            Ok(String::from_utf8_lossy(&bytes).into_owned())
        };
        self.0.iter().map(end).collect()
    }
}

/// The last lines of each stream, for the report of a failure.
pub(super) fn quote(streams: &[String]) -> String {
    let mut quoted: Vec<String> = Vec::new();
    for lines in streams.iter().map(|text| text.lines().collect::<Vec<_>>()) {
        let last = &lines[lines.len().saturating_sub(QUOTED_LINES)..];
        quoted.extend(last.iter().map(|line| line.chars().take(QUOTED_CHARACTERS).collect()));
    }
    quoted.join("\n")
}

/// Why a command was told to end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Cut {
    Duration,
    Timeout,
    Interrupt,
    /// With what is known of it.
    Deadlock(String),
}

#[derive(Default)]
pub(super) struct Limits<'a> {
    pub duration: Option<Duration>,
    pub timeout: Option<Duration>,
    pub interrupted: Option<&'a AtomicBool>,
    pub watchdog: Option<Watchdog<'a>>,
}

pub(super) struct Ran {
    pub group: Pid,
    pub status: Option<ExitStatus>,
    pub cut: Option<Cut>,
    pub wall: Duration,
}

impl Limits<'_> {
    /// Calls `wait` until it gives a result, and signals the process group once a limit is reached.
    pub fn watch<T>(mut self, group: Pid, mut wait: impl FnMut(Duration) -> Option<T>) -> (T, Option<Cut>) {
        let start = Instant::now();
        let limits = [(self.duration, Cut::Duration), (self.timeout, Cut::Timeout)];
        let first =
            limits.into_iter().filter_map(|(limit, cut)| Some((limit?, cut))).min_by_key(|limit| limit.0);
        let mut cut: Option<(Cut, Instant)> = None;
        loop {
            let limit = first.as_ref().filter(|_| cut.is_none());
            let left = limit.map_or(POLL, |(limit, _)| limit.saturating_sub(start.elapsed()));
            if let Some(result) = wait(left.min(POLL)) {
                return (result, cut.map(|(cut, _)| cut));
            }
            if let Some((_, since)) = &cut {
                if since.elapsed() > GRACE {
                    end_group(group);
                }
                continue;
            }
            let interrupted = self.interrupted.is_some_and(|flag| flag.load(Ordering::Relaxed));
            let due = interrupted
                .then_some(Cut::Interrupt)
                .or_else(|| limit.filter(|limit| start.elapsed() >= limit.0).map(|limit| limit.1.clone()))
                .or_else(|| self.watchdog.as_mut()?.look(group.as_raw() as u32).map(Cut::Deadlock));
            if let Some(due) = due {
                let _ = killpg(group, Signal::SIGTERM);
                cut = Some((due, Instant::now()));
            }
        }
    }

    /// Runs a command without tracing. A thread of its own notes the time of the exit.
    pub fn run(self, command: &mut Command) -> io::Result<Ran> {
        let start = Instant::now();
        let mut child = command.spawn()?;
        let group = Pid::from_raw(child.id() as i32);
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || sender.send((child.wait(), start.elapsed())));
        let ((status, wall), cut) = self.watch(group, |timeout| receiver.recv_timeout(timeout).ok());
        Ok(Ran { group, status: Some(status?), cut, wall })
    }
}

pub(super) fn end_group(group: Pid) {
    let _ = killpg(group, Signal::SIGKILL);
}

/// Lets the rest of a group that got SIGTERM finish its output: a shell ends before its children do.
pub(super) fn await_group(group: Pid) {
    let start = Instant::now();
    while killpg(group, None).is_ok() && start.elapsed() < GRACE / 5 {
        std::thread::sleep(POLL / 10);
    }
}
