//! What `demo` and `top` share: the loop that steps a setting, takes snapshots and obeys the screen.

use anyhow::{Result, anyhow};
use lockscope_analysis::trials::Schedule;
use lockscope_runner::recorder::save_screen;
use lockscope_runner::{Ended, Session};
use lockscope_tui::comparison::{Step, Work};
use lockscope_tui::{App, Command, Link, Mode, Update};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// How soon the end of the target is noticed. Commands are noticed at once.
const POLL: Duration = Duration::from_millis(200);

/// A load with a setting that changes while it runs.
pub trait Subject {
    /// Puts a variant into effect; without one, the value from before the run.
    fn apply(&mut self, variant: Option<usize>) -> Result<()>;

    /// What the load has done since the last call.
    fn work(&mut self) -> Result<Work>;
}

/// Adds what a process wrote to `complaints` to the error that it caused.
pub fn with_complaints(error: anyhow::Error, complaints: &File) -> anyhow::Error {
    let mut start = [0; 2000];
    let length = complaints.read_at(&mut start, 0).unwrap_or(0);
    match String::from_utf8_lossy(&start[..length]).trim() {
        "" => error,
        said => anyhow!("{error:#}; it said: {said}"),
    }
}

/// Where updates go and commands come from.
pub trait Front {
    fn send(&mut self, update: Update);
    fn next_command(&mut self, timeout: Duration) -> Option<Command>;
}

impl Front for &Link {
    fn send(&mut self, update: Update) {
        self.updates().send(update);
    }

    fn next_command(&mut self, timeout: Duration) -> Option<Command> {
        Link::next_command(self, timeout)
    }
}

/// Without a terminal there are no commands, and updates go straight to the state.
impl Front for &mut App {
    fn send(&mut self, update: Update) {
        self.update(update);
    }

    fn next_command(&mut self, timeout: Duration) -> Option<Command> {
        std::thread::sleep(timeout);
        None
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    /// After each change of the setting; no part of the comparison.
    pub warm_up: Duration,
    /// Whether a warm-up still shows as an interval of the trace.
    pub keep_warm_up: bool,
    pub step: Duration,
    pub rounds: Option<usize>,
    /// No round starts that would end later, unless there is none yet.
    pub deadline: Option<Instant>,
}

#[derive(Debug)]
pub enum Stop {
    Quit,
    Ended(Ended),
    RoundsDone,
    /// The subject would not take a value.
    Refused(anyhow::Error),
    ModeChanged,
}

pub struct Feed<'a, F> {
    session: &'a mut Session,
    subject: &'a mut dyn Subject,
    pub front: F,
    pub mode: Mode,
    pace: Pace,
    variants: usize,
    schedule: Schedule,
    next_round: usize,
    applied: Option<usize>,
    /// Set when the process goes on after a stop, which spoils the step that it fell into.
    continued: Arc<AtomicBool>,
}

/// The outer error is a failure; the inner one is a reason to leave the present mode.
type Flow = Result<Result<(), Stop>>;

macro_rules! go_on {
    ($flow:expr) => {
        if let Err(stop) = $flow? {
            return Ok(Err(stop));
        }
    };
}

impl<'a, F: Front> Feed<'a, F> {
    pub fn new(
        session: &'a mut Session,
        subject: &'a mut dyn Subject,
        front: F,
        variants: usize,
        pace: Pace,
    ) -> Result<Self> {
        let continued = Arc::new(AtomicBool::new(false));
        signal_hook::flag::register(signal_hook::consts::SIGCONT, continued.clone())?;
        let (schedule, mode) = (Schedule::random(variants), Mode::Original);
        Ok(Self {
            session,
            subject,
            front,
            mode,
            pace,
            variants,
            schedule,
            next_round: 0,
            applied: None,
            continued,
        })
    }

    /// Measures until there is a reason to stop, other than a change of mode.
    pub fn run(&mut self) -> Result<Stop> {
        loop {
            let flow = match self.mode {
                Mode::Original => self.hold(None),
                Mode::Pinned(variant) => self.hold(Some(variant)),
                Mode::Rounds => self.rounds(),
            };
            match flow? {
                Ok(()) | Err(Stop::ModeChanged) => {}
                Err(stop) => return Ok(stop),
            }
        }
    }

    fn hold(&mut self, variant: Option<usize>) -> Flow {
        if variant.is_some() || self.applied.is_some() {
            go_on!(self.switch(variant));
        }
        loop {
            go_on!(self.measure(None));
        }
    }

    /// After a pin the rounds go on with a new one, as only steps that are close in time make a fair pair.
    fn rounds(&mut self) -> Flow {
        let mut last_round = Duration::ZERO;
        loop {
            let (round, began) = (self.next_round, Instant::now());
            let late = self.pace.deadline.is_some_and(|deadline| began + last_round > deadline);
            if self.pace.rounds.is_some_and(|rounds| round >= rounds) || (late && round > 0) {
                return Ok(Err(Stop::RoundsDone));
            }
            self.next_round += 1;
            // The first round fills the table from the top, which is easier to follow.
            let order = if round == 0 { (0..self.variants).collect() } else { self.schedule.round(round) };
            for variant in order {
                go_on!(self.switch(Some(variant)));
                go_on!(self.measure(Some(round)));
            }
            last_round = began.elapsed();
        }
    }

    fn switch(&mut self, variant: Option<usize>) -> Flow {
        // A refusal may leave the setting half changed, so it counts as changed.
        self.applied = variant;
        if let Err(error) = self.subject.apply(variant) {
            return Ok(Err(Stop::Refused(error)));
        }
        self.front.send(Update::Applied(variant));
        go_on!(self.wait(self.pace.warm_up));
        self.continued.store(false, Ordering::Relaxed);
        let warm_up = self.session.snapshot()?;
        if self.pace.keep_warm_up {
            self.front.send(Update::Interval(warm_up, None));
        }
        self.subject.work()?;
        Ok(Ok(()))
    }

    fn measure(&mut self, round: Option<usize>) -> Flow {
        go_on!(self.wait(self.pace.step));
        let work = self.subject.work()?;
        let snapshot = self.session.snapshot()?;
        let spoilt = self.continued.swap(false, Ordering::Relaxed);
        let step = self.applied.filter(|_| !spoilt).map(|variant| Step { variant, round, work });
        self.front.send(Update::Interval(snapshot, step));
        Ok(Ok(()))
    }

    fn wait(&mut self, time: Duration) -> Flow {
        let began = Instant::now();
        loop {
            match self.front.next_command(time.saturating_sub(began.elapsed()).min(POLL)) {
                Some(Command::Quit) => return Ok(Err(Stop::Quit)),
                Some(Command::Set(mode)) if mode != self.mode => {
                    self.mode = mode;
                    return Ok(Err(Stop::ModeChanged));
                }
                Some(Command::Save { screen, snapshot }) => {
                    self.front.send(Update::Notice(save_screen(self.session.info(), &screen, &snapshot)));
                }
                Some(Command::Set(_)) | None => {}
            }
            if let Some(ended) = self.session.wait(Duration::ZERO)? {
                return Ok(Err(Stop::Ended(ended)));
            }
            if began.elapsed() >= time {
                return Ok(Ok(()));
            }
        }
    }
}
