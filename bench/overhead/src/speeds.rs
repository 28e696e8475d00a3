//! A host that moves the CPUs apart gives one load two speeds. Tracing can slow one and speed up the other,
//! and a ratio over all rounds then shows neither.

use crate::verdict;
use anyhow::Result;
use std::ops::RangeInclusive;

/// Noise stays below this ratio of speeds.
const APART: f64 = 1.5;
const FEWEST_ROUNDS: usize = 8;

/// The slow and the fast rounds, by the untraced rates around each, if there are two speeds. A round in
/// which the speed changed is in neither.
fn slow_and_fast(before: &[f64], after: &[f64]) -> Option<[Vec<usize>; 2]> {
    let mut sorted = [before, after].concat();
    sorted.sort_by(f64::total_cmp);
    let (low, high) = (sorted.get(sorted.len() / 20)?, sorted.iter().nth_back(sorted.len() / 20)?);
    let is_fast = |rate: f64| rate * rate > low * high;
    let rounds = [false, true].map(|fast| {
        let at_this_speed = |&round: &usize| is_fast(before[round]) == fast && is_fast(after[round]) == fast;
        (0..before.len()).filter(at_this_speed).collect::<Vec<_>>()
    });
    (high / low >= APART && rounds.iter().all(|rounds| rounds.len() >= FEWEST_ROUNDS)).then_some(rounds)
}

/// Prints `traced` over the untraced rates around it, for each speed.
pub fn ratios(
    what: &str,
    [before, after]: [&[f64]; 2],
    traced: &[f64],
    targets: &[RangeInclusive<f64>],
) -> Result<()> {
    let untraced: Vec<_> = before.iter().zip(after).map(|(before, after)| (before * after).sqrt()).collect();
    let Some(speeds) = slow_and_fast(before, after) else {
        return verdict::ratio(what, &untraced, traced, targets.to_vec());
    };
    for (speed, rounds) in ["slow", "fast"].into_iter().zip(speeds) {
        let pick = |rates: &[f64]| rounds.iter().map(|&round| rates[round]).collect::<Vec<_>>();
        let what = format!("{what}, {} {speed}", rounds.len());
        verdict::ratio(&what, &pick(&untraced), &pick(traced), targets.to_vec())?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_speeds_are_told_apart_and_the_change_between_them_is_left_out() {
        let rates = [[1.0, 1.1].repeat(6), [2.3, 2.5].repeat(6)].concat();
        let [slow, fast] = slow_and_fast(&rates[..23], &rates[1..]).unwrap();
        assert_eq!((slow, fast), ((0..11).collect(), (12..23).collect()));
    }

    #[test]
    fn drift_and_a_few_pauses_are_one_speed() {
        for rates in [[vec![1.0; 12], vec![1.3; 12]].concat(), [vec![0.3; 4], vec![1.0; 20]].concat(), vec![]]
        {
            assert_eq!(slow_and_fast(&rates, &rates), None);
        }
    }
}
