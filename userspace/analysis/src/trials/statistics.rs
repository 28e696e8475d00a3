//! Medians and ratios with intervals, and tests for a difference.
//!
//! Noise on a shared machine multiplies, and now and then ruins a run. So comparisons work on logarithms,
//! within rounds where there are rounds, and set the most extreme runs aside once there are enough.

use lockscope_model::trials::{Estimate, Ratio};
use statrs::distribution::{Binomial, ContinuousCDF, DiscreteCDF, FisherSnedecor, StudentsT};

/// The confidence of every interval that is not part of a verdict.
pub const CONFIDENCE: f64 = 0.95;

fn sorted(values: &[f64]) -> Vec<f64> {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    values
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn logarithms(values: &[f64]) -> Option<Vec<f64>> {
    values.iter().map(|value| (value.is_finite() && *value > 0.0).then(|| value.ln())).collect()
}

pub fn median(values: &[f64]) -> Option<f64> {
    let values = sorted(values);
    let upper = values.get(values.len() / 2)?;
    Some(upper.midpoint(values[(values.len() - 1) / 2]))
}

/// The median of figures that are never negative, with its 95% interval.
///
/// From six runs on, the interval lies between two of them and assumes no distribution. Fewer runs cannot
/// give such an interval, so theirs is Student's.
pub fn estimate(values: &[f64]) -> Option<Estimate> {
    let median = median(values)?;
    let interval = order_interval(values).or_else(|| student_interval(values));
    let (low, high) = interval.map(|(low, high)| (low.min(median), high.max(median))).unzip();
    Some(Estimate { median, low, high, runs: values.len() })
}

fn order_interval(values: &[f64]) -> Option<(f64, f64)> {
    let below = Binomial::new(0.5, values.len() as u64).ok()?;
    let outside = (0..).take_while(|&count| below.cdf(count) <= (1.0 - CONFIDENCE) / 2.0).last()? as usize;
    let values = sorted(values);
    Some((values[outside], values[values.len() - 1 - outside]))
}

fn student_interval(values: &[f64]) -> Option<(f64, f64)> {
    if let Some(mean) = LogMean::of(values) {
        let Ratio { low, high, .. } = mean.interval(CONFIDENCE);
        return Some((low, high));
    }
    let (low, high) = Location::of(values)?.interval(CONFIDENCE);
    Some((low.max(0.0), high))
}

/// Candidate over baseline with its 95% interval, from runs of the same rounds.
pub fn paired_ratio(baseline: &[f64], candidate: &[f64]) -> Option<Ratio> {
    LogMean::paired(baseline, candidate).map(|change| change.interval(CONFIDENCE))
}

/// A fifth, but less of few runs, which cannot spare the degrees of freedom.
pub(super) fn trimmed_from_each_end(runs: usize) -> usize {
    (runs / 5).min(runs.saturating_sub(4) / 4)
}

/// A trimmed mean with Yuen's standard error; without trimming these are Student's.
#[derive(Clone, Copy, Debug)]
struct Location {
    centre: f64,
    variance: f64,
    freedom: f64,
}

impl Location {
    fn of(values: &[f64]) -> Option<Self> {
        let count = values.len();
        if count < 2 {
            return None;
        }
        let cut = trimmed_from_each_end(count);
        let values = sorted(values);
        let kept = &values[cut..count - cut];
        let winsorized: Vec<f64> =
            values.iter().map(|value| value.clamp(kept[0], kept[kept.len() - 1])).collect();
        let middle = mean(&winsorized);
        let squares: f64 = winsorized.iter().map(|value| (value - middle).powi(2)).sum();
        let freedom = (kept.len() - 1) as f64;
        Some(Self { centre: mean(kept), variance: squares / (kept.len() as f64 * freedom), freedom })
    }

    /// Welch's difference of independent samples.
    fn minus(self, other: Self) -> Self {
        let variance = self.variance + other.variance;
        let spread = self.variance.powi(2) / self.freedom + other.variance.powi(2) / other.freedom;
        let freedom = if spread > 0.0 { variance.powi(2) / spread } else { self.freedom };
        Self { centre: self.centre - other.centre, variance, freedom }
    }

    fn student(self) -> StudentsT {
        StudentsT::new(0.0, 1.0, self.freedom).expect("two runs give a degree of freedom")
    }

    fn interval(self, confidence: f64) -> (f64, f64) {
        let margin = self.student().inverse_cdf(0.5 + confidence / 2.0) * self.variance.sqrt();
        (self.centre - margin, self.centre + margin)
    }
}

/// A typical value or ratio, with its uncertainty. It takes two or more runs, all above zero.
#[derive(Clone, Copy, Debug)]
pub struct LogMean(Location);

impl LogMean {
    /// Far below any real difference, and above the rounding error of a logarithm.
    const ROUNDING: f64 = 1e-12;

    pub fn of(values: &[f64]) -> Option<Self> {
        Location::of(&logarithms(values)?).map(Self)
    }

    /// Candidate over baseline, round by round, so that drift cancels. Runs without a partner are left out.
    pub fn paired(baseline: &[f64], candidate: &[f64]) -> Option<Self> {
        let pairs = logarithms(baseline)?.into_iter().zip(logarithms(candidate)?);
        Location::of(&pairs.map(|(old, new)| new - old).collect::<Vec<_>>()).map(Self)
    }

    /// Candidate over baseline, from runs made at different times.
    pub fn unpaired(baseline: &[f64], candidate: &[f64]) -> Option<Self> {
        Some(Self::of(candidate)?.over(Self::of(baseline)?))
    }

    /// The two must be independent.
    pub fn over(self, other: Self) -> Self {
        Self(self.0.minus(other.0))
    }

    /// The same value and noise, from `times` as many runs.
    pub fn with_more_runs(self, times: f64) -> Self {
        let Location { centre, variance, freedom } = self.0;
        Self(Location { centre, variance: variance / times, freedom: (freedom + 1.0) * times - 1.0 })
    }

    /// By a number of standard errors.
    pub fn shifted(self, errors: f64) -> Self {
        Self(Location { centre: self.0.centre + errors * self.0.variance.sqrt(), ..self.0 })
    }

    pub fn value(self) -> f64 {
        self.0.centre.exp()
    }

    pub fn interval(self, confidence: f64) -> Ratio {
        let (low, high) = self.0.interval(confidence);
        Ratio { ratio: self.value(), low: low.exp(), high: high.exp().min(f64::MAX) }
    }

    /// The one-sided p-value for "the true value is above `limit`".
    pub fn p_above(self, limit: f64) -> f64 {
        self.tail(self.0.centre - limit.ln())
    }

    /// The one-sided p-value for "the true value is below `limit`".
    pub fn p_below(self, limit: f64) -> f64 {
        self.tail(limit.ln() - self.0.centre)
    }

    /// The two-sided p-value for "the ratio is not 1".
    pub fn p_differs(self) -> f64 {
        (2.0 * self.p_above(1.0).min(self.p_below(1.0))).min(1.0)
    }

    fn tail(self, distance: f64) -> f64 {
        if distance.abs() < Self::ROUNDING {
            return 0.5;
        }
        self.0.student().sf(distance / self.0.variance.sqrt().max(Self::ROUNDING))
    }
}

/// The p-value for "some point differs from the others", where `points[p][r]` is point p in round r.
///
/// An analysis of variance of the logarithms, with rounds as blocks.
pub fn p_any_difference(points: &[Vec<f64>]) -> Option<f64> {
    let rounds = points.iter().map(Vec::len).min()?;
    let logs: Vec<Vec<f64>> = points.iter().map(|runs| logarithms(&runs[..rounds])).collect::<Option<_>>()?;
    if logs.len() < 2 || rounds < 2 {
        return None;
    }
    let by_point: Vec<f64> = logs.iter().map(|runs| mean(runs)).collect();
    let overall = mean(&by_point);
    let between = rounds as f64 * by_point.iter().map(|point| (point - overall).powi(2)).sum::<f64>();
    let mut residual = 0.0;
    for round in 0..rounds {
        let centred: Vec<f64> = logs.iter().zip(&by_point).map(|(runs, point)| runs[round] - point).collect();
        let drift = mean(&centred);
        residual += centred.iter().map(|value| (value - drift).powi(2)).sum::<f64>();
    }
    let between_freedom = (logs.len() - 1) as f64;
    let residual_freedom = between_freedom * (rounds - 1) as f64;
    let noise = (residual / residual_freedom).max(LogMean::ROUNDING.powi(2));
    let distribution = FisherSnedecor::new(between_freedom, residual_freedom).ok()?;
    Some(distribution.sf(between / between_freedom / noise))
}

/// The expected values come from scipy 1.17, through the function that each comment names.
#[cfg(test)]
mod tests {
    use super::*;

    const OLD: [f64; 12] = [101.2, 98.7, 103.9, 99.4, 100.8, 97.1, 61.0, 102.3, 104.6, 99.9, 96.5, 101.7];
    const NEW: [f64; 12] = [92.4, 91.0, 97.7, 88.9, 93.5, 90.2, 89.6, 95.1, 94.0, 55.3, 90.8, 93.3];

    #[track_caller]
    fn close(found: f64, expected: f64) {
        assert!((found / expected - 1.0).abs() < 1e-6, "{found} is not {expected}");
    }

    #[track_caller]
    fn bounded(ratio: Ratio, low: f64, high: f64) {
        close(ratio.low, low);
        close(ratio.high, high);
    }

    #[test]
    fn the_interval_of_a_median_matches_scipy() {
        // quantile_test
        let twelve = estimate(&OLD).unwrap();
        assert_eq!((twelve.median, twelve.low, twelve.high), (100.35, Some(97.1), Some(102.3)));
        let forty = estimate(&(1..=40).map(f64::from).collect::<Vec<_>>()).unwrap();
        assert_eq!((forty.low, forty.high), (Some(14.0), Some(27.0)));
        // ttest_1samp of the logarithms
        let three = estimate(&OLD[..3]).unwrap();
        close(three.low.unwrap(), 94.988_689_324);
        close(three.high.unwrap(), 107.912_125_464);
    }

    #[test]
    fn paired_ratios_match_scipy() {
        // ttest_rel
        let five = LogMean::paired(&OLD[..5], &NEW[..5]).unwrap();
        close(five.value(), 0.919_331_696_7);
        bounded(five.interval(0.95), 0.898_199_353, 0.940_961_230);
        close(five.p_below(1.0), 2.764_973_127e-4);
        close(five.p_differs(), 5.529_946_254e-4);
        // trim_mean, mstats.winsorize and t; each side has one ruined run
        let twelve = LogMean::paired(&OLD, &NEW).unwrap();
        close(twelve.value(), 0.922_118_755_5);
        bounded(twelve.interval(0.95), 0.905_272_025, 0.939_278_996);
        close(twelve.p_below(1.0), 8.264_904_75e-6);
    }

    #[test]
    fn unpaired_ratios_match_scipy() {
        // ttest_ind with equal_var=False, then with trim=1/6 too
        let few = LogMean::unpaired(&OLD[..6], &NEW[..4]).unwrap();
        bounded(few.interval(0.95), 0.869_491_927, 0.979_706_907);
        close(few.p_differs(), 0.019_401_490_56);
        let many = LogMean::unpaired(&OLD, &NEW).unwrap();
        bounded(many.interval(0.99), 0.882_444_202, 0.953_377_704);
        close(many.p_differs(), 1.092_725_772e-5);
    }

    #[test]
    fn the_analysis_of_variance_matches_scipy() {
        // f.sf of the sums of squares; for two points, ttest_rel
        let three = [OLD[..4].to_vec(), NEW[..4].to_vec(), OLD[8..].to_vec()];
        close(p_any_difference(&three).unwrap(), 0.020_379_836_05);
        close(p_any_difference(&[OLD[..5].to_vec(), NEW[..5].to_vec()]).unwrap(), 5.529_946_254e-4);
    }

    #[test]
    fn too_little_data_gives_no_answer() {
        assert_eq!(estimate(&[]), None);
        assert_eq!(estimate(&[3.0]), Some(Estimate { median: 3.0, low: None, high: None, runs: 1 }));
        assert_eq!(estimate(&[0.0, 0.0, 1.0]).unwrap().low, Some(0.0));
        assert_eq!(paired_ratio(&[1.0], &[2.0]), None);
        assert_eq!(paired_ratio(&[1.0, 0.0], &[2.0, 2.0]), None);
        assert_eq!(p_any_difference(&[vec![1.0], vec![2.0]]), None);
    }

    #[test]
    fn runs_without_noise_give_certain_answers() {
        assert_eq!(LogMean::paired(&[7.0; 3], &[7.0; 3]).unwrap().p_differs(), 1.0);
        assert!(LogMean::unpaired(&[7.0; 3], &[9.0; 5]).unwrap().p_above(1.0) < 1e-9);
        assert!(p_any_difference(&[vec![0.1; 3], vec![0.1; 3], vec![0.1; 3]]).unwrap() > 0.9);
        assert!(p_any_difference(&[vec![7.0; 3], vec![9.0; 3]]).unwrap() < 1e-9);
    }
}
