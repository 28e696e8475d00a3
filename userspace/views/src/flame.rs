//! Flame graphs of waiting, as folded stacks and as SVG. The root of every stack is its lock.

use crate::units::{duration, marked, ratio, share};
use crate::{notes, text};
use itertools::Itertools;
use lockscope_model::generics::shortened;
use lockscope_model::report::{Lock, Report, WeightedStack};
use lockscope_model::subject;
use lockscope_model::sums::{add, total};
use lockscope_model::{Frame, Stack};
use maud::{Markup, PreEscaped, html};
use std::collections::BTreeMap;
use std::io::{self, Write};

pub(crate) const STYLE: &str = include_str!("../assets/flame.css");
pub(crate) const SCRIPT: &str = include_str!("../assets/flame.js");
/// Waiting that could not be charged to a holder, which keeps both graphs the same width.
pub const NO_HOLDER: &str = "[holder not seen]";
const ROW_PIXELS: usize = 19;
/// Narrower frames are under a pixel wide, and leaving them out bounds the file.
const SMALLEST_SHARE: f64 = 0.0005;
/// Narrower frames have no room for a name. The script, which knows the graph's width, decides anew.
const LABELLED_PERCENT: f64 = 2.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum By {
    #[default]
    Waiter,
    Holder,
}

impl By {
    pub fn name(self) -> &'static str {
        if self == Self::Waiter { "waiter" } else { "holder" }
    }
}

/// Reads as its class in the style.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Shade {
    Root { sampled: bool },
    User,
    Kernel,
    Missing,
}

type Path<'a> = Vec<(&'a str, Shade)>;

/// Each distinct path from a lock to a caller, with its nanoseconds, in order of name.
fn paths(report: &Report, by: By) -> BTreeMap<Path<'_>, u64> {
    let mut paths: BTreeMap<Path, u64> = BTreeMap::new();
    for lock in &report.locks {
        let root = (&*lock.name, Shade::Root { sampled: lock.wait.sampled });
        let mut unassigned_ns = lock.wait.total_ns;
        for weighted in stacks(lock, by).into_iter().filter(|weighted| weighted.ns > 0) {
            let frames = without_wrappers(&weighted.stack).iter().rev();
            let frames = frames
                .map(|frame| (&*frame.function, if frame.kernel { Shade::Kernel } else { Shade::User }));
            let mut path: Path = [root].into_iter().chain(frames).collect();
            if path.len() == 1 {
                path.push((Stack::UNKNOWN_CALLER, Shade::Missing));
            }
            add(paths.entry(path).or_default(), weighted.ns);
            unassigned_ns = unassigned_ns.saturating_sub(weighted.ns);
        }
        if unassigned_ns > 0 {
            add(paths.entry(vec![root, (NO_HOLDER, Shade::Missing)]).or_default(), unassigned_ns);
        }
    }
    paths
}

/// The caller with what is inlined into it, and everything outside.
fn without_wrappers(stack: &Stack) -> &[Frame] {
    let inside = &stack.frames()[..stack.caller_index().unwrap_or(0)];
    &stack.frames()[inside.iter().rposition(|frame| !frame.inlined).map_or(0, |wrapper| wrapper + 1)..]
}

fn stacks(lock: &Lock, by: By) -> Vec<&WeightedStack> {
    match by {
        By::Waiter => lock.callers.iter().flat_map(|caller| &caller.stacks).collect(),
        By::Holder => lock.holders.iter().flat_map(|holder| &holder.stacks).collect(),
    }
}

/// `lock;outermost;…;caller nanoseconds`.
pub fn write_folded(report: &Report, by: By, out: &mut dyn Write) -> io::Result<()> {
    for (path, ns) in paths(report, by) {
        writeln!(out, "{} {ns}", path.iter().map(|(name, _)| text::safe(name).replace(';', ":")).join(";"))?;
    }
    Ok(())
}

struct Block<'a> {
    name: &'a str,
    shade: Shade,
    depth: usize,
    start_ns: u64,
    ns: u64,
    sampled: bool,
}

/// Sorted paths share their prefixes with their neighbours, so one pass lays them out.
fn blocks<'a>(paths: &BTreeMap<Path<'a>, u64>) -> Vec<Block<'a>> {
    let (mut blocks, mut open): (Vec<Block>, Vec<usize>) = Default::default();
    let mut start_ns = 0u64;
    for (path, &ns) in paths {
        let shared =
            open.iter().zip(path).take_while(|&(&at, step)| (blocks[at].name, blocks[at].shade) == *step);
        open.truncate(shared.count());
        let sampled = path[0].1 == Shade::Root { sampled: true };
        for (depth, &(name, shade)) in path.iter().enumerate().skip(open.len()) {
            open.push(blocks.len());
            blocks.push(Block { name, shade, depth, start_ns, ns: 0, sampled });
        }
        open.iter().for_each(|&at| add(&mut blocks[at].ns, ns));
        add(&mut start_ns, ns);
    }
    blocks
}

/// An `<svg>` element that fills its parent's width, and its height in pixels.
pub(crate) fn graph(report: &Report, by: By) -> (Markup, usize) {
    let paths = paths(report, by);
    let all_ns = total(paths.values().copied());
    let part = |ns| ratio(ns, all_ns).unwrap_or(0.0);
    let sampled = report.is_sampled();
    let root = Block { name: "all locks", shade: Shade::Missing, depth: 0, start_ns: 0, ns: all_ns, sampled };
    let visible = blocks(&paths).into_iter().filter(|block| part(block.ns) >= SMALLEST_SHARE);
    let blocks = [root]
        .into_iter()
        .chain(visible.map(|block| Block { depth: block.depth + 1, ..block }))
        .collect_vec();
    let height = blocks.iter().map(|block| (block.depth + 1) * ROW_PIXELS).max().unwrap_or(0);
    let draw = |Block { name, shade, depth, start_ns, ns, sampled }| {
        let [x, width] = [start_ns, ns].map(|ns| format!("{:.4}%", part(ns) * 100.0));
        let tint = name.bytes().fold(0u8, u8::wrapping_add) % 3;
        let narrow = part(ns) * 100.0 < LABELLED_PERCENT;
        html! {
            svg.(shade).{ "t" (tint) }.narrow[narrow] x=(x) y=(depth * ROW_PIXELS) width=(width) height=(ROW_PIXELS) {
                title { (name) " (" (marked(duration(ns), sampled)) ", " (share(part(ns))) ")" }
                rect width="100%" height="100%" rx="3" {}
                text x="4" y="13.5" { (shortened(name)) }
            }
        }
    };
    let graph = html! {
        svg.flame width="100%" height=(height) tabindex="0" role="application" aria-label={ "Flame graph by " (by.name()) } {
            @for block in blocks { (draw(block)) }
        }
    };
    (graph, height)
}

/// How to read and work a graph, and what it leaves out.
pub(crate) fn hint() -> String {
    format!(
        "Width is waiting. A click or Enter zooms to a frame, the arrow keys move, and Escape or the top frame goes back. \
         Frames under {}% are left out.",
        SMALLEST_SHARE * 100.0
    )
}

/// A file that stands alone.
pub fn write_svg(report: &Report, by: By, out: &mut dyn Write) -> io::Result<()> {
    let (graph, graph_height) = graph(report, by);
    let target = subject::named(report).unwrap_or_else(|| report.target.clone());
    let title = format!("Waiting for locks, by {}: {}", by.name(), text::safe(&target));
    let notes: Vec<String> =
        [hint()].iter().chain(&notes::trust(report)).flat_map(|note| text::wrap(note, 150)).collect();
    let note_y = |row: usize| 64 + graph_height + (row + 1) * ROW_PIXELS;
    let sheet = html! {
        svg.sheet xmlns="http://www.w3.org/2000/svg" width="1200" height=(note_y(notes.len())) {
            title { (title) }
            style { (PreEscaped(STYLE)) }
            rect width="100%" height="100%" {}
            text.title x="12" y="26" { (title) }
            svg x="1%" y="40" width="98%" { (text::safe_markup(graph)) }
            text.caption x="12" y=(note_y(0) - ROW_PIXELS) {}
            @for (row, note) in notes.iter().enumerate() { text x="12" y=(note_y(row)) { (note) } }
            script { (PreEscaped(format!("<![CDATA[\n{SCRIPT}]]>"))) }
        }
    };
    writeln!(out, "{}", sheet.into_string())
}
