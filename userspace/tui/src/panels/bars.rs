//! The single lines around the page: header, timeline, message, losses and keys.

use super::marks::{self, Lines};
use crate::app::{App, Page, Prompt, Source, Window};
use crate::theme;
use lockscope_analysis::browse::rates;
use lockscope_analysis::trials::live::Mode;
use lockscope_model::report::Report;
use lockscope_views::units::{clock, count, duration, or_unknown, share};
use lockscope_views::{text, time};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

pub fn header(app: &App, area: Rect, buffer: &mut Buffer) {
    let mut tabs = Line::default();
    for (index, page) in app.pages().into_iter().enumerate() {
        let name = if area.width < 70 { String::new() } else { format!(" {page:?}") };
        let style = if page == app.page { theme::SELECTED.bold() } else { theme::PLAIN };
        tabs.push_span(Span::styled(format!(" {}{name} ", index + 1), style));
    }
    let (command, subject) = match (&app.background, app.comparison()) {
        (Some(_), Some(comparison)) => (" lockscope demo ", &comparison.plan.title),
        _ => (" lockscope top ", app.subject.as_ref().unwrap_or(&app.info.target)),
    };
    let room = usize::from(area.width).saturating_sub(tabs.width() + command.len() + 2);
    let subject = Span::styled(format!(" {}", text::fit(subject, room)), theme::STRONG);
    Line::from(vec![Span::styled(command, theme::BADGE), subject]).render(area, buffer);
    tabs.right_aligned().render(area, buffer);
}

/// Which part of the trace the figures are of, and whether they move.
pub fn when(app: &App) -> Span<'static> {
    if let Some(slowest) = app.slowest().filter(|_| app.page == Page::Findings) {
        return Span::raw(format!("its last {}", duration(slowest.report.duration_ns)));
    }
    let stepping =
        app.window == Window::One && app.tuning.as_ref().is_some_and(|tuning| tuning.mode == Mode::Rounds);
    let (state, style) = match (&app.source, app.paused_at) {
        _ if app.zoom.is_some() => ("ZOOMED", theme::WARNING),
        (Source::Live, None) if stepping => ("last step", theme::PLAIN),
        (Source::Live, None) => ("live", theme::PLAIN),
        (Source::Live, Some(_)) => ("PAUSED", theme::WARNING),
        (Source::Ended(_), _) => ("ENDED", theme::WARNING),
        (Source::Recording, _) => ("recording", theme::PLAIN),
    };
    match app.shown_name() {
        _ if app.lists_stalls() => {
            Span::styled(format!("{state}: all {}", duration(app.report_of_page().duration_ns)), style)
        }
        name if name.is_empty() => Span::styled(state, style),
        name => Span::styled(format!("{state}: {name}"), style),
    }
}

/// All waiting over the whole trace, with the shown part marked.
pub fn timeline(app: &App, width: usize) -> Option<Line<'static>> {
    let intervals = app.history.intervals();
    let (start, end) =
        (clock(intervals.first()?.snapshot.start_ns), clock(intervals.last()?.snapshot.end_ns()));
    let mut line = Line::from(Span::styled(format!(" waiting {start} "), theme::FAINT));
    let room = width.saturating_sub(line.width() + end.len() + 2);
    let rates = rates(intervals, room, |interval| interval.wait_ns);
    let is_still = app.paused_at.is_some() || app.source != Source::Live;
    let marked = app.zoom.is_some() || app.window != Window::Whole && is_still;
    for (point, level) in marks::sparkline(&rates).enumerate() {
        let [from, to] = [point, point + 1].map(|point| point * intervals.len() / rates.len());
        let shown = marked && from < app.shown.end && app.shown.start < to;
        line.push_span(if shown {
            Span::styled("◆", theme::TITLE)
        } else {
            Span::styled(level.to_string(), theme::WAIT)
        });
    }
    line.push_span(Span::styled(format!(" {end}"), theme::FAINT));
    Some(line)
}

/// Where the thread time went.
pub fn thread_time(report: &Report) -> Option<Line<'static>> {
    let mut line = Line::default();
    for (name, share) in time::shares(report)? {
        let worries = name == "unexplained" && report.hidden_sleep_ns.is_some();
        line.push_span(Span::styled(
            format!(" {name} "),
            if worries { theme::WARNING } else { theme::FAINT },
        ));
        line.push_span(Span::styled(share, if worries { theme::WARNING } else { theme::PLAIN }));
    }
    Some(line)
}

/// What the first page comes to: the change from a recording, or the answer.
fn gist(app: &App) -> Option<String> {
    let answer = |report: &Report| report.answer.as_ref().map(|answer| answer.text.clone());
    match (app.slowest(), &app.change) {
        (_, Some(change)) => Some(change.clone()),
        (Some(slowest), _) => Some(format!("At {}: {}", slowest.setting, answer(&slowest.report)?)),
        _ => answer(&app.report),
    }
}

/// A notice, or else the answer. Its lines are kept free on the first page, so the table does not jump.
pub fn message(app: &App, width: usize, height: usize) -> Lines {
    let answer = gist(app).filter(|_| app.shows_table() && !app.shown.is_empty());
    let mut lines = match (&app.notice, answer) {
        (Some(notice), _) => marks::paragraph(notice, theme::WARNING, 0, width).into_iter().take(3).collect(),
        (None, Some(answer)) => {
            let mut lines = text::wrap(&answer, width);
            if lines.len() > height {
                let rest = lines.split_off(height - 1).join(" ");
                lines.push(text::fit(&rest, width));
            }
            lines.into_iter().map(|line| Line::styled(line, theme::STRONG)).collect()
        }
        (None, None) => Lines::new(),
    };
    if app.shows_table() && lines.len() < height {
        lines.resize(height, Line::default());
    }
    lines
}

/// Losses, blind spots and the profiler's cost, each with whether it should worry the reader.
pub fn trust_parts(report: &Report, lost_in_all: u64) -> [(String, bool); 3] {
    let lost = &report.lost;
    let mut losses = format!("lost events {}", count(lost.total));
    if lost.wait_share > 0.0 {
        losses += &format!(" ({} of waiting)", share(lost.wait_share));
    } else if lost_in_all > lost.total {
        losses += &format!(" here, {} since the start", count(lost_in_all));
    }
    let cost = report.overhead.share;
    [
        (losses, lost.total > 0 || lost.wait_share > 0.0),
        (format!("blind spots {}", report.blind_spots.len()), !report.blind_spots.is_empty()),
        (
            format!("own cost {} of all CPUs", or_unknown(cost, share)),
            report.overhead.is_over_budget() || cost > Some(0.05),
        ),
    ]
}

pub fn trust(app: &App, width: usize) -> Line<'static> {
    if app.shown.is_empty() {
        return Line::default();
    }
    let sampled = app.shows_table() && app.report.locks.iter().any(|lock| lock.wait.sampled);
    let damage = (!app.warnings.is_empty()).then(|| ("file damaged".to_owned(), true));
    let mut parts: Vec<_> =
        damage.into_iter().chain(trust_parts(app.report_of_page(), app.history.lost)).collect();
    for spare_words in [" of all CPUs", " events", " of waiting", " the"] {
        if parts.iter().map(|(part, _)| text::width(part) + 3).sum::<usize>() > width + 3 {
            parts.iter_mut().for_each(|(part, _)| *part = part.replace(spare_words, ""));
        }
    }
    let mut line = Line::default();
    for (part, worrying) in parts {
        if line.width() > 0 {
            line.push_span(Span::styled(" · ", theme::FAINT));
        }
        let part = text::fit(&part, width.saturating_sub(line.width()));
        line.push_span(Span::styled(part, if worrying { theme::WAIT } else { theme::FAINT }));
    }
    let legend = Span::styled(" · ~ sampled", theme::FAINT);
    if sampled && line.width() + legend.width() <= width {
        line.push_span(legend);
    }
    line
}

/// The prompt, or as many of this page's keys as fit.
pub fn keys(app: &App, width: usize) -> Line<'static> {
    if let Some(prompt) = app.prompt {
        let (label, typed) = match prompt {
            Prompt::Filter => ("Filter: ", &app.table.query.filter),
            Prompt::Search => ("Search: ", &app.table.search),
        };
        let typed = text::fit(typed, width - 10);
        let hint = Span::styled("  Enter keeps it, Esc clears it", theme::FAINT);
        return Line::from(vec![Span::styled(label, theme::TITLE), typed.into(), "▏".into(), hint]);
    }
    let always: &[_] = if app.help { &[("any key", "closes")] } else { &[("?", "keys"), ("q", "quit")] };
    let length = |(key, meaning): &(&str, &str)| text::width(key) + text::width(meaning) + 3;
    let mut room = (width + 2).saturating_sub(always.iter().map(length).sum());
    let fits = |hint: &(&str, &str)| room.checked_sub(length(hint)).map(|left| room = left).is_some();
    let hints = hints(app).into_iter().take_while(fits).chain(always.iter().copied());
    hints
        .flat_map(|(key, meaning)| [Span::styled(key, theme::TITLE), format!(" {meaning}  ").into()])
        .collect()
}

fn hints(app: &App) -> Vec<(&'static str, &'static str)> {
    let mut hints = Vec::new();
    if app.help {
        return hints;
    }
    let pause = ("Space", if app.paused_at.is_some() { "resume" } else { "pause" });
    let pause = (app.source == Source::Live).then_some(pause);
    if !app.shows_table() {
        let opens = match app.page {
            _ if app.lists_stalls() => app.stalls().first().map(|_| "zoom"),
            page if app.opened.is_some() || page == Page::Stalls => {
                Some(if app.unfolded { "fold" } else { "unfold" })
            }
            _ => app.chosen().map(|_| "open the lock"),
        };
        hints.extend(opens.map(|meaning| ("Enter", meaning)));
        let moves = if app.choices().is_empty() { "scroll" } else { "select" };
        hints.extend([("Esc", "back"), ("↑↓", moves), ("Tab", "next page")]);
        if app.page == Page::Stalls {
            hints.extend(app.zoom.as_ref().map(|_| ("1", "its locks")));
        } else if app.shows_time() {
            hints.extend(pause.into_iter().chain([("[ ]", "time"), ("a", "window")]));
        }
        hints.push(("w", "save"));
        return hints;
    }
    hints.extend(app.zoom.as_ref().map(|_| ("z", "zoom out")));
    match app.tuning.as_ref().filter(|_| app.can_tune()) {
        Some(tuning) => {
            hints.push(("←→", "change"));
            hints.push(if tuning.mode == Mode::Rounds { ("p", "pin") } else { ("c", "compare") });
            let can_restore = tuning.original.is_some() && tuning.mode != Mode::Original;
            hints.extend(can_restore.then_some(("o", "original")));
        }
        None => hints.push(("←→", "time")),
    }
    hints.extend([("Enter", "details"), ("s", "sort"), ("h", "wait/hold"), ("g", "group"), ("f", "filter")]);
    hints.extend([("b", "baseline"), ("a", "window")].into_iter().chain(pause));
    hints.extend([("/", "search"), ("u", "user/kernel"), ("i", "idle"), ("w", "save")]);
    hints
}
