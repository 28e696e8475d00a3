//! The cache's sizes over time, for a terminal and as SVG. Runs share their scales, so that they compare.

use lockscope_arc::intervals::{Interval, SIZES};
use lockscope_arc::job::format_size;
use lockscope_views::units::duration;
use std::io::{self, Write};

/// A title of ours, and at least one interval.
pub type Run<'a> = (&'static str, &'a [Interval]);

fn largest(runs: &[Run]) -> u64 {
    let intervals = runs.iter().flat_map(|(_, intervals)| *intervals);
    intervals.flat_map(|interval| interval.bytes.values().flatten().copied()).max().unwrap_or(0).max(1)
}

fn end_ns(intervals: &[Interval]) -> u64 {
    intervals.last().map_or(0, |last| last.at_ns)
}

fn is_reported(intervals: &[Interval], name: &str) -> bool {
    intervals.iter().any(|interval| interval.bytes[name].is_some())
}

const COLUMNS: u64 = 50;
const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

pub fn text(runs: &[Run], out: &mut dyn Write) -> io::Result<()> {
    let full = largest(runs);
    for (title, intervals) in runs {
        let end = end_ns(intervals);
        writeln!(out, "\n{title}, over {} (█ is {}), and at the end", duration(end), format_size(full))?;
        for name in SIZES.iter().flat_map(|(_, names)| *names).filter(|name| is_reported(intervals, name)) {
            let bar = |column: u64| {
                let at_ns = (u128::from(end) * u128::from(column) / u128::from(COLUMNS - 1)) as u64;
                let latest = intervals.partition_point(|interval| interval.at_ns <= at_ns).saturating_sub(1);
                let eighths = |bytes: u64| (bytes as f64 / full as f64 * 8.0).ceil() as usize;
                intervals[latest].bytes[name].map_or('?', |bytes| BARS[eighths(bytes)])
            };
            let last = intervals.last().and_then(|last| last.bytes[name]).map_or("-".to_owned(), format_size);
            writeln!(out, "  {name:<15} {} {last:>10}", (0..COLUMNS).map(bar).collect::<String>())?;
        }
    }
    Ok(())
}

const WIDTH: f64 = 440.0;
const HEIGHT: f64 = 150.0;
const CELL: (usize, usize) = (550, 240);
/// Colours that differ for colour-blind readers too, each with its own dashes.
const STROKES: [(&str, &str); 4] =
    [("#0072b2", "none"), ("#d55e00", "7 3"), ("#009e73", "2 2"), ("#cc79a7", "9 3 2 3")];

pub fn svg(runs: &[Run], out: &mut dyn Write) -> io::Result<()> {
    let (width, height) = (runs.len() * CELL.0, SIZES.len() * CELL.1);
    writeln!(
        out,
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12">"#
    )?;
    writeln!(out, r#"<title>Cache sizes over time</title><rect width="100%" height="100%" fill="white"/>"#)?;
    for (column, (title, intervals)) in runs.iter().enumerate() {
        for (row, (topic, names)) in SIZES.iter().enumerate() {
            writeln!(out, r#"<g transform="translate({} {})">"#, column * CELL.0 + 80, row * CELL.1 + 55)?;
            writeln!(
                out,
                r#"<text y="-32" font-size="14" font-weight="bold">{title}: {}</text>"#,
                topic.to_lowercase()
            )?;
            chart(intervals, names, largest(runs), out)?;
            writeln!(out, "</g>")?;
        }
    }
    writeln!(out, "</svg>")
}

fn chart(intervals: &[Interval], names: &[&str], full: u64, out: &mut dyn Write) -> io::Result<()> {
    let end = end_ns(intervals);
    for share in [0.0, 0.5, 1.0] {
        let (x, y) = (WIDTH * share, HEIGHT * (1.0 - share));
        let (size, time) = (format_size((full as f64 * share) as u64), end as f64 * share / 1e9);
        writeln!(out, r##"<path d="M0 {y}H{WIDTH}" stroke="#ddd"/>"##)?;
        writeln!(out, r#"<text x="-6" y="{y}" dy="4" text-anchor="end">{size}</text>"#)?;
        writeln!(out, r#"<text x="{x}" y="{HEIGHT}" dy="18" text-anchor="middle">{time:.1} s</text>"#)?;
    }
    let mut legend_x = 0;
    for (name, (colour, dashes)) in names.iter().zip(STROKES).filter(|(name, _)| is_reported(intervals, name))
    {
        let point = |interval: &Interval| {
            let x = WIDTH * interval.at_ns as f64 / end.max(1) as f64;
            Some(format!("{x:.1},{:.1} ", HEIGHT * (1.0 - interval.bytes[name]? as f64 / full as f64)))
        };
        let points: String = intervals.iter().filter_map(point).collect();
        let stroke = format!(r#"fill="none" stroke="{colour}" stroke-width="2" stroke-dasharray="{dashes}""#);
        writeln!(out, r#"<polyline points="{points}" {stroke}/><path d="M{legend_x} -15h20" {stroke}/>"#)?;
        writeln!(out, r#"<text x="{}" y="-11">{name}</text>"#, legend_x + 24)?;
        legend_x += 36 + 7 * name.len();
    }
    Ok(())
}
