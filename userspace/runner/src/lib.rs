//! Launches or attaches to a target, traces it and runs trials.

mod session;
mod target;
pub mod trials;

pub use session::{Ended, Error, Finished, Session};
pub use target::{Scope, Target, TraceOptions};
