//! Starting, ending and failing: what a trace does around the measuring.

mod failures;
mod hard_targets;
mod lifetime;
