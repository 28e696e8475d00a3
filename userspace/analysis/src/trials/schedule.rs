//! The order of trials.

use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;

/// Rounds that each visit every point once, in an order of their own, so that drift favours no point.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    points: usize,
    seed: u64,
}

impl Schedule {
    pub fn new(points: usize, seed: u64) -> Self {
        Self { points, seed }
    }

    pub fn random(points: usize) -> Self {
        Self::new(points, rand::random())
    }

    /// The points of one round, in the order in which to run them.
    pub fn round(&self, round: usize) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.points).collect();
        let seed = self.seed ^ (round as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        order.shuffle(&mut SmallRng::seed_from_u64(seed));
        order
    }

    /// `(round, point)` for the first `rounds` rounds.
    pub fn trials(self, rounds: usize) -> impl Iterator<Item = (usize, usize)> {
        (0..rounds).flat_map(move |round| self.round(round).into_iter().map(move |point| (round, point)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_round_visits_every_point_and_no_point_keeps_a_place() {
        let schedule = Schedule::new(4, 7);
        let mut first = [0; 4];
        for round in 0..400 {
            let mut order = schedule.round(round);
            first[order[0]] += 1;
            order.sort_unstable();
            assert_eq!(order, [0, 1, 2, 3]);
        }
        assert!(first.iter().all(|count| (70..130).contains(count)), "{first:?}");
        assert_eq!(schedule.trials(3).count(), 12);
    }
}
