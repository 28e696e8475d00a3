//! A report's answer and a lock's gain, in words. They are not yet safe for a terminal.

use crate::cell::Cell;
use crate::units::{share, times};
use lockscope_model::report::{Lock, Report};
use lockscope_model::{Answer, Gain, Limit};

pub fn next(answer: &Answer) -> String {
    format!("Next: {}.", answer.next)
}

/// `2.7x (2.2x to 4.3x)`.
pub(crate) fn gain(lock: &Lock) -> Cell {
    match &lock.gain {
        Some(Gain { limit: Limit::Load, .. }) => Cell { value: Some(1.0), .."latency".into() },
        Some(gain) => Cell { aside: Some(range(gain)), ..Cell::number(gain.expected, times) },
        None => Cell::number(None, times),
    }
}

fn range(gain: &Gain) -> String {
    format!("{} to {}", times(gain.low), times(gain.high))
}

/// What a fix would gain and what limits it, or why that is not known.
pub(crate) fn gain_in_full(lock: &Lock) -> Vec<String> {
    let Some(gain) = &lock.gain else {
        return lock.no_gain.iter().map(|why| format!("not predicted, because {}", why.reason())).collect();
    };
    let limit = match gain.limit {
        Limit::Cpus => "the CPUs",
        Limit::Threads => "the number of threads",
        Limit::NextLock => "another lock",
        Limit::Load => "the load",
    };
    let latency = gain.latency_share.map(|part| format!("{} less latency", share(part)));
    let throughput = format!("{} the throughput ({})", times(gain.expected), range(gain));
    [throughput, format!("limited by {limit}")].into_iter().chain(latency).collect()
}

/// Whether the answer is the chain of the longest stall.
pub(crate) fn tells_stall(report: &Report) -> bool {
    report.answer.iter().zip(&report.stalls).any(|(answer, stall)| answer.text.starts_with(&stall.when()))
}
