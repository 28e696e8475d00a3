//! When to look for stalled threads between ticks, so that windows hide no wait that reaches the trigger.

use lockscope_model::BlindSpot;
use lockscope_probe::abi::limits;
use std::time::Duration;

/// Each look walks over all the machine's threads.
const SHORTEST_GAP_NS: u64 = 10_000_000;
/// What a look may be late by.
const SLACK_NS: u64 = 10_000_000;

#[derive(Default)]
pub(super) struct Looks {
    /// A wait as long as the trigger is old enough to be found for this long. Null without a trigger.
    longest_gap_ns: Option<u64>,
    last_at: u64,
    was_late: bool,
}

impl Looks {
    pub fn new(trigger: Option<Duration>, now: u64) -> Self {
        let gap = |trigger: Duration| (trigger.as_nanos() as u64).saturating_sub(limits::STALLED_NS.0.into());
        Self { longest_gap_ns: trigger.map(gap), last_at: now, was_late: false }
    }

    pub fn next_at(&self) -> u64 {
        let gap_ns =
            self.longest_gap_ns.map_or(u64::MAX, |ns| ns.saturating_sub(SLACK_NS).max(SHORTEST_GAP_NS));
        self.last_at.saturating_add(gap_ns)
    }

    pub fn note(&mut self, now: u64, has_windows: bool) {
        self.was_late |= has_windows && self.longest_gap_ns.is_some_and(|ns| now - self.last_at > ns);
        self.last_at = now;
    }

    pub fn take_blind_spot(&mut self) -> Option<BlindSpot> {
        std::mem::take(&mut self.was_late).then_some(BlindSpot::LateLook)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_look_that_could_have_missed_a_stall_is_stated_once() {
        let mut looks = Looks::new(Some(Duration::from_millis(100)), 0);
        looks.note(looks.next_at(), true);
        looks.note(900_000_000, false);
        assert_eq!(looks.take_blind_spot(), None);
        looks.note(970_000_000, true);
        assert_eq!([looks.take_blind_spot(), looks.take_blind_spot()], [Some(BlindSpot::LateLook), None]);
    }
}
