//! Metrics for Prometheus.

mod exposition;
mod slots;
mod totals;

pub use exposition::CONTENT_TYPE;
pub use totals::Metrics;
