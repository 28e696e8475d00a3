//! Draws an [`App`]: a header, one page, and below it the answer, the losses and the keys.

mod bars;
mod chart;
mod comparison;
mod conclusions;
mod detail;
mod grid;
mod locks;
mod marks;
mod pages;
mod shapes;
mod stacks;
mod stalls;

use crate::app::{App, Page, Source};
use crate::theme;
use lockscope_model::report::Report;
use lockscope_views::{chain, text};
use marks::Lines;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget};
use stacks::Limits;

const SMALLEST: (u16, u16) = (40, 12);
/// The lock table keeps this much of its page: a frame, a heading and four rows.
const TABLE_HEIGHT: u16 = 7;
const MARKER_WIDTH: usize = 2;
const PRINTED_WIDTH: usize = 120;

pub fn draw(app: &mut App, buffer: &mut Buffer, colour: bool) {
    let area = buffer.area;
    app.area = area;
    if area.width < SMALLEST.0 || area.height < SMALLEST.1 {
        let advice = format!("lockscope needs {}x{} or more. q quits.", SMALLEST.0, SMALLEST.1);
        return Paragraph::new(marks::paragraph(&advice, theme::PLAIN, 0, area.width.into()))
            .render(area, buffer);
    }
    let width = usize::from(area.width) - 2;
    let message_height = match area.height {
        ..28 => 1,
        28..36 => 2,
        _ => 3,
    };
    let message = bars::message(app, width, message_height);
    let heights = [1, area.height - 3 - message.len() as u16, message.len() as u16, 1, 1];
    let [header, page, below, trust, keys] = Layout::vertical(heights).areas(area);
    bars::header(app, header, buffer);
    draw_page(app, page, buffer);
    let inset = Margin::new(1, 0);
    Paragraph::new(message).render(below.inner(inset), buffer);
    bars::trust(app, width).render(trust.inner(inset), buffer);
    bars::keys(app, width).render(keys.inner(inset), buffer);
    if !colour {
        theme::remove_colour(buffer);
    }
}

fn draw_page(app: &mut App, area: Rect, buffer: &mut Buffer) {
    let (width, height) = (usize::from(area.width) - 4, usize::from(area.height) - 2);
    let limits = Limits::new(app.unfolded);
    let prose = |content: &str| marks::paragraph(content, theme::PLAIN, 0, width);
    let (title, lines) = match (app.page, &app.opened) {
        _ if app.help => ("Keys".to_owned(), pages::help(app, width)),
        (Page::Locks, None) => return draw_overview(app, area, buffer),
        (_, Some((id, name))) => (name.to_string(), detail::lines(app.report_of_page(), *id, limits, width)),
        (Page::Findings, _) => {
            let title = match app.slowest() {
                Some(slowest) => format!("Findings for {}, the slowest", slowest.setting),
                None => "The answer, and all findings".to_owned(),
            };
            let entries = pages::findings(app.report_of_page(), width - MARKER_WIDTH);
            let excuse = "No finding for this window. a widens it.";
            let above = if app.choices().is_empty() { prose(excuse) } else { Lines::new() };
            (title, to_choose_from(app, above, entries, height))
        }
        (Page::Stalls, _) if let Some(zoom) = &app.zoom => {
            (chain::locks(&zoom.stall), stalls::zoomed(zoom, limits, width))
        }
        (Page::Stalls, _) => {
            let report = app.report_of_page();
            let (above, entries) =
                (prose(&stalls::extent(report)), stalls::list(report, width - MARKER_WIDTH));
            ("Stalls, the longest first".to_owned(), to_choose_from(app, above, entries, height))
        }
        (Page::Trust, _) => ("Can these figures be trusted?".to_owned(), pages::trust(app, width)),
        (Page::Output, _) => ("Output of the command".to_owned(), pages::output(app, width)),
        (Page::Published, _) => {
            ("Measured here, and as published".to_owned(), pages::comparison_in_full(app, None, width))
        }
    };
    let hidden = lines.len().saturating_sub(height);
    (app.page_height, app.hidden_lines, app.scroll) = (height, hidden, app.scroll.min(hidden));
    let first = if app.shows_output() && !app.help { hidden - app.scroll } else { app.scroll };
    let when = if app.shows_time() { bars::when(app) } else { Span::default() };
    let mut frame = marks::panel(&title, when, area.width);
    if hidden > 0 {
        let position = format!(" ↑↓ lines {}–{} of {} ", first + 1, first + height, lines.len());
        frame = frame.title_bottom(Line::from(position).right_aligned());
    }
    Paragraph::new(lines.into_iter().skip(first).take(height).collect::<Lines>())
        .block(frame)
        .render(area, buffer);
}

/// Adds the entries to `lines`, with a bar beside the selected one, which stays in view.
fn to_choose_from(app: &mut App, mut lines: Lines, entries: Vec<Lines>, height: usize) -> Lines {
    if app.choices().is_empty() {
        return lines;
    }
    let (above, mut places) = (lines.len(), Vec::new());
    for entry in entries {
        lines.extend((!lines.is_empty()).then(Line::default));
        // What is above comes into view with the first.
        places.push(if places.is_empty() { 0 } else { lines.len() }..lines.len() + entry.len());
        lines.extend(entry);
    }
    app.scroll = app.choice.settle(&places, app.scroll.min(lines.len().saturating_sub(height)), height);
    for (at, line) in lines.iter_mut().enumerate().skip(above) {
        let marker = if places[app.choice.index].contains(&at) && line.width() > 0 { "▌" } else { "" };
        line.spans.insert(0, Span::styled(text::pad(marker, MARKER_WIDTH), theme::TITLE));
    }
    lines
}

/// The first page: an introduction where there is room, the comparison or the timeline, and the lock table.
fn draw_overview(app: &mut App, area: Rect, buffer: &mut Buffer) {
    let room = area.height.saturating_sub(TABLE_HEIGHT);
    let compared = app.tuning.as_ref().map_or(0, |tuning| comparison::height(tuning, area).min(room));
    let compared = if compared < 4 { 0 } else { compared };
    let prose = |content: &str| marks::paragraph(content, theme::PLAIN, 1, usize::from(area.width) - 1);
    let choices = match app.background.as_ref().zip(app.comparison()) {
        Some((background, comparison)) => vec![prose(&background.summary), prose(&comparison.plan.title)],
        None => {
            let timeline = bars::timeline(app, area.width.into());
            let both = timeline.clone().into_iter().chain(bars::thread_time(&app.report));
            vec![both.collect(), timeline.into_iter().collect()]
        }
    };
    let above =
        choices.into_iter().find(|lines| lines.len() <= usize::from(room - compared)).unwrap_or_default();
    let heights = [Constraint::Length(above.len() as u16), Constraint::Length(compared), Constraint::Fill(1)];
    let [top, middle, bottom] = Layout::vertical(heights).areas(area);
    Paragraph::new(above).render(top, buffer);
    if let Some(tuning) = app.tuning.as_ref().filter(|_| compared > 0) {
        comparison::draw(tuning, app.source == Source::Live, middle, buffer);
    }
    locks::draw(app, bottom, buffer);
}

/// The screen as plain text.
pub fn capture(app: &mut App, width: u16, height: u16) -> String {
    let mut buffer = Buffer::empty(Rect::new(0, 0, width, height));
    draw(app, &mut buffer, false);
    let mut screen = String::new();
    for cells in buffer.content.chunks(width.max(1).into()) {
        let (mut line, mut column) = (String::new(), 0);
        // A wide character covers the cell after it.
        while let Some(cell) = cells.get(column) {
            line += cell.symbol();
            column += text::width(cell.symbol()).max(1);
        }
        screen.extend([line.trim_end(), "\n"]);
    }
    screen
}

/// The comparison as plain text, beside what was published. `whole` is the report of all its steps.
pub fn comparison_text(app: &App, whole: &Report, for_stdout: bool) -> String {
    marks::plain(&pages::comparison_in_full(app, Some(whole), printed_width(for_stdout)))
}

/// Only the table and its conclusions, to leave in the terminal after the screen has closed.
pub fn comparison_recap(app: &App) -> String {
    let Some(comparison) = app.comparison() else { return String::new() };
    marks::plain(&pages::results(&comparison.plan, &comparison.summary(), false, printed_width(true)))
}

fn printed_width(for_stdout: bool) -> usize {
    crate::terminal::stdout_width().filter(|_| for_stdout).unwrap_or(PRINTED_WIDTH).clamp(70, 160)
}
