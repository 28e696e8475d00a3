//! Small pieces that several panels draw: bars, sparklines, frames and paragraphs.

use crate::theme;
use lockscope_model::generics::shortened;
use lockscope_views::text;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Padding};
use unicode_width::UnicodeWidthChar;

pub type Lines = Vec<Line<'static>>;

/// A space at which a paragraph does not break.
pub const GLUE: &str = "\u{a0}";

const EIGHTHS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
const LEVELS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// A bar that is `width` long at `full`. Anything above zero shows.
pub fn bar(value: f64, full: f64, width: usize) -> String {
    if value <= 0.0 || full <= 0.0 || width == 0 {
        return String::new();
    }
    let eighths = ((value / full * (width * 8) as f64).round() as usize).clamp(1, width * 8);
    "█".repeat(eighths / 8) + EIGHTHS[eighths % 8]
}

/// One character for each value, from zero to the largest of them. Zero is blank.
pub fn sparkline(values: &[f64]) -> impl Iterator<Item = char> {
    let top = values.iter().copied().fold(0.0, f64::max);
    values.iter().map(move |&value| {
        if value > 0.0 { LEVELS[((value / top * 8.0).ceil() as usize).clamp(1, 8) - 1] } else { ' ' }
    })
}

/// A frame with a title on the left and a remark on the right, which has the first claim to the room.
pub fn panel(title: &str, remark: Span, width: u16) -> Block<'static> {
    let room = usize::from(width).saturating_sub(7);
    let remark_text = text::fit(&remark.content, room * 2 / 3);
    let title = text::fit(title, room - text::width(&remark_text));
    // The border's style lies under the titles, so they must undo its dimming.
    let block = Block::bordered().border_type(BorderType::Rounded).border_style(theme::FAINT);
    let block = block.padding(Padding::horizontal(1));
    let block = block.title(Span::styled(format!(" {title} "), theme::TITLE.not_dim()));
    if remark_text.is_empty() {
        return block;
    }
    block.title(Line::from(Span::styled(format!(" {remark_text} "), remark.style.not_dim())).right_aligned())
}

/// A name in at most `width` columns. A long one loses its middle, as paths and types differ at their ends.
pub fn shorten(name: &str, width: usize) -> String {
    let name = shortened(name);
    let name = text::safe(&name);
    if text::width(&name) <= width || width < 12 {
        return text::fit(&name, width);
    }
    let head = text::fit(&name, width / 3);
    let room = width - text::width(&head);
    let starts = name.char_indices().rev().map(|(at, _)| at);
    let start = starts.take_while(|&at| text::width(&name[at..]) <= room).last().unwrap_or(name.len());
    text::fit(&(head + &name[start..]), width)
}

/// Safe text cut into lines of `width`, with its spaces kept.
pub fn fold(content: &str, width: usize) -> Vec<String> {
    let mut lines = vec![String::new()];
    let mut used = 0;
    for character in text::safe(content).chars() {
        let columns = character.width().unwrap_or(0);
        if used + columns > width && used > 0 {
            lines.push(String::new());
            used = 0;
        }
        lines.last_mut().into_iter().for_each(|line| line.push(character));
        used += columns;
    }
    lines
}

/// Text broken between words into lines of `width`, after `indent` spaces. A longer word is broken too.
pub fn paragraph(content: &str, style: Style, indent: usize, width: usize) -> Lines {
    let room = width.saturating_sub(indent).max(8);
    let lines = text::wrap(content, room).into_iter().flat_map(|line| fold(&line.replace(GLUE, " "), room));
    lines.map(|line| Line::from(vec![" ".repeat(indent).into(), Span::styled(line, style)])).collect()
}

/// Adds a paragraph with a label in its indent, unless it is empty.
pub fn fact(lines: &mut Lines, label: &str, content: &str, indent: usize, width: usize) {
    let mut body = paragraph(content, theme::PLAIN, indent, width);
    if let Some(first) = body.first_mut() {
        first.spans[0] = Span::styled(text::pad(label, indent), theme::STRONG);
    }
    lines.extend(body);
}

/// Two columns, of which the second starts at `offset`.
pub fn side_by_side(mut left: Lines, right: Lines, offset: usize) -> Lines {
    left.resize(left.len().max(right.len()), Line::default());
    for (line, beside) in left.iter_mut().zip(right) {
        let gap = Line::from(" ".repeat(offset.saturating_sub(line.width())));
        let parts = [std::mem::take(line), gap, beside].into_iter();
        let spans = parts.flat_map(|Line { style, spans, .. }| {
            spans.into_iter().map(move |span| Span::styled(span.content, style.patch(span.style)))
        });
        *line = spans.collect();
    }
    left
}

/// Adds a heading and its lines, unless there are none.
pub fn section(lines: &mut Lines, heading: &str, body: Lines) {
    if body.is_empty() {
        return;
    }
    if !lines.is_empty() {
        lines.push(Line::default());
    }
    lines.push(Line::styled(text::safe(heading).into_owned(), theme::TITLE));
    lines.extend(body);
}

/// Lines as plain text.
pub fn plain(lines: &[Line]) -> String {
    lines.iter().map(|line| line.to_string().trim_end().to_owned() + "\n").collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_keep_their_proportions_and_never_hide_a_small_value() {
        assert_eq!([0.0, 0.001, 5.0, 20.0].map(|value| bar(value, 10.0, 3)), ["", "▏", "█▌", "███"]);
        assert_eq!(sparkline(&[0.0, 0.001, 4.0, 8.0]).collect::<String>(), " ▁▄█");
    }

    #[test]
    fn a_long_name_keeps_both_ends() {
        assert_eq!(shorten("storage::engine::Table::insert", 18), "stora…able::insert");
        assert_eq!(shorten("ロックの名前はとても長い", 13), "ロ…とても長い");
    }

    #[test]
    fn a_long_word_is_broken_and_not_cut() {
        let lines = paragraph("run abcdefghijklmnopqrst now", theme::PLAIN, 2, 10);
        assert_eq!(plain(&lines), "  run\n  abcdefgh\n  ijklmnop\n  qrst\n  now\n");
    }
}
