//! Bar and line charts, as inline SVG that takes its colours from the page.

use super::page::{Html, html};

/// The page has this many series colours, and a grey one after them.
pub(super) const COLOURS: usize = 6;
pub(super) const WIDE: f64 = 1100.0;
pub(super) const HALF: f64 = 540.0;
const HEIGHT: f64 = 220.0;
const LEFT: f64 = 62.0;
const RIGHT: f64 = 26.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = 26.0;
const PIXELS_PER_LABEL: f64 = 64.0;

/// Across, positions run from 0 to 1. Upwards, values start at 0.
pub(super) struct Chart {
    width: f64,
    top_value: f64,
    body: Vec<Html>,
}

/// The least of 1, 2 or 5 times a power of ten that is no less than `least`.
pub(super) fn round_step(least: f64) -> f64 {
    let power = 10f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0]
        .into_iter()
        .map(|factor| factor * power)
        .find(|&step| step >= least)
        .unwrap_or(10.0 * power)
}

impl Chart {
    pub fn new(width: f64, values: impl IntoIterator<Item = f64>, format: fn(f64) -> String) -> Self {
        let largest = values.into_iter().filter(|value| value.is_finite()).fold(0.0, f64::max);
        let step = if largest > 0.0 { round_step(largest / 5.0) } else { 1.0 };
        let lines = (largest / step).ceil().clamp(1.0, 5.0);
        let mut chart = Self { width, top_value: step * lines, body: Vec::new() };
        for value in (0..=lines as usize).map(|line| line as f64 * step) {
            let y = chart.y(value);
            chart.body.push(html!("<path class=\"grid\" d=\"M{} {}H{}\"/>", LEFT, y, width - RIGHT));
            chart.body.push(html!(
                "<text class=\"up\" x=\"{}\" y=\"{}\">{}</text>",
                LEFT - 8.0,
                y + 4.0,
                format(value)
            ));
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
            self.body.push(html!("<text x=\"{}\" y=\"{}\">{}</text>", self.x(position), HEIGHT - 7.0, label));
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
            html!(
                "<rect class=\"c{}\" x=\"{}\" y=\"{}\" width=\"{}\" height=\"{}\"/>",
                colour,
                x,
                bottom - height,
                width,
                height
            )
        });
        let rectangles: Html = rectangles.collect();
        self.body.push(html!("<g><title>{}</title>{}</g>\n", title, rectangles));
    }

    pub fn line(&mut self, colour: usize, points: impl IntoIterator<Item = (f64, f64)>, dashed: bool) {
        let points: Html = points
            .into_iter()
            .map(|(position, value)| html!("{},{} ", self.x(position), self.y(value)))
            .collect();
        self.body.push(html!(
            "<polyline class=\"c{} {}\" points=\"{}\"/>\n",
            colour,
            if dashed { "dashed" } else { "" },
            points
        ));
    }

    pub fn point(
        &mut self,
        colour: usize,
        (position, value): (f64, f64),
        interval: Option<(f64, f64)>,
        title: String,
    ) {
        let x = self.x(position);
        let whisker = |(low, high)| {
            html!(
                "<path class=\"whisker\" d=\"M{} {}h10m-5 0V{}m-5 0h10\"/>",
                x - 5.0,
                self.y(low),
                self.y(high)
            )
        };
        self.body.push(html!(
            "<g class=\"c{}\"><title>{}</title>{}<circle cx=\"{}\" cy=\"{}\" r=\"3.5\"/></g>\n",
            colour,
            title,
            interval.map(whisker).unwrap_or_default(),
            x,
            self.y(value),
        ));
    }

    /// Draws a ring around a point.
    pub fn ring(&mut self, (position, value): (f64, f64)) {
        self.body.push(html!(
            "<circle class=\"ring\" cx=\"{}\" cy=\"{}\" r=\"9\"/>",
            self.x(position),
            self.y(value)
        ));
    }

    pub fn finish(self, description: &str) -> Html {
        let body: Html = self.body.into_iter().collect();
        html!(
            "<svg class=\"chart\" viewBox=\"0 0 {} {}\" role=\"img\" aria-label=\"{}\">{}</svg>",
            self.width,
            HEIGHT,
            description,
            body
        )
    }
}

pub(super) fn legend(entries: impl IntoIterator<Item = (usize, String)>) -> Html {
    let entry = |(colour, name)| html!("<li><i class=\"c{}\"></i>{}</li>", colour, name);
    html!("<ul class=\"legend\">{}</ul>", entries.into_iter().map(entry).collect::<Html>())
}
