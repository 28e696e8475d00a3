//! Waits that do not end, and the deadlocks among them.

use super::{Diagnosis, Kind, Run, counted, places};
use crate::report::total;
use lockscope_model::report::{Lock, Open};
use lockscope_model::{Role, units};
use rustc_hash::{FxHashMap, FxHashSet};

/// Owners are read one after another, so short waits can show a cycle that never existed.
const DEADLOCK_NS: u64 = 100_000_000;
const STUCK_NS: u64 = 1_000_000_000;
/// Past this a wait is stuck even if others overtake it.
const STARVED_NS: u64 = 10_000_000_000;

type Waiter<'a> = (&'a Lock, &'a Open);
type Waiters<'a> = FxHashMap<u32, Waiter<'a>>;

#[derive(Default)]
pub(super) struct Stuck<'a> {
    pub found: Vec<(&'a Lock, Diagnosis)>,
    /// The ids of the locks in a cycle, which need no further explanation.
    pub deadlocked: FxHashSet<&'a str>,
}

pub(super) fn find<'a>(run: &Run<'a>) -> Stuck<'a> {
    let open = run.all_locks().flat_map(|lock| lock.open.iter().map(move |open| (lock, open)));
    // Every thread outside the profiler's PID namespace has id 0.
    let lasting = open.filter(|(_, open)| open.tid != 0 && open.waited_ns >= DEADLOCK_NS);
    let waiters: Waiters = lasting.map(|waiter| (waiter.1.tid, waiter)).collect();
    let mut stuck = Stuck::default();
    for cycle in cycles(&waiters) {
        stuck.deadlocked.extend(cycle.iter().map(|(lock, _)| &*lock.id));
        stuck.found.push((cycle[0].0, deadlock(&cycle, &waiters)));
    }
    for lock in run.with_role(Role::Contention).filter(|lock| !stuck.deadlocked.contains(&*lock.id)) {
        stuck.found.extend(endless(run, lock, &waiters).map(|diagnosis| (lock, diagnosis)));
    }
    stuck
}

/// A thread waits for one lock with one owner, so each walk either ends or closes one cycle.
fn cycles<'a>(waiters: &Waiters<'a>) -> Vec<Vec<Waiter<'a>>> {
    let mut starts: Vec<u32> = waiters.keys().copied().collect();
    starts.sort_unstable();
    let (mut visited, mut cycles) = (FxHashSet::default(), Vec::new());
    for start in starts {
        let (mut walk, mut next) = (Vec::new(), Some(start));
        while let Some(&waiter) =
            next.and_then(|tid| waiters.get(&tid)).filter(|(_, open)| visited.insert(open.tid))
        {
            walk.push(waiter);
            next = waiter.1.owner_tid;
        }
        if let Some(at) = walk.iter().position(|(_, open)| Some(open.tid) == next) {
            cycles.push(walk.split_off(at));
        }
    }
    cycles
}

fn member<'a>((lock, open): Waiter<'a>) -> &'a str {
    if open.instance.is_empty() { &lock.name } else { &open.instance }
}

fn waits_for(waiter: Waiter) -> String {
    let open = waiter.1;
    format!("{} ({}) waits for {}{}", open.tid, open.thread, member(waiter), places::path(&open.stack.0))
}

fn since(open: &Open) -> String {
    let waited = units::duration(open.waited_ns);
    if open.began_before_trace { format!("at least {waited}, since before the trace") } else { waited }
}

fn deadlock(cycle: &[Waiter], waiters: &Waiters) -> Diagnosis {
    let owners: FxHashSet<u32> = cycle.iter().map(|(_, open)| open.tid).collect();
    let blocked =
        waiters.values().filter(|(_, open)| open.owner_tid.is_some_and(|tid| owners.contains(&tid)));
    let blocked: Vec<u64> = blocked.map(|(_, open)| open.waited_ns).collect();
    // The cycle closed when its last thread began to wait.
    let last =
        cycle.iter().map(|(_, open)| *open).min_by_key(|open| (open.began_before_trace, open.waited_ns));
    let mut text = format!("Deadlock for {}.", last.map(since).unwrap_or_default());
    for &waiter in cycle {
        let owner = waiter.1.owner_tid.unwrap_or_default();
        text += &format!(" Thread {}, held by thread {owner}.", waits_for(waiter));
    }
    if blocked.len() > cycle.len() {
        text += &format!(" Queued behind them: {}.", counted(blocked.len() - cycle.len(), "more thread"));
    }
    Diagnosis::new(Kind::Stuck, total(blocked), text).remedy(match cycle {
        [_] => "The thread takes a lock that it already holds. Release it first, or call a variant that does not lock.",
        _ => "Take these locks in one order everywhere, or try the second and release the first on failure.",
    })
}

fn is_endless(run: &Run, lock: &Lock, open: &Open) -> bool {
    // A wait that was there at attach time has lasted longer than any trace can show.
    let needed_ns = if open.began_before_trace { STUCK_NS / 4 } else { STUCK_NS };
    // A wait that ended in the meantime shows that the lock still changes hands.
    let margin_ns = open.waited_ns / 10;
    let meantime =
        run.trace_ns.saturating_sub(open.waited_ns - margin_ns)..run.trace_ns.saturating_sub(margin_ns);
    let moving = lock.worst.iter().any(|wait| meantime.contains(&wait.at_ns.saturating_add(wait.wait_ns)));
    open.waited_ns >= STARVED_NS || open.waited_ns >= needed_ns && !moving
}

fn endless(run: &Run, lock: &Lock, waiters: &Waiters) -> Option<Diagnosis> {
    let endless: Vec<&Open> = lock.open.iter().filter(|open| is_endless(run, lock, open)).collect();
    let first = *endless.first()?;
    let mut text = format!("Thread {}, and has for {}.", waits_for((lock, first)), since(first));
    text += &match first.owner_tid.map(|tid| (tid, waiters.get(&tid))) {
        Some((_, Some(&owner))) => format!(" Its owner is blocked too: thread {}.", waits_for(owner)),
        Some((tid, None)) => format!(" Thread {tid} holds it."),
        None => " Its owner is not known, so a deadlock cannot be ruled out.".to_owned(),
    };
    if endless.len() > 1 {
        text += &format!(" In all, {} are stuck on {}.", counted(endless.len(), "thread"), lock.name);
    }
    let diagnosis = Diagnosis::new(Kind::Stuck, total(endless.iter().map(|open| open.waited_ns)), text);
    Some(diagnosis.remedy(
        "Look at the owner: it may be blocked, may have missed an unlock on an error path, or may have exited.",
    ))
}
