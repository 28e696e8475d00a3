//! A user's table of throughput by thread or CPU count, as people and spreadsheets save it.

use super::parameter::counts_workers;
use super::{parse_number, scaling};
use crate::decode_text;
use lockscope_model::trials::ScalingFit;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TableError {
    #[error(
        "no table found; it needs a column of counts and one of throughputs, with at least 3 different counts"
    )]
    NoTable,
    #[error("line {line}: `{cell}` is not {wanted}")]
    Cell { line: u64, cell: String, wanted: &'static str },
    #[error(
        "line {line}: the mark in `{cell}` could be decimal or group thousands; write the numbers without groups, and decimals with a point and commas between the columns"
    )]
    Ambiguous { line: u64, cell: String },
    #[error("line {0} has more cells than the heading; put numbers that hold a comma in quotes")]
    TooWide(u64),
}

#[derive(Clone, Debug, Default)]
struct Cell {
    line: u64,
    text: String,
}

impl Cell {
    fn is_numeric(&self) -> bool {
        parse_number(&self.text).or_else(|| parse_number(&swap_marks(&self.text))).is_some()
    }

    fn is_missing(&self) -> bool {
        ["", "-", "–", "—", "n/a", "na", "#n/a", "null", "nan", "none"]
            .contains(&self.text.to_lowercase().as_str())
    }

    /// Such as `#REF!`, which starts like a comment.
    fn is_spreadsheet_error(&self) -> bool {
        ["#N/A", "#REF!", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!"].contains(&self.text.as_str())
    }

    fn is_not(&self, wanted: &'static str) -> TableError {
        TableError::Cell { line: self.line, cell: self.text.clone(), wanted }
    }
}

type Row = Vec<Cell>;

fn swap_marks(text: &str) -> String {
    text.chars()
        .map(|c| {
            if c == ',' {
                '.'
            } else if c == '.' {
                ','
            } else {
                c
            }
        })
        .collect()
}

fn numbers_in(row: &Row) -> usize {
    row.iter().filter(|cell| cell.is_numeric()).count()
}

fn split(text: &str, delimiter: u8) -> Vec<Row> {
    let row = |(index, line): (usize, &str)| {
        let squeezed = line.split_whitespace().collect::<Vec<_>>().join(" ").replace("# ", "#");
        let line = if delimiter == b' ' { &squeezed } else { line };
        let mut reader =
            csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).from_reader(line.as_bytes());
        let cell = |text: &str| Cell {
            line: index as u64 + 1,
            text: text.trim().trim_matches(['"', '\'']).to_owned(),
        };
        let row: Row = reader.records().next()?.ok()?.iter().map(cell).collect();
        let is_rule = |cell: &Cell| cell.text.chars().all(|c| "-:=".contains(c));
        (!row.iter().all(is_rule)).then_some(row)
    };
    text.lines().enumerate().filter_map(row).collect()
}

/// Splits at the delimiter that gives the most rows of numbers. A comma may be decimal, so it loses ties.
fn rows(text: &str) -> (Vec<Row>, u8) {
    let score = |rows: &[Row]| rows.iter().filter(|row| numbers_in(row) >= 2).count();
    let attempts = b" ,|;\t".map(|delimiter| (split(text, delimiter), delimiter));
    attempts.into_iter().max_by_key(|(rows, _)| score(rows)).unwrap_or_default()
}

/// Published tables often run sideways: the counts along the top, and a named row for each series.
fn upright(rows: Vec<Row>) -> Vec<Row> {
    let label = |row: &Row| row.iter().find(|cell| !cell.text.is_empty()).cloned().unwrap_or_default();
    let Some(top) = rows.iter().position(|row| numbers_in(row) >= 2) else { return rows };
    let name = label(&rows[top]);
    if name.is_numeric() || !(counts_workers(&name.text) || name.text.eq_ignore_ascii_case("n")) {
        return rows;
    }
    let series: Vec<&Row> = rows[top..].iter().filter(|row| numbers_in(row) > 0).collect();
    let column = |at: usize| series.iter().map(|row| row.get(at).cloned().unwrap_or_default()).collect();
    (0..series.iter().map(|row| row.len()).max().unwrap_or(0)).map(column).collect()
}

/// Whether the table writes 1.234,5 for 1,234.5, judged by the cells that can be read only one way.
fn has_decimal_comma(cells: &[&Cell], delimiter: u8) -> Result<bool, TableError> {
    let readings = |cell: &Cell| (parse_number(&cell.text), parse_number(&swap_marks(&cell.text)));
    let point = cells.iter().any(|cell| matches!(readings(cell), (Some(_), None)));
    let comma = cells.iter().any(|cell| matches!(readings(cell), (None, Some(_))));
    let unclear = cells.iter().find(|cell| matches!(readings(cell), (Some(a), Some(b)) if a != b));
    match unclear {
        Some(cell) if !point && !comma && delimiter == b';' => {
            Err(TableError::Ambiguous { line: cell.line, cell: cell.text.clone() })
        }
        _ => Ok(comma && !point),
    }
}

/// Fits every column of throughputs against the column of counts: the one named `counts`, or else one
/// named like threads or CPUs, or else the first.
pub fn fit_table(bytes: &[u8], counts: Option<&str>) -> Result<Vec<ScalingFit>, TableError> {
    let (rows, delimiter) = rows(&decode_text(bytes));
    let rows = upright(rows);
    let is_comment = |row: &Row| row[0].text.starts_with('#') && !row[0].is_spreadsheet_error();
    let start =
        rows.iter().position(|row| numbers_in(row) >= 2 && !is_comment(row)).ok_or(TableError::NoTable)?;
    let used = |row: &Row| row.iter().rposition(|cell| !cell.text.is_empty()).map_or(0, |last| last + 1);
    let above = rows[..start].iter().rposition(|row| used(row) >= 2 && numbers_in(row) == 0);
    let heading = above.map(|at| &rows[at]);
    let body: Vec<&Row> = rows[above.map_or(start, |at| at + 1)..]
        .iter()
        .filter(|row| numbers_in(row) > 0 && !is_comment(row))
        .collect();
    if let Some(row) = heading
        .and_then(|heading| body.iter().find(|row| row.iter().skip(heading.len()).any(Cell::is_numeric)))
    {
        return Err(TableError::TooWide(row[0].line));
    }
    let name = |column: usize| {
        let text =
            heading.and_then(|row| row.get(column)).map(|cell| cell.text.trim_start_matches(['#', ' ']));
        text.filter(|text| !text.is_empty()).map(str::to_owned)
    };
    let is_numeric = |column: &usize| body.iter().any(|row| row.get(*column).is_some_and(Cell::is_numeric));
    let columns: Vec<usize> =
        (0..body.iter().map(|row| used(row)).max().unwrap_or(0)).filter(is_numeric).collect();
    let named = |wanted: &dyn Fn(&str) -> bool| {
        columns.iter().copied().find(|&column| name(column).is_some_and(|name| wanted(&name)))
    };
    let count_column = match counts {
        Some(counts) => named(&|name| name.eq_ignore_ascii_case(counts)).ok_or_else(|| {
            Cell { line: rows[above.unwrap_or(start)][0].line, text: counts.to_owned() }
                .is_not("a column of numbers")
        })?,
        None => named(&counts_workers).or(named(&|_| true)).unwrap_or(columns[0]),
    };

    let decimal_comma = has_decimal_comma(&body.iter().copied().flatten().collect::<Vec<_>>(), delimiter)?;
    let number = |cell: &Cell| {
        if decimal_comma { parse_number(&swap_marks(&cell.text)) } else { parse_number(&cell.text) }
    };
    let parameter = name(count_column).unwrap_or_else(|| "n".to_owned());
    let mut fits = Vec::new();
    // A numeric column without a name, before the counts, numbers the rows.
    for &column in columns
        .iter()
        .filter(|&&column| column > count_column || (column < count_column && name(column).is_some()))
    {
        let mut measured = Vec::new();
        for row in &body {
            let Some(cell) = row.get(column).filter(|cell| !cell.is_missing()) else { continue };
            let count = row.get(count_column).unwrap_or(&row[0]);
            if ["total", "sum", "mean", "average"]
                .iter()
                .any(|word| row[0].text.to_lowercase().starts_with(word))
            {
                continue;
            }
            let n =
                number(count).filter(|n| *n >= 1.0).ok_or_else(|| count.is_not("a count of 1 or more"))?;
            let throughput = number(cell)
                .filter(|value| *value > 0.0)
                .ok_or_else(|| cell.is_not("a throughput above zero"))?;
            measured.push((n, throughput));
        }
        let series = name(column).unwrap_or_else(|| format!("column {}", column + 1));
        fits.extend(scaling::fit(&series, &parameter, &measured));
    }
    if fits.is_empty() { Err(TableError::NoTable) } else { Ok(fits) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn read(text: &[u8]) -> Vec<(f64, f64)> {
        let fits = fit_table(text, None).unwrap();
        assert_eq!(fits.len(), 1, "{fits:?}");
        fits[0].points.iter().map(|point| (point.n, point.measured)).collect()
    }

    #[test]
    fn a_table_reads_the_same_however_it_was_saved() {
        let clean = "cpus,rate\n1,820.5\n2,1559.5\n4,3022\n";
        let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let variants: [&[u8]; 11] = [
            clean.as_bytes(),
            &utf16,
            b"1,820.5\r2,1559.5\r4,3022",
            b"\xef\xbb\xbfResults, March\r\n\r\nCPUs;D\xe9bit\r\n1;820,5\r\n;\r\n2;1.559,5\r\n4;3.022\r\n",
            b"rate\tthreads\tnote\n820.5\t1\tcold\n1,559.5\t2\n3,022\t4\t\n",
            b"# cpus rate\n 1   820.5\n 2  1559.5\n 4  3022\n",
            b",threads,rate\n0,1,820.5\n1,2,\"1,559.5\"\n2,4,3.022k\n3,8,n/a\n",
            b"| CPUs | 1 | 2 | 4 |\n|---|---|---|---|\n| Before | 820.5 | 1559.5 | 3022 |\n",
            b"cpus,rate\n4,3022\n1,820\n1,821\n2,1559.5\nTotal,6222.5\n",
            b"sep=;\ncpus;rate\n1;820.5\n2;1559.5\n4;3022\nSource: our lab\n",
            b"cpus, rate\n1, 820.5\n2, 1559.5\n4, 3022\n",
        ];
        for variant in variants {
            assert_eq!(
                read(variant),
                [(1.0, 820.5), (2.0, 1559.5), (4.0, 3022.0)],
                "{}",
                decode_text(variant)
            );
        }
    }

    #[test]
    fn what_is_unclear_is_refused_with_its_line() {
        let error = |text: &str| fit_table(text.as_bytes(), None).unwrap_err().to_string();
        assert!(error("n;x\n1;1.234\n2;2.345\n4;3.456\n").starts_with("line 2: the mark in `1.234`"));
        assert!(error("n,x\n1,10\n2,2O\n4,30\n").starts_with("line 3: `2O` is not a throughput"));
        assert!(error("n,x\n1,1O\n2,20\n4,30\n8,40\n").starts_with("line 2: `1O` is not a throughput"));
        assert!(error("n,x\n0,10\n2,20\n4,30\n").starts_with("line 2: `0` is not a count"));
        assert!(error("n,x\n1,10\n#REF!,20\n4,30\n8,40\n").starts_with("line 3: `#REF!` is not a count"));
        assert!(error("n,x\n1,900\n2,1,700\n4,3,000\n").starts_with("line 3 has more cells"));
        assert!(error("n,x\n1,10\n2,20\n").starts_with("no table") && error("").starts_with("no table"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn no_text_panics(text in "((cpus|[0-9]{1,2}|x|#|\"|)[,; .|]?[,\n]){0,14}") {
            let _ = fit_table(text.as_bytes(), None);
        }
    }
}
