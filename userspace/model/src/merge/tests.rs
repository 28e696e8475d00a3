use super::*;
use crate::*;
use proptest::prelude::*;

fn timing(ns: u64) -> Timing {
    let mut timing = Timing::default();
    timing.record(ns, 1);
    timing
}

/// One wait, seen from every side.
pub fn lock(name: &str, function: &str, ns: u64) -> LockStats {
    let identity = Arc::new(LockIdentity::named(Space::User, LockKind::Mutex, name));
    let (stack, tid) = (Stack::of_functions(&[function]), LockId::of(Space::User, &[function]).0 as u32 >> 1);
    let state = HolderState::Running;
    let activity = Activity { state, stack: stack.clone(), syscall: None, inner_lock: None, ns };
    LockStats {
        sites: vec![Site { wait: timing(ns), ..Site::new(stack.clone(), Access::Exclusive) }],
        instances: vec![Instance { name: function.into(), wait: timing(ns), held_ns: None }],
        holders: vec![Blame {
            stack: stack.clone(),
            process: None,
            source: BlameSource::Waker,
            blamed_ns: ns,
        }],
        threads: vec![ThreadWait { pid: 1, waiter: Waiter::thread(tid, "t"), count: 1, total_ns: ns }],
        occupancy: Some(Occupancy { held_ns: ns, observed_ns: 2 * ns, activities: vec![activity] }),
        worst: vec![SingleWait { wait_ns: ns, stack, ..SingleWait::default() }],
        ..LockStats::new(identity, WaitSource::Scheduler)
    }
}

fn interval(locks: Vec<LockStats>) -> Snapshot {
    Snapshot { duration_ns: 1000, locks, asleep: Some(crate::Asleep::default()), ..Snapshot::default() }
}

fn merged(intervals: impl IntoIterator<Item = Snapshot>) -> Snapshot {
    let mut merger = Merger::default();
    intervals.into_iter().for_each(|snapshot| merger.add(&snapshot));
    merger.finish()
}

fn id(name: &str) -> LockId {
    LockId::of(Space::User, &[name])
}

fn sums(lock: &LockStats) -> [u64; 5] {
    [
        lock.wait_ns(),
        lock.instances.iter().map(|member| member.wait.total_ns).sum(),
        lock.holders.iter().map(|blame| blame.blamed_ns).sum(),
        lock.threads.iter().map(|thread| thread.total_ns).sum(),
        lock.occupancy.iter().flat_map(|held| &held.activities).map(|activity| activity.ns).sum(),
    ]
}

#[test]
fn equal_entries_add_up_and_the_worst_ten_stay() {
    let all = merged((1..=40).map(|n| interval(vec![lock("a", &format!("f{}", n % 20), n)])));
    let [lock] = &all.locks[..] else { panic!("{all:?}") };
    assert_eq!((all.duration_ns, all.thread_time_ns, all.lost.total()), (40_000, None, 0));
    assert_eq!([lock.sites.len(), lock.instances.len(), lock.holders.len(), lock.threads.len()], [20; 4]);
    assert_eq!(sums(lock), [820; 5]);
    assert_eq!(lock.occupancy.as_ref().map(|held| (held.held_ns, held.observed_ns)), Some((820, 1640)));
    assert!(lock.worst.iter().map(|wait| wait.wait_ns).eq((31..=40).rev()));
}

#[test]
fn only_the_last_interval_has_open_waits() {
    let waiting = |name, waited_ns| LockStats {
        open: vec![OpenWait { waited_ns, ..OpenWait::default() }],
        ..lock(name, "f", 1)
    };
    let all = merged([interval(vec![waiting("a", 1), waiting("b", 2)]), interval(vec![waiting("a", 3)])]);
    assert!(all.locks.iter().flat_map(|lock| &lock.open).map(|open| open.waited_ns).eq([3]));
}

#[test]
fn the_latest_waits_that_were_killed_behind_an_owner_stay() {
    let killed = |waited_ns| {
        let owner = (waited_ns < 1000).then(|| crate::WaiterId::thread(7));
        let open = vec![OpenWait { waited_ns, killed: true, owner, ..OpenWait::default() }];
        interval(vec![LockStats { open, ..lock("a", "f", 1) }])
    };
    let all = merged((0..=1000).map(killed).chain([interval(Vec::new())]));
    let latest = 1000 - super::MAX_KILLED_WAITS as u64..1000;
    assert!(all.locks[0].open.iter().map(|open| open.waited_ns).eq(latest));
}

#[test]
fn aliases_chain_and_cannot_loop() {
    let mut outer = lock("outer", "f", 8);
    outer.occupancy.as_mut().unwrap().activities[0].inner_lock = Some(id("a"));
    let aliases = [("a", "b"), ("b", "c"), ("c", "a")].map(|(from, to)| Alias { from: id(from), to: id(to) });
    let all = merged([
        interval(vec![lock("a", "f", 1), lock("b", "g", 2), outer]),
        Snapshot { aliases: aliases.to_vec(), ..interval(vec![lock("c", "f", 4)]) },
    ]);
    let find = |name| all.locks.iter().find(|lock| lock.identity.id == id(name)).unwrap();
    assert_eq!((all.locks.len(), &*find("c").identity.name, sums(find("c"))), (2, "c", [7; 5]));
    assert_eq!(find("outer").occupancy.as_ref().unwrap().activities[0].inner_lock, Some(id("c")));
}

#[test]
fn holds_of_two_sources_never_mix() {
    let held = |source, ns| {
        let mut lock = LockStats { hold_source: Some(source), ..lock("a", "f", 1) };
        lock.sites[0].hold = Some(timing(ns));
        interval(vec![lock])
    };
    let biased = || held(HoldSource::ContendedRelease, 900);
    let lock = &merged([biased(), held(HoldSource::Fentry, 5), biased()]).locks[0];
    assert_eq!(
        (lock.hold_source, lock.hold(), lock.wait_ns()),
        (Some(HoldSource::Fentry), Some(timing(5)), 3)
    );
}

#[test]
fn the_smallest_entries_fold_and_are_counted_once() {
    let count = 5 * MAX_ENTRIES as u64;
    let all = merged((1..=count).map(|n| interval(vec![lock("a", &format!("f{n}"), n)])));
    let lock = &all.locks[0];
    assert_eq!(sums(lock), [count * (count + 1) / 2; 5]);
    assert_eq!(
        [lock.sites.len(), lock.instances.len(), lock.threads.len()],
        [2 * MAX_ENTRIES + 1, MAX_ENTRIES + 1, MAX_ENTRIES + 1]
    );
    let folded = count - MAX_ENTRIES as u64;
    assert_eq!(all.lost.merged_wait_ns, folded * (folded + 1) / 2);
    assert_eq!(all.lost.by_cause["stacks_merged"], folded);
}

#[test]
fn folded_stacks_keep_their_caller() {
    let site = |n: u64| {
        let stack = Stack::of_functions(&[["even", "odd"][n as usize % 2], &n.to_string()]);
        Site { wait: timing(1), ..Site::new(stack, Access::Exclusive) }
    };
    let mut lock = LockStats { sites: (0..10_000).map(site).collect(), ..lock("a", "f", 1) };
    compact(&mut lock, &mut Lost::default());
    let odd = lock.sites.iter().filter(|site| site.stack.caller_name() == "odd");
    assert_eq!((lock.sites.len(), odd.map(|site| site.wait.total_ns).sum()), (MAX_ENTRIES + 2, 5000));
}

#[test]
fn the_smallest_locks_fold() {
    let locks = (1..=MAX_LOCKS as u64 + 100).map(|n| lock(&format!("l{n}"), "f", n));
    let all = merged([interval(locks.collect())]);
    let other = all.locks.iter().find(|lock| is_catch_all(&lock.identity.name)).unwrap();
    assert_eq!((all.locks.len(), other.wait_ns(), &other.occupancy), (MAX_LOCKS + 1, 5050, &None));
    assert_eq!((all.lost.merged_wait_ns, all.lost.by_cause["locks_merged"]), (5050, 100));
}

#[test]
fn ever_new_locks_take_bounded_room_and_keep_their_total() {
    let mut merger = Merger::default();
    for first in (0..20_000).step_by(500) {
        let locks = (first..first + 500).map(|n| lock(&format!("l{n}"), &format!("f{n}"), 7));
        merger.add(&interval(locks.collect()));
        assert!(merger.locks.len() <= 3 * MAX_LOCKS);
    }
    let all = merger.finish();
    let sum = |figure: fn(&LockStats) -> u64| all.locks.iter().map(figure).sum::<u64>();
    assert_eq!((sum(LockStats::wait_ns), sum(|lock| lock.wait().count)), (7 * 20_000, 20_000));
    let folded = 20_000 - MAX_LOCKS as u64;
    assert_eq!((all.lost.by_cause["locks_merged"], all.lost.merged_wait_ns), (folded, 7 * folded));
}

#[test]
fn a_recording_of_version_1_keeps_the_locks_that_its_release_kept() {
    let locks = (0..20_000).map(|n| lock(&format!("l{n}"), "f", 7)).collect();
    let all = merged([Snapshot { asleep: None, ..interval(locks) }]);
    assert_eq!((all.locks.len(), all.lost.total()), (20_000, 0));
}

#[test]
fn long_idle_waits_crowd_out_no_contended_lock() {
    let idle = (0..=MAX_LOCKS).map(|n| {
        let lock = lock(&format!("l{n}"), "f", 1000);
        LockStats {
            identity: Arc::new(LockIdentity { role: Role::Idle, ..(*lock.identity).clone() }),
            ..lock
        }
    });
    let all = merged([interval(idle.chain([lock("small", "f", 1)]).collect())]);
    assert!(all.locks.iter().any(|lock| &*lock.identity.name == "small"));
    assert_eq!((all.lost.by_cause["locks_merged"], all.lost.merged_wait_ns), (1, 0));
}

#[test]
fn compacting_adds_up_duplicates() {
    let mut twice = lock("a", "f", 3);
    twice.sites.extend(twice.sites.clone());
    compact(&mut twice, &mut Lost::default());
    assert_eq!((twice.sites.len(), twice.wait().count, twice.wait_ns()), (1, 2, 6));
}

proptest! {
    #[test]
    fn merging_in_stages_changes_nothing(
        waits in prop::collection::vec((0..3u8, 0..20u8, 1..1000u64), 1..60),
        cut in 0..60usize,
    ) {
        let one = |&(name, function, ns): &(u8, u8, u64)| {
            interval(vec![lock(&name.to_string(), &function.to_string(), ns)])
        };
        let (early, late) = waits.split_at(cut % waits.len());
        let staged = merged([merged(early.iter().map(one)), merged(late.iter().map(one))]);
        prop_assert_eq!(staged, merged(waits.iter().map(one)));
    }
}
