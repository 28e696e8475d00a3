//! The pages of `tune` and `check`: their result and their curves, above their documents.

use super::chart::{self, COLOURS, Chart};
use super::page::{self, panel, section};
use super::table::table;
use crate::cell::{Format, Tone};
use crate::document::{Block, Document};
use crate::text;
use crate::trials::parts::format_of;
use crate::trials::sweep::label;
use crate::trials::{self, check};
use crate::units::{fractional_duration, quantity};
use lockscope_model::trials::{Check, Estimate, Point, Scaling, ScalingFit, Sweep, THROUGHPUT};
use maud::{Markup, html};
use std::io::{self, Write};

const ROWS: usize = 1000;
/// A fit is drawn to at most this many times the largest count that was measured.
const PROJECTION: f64 = 2.0;

pub fn gate(check: &Check, out: &mut dyn Write) -> io::Result<()> {
    let lead = page::callout(check.verdict.into(), check.headline(), &check.reasons, Markup::default());
    let (facts, body) =
        (page::machine_facts(&check.machine), [lead, sections(&check::document(check, true))]);
    page::write(out, "Lock regression check", &check.candidate.command, &facts, &body)
}

pub fn sweep(sweep: &Sweep, out: &mut dyn Write) -> io::Result<()> {
    let (tone, setting) = match &sweep.recommendation {
        Some(advice) => (Tone::Good, label(sweep, &sweep.points[advice.point], "")),
        None => (Tone::Doubtful, "no recommendation".to_owned()),
    };
    let lead = page::callout(tone, &setting, std::slice::from_ref(&sweep.summary), Markup::default());
    let body = [lead, curves(sweep), fits(&sweep.fits), sections(&trials::sweep(sweep))];
    page::write(out, "Parameter sweep", &sweep.command, &page::machine_facts(&sweep.machine), &body)
}

pub fn scaling(scaling: &Scaling, out: &mut dyn Write) -> io::Result<()> {
    let body = [fits(&scaling.fits), sections(&trials::scaling(scaling))];
    page::write(out, "Scaling", &scaling.source, &[], &body)
}

fn sections(document: &Document) -> Markup {
    let with_title = |blocks: &[Block]| {
        let content = page::joined(blocks.iter().map(block));
        match &blocks[0] {
            Block::Heading(title) => section(title, "", content),
            Block::Section { title, hint } => section(title, hint, content),
            _ => content,
        }
    };
    let goes_on = |_: &Block, next: &Block| !matches!(next, Block::Heading(_) | Block::Section { .. });
    page::joined(document.blocks.chunk_by(goes_on).map(with_title))
}

fn block(block: &Block) -> Markup {
    match block {
        Block::Title(_) | Block::Summary(_) | Block::Heading(_) | Block::Section { .. } => Markup::default(),
        Block::Paragraph(text) => html! { p { (text) } },
        Block::List(items) => page::list("notes", items),
        Block::Table(columns, rows) => table(
            &Vec::from_iter(columns.iter().map(|(heading, _)| heading.as_str())),
            rows.iter().cloned(),
            ROWS,
        ),
        Block::Verbatim(lines) => html! { pre { @for line in lines.lines() { (line) br; } } },
    }
}

fn curves(sweep: &Sweep) -> Markup {
    let throughput = format!("Throughput, {}", sweep.throughput_unit);
    let mut panels = vec![panel(&throughput, curve(sweep, &|point| point.throughput, quantity))];
    for name in sweep.figures.iter().map(|figure| &figure.name).filter(|name| *name != THROUGHPUT) {
        panels.push(panel(name, curve(sweep, &|point| point.metrics.get(name).copied(), format_of(name))));
    }
    let wait =
        |point: &Point| point.wait_ns.map(|median| Estimate { median, low: None, high: None, runs: 0 });
    panels.push(panel(
        &format!("Lock wait per {}", sweep.per.as_str()),
        curve(sweep, &wait, fractional_duration),
    ));
    let explanation = "Medians with their 95% intervals. A ring marks the recommended setting.";
    section("Curves", explanation, page::columns(panels))
}

fn place_in(known: &mut Vec<String>, name: String) -> usize {
    known.iter().position(|other| *other == name).unwrap_or_else(|| {
        known.push(name);
        known.len() - 1
    })
}

/// The last parameter runs across, and each setting of the others is a line.
fn curve(sweep: &Sweep, figure: &dyn Fn(&Point) -> Option<Estimate>, format: Format) -> Markup {
    let across = sweep.parameters.last().map_or("", String::as_str);
    let (mut values, mut lines, mut points) = (sweep.ascending.clone(), Vec::new(), Vec::new());
    for (index, point) in sweep.points.iter().enumerate() {
        let column = place_in(&mut values, point.params.get(across).cloned().unwrap_or_default());
        let line = place_in(&mut lines, label(sweep, point, across));
        points.extend(figure(point).map(|estimate| (line, column, estimate, index)));
    }
    if points.is_empty() {
        return Markup::default();
    }
    points.sort_by_key(|&(line, column, ..)| (line, column));
    let position = |column: usize| (column as f64 + 0.5) / values.len() as f64;
    let heights = points.iter().map(|(_, _, estimate, _)| estimate.high.unwrap_or(estimate.median));
    let mut chart = Chart::new(heights, format);
    chart.label(
        values.iter().enumerate().map(|(column, value)| (position(column), text::fit(value, 10))).collect(),
    );
    for line in points.chunk_by(|a, b| a.0 == b.0) {
        let colour = line[0].0 % COLOURS;
        let medians = line.iter().map(|(_, column, estimate, _)| (position(*column), estimate.median));
        chart.line(colour, medians, false);
        for &(_, column, Estimate { median, low, high, .. }, index) in line {
            let title = format!("{}: {}", label(sweep, &sweep.points[index], ""), format(median));
            chart.point(colour, (position(column), median), low.zip(high), title);
            if sweep.recommendation.as_ref().is_some_and(|advice| advice.point == index) {
                chart.ring((position(column), median));
            }
        }
    }
    let shared =
        (lines.len() > COLOURS).then(|| format!("There are {COLOURS} colours, so lines share them."));
    let legend = (lines.len() > 1)
        .then(|| chart::legend(lines.into_iter().enumerate().map(|(line, name)| (line % COLOURS, name))));
    let chart = chart.finish("A figure for each setting");
    html! { (chart) p.axis { (across) } (legend.unwrap_or_default()) @if let Some(shared) = shared { p.axis { (shared) } } }
}

fn fits(fits: &[ScalingFit]) -> Markup {
    let explanation = "The universal scalability law, fitted to the points. The dashed part is a projection, and may be far off.";
    let title = |fit: &ScalingFit| {
        format!("{} by {}", if fit.series.is_empty() { "Throughput" } else { &fit.series }, fit.parameter)
    };
    section("Scaling", explanation, page::columns(fits.iter().map(|fit| panel(&title(fit), fitted(fit)))))
}

fn fitted(fit: &ScalingFit) -> Markup {
    let first = fit.points.iter().map(|point| point.n).fold(f64::INFINITY, f64::min);
    let last = fit.points.iter().map(|point| point.n).fold(1.0, f64::max);
    let end = fit.peak.map_or(last, |peak| (peak.n * 1.1).clamp(last, last * PROJECTION));
    let along = |from: f64, to: f64| {
        (0..=48)
            .map(move |step| from + (to - from) * f64::from(step) / 48.0)
            .map(|n| (n / end, fit.throughput_at(n)))
    };
    let heights =
        along(first, end).map(|(_, value)| value).chain(fit.points.iter().map(|point| point.measured));
    let mut chart = Chart::new(heights, quantity);
    let step = chart::round_step(end / 7.0).max(1.0);
    let marks = (0..=7).map(|mark| f64::from(mark) * step).filter(|n| *n <= end);
    chart.label(marks.map(|n| (n / end, quantity(n))).collect());
    chart.line(1, along(first, last), false);
    chart.line(1, along(last, end), true);
    for point in &fit.points {
        let title = format!("{}: {}", quantity(point.n), quantity(point.measured));
        chart.point(0, (point.n / end, point.measured), None, title);
    }
    chart.finish("Measured and fitted throughput")
}
