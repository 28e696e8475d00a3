//! Bar and line charts, as inline SVG that takes its colours from the page.
//!
//! Lengths across are percentages, so a narrow screen squeezes the marks and leaves the text its size.

use itertools::Itertools;
use maud::{Markup, html};
use std::ops::Range;

/// The page has this many series colours, and a grey one after them.
pub const COLOURS: usize = 6;
const HEIGHT: f64 = 220.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = 26.0;
/// Of the labels across, from the bottom.
const BASELINE: f64 = 7.0;
const TIME_LABELS: u32 = 10;
/// The script leaves out more where they have no room.
const MOST_LABELS: usize = 16;
/// Between bars, as a share of a bar's width and at most of the chart's.
const GAP: f64 = 0.12;
const WIDEST_GAP: f64 = 0.002;

/// Across, positions run from 0 to 1. Upwards, values start at 0.
pub struct Chart {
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

pub fn percent(position: f64) -> String {
    format!("{:.2}%", if position.is_finite() { position * 100.0 } else { 0.0 })
}

impl Chart {
    pub fn new(values: impl IntoIterator<Item = f64>, format: fn(f64) -> String) -> Self {
        let largest = values.into_iter().filter(|value| value.is_finite()).fold(0.0, f64::max);
        let step = if largest > 0.0 { round_step(largest / 5.0) } else { 1.0 };
        let lines = (largest / step).ceil().clamp(1.0, 5.0);
        let mut chart = Self { top_value: step * lines, body: Vec::new() };
        for value in (0..=lines as usize).map(|line| line as f64 * step) {
            let y = chart.y(value);
            chart.body.push(html! {
                line.grid x2="100%" y1=(pixels(y)) y2=(pixels(y)) {}
                text.up x="-8" y=(pixels(y + 4.0)) { (format(value)) }
            });
        }
        chart
    }

    fn y(&self, value: f64) -> f64 {
        HEIGHT - BOTTOM - (value / self.top_value).clamp(0.0, 1.0) * (HEIGHT - TOP - BOTTOM)
    }

    /// From left to right.
    pub fn label(&mut self, labels: Vec<(f64, String)>) {
        self.body.push(axis(labels, HEIGHT - BASELINE));
    }

    /// `parts` are a colour and a value each, from the bottom up.
    pub fn bar(&mut self, [from, to]: [f64; 2], parts: &[(usize, f64)], title: String) {
        let gap = ((to - from) * GAP).min(WIDEST_GAP);
        let (x, width) = (percent(from + gap / 2.0), percent((to - from - gap).max(0.0)));
        let mut sum = 0.0;
        let rectangles = parts.iter().filter(|(_, value)| *value > 0.0).map(|&(colour, value)| {
            let bottom = self.y(sum);
            sum += value;
            // A rare long wait must not vanish beside the common short ones.
            let height = (bottom - self.y(sum)).max(if parts.len() == 1 { 1.5 } else { 0.0 });
            html! { rect.{ "c" (colour) } y=(pixels(bottom - height)) width="100%" height=(pixels(height)) {} }
        });
        self.body.push(html! {
            svg.bar x=(x) width=(width) { title { (title) } @for rectangle in rectangles { (rectangle) } }
        });
    }

    pub fn line(&mut self, colour: usize, points: impl IntoIterator<Item = (f64, f64)>, dashed: bool) {
        // A polyline takes no percentages, so it gets a box of its own that stretches.
        let place = |(position, value)| [position * 1000.0, self.y(value)].map(pixels).join(",");
        let points = points.into_iter().map(place).join(" ");
        self.body.push(html! {
            svg viewBox={ "0 0 1000 " (HEIGHT) } preserveAspectRatio="none" {
                polyline.{ "c" (colour) }.dashed[dashed] points=(points) {}
            }
        });
    }

    pub fn point(
        &mut self,
        colour: usize,
        (position, value): (f64, f64),
        interval: Option<(f64, f64)>,
        title: String,
    ) {
        self.body.push(html! {
            svg.point.{ "c" (colour) } x=(percent(position)) {
                title { (title) }
                @if let Some([low, high]) = interval.map(|(low, high)| [self.y(low), self.y(high)].map(pixels)) {
                    path.whisker d=(format!("M-5 {low}h10m-5 0V{high}m-5 0h10")) {}
                }
                circle cy=(pixels(self.y(value))) r="3.5" {}
            }
        });
    }

    /// Draws a ring around a point.
    pub fn ring(&mut self, (position, value): (f64, f64)) {
        self.body.push(html! { circle.ring cx=(percent(position)) cy=(pixels(self.y(value))) r="9" {} });
    }

    pub fn finish(self, description: &str) -> Markup {
        html! {
            div.chart {
                svg width="100%" height=(HEIGHT) role="img" aria-label=(description) { @for part in self.body { (part) } }
            }
        }
    }
}

fn axis(labels: Vec<(f64, String)>, y: f64) -> Markup {
    let step = labels.len().div_ceil(MOST_LABELS).max(1);
    html! {
        svg.across y=(pixels(y)) {
            @for (position, label) in labels.into_iter().step_by(step) { text x=(percent(position)) { (label) } }
        }
    }
}

/// Labels alone, for marks that are drawn above them.
pub fn ruler(labels: Vec<(f64, String)>) -> Markup {
    html! { div.chart.ruler { svg width="100%" height=(BOTTOM) { (axis(labels, BOTTOM - BASELINE)) } } }
}

/// At round times.
pub fn time_labels(span_ns: &Range<u64>) -> Vec<(f64, String)> {
    let (start, length) = (span_ns.start as f64, span_ns.end.saturating_sub(span_ns.start).max(1) as f64);
    let step = round_step(length / f64::from(TIME_LABELS));
    let marks = (0..=TIME_LABELS).map(|mark| ((start / step).ceil() + f64::from(mark)) * step);
    marks
        .filter(|ns| *ns <= start + length)
        .map(|ns| ((ns - start) / length, format!("{} s", ns / 1e9)))
        .collect()
}

pub fn legend(entries: impl IntoIterator<Item = (usize, String)>) -> Markup {
    html! { ul.legend { @for (colour, name) in entries { li { i.{ "c" (colour) } {} (name) } } } }
}
