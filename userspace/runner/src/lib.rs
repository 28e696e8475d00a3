//! Launches or attaches to a target, traces it and runs trials.

mod caller;
mod capture;
mod error;
pub mod files;
pub mod http;
mod interrupts;
mod kernel;
mod launch;
mod machine;
mod naming;
pub mod paths;
mod privileges;
pub mod recorder;
pub mod replay;
mod resolve;
mod sampling;
mod session;
mod target;
pub mod trials;

pub use caller::{Caller, give_to_caller};
pub use error::Error;
pub use interrupts::catch_interrupts;
pub use kernel::{Capability, capabilities};
pub use machine::this_machine;
pub use session::{Ended, Finished, Session};
pub use target::{OverheadBudget, Scope, Target, TraceOptions};
