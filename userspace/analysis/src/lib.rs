//! Pure functions: ranking, findings, statistics and scaling fits.

pub mod diff;
pub mod findings;
pub mod report;
pub mod select;
pub mod trials;
