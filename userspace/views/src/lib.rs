//! Renders reports as text, JSON, flame graphs, HTML and metrics.

pub mod table;
pub mod text;
pub mod units;
