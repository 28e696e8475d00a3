//! Names places in a program, as a person would in a sentence.

use lockscope_model::merge::is_catch_all;
use lockscope_model::report::Lock;
use lockscope_model::sums::{add, share, total};
use lockscope_model::{Frame, Space, Stack, units};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::fmt::Display;

/// The caller and the real frames outside it, with their places in the stack.
fn outwards(stack: &Stack) -> impl Iterator<Item = (usize, &Frame)> {
    let frames = stack.frames().iter().enumerate().skip(stack.caller_index().unwrap_or(usize::MAX));
    frames.filter(|(_, frame)| !frame.inlined && !is_catch_all(&frame.function))
}

/// The innermost frame that is the program's own.
fn own_frame(stack: &Stack) -> Option<(usize, &Frame)> {
    outwards(stack).find(|(_, frame)| !frame.is_system()).or_else(|| outwards(stack).next())
}

pub(super) fn function(stack: &Stack) -> Option<&str> {
    own_frame(stack).map(|(_, frame)| &*frame.function)
}

/// That function with its file and line or, if it has no name, with the nearest one that has.
pub(super) fn place(stack: &Stack) -> Option<String> {
    own_frame(stack).map(|(at, _)| stack.place_of(at))
}

/// The library function that the program's own code had called, if the stack ends in one.
pub(super) fn library_call(stack: &Stack) -> Option<&str> {
    let inside = stack
        .frames()
        .iter()
        .take_while(|frame| frame.is_system() || frame.address.is_none() && frame.file.is_none());
    let called = inside.take(own_frame(stack)?.0).last().filter(|frame| frame.has_name());
    stack.library_entry().or(called.map(|frame| &*frame.function))
}

/// ` in f`, or nothing for a lost stack.
pub(super) fn within(function: Option<impl Display>) -> String {
    function.map(|function| format!(" in {function}")).unwrap_or_default()
}

/// ` in f (f.c:7) < g < h`, or nothing for a lost stack.
pub(super) fn path(stack: &Stack) -> String {
    let Some((at, first)) = own_frame(stack) else { return String::new() };
    let outer =
        outwards(stack).filter(|(outer, frame)| *outer > at && first.has_name() && !frame.is_system());
    outer.take(2).fold(within(place(stack)), |path, (_, frame)| format!("{path} < {}", frame.function))
}

/// The user stack that leads to the lock most.
pub(super) fn way(lock: &Lock) -> Option<&Stack> {
    match lock.space {
        Space::Kernel => Some(&lock.user_callers.first()?.stacks.first()?.stack),
        Space::User => lock.chief_stack(),
    }
}

/// `save (db.c:7), through fsync`: the program's function that leads to the lock most, and what it calls.
pub(super) fn way_in(lock: &Lock) -> Option<String> {
    let stack = way(lock)?;
    let through = library_call(stack).filter(|_| lock.space == Space::Kernel).or(stack.library_entry());
    Some(place(stack)? + &through.map(|call| format!(", through {call}")).unwrap_or_default())
}

/// Sentences, with their leading blank, that bear on the remedy whatever the cause.
pub(super) fn circumstances(lock: &Lock) -> String {
    let origin = lock.user_callers.first().zip(way_in(lock)).map(|(chief, way)| {
        let all_ns = total(lock.user_callers.iter().map(|caller| caller.wait_ns));
        let part = units::or_unknown(share(chief.wait_ns, all_ns), units::share);
        format!(" About {part} of the waiting comes from {way}.")
    });
    let runnable = lock.mostly_runnable().map(|part| {
        format!(" For {} of the waiting, the waiter is already woken and lacks a CPU.", units::share(part))
    });
    origin.into_iter().chain(runnable).collect()
}

/// The key with the most time, and that time.
pub(super) fn heaviest<K: Copy + Ord + std::hash::Hash>(
    weights: impl Iterator<Item = (K, u64)>,
) -> Option<(K, u64)> {
    let mut sums = FxHashMap::<K, u64>::default();
    weights.for_each(|(key, ns)| add(sums.entry(key).or_default(), ns));
    sums.into_iter().max_by_key(|&(key, ns)| (ns, Reverse(key)))
}

/// The waiting that it causes, and its place.
pub(super) fn chief_holder(lock: &Lock) -> Option<(u64, String)> {
    let known = |function: &str| function != Stack::UNKNOWN_CALLER && !is_catch_all(function);
    let holder = lock.holders.first().filter(|holder| known(&holder.function))?;
    Some((holder.blamed_ns, holder.stacks.first()?.stack.caller_place()))
}

/// Sentences, with their leading blank, on the function and the process that cause the most waiting.
pub(super) fn blame(lock: &Lock) -> String {
    let behind = |ns, holder: &dyn Display| format!(" {} is behind {holder}.", part_of_waiting(lock, ns));
    match (chief_holder(lock), lock.holders_among_processes()) {
        (None, []) => String::new(),
        (None, [chief, ..]) => behind(chief.blamed_ns, &chief.process),
        (Some((ns, holder)), []) => behind(ns, &holder),
        (Some((ns, holder)), [only]) => behind(ns, &format!("{holder} in {}", only.process)),
        (Some((ns, holder)), [chief, ..]) => format!(
            "{} Of the processes that held it, {} caused the most waiting, {}.",
            behind(ns, &holder),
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
