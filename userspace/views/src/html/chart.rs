//! Bar and line charts, as inline SVG that takes its colours from the page.

use itertools::Itertools;
use maud::{Markup, html};

/// The page has this many series colours, and a grey one after them.
pub const COLOURS: usize = 6;
pub const WIDE: f64 = 1100.0;
pub const HALF: f64 = 540.0;
const HEIGHT: f64 = 220.0;
const LEFT: f64 = 62.0;
const RIGHT: f64 = 26.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = 26.0;
const PIXELS_PER_LABEL: f64 = 64.0;

/// Across, positions run from 0 to 1. Upwards, values start at 0.
pub struct Chart {
    width: f64,
    top_value: f64,
    body: Vec<Markup>,
}

/// The least of 1, 2 or 5 times a power of ten that is no less than `least`.
pub fn round_step(least: f64) -> f64 {
    let power = 10f64.powf(least.log10().floor());
    let mut steps = [1.0, 2.0, 5.0].into_iter().map(|factor| factor * power);
    steps.find(|&step| step >= least).unwrap_or(10.0 * power)
}

pub fn pixels(length: f64) -> String {
    format!("{:.1}", if length.is_finite() { length } else { 0.0 })
}

impl Chart {
    pub fn new(width: f64, values: impl IntoIterator<Item = f64>, format: fn(f64) -> String) -> Self {
        let largest = values.into_iter().filter(|value| value.is_finite()).fold(0.0, f64::max);
        let step = if largest > 0.0 { round_step(largest / 5.0) } else { 1.0 };
        let lines = (largest / step).ceil().clamp(1.0, 5.0);
        let mut chart = Self { width, top_value: step * lines, body: Vec::new() };
        for value in (0..=lines as usize).map(|line| line as f64 * step) {
            let y = chart.y(value);
            chart.body.push(html! {
                path.grid d={ "M" (pixels(LEFT)) " " (pixels(y)) "H" (pixels(width - RIGHT)) } {}
                text.up x=(pixels(LEFT - 8.0)) y=(pixels(y + 4.0)) { (format(value)) }
            });
        }
        chart
    }

    fn x(&self, position: f64) -> f64 {
        LEFT + position * (self.width - LEFT - RIGHT)
    }

    fn y(&self, value: f64) -> f64 {
        HEIGHT - BOTTOM - (value / self.top_value).clamp(0.0, 1.0) * (HEIGHT - TOP - BOTTOM)
    }

    /// Leaves out labels evenly until the rest have room.
    pub fn label(&mut self, labels: Vec<(f64, String)>) {
        let step = (labels.len() as f64 * PIXELS_PER_LABEL / (self.width - LEFT)).ceil().max(1.0);
        for (position, label) in labels.into_iter().step_by(step as usize) {
            self.body.push(html! { text x=(pixels(self.x(position))) y=(pixels(HEIGHT - 7.0)) { (label) } });
        }
    }

    /// `parts` are a colour and a value each, from the bottom up.
    pub fn bar(&mut self, [from, to]: [f64; 2], parts: &[(usize, f64)], title: String) {
        let full_width = self.x(to) - self.x(from);
        let gap = (full_width * 0.12).min(2.0);
        let (x, width) = (self.x(from) + gap / 2.0, (full_width - gap).max(0.5));
        let mut sum = 0.0;
        let rectangles = parts.iter().filter(|(_, value)| *value > 0.0).map(|&(colour, value)| {
            let bottom = self.y(sum);
            sum += value;
            // A rare long wait must not vanish beside the common short ones.
            let height = (bottom - self.y(sum)).max(if parts.len() == 1 { 1.5 } else { 0.0 });
            let (y, height) = (pixels(bottom - height), pixels(height));
            html! { rect.{ "c" (colour) } x=(pixels(x)) y=(y) width=(pixels(width)) height=(height) {} }
        });
        self.body.push(html! { g { title { (title) } @for rectangle in rectangles { (rectangle) } } });
    }

    fn place(&self, (position, value): (f64, f64)) -> [String; 2] {
        [self.x(position), self.y(value)].map(pixels)
    }

    pub fn line(&mut self, colour: usize, points: impl IntoIterator<Item = (f64, f64)>, dashed: bool) {
        let points = points.into_iter().map(|point| self.place(point).join(",")).join(" ");
        self.body.push(html! { polyline.{ "c" (colour) }.dashed[dashed] points=(points) {} });
    }

    pub fn point(&mut self, colour: usize, point: (f64, f64), interval: Option<(f64, f64)>, title: String) {
        let ([x, y], left) = (self.place(point), pixels(self.x(point.0) - 5.0));
        self.body.push(html! {
            g.{ "c" (colour) } {
                title { (title) }
                @if let Some([low, high]) = interval.map(|(low, high)| [self.y(low), self.y(high)].map(pixels)) {
                    path.whisker d=(format!("M{left} {low}h10m-5 0V{high}m-5 0h10")) {}
                }
                circle cx=(x) cy=(y) r="3.5" {}
            }
        });
    }

    /// Draws a ring around a point.
    pub fn ring(&mut self, point: (f64, f64)) {
        let [x, y] = self.place(point);
        self.body.push(html! { circle.ring cx=(x) cy=(y) r="9" {} });
    }

    pub fn finish(self, description: &str) -> Markup {
        let view = format!("0 0 {} {}", pixels(self.width), pixels(HEIGHT));
        html! { svg.chart viewBox=(view) role="img" aria-label=(description) { @for part in self.body { (part) } } }
    }
}

pub fn legend(entries: impl IntoIterator<Item = (usize, String)>) -> Markup {
    html! { ul.legend { @for (colour, name) in entries { li { i.{ "c" (colour) } {} (name) } } } }
}
