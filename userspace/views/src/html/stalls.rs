//! Each stall, folded to one line. It opens to its chain of holders and a picture of its stretch of time.

use super::chart::{self, percent};
use super::links::Links;
use super::page::{self, badge};
use super::stacks;
use crate::cell::Tone;
use crate::lanes::{Picture, Track};
use crate::units::duration;
use crate::{Profile, chain};
use lockscope_model::report::Report;
use lockscope_model::{Link, Stall};
use maud::{Markup, html};

/// The others are folded away together, as some programs stall all the time.
const STALLS_IN_VIEW: usize = 5;

pub fn anchor(index: usize) -> String {
    format!("stall-{index}")
}

/// Nothing, for a recording that keeps no long waits.
pub fn section(profile: &Profile, links: &Links) -> Markup {
    let report = &profile.report;
    let mut stalls =
        report.stalls.iter().enumerate().map(|(index, stall)| details(stall, index, profile, links));
    let hint = match stalls.len() {
        0 => "Long waits with one cause.",
        _ => "Long waits with one cause, the longest first. Open one to zoom to it; Escape goes back.",
    };
    let content = html! {
        @for stall in stalls.by_ref().take(STALLS_IN_VIEW) { (stall) }
        @if stalls.len() > 0 { details.more { summary { (stalls.len()) " more" } @for stall in stalls { (stall) } } }
        @if let Some(extent) = chain::extent(report) { p.hint { (extent) } }
    };
    page::section("Stalls", hint, content)
}

/// A link to the stall that a text tells of.
pub fn link_from(text: &str, report: &Report) -> Markup {
    let is_told = |stall: &Stall| text.to_lowercase().contains(&stall.when().to_lowercase());
    html! {
        @if let Some(index) = report.stalls.iter().position(is_told) {
            p { a href={ "#" (anchor(index)) } { "Zoom to this stall" } }
        }
    }
}

fn details(stall: &Stall, index: usize, profile: &Profile, links: &Links) -> Markup {
    let steps = stall.steps();
    let root = match chain::root(stall) {
        Some(root) => badge(Tone::Bad, &format!("root: {root}")),
        None => badge(Tone::Plain, "root not known"),
    };
    html! {
        details.stall id=(anchor(index)) data-from=(stall.from_ns) data-to=(stall.to_ns) {
            summary { b { (chain::headline(stall)) } " " code { (chain::locks(stall)) } " " (root) }
            ol.chain { @for (link, sentence) in stall.chain.iter().zip(&steps) { li { (step(link, sentence, links)) } } }
            @for conduct in steps.iter().skip(stall.chain.len()) { p.conduct { (conduct) } }
            (picture(&Picture::of(stall, profile)))
            div.controls { button { "Back" } }
        }
    }
}

fn step(link: &Link, sentence: &str, links: &Links) -> Markup {
    html! {
        @match sentence.split_once(&format!(" for {}", link.lock)) {
            Some((before, after)) => p { (before) " for " (links.to(Some(link.lock_id))) (after) },
            None => p { (sentence) },
        }
        @for (what, stack) in chain::stacks(link) { details { summary { small { (what) } } (stacks::frames(stack)) } }
    }
}

fn picture(picture: &Picture) -> Markup {
    html! {
        div.lanes {
            @for lane in &picture.lanes {
                div.lane.culprit[lane.is_root] {
                    b { (lane.thread) }
                    @for each in &lane.tracks { small { (each.verb()) " " code { (each.lock) } } (track(each, picture)) }
                }
            }
            div.lane { (chart::ruler(chart::time_labels(&picture.span))) }
        }
        p.hint { (picture.limits()) }
    }
}

fn track(track: &Track, picture: &Picture) -> Markup {
    html! {
        div.track.(track.deed) {
            @for span in &track.spans {
                @let [from, to] = [span.start, span.end].map(|ns| picture.position(ns));
                @let length = duration(span.end.saturating_sub(span.start));
                @let title = format!("{length} from {:.3} s", span.start as f64 / 1e9);
                span style={ "left:" (percent(from)) ";width:" (percent(to - from)) } title=(title) { (length) }
            }
        }
    }
}
