//! From what tracing has just cost to how much it may sample next. It reads no clock and keeps no state.

use lockscope_probe::abi;
use std::ops::RangeInclusive;

/// The engine asks this often.
pub(crate) const TICK_NS: u64 = 100_000_000;

/// About what it costs to record one event.
const RECORD_NS: f64 = 2500.0;
/// Thinning spares only the recording. Where the rest takes the whole budget, estimates still get this much.
const LEAST_FOR_RECORDS: f64 = 0.3;
/// Thinning does not spare the reading of symbols, so a burst of that must not bring it on.
const MOST_FOR_PROCESS: f64 = 0.25;
const ALLOWANCES: RangeInclusive<f64> = 8.0..=1e9;

/// Drains are spaced to take one part in so many of a CPU: more in a young trace, which has much to learn.
const DRAIN_SPACINGS: RangeInclusive<u64> = 100..=1000;
const LONGEST_DRAIN_INTERVAL_NS: u64 = 2_000_000_000;

/// Enough to notice spinning, and to bound the CPU time inside lock functions.
const IDLE_TIMER_PERIOD_NS: u64 = 10_000_000;
/// These put one second's utilisation within 3 and 6 points, 19 times in 20.
const TIMER_PERIODS_NS: RangeInclusive<u64> = 1_000_000..=3_000_000;
/// In a virtual machine an interrupt takes about 8 µs. Counted as this much, they take a quarter of the budget.
const TIMER_TICK_NS: f64 = 30_000.0;
/// A short trace needs its samples, whatever the budget.
const FIRST_SAMPLING_NS: u64 = 5_000_000_000;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    /// Of all the CPUs' time; infinite for no limit.
    pub share: f64,
    pub cpus: u32,
}

/// Since the last tick.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cost {
    pub elapsed_ns: u64,
    pub programs_ns: u64,
    pub process_ns: u64,
    /// Runs of events for which one is recorded, and those of them that are longer than one.
    pub runs: u64,
    pub thinned_runs: u64,
    /// The CPU time of the latest drain, and the age of the trace.
    pub drain_ns: u64,
    pub age_ns: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Rates {
    /// How many recent events a lock may have on one CPU before they are thinned.
    pub allowance: f64,
    pub drain_interval_ns: u64,
    steady_timer_period_ns: u64,
}

impl Rates {
    pub fn first(budget: Budget) -> Self {
        // What one lock that is busy on every CPU can have. A window's events count again, by half, in the next.
        let window_ns = (1u64 << abi::limits::THINNING_WINDOW_BITS.0) as f64;
        let timer_period_ns = (TIMER_TICK_NS / budget.share) as u64;
        Self {
            allowance: (budget.share * window_ns / RECORD_NS).clamp(*ALLOWANCES.start(), *ALLOWANCES.end()),
            drain_interval_ns: TICK_NS,
            steady_timer_period_ns: timer_period_ns.clamp(*TIMER_PERIODS_NS.start(), *TIMER_PERIODS_NS.end()),
        }
    }

    /// For a source whose timer has had something to sample for so long, or has nothing.
    pub fn timer_period_ns(&self, sampling_ns: Option<u64>) -> u64 {
        match sampling_ns {
            None => IDLE_TIMER_PERIOD_NS,
            Some(..FIRST_SAMPLING_NS) => *TIMER_PERIODS_NS.start(),
            Some(_) => self.steady_timer_period_ns,
        }
    }
}

pub(crate) fn next_rates(budget: Budget, rates: Rates, cost: &Cost) -> Rates {
    let budget_ns = budget.share * f64::from(budget.cpus) * cost.elapsed_ns as f64;
    let cost_ns = cost.programs_ns as f64 + (cost.process_ns as f64).min(budget_ns * MOST_FOR_PROCESS);
    // Each run brings a long event too.
    let (runs, fewest_runs) = (cost.runs as f64, budget_ns * LEAST_FOR_RECORDS / (2.0 * RECORD_NS));
    let allowance = if cost_ns > budget_ns && runs > fewest_runs {
        rates.allowance * (budget_ns / cost_ns).powi(2).max(fewest_runs / runs)
    } else if cost.thinned_runs == 0 {
        rates.allowance.max(Rates::first(budget).allowance.min(2.0 * rates.allowance))
    } else if cost_ns < 0.7 * budget_ns || runs < fewest_runs / 2.0 {
        2.0 * rates.allowance
    } else {
        rates.allowance
    };
    let (closest, widest) = DRAIN_SPACINGS.into_inner();
    let drain_interval_ns = (cost.age_ns / 2).clamp(cost.drain_ns * closest, cost.drain_ns * widest);
    Rates {
        allowance: allowance.clamp(*ALLOWANCES.start(), *ALLOWANCES.end()),
        drain_interval_ns: drain_interval_ns.clamp(TICK_NS, LONGEST_DRAIN_INTERVAL_NS),
        ..rates
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BUDGET: Budget = Budget { share: 0.01, cpus: 1 };

    fn after_one_tick(cost: Cost) -> Rates {
        next_rates(BUDGET, Rates::first(BUDGET), &Cost { elapsed_ns: TICK_NS, ..cost })
    }

    /// One lock, for 5 s. Gives whether it was thinned, and the share of the CPU that the last tick took.
    fn settle(share: f64, events_per_s: f64) -> (bool, f64) {
        let budget = Budget { share, ..BUDGET };
        let (mut rates, mut has_thinned, mut cost_ns) = (Rates::first(budget), false, 0.0);
        for _ in 0..50 {
            let events = events_per_s / 10.0;
            let runs = events.min(rates.allowance / 2.0);
            let thinned_runs = if runs < events { runs as u64 } else { 0 };
            cost_ns = events * 200.0 + events.min(2.0 * runs) * RECORD_NS;
            has_thinned |= thinned_runs > 0;
            let (programs_ns, runs) = (cost_ns as u64, runs as u64);
            let cost = Cost { elapsed_ns: TICK_NS, programs_ns, runs, thinned_runs, ..Cost::default() };
            rates = next_rates(budget, rates, &cost);
        }
        (has_thinned, cost_ns / TICK_NS as f64)
    }

    #[test]
    fn what_the_budget_can_pay_for_is_all_recorded() {
        assert!(!settle(0.01, 1000.0).0 && !settle(f64::INFINITY, 1e6).0);
    }

    #[test]
    fn reading_symbols_thins_nothing() {
        let cost = Cost { programs_ns: 500_000, runs: 200, process_ns: TICK_NS / 2, ..Cost::default() };
        assert_eq!(after_one_tick(cost), Rates::first(BUDGET));
    }

    #[test]
    fn one_tick_brings_a_storm_down_to_the_fewest_runs() {
        let storm = Cost { programs_ns: 10_000_000, runs: 1200, thinned_runs: 1200, ..Cost::default() };
        assert_eq!(after_one_tick(storm).allowance as u32, Rates::first(BUDGET).allowance as u32 / 20);
    }

    #[test]
    fn a_busy_lock_is_thinned_until_it_fits_and_no_further() {
        for budget in [0.01, 0.03] {
            let (has_thinned, share) = settle(budget, 20_000.0);
            assert!(has_thinned && (budget / 2.0..=budget * 1.05).contains(&share), "{share}");
        }
    }

    #[test]
    fn where_timing_alone_is_too_dear_the_estimates_keep_their_samples() {
        let (_, share) = settle(0.01, 100_000.0);
        assert!((0.022..0.025).contains(&share), "{share}");
    }

    #[test]
    fn the_timer_slows_after_its_first_samples_unless_the_budget_is_large() {
        let periods_ms = |share| {
            let rates = Rates::first(Budget { share, ..BUDGET });
            [None, Some(49 * TICK_NS), Some(50 * TICK_NS)].map(|ns| rates.timer_period_ns(ns) / 1_000_000)
        };
        assert_eq!(
            [0.001, 0.01, 0.03, f64::INFINITY].map(periods_ms),
            [[10, 1, 3], [10, 1, 3], [10, 1, 1], [10, 1, 1]]
        );
    }

    #[test]
    fn drains_thin_out_as_a_trace_ages_and_as_they_cost_more() {
        let interval_ms = |(age_ms, drain_us): (u64, u64)| {
            let cost = Cost { age_ns: age_ms * 1_000_000, drain_ns: drain_us * 1000, ..Cost::default() };
            after_one_tick(cost).drain_interval_ns / 1_000_000
        };
        assert_eq!(
            [(100, 500), (60_000, 500), (100, 5000), (60_000, 5000)].map(interval_ms),
            [100, 500, 500, 2000]
        );
    }
}
