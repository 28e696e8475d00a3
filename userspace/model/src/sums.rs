//! Arithmetic on measurements. Sums saturate, so that not even a damaged recording can overflow one.

pub fn add(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
}

pub fn total(values: impl IntoIterator<Item = u64>) -> u64 {
    values.into_iter().fold(0, u64::saturating_add)
}

/// Adds two optional measurements, so that a side that was not measured does not erase the other.
pub fn add_measured(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    a.into_iter().chain(b).reduce(u64::saturating_add)
}

/// From 0 to 1, and null if there is no whole.
pub fn share(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| (part as f64 / whole as f64).min(1.0))
}
