//! The results of `tune` and `check` as documents, which every format but JSON is made from.

pub(crate) mod check;
mod junit;
pub(crate) mod parts;
pub(crate) mod sweep;
#[cfg(test)]
mod tests;

pub use check::check;
pub use junit::{junit, junit_without_verdict};
pub use sweep::{scaling, sweep};
