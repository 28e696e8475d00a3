//! Unwinding by rules simple enough for a BPF program to follow.

mod rules;
mod scan;
mod tables;

pub use rules::{Registers, UnwindRule, Unwound, follow};
pub use scan::scan;
pub use tables::UnwindTables;
