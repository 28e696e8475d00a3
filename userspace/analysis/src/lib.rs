//! Pure functions: ranking, findings, statistics and scaling fits.

pub mod arguments;
pub mod browse;
pub mod diff;
pub mod digest;
mod encoding;
pub mod findings;
pub mod report;
pub mod select;
pub mod trials;
pub mod trigger;

pub use encoding::decode_text;
