//! Styles. They use the terminal's own palette, so they suit light and dark backgrounds, and no
//! meaning rests on colour alone.

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Style};

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dim();
pub const TITLE: Style = Style::new().fg(Color::Cyan).bold();
pub const BADGE: Style = TITLE.reversed();
pub const SELECTED: Style = Style::new().reversed();
pub const WAIT: Style = Style::new().fg(Color::Yellow);
pub const HOLD: Style = Style::new().fg(Color::Magenta);
pub const WORK: Style = Style::new().fg(Color::Cyan);
pub const GOOD: Style = Style::new().fg(Color::Green);
pub const BAD: Style = Style::new().fg(Color::Red);
pub const WARNING: Style = Style::new().fg(Color::Yellow).bold();

pub fn colour_wanted() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Under NO_COLOR crossterm turns each change of colour into a reset, which would drop bold and reverse too.
pub fn remove_colour(buffer: &mut Buffer) {
    for cell in &mut buffer.content {
        cell.set_fg(Color::Reset).set_bg(Color::Reset);
    }
}
