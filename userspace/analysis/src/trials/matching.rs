//! Which lock of the candidate is which lock of the baseline.

use crate::trials::series::History;
use lockscope_model::trials::{LockSample, Matched, Trial};
use std::collections::BTreeSet;

/// The share of their callers that two classes must have in common to count as one.
const MIN_OVERLAP: f64 = 0.5;

pub(super) struct Pair<'a> {
    /// As the candidate knows the lock, if it does.
    pub lock: &'a LockSample,
    pub baseline: History<'a>,
    pub candidate: History<'a>,
    pub matched: Matched,
    callers: BTreeSet<&'a str>,
}

impl Pair<'_> {
    fn is_leftover(&self) -> bool {
        matches!(self.matched, Matched::New | Matched::Gone)
    }

    /// How much two ids look like one lock, from 0 to 1.
    fn likeness(&self, other: &Self) -> f64 {
        let opposite = self.is_leftover() && other.is_leftover() && self.matched != other.matched;
        // An id that rests on a call site can change from run to run, within one side too.
        let drifting = !self.lock.id_stable && !other.lock.id_stable;
        if !(opposite || drifting)
            || (self.lock.space, self.lock.kind) != (other.lock.space, other.lock.kind)
            || self.baseline.meets(&other.baseline)
            || self.candidate.meets(&other.candidate)
        {
            return 0.0;
        }
        let shared = self.callers.intersection(&other.callers).count();
        shared as f64 / self.callers.union(&other.callers).count().max(1) as f64
    }

    fn wait(&self) -> f64 {
        self.baseline.samples().chain(self.candidate.samples()).map(|lock| lock.wait_ns as f64).sum()
    }
}

/// Pairs locks by id, and what is left over by its callers.
pub(super) fn pairs<'a>(baseline: &'a [Trial], candidate: &'a [Trial]) -> Vec<Pair<'a>> {
    let (mut old, mut new) = (History::by_id(baseline), History::by_id(candidate));
    let ids: BTreeSet<&str> = old.keys().chain(new.keys()).copied().collect();
    let pair = |id: &str| {
        let (old, new) = (old.remove(id), new.remove(id));
        let matched = match (&old, &new) {
            (Some(_), Some(_)) => Matched::Id,
            (Some(_), None) => Matched::Gone,
            (None, _) => Matched::New,
        };
        let baseline = old.unwrap_or_else(|| History::unseen(baseline));
        let candidate = new.unwrap_or_else(|| History::unseen(candidate));
        let callers = &baseline.callers() | &candidate.callers();
        Some(Pair {
            lock: candidate.identity().or(baseline.identity())?,
            baseline,
            candidate,
            matched,
            callers,
        })
    };
    let mut by_id: Vec<Pair> = ids.into_iter().filter_map(pair).collect();
    // The heaviest choose first, so that a passing lock with the same callers takes nobody's partner.
    by_id.sort_by(|a, b| b.wait().total_cmp(&a.wait()));

    let mut pairs: Vec<Pair> = Vec::new();
    for next in by_id {
        let likenesses = pairs.iter_mut().rev().map(|earlier| (earlier.likeness(&next), earlier));
        match likenesses.filter(|(likeness, _)| *likeness >= MIN_OVERLAP).max_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((_, earlier)) => {
                if earlier.matched != next.matched || !earlier.is_leftover() {
                    earlier.matched = Matched::Callers;
                }
                earlier.baseline.absorb(next.baseline);
                earlier.candidate.absorb(next.candidate);
                earlier.lock = earlier.candidate.identity().unwrap_or(earlier.lock);
            }
            None => pairs.push(next),
        }
    }
    pairs
}
