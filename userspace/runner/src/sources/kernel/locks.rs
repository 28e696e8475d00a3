//! Turns the kernel source's rows into named locks, with their holds and holders.

use super::rows::{KernelLock, KernelMeasure};
use super::sampled_blame::SampledBlame;
use crate::capture::{Capture, RowKey, Rows, Totals};
use crate::claims::{Named, Sighting};
use crate::join::Join;
use lockscope_model::report::WeightedStack;
use lockscope_model::{
    Access, Blame, BlameSource, Instance, LockIdentity, LockKind, LockStats, Occupancy, Phases, Process,
    Site, Text, Timing, WaitSource,
};
use lockscope_symbols::kernel::{KernelStack, KernelSymbols, is_interruption};
use rustc_hash::FxHashMap;
use std::sync::Arc;

struct Row {
    lock: KernelLock,
    measure: KernelMeasure,
    stack: KernelStack,
    key: RowKey,
    totals: Totals,
}

impl Row {
    fn sighting(&self) -> Sighting<'_> {
        let address = match self.measure {
            KernelMeasure::Thread { instance, .. } | KernelMeasure::MemberHold { instance } => instance,
            _ => self.lock.group,
        };
        Sighting { space: 0, address, taken_at: self.measure.is_use().then_some(&self.stack.stack) }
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

/// Null for a lock that is no class.
fn member_name(lock: &Named, instance: u64) -> Option<Text> {
    let class = &lock.identity.name;
    match (&lock.instance, u32::try_from(instance)) {
        (Some(name), _) => (name != class).then(|| name.clone()),
        (None, Ok(0)) => None,
        (None, Ok(pid)) => Some(format!("{class} (pid {pid})").into()),
        (None, Err(_)) => Some(format!("{class} ({instance:#x})").into()),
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

/// A claimed lock keeps its name, and any other is named from the kernel.
fn names(
    rows: &[Row],
    wait_queues: &[Arc<LockIdentity>],
    capture: &mut Capture<'_>,
    join: &mut Join,
) -> FxHashMap<KernelLock, Named> {
    let claimed = capture.claims.identify(&rows.iter().map(Row::sighting).collect::<Vec<_>>());
    let mut found = FxHashMap::default();
    for (row, claim) in rows.iter().zip(claimed) {
        let named = match row.lock.kind {
            LockKind::WaitQueue => {
                wait_queues.get(row.lock.group.wrapping_sub(1) as usize).cloned().map(Named::from)
            }
            _ => claim,
        };
        found.extend(named.map(|named| (row.lock, named)));
    }
    let symbols = &mut capture.kernel_symbols;
    let unnamed: Vec<_> = rows.iter().filter(|row| !found.contains_key(&row.lock)).collect();
    for row in unnamed.iter().filter(|row| row.measure.is_use()) {
        symbols.observe(row.lock.group, row.lock.kind, &row.stack, row.totals.timing.count);
    }
    join.snapshot.aliases.extend(symbols.settle());
    for row in unnamed {
        found.entry(row.lock).or_insert_with(|| symbols.lock(row.lock.group, row.lock.kind).into());
    }
    found
}

fn add_use(lock: &mut LockStats, row: &Row, to: &Named, capture: &mut Capture<'_>) {
    let (stack, timing) = (&row.stack.stack, row.totals.timing.clone());
    if let KernelMeasure::OpenWait { instance, .. } = row.measure {
        let member = member_name(to, instance).unwrap_or_else(|| lock.identity.name.clone());
        lock.open
            .extend(row.totals.open.iter().map(|episode| episode.open_wait(stack.clone(), member.clone())));
    }
    match row.measure {
        KernelMeasure::Wait(access) | KernelMeasure::OpenWait { access, .. } => {
            for mut wait in capture.worst(&row.totals.worst, stack) {
                if wait.holder_stack.take_if(|holder| is_interruption(holder)).is_some() {
                    (wait.hold, wait.wake_up) = (None, None);
                }
                lock.worst.push(wait);
            }
            lock.sites.push(Site { wait: timing, phases: row.phases(), ..row.site(access) });
        }
        KernelMeasure::Hold(access, source) => {
            lock.hold_source = Some(source);
            lock.sites.push(Site { hold: Some(timing), ..row.site(access) });
        }
        _ => {}
    }
}

fn add_detail(lock: &mut LockStats, row: &Row, to: &Named, samples: &SampledBlame) {
    let timing = &row.totals.timing;
    match row.measure {
        KernelMeasure::Blame { source: BlameSource::Waker, .. } if is_interruption(&row.stack.stack) => {}
        KernelMeasure::Blame { pid, source, sampled } => lock.holders.push(Blame {
            stack: row.stack.stack.clone(),
            process: Some(Process { pid, name: row.totals.thread.clone().unwrap_or_default() }),
            source,
            blamed_ns: if sampled { samples.fit(source, timing.total_ns) } else { timing.total_ns },
        }),
        KernelMeasure::Thread { instance, tid } | KernelMeasure::OpenWait { instance, tid, .. } => {
            lock.threads.push(row.totals.of_thread(row.key.space, tid));
            let wait = Timing { histogram: Default::default(), ..timing.clone() };
            lock.instances.extend(member_name(to, instance).map(|name| Instance {
                name,
                wait,
                held_ns: None,
            }));
        }
        KernelMeasure::MemberHold { instance } => {
            let (wait, held_ns) = (Timing::default(), Some(timing.total_ns));
            lock.instances.extend(member_name(to, instance).map(|name| Instance { name, wait, held_ns }));
        }
        _ => {}
    }
}

/// Gives back the rows of locks for which this interval has neither a wait nor a hold. If all holds are seen,
/// they add up to a utilisation.
pub(super) fn add(
    rows: Rows,
    wait_queues: &[Arc<LockIdentity>],
    sees_all_holds: bool,
    capture: &mut Capture<'_>,
    join: &mut Join,
) -> Rows {
    let rows = rows.into_iter().filter_map(|(key, totals)| {
        let (lock, measure) = KernelMeasure::decode(key.measure)?;
        let in_kernel = key.trace.as_ref().filter(|_| measure != KernelMeasure::Origin);
        let stack = in_kernel.map(|trace| capture.kernel_symbols.stack(&trace.addresses));
        Some(Row { lock, measure, stack: stack.unwrap_or_default(), key, totals })
    });
    let mut rows: Vec<Row> = rows.collect();
    fold_exit_locks(&mut capture.kernel_symbols, &mut rows);
    let names = names(&rows, wait_queues, capture, join);

    let mut samples = FxHashMap::<KernelLock, SampledBlame>::default();
    for row in &rows {
        samples.entry(row.lock).or_default().add(row.measure, &row.totals);
        let to = &names[&row.lock];
        // The waits of a claimed lock may all be in its owner's rows.
        if row.measure.is_use() || to.owner.is_some() {
            let source = if row.lock.kind == LockKind::WaitQueue {
                WaitSource::Scheduler
            } else {
                WaitSource::Tracepoint
            };
            add_use(join.lock(to, source, None), row, to, capture);
        }
    }
    let (mut unnamed, observed_ns) = (Rows::new(), join.snapshot.duration_ns);
    for row in rows {
        let to = &names[&row.lock];
        let Some(lock) = join.own.get_mut(&to.key()) else {
            unnamed.push((row.key, row.totals));
            continue;
        };
        lock.processes.extend(capture.processes.get(row.key.space));
        add_detail(lock, &row, to, &samples[&row.lock]);
        if row.measure == KernelMeasure::Origin {
            let (stack, ns) = (capture.stack(row.key.trace.as_ref()), row.totals.timing.total_ns);
            lock.origins.push(WeightedStack { ns, stack });
        }
        if sees_all_holds && matches!(row.measure, KernelMeasure::MemberHold { .. }) {
            let busiest = lock.occupancy.get_or_insert(Occupancy { observed_ns, ..Occupancy::default() });
            busiest.held_ns = busiest.held_ns.max(row.totals.timing.total_ns);
        }
    }
    unnamed
}
