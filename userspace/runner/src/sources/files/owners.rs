//! Who is in the way of the waits that go on.

use crate::join::Join;
use lockscope_model::{LockKind, WaiterId, WaiterKind};
use lockscope_probe::abi::file_owner_event;
use rustc_hash::FxHashMap;

/// By waiter, as the latest drain found them.
#[derive(Default)]
pub(super) struct Owners(FxHashMap<WaiterId, WaiterId>);

impl Owners {
    pub fn add(&mut self, event: &file_owner_event) {
        let (waiter, process) = (WaiterId::thread(event.waiter_tid), WaiterId::thread(event.owner.pid));
        // Only an owner that is a thread can close a deadlock's cycle.
        match event.owner.threads {
            _ if event.owner.pid == 0 => self.0.remove(&waiter),
            1 => self.0.insert(waiter, process),
            _ => self.0.insert(waiter, WaiterId { kind: WaiterKind::Process, ..process }),
        };
    }

    pub fn add_to(self, join: &mut Join) {
        let files = join.own.values_mut().filter(|lock| lock.identity.kind == LockKind::File);
        files
            .flat_map(|lock| &mut lock.open)
            .for_each(|wait| wait.owner = self.0.get(&wait.waiter.id).copied());
    }
}
