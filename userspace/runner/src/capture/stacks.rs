//! Turns the programs' stack ids into addresses, and teaches the programs to unwind.

use super::processes::Processes;
use lockscope_model::Stack;
use lockscope_probe::{Probes, Row, UserStack, WaitEnd, abi, is_used_once, monotonic_ns, pid_of};
use lockscope_symbols::{Registers, SpaceId, Symbolizer, UnwindRule, Unwound};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;

/// A single-use id is last needed when its wait ends, and an open wait renews it at each drain.
const SINGLE_USE_DRAINS: u64 = 4;
const MAX_USER_FRAMES: usize = abi::limits::MAX_USER_FRAMES.0 as usize;
const MAX_STACK_BYTES: usize = abi::limits::MAX_STACK_BYTES.0 as usize;
const MAX_STACKS: usize = 65536;

/// A stack before it has names. Space 0 is the kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Trace {
    pub space: u64,
    /// The code that the process had mapped then.
    pub layout: SpaceId,
    pub addresses: Arc<[u64]>,
    /// In place of addresses, from a source that has to read the names while the process lives.
    pub named: Option<Stack>,
}

impl Trace {
    pub fn native(space: u64, layout: SpaceId, addresses: Arc<[u64]>) -> Self {
        Self { space, layout, addresses, named: None }
    }

    pub fn named(space: u64, layout: SpaceId, stack: Stack) -> Self {
        Self { space, layout, addresses: Arc::default(), named: Some(stack) }
    }
}

struct Known {
    trace: Trace,
    last_used_in_drain: u64,
    /// When a sleeper's stack had been read from its process; 0 for one that came with its event.
    read_at: u64,
}

#[derive(Default)]
pub(crate) struct Stacks {
    by_id: FxHashMap<u64, Known>,
    /// Stacks whose rules were installed since the last drain. A backlog repeats them many times.
    taught: FxHashSet<Trace>,
    drains: u64,
}

fn shared_form(rule: UnwindRule) -> abi::unwind_rule {
    use abi::unwind_flags as f;
    let UnwindRule::Step { cfa_from_fp, cfa_offset, return_slot, fp_slot } = rule else {
        return abi::unwind_rule { flags: f::UNWIND_END.0, ..Default::default() };
    };
    let when = |condition: bool, flag: f| if condition { flag.0 } else { 0 };
    let flags = when(cfa_from_fp, f::UNWIND_CFA_FROM_FP)
        | when(return_slot.is_none(), f::UNWIND_RETURN_IN_LR)
        | when(fp_slot.is_some(), f::UNWIND_FP_SAVED);
    abi::unwind_rule {
        flags,
        cfa_offset,
        return_slot: return_slot.unwrap_or(0),
        fp_slot: fp_slot.unwrap_or(0),
    }
}

fn unwind(stack: &UserStack, bytes: &[u8], symbols: &mut Symbolizer, probes: &mut Probes<'_>) -> Unwound {
    let (space, pid) = (SpaceId(stack.layout), pid_of(stack.space));
    let abi::registers { ip, sp, fp, lr } = stack.registers;
    let registers = Registers { ip, sp, fp, lr };
    let unwound = symbols.unwind(space, registers, bytes, MAX_USER_FRAMES);
    if unwound.rules.len() == unwound.addresses.len() && !unwound.rules.is_empty() {
        return unwound;
    }
    let Ok(replaced) = symbols.refresh(space, pid) else { return unwound };
    if replaced {
        probes.forget_unwind_rules(stack.layout);
    }
    let mut unwound = symbols.unwind(space, registers, bytes, MAX_USER_FRAMES);
    // What is still not code never will be, and without a rule every event here would copy its stack.
    unwound.rules.resize(unwound.addresses.len(), UnwindRule::End);
    unwound
}

impl Stacks {
    pub fn add_user(&mut self, stack: &UserStack, symbols: &mut Symbolizer, probes: &mut Probes<'_>) {
        let read = || Processes::read_memory(pid_of(stack.space), stack.registers.sp, MAX_STACK_BYTES);
        let read_now = stack.bytes.is_empty().then(read);
        let read_at = read_now.as_ref().map_or(0, |_| monotonic_ns());
        let Unwound { addresses, rules } =
            unwind(stack, read_now.as_ref().unwrap_or(&stack.bytes), symbols, probes);
        let mut trace = Trace::native(stack.space, SpaceId(stack.layout), addresses.into());
        if let Some(taught) = self.taught.get(&trace) {
            trace = taught.clone();
        } else if is_used_once(stack.id) {
            for (&address, &rule) in trace.addresses.iter().zip(&rules) {
                probes.add_unwind_rule(stack.layout, address, shared_form(rule));
            }
            self.taught.insert(trace.clone());
        }
        self.by_id.insert(stack.id, Known { trace, last_used_in_drain: self.drains, read_at });
    }

    pub fn add(&mut self, id: u64, trace: Trace) {
        self.by_id.insert(id, Known { trace, last_used_in_drain: self.drains, read_at: 0 });
    }

    pub fn get(&mut self, id: u64) -> Option<Trace> {
        let known = self.by_id.get_mut(&id)?;
        known.last_used_in_drain = self.drains;
        Some(known.trace.clone())
    }

    /// A stack that was read after its wait had ended may be that of another lock, and would join their classes.
    pub fn of_row(&mut self, row: &Row) -> Option<Trace> {
        let has_ended = row.single.is_some_and(|single| single.end == Some(WaitEnd::Ended));
        if has_ended && row.span.last_at < self.by_id.get(&row.key.stack)?.read_at {
            self.by_id.remove(&row.key.stack);
        }
        self.get(row.key.stack)
    }

    /// Once a drain: drops what can no longer be asked for and, past the limit, what has lain unused.
    pub fn age(&mut self, processes: &Processes, probes: &mut Probes<'_>) {
        self.drains += 1;
        self.taught.clear();
        let crowded = self.by_id.len() > MAX_STACKS;
        self.by_id.retain(|&id, Known { trace, last_used_in_drain, .. }| {
            let is_over = || is_used_once(id) || trace.layout != processes.layout(trace.space);
            let keep = self.drains - *last_used_in_drain <= SINGLE_USE_DRAINS || !(crowded || is_over());
            if !keep && !is_used_once(id) {
                probes.forget_announcement(id);
            }
            keep
        });
    }

    pub fn layouts(&self) -> impl Iterator<Item = SpaceId> {
        self.by_id.values().map(|known| known.trace.layout)
    }

    pub fn forget_spaces(&mut self, gone: &FxHashSet<u64>) {
        self.by_id.retain(|_, known| !gone.contains(&known.trace.space));
    }
}
