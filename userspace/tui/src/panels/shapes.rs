//! A lock's histograms, and the heat map of a class.

use super::grid::{Column, Grid};
use super::marks::{self, Lines};
use crate::theme;
use lockscope_model::Histogram;
use lockscope_model::report::Lock;
use lockscope_views::units::{count, duration, marked, ratio, share};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

const SHADES: [char; 4] = ['░', '▒', '▓', '█'];
const UNTOUCHED: char = '·';
const MAX_CELLS: usize = 1024;

/// Waits and holds side by side, on one scale of time.
pub fn histograms(lock: &Lock, width: usize) -> Lines {
    let holds = lock.hold.as_ref().map(|hold| ("Holds", &hold.times, theme::HOLD));
    let series = [("Waits", &lock.wait, theme::WAIT)].into_iter().chain(holds);
    let mut columns = vec![Column::number("From", 7, |power: &usize| duration((1 << power) / 2))];
    let mut used = Vec::new();
    for (title, times, style) in series.filter(|(_, times, _)| !times.histogram.is_empty()) {
        let counts = Histogram::from_iter(&times.histogram).by_power();
        used.extend((0..counts.len()).filter(|&power| counts[power] > 0));
        let most = counts.into_iter().max().unwrap_or(0) as f64;
        columns.push(Column::number(title, 6, move |&power: &usize| match counts[power] {
            0 => String::new(),
            events => marked(count(events), times.sampled),
        }));
        columns.push(Column::growing("", (4, 40), move |&power: &usize, width| {
            Span::styled(marks::bar(counts[power] as f64, most, width), style)
        }));
    }
    let (Some(&first), Some(&last)) = (used.iter().min(), used.iter().max()) else { return Lines::new() };
    let grid = Grid::fit(columns, width);
    let mut lines = vec![grid.heading()];
    for power in first..=last {
        if used.contains(&power) {
            lines.push(grid.row(&power));
        } else if used.contains(&(power - 1)) {
            lines.push(Line::styled("      ⋮", theme::FAINT));
        }
    }
    lines
}

/// The last number in brackets: 7 for `cache.shards[7].mutex`.
fn index_in(name: &str) -> Option<usize> {
    name.rsplit('[').find_map(|part| part.split_once(']')?.0.parse().ok())
}

/// The wait of each member by its index, or by its rank where names give no index of their own.
fn cells(lock: &Lock) -> (Vec<u64>, bool) {
    let by_index = || {
        let mut cells = vec![None; (lock.members.unwrap_or(0) as usize).min(MAX_CELLS)];
        for instance in &lock.instances {
            let index = index_in(&instance.name).filter(|&index| index < MAX_CELLS)?;
            cells.resize(cells.len().max(index + 1), None);
            if cells[index].replace(instance.wait.total_ns).is_some() {
                return None;
            }
        }
        Some(cells.into_iter().map(|wait| wait.unwrap_or(0)).collect())
    };
    let by_rank = || lock.instances.iter().take(MAX_CELLS).map(|instance| instance.wait.total_ns).collect();
    by_index().map_or_else(|| (by_rank(), false), |cells| (cells, true))
}

pub fn heat_map(lock: &Lock, width: usize) -> Lines {
    let Some(hottest) = lock.instances.first().filter(|hottest| hottest.wait.total_ns > 0) else {
        return Lines::new();
    };
    let (cells, indexed) = cells(lock);
    let cell_width = if cells.len() <= 64 { 2 } else { 1 };
    let per_line = 1 << (width.saturating_sub(6) / cell_width).clamp(1, 64).ilog2();
    let cell = |&wait: &u64| {
        let level = (wait as f64 / hottest.wait.total_ns as f64 * 4.0).ceil() as usize;
        let (shade, style): (char, Style) = match level.min(4) {
            0 => (UNTOUCHED, theme::FAINT),
            4 => (SHADES[3], theme::BAD),
            level => (SHADES[level - 1], theme::WAIT),
        };
        // The gap tells neighbours apart where there is room for it.
        Span::styled(format!("{shade:<cell_width$}"), style)
    };
    let rows = cells.chunks(per_line).enumerate().map(|(row, waits)| {
        let label = Span::styled(format!("{:>4}  ", row * per_line), theme::FAINT);
        [label].into_iter().chain(waits.iter().map(cell)).collect::<Line>()
    });
    let mut lines: Lines = rows.collect();
    let order = if indexed { "index" } else { "rank" };
    let legend = format!("By {order}: {UNTOUCHED} no wait, ░▒▓█ quarters of the hottest member's wait");
    let members = lock.instances.len().max(lock.members.unwrap_or(0) as usize);
    let legend =
        if members > MAX_CELLS { format!("{legend}. At most {MAX_CELLS} are drawn") } else { legend };
    lines.extend(marks::paragraph(&legend, theme::FAINT, 0, width));
    lines.extend(lock.instances.iter().take(3).map(|instance| {
        let part = share(ratio(instance.wait.total_ns, lock.wait.total_ns).unwrap_or(0.0));
        let name = marks::shorten(&instance.name, width.saturating_sub(18));
        Line::from(format!("{part:>6} {:>8}  {name}", duration(instance.wait.total_ns)))
    }));
    lines
}
