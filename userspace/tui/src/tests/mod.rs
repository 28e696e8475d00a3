//! Drives the whole interface with fixed data and keys, and reads its frames.

mod behaviour;
mod comparing;
pub mod fixtures;
mod frames;
mod investigating;
mod stalls;

use crate::{App, Command, capture};
use ratatui::crossterm::event::KeyCode;

/// Types each character, with `\n` for Enter and `\x1b` for Esc, and gives the last key's command.
fn type_keys(app: &mut App, keys: &str) -> Option<Command> {
    let code = |key| match key {
        '\n' => KeyCode::Enter,
        '\x1b' => KeyCode::Esc,
        _ => KeyCode::Char(key),
    };
    keys.chars().fold(None, |_, key| app.press(code(key).into()))
}

fn names(app: &App) -> Vec<&str> {
    app.table.rows.iter().map(|row| &*row.name).collect()
}

/// The words of the first line of a 120x40 frame that holds `wanted`.
#[track_caller]
fn line_with(app: &mut App, wanted: &str) -> String {
    let screen = capture(app, 120, 40);
    let line = screen.lines().find(|line| line.contains(wanted));
    let line = line.unwrap_or_else(|| panic!("no {wanted:?} in\n{screen}"));
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}
