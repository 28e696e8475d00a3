//! Headings, sentences and tables that render alike as plain text, as Markdown and on a page.

use crate::cell::Cell;
use crate::table::{Align, Table};
use crate::text;
use itertools::Itertools;

const COLUMNS: usize = 100;

#[derive(Clone, Debug)]
pub(crate) enum Block {
    /// This and the summary are not for a page, which has a top of its own.
    Title(String),
    Summary(String),
    /// Only for a page.
    Section {
        title: &'static str,
        hint: String,
    },
    Heading(String),
    Paragraph(String),
    List(Vec<String>),
    Table(Vec<(String, Align)>, Vec<Vec<Cell>>),
    Verbatim(String),
}

/// Its text is raw until it is rendered.
#[derive(Clone, Debug, Default)]
pub struct Document {
    pub(crate) blocks: Vec<Block>,
}

impl Document {
    pub(crate) fn titled(title: String) -> Self {
        Self { blocks: vec![Block::Title(title)] }
    }

    pub(crate) fn section(&mut self, title: &'static str, hint: impl Into<String>) {
        self.blocks.push(Block::Section { title, hint: hint.into() });
    }

    pub(crate) fn heading(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Heading(text.into()));
    }

    pub fn paragraph(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Paragraph(text.into()));
    }

    pub(crate) fn list(&mut self, items: &[String]) {
        self.blocks.extend((!items.is_empty()).then(|| Block::List(items.to_vec())));
    }

    pub(crate) fn table<S: Into<String>>(
        &mut self,
        columns: impl IntoIterator<Item = (S, Align)>,
        rows: impl IntoIterator<Item = Vec<Cell>>,
    ) {
        let columns = columns.into_iter().map(|(heading, align)| (heading.into(), align)).collect();
        let rows: Vec<Vec<Cell>> = rows.into_iter().collect();
        self.blocks.extend((!rows.is_empty()).then_some(Block::Table(columns, rows)));
    }

    /// Each block but a heading ends with an empty line.
    pub fn to_text(&self) -> String {
        let item = |item: &String| format!("- {}\n", text::wrap(item, COLUMNS - 2).join("\n  "));
        let block = |block: &Block| match block {
            Block::Section { .. } => String::new(),
            Block::Title(heading) | Block::Heading(heading) => format!("{}\n", text::safe(heading)),
            Block::Summary(text) | Block::Paragraph(text) => text::wrap(text, COLUMNS).join("\n") + "\n\n",
            Block::List(items) => items.iter().map(item).collect::<String>() + "\n",
            Block::Table(columns, rows) => {
                let mut table = Table::new(columns.iter().cloned());
                rows.iter().for_each(|row| table.row(row));
                format!("{table}\n")
            }
            Block::Verbatim(lines) => indented(lines) + "\n",
        };
        self.blocks.iter().map(block).collect::<String>().trim_end().to_owned() + "\n"
    }

    pub fn to_markdown(&self) -> String {
        let row = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
        let block = |block: &Block| {
            Some(match block {
                Block::Section { .. } => return None,
                Block::Title(title) => format!("## {}\n", markdown(title)),
                Block::Heading(heading) => format!("### {}\n", markdown(heading)),
                Block::Summary(text) | Block::Paragraph(text) => markdown(text) + "\n",
                Block::List(items) => items.iter().map(|item| format!("- {}\n", markdown(item))).collect(),
                Block::Table(columns, rows) => {
                    let headings = columns.iter().map(|(heading, _)| markdown(heading));
                    let rule = columns
                        .iter()
                        .map(|(_, align)| if *align == Align::Right { "--:" } else { "---" }.into());
                    let body = rows
                        .iter()
                        .map(|cells| cells.iter().map(|cell| markdown(&cell.to_string())).collect());
                    [headings.collect(), rule.collect()].into_iter().chain(body).map(row).collect()
                }
                // Unlike a fence, an indented block cannot be closed from inside.
                Block::Verbatim(lines) => indented(lines),
            })
        };
        self.blocks.iter().filter_map(block).join("\n")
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
