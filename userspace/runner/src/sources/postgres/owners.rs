//! Reads from a server's table of locks who holds the one that a backend waits for.
//!
//! The server goes on meanwhile, so this is only for waits that have lasted.

use super::build::Event;
use super::servers::{Server, Servers, read_number};
use crate::machine;
use lockscope_probe::abi::{event_class, lock_type, postgres_offset as offset};

/// Bounds a walk along a list that changes under it.
const MOST_SHARERS: usize = 1024;
/// For each mode from 1, a bit for each mode that conflicts with it.
const CONFLICTS: [u64; 8] = [0x100, 0x180, 0x1e0, 0x1f0, 0x1d8, 0x1f8, 0x1fc, 0x1fe];

/// Shared memory, through one process that maps it.
struct Memory(u32);

impl Memory {
    fn field(&self, structure: u64, at: offset, size: usize) -> Option<u64> {
        read_number(self.0, structure.wrapping_add(at.0.into()), size)
    }

    fn event_of(&self, proc: u64) -> Option<Event> {
        self.field(proc, offset::PGPROC_WAIT_EVENT, 4).map(|event| Event(event as u32))
    }

    /// A holder in a mode that conflicts. Without one, the waiter is queued behind a waiter, and any will do.
    fn blocker_of(&self, proc: u64) -> Option<u64> {
        let lock = self.field(proc, offset::PGPROC_WAIT_LOCK, 8).filter(|&lock| lock != 0)?;
        let mode = self.field(proc, offset::PGPROC_WAIT_LOCK_MODE, 4)?;
        let conflicts = CONFLICTS.get((mode as usize).checked_sub(1)?)?;
        let head = lock.wrapping_add(offset::LOCK_PROC_LOCKS.0.into());
        // A link has the previous one first, and then the next.
        let next = |link: &u64| read_number(self.0, link.wrapping_add(8), 8).filter(|&link| link != head);
        let mut any = None;
        for link in std::iter::successors(next(&head), next).take(MOST_SHARERS) {
            let entry = link.wrapping_sub(offset::PROCLOCK_LINK.0.into());
            let holder = self.field(entry, offset::PROCLOCK_PROC, 8).filter(|&holder| holder != proc);
            match self.field(entry, offset::PROCLOCK_HOLD_MASK, 4)? {
                0 => {}
                held if held & conflicts != 0 && holder.is_some() => return holder,
                _ => any = any.or(holder),
            }
        }
        any
    }
}

fn is_for(event: Event, kind: lock_type) -> bool {
    event.class() == event_class::CLASS_LOCK && event.number() == kind.0
}

/// As the server itself numbers its processes.
fn own_pid_of_owner(server: &Server, waiter: u32, event: Event) -> Option<u32> {
    let memory = Memory(waiter);
    let proc = read_number(waiter, server.address(server.build.variables.my_proc), 8)?;
    (event.class() == event_class::CLASS_LOCK && memory.event_of(proc)? == event).then_some(())?;
    let mut owner = memory.blocker_of(proc)?;
    // The holder of a tuple lock is only the first in the queue for that row.
    if is_for(event, lock_type::LOCK_TUPLE) && is_for(memory.event_of(owner)?, lock_type::LOCK_TRANSACTION) {
        owner = memory.blocker_of(owner)?;
    }
    // A prepared transaction has none.
    let pid = read_number(waiter, owner.wrapping_add(server.build.version.pid_offset), 4)?;
    (pid != 0).then_some(pid as u32)
}

/// Null unless the waiter still waits in this event, for a heavyweight lock.
pub(super) fn owner(servers: &Servers, number: u32, waiter: u32, event: Event) -> Option<u32> {
    let own_pid = own_pid_of_owner(servers.by_number.get(&number)?, waiter, event)?;
    let ids = |pid| machine::status_of(pid)?.nspid;
    if ids(waiter).is_none_or(|ids| ids.len() == 1) {
        return Some(own_pid);
    }
    servers.pids_of(number).find(|&pid| ids(pid).is_some_and(|ids| ids.last() == Some(&(own_pid as i32))))
}
