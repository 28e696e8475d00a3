//! Headings, sentences and tables that render alike as plain text and as Markdown.

use crate::table::{Align, Table};
use crate::text;

const COLUMNS: usize = 100;

#[derive(Clone, Debug)]
enum Block {
    Heading(String),
    Paragraph(String),
    List(Vec<String>),
    Table(Vec<(String, Align)>, Vec<Vec<String>>),
    Verbatim(String),
}

/// Its text is raw until it is rendered.
#[derive(Clone, Debug, Default)]
pub struct Document(Vec<Block>);

impl Document {
    pub fn heading(&mut self, text: impl Into<String>) {
        self.0.push(Block::Heading(text.into()));
    }

    pub fn paragraph(&mut self, text: impl Into<String>) {
        self.0.push(Block::Paragraph(text.into()));
    }

    pub(super) fn list(&mut self, items: &[String]) {
        self.0.extend((!items.is_empty()).then(|| Block::List(items.to_vec())));
    }

    pub(super) fn table<S: Into<String>>(
        &mut self,
        columns: impl IntoIterator<Item = (S, Align)>,
        rows: impl IntoIterator<Item = Vec<String>>,
    ) {
        let columns = columns.into_iter().map(|(heading, align)| (heading.into(), align)).collect();
        let rows: Vec<Vec<String>> = rows.into_iter().collect();
        self.0.extend((!rows.is_empty()).then_some(Block::Table(columns, rows)));
    }

    pub(super) fn verbatim(&mut self, text: &str) {
        self.0.extend((!text.is_empty()).then(|| Block::Verbatim(text.to_owned())));
    }

    pub fn to_text(&self) -> String {
        let mut page = String::new();
        let mut after_heading = true;
        for block in &self.0 {
            page += if after_heading { "" } else { "\n" };
            after_heading = matches!(block, Block::Heading(_));
            page += &match block {
                Block::Heading(heading) => format!("{}\n", text::safe(heading)),
                Block::Paragraph(paragraph) => text::wrap(paragraph, COLUMNS).join("\n") + "\n",
                Block::List(items) => items
                    .iter()
                    .map(|item| format!("- {}\n", text::wrap(item, COLUMNS - 2).join("\n  ")))
                    .collect(),
                Block::Table(columns, rows) => {
                    let mut table = Table::new(columns.iter().cloned());
                    rows.iter().for_each(|row| table.row(row));
                    table.to_string()
                }
                Block::Verbatim(lines) => indented(lines),
            };
        }
        page
    }

    pub fn to_markdown(&self) -> String {
        let row = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
        let block = |(index, block): (usize, &Block)| match block {
            Block::Heading(heading) => {
                format!("{} {}\n", if index == 0 { "##" } else { "###" }, markdown(heading))
            }
            Block::Paragraph(paragraph) => markdown(paragraph) + "\n",
            Block::List(items) => items.iter().map(|item| format!("- {}\n", markdown(item))).collect(),
            Block::Table(columns, rows) => {
                let headings = row(columns.iter().map(|(heading, _)| markdown(heading)).collect());
                let rule = row(columns
                    .iter()
                    .map(|(_, align)| if *align == Align::Right { "--:" } else { "---" }.to_owned())
                    .collect());
                let body: String =
                    rows.iter().map(|cells| row(cells.iter().map(|cell| markdown(cell)).collect())).collect();
                headings + &rule + &body
            }
            // Unlike a fence, an indented block cannot be closed from inside.
            Block::Verbatim(lines) => indented(lines),
        };
        self.0.iter().enumerate().map(block).collect::<Vec<_>>().join("\n")
    }
}

fn indented(lines: &str) -> String {
    lines.lines().map(|line| format!("    {}\n", text::safe(&line.replace('\t', "    ")))).collect()
}

/// Text that a pull request shows as it is: no markup, no link, no mention and no quick action.
fn markdown(raw: &str) -> String {
    const WORD_JOINER: char = '\u{2060}';
    let safe = text::safe(raw);
    let characters: Vec<char> = safe.trim().chars().collect();
    let mut escaped = String::new();
    for (at, &character) in characters.iter().enumerate() {
        let (before, after) = (at.checked_sub(1).map(|at| characters[at]), characters.get(at + 1).copied());
        let in_word = before.is_some_and(char::is_alphanumeric) && after.is_some_and(char::is_alphanumeric);
        match character {
            '&' => escaped += "&amp;",
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '@' | '#' => escaped.extend(['\\', character, WORD_JOINER]),
            ':' if after == Some('/') => escaped.extend([':', WORD_JOINER]),
            '.' if characters[..at].ends_with(&['w'; 3]) => escaped.extend([WORD_JOINER, '.']),
            '_' if in_word => escaped.push('_'),
            '/' if at == 0 => escaped.extend([WORD_JOINER, '/']),
            '-' | '+' if at == 0 && !after.is_some_and(char::is_numeric) => escaped.extend(['\\', character]),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' => escaped.extend(['\\', character]),
            _ => escaped.push(character),
        }
    }
    escaped
}
