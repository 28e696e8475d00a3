//! Locks that only line threads up for something else: a connection, or another lock.

use super::diagnosis::{Diagnosis, Kind};
use super::holder::Holding;
use super::owner;
use super::run::{Run, waiters_of};
use super::{command, places};
use lockscope_model::report::Lock;
use lockscope_model::{Activity, HolderState, Space, Text, units};

/// `write` is missing on purpose: it may as well go to a disk.
const SOCKET_OUTPUT: [&str; 4] = ["send", "sendto", "sendmsg", "sendmmsg"];

fn innermost(activity: &Activity) -> Option<&Text> {
    activity.stack.frames().first().map(|frame| &frame.function)
}

/// Why this lock is only the line in which idle workers stand.
pub(crate) fn work_queue_reason(lock: &Lock) -> Option<String> {
    // Not every send is seen, so a few that were are enough.
    let held = Holding::of(lock).filter(|held| held.share(HolderState::AwaitingReply) < 0.1)?;
    let awaits = |activity: &Activity| activity.state == HolderState::AwaitingInput;
    let waiting = held.only(awaits).at_least(0.1)?;
    // Under load the holder spends less time asleep in that call, and more running or preempted in it.
    let call = innermost(waiting.activities.first()?);
    let awake = |activity: &Activity| matches!(activity.state, HolderState::Running | HolderState::Preempted);
    let receiving = held.only(|one| awaits(one) || awake(one) && call.is_some() && innermost(one) == call);
    let (call, share) = (waiting.call(), units::share(receiving.at_least(0.5)?.fraction()));
    Some(format!(
        "a work queue: its holder awaits or takes input{call} for {share} of the time that it is held"
    ))
}

pub(super) fn work_queue(run: &Run, lock: &Lock) -> Option<Diagnosis> {
    lock.idle_reason.as_ref().filter(|_| run.matters(lock.wait.total_ns))?;
    let (reason, waited) = (work_queue_reason(lock)?, units::duration(lock.wait.total_ns));
    let text = format!("{} is {reason}. Its {waited} of waiting is filed as idle.", lock.label);
    let diagnosis = Diagnosis::new(Kind::WorkQueue, 0, text)
        .remedy("None is needed, unless the waiters have other work to do; --not-idle then ranks it.");
    Some(diagnosis.command(command::stat(run.info, &["--not-idle", &lock.id.to_string()])))
}

fn sending(lock: &Lock) -> Option<Holding<'_>> {
    let sends = |activity: &Activity| {
        let function =
            innermost(activity).map(|name| name.trim_start_matches('_').trim_start_matches("libc_"));
        [function, activity.syscall.as_deref()].iter().flatten().any(|call| SOCKET_OUTPUT.contains(call))
    };
    // One lock around the sends to every socket is a real bottleneck.
    Holding::of(lock).filter(|_| lock.instances.len() > 1)?.only(sends).at_least(0.5)
}

/// Nothing is at stake: without the lock, the threads would wait for the socket.
pub(super) fn send_queue(run: &Run, lock: &Lock) -> Option<Diagnosis> {
    let text = format!(
        "The {} locks of {} look like one for each connection: their holders are sending on a socket for {} \
         of the time that they are held. Replies queue there for {}.",
        lock.instances.len(),
        lock.label,
        units::share(sending(lock)?.fraction()),
        run.cost(lock.wait.total_ns),
    );
    let mut remedy =
        "A connection carries one reply at a time, so open more connections or ask for fewer, larger replies.".to_owned();
    if !owner::has_packaged_caller(lock) {
        remedy += " If these locks guard more than a connection, move the send out of them.";
    }
    Some(Diagnosis::new(Kind::SendQueue, 0, text).remedy(remedy))
}

/// A sentence, with its leading blank, for a single lock in a server whose other locks are per connection.
pub(super) fn shared_by_connections(run: &Run, lock: &Lock) -> String {
    let per_connection = run.report.all_locks().find(|other| {
        let members = other.instances.len();
        let pooled = || {
            let waited_there = |id| other.threads.iter().any(|thread| thread.waiter.id == id);
            lock.threads.iter().filter(|thread| waited_there(thread.waiter.id)).count()
        };
        // Far more of its threads come here than one connection has.
        members > 1
            && (sending(other).is_some() || work_queue_reason(other).is_some())
            && 2 * pooled() * members > 3 * other.threads.len()
    });
    match per_connection {
        Some(other) if lock.instances.len() <= 1 => format!(
            " Unlike {}, it is shared between connections: {} waited for it.",
            other.label,
            waiters_of(lock),
        ),
        _ => String::new(),
    }
}

/// What is built on a condition variable or a semaphore has no holds or shards to look at.
pub(super) fn shared_resource(run: &Run, lock: &Lock) -> Option<Diagnosis> {
    let text = format!(
        "Threads queue on {} for something that they share, such as a pool's connections: {}. The waiting costs {}.{}",
        lock.label,
        lock.evidence.as_ref()?,
        run.cost(lock.wait.total_ns),
        places::blame(lock),
    );
    let cause = "Threads queue on it for something that they share, such as a pool's connections.";
    Some(Diagnosis::new(Kind::Contended, lock.wait.total_ns, text).cause(cause).remedy(
        "Provide more of it, as with a larger pool or a higher limit, or give it back sooner. If these are \
         workers that feed each other, file the row with --idle.",
    ))
}

/// The usual remedies are for a lock's author, and a program can neither split nor shorten this one.
pub(super) fn futex_bucket(run: &Run, lock: &Lock) -> Option<Diagnosis> {
    lock.callers.first().filter(|caller| lock.space == Space::Kernel && caller.function.contains("futex"))?;
    let text = format!(
        "Waiting for {} costs {}. It guards the kernel's queue of futex waiters.",
        lock.label,
        run.cost(lock.wait.total_ns),
    );
    let diagnosis = Diagnosis::new(Kind::Contended, lock.wait.total_ns, text)
        .cause("Threads make very many futex calls.");
    Some(diagnosis.remedy("Start with the user lock or condition variable that makes so many futex calls."))
}
