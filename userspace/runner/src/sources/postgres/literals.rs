//! Takes the literals and comments out of a statement. Where it cannot tell how far one goes, the rest goes too.

use regex::Regex;
use std::sync::LazyLock;

const LITERAL: &str = "?";
pub(super) const LEFT_OUT: &str = "…";

fn is_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '$') || !character.is_ascii()
}

fn skip(text: &str, is_part: impl Fn(char) -> bool) -> &str {
    text.trim_start_matches(is_part)
}

/// Each of these gets the text after an opening, and gives that after its end.
fn after_string(mut text: &str, has_escapes: bool) -> Option<&str> {
    loop {
        let (inside, rest) = text.split_once('\'')?;
        let is_escaped = (inside.len() - inside.trim_end_matches('\\').len()) % 2 == 1;
        text = match rest.strip_prefix('\'') {
            _ if is_escaped && has_escapes => rest,
            // A setting decides whether that backslash escapes the quote, or else an earlier part of the string.
            _ if is_escaped => return None,
            Some(after_doubled) => after_doubled,
            // As in 'O'Brien', where the sender has forgotten to double a quote.
            None => return Some(rest).filter(|rest| !rest.starts_with(is_word)),
        };
    }
}

fn after_comment(mut text: &str) -> Option<&str> {
    let mut depth = 1;
    while depth > 0 {
        text = &text[text.find(['/', '*'])?..];
        let change = i32::from(text.starts_with("/*")) - i32::from(text.starts_with("*/"));
        (depth, text) = (depth + change, &text[if change == 0 { 1 } else { 2 }..]);
    }
    Some(text)
}

/// With a prefix such as `0x`, underscores, a fraction and an exponent.
fn after_number(mut text: &str) -> &str {
    loop {
        let rest = skip(text, |it| it.is_ascii_alphanumeric() || matches!(it, '_' | '.'));
        match rest.strip_prefix(['+', '-']) {
            Some(exponent)
                if text[..text.len() - rest.len()].ends_with(['e', 'E']) && starts_number(exponent) =>
            {
                text = exponent
            }
            _ => return rest,
        }
    }
}

fn starts_number(text: &str) -> bool {
    text.strip_prefix('.').unwrap_or(text).starts_with(|it: char| it.is_ascii_digit())
}

/// What to show for the token at the start of `text`, and the text after it. `shown` is all before it.
fn token<'a>(text: &'a str, shown: &str) -> Option<(&'a str, &'a str)> {
    let kept = |rest: &'a str| Some((&text[..text.len() - rest.len()], rest));
    let mut characters = text.chars();
    let (first, rest) = (characters.next()?, characters.as_str());
    let follows_value =
        shown.trim_end().ends_with(|it| is_word(it) || matches!(it, ')' | ']' | '"' | '?' | '…'));
    match first {
        _ if first.is_ascii_whitespace() => Some((" ", rest)),
        '-' if rest.starts_with('-') => Some((" ", skip(rest, |it| !matches!(it, '\n' | '\r')))),
        '/' if rest.starts_with('*') => Some((" ", after_comment(&rest[1..])?)),
        '\'' => Some((LITERAL, after_string(rest, false)?)),
        'e' | 'E' if rest.starts_with('\'') => Some((LITERAL, after_string(&rest[1..], true)?)),
        '"' => kept(rest.split_once('"')?.1),
        '$' if rest.starts_with(|it: char| it.is_ascii_digit()) => kept(skip(rest, |it| it.is_ascii_digit())),
        '$' => {
            let body = skip(rest, |it| is_word(it) && it != '$').strip_prefix('$')?;
            Some((LITERAL, body.split_once(&text[..text.len() - body.len()])?.1))
        }
        '-' if starts_number(rest) && !follows_value => Some((LITERAL, after_number(rest))),
        _ if starts_number(text) => Some((LITERAL, after_number(text))),
        _ if is_word(first) => kept(skip(rest, is_word)).map(|(word, rest)| {
            let is_boolean = ["true", "false"].iter().any(|value| word.eq_ignore_ascii_case(value));
            (if is_boolean { LITERAL } else { word }, rest)
        }),
        _ => kept(rest),
    }
}

/// Whether a setting's value comes next. That may be a bare or a quoted word, which elsewhere is a name.
fn precedes_value_of_setting(shown: &str) -> bool {
    static SETTING: LazyLock<Regex> = LazyLock::new(|| {
        let statement =
            r"(^|; ?)((alter (system|role|user|database|function|procedure|routine)|create) [^;]*)?";
        Regex::new(&format!(r#"(?i){statement}\bset (session |local )?[\w."$]+( ?= ?| to )$"#))
            .expect("it is valid")
    });
    let end = shown.trim_end();
    (end.ends_with('=') || shown.ends_with("o ") || shown.ends_with("O ")) && SETTING.is_match(shown)
}

/// On one line, with `?` for a literal and `?, …` for a list of them, so that like statements are equal.
pub(super) fn without_literals(mut text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    let mut is_in_value = false;
    while !text.is_empty() {
        let Some((mut token, rest)) = token(text, &shown) else { return shown + LEFT_OUT };
        is_in_value = token != ";" && (is_in_value || precedes_value_of_setting(&shown));
        if is_in_value && ![" ", ","].contains(&token) {
            token = LITERAL;
        }
        let before_comma = shown.trim_end().strip_suffix(',').unwrap_or_default();
        match token {
            " " if shown.is_empty() || shown.ends_with(' ') => {}
            LITERAL if before_comma.ends_with(LEFT_OUT) => shown.truncate(before_comma.len()),
            LITERAL if before_comma.ends_with(LITERAL) => shown += LEFT_OUT,
            _ => shown += token,
        }
        text = rest;
    }
    shown.trim_end_matches([' ', ';']).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every literal and comment has a `7` or a `z`, and nothing else does.
    const STATEMENTS: [(&str, &str); 17] = [
        (
            "UPDATE t1 SET a = a + -77\n\tWHERE b = 7 AND c=a-7;",
            "UPDATE t1 SET a = a + ? WHERE b = ? AND c=a-?",
        ),
        ("SELECT 7.7e-7 + .7 + 0x7F + 7_7, $1, a$2", "SELECT ? + ? + ? + ?, $1, a$2"),
        ("SELECT 'z''z' || '' || 'z\\z' || 'z\\\\' || a", "SELECT ? || ? || ? || ? || a"),
        ("SELECT E'z\\'z''z\\\\' || a, date'7'", "SELECT ? || a, date?"),
        ("SELECT U&'z\\0077' UESCAPE 'z' || X'7' || N'zé'", "SELECT U&? UESCAPE ? || X? || N?"),
        ("DO $$ z ' z $$; DO $a$ z $$ z $b$ z $a$", "DO ?; DO ?"),
        ("/* z /* z */ z' **/ SELECT -- z'\r a */* z */b", "SELECT a * b"),
        (
            "SELECT \"it's\", \"a\"\"b\" FROM größe WHERE c = 'z'",
            "SELECT \"it's\", \"a\"\"b\" FROM größe WHERE c = ?",
        ),
        ("SELECT a IN (7, 'z', -7,7), f(7, b) OR TRUE", "SELECT a IN (?, …), f(?, b) OR ?"),
        ("SELECT '--z' || '/*z' || '\"z' || '$$z' || a", "SELECT ? || ? || ? || ? || a"),
        ("SELECT 'z\\' z ' || 'z'", "SELECT …"),
        ("SELECT E'z'\n'z\\' z'", "SELECT ? …"),
        ("SELECT 'z'z z'", "SELECT …"),
        ("SET app.key=\"z\"; set local a TO z, z; TABLE t", "SET app.key=?; set local a TO ?, …; TABLE t"),
        ("ALTER ROLE a SET b = /* z */ z", "ALTER ROLE a SET b = ?"),
        ("BEGIN;SET b = z; UPDATE t SET a = b", "BEGIN;SET b = ?; UPDATE t SET a = b"),
        ("ALTER ROLE a PASSWORD 'z", "ALTER ROLE a PASSWORD …"),
    ];

    #[test]
    fn literals_of_every_quoting_and_comments_are_removed() {
        for (statement, shown) in STATEMENTS {
            assert_eq!(without_literals(statement), shown);
        }
    }

    #[test]
    fn a_statement_that_is_cut_short_anywhere_shows_no_literal() {
        for (statement, _) in STATEMENTS {
            for length in 0..statement.len() {
                let shown = without_literals(&String::from_utf8_lossy(&statement.as_bytes()[..length]));
                assert!(!shown.contains(['z', '7']), "{shown}");
            }
        }
    }
}
