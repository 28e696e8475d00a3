//! The loop of `demo` and `top`: it steps a setting, takes snapshots and obeys whoever watches.

use crate::session::{Ended, Session};
use anyhow::Result;
use lockscope_analysis::trials::live::{Mode, Step, Work};
use lockscope_analysis::trials::{Look, Rounds};
use lockscope_model::Snapshot;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// How soon the end of the target is noticed. The audience is heard at once.
const POLL: Duration = Duration::from_millis(200);

/// A load with a setting that changes while it runs.
pub trait Subject {
    fn variants(&self) -> usize;

    /// Puts a variant into effect; without one, the value from before the run.
    fn apply(&mut self, variant: Option<usize>) -> Result<()>;

    /// What the load has done since the last call.
    fn work(&mut self) -> Result<Work>;
}

pub trait Audience {
    fn applied(&mut self, variant: Option<usize>);

    fn measured(&mut self, interval: Snapshot, step: Option<Step>);

    /// Waits for at most `timeout`, and gives the mode that is wanted then, or null to quit.
    fn wanted(&mut self, present: Mode, timeout: Duration) -> Option<Mode>;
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

impl Pace {
    /// Whoever watches looks after every round.
    fn next_look(self, rounds: usize, last_round: Duration) -> Option<Look> {
        let is_late =
            rounds > 0 && self.deadline.is_some_and(|deadline| Instant::now() + last_round > deadline);
        let is_done = self.rounds.is_some_and(|most| rounds >= most);
        (!is_late && !is_done).then_some(Look { untraced: 0, traced: rounds + 1 })
    }
}

/// Why the feed leaves its present mode.
#[derive(Debug)]
pub enum Stop {
    /// The audience has quit, or the rounds are over.
    Done,
    Ended(Ended),
    /// The subject would not take a value.
    Refused(anyhow::Error),
    Failed(anyhow::Error),
    ModeChanged(Mode),
}

impl<E: Into<anyhow::Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

pub struct Feed<'a> {
    session: &'a mut Session,
    subject: &'a mut dyn Subject,
    audience: &'a mut dyn Audience,
    pace: Pace,
    rounds: Rounds,
    applied: Option<usize>,
    /// Set when the process goes on after a stop, which spoils the step that it fell into.
    continued: Arc<AtomicBool>,
}

impl<'a> Feed<'a> {
    pub fn new(
        session: &'a mut Session,
        subject: &'a mut dyn Subject,
        audience: &'a mut dyn Audience,
        pace: Pace,
    ) -> Result<Self> {
        let (rounds, continued) = (Rounds::new(subject.variants()).first_in_order(), Arc::default());
        signal_hook::flag::register(signal_hook::consts::SIGCONT, Arc::clone(&continued))?;
        Ok(Self { session, subject, audience, pace, rounds, applied: None, continued })
    }

    /// Measures until there is a reason to stop, other than a change of mode.
    pub fn run(&mut self, mut mode: Mode) -> Stop {
        loop {
            let left = match mode {
                Mode::Original => self.hold(mode, None),
                Mode::Pinned(variant) => self.hold(mode, Some(variant)),
                Mode::Rounds => self.compare(),
            };
            match left.err().unwrap_or(Stop::Done) {
                Stop::ModeChanged(wanted) => mode = wanted,
                stop => return stop,
            }
        }
    }

    fn hold(&mut self, mode: Mode, variant: Option<usize>) -> Result<(), Stop> {
        if variant.is_some() || self.applied.is_some() {
            self.switch(mode, variant)?;
        }
        loop {
            self.measure(mode, None)?;
        }
    }

    fn compare(&mut self) -> Result<(), Stop> {
        let mut began = Instant::now();
        let mut lap = || std::mem::replace(&mut began, Instant::now()).elapsed();
        self.rounds.skip_to_next_look();
        while let Some(slot) = self.rounds.next(|rounds| self.pace.next_look(rounds, lap())) {
            self.switch(Mode::Rounds, Some(slot.variant))?;
            self.measure(Mode::Rounds, Some(slot.round))?;
        }
        Ok(())
    }

    fn switch(&mut self, mode: Mode, variant: Option<usize>) -> Result<(), Stop> {
        // A refusal may leave the setting half changed, so it counts as changed.
        self.applied = variant;
        self.subject.apply(variant).map_err(Stop::Refused)?;
        self.audience.applied(variant);
        self.wait(mode, self.pace.warm_up)?;
        self.continued.store(false, Ordering::Relaxed);
        let warm_up = self.session.snapshot()?;
        if self.pace.keep_warm_up {
            self.audience.measured(warm_up, None);
        }
        self.subject.work()?;
        Ok(())
    }

    fn measure(&mut self, mode: Mode, round: Option<usize>) -> Result<(), Stop> {
        self.wait(mode, self.pace.step)?;
        let work = self.subject.work()?;
        let snapshot = self.session.snapshot()?;
        let spoilt = self.continued.swap(false, Ordering::Relaxed);
        let step = self.applied.filter(|_| !spoilt).map(|variant| Step { variant, round, work });
        self.audience.measured(snapshot, step);
        Ok(())
    }

    fn wait(&mut self, mode: Mode, time: Duration) -> Result<(), Stop> {
        let began = Instant::now();
        loop {
            let timeout = time.saturating_sub(began.elapsed()).min(POLL);
            let wanted = self.audience.wanted(mode, timeout).ok_or(Stop::Done)?;
            if wanted != mode {
                return Err(Stop::ModeChanged(wanted));
            } else if let Some(ended) = self.session.wait(Duration::ZERO)? {
                return Err(Stop::Ended(ended));
            } else if began.elapsed() >= time {
                return Ok(());
            }
        }
    }
}
