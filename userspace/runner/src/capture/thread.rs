//! Runs a [`Capture`] on a thread of its own, and passes requests to it.

use super::Capture;
use crate::kernel::KernelSource;
use crate::{Error, TraceOptions};
use lockscope_model::Snapshot;
use lockscope_probe::kernel::Features;
use lockscope_probe::{Config, Probes, Scope, Storage, Walk};
use lockscope_symbols::kernel::KernelSymbols;
use nix::poll::{PollFd, PollFlags, poll};
use std::io::{PipeReader, PipeWriter, Read, Write};
use std::ops::RangeInclusive;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::thread::JoinHandle;
use std::time::Instant;

/// Plain samples wake nobody, so this is how long new contention can go unnoticed. Each wake-up takes a CPU
/// from the target, so it grows with the trace.
const POLL_MS: RangeInclusive<u128> = 20..=100;
const POLL_FOR_SYMBOLS_MS: u8 = 3;
const POLLS_IN_TRACE: u128 = 50;
/// The thread must get a CPU while the target saturates them all, before short-lived processes are gone.
const NICENESS: i32 = -15;

pub(crate) struct Plan {
    pub scope: Scope,
    pub options: TraceOptions,
    pub symbols: lockscope_symbols::Options,
    /// Files that are about to run, whose probe headers must be attached before they do.
    pub programs: Vec<PathBuf>,
}

pub(crate) struct LastWords {
    pub snapshot: Snapshot,
    /// The target's processes that were still alive.
    pub survivors: Vec<u32>,
}

enum Request {
    Launched(Sender<Result<(), Error>>),
    Snapshot(Sender<Result<Snapshot, Error>>),
    Survivors(Sender<Result<Vec<u32>, Error>>),
    /// Ends the trace and detaches the probes.
    Finish(Sender<Result<LastWords, Error>>),
    BeginAgain(Box<Plan>, Sender<Result<(), Error>>),
}

pub(crate) struct CaptureThread {
    link: Option<(Sender<Request>, PipeWriter)>,
    thread: Option<JoinHandle<Result<(), Error>>>,
}

impl CaptureThread {
    /// Returns once tracing is on.
    pub fn start(plan: Plan) -> Result<Self, Error> {
        let symbols = KernelSymbols::new(&plan.symbols);
        symbols.read_ahead();
        let features = Features::probe();
        if features.sleeps_in_tracepoints() {
            return Err(lockscope_probe::Error::SleepsInTracepoints.into());
        }
        let mut kernel = KernelSource::new(&plan.options, symbols, &features);
        let config = Config {
            scope: plan.scope,
            futex_calls: plan.options.futex_calls,
            multiple_uprobes: features.has_multiple_uprobes(),
            lockless_user_reads: features.has_lockless_user_reads(),
            capacity: plan.options.capacity,
            kernel: kernel.programs.clone(),
        };
        let (requests, inbox) = mpsc::channel();
        let (bell, bell_pull) = std::io::pipe().map_err(Error::Thread)?;
        let (started, has_started) = mpsc::channel();
        let thread = std::thread::Builder::new().name("capture".into()).spawn(move || {
            let (mut storage, mut spare) = (Storage::uninit(), Storage::uninit());
            let probes = Probes::start(&mut storage, &config).or_else(|error| {
                let kernel = kernel.do_without(error)?;
                Probes::start(&mut spare, &Config { kernel, ..config.clone() })
            })?;
            // SAFETY: the call takes no pointer. On Linux it affects this thread alone.
            unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, NICENESS) };
            let capture = Capture::start(probes, kernel, &plan)?;
            let _ = started.send(());
            serve(capture, &inbox, bell)
        });
        let mut this =
            Self { link: Some((requests, bell_pull)), thread: Some(thread.map_err(Error::Thread)?) };
        has_started.recv().map_err(|_| this.failure())?;
        Ok(this)
    }

    fn failure(&mut self) -> Error {
        self.thread.take().and_then(|thread| thread.join().ok()?.err()).unwrap_or(Error::CaptureEnded)
    }

    fn ask<T>(&mut self, request: impl FnOnce(Sender<Result<T, Error>>) -> Request) -> Result<T, Error> {
        let (reply, answer) = mpsc::channel();
        if let Some((requests, bell_pull)) = &mut self.link {
            let _ = requests.send(request(reply));
            let _ = bell_pull.write(&[0]);
        }
        answer.recv().map_err(|_| self.failure())?
    }

    pub fn command_launched(&mut self) -> Result<(), Error> {
        self.ask(Request::Launched)
    }

    pub fn snapshot(&mut self) -> Result<Snapshot, Error> {
        self.ask(Request::Snapshot)
    }

    pub fn survivors(&mut self) -> Result<Vec<u32>, Error> {
        self.ask(Request::Survivors)
    }

    pub fn finish(&mut self) -> Result<LastWords, Error> {
        self.ask(Request::Finish)
    }

    /// After a trace that has left no survivors, with the same options and kind of scope.
    pub fn begin_again(&mut self, plan: Plan) -> Result<(), Error> {
        self.ask(|reply| Request::BeginAgain(Box::new(plan), reply))
    }
}

impl Drop for CaptureThread {
    fn drop(&mut self) {
        self.link = None;
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

fn serve(mut capture: Capture<'_>, inbox: &Receiver<Request>, mut bell: PipeReader) -> Result<(), Error> {
    loop {
        let mut sources =
            [bell.as_fd(), capture.probes.readiness()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        // An interrupted poll is as good as one that timed out.
        let timeout_ms = (capture.age().as_millis() / POLLS_IN_TRACE).clamp(*POLL_MS.start(), *POLL_MS.end());
        let _ = poll(
            &mut sources,
            if capture.postponed.is_empty() { timeout_ms as u8 } else { POLL_FOR_SYMBOLS_MS },
        );
        if sources[0].any() == Some(true) {
            let _ = bell.read(&mut [0]);
        }
        capture.read_events()?;
        match inbox.try_recv() {
            Ok(Request::Launched(reply)) => {
                capture.probes.command_launched();
                let _ = reply.send(Ok(()));
            }
            Ok(Request::Snapshot(reply)) => drop(reply.send(capture.snapshot(Walk::Periodic))),
            Ok(Request::Survivors(reply)) => {
                // The events that led to this request may have come since the last reading.
                let _ = reply.send(capture.read_events().map(|()| capture.processes.survivors().collect()));
            }
            Ok(Request::Finish(reply)) => {
                let snapshot = capture.snapshot(Walk::Last);
                let survivors = capture.processes.survivors().collect();
                capture.probes.detach();
                let _ = reply.send(snapshot.map(|snapshot| LastWords { snapshot, survivors }));
                let Ok(Request::BeginAgain(plan, reply)) = inbox.recv() else { return Ok(()) };
                let _ = reply.send(capture.begin_again(&plan));
            }
            Ok(Request::BeginAgain(..)) | Err(TryRecvError::Disconnected) => return Ok(()),
            Err(TryRecvError::Empty) if Instant::now() >= capture.next_drain => {
                capture.drain(Walk::Periodic)?;
            }
            Err(TryRecvError::Empty) => capture.answer_surge(),
        }
    }
}
