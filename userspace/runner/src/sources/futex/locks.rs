//! Turns futex waits and spinning into named locks, with their holders.

use super::burn::Burn;
use super::calls::{self, metric};
use super::holders::{self, Members};
use super::owners::Owners;
use super::queues;
use super::words::{Owner, Words};
use crate::capture::{Capture, Episode, RowKey, Rows, Totals, Trace};
use crate::claims::{LockKey, Named, Sighting};
use crate::join::Join;
use crate::timed_waits;
use lockscope_model::{
    Access, Blame, BlameSource, BlindSpot, Instance, LockId, LockIdentity, LockKind, OpenWait, Role, Site,
    Stack, Timing, WaitSource,
};
use lockscope_probe::abi::{futex_metric as m, wait_end};
use lockscope_symbols::{FutexWait, LockUse, READS_MACHINE_CODE, SpaceId};
use rustc_hash::{FxHashMap, FxHashSet};

/// A row that tells which lock it is about: by its word, and by the stack that classifies it.
struct Use {
    key: RowKey,
    totals: Totals,
    layout: SpaceId,
    wait: FutexWait,
    stack: Stack,
}

impl Use {
    fn sighting(&self) -> Sighting<'_> {
        let address = self.wait.lock_address.unwrap_or(self.key.measure.lock);
        Sighting {
            space: self.key.space,
            address,
            taken_at: (self.wait.role != Role::Idle).then_some(&self.stack),
        }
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

fn classify(key: &RowKey, capture: &mut Capture<'_>) -> Option<FutexWait> {
    match metric(key.measure) {
        m::METRIC_FUTEX_WAIT | m::METRIC_FUTEX_CALL | m::METRIC_WATCHED => {
            let lost = || Trace::native(key.space, capture.layout(key), Default::default());
            let wait = calls::classify_fully(
                key.measure,
                &key.trace.clone().unwrap_or_else(lost),
                &mut capture.symbols,
            );
            // Word 0 is a row that was merged for lack of room.
            Some(if key.measure.lock == 0 {
                FutexWait { lock_address: None, owner: None, ..wait }
            } else {
                wait
            })
        }
        m::METRIC_SPIN if calls::is_spinning(key.trace.as_ref()?, &mut capture.symbols) => {
            classify_running(key, capture)
        }
        _ => None,
    }
}

fn classify_running(key: &RowKey, capture: &mut Capture<'_>) -> Option<FutexWait> {
    let trace = key.trace.as_ref()?;
    capture.symbols.classify_running(trace.layout, &trace.addresses, key.measure.lock)
}

/// Moves the rows that `classify` knows from `rows` to `uses`.
fn take_uses(
    rows: &mut Rows,
    uses: &mut Vec<Use>,
    capture: &mut Capture<'_>,
    classify: impl Fn(&RowKey, &mut Capture<'_>) -> Option<FutexWait>,
) {
    for (key, totals) in std::mem::take(rows) {
        match classify(&key, capture) {
            Some(wait) => {
                let (stack, layout) = (capture.stack(key.trace.as_ref()), capture.layout(&key));
                uses.push(Use { key, totals, layout, wait, stack });
            }
            None => rows.push((key, totals)),
        }
    }
}

/// Heaviest first, and those without a stack last, as they go by their word. Then the locks that never slept.
fn find_uses(rows: &mut Rows, burn: &Burn, capture: &mut Capture<'_>) -> Vec<Use> {
    let mut uses = Vec::new();
    take_uses(rows, &mut uses, capture, classify);
    uses.sort_by_key(|used| (used.key.trace.is_none(), std::cmp::Reverse(used.totals.timing.total_ns)));
    let awaited: FxHashSet<_> = uses.iter().map(|used| (used.key.space, used.sighting().address)).collect();
    take_uses(rows, &mut uses, capture, |key, capture| {
        let is_news =
            metric(key.measure) == m::METRIC_LOCK_CPU && !awaited.contains(&(key.space, key.measure.lock));
        (is_news && burn.is_contended(key)).then(|| classify_running(key, capture))?
    });
    uses
}

/// One for each use. A claimed lock keeps its name, and the rest are named from the program.
fn names(uses: &[Use], capture: &mut Capture<'_>, join: &mut Join) -> Vec<Named> {
    let claimed = capture.claims.identify(&uses.iter().map(Use::sighting).collect::<Vec<_>>());
    let unclaimed = uses.iter().zip(&claimed).filter(|(_, claim)| claim.is_none());
    let named = capture.symbols.name_locks(&unclaimed.map(|(used, _)| used.lock_use()).collect::<Vec<_>>());
    join.snapshot.aliases.extend(named.aliases);
    let is_named_by_call = |lock: &LockIdentity| {
        lock.role == Role::Contention && lock.address.is_none() && lock.name.contains('@')
    };
    if !READS_MACHINE_CODE && named.locks.iter().any(|lock| is_named_by_call(&lock.identity)) {
        join.snapshot.blind_spots.extend([BlindSpot::NoHeapLockNames]);
    }
    let mut named = named.locks.into_iter();
    claimed.into_iter().filter_map(|claim| claim.or_else(|| named.next().map(Named::from))).collect()
}

fn open_wait(used: &Use, lock: &Named, episode: &Episode, owners: &Owners) -> OpenWait {
    let instance = lock.instance.clone().unwrap_or_else(|| lock.identity.name.clone());
    OpenWait { owner: owners.of(episode, &used.wait), ..episode.open_wait(used.stack.clone(), instance) }
}

fn add_waits(
    used: &Use,
    to: &Named,
    burn: &Burn,
    owners: &Owners,
    capture: &mut Capture<'_>,
    join: &mut Join,
) {
    let (timing, mut site) = (&used.totals.timing, Site::new(used.stack.clone(), used.wait.access));
    let mut source = WaitSource::Scheduler;
    match metric(used.key.measure) {
        m::METRIC_FUTEX_WAIT => {
            (site.wait, site.phases) = (timing.clone(), timed_waits::phases(&used.totals));
            site.cpu_ns = join.snapshot.lock_cpu_ns.filter(|_| used.wait.role == Role::Contention).map(|_| 0);
        }
        m::METRIC_LOCK_CPU => {
            site.cpu_ns = Some(burn.estimate_ns(&used.key, timing.total_ns));
            source = if used.wait.kind == LockKind::Spinlock { WaitSource::Timer } else { source };
        }
        m::METRIC_SPIN => {
            site.wait = Timing { total_ns: timing.total_ns, sampled: true, ..Timing::default() };
            (source, site.phases.spinning_ns) = (WaitSource::Timer, Some(timing.total_ns));
        }
        m::METRIC_FUTEX_CALL => site.calls_without_sleep = Some(timing.count),
        _ => {}
    }
    let lock = join.lock(to, source, capture.processes.get(used.key.space));
    lock.open.extend(used.totals.open.iter().map(|episode| open_wait(used, to, episode, owners)));
    if !site.wait.is_empty() {
        lock.worst.extend(capture.worst(&used.totals.worst, &used.stack));
        lock.instances.extend(to.instance.clone().map(|name| Instance {
            name,
            wait: site.wait.clone(),
            held_ns: None,
        }));
    } else if site.calls_without_sleep.is_none() && site.cost_ns() == 0 {
        return;
    }
    lock.sites.push(site);
}

/// A sample goes to the lock that a wait, or a contended sample, has named at its address.
fn add_cpu(rows: &mut Rows, words: &Words, burn: &Burn, capture: &mut Capture<'_>, join: &mut Join) {
    let is_sample = |key: &RowKey| matches!(metric(key.measure), m::METRIC_LOCK_CPU | m::METRIC_FUTEX_CPU);
    for (key, totals) in rows.extract_if(.., |(key, _)| is_sample(key) && key.measure.lock != 0) {
        let word = (key.space, key.measure.lock);
        if !words.is_named(word) {
            continue;
        }
        let stack = capture.stack(key.trace.as_ref());
        if let Owner::Lock(to) = words.owner(word, totals.span, &stack)
            && let Some(lock) = join.own.get_mut(&to.key()).filter(|it| it.identity.role == Role::Contention)
        {
            let cpu_ns = Some(burn.estimate_ns(&key, totals.timing.total_ns));
            lock.sites.push(Site { cpu_ns, ..Site::new(stack, Access::Exclusive) });
        }
    }
}

/// Gives back the rows whose word no wait has named yet.
pub(super) fn add(
    mut details: Rows,
    burn: &Burn,
    owners: &Owners,
    capture: &mut Capture<'_>,
    join: &mut Join,
) -> Rows {
    let uses = find_uses(&mut details, burn, capture);
    let mut words = Words::default();
    let mut awaited_at: FxHashMap<&Trace, LockId> = FxHashMap::default();
    let mut watched: FxHashMap<LockKey, Members> = FxHashMap::default();
    let mut guesses: FxHashMap<LockKey, u64> = FxHashMap::default();
    let mut with_own_words = FxHashSet::default();
    for (used, own) in uses.iter().zip(names(&uses, capture, join)) {
        let (member, Totals { timing, span, .. }) = ((used.key.space, used.key.measure.lock), &used.totals);
        let by_word_alone = used.key.trace.is_none() && member.1 != 0;
        let to = match by_word_alone.then(|| words.owner(member, *span, &used.stack)) {
            Some(Owner::Lock(of_word)) => of_word.clone(),
            _ => own,
        };
        let id = to.key();
        add_waits(used, &to, burn, owners, capture, join);
        with_own_words.extend(used.wait.lock_address.is_none().then_some(id));
        if let Some(trace) = &used.key.trace {
            awaited_at.entry(trace).or_insert(to.identity.id);
        }
        if metric(used.key.measure) == m::METRIC_WATCHED {
            watched.entry(id).or_default().observed(member, timing.total_ns);
        }
        if used.totals.guesses > 0 && to.owner.is_none() {
            *guesses.entry(id).or_default() += used.totals.guesses;
        }
        // Samples inside lock functions have the lock's address, and not its word's.
        if let Some(address) = used.wait.lock_address.filter(|&address| address != member.1) {
            words.add((member.0, address), to.clone(), *span, &used.stack);
        }
        words.add(member, to, *span, &used.stack);
    }
    guesses.into_iter().for_each(|(id, guesses)| timed_waits::mark_estimates(join, id, guesses));
    join.own
        .iter_mut()
        .filter(|(id, _)| with_own_words.contains(id))
        .for_each(|(_, lock)| queues::follow(lock));

    add_cpu(&mut details, &words, burn, capture, join);
    let mut unjudged = FxHashSet::default();
    details.retain(|(key, totals)| {
        let metric @ (m::METRIC_FUTEX_THREAD | m::METRIC_FUTEX_BLAME | m::METRIC_HOLDER) =
            metric(key.measure)
        else {
            return false;
        };
        let (member, ns) = ((key.space, key.measure.lock), totals.timing.total_ns);
        let stack = capture.stack(key.trace.as_ref());
        let id = match words.owner(member, totals.span, &stack) {
            Owner::Lock(to) => to.key(),
            Owner::Unnamed => return true,
            Owner::Ambiguous => {
                unjudged.extend((metric == m::METRIC_HOLDER).then_some(member));
                join.snapshot.blind_spots.insert(BlindSpot::ReusedAddress);
                return false;
            }
        };
        let Some(lock) = join.own.get_mut(&id) else { return false };
        match metric {
            m::METRIC_FUTEX_BLAME => {
                let process = key.trace.as_ref().and_then(|trace| capture.processes.get(trace.space));
                let (is_lock, brings_work) = (lock.identity.role == Role::Contention, key.measure.aux == 1);
                if !is_lock {
                    lock.wakers.push(
                        totals.of_thread(key.space, if brings_work { 0 } else { key.measure.detail as u32 }),
                    );
                }
                let source = if brings_work && !is_lock { BlameSource::Event } else { BlameSource::Waker };
                lock.holders.push(Blame { stack, process, source, blamed_ns: ns });
            }
            m::METRIC_FUTEX_THREAD => {
                lock.threads.push(totals.of_thread(key.space, key.measure.aux));
                match wait_end(key.measure.detail as u32) {
                    wait_end::WAIT_IN_TIME => _ = lock.timeouts.get_or_insert(0),
                    wait_end::WAIT_TIMED_OUT => *lock.timeouts.get_or_insert(0) += totals.timing.count,
                    _ => {}
                }
            }
            _ => {
                let awaited = key.trace.as_ref().and_then(|trace| awaited_at.get(trace).copied());
                watched
                    .entry(id)
                    .or_default()
                    .held(member, holders::activity(key.measure, stack, awaited, ns));
            }
        }
        false
    });
    for (id, members) in watched {
        if let Some(lock) = join.own.get_mut(&id) {
            members.add_to(lock, &unjudged);
        }
    }
    details
}
