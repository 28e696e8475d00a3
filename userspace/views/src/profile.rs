//! Sums over a report.

use lockscope_model::report::Lock;

/// A sum that no recording can overflow.
pub(crate) fn total(values: impl IntoIterator<Item = u64>) -> u64 {
    values.into_iter().fold(0, u64::saturating_add)
}

pub(crate) fn total_wait_ns(locks: &[Lock]) -> u64 {
    total(locks.iter().map(|lock| lock.wait.total_ns))
}
