//! What each parser must do with any bytes. libFuzzer and the seeded tests run the same checks.

mod nbd;
mod recording;
#[cfg(test)]
mod tests;
mod text;

pub struct Target {
    pub name: &'static str,
    /// Panics on a fault. Otherwise it says whether the input was accepted.
    pub check: fn(&[u8]) -> bool,
    /// Valid inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub const TARGETS: [Target; 6] =
    [text::JOB, text::TRACE, text::BUDGET, text::KSTAT, recording::TARGET, nbd::TARGET];
