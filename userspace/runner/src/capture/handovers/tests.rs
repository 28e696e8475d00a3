use super::*;

const MS: u64 = 1_000_000;
const PREEMPTED: i32 = abi::checkpoint_call::CALL_PREEMPTED.0 as i32;
const FSYNC: i32 = libc::SYS_fsync as i32;

/// Times are in milliseconds.
fn event(holder: u32, previous: u64, at: u64, waiter: u32, since: u64) -> abi::handover_event {
    abi::handover_event {
        tid: holder,
        in_target: 1,
        previous_at: previous * MS,
        now: abi::checkpoint { at: at * MS, ..Default::default() },
        wait: abi::lock_wait { lock: 5, since: since * MS, tid: waiter, ..Default::default() },
        ..Default::default()
    }
}

fn holder_and_waker(events: &[abi::handover_event], tid: u32, wait: Range<u64>) -> Option<[u64; 2]> {
    let mut handovers = Handovers::default();
    events.iter().for_each(|event| handovers.add(event, None));
    let found = handovers.of_wait(WaiterId::thread(tid), &(wait.start * MS..wait.end * MS))?;
    Some([found.longest, found.last].map(|release| release.hold.holder.id.number))
}

#[test]
fn the_holder_behind_a_stall_is_not_the_thread_that_woke_a_later_waiter() {
    let queue = [event(1, 0, 400, 2, 100), event(9, 400, 401, 3, 150)];
    assert_eq!(holder_and_waker(&queue, 2, 100..402), Some([1, 1]));
    assert_eq!(holder_and_waker(&queue, 3, 150..402), Some([1, 9]));
    assert_eq!(holder_and_waker(&queue, 3, 500..600), None);
}

#[test]
fn a_long_hold_before_the_wait_or_of_another_lock_is_not_blamed() {
    let mut other = event(7, 0, 500, 8, 10);
    other.wait.lock = 6;
    let events = [event(1, 0, 400, 2, 100), other, event(2, 400, 520, 3, 395)];
    assert_eq!(holder_and_waker(&events, 3, 395..521), Some([2, 2]));
}

#[test]
fn the_last_of_many_short_holds_does_not_answer_for_a_starved_waiter() {
    let release = Release::new(&event(1, 399, 400, 2, 100), None);
    assert_eq!(release.hold.duration_ns(), MS);
}

#[test]
fn a_waiter_that_was_found_late_has_a_holder_only_on_evidence() {
    let held_ms = |change: fn(&mut abi::handover_event)| {
        let mut event = event(1, 0, 176, 2, 100);
        (event.wait.followed_since, event.now.sleeps) = (170 * MS, 5);
        event.past.slots[0] = abi::checkpoint { at: 90 * MS, sleeps: 4, ..Default::default() };
        change(&mut event);
        Release::new(&event, None).hold.duration_ns() / MS
    };
    assert_eq!(held_ms(|_| ()), 0);
    assert_eq!(held_ms(|it| it.wait.followed_since = 140 * MS), 76);
    assert_eq!(held_ms(|it| it.on_cpu_ns = 70 * MS), 76);
    assert_eq!(held_ms(|it| it.past.found_at = 170 * MS), 76);
    assert_eq!(held_ms(|it| it.past.slots[0].sleeps = 5), 76);
}

#[test]
fn memory_is_bounded_and_the_latest_are_kept() {
    let mut handovers = Handovers::default();
    for step in 1..=50_000 {
        let mut event = event(1, 0, step + 20, step as u32, step);
        event.wait.lock = step;
        handovers.add(&event, None);
    }
    assert!(handovers.by_lock.len().max(handovers.by_waiter.len()) <= MAX_KEYS);
    assert!(handovers.of_wait(WaiterId::thread(50_000), &(0..u64::MAX)).is_some());
}

/// Each checkpoint is its time, CPU time, waiting for a CPU, number of sleeps and call. The hold is from 100 to 400.
fn conduct(past: &[(u64, u64, u64, u32, i32)], now: (u64, u64, u32)) -> ([u64; 3], Option<Text>) {
    let checkpoint = |&(at, cpu, runnable, sleeps, call): &(u64, u64, u64, u32, i32)| abi::checkpoint {
        at: at * MS,
        cpu_ns: cpu * MS,
        runnable_ns: runnable * MS,
        sleeps,
        call,
    };
    let mut event = event(1, 0, 400, 2, 100);
    event.now = checkpoint(&(400, now.0, now.1, now.2, 0));
    event.past.slots.iter_mut().zip(past).for_each(|(slot, it)| *slot = checkpoint(it));
    let Conduct { running_ns, runnable_ns, asleep_ns, slept_in, .. } =
        Release::new(&event, None).hold.conduct;
    ([running_ns, runnable_ns, asleep_ns].map(|ns| ns / MS), slept_in)
}

#[test]
fn a_holder_sleeps_runs_or_waits_for_a_cpu() {
    assert_eq!(conduct(&[(90, 5, 0, 1, FSYNC)], (5, 0, 1)), ([0, 0, 300], Some("fsync".into())));
    assert_eq!(
        conduct(&[(20, 0, 0, 1, FSYNC), (110, 5, 0, 1, PREEMPTED)], (105, 190, 1)),
        ([100, 190, 0], None)
    );
    assert_eq!(conduct(&[], (5, 0, 1)), ([0, 0, 0], None));
}

#[test]
fn a_call_is_named_only_if_it_stands_for_the_sleeps() {
    assert_eq!(conduct(&[(100, 0, 0, 1, FSYNC)], (0, 0, 2)), ([0, 0, 300], None));
    assert_eq!(conduct(&[(100, 0, 0, 1, FSYNC), (200, 0, 0, 9, 0)], (0, 0, 20)).1, None);
    assert_eq!(conduct(&[(100, 0, 0, 1, FSYNC), (200, 0, 0, 9, FSYNC)], (0, 0, 20)).1, Some("fsync".into()));
}
