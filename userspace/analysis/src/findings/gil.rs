//! Python's convoy: a thread that gives up the GIL for I/O waits out a computing thread's turn to get it back.

use super::diagnosis::{Diagnosis, Kind};
use super::places;
use super::run::Run;
use lockscope_model::report::{Caller, Lock};
use lockscope_model::sums::total;
use lockscope_model::units;

const GIL: &str = "Python GIL";
/// A turn is 5 ms by default. A thread that lets go by itself does so far sooner.
const LONG_TURN_NS: u64 = 1_000_000;
const FEWEST_WAITS: u64 = 10;
/// Threads that take turns at computing cause about as much waiting as they do.
const WAITED_PER_BLAMED: u64 = 10;

fn is_held_up(lock: &Lock, caller: &Caller) -> bool {
    let own = lock.holders.iter().filter(|holder| holder.function == caller.function);
    let is_python = caller
        .stacks
        .first()
        .and_then(|it| it.stack.caller())
        .is_some_and(|it| it.address.is_none() && it.file.is_some());
    is_python
        && caller.wait.count >= Some(FEWEST_WAITS)
        && caller.wait.p50_ns >= Some(LONG_TURN_NS)
        && total(own.map(|holder| holder.blamed_ns)) < caller.wait.total_ns / WAITED_PER_BLAMED
}

pub(super) fn convoy(run: &Run, lock: &Lock) -> Option<Diagnosis> {
    let held_up: Vec<_> =
        lock.callers.iter().filter(|caller| *lock.name == *GIL && is_held_up(lock, caller)).collect();
    let (chief, ns) = (held_up.first()?, total(held_up.iter().map(|caller| caller.wait.total_ns)));
    let text = format!(
        "A convoy at the GIL costs {}: {} gives the GIL up, as for I/O, and then typically waits {} to get it \
         back from a thread that computes.{}",
        run.cost(ns),
        places::place(&chief.stacks.first()?.stack)?,
        units::duration(chief.wait.p50_ns?),
        places::blame(lock),
    );
    let diagnosis = Diagnosis::new(Kind::Contended, ns, text)
        .cause("After I/O, a thread waits out the turn of one that computes.");
    run.matters(ns).then(|| Diagnosis { name: Some("gil-convoy".to_owned()), ..diagnosis })
}
