//! The cells of a document's tables: their text, and what a page adds to it.

use crate::{text, units};
use lockscope_model::trials::{Estimate, Ratio, Verdict, WALL_TIME};

/// A name made from a C++ or Rust function can be hundreds of columns long.
pub const NAME_COLUMNS: usize = 48;

pub type Format = fn(f64) -> String;

#[derive(Clone, Debug, Default)]
pub struct Cell {
    pub text: String,
    /// In brackets after the text, or on a page beneath it.
    pub aside: Option<String>,
    pub look: Look,
}

/// A verdict gives its colour.
#[derive(Clone, Copy, Debug, Default)]
pub enum Look {
    #[default]
    Plain,
    Name,
    /// With the value that it sorts by.
    Figure(Option<f64>),
    Change(Option<Ratio>, Option<Verdict>),
    Mark(Option<Verdict>),
}

impl<S: Into<String>> From<S> for Cell {
    fn from(text: S) -> Self {
        Self::new(text, Look::Plain)
    }
}

impl Cell {
    pub fn new(text: impl Into<String>, look: Look) -> Self {
        Self { text: text.into(), aside: None, look }
    }

    pub fn name(name: &str) -> Self {
        Self::new(name, Look::Name)
    }

    pub fn number(value: impl Into<Option<f64>>, format: Format) -> Self {
        let value = value.into();
        Self::new(units::or_unknown(value, format), Look::Figure(value))
    }

    /// `5.10M (4.98M to 5.21M)`.
    pub fn estimate(estimate: Option<Estimate>, format: Format) -> Self {
        let range = |it: Estimate| Some(format!("{} to {}", format(it.low?), format(it.high?)));
        Self { aside: estimate.and_then(range), ..Self::number(estimate.map(|it| it.median), format) }
    }

    /// `+12.0% (+8.1% to +15.9%)`, or `12.0x (9.00x to 16.0x)` for a large rise.
    pub fn change(change: Option<Ratio>, verdict: Option<Verdict>) -> Self {
        let look = Look::Change(change, verdict);
        let Some(Ratio { ratio, low, high }) = change else { return Self::new(units::UNKNOWN, look) };
        let one = |value: f64| match value {
            1e6.. => "unbounded".to_owned(),
            _ if ratio >= 3.0 || value >= 11.0 => format!("{}x", units::quantity(value)),
            _ => units::change(value - 1.0),
        };
        Self { text: one(ratio), aside: Some(format!("{} to {}", one(low), one(high))), look }
    }

    pub fn verdict(verdict: Verdict) -> Self {
        Self::new(verdict.as_str(), Look::Mark(Some(verdict)))
    }

    pub fn to_text(&self) -> String {
        let is_name = matches!(self.look, Look::Name);
        let text = if is_name { text::fit(&self.text, NAME_COLUMNS) } else { self.text.clone() };
        text + &self.aside.as_ref().map(|aside| format!(" ({aside})")).unwrap_or_default()
    }
}

/// A figure of unknown unit has four significant digits where it is small.
pub fn format_of(figure: &str) -> Format {
    if figure == WALL_TIME {
        return |seconds| units::fractional_duration(seconds * 1e9);
    }
    |value| match value {
        1000.0.. => units::quantity(value),
        _ if (value - value.round()).abs() <= value * 5e-5 => format!("{value:.0}"),
        _ => format!("{value:.*}", (3.0 - value.log10().floor()) as usize),
    }
}
