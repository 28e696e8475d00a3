//! Kernel locks: their waits, holds and holders.

use super::header::{Call, HeaderLocks};
use super::sampled_blame::SampledBlame;
use super::{Builder, Rows, thread_wait};
use crate::capture::tally::{TallyKey, Totals};
use lockscope_model::{
    Access, Blame, BlameSource, Instance, LockId, LockKind, LockStats, Occupancy, OpenWait, Phases, Process,
    Site, Stack, Text, Timing, WaitSource, Waiter, WaiterId,
};
use lockscope_probe::kernel::{KernelLock, KernelMeasure};
use lockscope_probe::{Measure, pid_of};
use lockscope_symbols::NamedLock;
use lockscope_symbols::kernel::{KernelStack, KernelSymbols, is_interruption};
use rustc_hash::FxHashMap;

struct Row {
    lock: KernelLock,
    measure: KernelMeasure,
    stack: KernelStack,
    key: TallyKey,
    totals: Totals,
}

/// Where the rows of one lock go.
struct Destination {
    lock: NamedLock,
    source: WaitSource,
}

impl Row {
    fn call(&self) -> Option<Call> {
        let caller = self.stack.stack.caller().filter(|_| self.measure.is_use())?;
        Some((caller.function.clone(), caller.function_offset))
    }

    fn address(&self) -> u64 {
        match self.measure {
            KernelMeasure::Thread { instance, .. } | KernelMeasure::MemberHold { instance } => instance,
            _ => self.lock.group,
        }
    }

    fn site(&self, access: Access) -> Site {
        let on_rt_mutex = self.stack.built_on_rt_mutex.filter(|_| self.lock.kind == LockKind::RtMutex);
        Site::new(self.stack.stack.clone(), on_rt_mutex.map_or(access, |(_, access)| access))
    }

    fn phases(&self) -> Phases {
        let total_ns = self.totals.timing.total_ns;
        let (spinning_ns, asleep_ns) = match self.lock.kind {
            LockKind::Spinlock | LockKind::Rwlock => (Some(total_ns), None),
            LockKind::Mutex => {
                (Some(self.totals.part_ns.min(total_ns)), Some(total_ns.saturating_sub(self.totals.part_ns)))
            }
            // It spins while the owner runs, and no event says for how long.
            LockKind::RtMutex => (None, None),
            _ => (None, Some(total_ns)),
        };
        Phases { spinning_ns, asleep_ns, runnable_ns: None }
    }
}

impl Destination {
    /// Null for a lock that is no class.
    fn instance(&self, instance: u64) -> Option<Text> {
        let class = &self.lock.identity.name;
        match (&self.lock.instance, u32::try_from(instance)) {
            (Some(name), _) => (name != class).then(|| name.clone()),
            (None, Ok(0)) => None,
            (None, Ok(pid)) => Some(format!("{class} (pid {pid})").into()),
            (None, Err(_)) => Some(format!("{class} ({instance:#x})").into()),
        }
    }
}

/// Counts a wait for the spinlock that OpenZFS holds while it unlocks a mutex as spinning for that mutex.
fn fold_exit_locks(symbols: &mut KernelSymbols, rows: &mut Vec<Row>) {
    let uses = rows.iter().filter(|row| row.measure.is_use());
    let uses: Vec<_> = uses.map(|row| (row.lock.group, row.lock.kind, &row.stack)).collect();
    let mutexes = symbols.exit_locks(&uses);
    rows.retain_mut(|row| {
        let mutex = mutexes.get(&row.lock.group).filter(|_| row.lock.kind == LockKind::Spinlock);
        let Some(mutex) = mutex else { return true };
        row.lock = KernelLock { group: mutex.group, kind: LockKind::Mutex };
        if row.measure.is_wait() {
            row.totals.part_ns = row.totals.timing.total_ns;
        }
        if let KernelMeasure::Thread { instance, .. } | KernelMeasure::OpenWait { instance, .. } =
            &mut row.measure
        {
            *instance = instance.saturating_sub(mutex.distance);
        }
        // Its holds overlap those of the mutex.
        !matches!(row.measure, KernelMeasure::Hold(..) | KernelMeasure::MemberHold { .. })
    });
}

/// A lock with the probe header keeps that name, and any other is named from the kernel.
fn destinations(
    builder: &mut Builder<'_>,
    header: &mut HeaderLocks,
    rows: &[Row],
) -> FxHashMap<KernelLock, Destination> {
    let mut found = FxHashMap::default();
    for row in rows {
        if let Some(call) = row.call() {
            header.learn_call(0, row.address(), call);
        }
    }
    let kernel = &mut *builder.context.kernel;
    for row in rows {
        let (identity, source) = match row.lock.kind {
            LockKind::WaitQueue => (
                kernel.wait_queues.get(row.lock.group.wrapping_sub(1) as usize).cloned(),
                WaitSource::Scheduler,
            ),
            _ => (
                header.find(0, row.address(), row.call()).map(|member| member.lock.identity),
                WaitSource::ProbeHeader,
            ),
        };
        let lock = identity.map(|identity| NamedLock { identity, instance: None, members: None });
        found.extend(lock.map(|lock| (row.lock, Destination { lock, source })));
    }
    let unnamed: Vec<_> = rows.iter().filter(|row| !found.contains_key(&row.lock)).collect();
    for row in unnamed.iter().filter(|row| row.measure.is_use()) {
        kernel.symbols.observe(row.lock.group, row.lock.kind, &row.stack, row.totals.timing.count);
    }
    builder.snapshot.aliases.extend(kernel.symbols.settle());
    for row in unnamed {
        let lock = || kernel.symbols.lock(row.lock.group, row.lock.kind);
        found.entry(row.lock).or_insert_with(|| Destination { lock: lock(), source: WaitSource::Tracepoint });
    }
    found
}

fn add_use(builder: &mut Builder<'_>, row: &Row, to: &Destination) {
    let (stack, timing) = (&row.stack.stack, row.totals.timing.clone());
    let mut worst = builder.worst(&row.totals.worst, stack);
    for wait in &mut worst {
        wait.holder_stack.take_if(|holder| is_interruption(holder));
    }
    let lock = builder.lock(&to.lock.identity, to.source, row.key.space);
    lock.members = lock.members.max(to.lock.members);
    if let KernelMeasure::OpenWait { instance, .. } = row.measure {
        add_open(lock, row, stack, to.instance(instance));
    }
    match row.measure {
        _ if to.source == WaitSource::ProbeHeader => {}
        KernelMeasure::Wait(access) | KernelMeasure::OpenWait { access, .. } => {
            lock.worst.extend(worst);
            lock.sites.push(Site { wait: timing, phases: row.phases(), ..row.site(access) });
        }
        KernelMeasure::Hold(access, source) => {
            lock.hold_source = Some(source);
            lock.sites.push(Site { hold: Some(timing), ..row.site(access) });
        }
        _ => {}
    }
}

fn add_open(lock: &mut LockStats, row: &Row, stack: &Stack, instance: Option<Text>) {
    let instance = instance.unwrap_or_else(|| lock.identity.name.clone());
    lock.open.extend(row.totals.open.iter().map(|episode| OpenWait {
        pid: episode.pid,
        waiter: Waiter::thread(episode.tid, episode.thread.clone()),
        instance: instance.clone(),
        waited_ns: episode.ns,
        began_before_trace: false,
        stack: stack.clone(),
        owner: None,
    }));
}

fn add_detail(builder: &mut Builder<'_>, row: &Row, to: &Destination, samples: &SampledBlame) {
    let (timing, space) = (&row.totals.timing, row.key.space);
    let lock = builder.lock(&to.lock.identity, to.source, space);
    match row.measure {
        KernelMeasure::Blame { source: BlameSource::Waker, .. } if is_interruption(&row.stack.stack) => {}
        KernelMeasure::Blame { pid, source, sampled } => lock.holders.push(Blame {
            stack: row.stack.stack.clone(),
            process: Some(Process { pid, name: row.totals.thread.clone().unwrap_or_default() }),
            source,
            blamed_ns: if sampled { samples.fit(source, timing.total_ns) } else { timing.total_ns },
        }),
        // The header's rows are the kernel's, and so know a thread but not its process.
        KernelMeasure::Thread { tid, .. } if to.source == WaitSource::ProbeHeader => {
            lock.threads
                .iter_mut()
                .filter(|thread| thread.waiter.id == WaiterId::thread(tid))
                .for_each(|thread| thread.pid = pid_of(space));
        }
        _ if to.source == WaitSource::ProbeHeader => {}
        KernelMeasure::Thread { instance, tid } | KernelMeasure::OpenWait { instance, tid, .. } => {
            lock.threads.push(thread_wait(space, tid, &row.totals));
            let wait = Timing { histogram: Default::default(), ..timing.clone() };
            lock.instances.extend(to.instance(instance).map(|name| Instance { name, wait, held_ns: None }));
        }
        KernelMeasure::MemberHold { instance } => {
            let (wait, held_ns) = (Timing::default(), Some(timing.total_ns));
            lock.instances.extend(to.instance(instance).map(|name| Instance { name, wait, held_ns }));
        }
        _ => {}
    }
}

/// Gives back the rows of locks for which this interval has neither a wait nor a hold.
pub(super) fn add(builder: &mut Builder<'_>, header: &mut HeaderLocks, rows: Rows) -> Rows {
    let rows = rows.into_iter().filter_map(|(key, totals)| {
        let Measure::Kernel(lock, measure) = key.measure else { return None };
        let stack = key.trace.as_ref().map(|trace| builder.context.kernel.symbols.stack(&trace.addresses));
        Some(Row { lock, measure, stack: stack.unwrap_or_default(), key, totals })
    });
    let mut rows: Vec<Row> = rows.collect();
    fold_exit_locks(&mut builder.context.kernel.symbols, &mut rows);
    let destinations = destinations(builder, header, &rows);
    for row in rows.iter().filter(|row| row.measure.is_use()) {
        add_use(builder, row, &destinations[&row.lock]);
    }
    builder.snapshot.blind_spots.extend(builder.context.kernel.blind_spots(!rows.is_empty()));

    let mut samples = FxHashMap::<KernelLock, SampledBlame>::default();
    for row in &rows {
        samples.entry(row.lock).or_default().add(row.measure, &row.totals);
    }
    let mut unclaimed = Rows::new();
    let mut busiest = FxHashMap::<LockId, u64>::default();
    for row in rows {
        let to = &destinations[&row.lock];
        if !builder.locks.contains_key(&to.lock.identity.id) {
            unclaimed.push((row.key, row.totals));
            continue;
        }
        add_detail(builder, &row, to, &samples[&row.lock]);
        if matches!(row.measure, KernelMeasure::MemberHold { .. }) && to.source == WaitSource::Tracepoint {
            let held_ns = busiest.entry(to.lock.identity.id).or_default();
            *held_ns = row.totals.timing.total_ns.max(*held_ns);
        }
    }
    let observed_ns = builder.context.duration_ns;
    for (id, held_ns) in busiest.into_iter().filter(|_| builder.context.kernel.sees_all_holds) {
        if let Some(lock) = builder.locks.get_mut(&id) {
            lock.occupancy = Some(Occupancy { held_ns, observed_ns, activities: Vec::new() });
        }
    }
    unclaimed
}
