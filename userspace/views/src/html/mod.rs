//! Self-contained pages for a profile, a diff, a sweep and a gate result.

mod chart;
mod diff;
mod links;
mod lock;
mod page;
mod profile;
mod stacks;
mod stalls;
mod table;
mod timeline;
mod trials;

pub use diff::diff;
pub use profile::profile;
pub use trials::{gate, scaling, sweep};
