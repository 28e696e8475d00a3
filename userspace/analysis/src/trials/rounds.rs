//! The engine of `tune`, `check`, `demo` and `top`: which variant runs next, and when to stop.

use super::clock::Clock;
use super::number::unit_scale;
use lockscope_model::trials::{FailedTrial, Trial};
use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

/// What the trials of one variant gave.
#[derive(Clone, Debug, Default)]
pub struct Runs {
    pub trials: Vec<Trial>,
    pub failures: Vec<FailedTrial>,
}

#[derive(Clone, Debug)]
pub struct Evidence {
    pub variants: Vec<Runs>,
    /// The rounds ended between two looks.
    pub cut_short: bool,
    /// The referee's time limit ended the rounds. The clock favours no variant, so they may be judged.
    pub out_of_time: bool,
    pub clock: Clock,
}

impl Evidence {
    pub fn of(variants: impl IntoIterator<Item = Vec<Trial>>) -> Self {
        let variants = variants.into_iter().map(|trials| Runs { trials, failures: Vec::new() }).collect();
        Self { variants, cut_short: false, out_of_time: false, clock: Clock::default() }
    }

    pub fn trials(&self) -> impl Iterator<Item = &Trial> {
        self.variants.iter().flat_map(|runs| &runs.trials)
    }

    /// No trial failed, and none was left out.
    pub fn is_whole(&self) -> bool {
        !self.cut_short && self.variants.iter().all(|runs| runs.failures.is_empty())
    }

    pub fn failures(&self) -> Vec<FailedTrial> {
        self.variants.iter().flat_map(|runs| runs.failures.clone()).collect()
    }

    /// Why a new trial cannot stand beside these, if it printed a figure in another unit.
    pub fn unit_conflict(&self, trial: &Trial) -> Option<String> {
        trial.units.iter().find_map(|(figure, unit)| {
            let earlier = self.trials().find_map(|earlier| earlier.units.get(figure))?;
            let units = [unit.min(earlier), unit.max(earlier)];
            let fix = if units.iter().any(|unit| *unit == "%" || unit_scale(unit).is_none()) {
                "print it the same way in every run"
            } else {
                "take the unit into the pattern's group, so that it is converted"
            };
            let [one, other] =
                units.map(
                    |unit| if unit.is_empty() { "without a unit".to_owned() } else { format!("in `{unit}`") },
                );
            (earlier != unit)
                .then(|| format!("{figure} was read {one} in one run, and {other} in another; {fix}"))
        })
    }
}

/// The rounds of each kind that must have run before the next look at the data.
#[derive(Clone, Copy, Debug, Default)]
pub struct Look {
    pub untraced: usize,
    pub traced: usize,
}

/// Decides how long the trials of a command go on.
pub trait Referee {
    /// Whether the rounds go on after a trial has failed.
    const BEARS_FAILURES: bool;

    /// After `looks` earlier ones. Null ends the rounds.
    fn next_look(&self, looks: usize, evidence: &Evidence) -> Option<Look>;

    /// The most that `next_look` can ask for.
    fn last_look(&self) -> Look;

    /// The time since the first trial by which this round must have ended, or else it is not begun.
    fn time_limit(&self, _round: usize) -> Option<Duration> {
        None
    }

    /// Why no result can rest on this trial, if none can.
    fn objection(&self, _variant: usize, _trial: &Trial) -> Option<String> {
        None
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// Untraced, and thrown away.
    WarmUp,
    Untraced,
    Traced,
}

/// One trial to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot {
    pub variant: usize,
    pub round: usize,
    pub kind: Kind,
}

/// Rounds that each visit every variant once, in an order of their own, so that drift favours none.
#[derive(Clone, Debug, Default)]
pub struct Rounds {
    variants: usize,
    seed: u64,
    warm_ups: usize,
    first_in_order: bool,
    stored: BTreeSet<Slot>,
    looks: usize,
    planned: Look,
    queue: VecDeque<Slot>,
}

impl Rounds {
    pub fn new(variants: usize) -> Self {
        Self::seeded(variants, rand::random())
    }

    pub fn seeded(variants: usize, seed: u64) -> Self {
        Self { variants, seed, ..Self::default() }
    }

    /// Each variant that has trials to run is first run this often.
    pub fn with_warm_ups(self, warm_ups: usize) -> Self {
        Self { warm_ups, ..self }
    }

    /// For a table that someone watches, which is easier to follow if it fills from the top.
    pub fn first_in_order(self) -> Self {
        Self { first_in_order: true, ..self }
    }

    /// Leaves out the trials that `stored` has already.
    pub fn after(mut self, stored: &Evidence) -> Self {
        for (variant, runs) in stored.variants.iter().enumerate() {
            for trial in &runs.trials {
                let kind = if trial.profile.is_some() { Kind::Traced } else { Kind::Untraced };
                self.stored.insert(Slot { variant, round: trial.round, kind });
            }
        }
        self
    }

    /// Once the trials of a look have run, `next_look` gets the number of looks so far, and may end the rounds.
    pub fn next(&mut self, mut next_look: impl FnMut(usize) -> Option<Look>) -> Option<Slot> {
        while self.queue.is_empty() {
            self.plan(next_look(self.looks)?);
        }
        self.queue.pop_front()
    }

    /// The trials that are still to come before the next look.
    pub fn queued(&self) -> impl ExactSizeIterator<Item = Slot> {
        self.queue.iter().copied()
    }

    /// For after a pause, as only trials that are close in time make a fair pair.
    pub fn skip_to_next_look(&mut self) {
        self.queue.clear();
    }

    fn plan(&mut self, look: Look) {
        let Look { untraced, traced } = self.planned;
        let untraced_rounds = (untraced..look.untraced).map(|round| (round, Kind::Untraced));
        let traced_rounds = (traced..look.traced).map(|round| (round, Kind::Traced));
        let rounds: BTreeSet<(usize, Kind)> = untraced_rounds.chain(traced_rounds).collect();
        let slots = rounds.into_iter().flat_map(|(round, kind)| self.shuffled(round, kind));
        let slots: Vec<Slot> = slots.filter(|slot| !self.stored.contains(slot)).collect();
        if !slots.is_empty() {
            let cold: BTreeSet<usize> = slots.iter().map(|slot| slot.variant).collect();
            for _ in 0..std::mem::take(&mut self.warm_ups) {
                self.queue.extend(cold.iter().map(|&variant| Slot { variant, round: 0, kind: Kind::WarmUp }));
            }
        }
        self.queue.extend(slots);
        self.planned = Look { untraced: untraced.max(look.untraced), traced: traced.max(look.traced) };
        self.looks += 1;
    }

    fn shuffled(&self, round: usize, kind: Kind) -> Vec<Slot> {
        let mut slots: Vec<Slot> = (0..self.variants).map(|variant| Slot { variant, round, kind }).collect();
        if round > 0 || !self.first_in_order {
            let number = 2 * round as u64 + u64::from(kind == Kind::Traced);
            slots.shuffle(&mut SmallRng::seed_from_u64(
                self.seed ^ number.wrapping_mul(0x9e37_79b9_7f4a_7c15),
            ));
        }
        slots
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_round_visits_every_variant_and_no_variant_keeps_a_place() {
        let (mut rounds, mut first) = (Rounds::seeded(4, 7), [0; 4]);
        let mut next =
            || rounds.next(|looks| (looks < 400).then_some(Look { untraced: looks + 1, traced: 0 }));
        for round in 0..400 {
            let mut slots = [(); 4].map(|()| next().unwrap());
            first[slots[0].variant] += 1;
            slots.sort_unstable();
            assert_eq!(slots, [0, 1, 2, 3].map(|variant| Slot { variant, round, kind: Kind::Untraced }));
        }
        assert!(first.iter().all(|count| (70..130).contains(count)), "{first:?}");
        assert_eq!(next(), None);
    }
}
