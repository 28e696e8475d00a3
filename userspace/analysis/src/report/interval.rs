//! How far off a total may be that was scaled up from windows.

use lockscope_model::Timing;
use lockscope_model::sums::total;
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

/// Each group of rounds is a sample of its own, so their spread shows the error, however the waits cluster.
pub(super) fn of_total(timing: &Timing) -> Option<[u64; 2]> {
    let groups = &timing.in_round_groups_ns;
    let count = groups.len() as f64;
    let student = StudentsT::new(0.0, 1.0, count - 1.0).ok()?;
    let spread_ns = groups.iter().map(|&ns| ns as f64).std_dev();
    let margin_ns = (student.inverse_cdf(0.975) * spread_ns * count.sqrt()) as u64;
    // What was not seen in windows is certain.
    let low_ns = timing.total_ns.saturating_sub(margin_ns.min(total(groups.iter().copied())));
    Some([low_ns, timing.total_ns.saturating_add(margin_ns)])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn interval(certain_ns: u64, groups: &[u64]) -> Option<[u64; 2]> {
        let total_ns = certain_ns + groups.iter().sum::<u64>();
        of_total(&Timing { total_ns, in_round_groups_ns: groups.into(), ..Timing::default() })
    }

    #[test]
    fn the_interval_is_students_for_the_sum_of_the_groups() {
        // A deviation of 106.9, times the root of 8, times 2.365.
        assert_eq!(interval(0, &[900, 1100, 900, 1100, 900, 1100, 900, 1100]), Some([7286, 8714]));
    }

    #[test]
    fn one_sighting_leaves_only_the_rest_certain() {
        assert_eq!(interval(500, &[0, 0, 1000, 0, 0, 0, 0, 0]), Some([500, 3864]));
    }

    #[test]
    fn a_total_without_windows_has_none() {
        assert_eq!((interval(500, &[]), interval(500, &[7])), (None, None));
    }
}
