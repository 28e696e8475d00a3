//! The lock table.

use super::bars;
use super::grid::{Column, Grid, widest};
use super::marks::{self, Lines};
use crate::app::{App, Source, Window};
use crate::theme;
use lockscope_analysis::browse::{Grouping, Measure, Order, Query, Row, rates};
use lockscope_model::Space;
use lockscope_model::generics::shortened;
use lockscope_model::report::Durations;
use lockscope_views::text;
use lockscope_views::units::{self, UNKNOWN, duration, fractional_duration, marked, or_unknown, share};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget};

/// Names get this much before any figure is shown that is not essential.
const NAME_WIDTH: usize = 20;
/// Or this share of the table, where they are that long.
const NAME_SHARE: f64 = 0.4;

pub fn draw(app: &mut App, area: Rect, buffer: &mut Buffer) {
    let (width, height) = (usize::from(area.width) - 4, usize::from(area.height) - 3);
    app.page_height = height;
    app.table.scroll_into_view(height);
    let (app, table) = (&*app, &app.table);
    let mut frame = marks::panel(&title(&table.query), bars::when(app), area.width);
    let visible = &table.rows[table.first_shown..table.rows.len().min(table.first_shown + height)];
    let mut room = width;
    if visible.len() < table.rows.len() {
        let position = format!(" row {} of {} ", table.selected + 1, table.rows.len());
        room = room.saturating_sub(position.len());
        frame = frame.title_bottom(Line::from(position).right_aligned());
    }
    let remarks = remarks(app);
    if let Some(remarks) = &remarks {
        frame = frame
            .title_bottom(Span::styled(format!(" {} ", text::fit(remarks, room)), theme::WARNING.not_dim()));
    }
    if visible.is_empty() {
        let reason = marks::paragraph(&why_empty(app), theme::PLAIN, 0, width);
        return Paragraph::new(reason).block(frame).render(area, buffer);
    }
    let grid = Grid::fit(columns(app, visible, width), width);
    let mut lines: Lines =
        [grid.heading()].into_iter().chain(visible.iter().map(|row| grid.row(row))).collect();
    let selected = &mut lines[1 + table.selected - table.first_shown];
    let name = marks::shorten(&table.rows[table.selected].name, room);
    if remarks.is_none() && !selected.to_string().contains(&name) {
        frame = frame.title_bottom(Span::styled(format!(" {name} "), theme::PLAIN.not_dim()));
    }
    selected.spans.iter_mut().for_each(|span| span.style = theme::SELECTED);
    Paragraph::new(lines).block(frame).render(area, buffer);
    buffer[(area.x + 1, area.y + 2 + (table.selected - table.first_shown) as u16)].set_char('›');
}

fn title(query: &Query) -> String {
    let what = match (query.measure, query.idle) {
        (Measure::Hold, _) => "Holds",
        (Measure::Wait, true) => "Idle and other waits",
        (Measure::Wait, false) => "Waits",
    };
    format!("{what} by {}", words(query.grouping).0)
}

/// A grouping's name, and the headings of a row's name and of its detail.
fn words(grouping: Grouping) -> (&'static str, &'static str, &'static str) {
    match grouping {
        Grouping::Lock => ("lock", "Lock", "Top caller"),
        Grouping::Site => ("lock and caller", "Lock", "Caller"),
        Grouping::Caller => ("caller", "Caller", "Top lock"),
        Grouping::Holder => ("holder", "Holder", "Top lock"),
        Grouping::Thread => ("thread", "Thread", "Top lock"),
    }
}

/// Whatever makes the table show less, or more, than usual.
fn remarks(app: &App) -> Option<String> {
    let query = &app.table.query;
    let remarks = [
        query.space.map(|space| format!("{space} only")),
        (!query.filter.is_empty()).then(|| format!("\"{}\" hides {}", query.filter, app.table.hidden)),
        query.baseline.as_ref().map(|_| format!("baseline: {}", app.baseline_name)),
        app.table.rows.iter().any(|row| row.is_unclassified).then(|| "? may be idle waiting".to_owned()),
    ];
    Some(remarks.into_iter().flatten().collect::<Vec<_>>().join(" · ")).filter(|all| !all.is_empty())
}

fn why_empty(app: &App) -> String {
    let (query, idle) = (&app.table.query, app.report.unranked().count());
    match query.measure {
        _ if app.shown.is_empty() && app.source == Source::Live => "Measuring the first interval…".to_owned(),
        _ if app.shown.is_empty() => "The trace has no intervals.".to_owned(),
        _ if app.table.hidden > 0 => "No row matches the filter. Esc clears it.".to_owned(),
        _ if query.space.is_some() => "Nothing in this space. u shows the other one, then both.".to_owned(),
        Measure::Hold => "No hold was timed. Holds come from the probe header, and for kernel locks from \
                          `top -H`. h goes back to waits."
            .to_owned(),
        _ if query.grouping == Grouping::Holder => "No holder was blamed for a wait.".to_owned(),
        _ if query.grouping == Grouping::Thread => "No wait was traced to its thread.".to_owned(),
        _ if query.idle => "No idle waits. i goes back to contention.".to_owned(),
        _ if idle > 0 => format!("No wait for a lock was seen. i shows idle and other waits ({idle})."),
        _ => "No wait for a lock was seen.".to_owned(),
    }
}

fn columns<'a>(app: &'a App, visible: &[Row], width: usize) -> Vec<Column<'a, Row>> {
    let query = &app.table.query;
    let arrow = |order| (query.order == order).then_some(if query.reversed { '▴' } else { '▾' });
    let (_, name, detail) = words(query.grouping);
    let names = visible.iter().map(|row| widest([&*marked_name(row)])).max().unwrap_or(0);
    let name_width = NAME_WIDTH.max((width as f64 * NAME_SHARE) as usize);
    let details = widest(visible.iter().map(|row| &*row.detail));
    let kinds = widest(visible.iter().map(|row| row.kind.as_str()));
    let kernel = visible.iter().any(|row| row.space == Space::Kernel);
    let kinds = kinds + if kernel { "kernel ".len() } else { "user ".len() };
    let (total, style) = match (query.grouping, query.measure) {
        (Grouping::Holder, _) => ("Blame/s", theme::WAIT),
        _ if visible.iter().any(|row| row.cpu_ns > 0) => ("Cost/s", theme::WAIT),
        (_, Measure::Wait) => ("Wait/s", theme::WAIT),
        (_, Measure::Hold) => ("Held/s", theme::HOLD),
    };
    let time = |title, figure: fn(&Durations) -> Option<u64>| {
        Column::number(title, 7, move |row: &Row| or_unknown(figure(&row.times), duration))
    };
    // By site, the columns of lockstat are the last to give way.
    let rank = |usual, by_site| if query.grouping == Grouping::Site { by_site } else { usual };
    let mut columns = vec![
        Column::growing(name, (name_width, names), |row: &Row, _| marked_name(row).into())
            .sorted(arrow(Order::Name)),
        Column::growing(detail, (16, details), |row: &Row, _| shortened(&row.detail).into_owned().into())
            .rank(rank(4, 0)),
        Column::growing("Kind", (kinds, kinds), |row: &Row, _| {
            Span::styled(format!("{} {}", row.space, row.kind), theme::FAINT)
        })
        .rank(if query.grouping == Grouping::Lock { 3 } else { 9 }),
        Column::number(total, 8, move |row: &Row| {
            Span::styled(marked(fractional_duration(row.rate), row.times.sampled), style)
        })
        .sorted(arrow(Order::Total)),
    ];
    if query.baseline.is_some() {
        let before =
            |row: &Row| or_unknown(row.before, |(rate, sampled)| marked(fractional_duration(rate), sampled));
        columns.push(Column::number("Before", 8, before).rank(1));
        columns.push(Column::number("Change", 7, change).sorted(arrow(Order::Change)));
    }
    columns.push(Column::number("indv", 5, |row: &Row| share(row.share)).rank(rank(5, 2)));
    columns.push(Column::number("cuml", 5, |row: &Row| share(row.running_share)).rank(8));
    if query.grouping != Grouping::Holder {
        let rate = |row: &Row| {
            let rate = row.times.count.and_then(|count| units::per_second(count, app.report.duration_ns));
            marked(or_unknown(rate, units::quantity), row.times.sampled)
        };
        columns.push(Column::number("Count/s", 7, rate).rank(2).sorted(arrow(Order::Count)));
        columns.push(time("Mean", |times| times.mean_ns).rank(rank(5, 2)).sorted(arrow(Order::Mean)));
    }
    if query.grouping.has_timings() {
        columns.push(time("p50", |times| times.p50_ns).rank(10));
        columns.push(time("p99", |times| times.p99_ns).rank(rank(2, 3)).sorted(arrow(Order::P99)));
        columns.push(time("Max", |times| times.max_ns).rank(7).sorted(arrow(Order::Max)));
    }
    if query.measure == Measure::Wait && visible.iter().any(|row| row.mean_hold.is_some()) {
        let hold = |row: &Row| or_unknown(row.mean_hold, |(ns, sampled)| marked(duration(ns), sampled));
        columns.push(Column::number("Hold", 8, move |row| Span::styled(hold(row), theme::HOLD)).rank(6));
    }
    if visible.iter().any(|row| row.utilization.is_some()) {
        columns.push(Column::number("Busy", 5, |row: &Row| or_unknown(row.utilization, share)).rank(6));
    }
    let trend = move |row: &Row, width| Span::styled(trend(app, row, width), style);
    columns.push(Column::growing("Trend", (8, 30), trend).rank(rank(3, 7)));
    columns
}

fn marked_name(row: &Row) -> String {
    format!("{}{}", if row.is_unclassified { "? " } else { "" }, shortened(&row.name))
}

fn change(row: &Row) -> Span<'static> {
    let Some((before, _)) = row.before else { return UNKNOWN.into() };
    let text = match row.rate / before {
        _ if before == row.rate => "0%".to_owned(),
        _ if before == 0.0 => "new".to_owned(),
        0.0 => "gone".to_owned(),
        ratio @ 10.0.. => format!("{}×", units::quantity(ratio)),
        ratio => units::change(ratio - 1.0),
    };
    let style = match row.rate / before {
        ..0.9 => theme::GOOD,
        1.1.. => theme::BAD,
        _ => theme::PLAIN,
    };
    Span::styled(text, style)
}

fn trend(app: &App, row: &Row, width: usize) -> String {
    let intervals = &app.history.intervals()[app.trend.clone()];
    let skipped = if app.window == Window::Whole { 0 } else { intervals.len().saturating_sub(width) };
    let rates = rates(&intervals[skipped..], width, |interval| interval.total_ns(row.key));
    marks::sparkline(&rates).collect()
}
