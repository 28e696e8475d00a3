//! Divides thread time. Counters give the running and the sleeping, and the rows divide the sleep.

use lockscope_model::report::{Durations, Lock, Report, Time};
use lockscope_model::sums::total;
use lockscope_model::{BlindSpot, Role, Scale, Snapshot, WaitSource};

/// A sum of thinned waits is within this share of the truth.
const SAMPLING_ERROR: f64 = 0.05;

fn runnable_ns(lock: &Lock) -> u64 {
    lock.modes.runnable_ns.unwrap_or(0)
}

fn asleep_ns(lock: &Lock) -> u64 {
    lock.wait.total_ns.saturating_sub(lock.spinning_ns()).saturating_sub(runnable_ns(lock))
}

/// By how much the total may be too low.
fn error_ns(lock: &Lock) -> u64 {
    let Durations { total_ns, total_interval_ns, sampled, .. } = lock.wait;
    let of_thinning_ns = if sampled { (total_ns as f64 * SAMPLING_ERROR) as u64 } else { 0 };
    of_thinning_ns.max(total_interval_ns.map_or(0, |[_, high_ns]| high_ns - total_ns))
}

fn take_from(left_ns: &mut u64, ns: u64) -> u64 {
    let taken_ns = ns.min(*left_ns);
    *left_ns -= taken_ns;
    taken_ns
}

/// `rows` are the snapshot's locks, with their roles settled.
pub(super) fn divide(snapshot: &Snapshot, rows: &[Lock]) -> Option<Time> {
    let (thread_ns, cpu_ns, asleep) = (snapshot.thread_time_ns?, snapshot.cpu_time_ns?, snapshot.asleep?);
    let rows = || rows.iter().filter(|row| row.wait_source != WaitSource::Goroutines);
    let sum = |role, part: fn(&Lock) -> u64| total(rows().filter(|row| row.role == role).map(part));
    let accounted_ns = total([cpu_ns, asleep.idle_ns, asleep.io_ns, asleep.in_rows_ns]);

    // Estimates can add up to a little more than there is. Then those that matter least give way.
    let mut left_ns = thread_ns;
    let mut take = |ns| take_from(&mut left_ns, ns);
    let lock_ns = take(sum(Role::Contention, |lock| lock.wait.total_ns));
    let unknown_ns = take(total([sum(Role::Unclassified, asleep_ns), sum(Role::Unexplained, asleep_ns)]));
    let running_ns = take(cpu_ns.saturating_sub(sum(Role::Contention, Lock::spinning_ns)));
    let io_ns = take(total([asleep.io_ns, sum(Role::Io, asleep_ns)]));
    let idle_ns = take(total([asleep.idle_ns, sum(Role::Idle, asleep_ns)]));
    let runnable_ns =
        take(thread_ns.saturating_sub(accounted_ns).saturating_sub(sum(Role::Contention, runnable_ns)));
    // Sleep that no row has is unexplained, unless sampling accounts for the gap.
    let [lock_ns, io_ns, idle_ns] = {
        let parts = [(Role::Contention, lock_ns), (Role::Io, io_ns), (Role::Idle, idle_ns)];
        let margin_ns = total(parts.map(|(role, _)| sum(role, error_ns)));
        let gap = (left_ns as f64 / margin_ns.max(1) as f64).min(1.0);
        parts.map(|(role, ns)| ns + take_from(&mut left_ns, (sum(role, error_ns) as f64 * gap) as u64))
    };
    let has_windows =
        snapshot.blind_spots.iter().any(|spot| matches!(spot, BlindSpot::TracedInWindows { .. }));
    let (unexplained_ns, sampled) = (unknown_ns + left_ns, has_windows || rows().any(|row| row.wait.sampled));
    Some(Time { thread_ns, running_ns, runnable_ns, lock_ns, idle_ns, io_ns, unexplained_ns, sampled })
}

pub(super) fn hidden_sleep_ns(report: &Report) -> Option<u64> {
    let unclassified = report
        .locks
        .iter()
        .filter(|lock| lock.role == Role::Unclassified && lock.wait_source != WaitSource::Goroutines);
    let ns = report.time?.unexplained_ns.saturating_sub(total(unclassified.map(asleep_ns)));
    Scale::of(report).is_much_unexplained(ns).then_some(ns)
}

#[cfg(test)]
mod tests {
    use crate::report::fixture::*;
    use lockscope_model::{Asleep, LockStats, Role, Snapshot};
    use proptest::prelude::*;

    /// Of 4 s, of which 2 s are CPU time. In milliseconds, from running to unexplained.
    fn parts(locks: Vec<LockStats>, in_rows_ms: u64) -> [u64; 6] {
        let asleep = Some(Asleep { idle_ns: 300 * MS, io_ns: 200 * MS, in_rows_ns: in_rows_ms * MS });
        report_of(&Snapshot { asleep, ..snapshot(locks) })
            .time
            .unwrap()
            .parts()
            .map(|(_, ns)| (ns + MS / 2) / MS)
    }

    #[test]
    fn a_locks_spinning_and_waiting_for_a_cpu_count_once() {
        let mut lock = mutex("a", 1000, MS);
        (lock.sites[0].phases.spinning_ns, lock.sites[0].phases.runnable_ns) =
            (Some(100 * MS), Some(200 * MS));
        assert_eq!(parts(vec![lock], 700), [1900, 600, 1000, 300, 200, 0]);
    }

    #[test]
    fn each_role_has_its_part() {
        let roles = [Role::Idle, Role::Io, Role::Unclassified, Role::Unexplained];
        let rows = roles.map(|role| with_role(mutex(role.as_str(), 100, MS), role));
        assert_eq!(parts(rows.into(), 400), [2000, 1100, 0, 400, 300, 200]);
    }

    #[test]
    fn sleep_without_a_row_is_unexplained_beyond_the_error_of_sampling() {
        let mut lock = mutex("a", 1000, MS);
        assert_eq!(parts(vec![lock.clone()], 1030), [2000, 470, 1000, 300, 200, 30]);
        lock.sites[0].wait.sampled = true;
        assert_eq!(parts(vec![lock.clone()], 1030), [2000, 470, 1030, 300, 200, 0]);
        assert_eq!(parts(vec![lock], 1400), [2000, 100, 1050, 300, 200, 350]);
    }

    #[test]
    fn a_recording_that_did_not_measure_all_sleep_has_no_parts_and_no_all_clear() {
        let report = report_of(&Snapshot { asleep: None, ..snapshot(Vec::new()) });
        assert_eq!((report.time, &*report.findings[0].kind), (None, "not-ruled-out"));
    }

    proptest! {
        #[test]
        fn the_parts_add_up_whatever_was_measured(waits in 0..9000u64, in_rows_ns: u64, sampled: bool) {
            let mut lock = mutex("a", waits, MS);
            lock.sites[0].wait.sampled = sampled;
            let asleep = Some(Asleep { in_rows_ns, ..Asleep::default() });
            let time = report_of(&Snapshot { asleep, ..snapshot(vec![lock]) }).time.unwrap();
            prop_assert_eq!(time.parts().iter().map(|(_, ns)| ns).sum::<u64>(), 4 * SECOND);
        }
    }
}
