//! The statistics of repeated trials, and the decisions of `tune`, `check`, `demo` and `top`.
//!
//! `rounds` orders the trials and `judge` compares them. `sweep`, `gate` and `live` apply the two for a command.

mod budget;
mod clock;
mod doubts;
mod gate;
mod judge;
pub mod live;
mod matching;
mod number;
mod parameter;
mod profile;
mod rounds;
mod scaling;
mod series;
#[cfg(test)]
mod simulation;
mod statistics;
mod sweep;
mod table;

pub use budget::{BudgetError, Budgets};
pub use clock::{Clock, TimeLeft};
pub use gate::{BASELINE, Baseline, CANDIDATE, Gate, Schedule};
pub use judge::winner::{Ruling, TOLERANCE};
pub use number::{parse_number, parse_share, unit_scale};
pub use parameter::{Grid, Parameter, ParameterError};
pub use profile::profile;
pub use rounds::{Evidence, Kind, Look, Referee, Rounds, Runs, Slot};
pub use scaling::saturation;
pub use statistics::{estimate, median, paired_ratio};
pub use sweep::SweepPlan;
pub use table::{DecimalMark, TableError, TableOptions, fit_table};
