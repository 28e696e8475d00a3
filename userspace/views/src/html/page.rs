//! The parts that every page is made of. Text reaches a page only through [`Html`], which escapes it.

use crate::units::{self, UNKNOWN};
use crate::{flame, text};
use lockscope_model::Machine;
use std::fmt;
use std::io::{self, Write};
use std::time::{Duration, UNIX_EPOCH};

const STYLE: &str = include_str!("../../assets/page.css");
const SCRIPT: &str = include_str!("../../assets/page.js");
/// The page is one file, and may fetch nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

/// Markup that is safe to put in a page.
#[derive(Clone, Debug, Default)]
pub(super) struct Html(pub String);

impl fmt::Display for Html {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl From<&str> for Html {
    fn from(text: &str) -> Self {
        Self(text::markup(text))
    }
}

impl From<String> for Html {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<usize> for Html {
    fn from(number: usize) -> Self {
        Self(number.to_string())
    }
}

/// Coordinates.
impl From<f64> for Html {
    fn from(number: f64) -> Self {
        Self(format!("{:.1}", if number.is_finite() { number } else { 0.0 }))
    }
}

impl FromIterator<Html> for Html {
    fn from_iter<I: IntoIterator<Item = Html>>(parts: I) -> Self {
        Self(parts.into_iter().map(|part| part.0).collect())
    }
}

/// As `format!`, but every argument is escaped unless it is `Html` already.
macro_rules! html {
    ($template:literal $(, $argument:expr)* $(,)?) => {
        // `concat!` forbids `{name}`, which would capture a variable unescaped.
        $crate::html::page::Html(format!(concat!($template) $(, $crate::html::page::Html::from($argument))*))
    };
}
pub(super) use html;

pub(super) fn write(
    out: &mut dyn Write,
    title: &str,
    subject: &str,
    facts: &[String],
    body: &[Html],
) -> io::Result<()> {
    let head = html!(
        "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{}\">\n<title>{}: {}</title>",
        POLICY,
        title,
        text::fit(subject, 80),
    );
    writeln!(out, "{head}\n<style>\n{STYLE}{}</style>\n</head>\n<body>\n<main>", flame::STYLE)?;
    let header = html!(
        "<header><p class=\"brand\">lockscope</p><h1>{}</h1><p class=\"subject\">{}</p>{}</header>",
        title,
        subject,
        self::facts(facts.iter().cloned()),
    );
    [header]
        .iter()
        .chain(body)
        .filter(|part| !part.0.is_empty())
        .try_for_each(|part| writeln!(out, "{part}"))?;
    writeln!(out, "</main>\n<script>\n{SCRIPT}{}</script>\n</body>\n</html>", flame::SCRIPT)
}

pub(super) fn machine_facts(machine: &Machine) -> Vec<String> {
    vec![
        machine.hostname.clone(),
        format!("{} × {}", machine.cpus, machine.cpu_model),
        format!("Linux {}", machine.kernel),
    ]
}

pub(super) fn date(unix_ns: u64) -> String {
    let date = humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_nanos(unix_ns)).to_string();
    date.replace('T', " ").replace('Z', " UTC")
}

/// Nothing, where there is no content.
pub(super) fn section(title: &str, explanation: &str, content: Html) -> Html {
    if content.0.is_empty() {
        return content;
    }
    html!("<section><h2>{}</h2><p class=\"hint\">{}</p>\n{}</section>", title, explanation, content)
}

/// A titled part of a section; nothing, where there is no content.
pub(super) fn panel(title: &str, content: Html) -> Html {
    if content.0.is_empty() {
        content
    } else {
        html!("<div class=\"panel\"><h3>{}</h3>{}</div>\n", title, content)
    }
}

/// Panels side by side.
pub(super) fn columns(panels: impl IntoIterator<Item = Html>) -> Html {
    wrapped("columns", panels)
}

fn wrapped(class: &str, parts: impl IntoIterator<Item = Html>) -> Html {
    let parts: Html = parts.into_iter().collect();
    if parts.0.is_empty() { parts } else { html!("<div class=\"{}\">{}</div>", class, parts) }
}

/// Headline figures: a label, a value and a remark each.
pub(super) fn cards(cards: impl IntoIterator<Item = (&'static str, String, String)>) -> Html {
    let card = |(label, value, remark)| {
        html!("<div><span>{}</span><b>{}</b><small>{}</small></div>", label, value, remark)
    };
    wrapped("cards", cards.into_iter().map(card))
}

pub(super) fn list(items: impl IntoIterator<Item = String>) -> Html {
    listed("notes", items)
}

/// Short items that share lines.
pub(super) fn facts(items: impl IntoIterator<Item = String>) -> Html {
    listed("facts", items)
}

fn listed(class: &str, items: impl IntoIterator<Item = String>) -> Html {
    let items = items.into_iter().filter(|item| !item.is_empty());
    let items: Html = items.map(|item| html!("<li>{}</li>", item)).collect();
    if items.0.is_empty() { items } else { html!("<ul class=\"{}\">{}</ul>", class, items) }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tone {
    Plain,
    Good,
    Doubtful,
    Bad,
}

impl Tone {
    pub fn class(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Good => "good",
            Self::Doubtful => "doubtful",
            Self::Bad => "bad",
        }
    }
}

pub(super) fn badge(tone: Tone, label: &str) -> Html {
    html!("<span class=\"badge {}\">{}</span>", tone.class(), label)
}

/// A statement that stands out.
pub(super) fn callout(
    tone: Tone,
    label: &str,
    sentences: impl IntoIterator<Item = String>,
    more: Html,
) -> Html {
    let sentences: Html = sentences.into_iter().map(|sentence| html!("<p>{}</p>", sentence)).collect();
    html!("<div class=\"callout {}\">{}{}{}</div>\n", tone.class(), badge(tone, label), sentences, more)
}

pub(super) struct Cell {
    content: Html,
    /// What a column of figures sorts by. Null in a column of text.
    value: Option<f64>,
}

impl Cell {
    pub fn text(content: impl Into<Html>) -> Self {
        Self { content: content.into(), value: None }
    }

    pub fn name(name: &str) -> Self {
        Self::text(html!("<code>{}</code>", name))
    }

    /// A figure that was not measured sorts last.
    pub fn figure(value: Option<f64>, shown: impl Into<Html>) -> Self {
        Self { content: shown.into(), value: Some(value.unwrap_or(f64::NAN)) }
    }

    pub fn number(value: Option<f64>, format: fn(f64) -> String, sampled: bool) -> Self {
        Self::figure(value, units::marked(units::or_unknown(value, format), sampled))
    }

    pub fn time(ns: Option<u64>, sampled: bool) -> Self {
        Self::number(ns.map(|ns| ns as f64), units::fractional_duration, sampled)
    }

    pub fn count(count: Option<u64>, sampled: bool) -> Self {
        Self::number(count.map(|count| count as f64), units::quantity, sampled)
    }

    /// A share of 1, with a bar.
    pub fn share(share: Option<f64>) -> Self {
        let bar = |share: f64| {
            html!(
                "{}<span class=\"meter\"><i style=\"width:{}%\"></i></span>",
                units::share(share),
                share.min(1.0) * 100.0
            )
        };
        Self::figure(share, share.map_or_else(|| UNKNOWN.into(), bar))
    }
}

/// A table that sorts by a click on a heading, with at most `limit` rows. Nothing, where there are none.
pub(super) fn table<S: AsRef<str>>(
    headings: &[S],
    mut rows: impl Iterator<Item = Vec<Cell>>,
    limit: usize,
) -> Html {
    let shown: Vec<Vec<Cell>> = rows.by_ref().take(limit).collect();
    let Some(first) = shown.first() else { return Html::default() };
    let heading = |(heading, cell): (&S, &Cell)| {
        html!(
            "<th class=\"{}\"><button>{}</button></th>",
            if cell.value.is_some() { "figure" } else { "text" },
            heading.as_ref()
        )
    };
    let headings: Html = headings.iter().zip(first).map(heading).collect();
    let cell = |Cell { content, value }| match value {
        Some(value) => html!("<td data-value=\"{}\">{}</td>", format!("{value:.6e}"), content),
        None => html!("<td>{}</td>", content),
    };
    let body: Html = shown
        .into_iter()
        .map(|row| html!("<tr>{}</tr>\n", row.into_iter().map(cell).collect::<Html>()))
        .collect();
    let more = match rows.count() {
        0 => Html::default(),
        more => html!("<p class=\"hint\">And {} more, which the JSON format has.</p>", more),
    };
    html!(
        "<div class=\"scroll\"><table><thead><tr>{}</tr></thead>\n<tbody>\n{}</tbody></table></div>{}",
        headings,
        body,
        more
    )
}
