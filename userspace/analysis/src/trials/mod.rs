//! The statistics of repeated trials, and the decisions of `tune` and `check`.

mod schedule;
mod statistics;

pub use schedule::Schedule;
pub use statistics::{CONFIDENCE, LogMean, estimate, median, p_any_difference, paired_ratio};
