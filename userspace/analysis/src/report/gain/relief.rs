//! What goes away with one lock's contention, and which lock is then the busiest.

use crate::findings::{self, Advice};
use itertools::Itertools;
use lockscope_model::merge::is_catch_all;
use lockscope_model::report::{Lock, Report};
use lockscope_model::sums::{share, total};
use lockscope_model::{Activity, HolderState, LockId, Role, Scale, Space, WaitSource, WaiterId};
use rustc_hash::{FxHashMap, FxHashSet};

/// Lock calls that meet nobody remain, and cost about this share of those that do.
const UNCONTENDED: f64 = 0.1;
/// Locks whose calls are sampled burn up to about this much for each sleep.
const SLEEP_NS: f64 = 10_000.0;
/// A thread with less than this share of the first waiter's waiting only came by.
const PASSER_BY: f64 = 0.05;

/// Times are means over the trace, in threads.
#[derive(Debug, Default)]
pub(super) struct Relief {
    /// Asleep, or woken and without a CPU.
    pub blocked: f64,
    /// CPU time in spinning, in lock calls and in the kernel locks that those take.
    pub burnt: f64,
    /// What its sleeps may burn besides, where that is not sampled.
    pub unseen: f64,
    /// Null where the waits do not show who uses the lock.
    pub waiters: Option<f64>,
    pub are_goroutines: bool,
    /// Its waiters also wait for work, as those of a pool do.
    pub are_pooled: bool,
    pub utilization: Option<f64>,
    /// With the share of time that it is held today.
    pub next_lock: Option<(LockId, f64)>,
    pub together_with: Vec<LockId>,
}

impl Relief {
    pub fn of(lock: &Lock, report: &Report, advice: &[Advice]) -> Self {
        let (cause, scale) = (findings::joint_cause(advice, lock), Scale::of(report));
        let contended = || report.locks.iter().filter(|it| it.role == Role::Contention);
        let is_joint = |it: &Lock| {
            cause.is_some() && scale.shows(it.cost_ns()) && findings::joint_cause(advice, it) == cause
        };
        let fixed: Vec<LockId> =
            contended().filter(|it| it.id == lock.id || is_joint(it)).map(|it| it.id).collect();
        let is_fixed = |id: Option<LockId>| id.is_some_and(|id| fixed.contains(&id));

        let mut relief = Self {
            are_goroutines: lock.wait_source == WaitSource::Goroutines,
            are_pooled: report.idle.iter().any(|idle| idle.threads.len() > 1 && has_same_waiters(lock, idle)),
            utilization: lock.hold.as_ref().and_then(|hold| hold.utilization),
            together_with: fixed.iter().copied().filter(|&id| id != lock.id).collect(),
            ..Self::default()
        };
        let (mut waiters, mut staying) = (FxHashMap::<WaiterId, f64>::default(), Vec::new());
        for other in contended() {
            let part = if is_fixed(Some(other.id)) || is_fixed(other.consequence_of) {
                1.0
            } else {
                staying.push(other);
                // Its waiters wait in part for a holder that waits for this lock.
                share_of_holds(other, |activity| is_fixed(activity.inner_lock))
            };
            if part > 0.0 {
                let mean = part / report.duration_ns as f64;
                let spun_ns = other.spinning_ns().min(other.wait.total_ns);
                relief.blocked += (other.wait.total_ns - spun_ns) as f64 * mean;
                let calls_ns = calls_ns(other, report);
                relief.burnt += (spun_ns as f64 + (1.0 - UNCONTENDED) * calls_ns) * mean;
                if other.cpu_ns.is_none() && other.wait_source == WaitSource::Scheduler {
                    relief.unseen +=
                        (other.wait.count.unwrap_or(0) as f64 * SLEEP_NS - calls_ns).max(0.0) * mean;
                }
                for thread in &other.threads {
                    *waiters.entry(thread.waiter.id).or_default() += thread.total_ns as f64 * mean;
                }
            }
        }
        let most = waiters.values().copied().fold(0.0, f64::max);
        let regulars = waiters.values().filter(|&&waited| waited > PASSER_BY * most).count();
        // A long list of waiters is cut.
        let is_whole = !lock.threads.iter().any(|thread| is_catch_all(&thread.waiter.name));
        relief.waiters =
            (is_whole && regulars > 0 && relief.blocked > relief.burnt).then_some(regulars as f64);

        let still_held = |other: &Lock| {
            // Samples of one that nobody waits for any more may be of whatever has its memory now.
            let hold = other
                .hold
                .as_ref()
                .filter(|it| it.source.sees_every_hold() || scale.shows(other.wait.total_ns))?;
            let ends = |it: &Activity| it.state == HolderState::Preempted || is_fixed(it.inner_lock);
            Some(hold.utilization? * (1.0 - share_of_holds(other, ends))).filter(|&held| held > 0.0)
        };
        let busiest = staying.into_iter().filter_map(|other| Some((other, still_held(other)?)));
        let mut busiest = busiest.sorted_by(|a, b| b.1.total_cmp(&a.1));
        relief.next_lock =
            busiest.find(|(other, _)| has_same_waiters(lock, other)).map(|(it, held)| (it.id, held));
        relief
    }
}

fn share_of_holds(lock: &Lock, wanted: impl Fn(&Activity) -> bool) -> f64 {
    let activities = || lock.hold.iter().flat_map(|hold| &hold.activities);
    share(total(activities().filter(|it| wanted(it)).map(|it| it.ns)), total(activities().map(|it| it.ns)))
        .unwrap_or(0.0)
}

/// A lock whose calls the timer cannot tell gets its part, by its sleeps, of the futex calls that no lock has.
fn calls_ns(lock: &Lock, report: &Report) -> f64 {
    let of_rest = || {
        let user_rows = || report.all_locks().filter(|row| row.space == Space::User);
        let charged_ns =
            total(user_rows().map(|row| row.cpu_ns.unwrap_or(0).saturating_add(row.spinning_ns())));
        let sleeps = total(user_rows().filter(|row| row.cpu_ns.is_none()).filter_map(|row| row.wait.count));
        let part = share(lock.wait.count.filter(|_| lock.space == Space::User)?, sleeps)?;
        Some(report.lock_cpu_ns?.saturating_sub(charged_ns) as f64 * part)
    };
    lock.cpu_ns.map(|ns| ns as f64).or_else(of_rest).unwrap_or(0.0)
}

/// Whether most of the first lock's waiting is by threads that use the second, as far as waits tell.
fn has_same_waiters(lock: &Lock, other: &Lock) -> bool {
    let users: FxHashSet<_> = other.threads.iter().map(|thread| thread.waiter.id).collect();
    let shared_ns =
        total(lock.threads.iter().filter(|it| users.contains(&it.waiter.id)).map(|it| it.total_ns));
    other.threads.is_empty() || shared_ns >= total(lock.threads.iter().map(|it| it.total_ns)) / 2
}
