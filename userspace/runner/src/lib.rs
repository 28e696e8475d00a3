//! Launches or attaches to a target, traces it and runs trials.

mod capture;
mod error;
mod kernel;
mod launch;
mod machine;
mod naming;
mod resolve;
mod session;
mod target;
pub mod trials;

pub use error::Error;
pub use kernel::{Capability, capabilities};
pub use machine::this_machine;
pub use session::{Ended, Finished, Session};
pub use target::{Scope, Target, TraceOptions};
