//! Where two threads' stacks part.

use lockscope_model::{Frame, Stack};

/// Thread libraries call each thread's own function from no deeper than this.
const THREAD_START_FRAMES: usize = 4;
/// The loops of Python, Ruby, Perl, PHP and Lua. Under them, native frames say nothing of the program's own.
const INTERPRETERS: [&str; 5] = ["_PyEval_EvalFrame", "vm_exec", "Perl_runops", "execute_ex", "lua_pcall"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Paths<'a> {
    /// At two places in one function, with so many more frames inside it on each side.
    Fork { function: &'a str, depths: [usize; 2] },
    /// They share nothing but the start of a thread.
    Apart,
    /// A stack is lost, or an interpreter's, or they part at one indirect call.
    Unknown,
}

/// From the innermost outwards, without the lock's functions and what a standard library had inlined.
fn own_frames(stack: &Stack) -> Option<Vec<&Frame>> {
    if stack.frames().iter().any(|frame| {
        INTERPRETERS.iter().any(|name| frame.function.trim_start_matches("rb_").starts_with(name))
    }) {
        return None;
    }
    let (inner, outer) = stack.frames().split_at(stack.caller_index()?);
    // Code in no known file ends a stack, and all of it has one name.
    if *outer.first()?.function == *Stack::UNKNOWN_CALLER {
        return None;
    }
    let is_library = |frame: &&Frame| {
        frame.inlined
            && ["std::", "core::", "alloc::", "_"].iter().any(|start| frame.function.starts_with(start))
    };
    let inlined = inner.iter().rev().take_while(|frame| frame.inlined).count();
    Some(inner[inner.len() - inlined..].iter().chain(outer).filter(|frame| !is_library(frame)).collect())
}

/// The copies of a generic function have one name, but each has a start of its own.
fn is_same_function(a: &Frame, b: &Frame) -> bool {
    let start = |frame: &Frame| frame.address.as_ref()?.offset.checked_sub(frame.function_offset?);
    a.function == b.function && start(a).zip(start(b)).is_none_or(|(a, b)| a == b)
}

/// A frame of Java or Python has a line, and no address.
fn is_same_call(a: &Frame, b: &Frame) -> bool {
    (&a.address, a.line) == (&b.address, b.line)
}

pub(super) fn compare<'a>(one: &'a Stack, other: &Stack) -> Paths<'a> {
    let (Some(one), Some(other)) = (own_frames(one), own_frames(other)) else { return Paths::Unknown };
    let in_other = |frame| other.iter().position(|theirs| is_same_function(frame, theirs));
    let mut shared = one.iter().enumerate().filter_map(|(depth, frame)| Some([depth, in_other(frame)?]));
    if let Some(depths) = shared.clone().find(|&[a, b]| !is_same_call(one[a], other[b])) {
        return Paths::Fork { function: &one[depths[0]].function, depths };
    }
    let is_deep = |[depth, _]: [usize; 2]| {
        one[depth..].iter().filter(|frame| !frame.inlined).count() > THREAD_START_FRAMES
    };
    if shared.next().is_some_and(is_deep) { Paths::Unknown } else { Paths::Apart }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stacks_of_a_process_that_could_not_be_read_show_nothing() {
        let unread = Stack::of_functions(&[Stack::UNKNOWN_CALLER]);
        assert_eq!(compare(&unread, &unread), Paths::Unknown);
        assert_eq!(compare(&Stack::of_functions(&["take"]), &Stack::of_functions(&["give"])), Paths::Apart);
    }
}
