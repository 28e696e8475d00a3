//! Finds the function of PostgreSQL that wanted a lock, or was done with it.

use super::knowledge;
use lockscope_model::{Frame, LockStats, SingleWait, Stack};
use lockscope_symbols::Symbolizer;
use rustc_hash::FxHashMap;

/// A stripped build names only what it exports, and the functions between those tell a reader nothing.
fn with_useful_caller(stack: &Stack, symbols: &Symbolizer) -> Stack {
    let is_useful = |frame: &Frame| {
        let name = &*frame.function;
        !(frame.inlined || name.contains("+0x") || knowledge::is_wrapper(name) || symbols.is_wrapper(name))
    };
    let frames = stack.frames();
    let useful =
        stack.caller_index().and_then(|first| (first..frames.len()).find(|&at| is_useful(&frames[at])));
    stack.called_from(useful)
}

pub(super) fn move_past_wrappers<'a>(locks: impl Iterator<Item = &'a mut LockStats>, symbols: &Symbolizer) {
    let mut moved = FxHashMap::default();
    let mut apply = |stack: &mut Stack| {
        *stack = moved.entry(stack.clone()).or_insert_with(|| with_useful_caller(stack, symbols)).clone();
    };
    for lock in locks {
        lock.sites.iter_mut().for_each(|site| apply(&mut site.stack));
        lock.holders.iter_mut().for_each(|blame| apply(&mut blame.stack));
        lock.open.iter_mut().for_each(|wait| apply(&mut wait.stack));
        lock.worst.iter_mut().flat_map(SingleWait::stacks_mut).for_each(&mut apply);
    }
}
