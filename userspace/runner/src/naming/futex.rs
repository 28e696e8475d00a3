//! Locks of unmodified programs: futex waits and spinning, with their holders.

use super::header::{Call, HeaderLocks};
use super::holders::{self, Members};
use super::words::{Destination, Owner, Words};
use super::{Builder, Rows, thread_wait};
use crate::capture::tally::{Episode, TallyKey, Totals};
use crate::capture::{Processes, Trace};
use lockscope_model::{
    Blame, BlameSource, BlindSpot, Instance, LockId, LockKind, OpenWait, Phases, Role, Site, Stack, Timing,
    WaitSource, Waiter, WaiterId,
};
use lockscope_probe::Measure;
use lockscope_symbols::{FutexWait, LockUse, NamedLock, SpaceId};
use rustc_hash::{FxHashMap, FxHashSet};

/// A row that tells which lock it is about: by its word, and by the stack that classifies it.
struct Use {
    key: TallyKey,
    totals: Totals,
    layout: SpaceId,
    word: u64,
    wait: FutexWait,
    stack: Stack,
}

/// Past one guess about a retry in so many waits, a lock's figures are marked as estimates.
const WAITS_PER_HARMLESS_GUESS: u64 = 100;

impl Use {
    fn call(&self) -> Option<Call> {
        let caller = self.stack.caller().filter(|_| self.wait.role != Role::Idle)?;
        Some((caller.function.clone(), caller.function_offset))
    }

    fn address(&self) -> u64 {
        self.wait.lock_address.unwrap_or(self.word)
    }

    fn lock_use(&self) -> LockUse<'_> {
        let addresses = self.key.trace.as_ref().map_or(&[][..], |trace| &trace.addresses);
        LockUse {
            space: self.layout,
            process: self.key.space,
            wait: self.wait,
            addresses,
            count: self.totals.timing.count,
            span: self.totals.span,
        }
    }
}

fn classify(builder: &mut Builder<'_>, key: &TallyKey) -> Option<(u64, FutexWait)> {
    let layout = builder.layout(key);
    let symbols = &mut *builder.context.symbols;
    match key.measure {
        Measure::FutexWait(futex) | Measure::FutexCall(futex) | Measure::Watched(futex) => {
            let lost = || Trace { space: key.space, layout, addresses: Default::default() };
            let (word, wait) = (futex.word, key.trace.clone().unwrap_or_else(lost).classify(futex, symbols));
            // Word 0 is a row that was merged for lack of room.
            Some((word, if word == 0 { FutexWait { lock_address: None, owner: None, ..wait } } else { wait }))
        }
        Measure::Spin { lock } if key.trace.as_ref()?.is_spinning(symbols) => {
            Some((lock, FutexWait { lock_address: Some(lock), ..FutexWait::new(LockKind::Spinlock) }))
        }
        _ => None,
    }
}

/// One for each use. The header's locks keep their names, and the rest are named from the program.
fn destinations(
    builder: &mut Builder<'_>,
    header: &mut HeaderLocks,
    uses: &[Use],
) -> Vec<Option<Destination>> {
    for used in uses {
        if let Some(call) = used.call() {
            header.learn_call(used.key.space, used.address(), call);
        }
    }
    let mut found: Vec<_> = uses
        .iter()
        .map(|used| {
            let member = header.find(used.key.space, used.address(), used.call())?;
            Some(Destination { lock: member.lock, times_itself: true, takes_sleeps: member.has_had_storm })
        })
        .collect();
    let unnamed: Vec<usize> = (0..uses.len()).filter(|&index| found[index].is_none()).collect();
    let batch: Vec<_> = unnamed.iter().map(|&index| uses[index].lock_use()).collect();
    let named = builder.context.symbols.name_locks(&batch);
    builder.snapshot.aliases = named.aliases;
    for (index, lock) in unnamed.into_iter().zip(named.locks) {
        found[index] = Some(Destination { lock, times_itself: false, takes_sleeps: true });
    }
    found
}

fn open_wait(used: &Use, lock: &NamedLock, episode: &Episode) -> OpenWait {
    let owner_tid = used.wait.owner.and_then(|owner| {
        let word = Processes::read_memory(episode.pid, owner.address, 4).try_into().ok()?;
        let own_tid = u32::from_ne_bytes(word) & owner.mask;
        (own_tid != 0).then(|| Processes::visible_tid(episode.pid, own_tid))?
    });
    OpenWait {
        pid: episode.pid,
        waiter: Waiter::thread(episode.tid, episode.thread.clone()),
        instance: lock.instance.clone().unwrap_or_else(|| lock.identity.name.clone()),
        waited_ns: episode.ns,
        began_before_trace: episode.began_before_trace,
        stack: used.stack.clone(),
        owner: owner_tid.map(WaiterId::thread),
    }
}

fn add_waits(builder: &mut Builder<'_>, used: &Use, to: &Destination) {
    let mut wait = used.totals.timing.clone();
    let mut worst = builder.worst(&used.totals.worst, &used.stack);
    let (mut source, mut phases) = (WaitSource::Scheduler, Phases::default());
    match used.key.measure {
        // The header's waits have no phases, so these would pass for those of the whole lock.
        Measure::FutexWait(_) if to.times_itself && to.takes_sleeps => source = WaitSource::ProbeHeader,
        _ if to.times_itself => {
            // The header reports a wait when it is over, so only one that never was is ours to add.
            (source, wait) = (WaitSource::ProbeHeader, Timing::default());
            let unfinished = used.totals.open.iter().take(used.totals.timing.unfinished as usize);
            unfinished.for_each(|episode| wait.record(episode.ns, 1));
            wait.unfinished = wait.count;
            worst.clear();
        }
        Measure::FutexWait(_) => {
            let runnable_ns = used.totals.part_ns.min(wait.total_ns);
            (phases.asleep_ns, phases.runnable_ns) = (Some(wait.total_ns - runnable_ns), Some(runnable_ns));
        }
        Measure::Spin { .. } => {
            wait = Timing { total_ns: wait.total_ns, sampled: true, ..Timing::default() };
            (source, phases.spinning_ns) = (WaitSource::Timer, Some(wait.total_ns));
        }
        _ => wait = Timing::default(),
    }
    let open: Vec<_> = used.totals.open.iter().map(|episode| open_wait(used, &to.lock, episode)).collect();
    let lock = builder.lock(&to.lock.identity, source, used.key.space);
    if matches!(used.key.measure, Measure::FutexCall(_)) {
        let calls_without_sleep = Some(used.totals.timing.count);
        lock.sites.push(Site { calls_without_sleep, ..Site::new(used.stack.clone(), used.wait.access) });
    }
    lock.members = lock.members.max(to.lock.members);
    lock.open.extend(open);
    if wait.is_empty() {
        return;
    }
    lock.worst.extend(worst);
    lock.instances.extend(to.lock.instance.clone().map(|name| Instance {
        name,
        wait: wait.clone(),
        held_ns: None,
    }));
    lock.sites.push(Site { wait, phases, ..Site::new(used.stack.clone(), used.wait.access) });
}

fn mark_estimates(builder: &mut Builder<'_>, id: LockId, guesses: u64) {
    let Some(lock) = builder.locks.get_mut(&id) else { return };
    if guesses * WAITS_PER_HARMLESS_GUESS <= lock.sites.iter().map(|site| site.wait.count).sum() {
        return;
    }
    let members = lock.instances.iter_mut().map(|member| &mut member.wait);
    lock.sites.iter_mut().map(|site| &mut site.wait).chain(members).for_each(|wait| wait.sampled = true);
    if lock.identity.role != Role::Idle {
        builder.snapshot.blind_spots.insert(BlindSpot::UncertainRetries);
    }
}

/// Gives back the rows whose word no wait has named yet.
pub(super) fn add(builder: &mut Builder<'_>, header: &mut HeaderLocks, rows: Rows) -> Rows {
    let (mut uses, mut details) = (Vec::new(), Vec::new());
    for (key, totals) in rows {
        match classify(builder, &key) {
            Some((word, wait)) => uses.push(Use {
                stack: builder.stack(key.trace.as_ref()),
                layout: builder.layout(&key),
                key,
                totals,
                word,
                wait,
            }),
            None => details.push((key, totals)),
        }
    }
    // Heaviest first, and those without a stack last, as they go by their word.
    uses.sort_by_key(|used| (used.key.trace.is_none(), std::cmp::Reverse(used.totals.timing.total_ns)));

    let mut words = Words::default();
    let mut awaited_at: FxHashMap<&Trace, LockId> = FxHashMap::default();
    let mut watched: FxHashMap<LockId, Members> = FxHashMap::default();
    let mut guesses: FxHashMap<LockId, u64> = FxHashMap::default();
    for (used, own) in uses.iter().zip(destinations(builder, header, &uses)) {
        let Some(own) = own else { continue };
        let (member, Totals { timing, span, .. }) = ((used.key.space, used.word), &used.totals);
        let by_word_alone = used.key.trace.is_none() && used.word != 0;
        let to = match by_word_alone.then(|| words.owner(member, *span, &used.stack)) {
            Some(Owner::Lock(of_word)) => of_word.clone(),
            _ => own,
        };
        let id = to.lock.identity.id;
        add_waits(builder, used, &to);
        if let Some(trace) = &used.key.trace {
            awaited_at.entry(trace).or_insert(id);
        }
        if matches!(used.key.measure, Measure::Watched(_)) && !to.times_itself {
            watched.entry(id).or_default().observed(member, timing.total_ns);
        }
        if to.takes_sleeps && used.totals.guesses > 0 {
            *guesses.entry(id).or_default() += used.totals.guesses;
        }
        words.add(member, to, *span, &used.stack);
    }
    guesses.into_iter().for_each(|(id, guesses)| mark_estimates(builder, id, guesses));

    let mut unjudged = FxHashSet::default();
    details.retain(|(key, totals)| {
        let (Measure::FutexThread { word, .. } | Measure::FutexBlame { word } | Measure::Holder { word, .. }) = key.measure
        else {
            return false;
        };
        let (member, ns) = ((key.space, word), totals.timing.total_ns);
        let stack = builder.stack(key.trace.as_ref());
        let to = match words.owner(member, totals.span, &stack) {
            Owner::Lock(to) => to,
            Owner::Unnamed => return true,
            Owner::Ambiguous => {
                if matches!(key.measure, Measure::Holder { .. }) {
                    unjudged.insert(member);
                }
                builder.snapshot.blind_spots.insert(BlindSpot::ReusedAddress);
                return false;
            }
        };
        let id = to.lock.identity.id;
        let process = key.trace.as_ref().map(|trace| builder.context.processes.get(trace.space));
        let Some(lock) = builder.locks.get_mut(&id) else { return false };
        match key.measure {
            Measure::FutexBlame { .. } => {
                lock.holders.push(Blame { stack, process, source: BlameSource::Waker, blamed_ns: ns });
            }
            Measure::FutexThread { tid, .. } if to.takes_sleeps => lock.threads.push(thread_wait(key.space, tid, totals)),
            Measure::Holder { state, .. } if !to.times_itself => {
                let awaited = key.trace.as_ref().and_then(|trace| awaited_at.get(trace).copied());
                watched.entry(id).or_default().held(member, holders::activity(state, stack, awaited, ns));
            }
            _ => {}
        }
        false
    });
    for (id, members) in watched {
        if let Some(lock) = builder.locks.get_mut(&id) {
            members.add_to(lock, &unjudged);
        }
    }
    details
}
