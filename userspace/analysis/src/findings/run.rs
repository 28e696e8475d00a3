//! The report under diagnosis, and how much waiting matters in it.

use super::advice::Advice;
use lockscope_model::report::{Lock, Report};
use lockscope_model::{Role, Scale, TraceInfo, units};

/// What every rule may look at.
pub(super) struct Run<'a> {
    pub report: &'a Report,
    pub info: &'a TraceInfo,
    pub advice: &'a [Advice],
    /// From the start of the trace to the end of the report.
    pub trace_ns: u64,
    scale: Scale,
}

impl<'a> Run<'a> {
    pub fn new(report: &'a Report, info: &'a TraceInfo, advice: &'a [Advice], trace_ns: u64) -> Self {
        Self { report, info, advice, trace_ns, scale: Scale::of(report) }
    }

    pub fn matters(&self, ns: u64) -> bool {
        self.scale.matters(ns)
    }

    pub fn shows(&self, ns: u64) -> bool {
        self.scale.shows(ns)
    }

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = &'a Lock> + use<'a> {
        self.report.locks.iter().filter(move |lock| lock.role == role)
    }

    /// How many threads, on average, spend `ns` within the report.
    pub fn mean_threads(&self, ns: u64) -> f64 {
        ns as f64 / self.report.duration_ns.max(1) as f64
    }

    /// `1.20 s (31.0% of thread time)`.
    pub fn cost(&self, ns: u64) -> String {
        match self.report.extent(ns) {
            Some(extent) => format!("{} ({extent})", units::duration(ns)),
            None => units::duration(ns),
        }
    }
}

pub(super) fn part(ns: u64, share: f64) -> u64 {
    (ns as f64 * share) as u64
}

/// `1 thread`, `3 threads`.
pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `3 threads`, or `3 goroutines`.
pub(super) fn waiters_of(lock: &Lock) -> String {
    let kind = lock.threads.first().map(|first| first.waiter.id.kind).unwrap_or_default();
    counted(lock.threads.len(), kind.as_str())
}
