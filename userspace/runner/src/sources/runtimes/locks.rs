//! Turns the waits of threads and goroutines into named locks.

use super::language::{Meaning, taker};
use super::owners::{Place, Use};
use super::process::Process;
use super::{GOROUTINE_WAITS, THREAD_WAITS, waits_of};
use crate::capture::{Capture, RowKey, Rows, Totals};
use crate::claims::Named;
use crate::join::Join;
use lockscope_model::{
    Access, BlindSpot, Frame, LockIdentity, LockKind, Role, Space, Stack, WaitSource, Waiter, WaiterId,
};
use lockscope_probe::abi::{access, runtime_wait, timed_row};
use lockscope_probe::pid_of;
use rustc_hash::FxHashMap;
use std::sync::Arc;

type Processes = FxHashMap<u64, Process>;

fn named_stack(key: &RowKey) -> Stack {
    key.trace.as_ref().and_then(|trace| trace.named.clone()).unwrap_or_default()
}

fn place_of(taker: &Frame, lock_type: &str) -> Place {
    (taker.function.clone(), taker.line, lock_type.to_owned())
}

fn meaning_of(key: &RowKey, processes: &Processes) -> Meaning {
    match processes.get(&key.space) {
        Some(process) => {
            process.meaning(runtime_wait(key.measure.aux), key.measure.detail, &named_stack(key))
        }
        None => Meaning::new("semaphore", LockKind::Futex, Role::Unclassified),
    }
}

fn is_wait(key: &RowKey) -> bool {
    waits_of(key.measure).row_of(key.measure) == timed_row::TIMED_ROW_WAIT
}

/// Gives each row of waits its access, and each place that takes a lock its owner.
fn settle(rows: &mut Rows, processes: &mut Processes) {
    let mut uses: FxHashMap<u64, Vec<Use>> = FxHashMap::default();
    for (key, totals) in rows.iter_mut().filter(|(key, _)| is_wait(key)) {
        let (meaning, stack) = (meaning_of(key, processes), named_stack(key));
        key.measure.access = match meaning.access {
            Access::Exclusive => access::ACCESS_EXCLUSIVE.0,
            Access::Read => access::ACCESS_READ.0,
            Access::Write => access::ACCESS_WRITE.0,
        };
        // Address 0 is a row that was merged for lack of room.
        if let (Role::Contention, true, 1.., Some(process), Some(taker)) =
            (meaning.role, meaning.is_class, key.measure.lock, processes.get(&key.space), taker(&stack))
        {
            let (address, place) =
                (key.measure.lock.wrapping_sub(meaning.offset), place_of(taker, &meaning.name));
            let used = Use { address, span: totals.span, place, owner: process.language.owner(taker) };
            uses.entry(key.space).or_default().push(used);
        }
    }
    for (space, uses) in uses {
        processes.entry(space).and_modify(|process| process.owners.settle(uses));
    }
}

fn name(key: &RowKey, processes: &Processes, capture: &mut Capture<'_>) -> Named {
    let (Meaning { name, kind, role, offset, is_class, .. }, stack) =
        (meaning_of(key, processes), named_stack(key));
    let address = key.measure.lock.checked_sub(offset).filter(|&address| is_class && address != 0);
    let layout = capture.layout(key);
    if let Some(variable) =
        address.and_then(|address| capture.symbols.name_static(layout, address, kind, role))
    {
        return variable.into();
    }
    let process = processes.get(&key.space);
    // A queue or a future says more with the program's own function than with the library's.
    let frame = if role == Role::Idle { stack.caller() } else { taker(&stack) };
    let owner = process.zip(frame).filter(|_| is_class).map(|(process, frame)| {
        process
            .owners
            .of(&place_of(frame, &name))
            .map_or_else(|| process.language.owner(frame), str::to_owned)
    });
    let name = match owner {
        Some(owner) if !owner.split(['.', '$']).any(|part| part == name) && owner != name => {
            format!("{name}@{owner}")
        }
        _ => name,
    };
    let has_members = role == Role::Contention && process.is_some_and(|it| it.language.has_fixed_addresses());
    Named {
        instance: address.filter(|_| has_members).map(|address| format!("{address:#x}").into()),
        ..Arc::new(LockIdentity { role, ..LockIdentity::named(Space::User, kind, &name) }).into()
    }
}

fn waiters(totals: &mut Totals) -> impl Iterator<Item = &mut Waiter> {
    totals.worst.iter_mut().chain(&mut totals.open).map(|episode| &mut episode.waiter)
}

/// The kernel has only the first 15 bytes of a name, and none for the main thread.
fn name_threads(rows: &mut Rows, processes: &Processes) {
    for (key, totals) in rows {
        let Some(names) = processes.get(&key.space).map(|process| &process.thread_names) else { continue };
        for waiter in waiters(totals) {
            names.get(&(waiter.id.number as u32)).inspect(|&name| waiter.name = name.clone());
        }
        if THREAD_WAITS.row_of(key.measure) == timed_row::TIMED_ROW_THREAD {
            names.get(&key.measure.aux).inspect(|&name| totals.thread = Some(name.clone()));
        }
    }
}

fn make_goroutine(waiter: &mut Waiter, pid: u32) {
    waiter.id = WaiterId::goroutine(pid, waiter.id.number);
}

/// While no other lock of this source is in `join`.
fn add_goroutines(mut rows: Rows, processes: &Processes, capture: &mut Capture<'_>, join: &mut Join) -> Rows {
    for (key, totals) in &mut rows {
        let program = capture.processes.get(key.space).map(|process| process.name).unwrap_or_default();
        for waiter in waiters(totals) {
            make_goroutine(waiter, pid_of(key.space));
            waiter.name = program.clone();
        }
        totals.thread = Some(program);
    }
    let unnamed = GOROUTINE_WAITS.add(rows, capture, join, |key, capture| name(key, processes, capture));
    for lock in join.own.values_mut() {
        lock.wait_source = WaitSource::Goroutines;
        lock.wakers.clear();
        lock.threads.iter_mut().for_each(|thread| make_goroutine(&mut thread.waiter, thread.pid));
        join.snapshot.blind_spots.extend(lock.identity.role.is_ranked().then_some(BlindSpot::GoroutineTime));
    }
    unnamed
}

pub(super) fn add(
    mut rows: Rows,
    processes: &mut Processes,
    capture: &mut Capture<'_>,
    join: &mut Join,
) -> Rows {
    settle(&mut rows, processes);
    let mut unnamed = add_goroutines(GOROUTINE_WAITS.take_own(&mut rows), processes, capture, join);
    name_threads(&mut rows, processes);
    unnamed.extend(THREAD_WAITS.add(rows, capture, join, |key, capture| name(key, processes, capture)));
    unnamed
}
