//! What a running trace has, and lends to every source.

mod processes;
mod stacks;
mod tally;

pub(crate) use processes::Processes;
pub(crate) use stacks::{Stacks, Trace};
pub(crate) use tally::{Episode, RowKey, Rows, Shape, Tally, Totals};

use crate::TraceOptions;
use crate::claims::Claims;
use crate::governor::Rates;
use lockscope_model::{Stack, WorstWait};
use lockscope_probe::{Probes, Scope};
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

    pub fn worst(&mut self, episodes: &[Episode], stack: &Stack) -> Vec<WorstWait> {
        let started_at = self.started_at;
        let worst = episodes.iter().map(|episode| WorstWait {
            at_ns: episode.started_at.saturating_sub(started_at),
            wait_ns: episode.ns,
            waiter: episode.waiter.clone(),
            stack: stack.clone(),
            holder_stack: episode.holder.as_ref().map(|holder| self.stack(Some(holder))),
        });
        worst.collect()
    }
}
