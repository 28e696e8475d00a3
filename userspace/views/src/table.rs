//! A plain text table whose columns fit their cells.

use crate::text;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Align {
    Left,
    Right,
}

/// Every cell is made safe for a terminal.
#[derive(Clone, Debug)]
pub struct Table {
    alignments: Vec<Align>,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new<S: ToString>(columns: impl IntoIterator<Item = (S, Align)>) -> Self {
        let (headings, alignments): (Vec<S>, _) = columns.into_iter().unzip();
        let mut table = Self { alignments, rows: Vec::new() };
        table.row(headings);
        table
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl ToString>) {
        self.rows.push(cells.into_iter().map(|cell| text::safe(&cell.to_string()).into_owned()).collect());
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widest = |column| {
            self.rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| text::width(cell)).max()
        };
        let widths: Vec<usize> =
            (0..self.alignments.len()).map(|column| widest(column).unwrap_or(0)).collect();
        for row in &self.rows {
            let mut line = String::new();
            for ((cell, width), alignment) in row.iter().zip(&widths).zip(&self.alignments) {
                let gap = " ".repeat(width - text::width(cell));
                match alignment {
                    Align::Left => line.extend([cell, &gap, "  "]),
                    Align::Right => line.extend([&gap, cell, "  "]),
                }
            }
            writeln!(f, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_by_their_shown_width() {
        let mut table = Table::new([("Lock", Align::Left), ("Wait", Align::Right)]);
        table.row(["ロック\n", "1 µs"]);
        table.row(["a", "10.0 ms"]);
        assert_eq!(table.to_string(), "Lock         Wait\nロック\\n     1 µs\na         10.0 ms\n");
    }
}
