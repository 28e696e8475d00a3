//! How these commands print their figures.

use lockscope_arc::intervals::{Interval, RATES};
use lockscope_arc::job::format_size;
use lockscope_views::units::{or_unknown, quantity};

/// The version of their JSON.
pub const SCHEMA: u32 = 1;
const SIZES: [(&str, &str); 3] = [("size", "size"), ("c", "c"), ("meta", "arc_meta_used")];

/// The formats of intervals.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    /// A plot of the sizes over time
    Svg,
}

pub fn percent(ratio: Option<f64>) -> String {
    or_unknown(ratio, |ratio| format!("{:.2}%", ratio * 100.0))
}

/// Columns have fixed widths, because rows are printed as they come.
fn columns(time: &str, rates: [String; 7], hit_ratio: &str, sizes: [String; 3]) -> String {
    let (rates, sizes) = (rates.map(|rate| format!(" {rate:>6}")), sizes.map(|size| format!(" {size:>10}")));
    format!("{time:>7}{} {hit_ratio:>7}{}\n", rates.concat(), sizes.concat())
}

pub fn headings() -> String {
    let heading = |(heading, _): (&str, &str)| heading.to_owned();
    columns("time", RATES.map(heading), "hit%", SIZES.map(heading))
}

pub fn row(interval: &Interval) -> String {
    let time = format!("{:.1}s", interval.at_ns as f64 / 1e9);
    let rates = RATES.map(|(_, name)| or_unknown(interval.per_second[name], quantity));
    let sizes = SIZES.map(|(_, name)| or_unknown(interval.bytes[name], format_size));
    columns(&time, rates, &percent(interval.hit_ratio), sizes)
}

pub fn table(intervals: &[Interval]) -> String {
    headings() + &intervals.iter().map(row).collect::<String>()
}
