//! Prints figures with their intervals, and holds them to their targets.

use anyhow::{Context, Result};
use lockscope_analysis::trials::{estimate, paired_ratio};
use std::ops::RangeInclusive;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Met,
    Undecided,
    Missed,
}

fn judge(low: f64, high: f64, target: &RangeInclusive<f64>) -> Verdict {
    if target.contains(&low) && target.contains(&high) {
        Verdict::Met
    } else if high < *target.start() || low > *target.end() {
        Verdict::Missed
    } else {
        Verdict::Undecided
    }
}

/// A change in either direction counts.
pub fn within(share: f64) -> RangeInclusive<f64> {
    1.0 - share..=1.0 + share
}

/// Prints `candidate` over `baseline`, round by round, with its 95% interval.
pub fn ratio(
    what: &str,
    baseline: &[f64],
    candidate: &[f64],
    targets: impl IntoIterator<Item = RangeInclusive<f64>>,
) -> Result<()> {
    let found = paired_ratio(baseline, candidate).context("a run gave no figure above 0")?;
    let verdict = |target| format!("  {target:.2?}: {:?}", judge(found.low, found.high, &target));
    println!(
        "  {what:<44} {:.3} ({:.3} to {:.3}){}",
        found.ratio,
        found.low,
        found.high,
        targets.into_iter().map(verdict).collect::<String>()
    );
    Ok(())
}

/// Prints a median with its 95% interval.
pub fn median(what: &str, values: &[f64], limit: Option<f64>) -> Result<()> {
    let found = estimate(values).context("a run gave no figure")?;
    let (low, high) = found.low.zip(found.high).context("one run gives no interval")?;
    let verdict =
        limit.map(|limit| format!("  at most {limit}: {:?}", judge(low, high, &(f64::MIN..=limit))));
    println!("  {what:<44} {:.3} ({low:.3} to {high:.3}){}", found.median, verdict.unwrap_or_default());
    Ok(())
}

/// Prints a figure of one run.
pub fn figure(what: &str, value: f64) {
    println!("  {what:<44} {value:.3}");
}

pub fn at_most(what: &str, value: f64, limit: f64) {
    println!("  {what:<44} {value:.3}  at most {limit}: {:?}", judge(value, value, &(f64::MIN..=limit)));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_interval_decides() {
        let verdicts = [(0.98, 1.02), (0.96, 1.0), (0.9, 1.1), (0.9, 0.96), (1.04, 1.1)];
        let verdicts = verdicts.map(|(low, high)| judge(low, high, &within(0.03)));
        use Verdict::*;
        assert_eq!(verdicts, [Met, Undecided, Undecided, Missed, Missed]);
    }
}
