//! The tracks about the whole run: what the trace holds and lacks, and the stalls.

use super::event::Event;
use super::{Export, Shown};
use crate::notes;
use crate::units::duration;
use lockscope_model::report::Report;
use lockscope_model::sums::total;

const ONLY_WORST: &str = "This recording does not keep long waits one by one. The slices are each lock's few \
                          longest waits, without holds, arrows or stalls.";
const HOW_TO_READ: &str = "Each lock's track says how much of its waiting is in slices. A hold is drawn from \
                           the previous release or the arrival of a waiter, so its start is an estimate. \
                           A ~ marks other estimates.";

impl Export {
    /// Each sentence is a slice as long as the trace, so that it can be read at any zoom.
    pub(super) fn add_notes(&mut self, report: &Report, locks: &[Shown]) {
        let waits = locks.iter().flat_map(|shown| &shown.waits);
        let early =
            Some(total(waits.map(|wait| self.before_range_ns(wait)))).filter(|&ns| ns > 0).map(|ns| {
                format!(
                    "Waits that began before the range are drawn whole; {} of them is in no total.",
                    duration(ns)
                )
            });
        let all_stalls = report.long_waits.map(|long| long.stalls);
        let more_stalls = all_stalls
            .filter(|&all| all > report.stalls.len() as u64)
            .map(|all| format!("Stalls that are shown: {} of {all}.", report.stalls.len()));
        let kept = report.long_waits.map_or(ONLY_WORST.to_owned(), |long| long.sentence());
        let sentences = [format!("lockscope: {}", report.target), kept, HOW_TO_READ.to_owned()]
            .into_iter()
            .chain([early, more_stalls, notes::excess(report)].into_iter().flatten())
            .chain(notes::trust(report));
        let track = self.tracks.named(None, "About this trace");
        for sentence in sentences {
            self.tracks.slice(track, self.range.clone(), Event::new("note", &sentence));
        }
    }

    pub(super) fn add_stalls(&mut self, report: &Report) {
        if report.stalls.is_empty() {
            return;
        }
        let track = self.tracks.named(None, "Stalls");
        for stall in &report.stalls {
            let event = Event::new("stall", &stall.text)
                .number("longest_ns", stall.longest_ns)
                .number("waits", stall.waits)
                .text("root", stall.root.as_ref().map(|root| format!("{} of {}", root.holder, root.process)));
            self.tracks.slice(track, stall.span(), event);
        }
    }
}
