//! Throughput as columns, for a screen with room to spare.

use super::marks;
use crate::theme;
use lockscope_analysis::trials::live::{Plan, Summary};
use lockscope_views::text;
use lockscope_views::units::quantity;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Span;
use ratatui::widgets::{Bar, BarChart, Widget};

pub fn draw(plan: &Plan, summary: &Summary, area: Rect, buffer: &mut Buffer) {
    let frame = marks::panel("Operations a second", Span::default(), area.width);
    let pitch = (usize::from(area.width) - 3) / plan.variants.len();
    let width = pitch.clamp(2, 14) - 1;
    let bars = plan.variants.iter().zip(&summary.points).enumerate().map(|(at, (variant, point))| {
        let median = point.throughput.map_or(0.0, |throughput| throughput.median);
        let style = if summary.winners.contains(&at) { theme::TITLE } else { theme::WORK };
        // Bars take integers, and a slow load may do less than one operation a second.
        let bar = Bar::with_label(text::fit(&variant.label, width), (median * 1e3) as u64);
        bar.text_value(quantity(median)).style(style).value_style(style.reversed())
    });
    BarChart::vertical(bars.collect::<Vec<_>>()).bar_width(width as u16).block(frame).render(area, buffer);
}
