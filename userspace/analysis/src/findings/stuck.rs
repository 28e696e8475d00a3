//! Waits that do not end, and the deadlocks among them.

use super::diagnosis::{Diagnosis, Kind};
use super::places;
use super::run::{Run, counted};
use lockscope_model::report::{Durations, Lock};
use lockscope_model::sums::total;
use lockscope_model::{LockId, LockKind, OpenWait, Role, WaiterId, units};
use rustc_hash::{FxHashMap, FxHashSet};

/// Owners are read one after another, so short waits can show a cycle that never existed.
const DEADLOCK_NS: u64 = 100_000_000;
const STUCK_NS: u64 = 1_000_000_000;
/// Past this a wait is stuck even if others overtake it.
const STARVED_NS: u64 = 10_000_000_000;

const LOOK_AT_OWNER: &str =
    "Look at the owner: it may be blocked, may have missed an unlock on an error path, or may have exited.";

type Blocked<'a> = (&'a Lock, &'a OpenWait);
type AllBlocked<'a> = FxHashMap<WaiterId, Blocked<'a>>;

#[derive(Default)]
pub(super) struct Stuck<'a> {
    pub found: Vec<(&'a Lock, Diagnosis)>,
    /// The ids of the locks in a cycle, which need no further explanation.
    pub deadlocked: FxHashSet<LockId>,
}

pub(super) fn find<'a>(run: &Run<'a>) -> Stuck<'a> {
    let open = run.report.all_locks().flat_map(|lock| lock.open.iter().map(move |open| (lock, open)));
    // Every thread outside the profiler's PID namespace has id 0.
    let lasting =
        open.filter(|(_, open)| open.waiter.id != WaiterId::thread(0) && open.waited_ns >= DEADLOCK_NS);
    let waiters: AllBlocked = lasting.map(|waiter| (waiter.1.waiter.id, waiter)).collect();
    let mut stuck = Stuck::default();
    for cycle in cycles(&waiters) {
        stuck.deadlocked.extend(cycle.iter().map(|(lock, _)| lock.id));
        stuck.found.push((cycle[0].0, deadlock(&cycle, &waiters)));
    }
    for lock in run.with_role(Role::Contention).filter(|lock| !stuck.deadlocked.contains(&lock.id)) {
        let diagnosis = endless(run, lock, &waiters).or_else(|| only_timeouts(run, lock));
        stuck.found.extend(diagnosis.map(|diagnosis| (lock, diagnosis)));
    }
    stuck
}

/// A waiter waits for one lock with one owner, so each walk either ends or closes one cycle.
fn cycles<'a>(waiters: &AllBlocked<'a>) -> Vec<Vec<Blocked<'a>>> {
    let mut starts: Vec<WaiterId> = waiters.keys().copied().collect();
    starts.sort_unstable();
    let (mut visited, mut cycles) = (FxHashSet::default(), Vec::new());
    for start in starts {
        let (mut walk, mut next) = (Vec::new(), Some(start));
        while let Some(&waiter) =
            next.and_then(|id| waiters.get(&id)).filter(|(_, open)| visited.insert(open.waiter.id))
        {
            walk.push(waiter);
            next = waiter.1.owner;
        }
        if let Some(at) = walk.iter().position(|(_, open)| Some(open.waiter.id) == next) {
            cycles.push(walk.split_off(at));
        }
    }
    cycles
}

fn member<'a>((lock, open): Blocked<'a>) -> &'a str {
    if open.instance.is_empty() || open.instance == lock.name { &lock.label } else { &open.instance }
}

fn waits_for(waiter: Blocked) -> String {
    let open = waiter.1;
    format!("{} waits for {}{}", open.waiter, member(waiter), places::path(&open.stack))
}

/// The sentence starts with a kind of waiter, which is ASCII.
fn capitalized(mut sentence: String) -> String {
    sentence[..1].make_ascii_uppercase();
    sentence
}

fn since(open: &OpenWait) -> String {
    let waited = units::duration(open.waited_ns);
    let waited =
        if open.began_before_trace { format!("at least {waited}, since before the trace") } else { waited };
    if open.killed { waited + ", up to the end of its process" } else { waited }
}

fn deadlock(cycle: &[Blocked], waiters: &AllBlocked) -> Diagnosis {
    let owners: FxHashSet<WaiterId> = cycle.iter().map(|(_, open)| open.waiter.id).collect();
    let blocked = waiters.values().filter(|(_, open)| open.owner.is_some_and(|id| owners.contains(&id)));
    let blocked: Vec<u64> = blocked.map(|(_, open)| open.waited_ns).collect();
    // The cycle closed when its last member began to wait.
    let last =
        cycle.iter().map(|(_, open)| *open).min_by_key(|open| (open.began_before_trace, open.waited_ns));
    let mut text = format!("Deadlock for {}.", last.map(since).unwrap_or_default());
    for &waiter in cycle {
        text +=
            &format!(" {}, held by {}.", capitalized(waits_for(waiter)), waiter.1.owner.unwrap_or_default());
    }
    let kind = cycle[0].1.waiter.id.kind;
    if blocked.len() > cycle.len() {
        text += &format!(
            " Queued behind them: {}.",
            counted(blocked.len() - cycle.len(), &format!("more {kind}"))
        );
    }
    Diagnosis::new(Kind::Stuck, total(blocked), text).change(match cycle {
        [_] => format!("The {kind} takes a lock that it already holds. Release it first, or call a variant that does not lock."),
        _ => "Take these locks in one order everywhere, or try the second and release the first on failure.".into(),
    })
}

fn is_endless(run: &Run, lock: &Lock, open: &OpenWait) -> bool {
    // A wait that was there at attach time has lasted longer than any trace can show.
    let needed_ns = if open.began_before_trace { STUCK_NS / 4 } else { STUCK_NS };
    // A wait that ended in the meantime shows that the lock still changes hands.
    let margin_ns = open.waited_ns / 10;
    let meantime =
        run.trace_ns.saturating_sub(open.waited_ns - margin_ns)..run.trace_ns.saturating_sub(margin_ns);
    let moving = lock.worst.iter().any(|wait| meantime.contains(&wait.at_ns.saturating_add(wait.wait_ns)));
    open.waited_ns >= STARVED_NS || open.waited_ns >= needed_ns && !moving
}

/// Where processes share a lock, an owner that leads one of them is best known as that.
fn owner_name(lock: &Lock, id: WaiterId) -> String {
    let mut processes = lock.holders_among_processes().iter().map(|holder| &holder.process);
    let led = processes.find(|process| id.numbered_by == 0 && u64::from(process.pid) == id.number);
    led.map_or_else(|| id.to_string(), |process| format!("process {process}"))
}

fn endless(run: &Run, lock: &Lock, waiters: &AllBlocked) -> Option<Diagnosis> {
    let endless: Vec<&OpenWait> = lock.open.iter().filter(|open| is_endless(run, lock, open)).collect();
    let first = *endless.first()?;
    let mut text = format!("{}, and has for {}.", capitalized(waits_for((lock, first))), since(first));
    text += &match first.owner.map(|id| (id, waiters.get(&id))) {
        Some((_, Some(&owner))) => format!(" Its owner is blocked too: {}.", waits_for(owner)),
        Some((id, None)) => format!(" {} holds it.", capitalized(owner_name(lock, id))),
        None => " Its owner is not known, so a deadlock cannot be ruled out.".to_owned(),
    };
    if endless.len() > 1 {
        text += &format!(
            " In all, {} are stuck on {}.",
            counted(endless.len(), first.waiter.id.kind.as_str()),
            lock.label
        );
    }
    let diagnosis = Diagnosis::new(Kind::Stuck, total(endless.iter().map(|open| open.waited_ns)), text);
    Some(diagnosis.change(LOOK_AT_OWNER))
}

/// Waiters that give up at a deadline leave no open wait.
fn only_timeouts(run: &Run, lock: &Lock) -> Option<Diagnosis> {
    let Durations { count, unfinished, total_ns, .. } = lock.wait;
    let timeouts = lock.timeouts.filter(|&timeouts| timeouts > 1 && Some(timeouts + unfinished) >= count)?;
    let is_steady = total_ns >= STUCK_NS && run.mean_threads(total_ns) >= 0.5;
    (is_steady && lock.holders.is_empty() && matches!(lock.kind, LockKind::Mutex | LockKind::Rwlock))
        .then_some(())?;
    let text = format!(
        "All {timeouts} waits for {}{} timed out, after {} in all, and it was never seen to change hands.",
        lock.label,
        lock.chief_stack().map(places::path).unwrap_or_default(),
        units::duration(total_ns),
    );
    Some(Diagnosis::new(Kind::Stuck, total_ns, text).change(LOOK_AT_OWNER))
}
