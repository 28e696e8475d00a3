//! The list of stalls, and one stall with its chain, its lanes and its stacks.

use super::marks::{self, Lines, paragraph, section};
use super::stacks::{Limits, frames};
use crate::theme;
use crate::zoom::Zoom;
use lockscope_model::Stall;
use lockscope_model::report::Report;
use lockscope_views::lanes::{Deed, Picture, Track};
use lockscope_views::units::duration;
use lockscope_views::{chain, text};
use ratatui::text::{Line, Span};

/// Of a line's width, the names beside a lane take at most this share.
const NAMES_SHARE: f64 = 0.45;

/// An entry for each stall.
pub fn list(report: &Report, width: usize) -> Vec<Lines> {
    let entry = |stall| [vec![heading(stall, width)], steps(stall, width)].concat();
    report.stalls.iter().map(entry).collect()
}

/// What the list covers, or why it is empty.
pub fn extent(report: &Report) -> String {
    match chain::extent(report) {
        Some(extent) => extent,
        None if report.duration_ns == 0 => "Nothing so far.".to_owned(),
        None => "This recording does not keep long waits one by one.".to_owned(),
    }
}

fn heading(stall: &Stall, width: usize) -> Line<'static> {
    let headline = text::fit(&chain::headline(stall), width);
    let root = chain::root(stall).map_or("  root not known".to_owned(), |root| format!("  root: {root}"));
    let root = text::fit(&root, width - text::width(&headline));
    Line::from(vec![Span::styled(headline, theme::STRONG), Span::styled(root, theme::WARNING)])
}

fn steps(stall: &Stall, width: usize) -> Lines {
    let mut lines = Lines::new();
    for (index, sentence) in stall.steps().iter().enumerate() {
        let label = if index < stall.chain.len() { format!("{}.", index + 1) } else { "→".to_owned() };
        marks::fact(&mut lines, &label, sentence, 3, width);
    }
    lines
}

pub fn zoomed(Zoom { stall, picture }: &Zoom, limits: Limits, width: usize) -> Lines {
    let mut lines = [vec![heading(stall, width)], steps(stall, width)].concat();
    section(&mut lines, "Who waited ░ and who held █", lanes(picture, width));
    for (index, link) in stall.chain.iter().enumerate() {
        let stack = |(what, stack)| {
            [vec![Line::styled(what, theme::STRONG)], frames(stack, true, limits, width)].concat()
        };
        let heading = text::fit(&format!("{}. {}", index + 1, link.lock), width);
        section(&mut lines, &heading, chain::stacks(link).flat_map(stack).collect());
    }
    lines
}

fn lanes(picture: &Picture, width: usize) -> Lines {
    let label = |track: &Track| format!("  {} {}", track.verb(), text::safe(&track.lock));
    let labels = picture.lanes.iter().flat_map(|lane| &lane.tracks).map(|track| text::width(&label(track)));
    let names = labels.max().unwrap_or(0).min((width as f64 * NAMES_SHARE) as usize);
    let columns = width - names - 1;
    let mut lines = Lines::new();
    for lane in &picture.lanes {
        let (mark, style) = if lane.is_root { (", the root", theme::WARNING) } else { ("", theme::STRONG) };
        lines.push(Line::styled(text::fit(&format!("{}{mark}", lane.thread), width), style));
        for track in &lane.tracks {
            let name = text::pad(&text::fit(&label(track), names), names + 1);
            lines.push(Line::from(vec![name.into(), bars(track, picture, columns)]));
        }
    }
    let [from, to] = [picture.span.start, picture.span.end].map(|ns| format!("{:.3} s", ns as f64 / 1e9));
    let room = columns.saturating_sub(from.len());
    lines.push(Line::styled(format!("{:names$} {from}{to:>room$}", ""), theme::FAINT));
    let column_ns = picture.span.end.saturating_sub(picture.span.start) / columns as u64;
    let legend = format!("A column is {}. {}", duration(column_ns), picture.limits());
    lines.extend(paragraph(&legend, theme::FAINT, 0, width));
    lines
}

fn bars(track: &Track, picture: &Picture, columns: usize) -> Span<'static> {
    let (shade, style) = if track.deed == Deed::Waits { ('░', theme::WAIT) } else { ('█', theme::HOLD) };
    let mut cells = vec![' '; columns];
    for span in &track.spans {
        let [from, to] =
            [span.start, span.end].map(|ns| (picture.position(ns) * columns as f64).round() as usize);
        // However short it is, it gets a column.
        let from = from.min(columns - 1);
        cells[from..to.max(from + 1)].fill(shade);
    }
    Span::styled(String::from_iter(cells), style)
}
