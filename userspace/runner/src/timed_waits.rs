//! Turns the rows of `bpf/shared/timed_wait.h` into locks.

use crate::capture::{Behind, Capture, RowKey, Rows, Shape, Totals};
use crate::claims::{LockKey, Named};
use crate::join::Join;
use lockscope_model::{
    Blame, BlameSource, BlindSpot, Instance, Phases, Process, Role, SingleWait, Site, WaitSource,
};
use lockscope_probe::abi::timed_row;
use lockscope_probe::{Key, Measure, Row, Single, WaitEnd};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// Past one guess about a retry in so many waits, a lock's figures are marked as estimates.
const WAITS_PER_HARMLESS_GUESS: u64 = 100;

/// The timed waits of one source, by the metric of their first row.
#[derive(Clone, Copy)]
pub(crate) struct TimedWaits(pub u32);

impl TimedWaits {
    pub fn row_of(self, measure: Measure) -> timed_row {
        timed_row(measure.metric.wrapping_sub(self.0))
    }

    pub fn owns(self, measure: Measure) -> bool {
        self.row_of(measure).0 < timed_row::TIMED_ROWS.0
    }

    /// For a source that has other rows too.
    pub fn take_own(self, rows: &mut Rows) -> Rows {
        rows.extract_if(.., |(key, _)| self.owns(key.measure)).collect()
    }

    pub fn shape_of(self, measure: Measure) -> Shape {
        match self.row_of(measure) {
            timed_row::TIMED_ROW_WAIT => Shape::Wait { by_address: false, needs_stack: false },
            _ => Shape::Detail,
        }
    }

    /// For each of the source's rows, from `Source::notice`.
    pub fn notice(self, row: &Row, capture: &mut Capture<'_>) {
        book_open_wait(row, self.0 + timed_row::TIMED_ROW_THREAD.0, capture);
    }

    /// `name` is asked about each row of waits. Gives back the threads and holders of waits that are still to come.
    pub fn add(
        self,
        rows: Rows,
        capture: &mut Capture<'_>,
        join: &mut Join,
        mut name: impl FnMut(&RowKey, &mut Capture<'_>) -> Named,
    ) -> Rows {
        let (mut waits, mut details): (Rows, Rows) =
            rows.into_iter().partition(|(key, _)| self.row_of(key.measure) == timed_row::TIMED_ROW_WAIT);
        waits.sort_by_key(|(_, totals)| Reverse(totals.timing.total_ns));
        let (mut names, mut guesses) = (FxHashMap::default(), FxHashMap::<LockKey, u64>::default());
        for (key, totals) in &waits {
            let named = name(key, capture);
            add_waits(key, totals, &named, capture, join);
            names.entry((key.space, key.measure.lock)).or_insert(named.key());
            *guesses.entry(named.key()).or_default() += totals.guesses;
        }
        join.own
            .iter_mut()
            .filter(|(id, _)| guesses.contains_key(id))
            .for_each(|(_, it)| place_holders(&mut it.worst));
        guesses.into_iter().for_each(|(id, guesses)| mark_estimates(join, id, guesses));
        details.retain(|(key, totals)| {
            let Some(lock) = names.get(&(key.space, key.measure.lock)).and_then(|id| join.own.get_mut(id))
            else {
                return true;
            };
            match self.row_of(key.measure) {
                timed_row::TIMED_ROW_THREAD => {
                    lock.threads.push(totals.of_thread(key.space, key.measure.aux))
                }
                timed_row::TIMED_ROW_BLAME => {
                    if lock.identity.role != Role::Contention {
                        lock.wakers.push(totals.of_thread(key.space, key.measure.detail as u32));
                    }
                    lock.holders.push(Blame {
                        stack: capture.stack(key.trace.as_ref()),
                        process: Some(Process {
                            pid: key.measure.aux,
                            name: totals.thread.clone().unwrap_or_default(),
                        }),
                        source: BlameSource::Waker,
                        blamed_ns: totals.timing.total_ns,
                    });
                }
                _ => {}
            }
            false
        });
        details
    }
}

/// A timed wait has the stack of its last waker. That of the holder behind a stall is with the waiter that it woke.
fn place_holders(waits: &mut [SingleWait]) {
    let woken =
        waits.iter().filter_map(|wait| Some((wait.wake_up.as_ref()?.at_ns, wait.holder_stack.clone()?)));
    let stacks: FxHashMap<_, _> = woken.collect();
    for wait in waits {
        if let Some(hold) = wait.chief_hold() {
            wait.holder_stack = stacks.get(&hold.released_ns).cloned();
        }
    }
}

pub(crate) fn mark_estimates(join: &mut Join, id: LockKey, guesses: u64) {
    let Some(lock) = join.own.get_mut(&id) else { return };
    if guesses * WAITS_PER_HARMLESS_GUESS <= lock.sites.iter().map(|site| site.wait.count).sum() {
        return;
    }
    let members = lock.instances.iter_mut().map(|member| &mut member.wait);
    lock.sites.iter_mut().map(|site| &mut site.wait).chain(members).for_each(|wait| wait.sampled = true);
    if lock.identity.role != Role::Idle {
        join.snapshot.blind_spots.insert(BlindSpot::UncertainRetries);
    }
}

/// For a row whose part is the waiting for a CPU.
pub(crate) fn phases(totals: &Totals) -> Phases {
    let runnable_ns = totals.part_ns.min(totals.timing.total_ns);
    Phases {
        asleep_ns: Some(totals.timing.total_ns - runnable_ns),
        runnable_ns: Some(runnable_ns),
        spinning_ns: None,
    }
}

fn add_waits(key: &RowKey, totals: &Totals, to: &Named, capture: &mut Capture<'_>, join: &mut Join) {
    let (stack, wait) = (capture.stack(key.trace.as_ref()), totals.timing.clone());
    let lock = join.lock(to, WaitSource::Scheduler, capture.processes.get(key.space));
    let member = to.instance.as_ref().unwrap_or(&to.identity.name);
    lock.open.extend(totals.open.iter().map(|episode| episode.open_wait(stack.clone(), member.clone())));
    lock.worst.extend(capture.worst(&totals.worst, &stack));
    lock.instances.extend(to.instance.clone().map(|name| Instance {
        name,
        wait: wait.clone(),
        held_ns: None,
    }));
    lock.sites.push(Site { wait, phases: phases(totals), ..Site::new(stack, key.measure.access()) });
}

/// The programs add a wait to its thread's row, which has this metric, only when it ends.
pub(crate) fn book_open_wait(row: &Row, metric: u32, capture: &mut Capture<'_>) {
    let Some(Single { end: Some(WaitEnd::Open | WaitEnd::Abandoned), tid, .. }) = row.single else { return };
    let measure = Measure { metric, lock: row.key.measure.lock, aux: tid, ..Measure::default() };
    let of_thread = Row { key: Key { measure, ..row.key }, single: None, ..row.clone() };
    capture.tally.add(of_thread, Shape::Detail, None, Behind::default());
}
