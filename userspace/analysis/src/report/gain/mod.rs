//! Predicts what ending each lock's contention would gain. `docs/gain.md` has the method.

mod bounds;
mod relief;
#[cfg(test)]
mod tests;

use crate::findings::Advice;
use bounds::Usage;
use lockscope_model::merge::is_catch_all;
use lockscope_model::report::{Lock, Report};
use lockscope_model::{Gain, NoGain, Role, Scale, TraceInfo};
use relief::Relief;

/// The kernel counts idle time in steps of 10 ms.
const SHORTEST_TRACE_NS: u64 = 90_000_000;
const MOST_LOST: f64 = 0.2;

/// It needs the consequences marked.
pub(super) fn predict(report: &mut Report, info: &TraceInfo, advice: &[Advice]) {
    let (scale, usage) = (Scale::of(report), usage(report, info));
    let of_lock = |lock: &Lock| -> Result<Gain, NoGain> {
        if lock.role != Role::Contention || is_catch_all(&lock.name) {
            return Err(NoGain::Unclassified);
        } else if lock.consequence_of.is_some() {
            return Err(NoGain::Consequence);
        } else if !scale.matters(lock.cost_ns()) {
            return Err(NoGain::Negligible);
        }
        Ok(bounds::gain(&usage?, &Relief::of(lock, report, advice)))
    };
    let gains: Vec<_> = report.locks.iter().map(of_lock).collect();
    for (lock, gain) in report.locks.iter_mut().zip(gains) {
        (lock.no_gain, lock.gain) = (gain.as_ref().err().copied(), gain.ok());
    }
}

fn usage(report: &Report, info: &TraceInfo) -> Result<Usage, NoGain> {
    let (Some(time), Some(supply), Some(cpu_ns)) = (report.time, report.cpu_supply, report.cpu_time_ns)
    else {
        return Err(NoGain::NotMeasured);
    };
    if info.target_arguments.first().is_some_and(|first| first == "-a") {
        return Err(NoGain::WholeMachine);
    } else if report.duration_ns < SHORTEST_TRACE_NS {
        return Err(NoGain::ShortTrace);
    } else if report.lost.wait_share > MOST_LOST {
        return Err(NoGain::Losses);
    }
    let mean = |ns: u64| ns as f64 / report.duration_ns as f64;
    Ok(Usage {
        threads: mean(time.thread_ns),
        busy: mean(time.thread_ns.saturating_sub(time.idle_ns)),
        running: mean(cpu_ns),
        runnable: mean(time.runnable_ns),
        free_cpus: mean(supply.free_ns),
        others: mean(supply.others_ns),
    })
}
