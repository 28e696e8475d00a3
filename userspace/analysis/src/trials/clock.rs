//! What trials have taken so far: whether another round fits, and how long the rest may take.

use super::rounds::{Kind, Look, Referee, Slot};
use std::collections::BTreeMap;
use std::time::Duration;

#[derive(Clone, Debug, Default)]
pub struct Clock {
    /// The time of each kind's trials, with their hooks and tracing, and their number.
    spent: BTreeMap<Kind, (Duration, u32)>,
    last: Option<Slot>,
}

/// How long the trials still take, at their pace so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeLeft {
    pub to_next_look: Duration,
    /// If no look settles them.
    pub at_most: Duration,
}

impl Clock {
    pub fn record(&mut self, slot: Slot, took: Duration) {
        let (time, trials) = self.spent.entry(slot.kind).or_default();
        (*time, *trials) = (*time + took, *trials + 1);
        self.last = Some(slot);
    }

    pub fn elapsed(&self) -> Duration {
        self.spent.values().map(|(time, _)| *time).sum()
    }

    /// Of one trial. Until one of its kind has run, the slowest kind stands in.
    pub fn pace(&self, kind: Kind) -> Duration {
        let mean = |(time, trials): &(Duration, u32)| *time / *trials;
        self.spent.get(&kind).map(mean).or_else(|| self.spent.values().map(mean).max()).unwrap_or_default()
    }

    /// Whether `slot` would begin a round that ends past the referee's limit. A round that has begun is finished,
    /// so that every run has its partner.
    pub fn is_up(&self, referee: &impl Referee, slot: Slot, variants: usize) -> bool {
        let goes_on = self.last.is_some_and(|last| (last.round, last.kind) == (slot.round, slot.kind));
        let end = self.elapsed() + self.pace(slot.kind) * variants as u32;
        (slot.kind == Kind::WarmUp || !goes_on)
            && referee.time_limit(slot.round).is_some_and(|limit| end > limit)
    }

    /// `queued` are the trials up to `look`. Null until each of their kinds has been timed: tracing may take
    /// longer than the command.
    pub fn time_left(
        &self,
        referee: &impl Referee,
        look: Look,
        queued: impl Iterator<Item = Slot>,
        variants: usize,
    ) -> Option<TimeLeft> {
        let elapsed = self.elapsed();
        let after = |left: Duration, round, more: Duration| match referee.time_limit(round) {
            Some(limit) => (left + more).min(limit.saturating_sub(elapsed)).max(left),
            None => left + more,
        };
        let mut to_next_look = Duration::ZERO;
        for Slot { round, kind, .. } in queued {
            self.spent.get(&kind)?;
            to_next_look = after(to_next_look, round, self.pace(kind));
        }
        let (last, mut at_most) = (referee.last_look(), to_next_look);
        let kinds =
            [(Kind::Untraced, look.untraced..last.untraced), (Kind::Traced, look.traced..last.traced)];
        for round in 0..last.untraced.max(last.traced) {
            // A kind that this look leaves out is settled.
            for (kind, _) in kinds.iter().filter(|(_, rounds)| rounds.start > 0 && rounds.contains(&round)) {
                at_most = after(at_most, round, self.pace(*kind) * variants as u32);
            }
        }
        Some(TimeLeft { to_next_look, at_most })
    }
}
