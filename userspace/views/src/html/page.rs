//! The parts that every page is made of.

use crate::cell::Tone;
use crate::{flame, text};
use lockscope_model::Machine;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use std::io::{self, Write};
use std::time::{Duration, UNIX_EPOCH};

const STYLE: &str = include_str!("../../assets/page.css");
const SCRIPTS: [&str; 9] = [
    include_str!("../../assets/units.js"),
    include_str!("../../assets/sort.js"),
    include_str!("../../assets/filter.js"),
    include_str!("../../assets/chart.js"),
    include_str!("../../assets/timeline.js"),
    include_str!("../../assets/stalls.js"),
    flame::SCRIPT,
    include_str!("../../assets/search.js"),
    include_str!("../../assets/navigation.js"),
];
/// The page is one file, and may fetch nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

pub fn write(
    out: &mut dyn Write,
    title: &str,
    subject: &str,
    facts: &[String],
    body: &[Markup],
) -> io::Result<()> {
    let content = html! {
        header { p.brand { "lockscope" } h1 { (title) } p.subject { (subject) } (list("facts", facts)) }
        (joined(body))
    };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { (title) ": " (text::fit(subject, 80)) }
                style { (PreEscaped(STYLE)) (PreEscaped(flame::STYLE)) }
            }
            body {
                main { (text::safe_markup(content)) }
                script { @for script in SCRIPTS { (PreEscaped(script)) } }
            }
        }
    };
    writeln!(out, "{}", page.into_string())
}

pub fn joined(parts: impl IntoIterator<Item = impl maud::Render>) -> Markup {
    html! { @for part in parts { (part) } }
}

pub fn machine_facts(machine: &Machine) -> Vec<String> {
    vec![
        machine.hostname.clone(),
        format!("{} × {}", machine.cpus, machine.cpu_model),
        format!("Linux {}", machine.kernel),
    ]
}

pub fn date(unix_ns: u64) -> String {
    let date = humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_nanos(unix_ns)).to_string();
    date.replace('T', " ").replace('Z', " UTC")
}

/// Nothing, where there is no content.
pub fn section(title: &str, hint: &str, content: Markup) -> Markup {
    html! { @if !content.0.is_empty() { section { h2 { (title) } p.hint { (hint) } (content) } } }
}

/// A titled part of a section; nothing, where there is no content.
pub fn panel(title: &str, content: Markup) -> Markup {
    html! { @if !content.0.is_empty() { div.panel { h3 { (title) } (content) } } }
}

/// Panels side by side.
pub fn columns(panels: impl IntoIterator<Item = Markup>) -> Markup {
    let panels = joined(panels);
    html! { @if !panels.0.is_empty() { div.columns { (panels) } } }
}

/// Headline figures: a label, a value and a remark each.
pub fn cards<const N: usize>(cards: [(&str, String, &str); N]) -> Markup {
    html! {
        div.cards {
            @for (label, value, remark) in cards { div { span { (label) } b { (value) } small { (remark) } } }
        }
    }
}

/// The class `notes` gives each item a line, and `facts` lets short ones share lines.
pub fn list(class: &str, items: &[String]) -> Markup {
    let items = html! { @for item in items { @if !item.is_empty() { li { (item) } } } };
    html! { @if !items.0.is_empty() { ul.(class) { (items) } } }
}

pub fn badge(tone: Tone, label: &str) -> Markup {
    html! { span.badge.(tone) { (label) } }
}

/// A statement that stands out.
pub fn callout(tone: Tone, label: &str, sentences: &[String], more: Markup) -> Markup {
    callout_about(Markup::default(), tone, label, sentences, more)
}

/// The same, with its subject beside the label.
pub fn callout_about(subject: Markup, tone: Tone, label: &str, sentences: &[String], more: Markup) -> Markup {
    html! {
        div.callout.(tone) { (badge(tone, label)) (subject) @for sentence in sentences { p { (sentence) } } (more) }
    }
}

/// A box to type in, which `key` leads to from anywhere on the page.
pub fn field(id: &str, key: char, label: &str) -> Markup {
    html! {
        label.field {
            input id=(id) type="search" placeholder=(label) aria-label=(label) aria-keyshortcuts=(key) spellcheck="false";
            kbd aria-hidden="true" { (key) }
        }
    }
}

/// Content whose rows or locks the filter hides.
pub fn filtered(content: Markup) -> Markup {
    html! { @if !content.0.is_empty() { div.filtered { p.status role="status" {} (content) } } }
}

/// Says that a limit has cut a list: `And 3 more frames, which the JSON format has.`
pub fn left_out(count: usize, noun: &str) -> Markup {
    let plural = if count == 1 { "" } else { "s" };
    html! { @if count > 0 { p.hint { "And " (count) " more " (noun) (plural) ", which the JSON format has." } } }
}
