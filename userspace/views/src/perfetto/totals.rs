//! All of a lock's waiting: how its slices add up to the report's total, and a counter over time.

use super::event::Event;
use super::tracks::Track;
use super::{Export, Shown};
use crate::units::{duration, marked};
use lockscope_model::LockId;
use lockscope_model::sums::{add, total};
use lockscope_model::timeline::{Slice, Timeline};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// The timeline, lock by lock.
pub struct History<'a> {
    stretches: &'a [Slice],
    waiting_ns: FxHashMap<LockId, Vec<u64>>,
}

impl<'a> History<'a> {
    pub fn new(timeline: Option<&'a Timeline>) -> Self {
        let stretches = timeline.map_or(&[][..], Timeline::slices);
        let mut waiting_ns = FxHashMap::default();
        for (at, stretch) in stretches.iter().enumerate() {
            for &(id, ns) in stretch.contended.locks.iter().chain(&stretch.idle.locks) {
                add(&mut waiting_ns.entry(id).or_insert_with(|| vec![0; stretches.len()])[at], ns);
            }
        }
        Self { stretches, waiting_ns }
    }

    /// The mean number of waiters from each time on, so that the area under it is the waiting.
    fn steps(&self, waiting_ns: &[u64]) -> Vec<(u64, f64)> {
        let mut steps = BTreeMap::new();
        for (stretch, &ns) in self.stretches.iter().zip(waiting_ns) {
            if let Some(length_ns @ 1..) = stretch.end_ns.checked_sub(stretch.start_ns) {
                steps.extend([(stretch.start_ns, ns as f64 / length_ns as f64), (stretch.end_ns, 0.0)]);
            }
        }
        let mut steps = Vec::from_iter(steps);
        steps.dedup_by_key(|&mut (_, waiters)| waiters.to_bits());
        steps
    }
}

impl Export {
    pub(super) fn add_totals(&mut self, track: Track, Shown { lock, waits }: &Shown, history: &History) {
        let (total_ns, sampled) = (lock.wait.total_ns, lock.wait.sampled);
        let slices_ns = total(waits.iter().map(|wait| wait.wait_ns));
        let before_range_ns = total(waits.iter().map(|wait| self.before_range_ns(wait)));
        let inside_ns = slices_ns.saturating_sub(before_range_ns);
        let rest = marked(duration(total_ns.abs_diff(inside_ns)), sampled);
        // An estimate, or a total that `-d` has cut, can fall short of the waits that were seen.
        let which = if inside_ns > total_ns { "more than the total" } else { "only in the total" };
        let whole = marked(duration(total_ns), sampled);
        let name = format!("{whole} of waiting: {} in slices, {rest} {which}", duration(inside_ns));

        let over_time = history.waiting_ns.get(&lock.id);
        let not_in_counter_ns = over_time.map(|each| total_ns.saturating_sub(total(each.iter().copied())));
        let event = Event::new("total", &name)
            .of_lock(lock)
            .text("kind", format!("{} {}", lock.space, lock.kind))
            .number("total_ns", total_ns)
            .flag("sampled", sampled)
            .number("slices", waits.len() as u64)
            .number("slices_ns", slices_ns)
            .number("before_range_ns", before_range_ns)
            .signed("remainder_ns", i128::from(total_ns) - i128::from(inside_ns))
            .number("not_in_counter_ns", not_in_counter_ns);
        self.tracks.slice(track, self.range.clone(), event);

        let Some(over_time) = over_time else { return };
        // The timeline has only the largest locks of each stretch.
        let bound = if not_in_counter_ns > Some(0) { ", at least" } else { "" };
        let name = marked(format!("mean waiters{bound}"), sampled);
        let counter = self.tracks.counter(track, &name, "waiters");
        for (at_ns, waiters) in history.steps(over_time) {
            self.tracks.value(counter, at_ns, waiters);
        }
    }
}
