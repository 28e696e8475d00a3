//! Waits in well-known libraries that mean the opposite of what their primitive does elsewhere.

use super::language::{Meaning, taker};
use lockscope_model::{LockKind, Role, Stack};

/// A function, the wait's name, and its role.
const KNOWN: [(&str, &str, Role); 6] = [
    ("com.zaxxer.hikari.util.ConcurrentBag.borrow", "HikariCP pool", Role::Contention),
    ("HTTPConnectionPool._get_conn", "urllib3 pool", Role::Contention),
    ("sun.nio.ch.ServerSocketChannelImpl.accept", "accept queue", Role::Idle),
    ("sun.nio.ch.NioSocketImpl.accept", "accept queue", Role::Idle),
    (
        "org.eclipse.jetty.util.thread.ReservedThreadExecutor$ReservedThread.waitForTask",
        "Jetty reserved thread",
        Role::Idle,
    ),
    ("WorkerThread._work", "Trio worker", Role::Idle),
];

/// A pool's function is the caller, and waits in a standard queue. An idle one takes the lock itself.
pub(super) fn meaning(usual: &Meaning, stack: &Stack) -> Option<Meaning> {
    let frame = if usual.role == Role::Idle { stack.caller() } else { taker(stack) }?;
    let &(_, name, role) =
        KNOWN.iter().find(|(function, _, role)| *role != usual.role && *frame.function == **function)?;
    let kind = if role == Role::Idle { LockKind::Park } else { LockKind::Semaphore };
    usual.is_class.then(|| Meaning { is_class: false, ..Meaning::new(name, kind, role) })
}
