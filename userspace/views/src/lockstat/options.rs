//! What lockstat's flags ask for.

use super::events::Events;
use lockscope_model::report::Sort;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    Counts,
    #[default]
    Timing,
    Histograms,
    /// With this many frames outside the caller.
    Stacks(usize),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Grouping {
    #[default]
    LockAndCaller,
    Lock,
    Caller,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub events: Events,
    pub detail: Detail,
    pub grouping: Grouping,
    /// Without one, rows go by their count, and `indv` and `cuml` are shares of events and not of time.
    pub sort: Option<Sort>,
    /// The most rows of one table.
    pub rows: Option<usize>,
    pub parsable: bool,
    pub rates: bool,
    pub merge_locks: bool,
    pub merge_callers: bool,
    pub charge_whole_stack: bool,
}
