use super::*;
use crate::report::fixture::{MS, SECOND, activity, info, mutex, sampled, snapshot, with_role};
use lockscope_model::{HolderState, LockStats};

/// A lock with one wait, in milliseconds, as the snapshot that ends at `now_ms` has it.
fn waited(ms: &Range<u64>, now_ms: u64) -> LockStats {
    let mut lock = mutex("a", 100, MS);
    if (now_ms - 1000..now_ms).contains(&ms.end) {
        lock.worst.push(SingleWait {
            at_ns: ms.start * MS,
            wait_ns: (ms.end - ms.start) * MS,
            ..SingleWait::default()
        });
    } else if ms.contains(&now_ms) {
        lock.open.push(OpenWait { waited_ns: (now_ms - ms.start) * MS, ..OpenWait::default() });
    }
    lock
}

/// In a minute with a trigger of 100 ms: the second of each save, its start and its longest wait in milliseconds.
fn saves_of(waits: &[Range<u64>], change: fn(LockStats) -> LockStats, options: Options) -> Vec<[u64; 3]> {
    let mut trigger = Trigger::new(100 * MS, 5 * SECOND, options);
    let save = |second: u64| {
        let locks = waits.iter().map(|ms| change(waited(ms, second * 1000))).collect();
        let snapshot = Snapshot { start_ns: (second - 1) * SECOND, ..snapshot(locks) };
        trigger.add(&snapshot, &info(&[]), second == 60).map(|it| [second, it.from_ns / MS, it.wait_ns / MS])
    };
    (1..=60).filter_map(save).collect()
}

fn saves(waits: &[Range<u64>]) -> Vec<[u64; 3]> {
    saves_of(waits, |lock| lock, Options::default())
}

#[test]
fn each_stall_is_saved_once_with_the_seconds_around_it() {
    assert_eq!(
        saves(&[10_200..10_500, 20_000..20_099, 30_800..31_100]),
        [[16, 5200, 300], [37, 25_800, 300]]
    );
}

#[test]
fn stalls_close_together_share_a_save_and_the_next_does_not_repeat_them() {
    assert_eq!(
        saves(&[10_200..10_500, 12_000..12_400, 17_100..17_300]),
        [[16, 5200, 400], [23, 16_000, 200]]
    );
}

#[test]
fn a_wait_that_goes_on_is_saved_as_it_begins_and_as_it_ends() {
    assert_eq!(saves(&[10_500..40_500, 0..1]), [[16, 5500, 5500], [46, 10_500, 30_000]]);
}

#[test]
fn a_stall_that_begins_while_an_idle_wait_is_judged_has_its_whole_length() {
    let first_is_idle =
        |lock: LockStats| match lock.worst.first().is_some_and(|wait| wait.at_ns < 11 * SECOND) {
            true => LockStats {
                worst: lock.worst,
                ..sampled(mutex("queue", 100, MS), vec![activity(HolderState::AwaitingInput, "next", 990)])
            },
            false => lock,
        };
    let saves = saves_of(&[10_200..10_500, 15_850..18_850], first_is_idle, Options::default());
    assert_eq!(saves, [[24, 10_850, 3000]]);
}

#[test]
fn the_end_of_the_trace_loses_no_stall() {
    assert_eq!(saves(&[59_100..59_400, 0..1]), [[60, 54_100, 300]]);
}

#[test]
fn idleness_triggers_nothing_unless_the_user_ranks_it() {
    let waits = [10_200..10_500, 0..1];
    let idle = |lock| with_role(lock, Role::Idle);
    assert_eq!(saves_of(&waits, idle, Options::default()), [[0; 3]; 0]);
    assert_eq!(saves_of(&waits, idle, Options { not_idle: vec!["a".into()], ..Options::default() }).len(), 1);
    let work_queue = |lock| sampled(lock, vec![activity(HolderState::AwaitingInput, "next_request", 990)]);
    assert_eq!(saves_of(&waits, work_queue, Options::default()), [[0; 3]; 0]);
}
