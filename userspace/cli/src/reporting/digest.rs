//! Adds up snapshots, filters them and ranks the sum.

use crate::replay::Purpose;
use lockscope_analysis::report::{self, Options};
use lockscope_analysis::select::Selection;
use lockscope_model::merge::Merger;
use lockscope_model::report::Report;
use lockscope_model::{Snapshot, TraceInfo};
use lockscope_views::{Profile, Timeline};

pub struct Digest {
    selection: Selection,
    whole: Merger,
    /// Null without filters. Filtering comes before merging, which folds small locks together.
    selected: Option<Merger>,
    pub timeline: Option<Timeline>,
}

pub struct Digested {
    pub report: Report,
    pub snapshot: Snapshot,
    timeline: Option<Timeline>,
}

impl Digest {
    pub fn new(selection: &Selection) -> Self {
        let selected = (!selection.keeps_everything()).then(Merger::default);
        Self { selection: selection.clone(), whole: Merger::default(), selected, timeline: None }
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

    pub fn finish(self, info: &TraceInfo, options: &Options) -> Digested {
        let mut snapshot = self.whole.finish();
        let mut report = report::build(info, &snapshot, options);
        if let Some(selected) = self.selected {
            snapshot = selected.finish();
            let whole = std::mem::replace(&mut report, report::build(info, &snapshot, options));
            self.selection.carry_over(whole, &mut report);
        }
        Digested { report, snapshot, timeline: self.timeline }
    }
}

impl Digested {
    pub fn profile(&self) -> Profile<'_> {
        Profile { report: &self.report, snapshot: &self.snapshot, timeline: self.timeline.as_ref() }
    }
}
