//! Tables that sort by a click on a heading.

use super::chart::pixels;
use super::page::{badge, left_out};
use super::{links, stacks};
use crate::cell::{Cell, Look, Tone};
use lockscope_model::trials::Ratio;
use maud::{Markup, html};

/// The ends of an interval's scale are this many times less and more than the baseline.
const SCALE: f64 = 4.0;

/// With at most `limit` rows. Nothing, where there are none.
pub fn table(headings: &[&str], mut rows: impl Iterator<Item = Vec<Cell>>, limit: usize) -> Markup {
    let shown: Vec<Vec<Cell>> = rows.by_ref().take(limit).collect();
    let Some(first) = shown.first() else { return Markup::default() };
    let more = rows.count();
    html! {
        div.scroll {
            table {
                thead { tr {
                    @for (heading, cell) in headings.iter().zip(first) {
                        th.(if cell.value.is_some() { "figure" } else { "text" }) { button { (heading) } }
                    }
                } }
                tbody { @for row in &shown { tr { @for each in row { (cell(each)) } } } }
            }
        }
        (left_out(more, "row"))
    }
}

fn cell(Cell { text, aside, value, look }: &Cell) -> Markup {
    let bar = |percent: f64| html! { i style=(format!("width:{percent:.1}%")) {} };
    html! {
        td data-value=[value.map(|value| format!("{value:.6e}"))] {
            @match look {
                Look::Plain => (text),
                Look::Name => code { (text) },
                Look::Link(rank) => (links::to_rank(*rank, text)),
                Look::Stack(stack) => details { summary { code { (text) } } (stacks::frames(stack)) },
                Look::Stacks(parts) => details { summary { code { (text) } } (stacks::shares(parts)) },
                Look::Meter(share) => { (text) span.meter { (bar(share * 100.0)) } },
                Look::Shift(share, tone) => { (text) span.meter.split.(tone) { (bar(share * 50.0)) } },
                Look::Interval(change, tone) => { (text) (interval(*change, *tone)) },
                Look::Badge(tone) => (badge(*tone, text)),
            }
            @if let Some(aside) = aside { br; small { (aside) } }
        }
    }
}

/// On a logarithmic scale, with no change in the middle.
fn interval(Ratio { ratio, low, high }: Ratio, tone: Tone) -> Markup {
    let x = |ratio: f64| pixels(70.0 + 64.0 * ratio.log(SCALE).clamp(-1.0, 1.0));
    html! {
        svg.interval.(tone) width="140" height="22" {
            title { "From ¼ to 4 times" }
            path.grid d="M70 0v22M6 11h128" {}
            path d={ "M" (x(low)) " 11H" (x(high)) } {}
            circle cx=(x(ratio)) cy="11" r="3.5" {}
        }
    }
}
