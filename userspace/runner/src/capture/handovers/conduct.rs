//! What a holder did during a hold, from the scheduler's counters at its checkpoints.

use crate::system_calls;
use itertools::Itertools;
use lockscope_model::Conduct;
use lockscope_probe::abi::{self, checkpoint_call};
use std::ops::Range;

/// The kernel does not count the waiting for a CPU.
const NOT_COUNTED: u64 = u64::MAX;

fn is_sleep(checkpoint: &abi::checkpoint) -> bool {
    checkpoint.call != checkpoint_call::CALL_PREEMPTED.0 as i32
}

pub(super) fn during(hold: &Range<u64>, event: &abi::handover_event) -> Conduct {
    let on_cpu_ns = event.on_cpu_ns.min(hold.end - hold.start);
    let (now, known) = (&event.now, if event.in_target != 0 { &event.past.slots[..] } else { &[] });
    let past = known.iter().filter(|it| (1..=now.at).contains(&it.at));
    let from_each = past.clone().map(|first| {
        // Any of the time before the hold may belong to any part.
        let within = |ns: u64| ns.saturating_sub(hold.start.saturating_sub(first.at));
        let running_ns = now.cpu_ns.saturating_sub(first.cpu_ns);
        let runnable_ns = now.runnable_ns.saturating_sub(first.runnable_ns);
        let has_slept = now.runnable_ns != NOT_COUNTED && (is_sleep(first) || now.sleeps != first.sleeps);
        let rest_ns = (now.at - first.at).saturating_sub(running_ns.saturating_add(runnable_ns));
        let parts =
            [within(running_ns).max(on_cpu_ns), within(runnable_ns), within(rest_ns * u64::from(has_slept))];
        (parts, first)
    });
    let Some(([running_ns, runnable_ns, asleep_ns], first)) =
        from_each.max_by_key(|(parts, _)| parts.iter().sum::<u64>())
    else {
        return Conduct { running_ns: on_cpu_ns, ..Conduct::default() };
    };
    // One checkpoint tells nothing of the other sleeps; several that agree are a sample of them.
    let calls = past.filter(|it| it.at >= first.at && is_sleep(it)).map(|it| it.call).collect_vec();
    let sleeps = now.sleeps.wrapping_sub(first.sleeps).saturating_add(is_sleep(first).into());
    let call =
        calls.iter().all_equal_value().ok().filter(|&&call| call >= 0 && (calls.len() > 1 || sleeps == 1));
    Conduct {
        running_ns,
        runnable_ns,
        asleep_ns,
        slept_once: sleeps == 1,
        slept_in: call.map(|&call| system_calls::name(call.into())),
    }
}
