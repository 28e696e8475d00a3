//! The lock table.

use super::bars;
use super::grid::{Column, Grid, widest};
use super::marks::{self, Lines};
use crate::app::{App, Source, Window};
use crate::rows::{Figures, Grouping, Measure};
use crate::table::{Entry, Order, Table};
use crate::{theme, timeline};
use lockscope_model::Space;
use lockscope_views::text;
use lockscope_views::units::{self, UNKNOWN, duration, fractional_duration, marked, or_unknown, share};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget};

/// Names get this much before any figure is shown that is not essential.
const NAME_WIDTH: usize = 20;

pub fn draw(app: &mut App, area: Rect, buffer: &mut Buffer) {
    let (width, height) = (usize::from(area.width) - 4, usize::from(area.height) - 3);
    app.page_height = height;
    app.table.scroll_into_view(height);
    let (app, table) = (&*app, &app.table);
    let mut frame = marks::panel(&title(table), bars::when(app), area.width);
    let visible = &table.entries[table.first_shown..table.entries.len().min(table.first_shown + height)];
    let mut room = width;
    if visible.len() < table.entries.len() {
        let position = format!(" row {} of {} ", table.selected + 1, table.entries.len());
        room = room.saturating_sub(position.len());
        frame = frame.title_bottom(Line::from(position).right_aligned());
    }
    if let Some(remarks) = remarks(app) {
        frame = frame
            .title_bottom(Span::styled(format!(" {} ", text::fit(&remarks, room)), theme::WARNING.not_dim()));
    }
    if visible.is_empty() {
        let reason = marks::paragraph(&why_empty(app), theme::PLAIN, 0, width);
        return Paragraph::new(reason).block(frame).render(area, buffer);
    }
    let grid = Grid::fit(columns(app, visible), width);
    let mut lines: Lines =
        [grid.heading()].into_iter().chain(visible.iter().map(|entry| grid.row(entry))).collect();
    let selected = &mut lines[1 + table.selected - table.first_shown];
    selected.spans.iter_mut().for_each(|span| span.style = theme::SELECTED);
    Paragraph::new(lines).block(frame).render(area, buffer);
    buffer[(area.x + 1, area.y + 2 + (table.selected - table.first_shown) as u16)].set_char('›');
}

fn title(table: &Table) -> String {
    let what = match (table.measure, table.idle) {
        (Measure::Hold, _) => "Holds",
        (Measure::Wait, true) => "Idle waits",
        (Measure::Wait, false) => "Waits",
    };
    format!("{what} by {}", table.grouping.name())
}

/// Whatever makes the table show less, or more, than usual.
fn remarks(app: &App) -> Option<String> {
    let table = &app.table;
    let remarks = [
        table.space.map(|space| format!("{space} only")),
        (!table.filter.is_empty()).then(|| format!("\"{}\" hides {}", table.filter, table.hidden)),
        table.baseline.as_ref().map(|_| format!("baseline: {}", app.baseline_name)),
    ];
    Some(remarks.into_iter().flatten().collect::<Vec<_>>().join(" · ")).filter(|all| !all.is_empty())
}

fn why_empty(app: &App) -> String {
    let (table, idle) = (&app.table, app.report.idle.len());
    match table.measure {
        _ if app.shown.is_empty() && app.source == Source::Live => "Measuring the first interval…".to_owned(),
        _ if app.shown.is_empty() => "The trace has no intervals.".to_owned(),
        _ if table.hidden > 0 => "No row matches the filter. Esc clears it.".to_owned(),
        _ if table.space.is_some() => "Nothing in this space. u shows the other one, then both.".to_owned(),
        Measure::Hold => "No hold was timed. Holds come from the probe header, and for kernel locks from \
                          `top -H`. h goes back to waits."
            .to_owned(),
        _ if table.grouping == Grouping::Holder => "No holder was blamed for a wait.".to_owned(),
        _ if table.grouping == Grouping::Thread => "No wait was traced to its thread.".to_owned(),
        _ if table.idle => "No idle waits. i goes back to contention.".to_owned(),
        _ if idle > 0 => format!("No wait for a lock was seen. i shows idle waits ({idle})."),
        _ => "No wait for a lock was seen.".to_owned(),
    }
}

fn columns<'a>(app: &'a App, visible: &[Entry]) -> Vec<Column<'a, Entry>> {
    let table = &app.table;
    let arrow = |order| (table.order == order).then_some(if table.reversed { '▴' } else { '▾' });
    let (name, detail) = table.grouping.headings();
    let names = widest(visible.iter().map(|entry| &*entry.row.name));
    let details = widest(visible.iter().map(|entry| &*entry.row.detail));
    let kinds = widest(visible.iter().map(|entry| entry.row.kind.as_str()));
    let kernel = visible.iter().any(|entry| entry.row.space == Space::Kernel);
    let kinds = kinds + if kernel { "kernel ".len() } else { "user ".len() };
    let (total, style) = match (table.grouping, table.measure) {
        (Grouping::Holder, _) => ("Blame/s", theme::WAIT),
        (_, Measure::Wait) => ("Wait/s", theme::WAIT),
        (_, Measure::Hold) => ("Held/s", theme::HOLD),
    };
    let time = |title, figure: fn(&Figures) -> Option<u64>| {
        Column::number(title, 7, move |entry: &Entry| or_unknown(figure(&entry.row.figures), duration))
    };
    let by_site = table.grouping == Grouping::Site;
    let mut columns = vec![
        Column::growing(name, (NAME_WIDTH, names), |entry: &Entry, _| entry.row.name.to_string().into())
            .sorted(arrow(Order::Name)),
        Column::growing(detail, (16, details), |entry: &Entry, _| entry.row.detail.to_string().into())
            .rank(if by_site { 0 } else { 4 }),
        Column::growing("Kind", (kinds, kinds), |entry: &Entry, _| {
            Span::styled(format!("{} {}", entry.row.space, entry.row.kind), theme::FAINT)
        })
        .rank(if table.grouping == Grouping::Lock { 3 } else { 9 }),
        Column::number(total, 8, move |entry: &Entry| {
            Span::styled(marked(fractional_duration(entry.rate), entry.row.figures.sampled), style)
        })
        .sorted(arrow(Order::Total)),
    ];
    if table.baseline.is_some() {
        let before = |entry: &Entry| {
            marked(or_unknown(entry.baseline_rate, fractional_duration), entry.baseline_sampled)
        };
        columns.push(Column::number("Before", 8, before).rank(1));
        columns.push(Column::number("Change", 7, change).sorted(arrow(Order::Change)));
    }
    columns.push(Column::number("indv", 5, |entry: &Entry| share(entry.share)).rank(if by_site {
        2
    } else {
        5
    }));
    columns.push(Column::number("cuml", 5, |entry: &Entry| share(entry.running_share)).rank(8));
    if table.grouping != Grouping::Holder {
        let rate = |Entry { row, .. }: &Entry| {
            let rate = row.figures.count.and_then(|count| units::per_second(count, app.report.duration_ns));
            marked(or_unknown(rate, units::quantity), row.figures.sampled)
        };
        columns.push(Column::number("Count/s", 7, rate).rank(2).sorted(arrow(Order::Count)));
        columns.push(
            time("Mean", |figures| figures.mean_ns)
                .rank(if by_site { 2 } else { 5 })
                .sorted(arrow(Order::Mean)),
        );
    }
    if table.grouping.has_timings() {
        columns.push(time("p50", |figures| figures.p50_ns).rank(10));
        columns.push(
            time("p99", |figures| figures.p99_ns).rank(if by_site { 3 } else { 2 }).sorted(arrow(Order::P99)),
        );
        columns.push(time("Max", |figures| figures.max_ns).rank(7).sorted(arrow(Order::Max)));
    }
    if table.measure == Measure::Wait && visible.iter().any(|entry| entry.row.mean_hold.is_some()) {
        let hold =
            |entry: &Entry| or_unknown(entry.row.mean_hold, |(ns, sampled)| marked(duration(ns), sampled));
        columns.push(Column::number("Hold", 8, move |entry| Span::styled(hold(entry), theme::HOLD)).rank(6));
    }
    if visible.iter().any(|entry| entry.row.utilization.is_some()) {
        columns.push(
            Column::number("Busy", 5, |entry: &Entry| or_unknown(entry.row.utilization, share)).rank(6),
        );
    }
    let trend = move |entry: &Entry, width| Span::styled(trend(app, entry, width), style);
    columns.push(Column::growing("Trend", (8, 30), trend).rank(if by_site { 7 } else { 3 }));
    columns
}

fn change(entry: &Entry) -> Span<'static> {
    let Some(before) = entry.baseline_rate else { return UNKNOWN.into() };
    let text = match entry.rate / before {
        _ if before == entry.rate => "0%".to_owned(),
        _ if before == 0.0 => "new".to_owned(),
        0.0 => "gone".to_owned(),
        ratio @ 10.0.. => format!("{}×", units::quantity(ratio)),
        ratio => units::change(ratio - 1.0),
    };
    let style = match entry.rate / before {
        ..0.9 => theme::GOOD,
        1.1.. => theme::BAD,
        _ => theme::PLAIN,
    };
    Span::styled(text, style)
}

fn trend(app: &App, entry: &Entry, width: usize) -> String {
    let intervals = &app.timeline.intervals()[app.trend.clone()];
    let skipped = if app.window == Window::Whole { 0 } else { intervals.len().saturating_sub(width) };
    let rates = timeline::rates(&intervals[skipped..], width, |interval| interval.total_ns(entry.row.key));
    marks::sparkline(&rates).collect()
}
