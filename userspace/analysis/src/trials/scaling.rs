//! The universal scalability law, and the throughput at which a lock saturates.

use super::number::percent;
use super::statistics::median;
use lockscope_model::trials::{FittedPoint, Peak, Saturation, ScalingFit};

/// The law has three coefficients.
pub(super) const MIN_COUNTS: usize = 3;
/// Further than this factor past the data, a peak says only that the curve has not turned.
const FARTHEST_PEAK: f64 = 100.0;

/// Fits throughputs by count, with neither coefficient below zero. Repeats of a count give their median.
pub(super) fn fit(series: &str, parameter: &str, measured: &[(f64, f64)]) -> Option<ScalingFit> {
    let mut measured = measured.to_vec();
    measured.sort_by(|a, b| a.0.total_cmp(&b.0));
    let middle =
        |runs: &[(f64, f64)]| Some((runs[0].0, median(&runs.iter().map(|run| run.1).collect::<Vec<_>>())?));
    let data: Vec<(f64, f64)> = measured.chunk_by(|a, b| a.0 == b.0).filter_map(middle).collect();
    if data.len() < MIN_COUNTS || data.iter().any(|&(n, throughput)| n < 1.0 || throughput <= 0.0) {
        return None;
    }
    // Searching over roots spreads the steps over the coefficients' many orders of size.
    let best_sigma = |kappa: f64| minimize(|root| scale_and_error(&data, root.powi(2), kappa).1).powi(2);
    let kappa = minimize(|root| scale_and_error(&data, best_sigma(root.powi(4)), root.powi(4)).1).powi(4);
    let sigma = best_sigma(kappa);
    let (lambda, error) = scale_and_error(&data, sigma, kappa);
    let mean = data.iter().map(|point| point.1).sum::<f64>() / data.len() as f64;
    let spread: f64 = data.iter().map(|point| (point.1 - mean).powi(2)).sum();

    let curve = |n: f64| lambda * speedup(n, sigma, kappa);
    let points: Vec<_> =
        data.iter().map(|&(n, measured)| FittedPoint { n, measured, fitted: curve(n) }).collect();
    let (first, last) = (data[0].0, data[data.len() - 1].0);
    let peak = Some(((1.0 - sigma) / kappa).sqrt()).filter(|n| *n < FARTHEST_PEAK * last).map(|n| n.max(1.0));
    let mut fit = ScalingFit {
        series: series.to_owned(),
        parameter: parameter.to_owned(),
        lambda,
        sigma,
        kappa,
        r_squared: if spread > 0.0 { 1.0 - error / spread } else { 1.0 },
        worst_error: points
            .iter()
            .map(|point| (point.fitted / point.measured - 1.0).abs())
            .fold(0.0, f64::max),
        peak: peak.map(|n| Peak { n, throughput: curve(n), projection: n < first || n > last }),
        points,
        warnings: Vec::new(),
    };
    fit.warnings = warnings(&fit);
    Some(fit)
}

fn warnings(fit: &ScalingFit) -> Vec<String> {
    let mut warnings = Vec::new();
    if fit.points.len() < MIN_COUNTS + 2 {
        warnings.push(format!(
            "three coefficients fit almost any {} points; measure at least 5",
            fit.points.len()
        ));
    }
    if fit.r_squared < 0.9 || fit.worst_error > 0.25 {
        let miss = percent(fit.worst_error);
        warnings.push(format!(
            "the law fits poorly, and misses a point by {miss}; trust the points, not the curve"
        ));
    }
    warnings
}

fn speedup(n: f64, sigma: f64, kappa: f64) -> f64 {
    n / (1.0 + sigma * (n - 1.0) + kappa * n * (n - 1.0))
}

/// The best λ, in which the law is linear, and the sum of squared errors that remains.
fn scale_and_error(data: &[(f64, f64)], sigma: f64, kappa: f64) -> (f64, f64) {
    let shaped = || data.iter().map(|&(n, throughput)| (speedup(n, sigma, kappa), throughput));
    let (product, square) =
        shaped().fold((0.0, 0.0), |sums, (shape, y)| (sums.0 + shape * y, sums.1 + shape * shape));
    let lambda = product / square;
    (lambda, shaped().map(|(shape, y)| (y - lambda * shape).powi(2)).sum())
}

/// The lowest point on 0 to 1, by ever finer grids: it needs no starting guess, and can end on a bound.
fn minimize(cost: impl Fn(f64) -> f64) -> f64 {
    const STEPS: u32 = 16;
    let (mut low, mut high, mut best) = (0.0, 1.0, 0.0);
    for _ in 0..9 {
        let step = (high - low) / f64::from(STEPS);
        let costs = (0..=STEPS).map(|index| low + step * f64::from(index)).map(|at| (at, cost(at)));
        best = costs.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(best, |(at, _)| at);
        (low, high) = ((best - step).max(0.0), (best + step).min(1.0));
    }
    best
}

/// A lock that is held for `utilization` of the time at `throughput` can serve no more than their ratio.
pub fn saturation(lock: &str, utilization: f64, throughput: f64) -> Option<Saturation> {
    (utilization > 0.0 && throughput > 0.0).then(|| Saturation {
        lock: lock.to_owned(),
        hold_ns: 1e9 * utilization / throughput,
        utilization,
        projected_throughput: throughput / utilization,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fitted(throughputs: &[f64]) -> ScalingFit {
        let counts = [1.0, 2.0, 4.0, 8.0, 16.0, 32.0].into_iter();
        fit("", "cpus", &counts.zip(throughputs.iter().copied()).collect::<Vec<_>>()).unwrap()
    }

    /// MB/s from Delphix's measurements of the ZFS multilist (illumos issue 5497).
    const BEFORE: [f64; 6] = [840_893.0 / 1024.0, 1559.5, 3022.1, 5104.9, 3854.3, 3036.2];
    const AFTER: [f64; 6] = [833_163.0 / 1024.0, 1520.2, 2985.3, 5913.2, 8938.9, 9896.6];

    /// The expected values come from scipy's `curve_fit` with bounds at zero.
    #[test]
    fn the_published_multilist_table_peaks_near_10_and_26_cpus() {
        let expected = [(BEFORE, 10.2627, 888.304, 0.948_948), (AFTER, 26.1488, 801.689, 0.999_281)];
        for (throughputs, peak, lambda, r_squared) in expected {
            let fit = fitted(&throughputs);
            assert!((fit.peak.unwrap().n - peak).abs() < 1e-3 && !fit.peak.unwrap().projection, "{fit:?}");
            assert!(
                (fit.lambda - lambda).abs() < 0.01 && (fit.r_squared - r_squared).abs() < 1e-6,
                "{fit:?}"
            );
        }
    }

    #[test]
    fn a_peak_past_the_data_is_a_projection() {
        let fit = fitted(&BEFORE[..4]);
        assert!(fit.peak.unwrap().projection && !fit.warnings.is_empty(), "{fit:?}");
    }

    #[test]
    fn a_curve_that_never_turns_has_no_peak() {
        assert_eq!(fitted(&[1.0, 2.0, 4.0, 8.0, 16.0, 32.0]).peak, None);
        assert_eq!(fitted(&[5.0; 6]).peak, None);
        assert_eq!(fit("", "cpus", &[(1.0, 1.0), (2.0, 2.0), (2.0, 2.1)]), None);
    }

    #[test]
    fn a_lock_held_for_a_quarter_of_the_time_allows_four_times_the_throughput() {
        let limit = saturation("lock", 0.25, 5000.0).unwrap();
        assert_eq!((limit.hold_ns, limit.projected_throughput), (50_000.0, 20_000.0));
    }
}
