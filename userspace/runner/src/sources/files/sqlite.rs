//! What a stack shows of SQLite, also where the library is stripped.

use lockscope_model::places::file_name;
use lockscope_model::{Frame, Stack};

/// For a conflict inside a process that writes to several at once.
pub(super) const ANY_DATABASE: &str = "SQLite database";

/// Any sleep under these is for a lock, also one in the program's own busy handler.
const WAITING_FUNCTIONS: [&str; 7] = [
    "sqliteDefaultBusyCallback",
    "sqlite3InvokeBusyHandler",
    "btreeInvokeBusyHandler",
    "sqlite3BtreeBeginTrans",
    "btreeBeginTrans",
    "walBusyLock",
    "walTryBeginRead",
];

fn is_sqlite(frame: &Frame) -> bool {
    let file = frame.module().map(|module| file_name(&module.path));
    frame.function.starts_with("sqlite3")
        || &*frame.function == "unixSleep"
        || file.is_some_and(|file| file.starts_with("libsqlite3.so"))
}

/// SQLite itself sleeps only for a lock, or when the program asks it to.
pub(super) fn waits_for_lock(stack: &Stack) -> bool {
    let passes = |names: &[&str]| stack.frames().iter().any(|frame| names.contains(&&*frame.function));
    passes(&WAITING_FUNCTIONS) || stack.caller().is_some_and(is_sqlite) && !passes(&["sqlite3_sleep"])
}

/// A stripped copy of SQLite inside the program sleeps under this many nameless frames, or more.
const BUSY_HANDLER_DEPTH: usize = 5;

/// Whether the stack tells too little to rule out a busy handler.
pub(super) fn may_wait_for_lock(stack: &Stack) -> bool {
    let nameless =
        |at| stack.frames()[at..].iter().take_while(|frame| frame.function_offset.is_none()).count();
    stack.caller_index().is_none_or(|at| nameless(at) >= BUSY_HANDLER_DEPTH)
}

/// Makes the function that called into SQLite the caller.
pub(super) fn look_past(stack: &mut Stack) {
    let frames = stack.frames();
    let outside = frames
        .iter()
        .rposition(is_sqlite)
        .and_then(|last| (last..frames.len()).skip(1).find(|&at| !frames[at].inlined));
    if outside.is_some() && waits_for_lock(stack) {
        *stack = stack.called_from(outside);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stack(functions: &str) -> Stack {
        Stack::of_functions(&Vec::from_iter(functions.split(' ')))
    }

    #[test]
    fn a_busy_handler_waits_and_its_caller_is_the_programs() {
        for functions in [
            "unixSleep pager_wait_on_lock sqlite3VdbeExec sqlite3_step save main",
            "on_busy sqlite3BtreeBeginTrans sqlite3_step sqlite3_exec save main",
            "unixSleep sqlite3_sleep on_busy sqlite3InvokeBusyHandler sqlite3_step save",
        ] {
            let mut stack = stack(functions);
            assert!(waits_for_lock(&stack), "{functions}");
            look_past(&mut stack);
            assert_eq!(stack.caller_name(), "save", "{functions}");
        }
    }

    #[test]
    fn only_a_lost_or_a_deep_and_nameless_stack_may_hide_a_busy_handler() {
        let stacks =
            [Stack::default(), stack("app+0x1 app+0x2 app+0x3 app+0x4 app+0x5"), stack("app+0x1 app+0x2")];
        assert_eq!(stacks.each_ref().map(may_wait_for_lock), [true, true, false]);
    }

    #[test]
    fn a_sleep_of_the_programs_own_is_no_wait_also_inside_a_statement() {
        for functions in
            ["pace main", "unixSleep sqlite3_sleep pace", "slow_function sqlite3VdbeExec sqlite3_step save"]
        {
            assert!(!waits_for_lock(&stack(functions)), "{functions}");
        }
    }
}
