//! From what tracing has just cost to how much it may sample next. It reads no clock and keeps no state.

use lockscope_probe::abi;
use std::ops::RangeInclusive;

/// The engine asks this often.
pub(crate) const TICK_NS: u64 = 100_000_000;

/// That over which rates are counted, and about the length of a round.
const PERIOD_NS: f64 = (1u64 << abi::limits::THINNING_PERIOD_BITS.0) as f64;

/// About what it costs to record one event.
const RECORD_NS: f64 = 2500.0;
/// Thinning spares only the recording. Where the rest takes the whole budget, estimates still get this much.
const LEAST_FOR_RECORDS: f64 = 0.3;
/// Thinning does not spare the reading of symbols, so a burst of that must not bring it on.
const MOST_FOR_PROCESS: f64 = 0.25;
const ALLOWANCES: RangeInclusive<f64> = 8.0..=1e9;

/// About what it costs to follow one sleep.
const FOLLOW_NS: f64 = 2500.0;
/// Windows aim this far under the budget, which leaves room for bursts of reading symbols.
const AIM: f64 = 0.85;
/// Where all else takes the whole budget, windows still get this much.
const LEAST_FOR_WINDOWS: f64 = 0.4;
/// What was not spent may be spent later, and the reverse, up to the budget of so long. A trace starts with the most.
const SAVINGS_NS: RangeInclusive<f64> = -5e8..=2e9;
const SAVINGS_SPENT_IN_NS: f64 = 1e9;
/// Until the savings are gone, the waits for one lock may take so many times the budget.
const FIRST_BURST: f64 = 4.0;
/// Of what a lock may have.
const LEAST_FOR_OTHER_SLEEPS: f64 = 0.125;
/// The crowd may have as many events as so many streams.
const STREAMS_IN_CROWD: f64 = 16.0;
/// With fewer, the crowd's totals would be little more than guesses.
const FOLLOWED_PER_ROUND: RangeInclusive<f64> = 0.5..=1e8;
/// Each stream keeps this many waits for a lock in a round, and one of any other sleep.
const FEWEST_PER_ROUND: f64 = 2.0;
/// About what it costs to read the mappings and first stacks of a process, if its files are known.
const NEWCOMER_NS: u64 = 100_000;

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
    pub allows_windows: bool,
}

/// Since the last tick.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cost {
    pub elapsed_ns: u64,
    /// The programs and their traps: what windows can spare, and the rest.
    pub following_ns: u64,
    pub steady_ns: u64,
    pub process_ns: u64,
    /// Processes that have sent their first stack.
    pub newcomers: u64,
    /// Runs of events for which one is recorded, and those of them that are longer than one.
    pub runs: u64,
    pub thinned_runs: u64,
    pub has_windows: bool,
    /// The CPU time of the latest drain, and the age of the trace.
    pub drain_ns: u64,
    pub age_ns: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Rates {
    /// How many recent events a lock may have on one CPU before they are thinned.
    pub allowance: f64,
    /// How many waits a lock may have there in a round, before it is followed only in windows.
    followed_per_round: f64,
    /// Whether any stream has just had more.
    pub has_windows: bool,
    /// As the time for which they would pay the budget.
    savings_ns: f64,
    pub drain_interval_ns: u64,
    steady_timer_period_ns: u64,
}

impl Rates {
    pub fn first(budget: Budget) -> Self {
        // What one lock that is busy on every CPU can have. A period's events count again, by half, in the next.
        let in_period_ns = budget.share * PERIOD_NS;
        let timer_period_ns = (TIMER_TICK_NS / budget.share) as u64;
        Self {
            allowance: within(in_period_ns / RECORD_NS, ALLOWANCES),
            followed_per_round: budget.to_follow(FIRST_BURST * in_period_ns / FOLLOW_NS),
            has_windows: false,
            savings_ns: *SAVINGS_NS.end(),
            drain_interval_ns: TICK_NS,
            steady_timer_period_ns: timer_period_ns.clamp(*TIMER_PERIODS_NS.start(), *TIMER_PERIODS_NS.end()),
        }
    }

    pub fn lock_waits(&self) -> abi::quota {
        quota(self.followed_per_round, FEWEST_PER_ROUND)
    }

    /// Sleeps that wait for no lock mostly just add up to thread time, so they give way first.
    pub fn other_sleeps(&self, budget: Budget) -> abi::quota {
        let part = self.followed_per_round / Self::first(budget).followed_per_round;
        quota(self.followed_per_round * part.clamp(LEAST_FOR_OTHER_SLEEPS, 1.0), 1.0)
    }

    /// A wait for a kernel lock that sleeps is timed in any case, so windows gain little short of a storm.
    pub fn kernel_sleeps(&self, budget: Budget) -> abi::quota {
        quota(self.followed_per_round.max(Self::first(budget).followed_per_round / FIRST_BURST), 1.0)
    }

    /// For a source whose timer has had something to sample for so long, or has nothing.
    pub fn timer_period_ns(&self, sampling_ns: Option<u64>) -> u64 {
        let is_overdrawn = self.has_windows && self.savings_ns < 0.0;
        match sampling_ns {
            None => IDLE_TIMER_PERIOD_NS,
            Some(..FIRST_SAMPLING_NS) if is_overdrawn => self.steady_timer_period_ns,
            Some(..FIRST_SAMPLING_NS) => *TIMER_PERIODS_NS.start(),
            Some(_) if is_overdrawn => IDLE_TIMER_PERIOD_NS,
            Some(_) => self.steady_timer_period_ns,
        }
    }
}

fn quota(per_round: f64, fewest: f64) -> abi::quota {
    let [of_stream, of_crowd] =
        [1.0, STREAMS_IN_CROWD].map(|streams| (streams * per_round).max(fewest) as u32);
    abi::quota { of_stream, of_crowd }
}

fn within(value: f64, range: RangeInclusive<f64>) -> f64 {
    value.clamp(*range.start(), *range.end())
}

impl Budget {
    fn to_follow(self, per_round: f64) -> f64 {
        within(if self.allows_windows { per_round } else { f64::INFINITY }, FOLLOWED_PER_ROUND)
    }

    fn in_ns(self, elapsed_ns: u64) -> f64 {
        self.share * f64::from(self.cpus) * elapsed_ns as f64
    }
}

/// Thinning comes first, as it keeps every long wait.
fn next_allowance(budget: Budget, rates: Rates, cost: &Cost) -> f64 {
    let budget_ns = budget.in_ns(cost.elapsed_ns);
    let programs_ns = (cost.following_ns + cost.steady_ns) as f64;
    let cost_ns = programs_ns + (cost.process_ns as f64).min(budget_ns * MOST_FOR_PROCESS);
    // Each run brings a long event too.
    let (runs, fewest_runs) = (cost.runs as f64, budget_ns * LEAST_FOR_RECORDS / (2.0 * RECORD_NS));
    if cost_ns > budget_ns && runs > fewest_runs {
        rates.allowance * (budget_ns / cost_ns).powi(2).max(fewest_runs / runs)
    } else if cost.thinned_runs == 0 {
        rates.allowance.max(Rates::first(budget).allowance.min(2.0 * rates.allowance))
    } else if cost_ns < 0.7 * budget_ns || runs < fewest_runs / 2.0 {
        2.0 * rates.allowance
    } else {
        rates.allowance
    }
}

/// Gives the events to follow, and the savings.
fn next_windows(budget: Budget, rates: Rates, cost: &Cost) -> (f64, f64) {
    let (budget_ns, elapsed_ns) = (budget.in_ns(cost.elapsed_ns), cost.elapsed_ns as f64);
    // A process that waits only outside the windows is never read.
    let newcomers_ns = cost.process_ns.min(cost.newcomers * NEWCOMER_NS);
    // All as parts of the budget.
    let following = (cost.following_ns + newcomers_ns) as f64 / budget_ns;
    let process = (cost.process_ns - newcomers_ns) as f64 / budget_ns;
    let rest = cost.steady_ns as f64 / budget_ns + process.min(2.0 * MOST_FOR_PROCESS);
    let savings_ns = within(rates.savings_ns + (AIM - rest - following) * elapsed_ns, SAVINGS_NS);
    let change = (AIM - rest + savings_ns / SAVINGS_SPENT_IN_NS).max(LEAST_FOR_WINDOWS) / following;
    let followed = if cost.has_windows {
        // A tick may have two windows or none, so only a large excess is taken at its word.
        rates.followed_per_round * if change < 0.25 { change } else { change.min(4.0).powf(0.25) }
    } else if savings_ns < 0.0 && change < 1.0 {
        let events = following * budget.share * PERIOD_NS / FOLLOW_NS;
        rates.followed_per_round.min(events) * change.sqrt()
    } else {
        rates
            .followed_per_round
            .max(Rates::first(budget).followed_per_round.min(1.25 * rates.followed_per_round))
    };
    (followed, savings_ns)
}

pub(crate) fn next_rates(budget: Budget, rates: Rates, cost: &Cost) -> Rates {
    let (followed_per_round, savings_ns) = next_windows(budget, rates, cost);
    let (closest, widest) = DRAIN_SPACINGS.into_inner();
    let drain_interval_ns = (cost.age_ns / 2).clamp(cost.drain_ns * closest, cost.drain_ns * widest);
    Rates {
        allowance: within(next_allowance(budget, rates, cost), ALLOWANCES),
        followed_per_round: budget.to_follow(followed_per_round),
        has_windows: cost.has_windows,
        savings_ns,
        drain_interval_ns: drain_interval_ns.clamp(TICK_NS, LONGEST_DRAIN_INTERVAL_NS),
        ..rates
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BUDGET: Budget = Budget { share: 0.01, cpus: 1, allows_windows: true };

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
            let (following_ns, runs) = (cost_ns as u64, runs as u64);
            let cost = Cost { elapsed_ns: TICK_NS, following_ns, runs, thinned_runs, ..Cost::default() };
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
        let cost = Cost { following_ns: 500_000, runs: 200, process_ns: TICK_NS / 2, ..Cost::default() };
        let (first, next) = (Rates::first(BUDGET), after_one_tick(cost));
        assert_eq!((next.allowance, next.followed_per_round), (first.allowance, first.followed_per_round));
    }

    #[test]
    fn one_tick_brings_a_storm_down_to_the_fewest_runs() {
        let storm = Cost { following_ns: 10_000_000, runs: 1200, thinned_runs: 1200, ..Cost::default() };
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

    /// Streams of so many sleeps a second, for 20 s. Gives for each tick its share of the CPU, and whether it had windows.
    fn follow(streams: &[f64], steady_share: f64) -> Vec<(f64, bool)> {
        let mut rates = Rates::first(BUDGET);
        let tick = |_| {
            let most_per_s = rates.followed_per_round * 1e9 / PERIOD_NS;
            let following_ns =
                streams.iter().map(|per_s| per_s.min(most_per_s) / 10.0 * FOLLOW_NS).sum::<f64>();
            let cost = Cost {
                elapsed_ns: TICK_NS,
                following_ns: following_ns as u64,
                steady_ns: (steady_share * TICK_NS as f64) as u64,
                has_windows: streams.iter().any(|&per_s| per_s > most_per_s),
                ..Cost::default()
            };
            rates = next_rates(BUDGET, rates, &cost);
            (following_ns / TICK_NS as f64 + steady_share, cost.has_windows)
        };
        (0..200).map(tick).collect()
    }

    fn mean_share(ticks: &[(f64, bool)]) -> f64 {
        ticks.iter().map(|(share, _)| share).sum::<f64>() / ticks.len() as f64
    }

    #[test]
    fn windows_hold_any_load_to_the_budget() {
        for streams in [&[8000.0][..], &[1e6], &[500.0; 40], &[1e5, 1e4, 1e3, 10.0]] {
            let share = mean_share(&follow(streams, 0.003));
            assert!((0.008..=0.01).contains(&share), "{share} for {streams:?}");
        }
    }

    #[test]
    fn windows_narrow_for_short_processes_but_not_for_as_much_reading_of_symbols() {
        let quota_after_a_second = |newcomers| {
            let (following_ns, process_ns) = (100_000, 10_000_000);
            let cost = Cost { elapsed_ns: TICK_NS, following_ns, process_ns, newcomers, ..Cost::default() };
            let tick = |rates, _| next_rates(BUDGET, rates, &Cost { has_windows: true, ..cost });
            let quota = (0..10).fold(Rates::first(BUDGET), tick).lock_waits();
            (quota.of_stream, quota.of_crowd)
        };
        assert_eq!(quota_after_a_second(100), (2, 8));
        assert!(quota_after_a_second(0).0 >= Rates::first(BUDGET).lock_waits().of_stream);
    }

    #[test]
    fn windows_begin_only_when_the_savings_are_gone() {
        let first_windows = |per_s| follow(&[per_s], 0.0).iter().position(|&(_, has_windows)| has_windows);
        assert_eq!([3000.0, 7000.0].map(first_windows), [None, Some(23)]);
    }

    #[test]
    fn where_all_else_takes_the_budget_the_windows_stay_open_a_little() {
        let share = mean_share(&follow(&[1e5], 0.02)[100..]);
        assert!((0.0239..0.0241).contains(&share), "{share}");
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
