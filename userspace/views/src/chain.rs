//! The parts of a stall that the page and the terminal both show. The words are not yet safe for a terminal.

use crate::units::duration;
use itertools::Itertools;
use lockscope_model::report::{Lock, Report};
use lockscope_model::{Link, Role, Stack, Stall};

/// `At 5.800 s: 2 waits of up to 202 ms`.
pub fn headline(stall: &Stall) -> String {
    match stall.waits {
        1 => format!("{}: a wait of {}", stall.when(), duration(stall.longest_ns)),
        waits => format!("{}: {waits} waits of up to {}", stall.when(), duration(stall.longest_ns)),
    }
}

/// `ledger_lock → mmap_lock`.
pub fn locks(stall: &Stall) -> String {
    stall.chain.iter().map(|link| &link.lock).join(" → ")
}

/// The thread at the end of the chain, if one is known.
pub fn root(stall: &Stall) -> Option<String> {
    let last = &stall.chain.last()?.wait;
    Some(last.chief_hold()?.name(last.pid))
}

/// Those that were not lost, each with what it is.
pub fn stacks(link: &Link) -> impl Iterator<Item = (&'static str, &Stack)> {
    let in_program = link.wait.hold.as_ref().and_then(|hold| hold.user_stack.as_ref());
    let stacks = [
        ("The waiter's stack", Some(&link.wait.stack)),
        ("The stack that released it", link.wait.holder_stack.as_ref()),
        ("The holder's stack in its program", in_program),
    ];
    stacks.into_iter().filter_map(|(what, stack)| Some((what, stack.filter(|it| !it.frames().is_empty())?)))
}

fn is_waited_for(lock: &Lock, least_ns: u64) -> bool {
    lock.role == Role::Contention && lock.open.iter().any(|wait| wait.waited_ns >= least_ns)
}

/// How many long waits and stalls there are, beside those that the report has.
pub fn extent(report: &Report) -> Option<String> {
    let (long, listed) = (report.long_waits?, report.stalls.len() as u64);
    let opening = match long.stalls {
        0 if report.locks.iter().any(|lock| is_waited_for(lock, long.threshold_ns)) => {
            "No stall has ended, but a long wait goes on at the end. ".to_owned()
        }
        0 => "No stall was seen. ".to_owned(),
        all if all > listed => format!("These are the {listed} longest of {all} stalls. "),
        _ => String::new(),
    };
    Some(opening + &long.sentence())
}
