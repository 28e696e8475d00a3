//! The figures behind `top`: a trace's intervals, and a report as rows that can be regrouped and compared.

mod history;
mod query;
mod rows;

pub use history::{History, rates};
pub use query::{Order, Query};
pub use rows::{Grouping, Key, Measure, Row};
