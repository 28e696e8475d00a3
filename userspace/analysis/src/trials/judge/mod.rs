//! The judge of `tune`, `check`, `demo` and `top`: what changed, whether that is a regression, and who wins.

pub mod change;
mod forecast;
pub mod ruin;
pub mod verdict;
pub mod winner;
