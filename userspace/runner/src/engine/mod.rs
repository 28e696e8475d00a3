//! Runs the tracer on a thread of its own, and passes requests to it.

mod cpu_supply;
mod looks;
mod scouting;
mod tracer;

use crate::capture::Plan;
use crate::source::Setup;
use crate::{Error, sources, system_calls};
use lockscope_model::Snapshot;
use lockscope_probe::{Config, Features, Probes, Storage, Walk};
use lockscope_symbols::kernel::KernelSymbols;
use nix::poll::{PollFd, PollFlags, poll};
use std::io::{PipeReader, PipeWriter, Read, Write};
use std::ops::RangeInclusive;
use std::os::fd::AsFd;
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::thread::JoinHandle;
use tracer::Tracer;

/// Plain samples wake nobody, so this is how long new contention can go unnoticed. Each wake-up takes a CPU
/// from the target, so it grows with the trace.
const POLL_MS: RangeInclusive<u64> = 20..=100;
const POLL_WHILE_BEHIND_MS: u8 = 3;
const POLLS_IN_TRACE: u64 = 50;
/// The thread must get a CPU while the target saturates them all, before short-lived processes are gone.
const NICENESS: i32 = -15;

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
        let (requests, inbox) = mpsc::channel();
        let (bell, bell_pull) = std::io::pipe().map_err(Error::Thread)?;
        let (started, has_started) = mpsc::channel();
        let thread = std::thread::Builder::new().name("capture".into()).spawn(move || {
            let mut storage = [Storage::uninit(), Storage::uninit()];
            let tracer = load(&mut storage, plan)?;
            let _ = started.send(());
            serve(tracer, &inbox, bell)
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

/// A kernel that refuses the sources' first choice of programs may still take their second.
fn load([first, second]: &mut [Storage; 2], plan: Plan) -> Result<Tracer<'_>, Error> {
    let kernel_symbols = KernelSymbols::new(&plan.symbols);
    kernel_symbols.read_ahead();
    let features = Features::probe();
    if features.sleeps_in_tracepoints() {
        return Err(lockscope_probe::Error::SleepsInTracepoints.into());
    }
    let (options, lockless_user_reads) = (&plan.options, features.has_lockless_user_reads());
    let config = Config { scope: plan.scope, lockless_user_reads, capacity: options.capacity };
    let attempt = |storage, refusal| {
        let setup = Setup { options, features: &features, kernel_symbols: &kernel_symbols, refusal };
        Probes::load(storage, &config, |programs| {
            system_calls::tell_programs(programs);
            sources::load(programs, &setup)
        })
    };
    let (probes, sources) = match attempt(first, None) {
        Err(lockscope_probe::Error::Refused { cause, .. }) => attempt(second, Some(cause)),
        loaded => loaded,
    }?;
    // SAFETY: the call takes no pointer. On Linux it affects this thread alone.
    unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, NICENESS) };
    Tracer::start(probes, sources, kernel_symbols, &features, plan)
}

fn serve(mut tracer: Tracer<'_>, inbox: &Receiver<Request>, mut bell: PipeReader) -> Result<(), Error> {
    let mut is_behind = false;
    loop {
        let mut ready =
            [bell.as_fd(), tracer.capture.probes.readiness()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        let timeout_ms =
            (tracer.age_ns() / 1_000_000 / POLLS_IN_TRACE).clamp(*POLL_MS.start(), *POLL_MS.end());
        let timeout_ms = timeout_ms.min(tracer.until_tick_ns().div_ceil(1_000_000));
        // An interrupted poll is as good as one that timed out.
        let _ = poll(&mut ready, if is_behind { POLL_WHILE_BEHIND_MS } else { timeout_ms as u8 });
        if ready[0].any() == Some(true) {
            let _ = bell.read(&mut [0]);
        }
        tracer.read_events()?;
        match inbox.try_recv() {
            Ok(Request::Launched(reply)) => {
                tracer.capture.probes.command_launched();
                let _ = reply.send(Ok(()));
            }
            Ok(Request::Snapshot(reply)) => drop(reply.send(tracer.snapshot(Walk::Periodic))),
            Ok(Request::Survivors(reply)) => {
                // The events that led to this request may have come since the last reading.
                let _ =
                    reply.send(tracer.read_events().map(|()| tracer.capture.processes.survivors().collect()));
            }
            Ok(Request::Finish(reply)) => {
                let snapshot = tracer.snapshot(Walk::Last);
                let survivors = tracer.capture.processes.survivors().collect();
                tracer.detach();
                let _ = reply.send(snapshot.map(|snapshot| LastWords { snapshot, survivors }));
                let Ok(Request::BeginAgain(plan, reply)) = inbox.recv() else { return Ok(()) };
                let _ = reply.send(tracer.begin_again(*plan));
            }
            Ok(Request::BeginAgain(..)) | Err(TryRecvError::Disconnected) => return Ok(()),
            Err(TryRecvError::Empty) => {}
        }
        tracer.tick_if_due()?;
        is_behind = tracer.catch_up();
    }
}
