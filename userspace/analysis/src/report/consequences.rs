//! Kernel locks that are taken only because threads sleep and wake for a user lock.

use lockscope_model::report::{Lock, Report, WeightedStack};
use lockscope_model::sums::{share, total};
use lockscope_model::{LockId, Role, Space};

pub(super) fn mark(report: &mut Report) {
    let causes: Vec<_> = report.locks.iter().map(|lock| cause(lock, report)).collect();
    report.locks.iter_mut().zip(causes).for_each(|(lock, cause)| lock.consequence_of = cause);
}

/// Of the user rows that its own user callers have, that with the most waits. It may be an idle one.
fn cause(lock: &Lock, report: &Report) -> Option<LockId> {
    if lock.space != Space::Kernel || share_in_futex_calls(lock)? < 0.5 {
        return None;
    }
    let origin = lock.user_callers.first().map(|caller| &caller.function);
    let has_origin = |row: &Lock| {
        let functions =
            row.callers.iter().map(|it| &it.function).chain(row.holders.iter().map(|it| &it.function));
        functions.into_iter().any(|function| Some(function) == origin)
    };
    // A mutex's futex calls mostly return without sleeping, and show only in its CPU time.
    let rows = report.all_locks().filter(|row| row.space == Space::User);
    let cause = rows.max_by_key(|row| (has_origin(row), row.cpu_ns.unwrap_or(0), row.wait.count))?;
    (cause.role == Role::Contention && cause.cost_ns() > lock.cost_ns()).then_some(cause.id)
}

fn share_in_futex_calls(lock: &Lock) -> Option<f64> {
    let is_in_call =
        |it: &&WeightedStack| it.stack.frames().iter().any(|frame| frame.function.contains("futex"));
    share(total(lock.stacks().filter(is_in_call).map(|it| it.ns)), total(lock.stacks().map(|it| it.ns)))
}
