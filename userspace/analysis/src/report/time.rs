//! Divides thread time. Counters give the running and the sleeping exactly, and the rows divide the sleep.

use lockscope_model::report::{Lock, Time};
use lockscope_model::sums::total;
use lockscope_model::{LockKind, Role, Snapshot};

/// The probe header does not tell how a wait was spent, but a spinlock has only one way.
fn spinning_ns(lock: &Lock) -> u64 {
    lock.modes.spinning_ns.unwrap_or(if lock.kind == LockKind::Spinlock { lock.wait.total_ns } else { 0 })
}

fn runnable_ns(lock: &Lock) -> u64 {
    lock.modes.runnable_ns.unwrap_or(0)
}

fn asleep_ns(lock: &Lock) -> u64 {
    lock.wait.total_ns.saturating_sub(spinning_ns(lock)).saturating_sub(runnable_ns(lock))
}

/// `rows` are the snapshot's locks, with their roles settled.
pub(super) fn divide(snapshot: &Snapshot, rows: &[Lock]) -> Option<Time> {
    let (thread_ns, cpu_ns, asleep) = (snapshot.thread_time_ns?, snapshot.cpu_time_ns?, snapshot.asleep?);
    let sum = |role, part: fn(&Lock) -> u64| total(rows.iter().filter(|row| row.role == role).map(part));
    let accounted_ns = total([cpu_ns, asleep.idle_ns, asleep.io_ns, asleep.in_rows_ns]);

    // Estimates can add up to a little more than there is. Then those that matter least give way.
    let mut left_ns = thread_ns;
    let mut take = |ns: u64| {
        let taken_ns = ns.min(left_ns);
        left_ns -= taken_ns;
        taken_ns
    };
    let lock_ns = take(sum(Role::Contention, |lock| lock.wait.total_ns));
    let unknown_ns = take(total([sum(Role::Unclassified, asleep_ns), sum(Role::Unexplained, asleep_ns)]));
    let running_ns = take(cpu_ns.saturating_sub(sum(Role::Contention, spinning_ns)));
    let io_ns = take(total([asleep.io_ns, sum(Role::Io, asleep_ns)]));
    let idle_ns = take(total([asleep.idle_ns, sum(Role::Idle, asleep_ns)]));
    let runnable_ns =
        take(thread_ns.saturating_sub(accounted_ns).saturating_sub(sum(Role::Contention, runnable_ns)));
    let (unexplained_ns, sampled) = (unknown_ns + left_ns, rows.iter().any(|row| row.wait.sampled));
    Some(Time { thread_ns, running_ns, runnable_ns, lock_ns, idle_ns, io_ns, unexplained_ns, sampled })
}
