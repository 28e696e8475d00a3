//! The cells of tables: their text, and what a page adds to it.

use crate::{text, units};
use lockscope_model::Stack;
use lockscope_model::generics::shortened;
use lockscope_model::report::Durations;
use lockscope_model::trials::{Estimate, Ratio, Verdict};
use std::fmt;

/// A name made from a C++ or Rust function can be hundreds of columns long.
pub const NAME_COLUMNS: usize = 48;

pub type Format = fn(f64) -> String;

#[derive(Clone, Debug, Default)]
pub struct Cell {
    pub text: String,
    /// In brackets after the text, or on a page beneath it.
    pub aside: Option<String>,
    /// What a figure sorts by. One that was not measured is NaN, and sorts last.
    pub value: Option<f64>,
    pub look: Look,
}

#[derive(Clone, Debug, Default)]
pub enum Look {
    #[default]
    Plain,
    Name,
    /// To the details of the lock of this rank.
    Link(usize),
    /// Opens to the frames.
    Stack(Stack),
    /// Opens to the stacks that make up the row.
    Stacks(Vec<StackPart>),
    /// A bar for a share of 1.
    Meter(f64),
    /// The same from the middle, to the side that the tone gives.
    Shift(f64, Tone),
    Interval(Ratio, Tone),
    Badge(Tone),
}

/// One stack's part in a function's time.
#[derive(Clone, Debug)]
pub struct StackPart {
    pub stack: Stack,
    pub ns: u64,
    pub sampled: bool,
    /// What the time is of, such as `waiting`.
    pub what: &'static str,
}

/// Reads as its class in the page's style.
#[derive(Clone, Copy, Debug, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Tone {
    Plain,
    Good,
    Doubtful,
    Bad,
}

impl From<Verdict> for Tone {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Pass => Self::Good,
            Verdict::Inconclusive => Self::Doubtful,
            Verdict::NotBetter | Verdict::Regression => Self::Bad,
        }
    }
}

impl<S: Into<String>> From<S> for Cell {
    fn from(text: S) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

impl Cell {
    pub fn name(name: &str) -> Self {
        Self { look: Look::Name, ..name.into() }
    }

    pub fn badge(label: &str, tone: impl Into<Tone>) -> Self {
        Self { look: Look::Badge(tone.into()), ..label.into() }
    }

    pub fn number(value: impl Into<Option<f64>>, format: Format) -> Self {
        let value = value.into();
        Self { value: value.or(Some(f64::NAN)), ..units::or_unknown(value, format).into() }
    }

    pub fn time(ns: impl Into<Option<u64>>) -> Self {
        Self::number(ns.into().map(|ns| ns as f64), units::fractional_duration)
    }

    /// CPU time, which is always from samples.
    pub fn cpu(ns: Option<u64>) -> Self {
        Self::time(ns).sampled(ns > Some(0))
    }

    pub fn count(count: impl Into<Option<u64>>) -> Self {
        Self::number(count.into().map(|count| count as f64), units::quantity)
    }

    pub fn share(part: u64, whole: u64) -> Self {
        let share = units::ratio(part, whole);
        let look = share.map_or(Look::Plain, |share| Look::Meter(share.min(1.0)));
        Self { look, ..Self::number(share, units::share) }
    }

    pub fn sampled(self, sampled: bool) -> Self {
        Self { text: units::marked(self.text, sampled), ..self }
    }

    /// Total, count, mean, p99 and maximum.
    pub fn figures(times: &Durations) -> impl Iterator<Item = Self> {
        let [total, mean, p99] = [Some(times.total_ns), times.mean_ns, times.p99_ns].map(Self::time);
        let estimates = [total, Self::count(times.count), mean, p99].map(|cell| cell.sampled(times.sampled));
        estimates.into_iter().chain([Self::time(times.max_ns)])
    }

    /// `5.10M (4.98M to 5.21M)`.
    pub fn estimate(estimate: Option<Estimate>, format: Format) -> Self {
        let range = |it: Estimate| Some(format!("{} to {}", format(it.low?), format(it.high?)));
        Self { aside: estimate.and_then(range), ..Self::number(estimate.map(|it| it.median), format) }
    }

    /// `+12.0% (+8.1% to +15.9%)`, or `12.0x (9.00x to 16.0x)` for a large rise.
    pub fn change(change: Option<Ratio>, tone: Tone) -> Self {
        let Some(change @ Ratio { ratio, low, high }) = change else {
            return Self::number(None, units::change);
        };
        let one = |value: f64| match value {
            1e6.. => "unbounded".to_owned(),
            _ if ratio >= 3.0 || value >= 11.0 => format!("{}x", units::quantity(value)),
            _ => units::change(value - 1.0),
        };
        let aside = Some(format!("{} to {}", one(low), one(high)));
        Self { text: one(ratio), aside, value: Some(ratio), look: Look::Interval(change, tone) }
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.look {
            Look::Name => f.write_str(&text::fit(&shortened(&self.text), NAME_COLUMNS))?,
            _ => f.write_str(&self.text)?,
        }
        self.aside.iter().try_for_each(|aside| write!(f, " ({aside})"))
    }
}
