//! When a flight recorder saves, and from when. Times count from the start of the trace.

#[cfg(test)]
mod tests;

use crate::report::{self, Options};
use lockscope_model::merge::Merger;
use lockscope_model::{OpenWait, Role, SingleWait, Snapshot, TraceInfo};
use std::ops::Range;

/// A stretch to save, which ends with the latest snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Catch {
    pub from_ns: u64,
    /// The start and the length of the longest wait that has led to it.
    pub at_ns: u64,
    pub wait_ns: u64,
}

/// A long wait may be idleness, which only a report on the seconds that follow can tell.
struct Watch {
    sum: Merger,
    until_ns: u64,
}

pub struct Trigger {
    wait_ns: u64,
    around_ns: u64,
    options: Options,
    watch: Option<Watch>,
    /// Every wait that had reached the trigger by then has been dealt with.
    settled_ns: u64,
    saved_until_ns: u64,
}

impl Trigger {
    pub fn new(wait_ns: u64, around_ns: u64, options: Options) -> Self {
        Self { wait_ns, around_ns, options, watch: None, settled_ns: 0, saved_until_ns: 0 }
    }

    /// With `is_last`, nothing is put off.
    pub fn add(&mut self, snapshot: &Snapshot, info: &TraceInfo, is_last: bool) -> Option<Catch> {
        let now_ns = snapshot.end_ns();
        if self.watch.is_none() {
            let may_rank = snapshot.locks.iter().filter(|lock| {
                lock.identity.role == Role::Contention
                    || !lock.wakers.is_empty()
                    || !self.options.not_idle.is_empty()
            });
            let ends =
                may_rank.flat_map(|lock| self.spans(&lock.worst, &lock.open, now_ns)).map(|span| span.end);
            self.watch =
                ends.min().map(|end_ns| Watch { sum: Merger::default(), until_ns: self.after(end_ns) });
        }
        let mut caught = None;
        if let Some(Watch { mut sum, mut until_ns }) = self.watch.take() {
            sum.add(snapshot);
            if is_last || now_ns >= until_ns {
                (caught, until_ns) = self
                    .judge(&sum.clone().finish(), info, now_ns)
                    .map_or((None, 0), |it| (Some(it.0), it.1));
            }
            if !is_last && now_ns < until_ns {
                self.watch = Some(Watch { sum, until_ns });
                return None;
            }
        }
        self.settled_ns = now_ns;
        caught.inspect(|_| self.saved_until_ns = now_ns)
    }

    fn after(&self, end_ns: u64) -> u64 {
        end_ns.saturating_add(self.around_ns)
    }

    /// A wait that goes on counts as it reaches the trigger, and once more at its end, when its holder is known.
    fn spans<'a>(
        &'a self,
        ended: &'a [SingleWait],
        open: &'a [OpenWait],
        now_ns: u64,
    ) -> impl Iterator<Item = Range<u64>> + 'a {
        let open = open.iter().filter(|wait| !wait.killed);
        let open = open.map(move |wait| now_ns.saturating_sub(wait.waited_ns)..now_ns);
        let newly_long = open.filter(|span| span.start.saturating_add(self.wait_ns) > self.settled_ns);
        ended
            .iter()
            .map(SingleWait::span)
            .chain(newly_long)
            .filter(|span| span.end - span.start >= self.wait_ns)
    }

    /// With the time at which its save is due.
    fn judge(&self, sum: &Snapshot, info: &TraceInfo, now_ns: u64) -> Option<(Catch, u64)> {
        let report = report::build(info, sum, &self.options);
        let locks = report.locks.iter().filter(|lock| lock.role == Role::Contention);
        let spans: Vec<_> = locks.flat_map(|lock| self.spans(&lock.worst, &lock.open, now_ns)).collect();
        let longest = spans.iter().max_by_key(|span| span.end - span.start)?;
        let began_ns = spans.iter().map(|span| span.start).min().unwrap_or(longest.start);
        // The last save has the time before it, and its stall must not pass for this one's.
        let from_ns = began_ns.saturating_sub(self.around_ns).max(self.saved_until_ns.min(began_ns));
        // One that goes on has been long since it reached the trigger.
        let ends = spans.iter().map(|it| if it.end == now_ns { it.start + self.wait_ns } else { it.end });
        let catch = Catch { from_ns, at_ns: longest.start, wait_ns: longest.end - longest.start };
        Some((catch, self.after(ends.min()?)))
    }
}
