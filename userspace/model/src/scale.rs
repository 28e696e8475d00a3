//! How much time is worth a word.

use crate::Role;
use crate::report::{Lock, Report};
use crate::sums::total;

/// Time is negligible below this share of the time that threads ran or waited for locks...
const NEGLIGIBLE_OF_BUSY: f64 = 0.02;
/// ...or below this share of the trace, which keeps a nearly idle program quiet.
const NEGLIGIBLE_OF_TRACE: f64 = 0.01;
/// Starting a process sleeps for less than this.
const LEAST_UNEXPLAINED_NS: u64 = 5_000_000;

#[derive(Clone, Copy)]
pub struct Scale {
    /// CPU time plus lock waits. Unlike thread time, a thousand sleeping threads do not dilute it.
    busy_ns: u64,
    duration_ns: u64,
}

impl Scale {
    pub fn of(report: &Report) -> Self {
        // Spinning is CPU time already.
        let off_cpu = |lock: &Lock| lock.wait.total_ns.saturating_sub(lock.modes.spinning_ns.unwrap_or(0));
        let contended = report.locks.iter().filter(|lock| lock.role == Role::Contention);
        let busy_ns = report.cpu_time_ns.unwrap_or(0).saturating_add(total(contended.map(off_cpu)));
        Self { busy_ns, duration_ns: report.duration_ns }
    }

    pub fn matters(self, ns: u64) -> bool {
        self.shows(ns) && ns >= (self.busy_ns as f64 * NEGLIGIBLE_OF_BUSY) as u64
    }

    /// Whether a reader would wonder about so much waiting, even beside far more.
    pub fn shows(self, ns: u64) -> bool {
        ns > 0 && ns >= (self.duration_ns as f64 * NEGLIGIBLE_OF_TRACE) as u64
    }

    pub fn is_much_unexplained(self, ns: u64) -> bool {
        ns >= LEAST_UNEXPLAINED_NS && self.matters(ns)
    }
}
