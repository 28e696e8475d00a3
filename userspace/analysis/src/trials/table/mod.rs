//! A user's table of throughput: a row of names, then a row for each count of threads or CPUs.

mod sheet;
#[cfg(test)]
mod tests;

use super::number::{Dimension, Quantity};
use super::parameter::counts_workers;
use super::scaling;
use crate::encoding::decode_text;
use lockscope_model::trials::ScalingFit;
use rustc_hash::FxHashMap;
pub use sheet::TableError;
use sheet::{Sheet, refuse};

/// A column with such a word in its name is fitted only when it is asked for.
const NOT_THROUGHPUT: &str = "time times elapsed duration runtime wall real latency lat delay wait seconds secs sec \
                              ms us µs ns msec usec nsec p percent pct error errors err stddev stdev std sd run id \
                              index";

/// What the user has said about the table.
#[derive(Clone, Copy, Debug, Default)]
pub struct TableOptions<'a> {
    /// By default, the one column that is named like threads or CPUs.
    pub counts: Option<&'a str>,
    /// By default, every other column with a number in it.
    pub series: &'a [String],
    /// By default, the mark with which the table can be read.
    pub decimal: Option<DecimalMark>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    Point,
    Comma,
}

impl DecimalMark {
    fn read(self, cell: &str) -> Option<Quantity> {
        let with_point = |c| match (self, c) {
            (Self::Comma, ',') => '.',
            (Self::Comma, '.') => ',',
            _ => c,
        };
        Quantity::parse(&cell.chars().map(with_point).collect::<String>())
    }
}

/// Fits each column of throughputs against the column of counts.
pub fn fit_table(bytes: &[u8], options: TableOptions) -> Result<Vec<ScalingFit>, TableError> {
    let sheet = Sheet::read(&decode_text(bytes))?;
    let counts = count_column(&sheet, options.counts)?;
    let series = series_columns(&sheet, counts, options.series)?;
    let columns = [&[counts], &series[..]].concat();
    let mark = options.decimal.map_or_else(|| decimal_mark(&sheet, &columns), Ok)?;
    let fit = |&column: &usize| {
        let (name, points) = (&sheet.names[column], points(&sheet, counts, column, mark)?);
        let Some(fit) = scaling::fit(name, &sheet.names[counts], &points) else {
            let (found, needed) = (points.len(), scaling::MIN_COUNTS);
            return sheet.refuse(format!(
                "a fit needs {needed} throughputs, and `{name}` has {found}; add rows, or choose columns with --series"
            ));
        };
        Ok(fit)
    };
    series.iter().map(fit).collect()
}

fn count_column(sheet: &Sheet, wanted: Option<&str>) -> Result<usize, TableError> {
    if let Some(name) = wanted {
        return sheet.column(name);
    }
    let is_count =
        |name: &str| (counts_workers(name) && !name.contains(['%', '/'])) || name == "n" || name == "N";
    match sheet.columns().filter(|&column| is_count(&sheet.names[column])).collect::<Vec<_>>()[..] {
        [column] => Ok(column),
        _ => sheet
            .refuse(format!("say with --scale NAME which of {} counts the threads or CPUs", sheet.listing())),
    }
}

fn series_columns(sheet: &Sheet, counts: usize, wanted: &[String]) -> Result<Vec<usize>, TableError> {
    if !wanted.is_empty() {
        let columns: Vec<usize> = wanted.iter().map(|name| sheet.column(name)).collect::<Result<_, _>>()?;
        let clash = format!("`{}` holds the counts; give --series another column", sheet.names[counts]);
        return if columns.contains(&counts) { sheet.refuse(clash) } else { Ok(columns) };
    }
    let has_digits = |column| sheet.cells(column).any(|(_, cell)| cell.contains(char::is_numeric));
    let columns: Vec<usize> =
        sheet.columns().filter(|&column| column != counts && has_digits(column)).collect();
    let doubt = columns.iter().find_map(|&column| match &sheet.names[column] {
        name if name.is_empty() => Some(format!("column {} has no name", column + 1)),
        name => names_no_throughput(name).then(|| format!("`{name}` is not named like a throughput")),
    });
    match doubt {
        Some(doubt) => {
            sheet.refuse(format!("{doubt}; choose the columns of work per second with --series NAME"))
        }
        None if columns.is_empty() => {
            sheet.refuse("no column has throughputs; write a row for each count, with its work per second")
        }
        None => Ok(columns),
    }
}

fn names_no_throughput(name: &str) -> bool {
    let name = name.to_lowercase();
    // In `ops/sec` and `ns per op`, only the first part says what is counted.
    let counted = name.split('/').next().unwrap_or("");
    let mut words = counted.split(|c: char| !c.is_alphabetic()).take_while(|word| *word != "per");
    name.contains(['%', '±'])
        || words.any(|word| NOT_THROUGHPUT.split_whitespace().any(|known| known == word))
}

/// `1.560` and `1,560` can each be read in two ways. Another cell must show which, or else the user.
fn decimal_mark(sheet: &Sheet, columns: &[usize]) -> Result<DecimalMark, TableError> {
    let mut unclear = None;
    for (line, cell) in columns.iter().flat_map(|&column| sheet.cells(column)) {
        match (DecimalMark::Point.read(cell), DecimalMark::Comma.read(cell)) {
            (Some(_), None) => return Ok(DecimalMark::Point),
            (None, Some(_)) => return Ok(DecimalMark::Comma),
            (one, other) if one != other => unclear = unclear.or(Some((line, cell))),
            _ => {}
        }
    }
    let Some((line, cell)) = unclear else { return Ok(DecimalMark::Point) };
    let advice = "give --decimal point or --decimal comma";
    refuse(line, format!("the mark in `{cell}` could be decimal or group thousands; {advice}"))
}

/// The counts and throughputs of one series. An empty cell was not measured.
fn points(
    sheet: &Sheet,
    counts: usize,
    series: usize,
    mark: DecimalMark,
) -> Result<Vec<(f64, f64)>, TableError> {
    let (mut points, mut lines_of_counts, mut first) = (Vec::new(), FxHashMap::default(), None);
    for (line, row) in &sheet.rows {
        let (count, cell) = (&row[counts], &row[series]);
        let at_line = |cause| TableError { line: *line, cause };
        let n = read_count(count, mark).map_err(at_line)?;
        if let Some(earlier) = lines_of_counts.insert(n.to_bits(), line) {
            let advice = "give each count one row, and each series a column";
            return refuse(*line, format!("line {earlier} has the count {count} too; {advice}"));
        }
        if cell.is_empty() {
            continue;
        }
        let throughput = read_throughput(cell, mark).map_err(at_line)?;
        let in_bytes = throughput.dimension == Dimension::Bytes;
        let (first, first_in_bytes) = *first.get_or_insert((cell, in_bytes));
        if in_bytes != first_in_bytes {
            let advice = "give every cell its unit, or none";
            return refuse(*line, format!("only one of `{first}` and `{cell}` is in bytes; {advice}"));
        }
        points.push((n, throughput.value));
    }
    Ok(points)
}

fn read_count(cell: &str, mark: DecimalMark) -> Result<f64, String> {
    match mark.read(cell) {
        Some(Quantity { value: n @ 1.0.., dimension: Dimension::Bare }) => Ok(n),
        _ if cell.is_empty() => Err("the count is missing; add it, or remove the row".to_owned()),
        _ => Err(format!("`{cell}` is not a count of 1 or more; keep one table, with a row for each count")),
    }
}

fn read_throughput(cell: &str, mark: DecimalMark) -> Result<Quantity, String> {
    match mark.read(cell).filter(|read| read.value > 0.0) {
        Some(Quantity { dimension: Dimension::Time | Dimension::Share, .. }) => {
            Err(format!("`{cell}` is a time or a share, not a throughput; write the work per second"))
        }
        Some(throughput) => Ok(throughput),
        None => {
            Err(format!("`{cell}` is not a throughput above zero; write one number, or leave the cell empty"))
        }
    }
}
