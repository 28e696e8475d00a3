//! The comparison of a setting's values: a table with bars, and its conclusion in words.

use super::chart;
use super::conclusions::{self, conclusions, legend, median, times};
use super::grid::{Column, Grid, widest};
use super::marks::{self, Lines};
use crate::app::Tuning;
use crate::theme;
use lockscope_analysis::trials::live::{Metric, Mode, Plan, Point, Summary, Unit};
use lockscope_model::trials::{Estimate, Ratio};
use lockscope_views::text;
use lockscope_views::units::{UNKNOWN, fractional_duration, marked, or_unknown, quantity, share};
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Span;
use ratatui::widgets::{Paragraph, Widget};

/// From this size of the page on, the curve stands beside the table.
const CHART_FROM: (u16, u16) = (170, 32);
const CHART_WIDTH: u16 = 64;
const CHART_HEIGHT: u16 = 18;
const HOLD: &str = "Hold";

fn has_chart(tuning: &Tuning, width: u16) -> bool {
    width >= CHART_FROM.0 && tuning.comparison.plan.has_throughput
}

/// The height that the panel would like on this page.
pub fn height(tuning: &Tuning, page: Rect) -> u16 {
    let rows = (tuning.summary.points.len() + conclusions::count(&tuning.comparison.plan, &tuning.summary))
        .min(100) as u16;
    let least = if has_chart(tuning, page.width) && page.height >= CHART_FROM.1 { CHART_HEIGHT } else { 0 };
    (rows + 3).max(least)
}

pub fn draw(tuning: &Tuning, live: bool, mut area: Rect, buffer: &mut Buffer) {
    let (plan, summary) = (&tuning.comparison.plan, &tuning.summary);
    if has_chart(tuning, area.width) && area.height >= CHART_HEIGHT {
        let [table, curve] =
            Layout::horizontal([Constraint::Fill(1), Constraint::Length(CHART_WIDTH)]).areas(area);
        chart::draw(plan, summary, curve, buffer);
        area = table;
    }
    let (width, height) = (usize::from(area.width) - 4, usize::from(area.height) - 3);
    let mut lines = table(plan, summary, width, false);
    let current = if let Mode::Pinned(variant) = tuning.mode { Some(variant) } else { tuning.applied };
    let current = current.filter(|_| live);
    let first = current.map_or(0, |at| (at + 1).saturating_sub(height));
    lines.drain(1..1 + first);
    for (sentence, style) in conclusions(plan, summary, tuning.mode == Mode::Rounds && live) {
        lines.push(Span::styled(text::fit(&sentence, width), style).into());
    }
    let legend = marks::paragraph(&legend(plan, summary), theme::FAINT, 0, width);
    if lines.len() + legend.len() <= height {
        lines.extend([Default::default()].into_iter().chain(legend));
    }
    let status = if live { status(tuning) } else { Span::default() };
    let mut frame = marks::panel(&format!("Comparison by {}", plan.knob), status, area.width);
    if let Some(lock) =
        summary.lock.as_ref().filter(|_| lines[0].spans.iter().any(|span| span.content == HOLD))
    {
        let scope = text::fit(&format!("Wait is for all locks; hold and contention for {lock}"), width);
        frame = frame.title_bottom(format!(" {scope} "));
    }
    Paragraph::new(lines).block(frame).render(area, buffer);
    if let Some(at) = current {
        buffer[(area.x + 1, area.y + 2 + (at - first) as u16)].set_char('▸').set_style(theme::TITLE);
    }
}

fn status(tuning: &Tuning) -> Span<'static> {
    let plan = &tuning.comparison.plan;
    match (tuning.mode, tuning.applied) {
        (Mode::Pinned(variant), _) => {
            let step = tuning.last_step.as_ref().filter(|step| step.variant == variant);
            let rate = step.and_then(|step| step.work.ops_per_s);
            let rate = rate.map(|rate| format!(": {} ops/s", quantity(rate))).unwrap_or_default();
            Span::styled(format!("PINNED at {}{rate}", plan.setting(variant)), theme::WARNING)
        }
        (Mode::Rounds, Some(variant)) => {
            format!("round {}: measuring {}", tuning.summary.rounds() + 1, plan.setting(variant)).into()
        }
        (Mode::Rounds, None) => "starting".into(),
        (Mode::Original, _) => {
            format!("original: {}={}", plan.knob, tuning.original.as_deref().unwrap_or("?")).into()
        }
    }
}

/// Half the width of the interval, as a share of the median.
fn spread(estimate: Option<Estimate>) -> String {
    let half = |Estimate { median, low, high, .. }| {
        Some((high? - low?) / 2.0 / median).filter(|half| half.is_finite())
    };
    match estimate.and_then(half) {
        None => String::new(),
        Some(1.0..) => "wide".to_owned(),
        Some(half) => format!("±{:.0}%", (half * 100.0).ceil()),
    }
}

fn spread_column<'a>(figure: impl Fn(&Point) -> Option<Estimate> + 'a) -> Column<'a, Point> {
    Column::number("±", 4, move |point| Span::styled(spread(figure(point)), theme::FAINT))
}

/// A ratio, in colour only where its interval excludes "no change".
fn ratio_cell(ratio: Option<Ratio>, (above, below): (Style, Style)) -> Span<'static> {
    let Some(Ratio { ratio, low, high }) = ratio else { return Span::default() };
    let style = if low > 1.0 {
        above
    } else if high < 1.0 {
        below
    } else {
        theme::PLAIN
    };
    Span::styled(format!("{}×", times(ratio)), style)
}

fn bar_column<'a>(
    summary: &Summary,
    figure: impl Fn(&Point) -> Option<f64> + 'a,
    style: Style,
) -> Column<'a, Point> {
    let full = summary.points.iter().filter_map(&figure).fold(0.0, f64::max);
    Column::growing("", (8, 30), move |point, width| {
        Span::styled(marks::bar(figure(point).unwrap_or(0.0), full, width), style)
    })
}

/// A heading, then a line for each variant. `in_full` spells out the intervals of the gains.
pub fn table(plan: &Plan, summary: &Summary, width: usize, in_full: bool) -> Lines {
    let any =
        |figure: fn(&Point) -> Option<Estimate>| summary.points.iter().any(|point| figure(point).is_some());
    let labels =
        widest(plan.variants.iter().map(|variant| variant.label.as_str())).max(text::width(&plan.knob));
    let label = |point: &Point, _| Span::styled(point.params[&plan.knob].clone(), theme::STRONG);
    let mut columns = vec![Column::growing(&plan.knob, (labels.min(24), labels), label)];
    let wait_column = |title, figure: fn(&Summary, &Point) -> Option<f64>| {
        Column::number(title, 8, move |point: &Point| {
            marked(or_unknown(figure(summary, point), fractional_duration), point.wait_sampled)
        })
    };
    if plan.has_throughput {
        let interval =
            |point: &Point| point.gain.map(|gain| format!("{}–{}", times(gain.low), times(gain.high)));
        columns.extend([
            Column::number("Ops/s", 5, |point: &Point| or_unknown(summary.throughput(point), quantity)),
            spread_column(|point| point.throughput),
            bar_column(summary, |point| summary.throughput(point), theme::WORK)
                .rank(if in_full || !plan.metrics.is_empty() { 4 } else { 1 }),
            Column::number("Gain", 5, |point: &Point| ratio_cell(point.gain, (theme::GOOD, theme::BAD))),
            Column::number("Interval", 9, move |point: &Point| {
                Span::styled(interval(point).unwrap_or_default(), theme::FAINT)
            })
            .rank(if in_full { 1 } else { 7 }),
            wait_column("Wait/op", |_, point| median(point.wait_ns_per_op)),
            spread_column(|point| point.wait_ns_per_op).rank(if in_full { 3 } else { 7 }),
            bar_column(summary, |point| median(point.wait_ns_per_op), theme::WAIT).rank(5),
        ]);
    } else {
        columns.extend([
            wait_column("Wait/s", Summary::wait_ns_per_s),
            spread_column(|point| point.wait_ns_per_s),
            bar_column(summary, |point| summary.wait_ns_per_s(point), theme::WAIT).rank(1),
            Column::number("Ratio", 6, |point: &Point| {
                ratio_cell(point.wait_ratio, (theme::BAD, theme::GOOD))
            }),
        ]);
    }
    if any(|point| point.hold_ns) {
        let hold = |point: &Point| {
            marked(or_unknown(median(point.hold_ns), fractional_duration), point.hold_sampled)
        };
        columns.push(Column::number(HOLD, 8, hold).rank(2));
    }
    if any(|point| point.contention) {
        let contended =
            |point: &Point| marked(or_unknown(median(point.contention), share), point.wait_sampled);
        columns.push(Column::number("Contended", 6, contended).rank(3));
    }
    if varies(summary, |point| median(point.acquisitions_per_op)) {
        let taken = |point: &Point| {
            marked(or_unknown(median(point.acquisitions_per_op), quantity), point.hold_sampled)
        };
        columns.push(Column::number("Taken/op", 5, taken).rank(2));
    }
    if any(|point| point.hit_ratio) {
        let rank = if varies(summary, |point| median(point.hit_ratio)) { 2 } else { 3 };
        columns.push(
            Column::number("Hits", 5, |point: &Point| or_unknown(median(point.hit_ratio), share)).rank(rank),
        );
    }
    for Metric { name, unit } in &plan.metrics {
        let figure = move |point: &Point| median(point.metrics[name]);
        if *unit == Unit::Bytes {
            let bytes = move |point: &Point| or_unknown(figure(point), |bytes| quantity(bytes) + "B");
            columns.push(Column::number(name, 6, bytes).rank(4));
        } else {
            let events = move |point: &Point| or_unknown(figure(point), quantity);
            columns.push(Column::number(&format!("{name}/op"), 5, events).rank(1));
            columns.push(spread_column(move |point| point.metrics[name]).rank(if in_full { 2 } else { 7 }));
        }
    }
    let locks = widest(summary.points.iter().filter_map(|point| point.top_lock.as_deref()));
    let top_lock = |point: &Point, _| point.top_lock.as_deref().unwrap_or(UNKNOWN).to_owned().into();
    columns.push(Column::growing("Top lock", (locks.clamp(8, 28), locks), top_lock).rank(8));
    let grid = Grid::fit(columns, width);
    [grid.heading()].into_iter().chain(summary.points.iter().map(|point| grid.row(point))).collect()
}

/// Whether a figure differs by more than half between variants, and so is part of the story.
fn varies(summary: &Summary, figure: impl Fn(&Point) -> Option<f64>) -> bool {
    let values = summary.points.iter().filter_map(figure);
    let (least, most) =
        values.fold((f64::MAX, 0.0), |(least, most), value| (value.min(least), value.max(most)));
    most > least * 1.5
}
