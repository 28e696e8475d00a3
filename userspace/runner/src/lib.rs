//! Launches or attaches to a target, traces it and runs trials.

mod caller;
mod capability;
mod capture;
mod claims;
mod doctor;
mod engine;
mod error;
pub mod files;
mod governor;
pub mod http;
mod interrupts;
mod join;
mod launch;
mod machine;
pub mod paths;
mod privileges;
mod probed_file;
pub mod recorder;
pub mod replay;
mod resolve;
mod sampling;
mod session;
mod source;
mod sources;
mod system_calls;
mod target;
mod timed_waits;
pub mod trials;

pub use caller::{Caller, give_to_caller};
pub use capability::Capability;
pub use doctor::capabilities;
pub use error::Error;
pub use interrupts::catch_interrupts;
pub use machine::this_machine;
pub use session::{Ended, Finished, Session};
pub use target::{OverheadBudget, Scope, Target, TraceOptions};
