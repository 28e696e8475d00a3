//! A stall's stretch of time with a lane for each thread: who waited for which lock when, and who held it.

use crate::Profile;
use crate::units::duration;
use itertools::Itertools;
use lockscope_model::{LockId, SingleWait, Stall, Text, WaiterId, overlap_ns};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::ops::Range;

/// The stall's own chain is drawn whole, even past these.
const MOST_LANES: usize = 12;
const MOST_MARKS: usize = 48;
/// On each side of the stall, one part in so many of its length is shown too.
const MARGIN_PARTS: u64 = 20;

/// Its words are not yet safe for a terminal.
pub struct Picture {
    pub span: Range<u64>,
    /// Those of the chain first, in its order.
    pub lanes: Vec<Lane>,
    marks_left_out: usize,
    threshold_ns: u64,
}

pub struct Lane {
    pub thread: String,
    pub is_root: bool,
    pub tracks: Vec<Track>,
}

/// One thread's waits for one lock, or its holds of it.
pub struct Track {
    pub deed: Deed,
    pub lock: Text,
    pub spans: Vec<Range<u64>>,
}

/// Reads as its class in the page's style.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Deed {
    Holds,
    Waits,
}

struct Mark {
    thread: WaiterId,
    name: String,
    deed: Deed,
    lock_id: LockId,
    lock: Text,
    span: Range<u64>,
}

/// The wait, and the hold that it met.
fn marks_of(lock_id: LockId, lock: &Text, wait: &SingleWait) -> impl Iterator<Item = Mark> {
    let mark = |thread, name, deed, span| Mark { thread, name, deed, lock_id, lock: lock.clone(), span };
    let hold =
        wait.hold.as_ref().map(|hold| mark(hold.holder.id, hold.name(wait.pid), Deed::Holds, hold.span()));
    [mark(wait.waiter.id, wait.waiter.label(), Deed::Waits, wait.span())].into_iter().chain(hold)
}

impl Picture {
    pub fn of(stall: &Stall, profile: &Profile) -> Self {
        let margin_ns = stall.to_ns.saturating_sub(stall.from_ns) / MARGIN_PARTS;
        let span = stall.from_ns.saturating_sub(margin_ns)..stall.to_ns.saturating_add(margin_ns);
        let threshold_ns = profile.report.long_waits.map_or(0, |long| long.threshold_ns);
        let chain =
            stall.chain.iter().flat_map(|link| marks_of(link.lock_id, &link.lock, &link.wait)).collect_vec();
        let waits = profile
            .contended()
            .flat_map(|(lock, stats)| stats.kept_waits(threshold_ns).map(move |wait| (lock, wait)));
        let others = waits
            .filter(|(_, wait)| overlap_ns(&wait.span(), &span) > 0)
            .flat_map(|(lock, wait)| marks_of(lock.id, &lock.label, wait))
            .filter(|mark| overlap_ns(&mark.span, &span) > 0)
            .sorted_by_key(|mark| (Reverse(overlap_ns(&mark.span, &span)), mark.thread));
        let essential = chain.len();
        // Every waiter behind one hold tells of it.
        let marks = chain
            .into_iter()
            .chain(others)
            .unique_by(|mark| (mark.thread, mark.deed, mark.lock_id, mark.span.end));

        let (mut places, mut drawn, mut marks_left_out) = (FxHashMap::default(), Vec::new(), 0);
        for mark in marks {
            let lanes = places.len();
            let has_room =
                drawn.len() < MOST_MARKS && (lanes < MOST_LANES || places.contains_key(&mark.thread));
            if drawn.len() < essential || has_room {
                places.entry(mark.thread).or_insert(lanes);
                drawn.push(mark);
            } else {
                marks_left_out += 1;
            }
        }
        drawn.sort_by_key(|mark| (places[&mark.thread], mark.deed, mark.lock_id));
        let lanes = drawn.chunk_by(|a, b| a.thread == b.thread).map(|marks| lane(marks, stall)).collect();
        Self { span, lanes, marks_left_out, threshold_ns }
    }

    /// From 0 to 1 across the picture.
    pub fn position(&self, ns: u64) -> f64 {
        (ns.saturating_sub(self.span.start) as f64
            / self.span.end.saturating_sub(self.span.start).max(1) as f64)
            .min(1.0)
    }

    /// What the picture leaves out.
    pub fn limits(&self) -> String {
        let drawn = format!(
            "Only waits of {} or more are drawn, and of a hold only the part that they met.",
            duration(self.threshold_ns)
        );
        match self.marks_left_out {
            0 => drawn,
            more => format!("{drawn} Waits and holds that had no room: {more}."),
        }
    }
}

/// `marks` are one thread's, and never none.
fn lane(marks: &[Mark], stall: &Stall) -> Lane {
    let track = |marks: &[Mark]| Track {
        deed: marks[0].deed,
        lock: marks[0].lock.clone(),
        spans: marks.iter().map(|mark| mark.span.clone()).collect(),
    };
    Lane {
        thread: marks[0].name.clone(),
        is_root: stall.root.as_ref().is_some_and(|root| root.holder.id == marks[0].thread),
        tracks: marks.chunk_by(|a, b| (a.deed, a.lock_id) == (b.deed, b.lock_id)).map(track).collect(),
    }
}

impl Track {
    /// `waits for` or `holds`.
    pub fn verb(&self) -> &'static str {
        if self.deed == Deed::Waits { "waits for" } else { "holds" }
    }
}
