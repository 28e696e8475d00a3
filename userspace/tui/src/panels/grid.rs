//! Columns that give way, least important first, on a narrow screen.

use super::marks::shorten;
use crate::theme;
use lockscope_views::text;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

const GAP: usize = 2;

type Cell<'a, R> = Box<dyn Fn(&R, usize) -> Span<'static> + 'a>;

pub struct Column<'a, R> {
    title: String,
    width: usize,
    widest: usize,
    right_aligned: bool,
    /// Columns with the highest rank go first; those of rank 0 stay.
    rank: u8,
    title_style: Style,
    cell: Cell<'a, R>,
}

impl<'a, R> Column<'a, R> {
    /// A left-aligned column that grows from `width` to `widest`. `cell` is told the width that it got.
    pub fn growing(
        title: &str,
        (width, widest): (usize, usize),
        cell: impl Fn(&R, usize) -> Span<'static> + 'a,
    ) -> Self {
        let widest = widest.max(text::width(title));
        let (title, width, cell) = (title.to_owned(), width.min(widest), Box::new(cell));
        Self { title, width, widest, right_aligned: false, rank: 0, title_style: theme::STRONG, cell }
    }

    pub fn number<S: Into<Span<'static>>>(title: &str, width: usize, cell: impl Fn(&R) -> S + 'a) -> Self {
        let width = width.max(text::width(title));
        Self { right_aligned: true, ..Self::growing(title, (width, width), move |row, _| cell(row).into()) }
    }

    pub fn rank(self, rank: u8) -> Self {
        Self { rank, ..self }
    }

    /// Marks the column that orders the rows, and keeps it on the screen.
    pub fn sorted(self, arrow: Option<char>) -> Self {
        let Some(arrow) = arrow else { return self };
        let title = if self.right_aligned {
            format!("{arrow}{}", self.title)
        } else {
            format!("{}{arrow}", self.title)
        };
        let width = self.width.max(text::width(&title));
        Self { title, width, widest: self.widest.max(width), rank: 0, title_style: theme::TITLE, ..self }
    }

    fn place(&self, span: Span, line: &mut Line<'static>) {
        let content = shorten(&span.content, self.width);
        let padding = self.width - text::width(&content);
        let (before, after) = if self.right_aligned { (padding, 0) } else { (0, padding) };
        let before = if line.spans.is_empty() { before } else { before + GAP };
        line.spans.extend([
            " ".repeat(before).into(),
            Span::styled(content, span.style),
            " ".repeat(after).into(),
        ]);
    }
}

pub struct Grid<'a, R>(Vec<Column<'a, R>>);

impl<'a, R> Grid<'a, R> {
    pub fn fit(mut columns: Vec<Column<'a, R>>, width: usize) -> Self {
        let needed = |columns: &[Column<R>]| columns.iter().map(|column| column.width + GAP).sum::<usize>();
        while needed(&columns) > width + GAP {
            let optional = columns.iter().enumerate().filter(|(_, column)| column.rank > 0);
            let Some((least, _)) = optional.max_by_key(|(_, column)| column.rank) else { break };
            columns.remove(least);
        }
        let mut spare = (width + GAP).saturating_sub(needed(&columns));
        while spare > 0 {
            let growing = columns.iter_mut().filter(|column| column.width < column.widest);
            match growing.take(spare).map(|column| column.width += 1).count() {
                0 => break,
                grown => spare -= grown,
            }
        }
        Self(columns)
    }

    pub fn heading(&self) -> Line<'static> {
        self.line(|column| Span::styled(column.title.clone(), column.title_style))
    }

    pub fn row(&self, row: &R) -> Line<'static> {
        self.line(|column| (column.cell)(row, column.width))
    }

    fn line(&self, content: impl Fn(&Column<R>) -> Span<'static>) -> Line<'static> {
        let mut line = Line::default();
        self.0.iter().for_each(|column| column.place(content(column), &mut line));
        line
    }
}

/// The columns that the widest of these texts takes.
pub fn widest<'a>(texts: impl IntoIterator<Item = &'a str>) -> usize {
    texts.into_iter().map(|each| text::width(&text::safe(each))).max().unwrap_or(0)
}
