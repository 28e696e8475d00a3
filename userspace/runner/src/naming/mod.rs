//! Names an interval's rows and gathers them by lock, into a snapshot.

mod futex;
mod header;
mod holders;
mod kernel;
mod sampled_blame;
mod words;

use crate::capture::tally::{Episode, Interval, TallyKey, Totals};
use crate::capture::{Processes, Trace};
use crate::kernel::KernelSource;
use lockscope_model::{
    LockId, LockIdentity, LockStats, Snapshot, Stack, ThreadWait, WaitSource, Waiter, WorstWait, merge,
};
use lockscope_probe::{Measure, pid_of};
use lockscope_symbols::{SpaceId, Symbolizer};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;

type Rows = Vec<(TallyKey, Totals)>;

pub(crate) struct Context<'a> {
    pub symbols: &'a mut Symbolizer,
    pub kernel: &'a mut KernelSource,
    pub processes: &'a Processes,
    pub trace_started_at: u64,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub timer_runs: bool,
}

/// A snapshot in the making, which each source adds to.
struct Builder<'a> {
    context: Context<'a>,
    snapshot: Snapshot,
    locks: FxHashMap<LockId, LockStats>,
    users: FxHashSet<(LockId, u64)>,
}

#[derive(Default)]
pub(crate) struct Namer {
    pub header: header::HeaderLocks,
}

impl Namer {
    /// Also gives the rows that belong to a lock which has no name yet.
    pub fn name(&mut self, interval: Interval, context: Context<'_>) -> (Snapshot, Rows) {
        let Context { start_ns, duration_ns, .. } = context;
        let snapshot = Snapshot { start_ns, duration_ns, lost: interval.lost, ..Snapshot::default() };
        let mut builder =
            Builder { context, snapshot, locks: FxHashMap::default(), users: FxHashSet::default() };
        let (header_rows, other_rows): (Rows, Rows) =
            interval.rows.into_iter().partition(|(key, _)| header::class_of(key.measure).is_some());

        builder.add_lock_cpu(&other_rows);
        self.header.add(&mut builder, &header_rows);
        let (kernel_rows, user_rows): (Rows, Rows) =
            other_rows.into_iter().partition(|(key, _)| matches!(key.measure, Measure::Kernel(..)));
        let mut unclaimed = futex::add(&mut builder, &mut self.header, user_rows);
        unclaimed.extend(kernel::add(&mut builder, &mut self.header, kernel_rows));
        (builder.finish(), unclaimed)
    }
}

impl Builder<'_> {
    fn stack(&mut self, trace: Option<&Trace>) -> Stack {
        let Some(trace) = trace else { return Stack::default() };
        if trace.space == 0 {
            return self.context.kernel.symbols.stack(&trace.addresses).stack;
        }
        self.context.symbols.stack(trace.layout, &trace.addresses)
    }

    fn layout(&self, key: &TallyKey) -> SpaceId {
        key.trace.as_ref().map_or_else(|| self.context.processes.layout(key.space), |trace| trace.layout)
    }

    /// The first source to name a lock supplies its waits. `space` is the process that used it, or 0.
    fn lock(&mut self, identity: &Arc<LockIdentity>, source: WaitSource, space: u64) -> &mut LockStats {
        let lock = self.locks.entry(identity.id).or_insert_with(|| LockStats::new(identity.clone(), source));
        if space != 0 && self.users.insert((identity.id, space)) {
            lock.processes.push(self.context.processes.get(space));
        }
        lock
    }

    fn worst(&mut self, episodes: &[Episode], stack: &Stack) -> Vec<WorstWait> {
        let started_at = self.context.trace_started_at;
        let worst = episodes.iter().map(|episode| WorstWait {
            at_ns: episode.started_at.saturating_sub(started_at),
            wait_ns: episode.ns,
            waiter: Waiter::thread(episode.tid, episode.thread.clone()),
            stack: stack.clone(),
            holder_stack: episode.holder.as_ref().map(|holder| self.stack(Some(holder))),
        });
        worst.collect()
    }

    fn add_lock_cpu(&mut self, rows: &Rows) {
        let (symbols, processes) = (&mut *self.context.symbols, self.context.processes);
        let in_lock_code = rows.iter().filter(|(key, _)| match key.measure {
            Measure::Cpu { ip: Some(ip) } => symbols.is_lock_code(processes.layout(key.space), ip),
            Measure::Cpu { ip: None } => true,
            _ => false,
        });
        let ns = in_lock_code.map(|(_, totals)| totals.timing.total_ns).sum();
        self.snapshot.lock_cpu_ns = self.context.timer_runs.then_some(ns);
    }

    fn finish(mut self) -> Snapshot {
        self.snapshot.blind_spots.extend(crate::privileges::closed_processes(self.context.processes.alive()));
        for space in self.context.processes.spaces() {
            self.snapshot
                .blind_spots
                .extend(self.context.symbols.blind_spots(self.context.processes.layout(space)));
        }
        for mut lock in self.locks.into_values() {
            merge::compact(&mut lock, &mut self.snapshot.lost);
            self.snapshot.locks.push(lock);
        }
        self.snapshot
    }
}

fn thread_wait(space: u64, tid: u32, totals: &Totals) -> ThreadWait {
    let (count, total_ns) = (totals.timing.count, totals.timing.total_ns);
    ThreadWait {
        pid: pid_of(space),
        waiter: Waiter::thread(tid, totals.thread.clone().unwrap_or_default()),
        count,
        total_ns,
    }
}
