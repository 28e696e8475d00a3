//! The results of `tune` and `check` as documents, which every format but JSON is made from.

pub(crate) mod cell;
pub(crate) mod check;
pub(crate) mod document;
mod junit;
pub(crate) mod sweep;
#[cfg(test)]
mod tests;

pub use check::check;
pub use document::Document;
pub use junit::{junit, junit_without_verdict};
pub use sweep::{scaling, sweep};
