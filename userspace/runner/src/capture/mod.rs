//! What a running trace has, and lends to every source.

mod handovers;
mod processes;
mod stacks;
mod tally;

pub(crate) use handovers::Handovers;
pub(crate) use processes::Processes;
pub(crate) use stacks::{Stacks, Trace};
pub(crate) use tally::{Behind, Episode, RowKey, Rows, Shape, Tally, Totals};

use crate::TraceOptions;
use crate::claims::Claims;
use crate::governor::Rates;
use lockscope_model::{LongHold, SingleWait, Stack, WaiterId, WakeUp};
use lockscope_probe::{Probes, Row, Scope, Single, WaitEnd};
use lockscope_symbols::kernel::KernelSymbols;
use lockscope_symbols::{SpaceId, Symbolizer};
use std::path::PathBuf;

pub(crate) struct Plan {
    pub scope: Scope,
    pub options: TraceOptions,
    pub symbols: lockscope_symbols::Options,
    /// Files that are about to run, whose probe headers must be attached before they do.
    pub programs: Vec<PathBuf>,
}

pub(crate) struct Capture<'a> {
    pub plan: Plan,
    pub probes: Probes<'a>,
    pub symbols: Symbolizer,
    pub kernel_symbols: KernelSymbols,
    /// Unless the kernel hides its addresses. Without them, no program that takes one may be attached.
    pub has_kernel_stacks: bool,
    pub processes: Processes,
    pub stacks: Stacks,
    pub handovers: Handovers,
    pub claims: Claims,
    pub tally: Tally,
    pub rates: Rates,
    pub started_at: u64,
}

impl Capture<'_> {
    pub fn stack(&mut self, trace: Option<&Trace>) -> Stack {
        let Some(trace) = trace else { return Stack::default() };
        if let Some(stack) = &trace.named {
            return stack.clone();
        }
        if trace.space == 0 {
            return self.kernel_symbols.stack(&trace.addresses).stack;
        }
        self.symbols.stack(trace.layout, &trace.addresses)
    }

    pub fn layout(&self, key: &RowKey) -> SpaceId {
        key.trace.as_ref().map_or_else(|| self.processes.layout(key.space), |trace| trace.layout)
    }

    pub fn behind(&mut self, row: &Row, is_goroutine: bool) -> Behind {
        let Some(Single { end, started_at, ns, holder_stack, pid, tid, .. }) = row.single else {
            return Behind::default();
        };
        let is_long = end == Some(WaitEnd::Ended) && ns >= self.plan.options.long_wait_ns();
        let waiter = if is_goroutine { WaiterId::goroutine(pid, tid.into()) } else { WaiterId::thread(tid) };
        let handover = is_long.then(|| self.handovers.of_wait(waiter, &(started_at..started_at + ns + 1)));
        Behind { holder: self.stacks.get(holder_stack), handover: handover.flatten(), is_long }
    }

    pub fn worst(&mut self, episodes: &[Episode], stack: &Stack) -> Vec<SingleWait> {
        episodes.iter().map(|episode| self.single_wait(episode, stack)).collect()
    }

    fn single_wait(&mut self, episode: &Episode, stack: &Stack) -> SingleWait {
        let started_at = self.started_at;
        let into_trace = |at: u64| at.saturating_sub(started_at);
        let longest = episode.handover.as_ref().map(|handover| &handover.longest);
        let hold = longest.filter(|release| release.hold.duration_ns() > 0).map(|release| LongHold {
            from_ns: into_trace(release.hold.from_ns),
            released_ns: into_trace(release.hold.released_ns),
            user_stack: release.user_stack.as_ref().map(|trace| self.stack(Some(trace))),
            ..release.hold.clone()
        });
        let wake_up = episode.handover.as_ref().map(|handover| handover.last.wake_up());
        SingleWait {
            at_ns: into_trace(episode.started_at),
            wait_ns: episode.ns,
            pid: Some(episode.pid),
            waiter: episode.waiter.clone(),
            stack: stack.clone(),
            holder_stack: episode.holder.as_ref().map(|holder| self.stack(Some(holder))),
            hold: hold.map(Box::new),
            wake_up: wake_up.map(|it| WakeUp { at_ns: into_trace(it.at_ns), ..it }.into()),
        }
    }
}
