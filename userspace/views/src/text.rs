//! Makes text from a user or a target safe to show, and fits it to terminal columns.

use maud::{Markup, PreEscaped};
use std::borrow::Cow;
use unicode_truncate::UnicodeTruncateStr;
use unicode_width::UnicodeWidthStr;

/// Control characters, and those that break a line or reverse the text around them.
pub(crate) fn is_unsafe(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
        )
        || matches!(character, '\u{fffe}' | '\u{ffff}')
}

/// One line that a terminal shows and does not act on: a newline becomes `\n`, an escape `\x1b`.
pub fn safe(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut line = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        match character {
            '\n' | '\r' | '\t' => line.extend(character.escape_default()),
            '\0'..='\x1f' | '\x7f' => line += &format!("\\x{:02x}", character as u32),
            _ if is_unsafe(character) => line.extend(character.escape_unicode()),
            _ => line.push(character),
        }
    }
    line.into()
}

/// Safe text as one word, for lines that scripts split at white space.
pub fn word(text: &str) -> String {
    if text.is_empty() {
        return "-".to_owned();
    }
    safe(text).replace(", ", ",").replace(char::is_whitespace, "_")
}

/// Markup escapes only its own signs, so this spells out the control characters in its text.
pub(crate) fn safe_markup(markup: Markup) -> Markup {
    PreEscaped(safe(&markup.into_string()).into_owned())
}

/// Safe text for a spreadsheet, which would run a cell that starts like a formula.
pub fn cell(text: &str) -> String {
    let line = safe(text);
    if line.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{line}") } else { line.into_owned() }
}

/// Terminal columns that safe text takes.
pub fn width(text: &str) -> usize {
    text.width()
}

/// Safe text of at most `columns`, ending in `…` where it was cut.
pub fn fit(text: &str, columns: usize) -> String {
    let line = safe(text);
    if width(&line) <= columns {
        return line.into_owned();
    }
    columns.checked_sub(1).map(|room| format!("{}…", line.unicode_truncate(room).0)).unwrap_or_default()
}

/// Safe text with spaces after it, up to `columns`. Longer text is left whole.
pub fn pad(text: &str, columns: usize) -> String {
    let line = safe(text);
    format!("{line}{}", " ".repeat(columns.saturating_sub(width(&line))))
}

/// Safe lines of at most `columns`, broken between words. A longer word is left whole.
pub fn wrap(text: &str, columns: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in safe(text).split(' ').filter(|word| !word.is_empty()) {
        match lines.last_mut() {
            Some(line) if width(line) + 1 + width(word) <= columns => line.extend([" ", word]),
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(safe("a\nb\x1b[2J\u{9b}\u{202e}é"), r"a\nb\x1b[2J\u{9b}\u{202e}é");
        assert_eq!(word("map<int, long> const\u{a0}x"), "map<int,long>_const_x");
        assert_eq!(safe_markup(maud::html! { ("<a>\"&\n") }).0, r"&lt;a&gt;&quot;&amp;\n");
        assert_eq!(cell(" =1+1"), "' =1+1");
        assert_eq!(cell("a=1"), "a=1");
    }

    #[test]
    fn wide_characters_count_double() {
        assert_eq!(fit("ロックの名前", 6), "ロッ…");
        assert_eq!(pad("ロ", 4), "ロ  ");
        assert_eq!(wrap("one two three", 7), ["one two", "three"]);
    }

    proptest! {
        #[test]
        fn fitted_text_is_safe_and_fits(characters: Vec<char>, columns in 0..20usize) {
            let line = fit(&String::from_iter(characters), columns);
            prop_assert!(width(&line) <= columns);
            prop_assert!(!line.contains(is_unsafe));
        }
    }
}
