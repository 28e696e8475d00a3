//! The report under diagnosis, and how much waiting matters in it.

use super::advice::Advice;
use lockscope_model::report::{Lock, Report};
use lockscope_model::sums::{share, total};
use lockscope_model::{Role, TraceInfo, units};

/// Time is negligible below this share of the time that threads ran or waited for locks...
const NEGLIGIBLE_OF_BUSY: f64 = 0.02;
/// ...or below this share of the trace, which keeps a nearly idle program quiet.
const NEGLIGIBLE_OF_TRACE: f64 = 0.01;

/// What every rule may look at.
pub(super) struct Run<'a> {
    pub report: &'a Report,
    pub info: &'a TraceInfo,
    pub advice: &'a [Advice],
    /// From the start of the trace to the end of the report.
    pub trace_ns: u64,
    /// CPU time plus lock waits. Unlike thread time, a thousand sleeping threads do not dilute it.
    busy_ns: u64,
}

impl<'a> Run<'a> {
    pub fn new(report: &'a Report, info: &'a TraceInfo, advice: &'a [Advice], trace_ns: u64) -> Self {
        // Spinning is CPU time already.
        let off_cpu = |lock: &Lock| lock.wait.total_ns.saturating_sub(lock.modes.spinning_ns.unwrap_or(0));
        let contended = report.locks.iter().filter(|lock| lock.role == Role::Contention);
        let busy_ns = report.cpu_time_ns.unwrap_or(0).saturating_add(total(contended.map(off_cpu)));
        Self { report, info, advice, trace_ns, busy_ns }
    }

    pub fn matters(&self, ns: u64) -> bool {
        self.shows(ns) && ns >= part(self.busy_ns, NEGLIGIBLE_OF_BUSY)
    }

    /// Whether a reader would wonder about so much waiting, even beside far more.
    pub fn shows(&self, ns: u64) -> bool {
        ns > 0 && ns >= part(self.report.duration_ns, NEGLIGIBLE_OF_TRACE)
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
        match self.report.thread_time_ns.and_then(|all| share(ns, all)) {
            Some(share) => format!("{} ({} of thread time)", units::duration(ns), units::share(share)),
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
