//! A document of `tune` or `check` as the sections of a page.

use super::page::{self, Html, Tone, html};
use crate::trials::cell::{Cell, Look};
use crate::trials::document::{Block, Document};
use lockscope_model::trials::{Ratio, Verdict};

const ROWS: usize = 1000;
/// The ends of an interval's scale are this many times less and more than the baseline.
const SCALE: f64 = 4.0;

pub(super) fn tone(verdict: Option<Verdict>) -> Tone {
    match verdict {
        None => Tone::Plain,
        Some(Verdict::Pass) => Tone::Good,
        Some(Verdict::Inconclusive) => Tone::Doubtful,
        Some(Verdict::Regression) => Tone::Bad,
    }
}

pub(super) fn sections(document: &Document) -> Html {
    let section = |blocks: &[Block]| {
        let content = blocks.iter().map(block).collect();
        match &blocks[0] {
            Block::Heading(title) => page::section(title, "", content),
            Block::Section { title, hint } => page::section(title, hint, content),
            _ => content,
        }
    };
    let goes_on = |_: &Block, next: &Block| !matches!(next, Block::Heading(_) | Block::Section { .. });
    document.blocks.chunk_by(goes_on).map(section).collect()
}

fn block(block: &Block) -> Html {
    match block {
        Block::Title(_) | Block::Summary(_) | Block::Heading(_) | Block::Section { .. } => Html::default(),
        Block::Paragraph(text) => html!("<p>{}</p>", &**text),
        Block::List(items) => page::list(items.clone()),
        Block::Table(columns, rows) => {
            let headings: Vec<&String> = columns.iter().map(|(heading, _)| heading).collect();
            page::table(&headings, rows.iter().map(|row| row.iter().map(cell).collect()), ROWS)
        }
        Block::Verbatim(lines) => {
            html!("<pre>{}</pre>", lines.lines().map(|line| html!("{}\n", line)).collect::<Html>())
        }
    }
}

fn cell(Cell { text, aside, look }: &Cell) -> page::Cell {
    let aside = aside.as_deref().map(|aside| html!("<br><small>{}</small>", aside)).unwrap_or_default();
    match *look {
        Look::Plain => page::Cell::text(html!("{}{}", &**text, aside)),
        Look::Name => page::Cell::text(html!("<code>{}</code>{}", &**text, aside)),
        Look::Figure(value) => page::Cell::figure(value, html!("{}{}", &**text, aside)),
        Look::Change(change, verdict) => {
            let drawn = change.map(|change| interval(change, tone(verdict))).unwrap_or_default();
            page::Cell::figure(change.map(|change| change.ratio), html!("{}{}{}", &**text, drawn, aside))
        }
        Look::Mark(verdict) => page::Cell::text(page::badge(tone(verdict), text)),
    }
}

/// On a logarithmic scale, with no change in the middle.
fn interval(Ratio { ratio, low, high }: Ratio, tone: Tone) -> Html {
    let x = |ratio: f64| 70.0 + 64.0 * ratio.log(SCALE).clamp(-1.0, 1.0);
    html!(
        "<svg class=\"interval {}\" width=\"140\" height=\"22\"><title>From ¼ to 4 times</title>\
         <path class=\"grid\" d=\"M70 0v22M6 11h128\"/>\
         <path d=\"M{} 11H{}\"/><circle cx=\"{}\" cy=\"11\" r=\"3.5\"/></svg>",
        tone.class(),
        x(low),
        x(high),
        x(ratio),
    )
}
