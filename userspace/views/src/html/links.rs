//! Which locks have details on the page, and the links to them.

use lockscope_model::LockId;
use lockscope_model::report::{Lock, Report};
use maud::{Markup, html};
use rustc_hash::{FxHashMap, FxHashSet};

/// The first locks have details, and so have as many more that the page points to.
const LOCKS_DETAILED: usize = 25;

pub struct Links<'a> {
    /// With their ranks, in that order.
    detailed: Vec<(usize, &'a Lock)>,
    labels: FxHashMap<LockId, &'a str>,
}

impl<'a> Links<'a> {
    pub fn new(report: &'a Report) -> Self {
        let stalled = report.stalls.iter().flat_map(|stall| &stall.chain).map(|link| link.lock_id);
        let cited: FxHashSet<_> =
            report.findings.iter().filter_map(|finding| finding.lock_id).chain(stalled).collect();
        let ranked = report.locks.iter().enumerate();
        let detailed = ranked.filter(|(rank, lock)| *rank < LOCKS_DETAILED || cited.contains(&lock.id));
        Self {
            detailed: detailed.take(2 * LOCKS_DETAILED).collect(),
            labels: report.all_locks().map(|lock| (lock.id, &*lock.label)).collect(),
        }
    }

    pub fn detailed(&self) -> impl Iterator<Item = (usize, &'a Lock)> {
        self.detailed.iter().copied()
    }

    /// Only of a lock that has details.
    pub fn rank(&self, id: LockId) -> Option<usize> {
        self.detailed().find(|(_, lock)| lock.id == id).map(|(rank, _)| rank)
    }

    pub fn label(&self, id: LockId) -> Option<&'a str> {
        self.labels.get(&id).copied()
    }

    /// The lock's name, which is a link if it has details.
    pub fn to(&self, id: Option<LockId>) -> Markup {
        match id.and_then(|id| Some((self.rank(id), self.label(id)?))) {
            Some((Some(rank), label)) => to_rank(rank, label),
            Some((None, label)) => html! { code { (label) } },
            None => Markup::default(),
        }
    }
}

pub fn anchor(rank: usize) -> String {
    format!("lock-{rank}")
}

pub fn to_rank(rank: usize, name: &str) -> Markup {
    html! { a href={ "#" (anchor(rank)) } { code { (name) } } }
}
