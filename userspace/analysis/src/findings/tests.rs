//! Each rule, and the nearest case in which it must stay silent.

mod shipped;

use super::{Advice, command};
use crate::report::fixture::*;
use crate::report::{Options, build};
use lockscope_model::HolderState::{Asleep, AwaitingInput, AwaitingLock, Preempted, Running};
use lockscope_model::report::{Finding, Report};
use lockscope_model::{
    Access, Activity, BlindSpot, HoldSource, LockKind, LockStats, OpenWait, Role, SingleWait, Snapshot,
    Space, Stack, Waiter, WaiterId,
};
use std::sync::Arc;

fn kinds(report: &Report) -> Vec<&str> {
    report.findings.iter().map(|finding| &*finding.kind).collect()
}

#[track_caller]
fn expect(locks: Vec<LockStats>, wanted: &[&str]) -> Finding {
    let mut report = report(locks);
    assert_eq!(kinds(&report), wanted, "{:#?}", report.findings);
    report.findings.remove(0)
}

#[track_caller]
fn says(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "{wanted:?} is not in {text:?}");
}

fn busy(name: &str) -> LockStats {
    mutex(name, 100_000, 20 * US)
}

fn slow(activities: Vec<Activity>) -> LockStats {
    sampled(mutex("slow", 500, 4 * MS), activities)
}

fn call(activity: Activity, syscall: &str) -> Activity {
    Activity { syscall: Some(syscall.into()), ..activity }
}

#[test]
fn the_spread_of_the_load_decides_whether_shards_help() {
    expect(vec![busy("one")], &["too-few-shards"]);
    expect(vec![class(busy("even"), Some(2), &[60, 40])], &["too-few-shards"]);
    let hot = expect(vec![class(busy("skewed"), Some(16), &[10, 90])], &["hot-shard"]);
    says(&hot.text, "member[1] takes 90.0% of the waiting on the 16 locks");
    // One preempted holder is no hot key.
    expect(vec![class(mutex("unlucky", 10, 15 * MS), Some(16), &[100])], &["contended"]);
    // Long waits behind an unseen holder may as well be a sleep.
    expect(vec![mutex("unseen", 500, 4 * MS)], &["contended"]);
}

#[test]
fn timed_holds_tell_saturation_from_long_holds_and_bad_luck() {
    let header = |lock, holds, each_ns| vec![timed(lock, HoldSource::ProbeHeader, holds, each_ns)];
    expect(header(busy("list"), 1_000_000, 400), &["too-few-shards"]);
    // Both are held 4% of the time, but the first is forever changing hands.
    expect(header(busy("list"), 4_000_000, 10), &["too-few-shards"]);
    expect(header(busy("list"), 400_000, 100), &["contended"]);
    expect(header(mutex("list", 200, 10 * MS), 1_000_000, 600), &["contended"]);
    let long = expect(header(mutex("log", 400, 4 * MS), 400, 2 * MS), &["long-hold"]);
    says(&long.text, "worker typically holds log");
}

#[test]
fn a_range_lock_has_no_utilisation_and_no_shards() {
    let mut lock = timed(busy("file"), HoldSource::ProbeHeader, 200_000, 20 * US);
    Arc::make_mut(&mut lock.identity).kind = LockKind::Range;
    assert_eq!(report(vec![lock.clone()]).locks[0].hold.as_ref().unwrap().utilization, None);
    says(&expect(vec![lock], &["contended"]).remedy.unwrap(), "lock smaller ones");
}

#[test]
fn a_file_has_no_shards_and_remedies_of_its_own() {
    let mut lock = busy("/srv/records");
    Arc::make_mut(&mut lock.identity).kind = LockKind::File;
    says(&expect(vec![lock], &["contended"]).remedy.unwrap(), "rename it over the old");
}

#[test]
fn the_kernels_futex_bucket_points_at_the_user_lock() {
    let taken_in = |function, space| {
        let mut lock = busy("bucket");
        lock.sites[0].stack = Stack::of_functions(&[function]);
        Arc::make_mut(&mut lock.identity).space = space;
        lock
    };
    let bucket = expect(vec![taken_in("futex_wake", Space::Kernel)], &["contended"]);
    says(&bucket.remedy.unwrap(), "the user lock");
    expect(vec![class(taken_in("do_futex", Space::Kernel), Some(16), &[10, 90])], &["contended"]);
    expect(vec![taken_in("d_alloc", Space::Kernel)], &["too-few-shards"]);
    expect(vec![taken_in("futex_wake", Space::User)], &["too-few-shards"]);
}

#[test]
fn the_holders_state_names_the_cause() {
    let sleep = call(activity(Asleep, "commit", 900), "fsync");
    let asleep = expect(vec![slow(vec![sleep, activity(Running, "commit", 50)])], &["sleeps-while-holding"]);
    says(&asleep.text, "sleeps in fsync, called from commit, for 94.7%");
    let crowded = slow(vec![activity(Preempted, "f", 800), activity(Running, "f", 100)]);
    says(&expect(vec![crowded], &["holder-preempted"]).remedy.unwrap(), "no more busy threads");
    let working = slow(vec![activity(Running, "checksum", 800), activity(Asleep, "f", 100)]);
    let report = report(vec![working]);
    assert_eq!(kinds(&report), ["too-few-shards", "computes-while-holding"]);
    says(&report.findings[1].text, "computes in checksum");
    expect(vec![slow(vec![activity(Asleep, "f", 2)])], &["contended"]);
}

#[test]
fn a_holder_that_waits_points_at_the_inner_lock_unless_it_is_a_condition() {
    let waiting_for = |inner: LockStats| {
        let inner_lock = Some(inner.identity.id);
        vec![slow(vec![Activity { inner_lock, ..activity(AwaitingLock, "f", 900) }]), inner]
    };
    says(&expect(waiting_for(mutex("inner", 1, US)), &["nested-lock"]).text, "The cause is inner.");
    expect(waiting_for(with_role(mutex("ready", 1, US), Role::Idle)), &["sleeps-while-holding"]);
}

#[test]
fn a_work_queue_is_idle_unless_the_user_says_otherwise() {
    let snapshot = snapshot(vec![slow(vec![call(activity(AwaitingInput, "next", 950), "accept4")])]);
    let queue = report_of(&snapshot);
    assert_eq!(kinds(&queue), ["work-queue", "no-contention"]);
    says(queue.idle[0].idle_reason.as_ref().unwrap(), "accept4, called from next");
    let options = Options { not_idle: vec!["slow".to_owned()], ..Options::default() };
    assert_eq!(kinds(&build(&info(&[]), &snapshot, &options)), ["sleeps-while-holding"]);
}

#[test]
fn a_loaded_servers_connection_locks_give_way_to_the_shared_one() {
    let per_connection =
        |name, activities| class(sampled(mutex(name, 900, 9 * MS), activities), None, &[50, 50]);
    let input =
        per_connection("in", vec![activity(AwaitingInput, "read", 200), activity(Preempted, "read", 700)]);
    let sends = || vec![activity(Preempted, "__libc_send", 900)];
    let shared = sampled(mutex("store", 500, 4 * MS), vec![activity(Running, "copy", 150)]);
    let locks = vec![input, per_connection("out", sends()), shared];
    says(&expect(locks, &["too-few-shards", "send-queue", "work-queue"]).text, "shared between connections");
    let swamped = sampled(mutex("store", 50_000, 4 * MS), vec![activity(Running, "copy", 150)]);
    expect(vec![per_connection("out", sends()), swamped], &["too-few-shards", "send-queue"]);
    expect(vec![slow(sends())], &["holder-preempted"]);
    let parsing = vec![activity(AwaitingInput, "read", 200), activity(Running, "parse", 700)];
    assert!(report(vec![slow(parsing)]).idle.is_empty());
}

#[test]
fn stalled_readers_and_spinning_need_a_large_share() {
    let rwlock = |read, write| {
        let mode = |access, count| site(&["f"], access, timing(count, 4 * MS));
        vec![LockStats {
            sites: vec![mode(Access::Read, read), mode(Access::Write, write)],
            ..mutex("rw", 0, 0)
        }]
    };
    expect(rwlock(400, 10), &["readers-stalled"]);
    expect(rwlock(100, 300), &["contended"]);
    let spinning = |ms| {
        let mut lock = mutex("spin", 500, 2 * MS);
        lock.sites[0].phases.spinning_ns = Some(ms * MS);
        vec![lock]
    };
    says(&expect(spinning(1000), &["spinning"]).text, "50.0% of the target's CPU time");
    expect(spinning(100), &["contended"]);
}

#[test]
fn a_stall_is_found_though_its_total_is_negligible() {
    let stalled = |stall_ns| {
        let mut lock = mutex("index", 1000, US);
        lock.sites[0].wait.record(stall_ns, 1);
        let (stack, holder_stack) = (Stack::of_functions(&["get"]), Some(Stack::of_functions(&["rehash"])));
        lock.worst = vec![SingleWait {
            at_ns: 5,
            wait_ns: stall_ns,
            waiter: Waiter::thread(2, "t"),
            stack,
            holder_stack,
            ..SingleWait::default()
        }];
        vec![lock]
    };
    let mut locks = stalled(30 * MS);
    let woken_by_a_waiter = Some(Stack::of_functions(&["get"]));
    let second =
        SingleWait { wait_ns: 31 * MS, holder_stack: woken_by_a_waiter, ..locks[0].worst[0].clone() };
    locks[0].worst.push(second);
    says(&expect(locks, &["rare-long-wait"]).text, "behind rehash");
    expect(stalled(5 * MS), &["no-contention"]);
    expect(vec![mutex("always", 100, 30 * MS)], &["contended"]);
}

#[test]
fn a_lock_whose_waits_are_all_long_has_no_rare_ones() {
    expect(vec![mutex("slow", 4, 30 * MS)], &["contended"]);
    let brief = Snapshot { duration_ns: 60 * SECOND, ..snapshot(vec![mutex("slow", 4, 30 * MS)]) };
    says(&report_of(&brief).findings[0].text, "The longest wait, for slow, took 30");
}

fn blocked(name: &str, waited_ns: u64, waiters: &[(u32, Option<u32>)]) -> LockStats {
    let open = waiters.iter().map(|&(tid, owner_tid)| OpenWait {
        killed: false,
        pid: 1,
        waiter: Waiter::thread(tid, "t"),
        instance: name.into(),
        waited_ns,
        began_before_trace: false,
        stack: Stack::of_functions(&["transfer", "main"]),
        owner: owner_tid.map(WaiterId::thread),
    });
    LockStats { open: open.collect(), ..mutex(name, 0, 0) }
}

#[test]
fn a_cycle_of_owners_is_one_deadlock() {
    let locks =
        |ns, owner| vec![blocked("a", ns, &[(1, Some(3)), (2, Some(3))]), blocked("b", ns, &[(3, owner)])];
    let text = expect(locks(SECOND / 2, Some(2)), &["stuck"]).text;
    says(&text, "Thread 3 (t) waits for b in transfer < main, held by thread 2. Thread 2 (t) waits for a");
    says(&text, "1 more thread.");
    expect(locks(SECOND / 2, Some(9)), &["no-contention"]);
    expect(locks(MS, Some(2)), &["no-contention"]);
    says(&expect(vec![blocked("a", SECOND, &[(1, Some(1))])], &["stuck"]).remedy.unwrap(), "already holds");
}

#[test]
fn a_long_open_wait_is_stuck_unless_it_is_idle_or_the_lock_moves() {
    let mut lock = blocked("a", SECOND, &[(1, None)]);
    lock.sites[0].wait.record(SECOND, 1);
    says(&expect(vec![lock.clone()], &["stuck"]).text, "owner is not known");
    expect(vec![with_role(lock.clone(), Role::Idle)], &["no-contention"]);
    lock.worst = vec![SingleWait { at_ns: SECOND / 2, wait_ns: MS, ..SingleWait::default() }];
    expect(vec![lock], &["contended"]);
}

#[test]
fn a_trace_that_was_cut_short_says_so_whatever_it_found() {
    for locks in [vec![], vec![busy("one")]] {
        let report = report_of(&Snapshot { blind_spots: [BlindSpot::CutShort].into(), ..snapshot(locks) });
        assert_eq!(kinds(&report).last(), Some(&"not-ruled-out"));
        says(&report.findings.last().unwrap().text, "descendants of the target still ran");
    }
}

#[test]
fn locks_are_cleared_only_when_nothing_could_hide_them() {
    let caveat = || [BlindSpot::NoKernelVariables].into();
    let quiet = || Snapshot { blind_spots: caveat(), ..snapshot(vec![mutex("a", 100, 40 * US)]) };
    says(
        &report_of(&quiet()).findings[0].text,
        "not the problem: waiting for them costs 4.00 ms (0.1% of thread",
    );
    let mut without_threads = quiet();
    without_threads.lost.count(lockscope_model::Loss::ThreadsMerged, 50);
    assert_eq!(kinds(&report_of(&without_threads)), ["no-contention"]);
    let (mut dropped, mut uncounted) = (quiet(), quiet());
    dropped.lost.dropped_wait_ns = 396 * MS;
    uncounted.lost.count_named("ring_full", 50);
    for (snapshot, doubt) in [
        (snapshot(vec![with_role(busy("word"), Role::Unclassified)]), "most of all on word"),
        (snapshot((0..100).map(|n| mutex(&n.to_string(), 10, MS)).collect()), "spread thinly over 100 locks"),
        (dropped, "99.0% of the waiting was dropped"),
        (uncounted, "50 events lost"),
        (Snapshot { blind_spots: [BlindSpot::VirtualThreads].into(), ..quiet() }, "1 blind spot may hide"),
        (Snapshot { lock_cpu_ns: Some(SECOND), ..quiet() }, "50.0% of CPU time"),
        (Snapshot { lock_cpu_ns: None, ..quiet() }, "not measured"),
    ] {
        let report = report_of(&snapshot);
        assert_eq!(kinds(&report), ["not-ruled-out"]);
        says(&report.findings[0].text, doubt);
    }
}

#[test]
fn sleeping_threads_do_not_hide_a_busy_lock() {
    let snapshot = Snapshot { thread_time_ns: Some(5000 * SECOND), ..snapshot(vec![busy("a")]) };
    assert_eq!(kinds(&report_of(&snapshot)), ["too-few-shards"]);
}

#[test]
fn zfs_advice_quotes_the_count_and_never_adds_sublists_for_a_hot_block() {
    let diagnosed = |setting: &str| {
        let mut lock = class(busy("arc list"), None, &[100]);
        Arc::make_mut(&mut lock.identity).space = Space::Kernel;
        let frames = Stack::of_functions(&["mutex_lock", "multilist_insert", "remove_reference"]);
        lock.sites[0].stack = Stack::new(frames.frames().to_vec(), Some(2));
        let mut info = info(&["-a"]);
        info.settings.insert("zfs_multilist_num_sublists".to_owned(), setting.to_owned());
        let finding = build(&info, &snapshot(vec![lock]), &Options::default()).findings.remove(0);
        format!("{}: {}", finding.kind, finding.remedy.unwrap())
    };
    says(&diagnosed("1"), "too-few-shards: Raise zfs_multilist_num_sublists (sublists in effect: 1)");
    says(&diagnosed("1"), "reload the module");
    says(&diagnosed("0\n"), "hot-shard: Leave zfs_multilist_num_sublists as it is (sublists in effect: 4)");
}

#[test]
fn a_users_advice_comes_first_however_it_was_saved() {
    let clean = "[[advice]]\nlocks = [\"main_*\"]\nremedy = \"\"\"\nAsk for \\\n  a pool.\"\"\"\n";
    let typed = format!(
        "\u{feff}version = 1 \r\n\r\n{}",
        clean.replace("[\"main_*\"]", "'main_*'").replace('\n', "\r\n")
    );
    for text in [clean, &typed] {
        let options = Options { advice: Advice::parse(text).unwrap(), ..Options::default() };
        let report = build(&info(&[]), &snapshot(vec![busy("main_arena")]), &options);
        assert_eq!(report.findings[0].remedy.as_deref(), Some("Ask for a pool."));
    }
    let built_in = expect(vec![busy("main_arena")], &["too-few-shards"]).command.unwrap();
    let words = shlex::split(&built_in).unwrap();
    assert_eq!(
        words[3..],
        ["MALLOC_ARENA_MAX=1,2,8,32", "--", "env", "MALLOC_ARENA_MAX={MALLOC_ARENA_MAX}", "server"]
    );
}

#[test]
fn a_lock_of_postgresql_gets_a_finding_in_its_own_terms_and_no_general_one() {
    let row = expect(vec![class(busy("Lock:transactionid"), None, &[95, 5])], &["hot-row"]);
    says(&row.text, "95.0% of it for member[0]");
    says(&row.remedy.unwrap(), "Spread");
    expect(vec![mutex("Lock:transactionid", 3, 900 * MS)], &["long-transaction"]);
    expect(vec![busy("LWLock:WALInsert")], &["wal-insertion"]);
    expect(vec![busy("LWLock:NotKnownYet")], &["lwlock"]);
    expect(vec![busy("Lock::mutex")], &["too-few-shards"]);
}

#[test]
fn only_locks_on_relations_show_that_the_fast_path_is_full() {
    let through = |function| {
        let mut lock = busy("LWLock:LockManager");
        lock.sites[0].stack = Stack::of_functions(&["LockAcquireExtended", function]);
        vec![lock]
    };
    says(&expect(through("LockRelationOid"), &["fast-path-full"]).remedy.unwrap(), "partitions");
    expect(through("XactLockTableWait"), &["lock-table"]);
}

#[test]
fn bad_advice_is_refused_with_its_cause() {
    for (text, cause) in [
        ("\n[[advice]]\nremedy = 'x'", "line 2 matches no lock"),
        ("[[advice]]\nlock = 'a'\nremedy = 'x'", "unknown field `lock`"),
        ("[[advice]]\nlocks = 'a'\nfindings = 'hot'\nremedy = 'x'", "`hot-shard`"),
        ("[[advice]]\nlocks = 'a'\nremedy = 'x'\ntune = { variable = 'A;b', values = [1, 2] }", "cannot run"),
        ("[[advice]]\nlocks = 'a'\nremedy = ' '", "empty `remedy`"),
        ("[[advice]]\nlocks = 'a'\nremedy = 'x'\nfinding = { kind = 'a b', text = '' }", "no plain word"),
        ("version = 2\nfuture = true", "version 2"),
    ] {
        says(&Advice::parse(text).unwrap_err().to_string(), cause);
    }
}

#[test]
fn commands_keep_every_argument_as_text() {
    let hostile = "a b'; $(reboot) `x`\n";
    let sweep = |target: &[&str]| {
        let report = build(&info(target), &snapshot(vec![busy("a")]), &Options::default());
        report.findings[0].command.as_ref().map(|command| shlex::split(command).unwrap())
    };
    let words = sweep(&["--", "db", hostile, "--shards", "1"]).unwrap();
    assert_eq!(
        words[1..],
        ["tune", "--param", "shards=1,4,16,64", "--", "db", hostile, "--shards", "{shards}"]
    );
    assert_eq!(sweep(&["--", "db", "num_shards=1"]).unwrap()[6], "num_shards={shards}");
    assert_eq!(sweep(&["--", "db", "--shards", "8"]), None);
    assert_eq!(sweep(&["--pid", "7", "--", "client", "--shards", "1"]), None);
    assert_eq!(command::stat(&info(&["--pid", "7"]), &[]).unwrap(), "lockscope stat --duration 10s --pid 7");
}

#[test]
fn no_sweep_is_offered_for_a_variable_that_a_script_sets() {
    let sweep = |script| command::tune_variable(&info(&["--", "sh", "-c", script]), "ARENAS", &[1, 2]);
    assert_eq!(sweep("ARENAS=1 ./server"), None);
    says(&sweep("./server -v").unwrap(), "sh -c './server -v'");
}
