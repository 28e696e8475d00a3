//! Waiting over time, with the figures that the script needs to rank the locks of any stretch.

use super::chart::{self, COLOURS, Chart};
use super::links::{self, Links};
use super::stalls;
use crate::units::{duration, quantity};
use crate::{Profile, chain, text};
use itertools::Itertools;
use lockscope_model::timeline::Slice;
use lockscope_model::{LockId, Stall};
use maud::{Markup, html};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

pub const HINT: &str = "The mean number of threads that waited. Click or drag to see the locks of a stretch. \
                        The arrow keys move, Shift extends, Enter zooms and Escape goes back.";

#[derive(Serialize)]
struct Figures {
    locks: Vec<NamedLock>,
    bars: Vec<Bar>,
}

#[derive(Serialize)]
struct NamedLock {
    label: String,
    anchor: Option<String>,
    colour: usize,
    sampled: bool,
}

/// Times are nanoseconds.
#[derive(Serialize)]
struct Bar {
    from: u64,
    to: u64,
    observed: u64,
    /// An index into [`Figures::locks`], and that lock's waiting.
    waits: Vec<(usize, u64)>,
    /// The waiting for locks that the slice or the report has no row for.
    other: u64,
}

impl Figures {
    fn new(profile: &Profile, slices: &[Slice], links: &Links) -> Self {
        let report = &profile.report;
        let waits = |slice: &Slice| [&slice.contended.locks[..], &slice.idle.locks].concat();
        let seen: FxHashSet<LockId> = slices.iter().flat_map(waits).map(|(id, _)| id).collect();
        let idle: FxHashSet<LockId> = report.unranked().map(|lock| lock.id).collect();
        let named = report.waited_for().filter(|lock| seen.contains(&lock.id)).collect_vec();
        let indices: FxHashMap<LockId, usize> = named.iter().map(|lock| lock.id).zip(0..).collect();
        let bar = |slice: &Slice| {
            let (from, to, observed) = (slice.start_ns, slice.end_ns, slice.observed_ns);
            let mut bar = Bar { from, to, observed, waits: Vec::new(), other: slice.contended.other_ns };
            for (id, ns) in waits(slice).into_iter().filter(|(id, ns)| *ns > 0 && !idle.contains(id)) {
                match indices.get(&id) {
                    Some(&index) => bar.waits.push((index, ns)),
                    None => bar.other = bar.other.saturating_add(ns),
                }
            }
            bar
        };
        let locks = named.iter().enumerate().map(|(index, lock)| NamedLock {
            label: text::safe(&lock.label).into_owned(),
            anchor: links.rank(lock.id).map(links::anchor),
            colour: index.min(COLOURS),
            sampled: lock.wait.sampled,
        });
        Self { locks: locks.collect(), bars: slices.iter().map(bar).collect() }
    }
}

impl Bar {
    /// The mean number of waiting threads, for each colour.
    fn threads(&self) -> [f64; COLOURS + 1] {
        let mut threads = [0.0; COLOURS + 1];
        for (index, ns) in self.waits.iter().copied().chain([(COLOURS, self.other)]) {
            threads[index.min(COLOURS)] += ns as f64 / self.observed.max(1) as f64;
        }
        threads
    }
}

pub fn panel(profile: &Profile, links: &Links) -> Option<Markup> {
    let slices = profile.timeline.as_ref()?.slices();
    let [first, .., last] = slices else { return None };
    let figures = Figures::new(profile, slices, links);
    figures.locks.first()?;
    let height = |bar: &Bar| bar.threads().iter().sum::<f64>();
    let mut chart = Chart::new(figures.bars.iter().map(height), quantity);
    let (start, span) = (first.start_ns as f64, last.end_ns.saturating_sub(first.start_ns).max(1) as f64);
    for bar in &figures.bars {
        let title =
            format!("{} to {}: {} threads", duration(bar.from), duration(bar.to), quantity(height(bar)));
        let parts = bar.threads().into_iter().enumerate().collect_vec();
        chart.bar([bar.from, bar.to].map(|ns| (ns as f64 - start) / span), &parts, title);
    }
    chart.label(chart::time_labels(&(first.start_ns..last.end_ns)));
    let names = figures.locks.iter().take(COLOURS).map(|lock| (lock.colour, text::fit(&lock.label, 48)));
    let has_others = figures.bars.iter().any(|bar| bar.threads()[COLOURS] > 0.0);
    let legend = chart::legend(names.chain(has_others.then(|| (COLOURS, "other locks".to_owned()))));
    Some(html! {
        div.panel.timeline data-figures=(serde_json::to_string(&figures).ok()?) {
            (chart.finish("Waiting threads over time"))
            (stall_marks(&profile.report.stalls, |ns| ((ns as f64 - start) / span).clamp(0.0, 1.0)))
            (legend)
            div.controls { button.zoom disabled { "Zoom to the selection" } button.reset disabled { "Show all" } }
            div.stretch aria-live="polite" {}
        }
    })
}

fn stall_marks(stalls: &[Stall], position: impl Fn(u64) -> f64) -> Markup {
    html! {
        @if !stalls.is_empty() {
            div.marks {
                small { "stalls" }
                div {
                    @for (index, stall) in stalls.iter().enumerate() {
                        @let [from, to] = [stall.from_ns, stall.to_ns].map(&position);
                        a href={ "#" (stalls::anchor(index)) } title=(chain::headline(stall))
                            data-from=(stall.from_ns) data-to=(stall.to_ns)
                            style={ "left:" (chart::percent(from)) ";width:" (chart::percent(to - from)) } {}
                    }
                }
            }
        }
    }
}
