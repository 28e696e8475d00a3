//! CSV as a grid of text, with a name above each column.

/// Says what the fault is and how to mend it.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct TableError {
    pub line: usize,
    pub cause: String,
}

pub fn refuse<T>(line: usize, cause: impl Into<String>) -> Result<T, TableError> {
    Err(TableError { line, cause: cause.into() })
}

pub struct Sheet {
    heading_line: usize,
    pub names: Vec<String>,
    /// Each with its line, and with a cell for every name.
    pub rows: Vec<(usize, Vec<String>)>,
}

impl Sheet {
    pub fn read(text: &str) -> Result<Self, TableError> {
        if text.contains('\0') {
            return refuse(1, "this is not text; save the table as CSV in UTF-8");
        }
        // The one that ends the first name. It must then give every row the same width.
        let delimiter = text.bytes().find(|byte| b",;\t".contains(byte)).unwrap_or(b',');
        let mut rows = records(text, delimiter)?.into_iter();
        let Some((heading_line, mut names)) = rows.next() else {
            return refuse(1, "the table is empty; write a row of names, then a row for each count");
        };
        let width = filled_width(&names);
        names.truncate(width);
        let sheet = Self { heading_line, names, rows: rows.collect() };
        sheet.check_heading()?;
        for (line, row) in &sheet.rows {
            if row.len() < width {
                let (cells, advice) = (row.len(), "remove notes and other tables, and keep empty cells");
                return refuse(
                    *line,
                    format!("the heading has {width} cells and this row has {cells}; {advice}"),
                );
            } else if filled_width(row) > width {
                let (names, advice) = (sheet.listing(), "quote numbers that hold a comma");
                return refuse(*line, format!("this row is wider than the heading, {names}; {advice}"));
            }
        }
        Ok(sheet)
    }

    fn check_heading(&self) -> Result<(), TableError> {
        let is_number = |name: &String| name.replace(',', ".").parse::<f64>().is_ok();
        let has_named_rows = self.rows.iter().all(|(_, row)| !is_number(&row[0]));
        if self.names.iter().filter(|name| !name.is_empty()).count() < 2 {
            self.refuse(
                "the first row must name two or more columns, parted by commas, semicolons or tabs; remove any title \
                 above it",
            )
        } else if is_number(&self.names[0]) {
            self.refuse("the first row must name the columns; add one such as `threads,throughput`")
        } else if self.names[1..].iter().all(is_number) && has_named_rows {
            self.refuse("the table runs sideways; transpose it, so that each count has a row and each series a column")
        } else {
            Ok(())
        }
    }

    /// Those with a name or a value.
    pub fn columns(&self) -> impl Iterator<Item = usize> {
        (0..self.names.len())
            .filter(|&column| !self.names[column].is_empty() || self.cells(column).next().is_some())
    }

    pub fn column(&self, name: &str) -> Result<usize, TableError> {
        let named = self.columns().filter(|&column| self.names[column].eq_ignore_ascii_case(name.trim()));
        match named.collect::<Vec<_>>()[..] {
            [column] => Ok(column),
            [] => self.refuse(format!("no column is named `{name}`; there are {}", self.listing())),
            _ => self.refuse(format!("several columns are named `{name}`; give each a name of its own")),
        }
    }

    /// Those that are not empty, with their lines.
    pub fn cells(&self, column: usize) -> impl Iterator<Item = (usize, &str)> {
        self.rows
            .iter()
            .map(move |(line, row)| (*line, row[column].as_str()))
            .filter(|(_, cell)| !cell.is_empty())
    }

    pub fn listing(&self) -> String {
        let names = self.names.iter().filter(|name| !name.is_empty());
        names.map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
    }

    /// A fault of the heading, or of a whole column.
    pub fn refuse<T>(&self, cause: impl Into<String>) -> Result<T, TableError> {
        refuse(self.heading_line, cause)
    }
}

/// The rows that are not empty, with their lines.
fn records(text: &str, delimiter: u8) -> Result<Vec<(usize, Vec<String>)>, TableError> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
    let mut rows = Vec::new();
    for record in builder.from_reader(text.as_bytes()).into_records() {
        let record = record.or_else(|error| refuse(1, error.to_string()))?;
        let position = record.position().expect("a reader places its records");
        // The position is that of the blank lines before the record.
        let blank_lines =
            text.as_bytes()[position.byte() as usize..].iter().take_while(|byte| **byte == b'\n');
        let cells: Vec<String> = record.iter().map(str::to_owned).collect();
        if filled_width(&cells) > 0 {
            rows.push((position.line() as usize + blank_lines.count(), cells));
        }
    }
    Ok(rows)
}

fn filled_width(cells: &[String]) -> usize {
    cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
}
