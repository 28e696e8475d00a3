//! Adds up snapshots, filters them and ranks the sum.

use crate::report::{self, Options};
use crate::select::Selection;
use lockscope_model::merge::Merger;
use lockscope_model::timeline::Timeline;
use lockscope_model::{Profile, Snapshot, TraceInfo};

/// What snapshots are wanted for, which decides whether sums of many can stand in for them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Sum,
    Timeline,
    EachSnapshot,
}

#[derive(Default)]
pub struct Digest {
    selection: Selection,
    whole: Merger,
    /// Null without filters. Filtering comes before merging, which folds small locks together.
    selected: Option<Merger>,
    timeline: Option<Timeline>,
}

impl Digest {
    pub fn new(selection: Selection) -> Self {
        Self { selected: (!selection.keeps_everything()).then(Merger::default), selection, ..Self::default() }
    }

    pub fn with_timeline(self, wanted: bool) -> Self {
        Self { timeline: wanted.then(Timeline::default), ..self }
    }

    pub fn purpose(&self) -> Purpose {
        // A sum keeps only its longest waits, of which -f and -d might then find none.
        if !self.selection.callers.is_empty() || self.selection.at_least_ns > 0 {
            return Purpose::EachSnapshot;
        }
        if self.timeline.is_some() { Purpose::Timeline } else { Purpose::Sum }
    }

    pub fn add(&mut self, snapshot: &Snapshot) {
        self.whole.add(snapshot);
        let part = self.selected.as_mut().map(|selected| {
            let part = self.selection.apply(snapshot);
            selected.add(&part);
            part
        });
        if let Some(timeline) = &mut self.timeline {
            timeline.add(part.as_ref().unwrap_or(snapshot));
        }
    }

    pub fn finish(self, info: &TraceInfo, options: &Options) -> Profile {
        let mut snapshot = self.whole.finish();
        let mut report = report::build(info, &snapshot, options);
        if let Some(selected) = self.selected {
            snapshot = selected.finish();
            let part = report::build_part(info, &snapshot, options, &report);
            let whole = std::mem::replace(&mut report, part);
            self.selection.carry_over(whole, &mut report);
        }
        Profile { report, snapshot, timeline: self.timeline }
    }
}

/// A digest for each stretch of a trace.
pub struct Intervals {
    length_ns: u64,
    selection: Selection,
    /// The interval in progress, and when it began.
    current: Option<(Digest, u64)>,
}

impl Intervals {
    pub fn new(length_ns: u64, selection: Selection) -> Self {
        Self { length_ns, selection, current: None }
    }

    /// Gives the interval that ends with this snapshot, if one does.
    pub fn add(&mut self, snapshot: &Snapshot) -> Option<Digest> {
        let (digest, start_ns) =
            self.current.get_or_insert_with(|| (Digest::new(self.selection.clone()), snapshot.start_ns));
        digest.add(snapshot);
        // Snapshots are never quite on time, so an interval ends with the one that ends nearest to it.
        let reach_ns = snapshot.end_ns().saturating_sub(*start_ns).saturating_add(snapshot.duration_ns / 2);
        if reach_ns >= self.length_ns { self.end() } else { None }
    }

    /// Ends the interval in progress, however short it is.
    pub fn end(&mut self) -> Option<Digest> {
        self.current.take().map(|(digest, _)| digest)
    }
}
