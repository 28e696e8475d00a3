//! Names places in a program, as a person would in a sentence.

use lockscope_model::merge::is_catch_all;
use lockscope_model::report::Lock;
use lockscope_model::sums::{add, share, total};
use lockscope_model::{Frame, Stack, units};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::fmt::Display;

/// Users cannot change these, so a sentence names the function that called into them.
const SYSTEM_LIBRARIES: [&str; 8] =
    ["libc.so", "libc-", "libpthread", "libm.so", "libstdc++", "ld-musl", "[vdso]", "linux-vdso"];

fn is_system(frame: &Frame) -> bool {
    let file = frame.address.as_ref().and_then(|address| address.module.path.rsplit('/').next());
    file.is_some_and(|file| SYSTEM_LIBRARIES.iter().any(|library| file.starts_with(library)))
}

/// The caller and the real frames outside it.
fn outwards(stack: &Stack) -> impl Iterator<Item = &Frame> {
    let from = stack.caller_index().unwrap_or(stack.frames().len());
    stack.frames()[from..].iter().filter(|frame| !frame.inlined && !is_catch_all(&frame.function))
}

/// The innermost function that is the program's own.
pub(super) fn function(stack: &Stack) -> Option<&str> {
    let own = outwards(stack).find(|frame| !is_system(frame));
    own.or_else(|| outwards(stack).next()).map(|frame| &*frame.function)
}

/// The library function that the program's own code had called, if the stack ends in one.
pub(super) fn library_call(stack: &Stack) -> Option<&str> {
    stack.frames().iter().take_while(|frame| is_system(frame)).last().map(|frame| &*frame.function)
}

/// ` in f`, or nothing for a lost stack.
pub(super) fn within(function: Option<&str>) -> String {
    function.map(|function| format!(" in {function}")).unwrap_or_default()
}

/// ` in f < g < h`, or nothing for a lost stack.
pub(super) fn path(stack: &Stack) -> String {
    let own = outwards(stack).filter(|frame| !is_system(frame));
    let functions: Vec<_> = own.take(3).map(|frame| &*frame.function).collect();
    if functions.is_empty() { within(function(stack)) } else { within(Some(&functions.join(" < "))) }
}

/// The key with the most time, and that time.
pub(super) fn heaviest<K: Copy + Ord + std::hash::Hash>(
    weights: impl Iterator<Item = (K, u64)>,
) -> Option<(K, u64)> {
    let mut sums = FxHashMap::<K, u64>::default();
    weights.for_each(|(key, ns)| add(sums.entry(key).or_default(), ns));
    sums.into_iter().max_by_key(|&(key, ns)| (ns, Reverse(key)))
}

/// Sentences, with their leading blank, on the function and the process that cause the most waiting.
pub(super) fn blame(lock: &Lock) -> String {
    let known = |function: &str| function != Stack::UNKNOWN_CALLER && !is_catch_all(function);
    let behind = |ns, holder: &dyn Display| format!(" {} is behind {holder}.", part_of_waiting(lock, ns));
    match (lock.holders.first().filter(|holder| known(&holder.function)), lock.holders_among_processes()) {
        (None, []) => String::new(),
        (None, [chief, ..]) => behind(chief.blamed_ns, &chief.process),
        (Some(holder), []) => behind(holder.blamed_ns, &holder.function),
        (Some(holder), [only]) => {
            behind(holder.blamed_ns, &format!("{} in {}", holder.function, only.process))
        }
        (Some(holder), all @ [chief, ..]) => format!(
            "{} Of {} processes that held it, {} caused the most waiting, {}.",
            behind(holder.blamed_ns, &holder.function),
            all.len(),
            chief.process,
            units::duration(chief.blamed_ns),
        ),
    }
}

fn part_of_waiting(lock: &Lock, ns: u64) -> String {
    let of = |whole_ns| units::or_unknown(share(ns, whole_ns), units::share);
    let blamed_ns = total(lock.holders.iter().map(|holder| holder.blamed_ns));
    // Waits that end without a sleep have no waker to blame.
    match share(blamed_ns, lock.wait.total_ns).filter(|&known| known < 0.8) {
        Some(known) => {
            format!(
                "A holder is known for {} of the waiting, and {} of that",
                units::share(known),
                of(blamed_ns)
            )
        }
        None => format!("{} of the waiting", of(lock.wait.total_ns)),
    }
}
