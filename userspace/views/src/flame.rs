//! Flame graphs of waiting, as folded stacks and as SVG. The root of every stack is its lock.

use crate::units::{duration, marked, ratio, share};
use crate::{notes, text};
use lockscope_model::report::{Lock, Report, WeightedStack};
use lockscope_model::sums::total;
use lockscope_model::{Frame, Stack};
use std::collections::BTreeMap;
use std::io::{self, Write};

pub(crate) const STYLE: &str = include_str!("../assets/flame.css");
pub(crate) const SCRIPT: &str = include_str!("../assets/flame.js");
/// Waiting that could not be charged to a holder, which keeps both graphs the same width.
pub(crate) const NO_HOLDER: &str = "[holder not seen]";
const ROW_PIXELS: usize = 19;
/// Narrower frames are under a pixel wide, and leaving them out bounds the file.
const SMALLEST_SHARE: f64 = 0.0005;
/// Narrower frames have no room for a name; the script has the same figure.
const LABELLED_PERCENT: f64 = 3.0;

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Shade {
    Lock,
    SampledLock,
    User,
    Kernel,
    Missing,
}

type Path<'a> = Vec<(&'a str, Shade)>;

/// Each distinct path from a lock to a caller, with its nanoseconds, in order of name.
fn paths(report: &Report, by: By) -> BTreeMap<Path<'_>, u64> {
    let mut paths: BTreeMap<Path, u64> = BTreeMap::new();
    for lock in &report.locks {
        let root = (&*lock.name, if lock.wait.sampled { Shade::SampledLock } else { Shade::Lock });
        let mut unassigned_ns = lock.wait.total_ns;
        for weighted in stacks(lock, by).into_iter().filter(|weighted| weighted.ns > 0) {
            let frames = without_wrappers(&weighted.stack).iter().rev();
            let frames = frames
                .map(|frame| (&*frame.function, if frame.kernel { Shade::Kernel } else { Shade::User }));
            let mut path: Path = [root].into_iter().chain(frames).collect();
            if path.len() == 1 {
                path.push((Stack::UNKNOWN_CALLER, Shade::Missing));
            }
            let sum = paths.entry(path).or_default();
            *sum = sum.saturating_add(weighted.ns);
            unassigned_ns = unassigned_ns.saturating_sub(weighted.ns);
        }
        if unassigned_ns > 0 {
            let sum = paths.entry(vec![root, (NO_HOLDER, Shade::Missing)]).or_default();
            *sum = sum.saturating_add(unassigned_ns);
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
        let names: Vec<String> = path.iter().map(|(name, _)| text::safe(name).replace(';', ":")).collect();
        writeln!(out, "{} {ns}", names.join(";"))?;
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
        for (depth, &(name, shade)) in path.iter().enumerate().skip(open.len()) {
            open.push(blocks.len());
            blocks.push(Block {
                name,
                shade,
                depth,
                start_ns,
                ns: 0,
                sampled: path[0].1 == Shade::SampledLock,
            });
        }
        open.iter().for_each(|&at| blocks[at].ns = blocks[at].ns.saturating_add(ns));
        start_ns = start_ns.saturating_add(ns);
    }
    blocks
}

/// An `<svg>` element that fills its parent's width, and its height in pixels.
pub(crate) fn graph(report: &Report, by: By) -> (String, usize) {
    let paths = paths(report, by);
    let all_ns = total(paths.values().copied());
    let part = |ns| ratio(ns, all_ns).unwrap_or(0.0);
    let sampled = report.is_sampled();
    let root = Block { name: "all locks", shade: Shade::Missing, depth: 0, start_ns: 0, ns: all_ns, sampled };
    let visible = blocks(&paths).into_iter().filter(|block| part(block.ns) >= SMALLEST_SHARE);
    let (mut body, mut height) = (String::new(), 0);
    for block in [root].into_iter().chain(visible.map(|block| Block { depth: block.depth + 1, ..block })) {
        let (name, y) = (text::markup(block.name), block.depth * ROW_PIXELS);
        let (x, width) = (part(block.start_ns) * 100.0, part(block.ns) * 100.0);
        let tint = block.name.bytes().fold(0u8, u8::wrapping_add) % 3;
        let narrow = if width < LABELLED_PERCENT { " narrow" } else { "" };
        let class = match block.shade {
            Shade::Lock | Shade::SampledLock => "root",
            Shade::User => "user",
            Shade::Kernel => "kernel",
            Shade::Missing => "missing",
        };
        let figure = format!(
            "{}, {}",
            marked(duration(block.ns), block.sampled),
            text::markup(&share(part(block.ns)))
        );
        body += &format!(
            "<svg class=\"{class} t{tint}{narrow}\" x=\"{x:.4}%\" y=\"{y}\" width=\"{width:.4}%\" height=\"{ROW_PIXELS}\">\
             <title>{name} ({figure})</title><rect width=\"100%\" height=\"100%\" rx=\"3\"/>\
             <text x=\"5\" y=\"13.5\">{name}</text></svg>\n"
        );
        height = height.max(y + ROW_PIXELS);
    }
    (format!("<svg class=\"flame\" width=\"100%\" height=\"{height}\">\n{body}</svg>"), height)
}

/// A file that stands alone. A click on a frame zooms to it.
pub fn write_svg(report: &Report, by: By, out: &mut dyn Write) -> io::Result<()> {
    let (graph, graph_height) = graph(report, by);
    let title = text::markup(&format!("Waiting for locks, by {}: {}", by.name(), report.target));
    let notes: Vec<String> = notes::trust(report).iter().flat_map(|note| text::wrap(note, 150)).collect();
    let notes_top = 64 + graph_height;
    let height = notes_top + notes.len() * ROW_PIXELS;
    writeln!(
        out,
        "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"sheet\" width=\"1200\" height=\"{height}\">"
    )?;
    writeln!(
        out,
        "<title>{title}</title>\n<style>\n{STYLE}</style>\n<rect width=\"100%\" height=\"100%\"/>"
    )?;
    writeln!(out, "<text class=\"title\" x=\"12\" y=\"26\">{title}</text>")?;
    writeln!(out, "<svg x=\"1%\" y=\"40\" width=\"98%\">{graph}</svg>")?;
    for (row, note) in notes.iter().enumerate() {
        writeln!(out, "<text x=\"12\" y=\"{}\">{}</text>", notes_top + row * ROW_PIXELS, text::markup(note))?;
    }
    writeln!(out, "<script><![CDATA[\n{SCRIPT}]]></script>\n</svg>")
}
