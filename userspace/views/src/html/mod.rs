//! Self-contained pages for a profile, a diff, a sweep and a gate result.

mod chart;
mod diff;
mod gate;
mod lock;
mod page;
mod profile;
mod sweep;

pub use diff::diff;
pub use gate::gate;
pub use profile::profile;
pub use sweep::{scaling, sweep};
