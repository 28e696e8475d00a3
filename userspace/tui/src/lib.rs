//! The terminal interface of `demo` and `top`.
//!
//! An [`App`] takes [`Update`]s and keys, and answers with [`Command`]s. It knows nothing of probes,
//! targets or files, so the same code shows a live trace, a recording and a test's fixed data.

mod actions;
mod app;
mod choice;
mod keys;
mod link;
mod panels;
mod table;
mod terminal;
#[cfg(test)]
mod tests;
mod theme;
mod zoom;

pub use actions::Command;
pub use app::{App, Background, Update};
pub use link::{Link, Updates, run};
pub use panels::{capture, comparison_recap, comparison_text, draw};
pub use terminal::is_interactive;
