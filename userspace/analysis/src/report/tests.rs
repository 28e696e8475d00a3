use super::fixture::*;
use super::*;
use lockscope_model::report::Durations;
use lockscope_model::{
    Access, Blame, BlameSource, HoldSource, HolderState, LockStats, Process, Stack, WaitSource,
};
use proptest::prelude::*;

fn names(locks: &[Lock]) -> Vec<&str> {
    locks.iter().map(|lock| &*lock.name).collect()
}

fn only(lock: LockStats) -> Lock {
    report(vec![lock]).locks.remove(0)
}

#[test]
fn locks_rank_by_the_chosen_figure() {
    let mut spike = mutex("spike", 1000, US);
    spike.sites[0].wait.record(9 * MS, 1);
    let snapshot = snapshot(vec![spike, mutex("slow", 4, 5 * MS), mutex("often", 9000, 10 * US)]);
    let ranked = |sort| build(&info(&[]), &snapshot, &Options { sort, ..Options::default() }).locks;
    assert_eq!(names(&ranked(Sort::Total)), ["often", "slow", "spike"]);
    assert_eq!(names(&ranked(Sort::P99)), ["slow", "often", "spike"]);
    assert_eq!(names(&ranked(Sort::Max)), ["spike", "slow", "often"]);
}

#[test]
fn roles_and_overrides_decide_what_is_idle() {
    let snapshot = snapshot(vec![
        mutex("pool[].a", 4, MS),
        with_role(mutex("condition", 3, MS), Role::Idle),
        with_role(mutex("word", 2, MS), Role::Unclassified),
        mutex("pool[].b", 1, MS),
    ]);
    let plain = report_of(&snapshot);
    assert_eq!((names(&plain.idle), plain.locks[1].role), (vec!["condition"], Role::Unclassified));
    let not_idle = vec!["*.b".to_owned(), plain.idle[0].id.to_string()];
    let options = Options { idle: vec!["pool[]*".to_owned()], not_idle, ..Options::default() };
    let forced = build(&info(&[]), &snapshot, &options);
    assert_eq!(names(&forced.locks), ["condition", "word", "pool[].b"]);
    assert_eq!((names(&forced.idle), forced.idle[0].role), (vec!["pool[].a"], Role::Idle));
}

#[test]
fn a_function_has_one_row_and_a_stack_one_entry() {
    let blame = |outer, blamed_ns| {
        let stack = Stack::of_functions(&["f", outer]);
        Blame { stack, process: None, source: BlameSource::Waker, blamed_ns }
    };
    let sites = vec![
        site(&["f", "a"], Access::Read, timing(1, 30)),
        site(&["g"], Access::Read, timing(1, 50)),
        site(&["f", "b"], Access::Read, timing(1, 40)),
        site(&["f", "a"], Access::Write, timing(1, 20)),
        site(&[], Access::Write, timing(1, 5)),
    ];
    let lock = only(LockStats { sites, holders: vec![blame("a", 1), blame("b", 2)], ..mutex("a", 0, 0) });
    let callers: Vec<_> =
        lock.callers.iter().map(|caller| (&*caller.function, caller.wait.total_ns)).collect();
    assert_eq!(callers, [("f", 90), ("g", 50), ("[unknown]", 5)]);
    assert!(lock.callers[0].stacks.iter().map(|stack| stack.ns).eq([50, 40]));
    assert!(lock.holders.iter().map(|holder| (holder.blamed_ns, holder.stacks.len())).eq([(3, 2)]));
    assert_eq!([lock.modes.read, lock.modes.write].map(|mode| mode.unwrap().total_ns), [120, 25]);
}

#[test]
fn holding_processes_are_ranked_and_named_unless_there_is_only_the_waiters_own() {
    let process = |pid, name: &str| Process { pid, name: name.into() };
    let held = |blames: &[(&[&str], Process, u64)]| {
        let blame = |(functions, process, ms): &(&[&str], Process, u64)| Blame {
            stack: Stack::of_functions(functions),
            process: Some(process.clone()),
            source: BlameSource::Waker,
            blamed_ns: ms * MS,
        };
        let (holders, processes) = (blames.iter().map(blame).collect(), vec![process(7, "app")]);
        report(vec![LockStats { holders, processes, ..mutex("a", 100, 10 * MS) }])
    };
    let says =
        |report: Report, words| assert!(report.findings[0].text.contains(words), "{:?}", report.findings);

    let (own, other, its_thread) = (process(7, "app"), process(9, "backup"), process(9, "copier"));
    let shared = held(&[(&["f"], own.clone(), 400), (&["f"], other.clone(), 500), (&["g"], its_thread, 100)]);
    let lock = &shared.locks[0];
    assert_eq!(lock.holders[0].processes, [own.clone(), other.clone()]);
    let rows = lock.holding_processes.iter().map(|row| (&row.process, row.blamed_ns / MS));
    assert!(rows.eq([(&other, 600), (&own, 400)]));
    says(shared, "behind f. Of the processes that held it, backup (pid 9) caused the most waiting, 600 ms.");
    says(held(&[(&[], other.clone(), 1000)]), "of the waiting is behind backup (pid 9).");
    says(held(&[(&["f"], other, 1000)]), "is behind f in backup (pid 9).");
    says(held(&[(&["f"], own, 1000)]), "is behind f.");
}

#[test]
fn what_a_source_cannot_see_is_null() {
    let total_only = |total_ns| Durations { total_ns, sampled: true, ..Durations::default() };
    let spun = only(LockStats { wait_source: WaitSource::Timer, ..mutex("a", 5, MS) });
    assert_eq!((&spun.wait, &spun.callers[0].wait), (&total_only(5 * MS), &total_only(5 * MS)));
    assert_eq!((spun.hold, spun.acquisitions, spun.modes), (None, None, Default::default()));

    let watched = only(sampled(mutex("a", 5, MS), vec![activity(HolderState::Running, "f", 250)]));
    let hold = watched.hold.unwrap();
    assert_eq!(
        (hold.times, hold.utilization, watched.acquisitions),
        (total_only(250 * MS), Some(0.25), None)
    );

    for (source, acquisitions, utilization) in
        [(HoldSource::ContendedRelease, None, None), (HoldSource::Fentry, Some(100), Some(0.1))]
    {
        let lock = only(timed(mutex("a", 5, MS), source, 100, MS));
        let hold = lock.hold.unwrap();
        assert_eq!(
            (hold.times.mean_ns, lock.acquisitions, hold.utilization),
            (Some(MS), acquisitions, utilization)
        );
    }
}

#[test]
fn idle_waiting_does_not_dilute_a_loss() {
    let mut snapshot = snapshot(vec![mutex("a", 3, MS), with_role(mutex("pool", 99, SECOND), Role::Idle)]);
    (snapshot.lost.dropped_wait_ns, snapshot.overhead_cpu_ns) = (MS, Some(20 * MS));
    let report = report_of(&snapshot);
    assert_eq!((report.lost.wait_share, report.overhead.share), (0.25, Some(0.01)));
}

fn any_size() -> impl Strategy<Value = u64> {
    prop_oneof![Just(0), Just(u64::MAX), (any::<u64>(), 0..64u32).prop_map(|(bits, shift)| bits >> shift)]
}

proptest! {
    #[test]
    fn no_figure_panics_or_outlasts_the_trace(sizes in prop::array::uniform7(any_size())) {
        let [count, each_ns, held_ns, duration_ns, cpu_ns, dropped_ns, spun_ns] = sizes;
        let mut lock = timed(mutex("a", 0, 0), HoldSource::ProbeHeader, count, held_ns);
        lock.sites[0].wait = timing(count, each_ns);
        lock.sites[0].phases.spinning_ns = Some(spun_ns);
        lock.sites.push(lock.sites[0].clone());
        let mut snapshot = Snapshot { duration_ns, cpu_time_ns: Some(cpu_ns), ..snapshot(vec![lock]) };
        snapshot.lost.dropped_wait_ns = dropped_ns;
        let report = report_of(&snapshot);
        let lock = &report.locks[0];
        for times in [&lock.wait, &lock.hold.as_ref().unwrap().times] {
            let figures = [times.mean_ns, times.p50_ns, times.p99_ns, times.max_ns];
            prop_assert!(figures.into_iter().flatten().all(|ns| ns <= duration_ns));
        }
        prop_assert!((0.0..=1.0).contains(&report.lost.wait_share));
        prop_assert!(!report.findings.is_empty());
    }
}
