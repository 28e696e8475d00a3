//! Steers the thinning of busy locks, so that the profiler's CPU time stays within its budget.

use super::watch::Need;
use crate::OverheadBudget;
use lockscope_model::{BlindSpot, Snapshot};
use lockscope_probe::{Pace, Spending, THINNING_WINDOW_NS, Thinning};

/// About what it costs to record one event, and to only time a wait for a spinlock.
const RECORD_NS: f64 = 2500.0;
const TIMED_SPIN_NS: f64 = 250.0;
/// Thinning spares only the recording. Where the rest takes the whole budget, estimates still get this much.
const LEAST_FOR_RECORDS: f64 = 0.3;
/// Thinning does not spare the reading of symbols, so a burst of that must not bring it on.
const MOST_FOR_PROCESS: f64 = 0.25;
/// Between drains, only a surge brings a review: so many times the fewest runs, over at least so long.
const SURGE: f64 = 3.0;
const SHORTEST_SURGE_NS: u64 = 100_000_000;
const ALLOWANCES: std::ops::RangeInclusive<f64> = 8.0..=1e9;
const LONGEST_SPIN_STRIDE: f64 = 64.0;
/// The first wait that is skipped costs a lock its holders; skipping more costs only samples. The share falls
/// while the budget is exceeded, because on some machines a timed spin costs three times the figure above.
const SHARES_FOR_STRIDED_SPINS: std::ops::RangeInclusive<f64> = 0.075..=0.3;
/// In a virtual machine a timer interrupt takes about 8 µs, so the fast pace alone costs nearly 1%. It is
/// for short traces, which need the samples, for budgets that can spare it, and for brisk locks.
const FAST_PACE_NS: u64 = 5_000_000_000;
const BUDGET_FOR_FAST_PACE: f64 = 0.03;
const BUDGET_FOR_BRISK_LOCKS: f64 = 0.01;

pub(super) struct Governor {
    budget: OverheadBudget,
    cpus: f64,
    allowance: f64,
    spin_stride: u32,
    share_for_spins: f64,
    sampling_since: Option<u64>,
    /// The running totals at the last review.
    reviewed_at: u64,
    spent: Spending,
    process_ns: u64,
    is_thinning: bool,
    /// Since the last snapshot.
    has_thinned: bool,
    has_skipped_spins: bool,
}

impl Governor {
    pub fn new(budget: OverheadBudget, cpus: u32) -> Self {
        let (reviewed_at, spent, process_ns, is_thinning, has_thinned, has_skipped_spins) =
            Default::default();
        let (cpus, allowance) = (cpus.into(), first_allowance(budget));
        Self {
            budget,
            cpus,
            allowance,
            spin_stride: 1,
            share_for_spins: *SHARES_FOR_STRIDED_SPINS.end(),
            sampling_since: None,
            reviewed_at,
            spent,
            process_ns,
            is_thinning,
            has_thinned,
            has_skipped_spins,
        }
    }

    /// The programs may have served an earlier trace.
    pub fn start_from(&mut self, spent: Spending) {
        self.spent = spent;
    }

    pub fn thinning(&self) -> Thinning {
        Thinning {
            allowance: self.allowance as u32,
            spin_stride: self.spin_stride,
            goes_on: self.is_thinning,
        }
    }

    pub fn pace(&mut self, need: Need, now: u64) -> Pace {
        self.sampling_since = (need != Need::Nothing).then(|| self.sampling_since.unwrap_or(now));
        let enough = if need == Need::BriskHolders { BUDGET_FOR_BRISK_LOCKS } else { BUDGET_FOR_FAST_PACE };
        match self.sampling_since {
            None => Pace::Slow,
            Some(since) if now < since + FAST_PACE_NS || self.budget.0 >= enough => Pace::Fast,
            Some(_) => Pace::Steady,
        }
    }

    fn budget_ns(&self, elapsed_ns: u64) -> f64 {
        self.budget.0 * self.cpus * elapsed_ns as f64
    }

    /// Whether a storm has begun that should not be left to the next drain, which may be 2 s away.
    pub fn sees_surge(&self, now: u64, spent: Spending) -> bool {
        let budget_ns = self.budget_ns(now.saturating_sub(self.reviewed_at).max(SHORTEST_SURGE_NS));
        spent.cpu_ns.saturating_sub(self.spent.cpu_ns) as f64 > budget_ns
            && spent.runs.saturating_sub(self.spent.runs) as f64 > SURGE * fewest_runs(budget_ns)
    }

    /// `now` and `process_ns`, the CPU time of the profiler's process, run from the start of the trace.
    pub fn review(&mut self, now: u64, spent: Spending, process_ns: u64) {
        let before = std::mem::replace(&mut self.spent, spent);
        let since = |field: fn(&Spending) -> u64| field(&spent).saturating_sub(field(&before)) as f64;
        let elapsed_ns = now.saturating_sub(std::mem::replace(&mut self.reviewed_at, now)).max(1);
        let budget_ns = self.budget_ns(elapsed_ns);
        let process_ns =
            process_ns.saturating_sub(std::mem::replace(&mut self.process_ns, process_ns)) as f64;
        let cost_ns = since(|spent| spent.cpu_ns) + process_ns.min(budget_ns * MOST_FOR_PROCESS);
        let runs = since(|spent| spent.runs);
        let thinned = since(|spent| spent.thinned_runs) > 0.0;
        let fewest_runs = fewest_runs(budget_ns);

        let allowance = if cost_ns > budget_ns && runs > fewest_runs {
            self.allowance * (budget_ns / cost_ns).powi(2).max(fewest_runs / runs)
        } else if !thinned {
            self.allowance.max(first_allowance(self.budget).min(2.0 * self.allowance))
        } else if cost_ns < 0.7 * budget_ns || runs < fewest_runs / 2.0 {
            2.0 * self.allowance
        } else {
            self.allowance
        };
        self.allowance = allowance.clamp(*ALLOWANCES.start(), *ALLOWANCES.end());
        self.is_thinning = thinned;
        self.has_thinned |= thinned;
        self.has_skipped_spins |= thinned && self.spin_stride > 1;

        let all_spins_ns = since(|spent| spent.spins) * TIMED_SPIN_NS;
        let skips = all_spins_ns > budget_ns && (cost_ns > budget_ns || self.spin_stride > 1);
        let (least, most) = SHARES_FOR_STRIDED_SPINS.into_inner();
        self.share_for_spins = match self.spin_stride {
            1 => most,
            _ => (self.share_for_spins * (budget_ns / cost_ns).powi(2)).clamp(least, most),
        };
        let stride = if skips { all_spins_ns / (budget_ns * self.share_for_spins) } else { 1.0 };
        self.spin_stride = stride.ceil().clamp(1.0, LONGEST_SPIN_STRIDE) as u32;
    }

    /// Tells what was left out since the last snapshot.
    pub fn add_to(&mut self, snapshot: &mut Snapshot) {
        if std::mem::take(&mut self.has_thinned) {
            snapshot.blind_spots.insert(BlindSpot::SampledWaits { budget: self.budget.to_string() });
        }
        if std::mem::take(&mut self.has_skipped_spins) {
            snapshot.blind_spots.insert(BlindSpot::SampledSpins);
        }
    }
}

/// Each run brings a long event too.
fn fewest_runs(budget_ns: f64) -> f64 {
    budget_ns * LEAST_FOR_RECORDS / (2.0 * RECORD_NS)
}

/// What one lock that is busy on every CPU can have. A window's events count again, by half, in the next.
fn first_allowance(budget: OverheadBudget) -> f64 {
    (budget.0 * THINNING_WINDOW_NS as f64 / RECORD_NS).clamp(*ALLOWANCES.start(), *ALLOWANCES.end())
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEP_NS: u64 = 100_000_000;

    /// One lock on one CPU, for 5 s. Gives the governor, and the share of the CPU that the last step took.
    fn settle(budget: f64, events_per_s: f64, timing_ns: f64, spins: bool) -> (Governor, f64) {
        let (mut governor, mut spent) = (Governor::new(OverheadBudget(budget), 1), Spending::default());
        let mut cost_ns = 0.0;
        for step in 1..=50 {
            let timed = events_per_s / 10.0 / f64::from(governor.spin_stride);
            let runs = timed.min(governor.allowance / 2.0);
            cost_ns = timed * timing_ns + timed.min(2.0 * runs) * RECORD_NS;
            spent.cpu_ns += cost_ns as u64;
            spent.runs += runs as u64;
            spent.thinned_runs += if runs < timed { runs as u64 } else { 0 };
            spent.spins += if spins { events_per_s as u64 / 10 } else { 0 };
            governor.review(step * STEP_NS, spent, 0);
        }
        (governor, cost_ns / STEP_NS as f64)
    }

    fn caveats(mut governor: Governor) -> usize {
        let mut snapshot = Snapshot::default();
        governor.add_to(&mut snapshot);
        snapshot.blind_spots.len()
    }

    #[test]
    fn what_the_budget_can_pay_for_is_all_recorded() {
        assert_eq!(caveats(settle(0.01, 1000.0, 200.0, false).0), 0);
        assert_eq!(caveats(settle(f64::INFINITY, 1e6, 200.0, true).0), 0);
    }

    #[test]
    fn reading_symbols_thins_nothing() {
        let mut governor = Governor::new(OverheadBudget(0.01), 1);
        let allowance = governor.thinning().allowance;
        governor.review(STEP_NS, Spending { cpu_ns: 500_000, runs: 200, ..Spending::default() }, STEP_NS / 2);
        assert_eq!(governor.thinning().allowance, allowance);
    }

    #[test]
    fn only_costly_recording_is_a_surge() {
        let governor = Governor::new(OverheadBudget(0.01), 1);
        let is_surge =
            |now, cpu_ns, runs| governor.sees_surge(now, Spending { cpu_ns, runs, ..Spending::default() });
        assert!(is_surge(STEP_NS / 5, 2_000_000, 800));
        // Within the budget of a whole step, within that of a longer time, and timing that no thinning spares.
        assert!(!is_surge(STEP_NS / 5, 900_000, 360));
        assert!(!is_surge(3 * STEP_NS, 2_000_000, 800));
        assert!(!is_surge(STEP_NS / 5, 2_000_000, 60));
    }

    #[test]
    fn one_review_brings_a_storm_down_to_the_fewest_runs() {
        let mut governor = Governor::new(OverheadBudget(0.01), 1);
        let allowance = governor.thinning().allowance;
        let storm = Spending { cpu_ns: 10_000_000, runs: 1200, thinned_runs: 1200, spins: 0 };
        governor.review(STEP_NS, storm, 0);
        assert_eq!(governor.thinning().allowance, allowance / 20);
    }

    #[test]
    fn a_busy_lock_is_thinned_until_it_fits_and_no_further() {
        for budget in [0.01, 0.03] {
            let (governor, share) = settle(budget, 20_000.0, 200.0, false);
            assert!((budget / 2.0..=budget * 1.05).contains(&share), "{share}");
            assert_eq!(caveats(governor), 1);
        }
    }

    #[test]
    fn where_timing_alone_is_too_dear_the_estimates_keep_their_samples() {
        let (governor, share) = settle(0.01, 100_000.0, 200.0, false);
        assert!((0.022..0.025).contains(&share), "{share}");
        assert_eq!(governor.thinning().spin_stride, 1);
    }

    #[test]
    fn the_timer_slows_after_its_first_samples_unless_a_lock_is_brisk_or_the_budget_large() {
        let paces = |budget, need| {
            let mut governor = Governor::new(OverheadBudget(budget), 1);
            [(Need::Nothing, 1), (need, 90), (need, 139), (need, 140)]
                .map(|(need, step)| governor.pace(need, step * STEP_NS))
        };
        for (budget, need, settled) in [
            (0.01, Need::Holders, Pace::Steady),
            (0.05, Need::Holders, Pace::Fast),
            (0.01, Need::BriskHolders, Pace::Fast),
            (0.005, Need::BriskHolders, Pace::Steady),
        ] {
            assert_eq!(paces(budget, need), [Pace::Slow, Pace::Fast, Pace::Fast, settled]);
        }
    }

    #[test]
    fn a_storm_of_spins_is_not_even_timed_in_full() {
        let (governor, share) = settle(0.01, 400_000.0, TIMED_SPIN_NS, true);
        assert!(share < 0.015, "{share}");
        assert_eq!(caveats(governor), 2);
    }

    #[test]
    fn fewer_spins_are_timed_where_each_costs_more() {
        let (_, share) = settle(0.01, 200_000.0, 3.0 * TIMED_SPIN_NS, true);
        assert!(share <= 0.0105, "{share}");
    }

    #[test]
    fn the_spins_of_quiet_locks_do_not_keep_a_storm_going() {
        let (mut governor, _) = settle(0.01, 400_000.0, TIMED_SPIN_NS, true);
        let calm = Spending { spins: governor.spent.spins + 2000, ..governor.spent };
        governor.review(governor.reviewed_at + STEP_NS, calm, 0);
        assert_eq!(governor.thinning().spin_stride, 1);
    }
}
