use crate::digest::Digest;
use crate::report::fixture::*;
use crate::report::{Options, build};
use crate::select::Selection;
use lockscope_model::report::Report;
use lockscope_model::{
    Access, Activity, Asleep, CpuSupply, HolderState, Limit, LockIdentity, LockKind, LockStats, NoGain,
    OpenWait, Outlook, Role, Snapshot, Space, ThreadWait, WaitSource, Waiter, WaiterId,
};
use proptest::prelude::*;
use std::sync::Arc;

/// One second of four threads. The times are in milliseconds.
fn second(locks: Vec<LockStats>, running: u64, free: u64) -> Snapshot {
    let in_rows_ns =
        locks.iter().filter(|lock| lock.identity.space == Space::User).map(LockStats::wait_ns).sum();
    let idle_ns = (4 * SECOND).saturating_sub(running * MS + in_rows_ns);
    Snapshot {
        cpu_time_ns: Some(running * MS),
        asleep: Some(Asleep { idle_ns, io_ns: 0, in_rows_ns }),
        cpu_supply: Some(CpuSupply { free_ns: free * MS, others_ns: 0 }),
        ..snapshot(locks)
    }
}

fn held(name: &str, waited: u64, state: HolderState, held: u64) -> LockStats {
    sampled(waited_for(name, waited), vec![activity(state, "worker", held)])
}

/// It was seen to burn nothing.
fn waited_for(name: &str, ms: u64) -> LockStats {
    let mut lock = mutex(name, ms, MS);
    lock.sites[0].cpu_ns = Some(0);
    lock
}

fn expected(report: &Report) -> (f64, Limit) {
    let gain = report.locks[0].gain.as_ref().unwrap();
    assert!(gain.low < gain.expected && gain.expected < gain.high, "{gain:?}");
    (gain.expected, gain.limit)
}

fn answer(report: &Report) -> (Outlook, &str) {
    report.answer.as_ref().map(|answer| (answer.outlook, &*answer.text)).unwrap()
}

#[test]
fn the_same_waiting_gains_only_what_the_free_cpus_allow() {
    let with_free = |ms| report_of(&second(vec![held("a", 3000, HolderState::Running, 1000)], 1000, ms));
    assert_eq!(expected(&with_free(0)), (1.0, Limit::Cpus));
    assert_eq!(expected(&with_free(1000)), (2.0, Limit::Cpus));
    assert_eq!(expected(&with_free(15_000)), (4.0, Limit::Threads));
    assert_eq!(answer(&with_free(0)).0, Outlook::Little);
    assert_eq!(with_free(0).answer.unwrap().command.unwrap(), "perf record -g -- server");
    let verdict = "Fix a for about 2.0x the throughput (1.6x to 3.1x); then the CPUs are the limit.";
    assert!(answer(&with_free(1000)).1.starts_with(verdict), "{:?}", answer(&with_free(1000)));
}

#[test]
fn a_load_generator_needs_its_part_of_the_free_cpus() {
    let mut trace = second(vec![held("a", 3000, HolderState::Running, 1000)], 1000, 0);
    trace.cpu_supply = Some(CpuSupply { free_ns: 2 * SECOND, others_ns: SECOND });
    assert_eq!(expected(&report_of(&trace)), (2.0, Limit::Cpus));
}

fn futex_bucket(ms: u64, call: &str) -> LockStats {
    let identity = Arc::new(LockIdentity::named(Space::Kernel, LockKind::Spinlock, "bucket"));
    let sites = vec![site(&["spin", call], Access::Exclusive, timing(ms * 1000, US))];
    LockStats { sites, ..LockStats::new(identity, WaitSource::Tracepoint) }
}

#[test]
fn burnt_cpu_time_is_won_back_with_that_of_the_kernel_locks_that_it_causes() {
    let mut lock = mutex("a", 100, MS);
    lock.sites[0].cpu_ns = Some(SECOND);
    let with_call = |call| {
        let trace = second(vec![lock.clone(), futex_bucket(100, call)], 2000, 0);
        report_of(&Snapshot { asleep: Some(Asleep { in_rows_ns: 100 * MS, ..Asleep::default() }), ..trace })
    };
    let (caused, apart) = (with_call("futex_wake"), with_call("pipe_write"));
    assert_eq!((expected(&caused).0, expected(&apart).0), (2.0, 1.82));
    assert_eq!(caused.locks[1].consequence_of, Some(lock.identity.id));
    assert_eq!((caused.locks[1].no_gain, apart.locks[1].consequence_of), (Some(NoGain::Consequence), None));
    assert!(caused.findings.iter().all(|finding| finding.lock.as_deref() != Some("bucket")));
}

#[test]
fn sleeps_whose_cpu_time_is_not_sampled_raise_the_top_of_the_range() {
    let with_cpu = |cpu_ns| {
        let mut lock = mutex("a", 40_000, 50 * US);
        lock.sites[0].cpu_ns = cpu_ns;
        report_of(&second(vec![lock], 2000, 0)).locks[0].gain.clone().unwrap()
    };
    let (sampled, unsampled) = (with_cpu(Some(0)), with_cpu(None));
    assert_eq!((sampled.low, sampled.expected, sampled.high), (0.95, 1.0, 1.05));
    assert!(unsampled.low < 1.0 && unsampled.high > 2.0 / 1.6, "{unsampled:?}");
}

#[test]
fn the_next_lock_limits_only_the_threads_that_use_it() {
    let (first, mut next) =
        (held("a", 2900, HolderState::Asleep, 1000), held("b", 100, HolderState::Asleep, 500));
    let report = report_of(&second(vec![first.clone(), next.clone()], 10, 1990));
    assert_eq!(expected(&report), (2.0, Limit::NextLock));
    assert!(answer(&report).1.contains("then b is the limit"), "{:?}", answer(&report));
    let unwanted = held("b", 1, HolderState::Running, 1000);
    assert_eq!(expected(&report_of(&second(vec![first.clone(), unwanted], 10, 1990))).1, Limit::Threads);
    next.threads
        .iter_mut()
        .for_each(|it| it.waiter = Waiter::thread(it.waiter.id.number as u32 + 10, "other"));
    assert_eq!(expected(&report_of(&second(vec![first, next], 10, 1990))), (3.64, Limit::Threads));
}

#[test]
fn an_inner_lock_wins_back_the_waiting_behind_its_waiters() {
    let inner = held("inner", 1000, HolderState::Asleep, 900);
    let awaits = Activity {
        inner_lock: Some(inner.identity.id),
        ..activity(HolderState::AwaitingLock, "worker", 900)
    };
    let report = report_of(&second(vec![sampled(waited_for("outer", 2000), vec![awaits]), inner], 10, 1990));
    let gains: Vec<_> = report.locks.iter().map(|lock| lock.gain.as_ref().unwrap().expected).collect();
    assert_eq!(gains, [1.11, 4.0]);
    assert!(answer(&report).1.starts_with("Fix inner "), "{:?}", answer(&report));
    assert_eq!(report.findings[0].lock.as_deref(), Some("inner"));
}

#[test]
fn threads_that_keep_up_gain_latency_unless_the_lock_is_full() {
    let paced = report_of(&second(vec![held("a", 600, HolderState::Asleep, 400)], 10, 1990));
    assert_eq!((expected(&paced), answer(&paced).0), ((1.0, Limit::Load), Outlook::Latency));
    assert!((paced.locks[0].gain.as_ref().unwrap().latency_share.unwrap() - 0.6).abs() < 0.01);
    let full = report_of(&second(vec![held("a", 900, HolderState::Asleep, 1000)], 10, 1990));
    assert_eq!((expected(&full).1, answer(&full).0), (Limit::Threads, Outlook::Throughput));
}

#[test]
fn locks_with_one_cause_have_one_gain() {
    let report = report_of(&second(
        vec![waited_for("Lock:tuple", 2000), waited_for("Lock:transactionid", 1000)],
        10,
        1990,
    ));
    assert_eq!(expected(&report), (4.0, Limit::Threads));
    assert!(
        answer(&report).1.starts_with("Fix Lock:tuple and Lock:transactionid for"),
        "{:?}",
        answer(&report)
    );
    assert_eq!(report.answer.unwrap().command.unwrap(), "lockscope stat --statements -- server");
}

#[test]
fn where_the_trace_cannot_tell_there_is_a_reason_and_no_gain() {
    let trace = second(vec![mutex("a", 3000, MS), mutex("b", 1, MS)], 1000, 1000);
    let reason = |report: Report| {
        (report.locks[0].gain.is_none(), report.locks[0].no_gain.unwrap(), answer(&report).0)
    };
    let mut lossy = trace.clone();
    lossy.lost.dropped_wait_ns = SECOND;
    let cases = [
        (report_of(&Snapshot { cpu_supply: None, ..trace.clone() }), NoGain::NotMeasured),
        (report_of(&Snapshot { duration_ns: 50 * MS, ..trace.clone() }), NoGain::ShortTrace),
        (build(&info(&["-a"]), &trace, &Options::default()), NoGain::WholeMachine),
        (report_of(&lossy), NoGain::Losses),
    ];
    cases.into_iter().for_each(|(report, why)| assert_eq!(reason(report), (true, why, Outlook::Unknown)));
    assert_eq!(report_of(&trace).locks[1].no_gain, Some(NoGain::Negligible));
}

#[test]
fn a_filter_keeps_the_gains_of_the_whole_and_drops_an_answer_that_it_hides() {
    let trace = second(
        vec![held("a", 2900, HolderState::Asleep, 1000), held("b", 100, HolderState::Asleep, 500)],
        10,
        1990,
    );
    let only = |lock: &str| {
        let mut digest =
            Digest::new(Selection { locks: vec![lock.parse().unwrap()], ..Selection::default() });
        digest.add(&trace);
        digest.finish(&info(&["--", "server"]), &Options::default()).report
    };
    assert_eq!((expected(&only("a")), only("a").answer), ((2.0, Limit::NextLock), report_of(&trace).answer));
    assert_eq!(only("b").answer, None);
}

proptest! {
    #[test]
    fn a_range_is_finite_and_in_order_whatever_was_measured(
        waited in 0..9000u64, holding in 0..1200u64, running in 0..5000u64, burnt in 0..5000u64, free in 0..9000u64,
    ) {
        let mut lock = held("a", waited, HolderState::Running, holding);
        lock.sites[0].cpu_ns = Some(burnt * MS);
        let report = report_of(&second(vec![lock], running, free));
        prop_assert!(report.answer.is_some());
        if let Some(gain) = &report.locks[0].gain {
            prop_assert!(0.9 < gain.low && gain.low <= gain.expected && gain.expected <= gain.high && gain.high < 1e4, "{gain:?}");
        }
    }
}

fn range(report: &Report) -> [f64; 2] {
    report.locks[0].gain.as_ref().map(|gain| [gain.low, gain.high]).unwrap()
}

#[test]
fn a_neighbour_that_fills_the_cpus_does_not_rule_out_a_gain() {
    let mut trace = second(vec![held("a", 3000, HolderState::Asleep, 1000)], 50, 0);
    trace.cpu_supply = Some(CpuSupply { free_ns: 0, others_ns: 1950 * MS });
    let report = report_of(&trace);
    assert!(
        matches!(range(&report), [..=1.0, (4.0..)]) && answer(&report).0 == Outlook::Throughput,
        "{:?}",
        answer(&report)
    );
}

#[test]
fn other_busy_threads_do_not_rule_out_a_gain() {
    let trace = second(vec![held("a", 3000, HolderState::Asleep, 1000)], 30_000, 90_000);
    let report = report_of(&Snapshot { thread_time_ns: Some(34 * SECOND), ..trace });
    assert!(matches!(range(&report), [..=1.1, (4.0..)]), "{:?}", answer(&report));
}

#[test]
fn a_queue_among_the_spare_threads_of_a_pool_is_no_paced_load() {
    let mut lock = held("a", 2100, HolderState::Asleep, 700);
    let first = lock.threads[0].clone();
    lock.threads =
        (1..=32).map(|tid| ThreadWait { waiter: Waiter::thread(tid, "t"), ..first.clone() }).collect();
    let pool = LockStats { threads: lock.threads.clone(), ..with_role(mutex("work", 1000, MS), Role::Idle) };
    let of = |locks: Vec<LockStats>| {
        let in_rows_ns = locks.iter().map(LockStats::wait_ns).sum();
        let asleep = Some(Asleep { idle_ns: 31_990 * MS - in_rows_ns, io_ns: 0, in_rows_ns });
        report_of(&Snapshot { thread_time_ns: Some(32 * SECOND), asleep, ..second(locks, 10, 1990) })
    };
    assert_eq!(answer(&of(vec![lock.clone()])).0, Outlook::Latency);
    let pooled = of(vec![lock, pool]);
    assert!(answer(&pooled).0 == Outlook::Throughput && range(&pooled)[1] > 4.0, "{:?}", answer(&pooled));
}

#[test]
fn no_lock_of_a_deadlock_has_a_gain() {
    let blocked = |name, waiter, owner| {
        let (waiter, owner) = (Waiter::thread(waiter, "t"), Some(WaiterId::thread(owner)));
        let open = vec![OpenWait { pid: 1, waiter, owner, waited_ns: SECOND, ..OpenWait::default() }];
        LockStats { open, ..mutex(name, 1, SECOND) }
    };
    let report = report_of(&second(vec![blocked("a", 1, 2), blocked("b", 2, 1)], 10, 1990));
    assert_eq!(report.locks.iter().map(|lock| lock.no_gain).collect::<Vec<_>>(), [Some(NoGain::Stuck); 2]);
    assert_eq!(answer(&report).0, Outlook::Stuck);
}

#[test]
fn a_small_queue_of_replies_leaves_the_all_clear() {
    let sends = Activity { syscall: Some("sendto".into()), ..activity(HolderState::Asleep, "sendto", 100) };
    let replies = class(sampled(waited_for("replies", 20), vec![sends]), None, &[50, 50]);
    let report = report_of(&second(vec![replies], 2000, 0));
    assert_eq!((&*report.findings[0].kind, answer(&report).0), ("send-queue", Outlook::NoContention));
}
