//! Where the thread time went, in words. They are not yet safe for a terminal.

use crate::units::{duration, marked, ratio, share};
use itertools::Itertools;
use lockscope_model::BlindSpot;
use lockscope_model::report::Report;

const STACKS_LISTED: usize = 3;
const FRAMES_LISTED: usize = 6;

/// Each of the six parts with its share, such as `("idle", "12.5%")`.
pub fn shares(report: &Report) -> Option<[(&'static str, String); 6]> {
    let time = report.time.filter(|time| time.thread_ns > 0)?;
    // Runnable is what the sleep leaves over, and in windows the sleep is an estimate.
    let has_windows = report.blind_spots.iter().any(|spot| matches!(spot, BlindSpot::TracedInWindows { .. }));
    let is_exact = |name| name == "running" || name == "runnable" && !has_windows;
    let part = |ns| share(ratio(ns, time.thread_ns).unwrap_or(0.0));
    Some(time.parts().map(|(name, ns)| (name, marked(part(ns), time.sampled && ns > 0 && !is_exact(name)))))
}

pub(crate) fn summary(report: &Report) -> Option<String> {
    let parts = shares(report)?.iter().map(|(name, share)| format!("{name} {share}")).join(", ");
    Some(format!("Thread time {}: {parts}", duration(report.time?.thread_ns)))
}

/// A warning and then the busiest stacks, or nothing if little is unexplained.
pub fn unexplained(report: &Report) -> Vec<String> {
    let Some(ns) = report.hidden_sleep_ns else { return Vec::new() };
    let stacks = report.unexplained_stacks().into_iter().take(STACKS_LISTED).map(|(row, busy)| {
        let functions = busy
            .stack
            .frames()
            .iter()
            .skip(busy.stack.caller_index().unwrap_or(0))
            .map(|frame| &frame.function);
        let path = functions.take(FRAMES_LISTED).join(" < ");
        let evidence = row.evidence.as_ref().map(|evidence| format!(" ({evidence})")).unwrap_or_default();
        let place = if path.is_empty() { path } else { format!(" in {path}") };
        format!("{} on {}{place}{evidence}", marked(duration(busy.ns), row.wait.sampled), row.name)
    });
    let warning =
        format!("Unexplained: {} of sleep may be for locks that lockscope does not know.", duration(ns));
    [warning].into_iter().chain(stacks).collect()
}
