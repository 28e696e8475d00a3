//! The trace for Perfetto. Each one that is read here is also added up against its JSON report.

mod trace;

use crate::fixture::{self, SECOND};
use crate::formats::{HOSTILE, assert_inert};
use crate::stall_fixture::{self, MS};
use crate::support::*;
use lockscope_model::*;
use lockscope_testkit::{json_of, lockscope, lockscope_path, repository, text};
use serde_json::json;
use std::process::Command;
use trace::{Slice, Trace};

const WORKER: &str = "ledgerd [pid 4100] / worker [tid 4101]";
const OTHER_WORKER: &str = "ledgerd [pid 4100] / worker [tid 4102]";
const BATCHER: &str = "ledgerd [pid 4100] / batcher [tid 4103]";
const JANITOR: &str = "ledgerd [pid 4100] / janitor [tid 4104]";
const AGENT: &str = "agent [pid 977] / agent [tid 977]";

#[track_caller]
fn exported(snapshots: &[Snapshot], flags: &str) -> Trace {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("run.lsr");
    save(&file, snapshots);
    Trace::of(&file, flags)
}

/// The track, start and end of each slice, in milliseconds.
fn places<'a>(trace: &'a Trace, category: &str) -> Vec<(&'a str, u64, u64)> {
    let place = |slice: &'a Slice| (&*slice.track, slice.ts / MS, (slice.ts + slice.dur) / MS);
    trace.all(category).into_iter().map(place).collect()
}

fn long_waits(snapshots: &mut [Snapshot]) -> impl Iterator<Item = &mut SingleWait> {
    snapshots
        .iter_mut()
        .flat_map(|snapshot| &mut snapshot.locks)
        .flat_map(|lock| lock.long_waits.iter_mut().chain(&mut lock.worst))
}

#[test]
fn waits_holds_arrows_and_stalls_are_where_they_happened() {
    let trace = exported(&stall_fixture::snapshots(), "");
    assert_eq!(
        places(&trace, "wait"),
        [
            (OTHER_WORKER, 2100, 2160),
            (WORKER, 5800, 6002),
            (BATCHER, 5805, 5996),
            (OTHER_WORKER, 5850, 6003),
            (WORKER, 9200, 9320)
        ]
    );
    assert_eq!(places(&trace, "hold"), [(BATCHER, 5800, 6001), (AGENT, 5805, 5995), (JANITOR, 9200, 9319)]);
    let (ledger, mmap) = ("Locks / ledger_lock / held by", "Locks / mmap_lock / held by");
    assert_eq!(places(&trace, "holder"), [(ledger, 5800, 6001), (mmap, 5805, 5995), (ledger, 9200, 9319)]);
    assert_eq!(
        places(&trace, "stall"),
        [("Stalls", 2100, 2160), ("Stalls", 5800, 6003), ("Stalls", 9200, 9320)]
    );
    assert!(trace.all("stall")[1].name.ends_with("in a read of /proc/4100/smaps, running for 190 ms."));

    let arrows: Vec<_> =
        trace.arrows.iter().map(|[from, to]| (&*from.track, &*to.track, to.ts / MS)).collect();
    assert_eq!(
        arrows,
        [
            (AGENT, BATCHER, 5995),
            (BATCHER, WORKER, 6001),
            (WORKER, OTHER_WORKER, 6002),
            (JANITOR, WORKER, 9319)
        ]
    );
    assert!(trace.arrows.iter().all(|[_, woken]| woken.inside.as_ref().unwrap().starts_with("wait for")));

    let (inner, sync) = (trace.all("wait")[2], trace.all("hold")[2]);
    assert_eq!(inner.inside.as_deref(), Some("hold ledger_lock"));
    assert_eq!(inner.args["stack"], json!(["vm_mmap_pgoff", "main"]));
    assert_eq!(inner.args["holder_stack"], json!(["m_stop", "main"]));
    assert_eq!(sync.args["stack"], json!(["checkpoint", "main"]));
    assert_eq!(sync.args["doing"], "janitor (4104) was asleep in fsync for 118 ms.");
    assert!(trace.all("wait")[0].args.get("held_by").is_none());

    for words in ["kept one by one: 5.", "Lost: 17 events", "estimates for cache.shards", "never sleep"] {
        trace.assert_notes(words);
    }
}

#[test]
fn a_range_or_a_filter_cuts_the_trace() {
    let snapshots = stall_fixture::snapshots();
    let starts = |flags| {
        let trace = exported(&snapshots, flags);
        trace.all("wait").iter().map(|wait| wait.ts / MS).collect::<Vec<_>>()
    };
    assert_eq!(starts("--from 8 --to 10"), [9200]);
    assert_eq!(starts("-l mmap_lock"), [5805]);
    assert_eq!(starts("-f post_entry -d 150ms"), [5800, 5850]);

    let cut = exported(&snapshots, "--from 6 --to 8");
    assert_eq!(places(&cut, "wait"), [(WORKER, 5800, 6002), (OTHER_WORKER, 5850, 6003)]);
    assert_eq!(cut.total_of("ledger_lock").args["before_range_ns"], 350 * MS);
    cut.assert_notes("350 ms of them is in no total");
}

#[test]
fn slices_that_cross_keep_their_lengths() {
    let mut snapshots = stall_fixture::snapshots();
    long_waits(&mut snapshots).for_each(|wait| wait.waiter = Waiter::thread(4101, "worker"));
    let overlapping = format!("{WORKER} / overlapping");
    assert_eq!(
        places(&exported(&snapshots, "--to 8"), "wait")[1..],
        [(WORKER, 5800, 6002), (WORKER, 5805, 5996), (&overlapping, 5850, 6003)]
    );
}

#[test]
fn a_goroutine_is_not_taken_for_the_thread_with_its_number() {
    let mut snapshots = stall_fixture::snapshots();
    for wait in long_waits(&mut snapshots) {
        wait.waiter.id = WaiterId { kind: WaiterKind::Goroutine, numbered_by: 4100, number: 4104 };
    }
    let trace = exported(&snapshots, "--from 9");
    assert_eq!(places(&trace, "wait"), [("ledgerd [pid 4100] / worker (goroutine 4104)", 9200, 9320)]);
    assert_eq!(places(&trace, "hold"), [(JANITOR, 9200, 9319)]);
}

#[test]
fn a_wait_that_never_ended_reaches_to_the_end() {
    let mut snapshots = stall_fixture::snapshots();
    snapshots.last_mut().unwrap().locks[0].open = vec![OpenWait {
        killed: false,
        pid: 4100,
        waiter: Waiter::thread(4101, "worker"),
        instance: "ledger_lock".into(),
        waited_ns: SECOND,
        began_before_trace: false,
        owner: Some(WaiterId::thread(4104)),
        stack: Stack::of_functions(&["post_entry"]),
    }];
    assert_eq!(places(&exported(&snapshots, ""), "open_wait"), [(WORKER, 11_000, 12_000)]);
}

#[test]
fn a_counter_that_misses_some_waiting_says_so() {
    let lock = |number: u64, ms: u64| {
        let identity = LockIdentity::named(Space::User, LockKind::Mutex, &format!("lock{number}"));
        let mut site = Site::new(Stack::of_functions(&["f"]), Access::Exclusive);
        site.wait.record(ms * MS, 1);
        LockStats { sites: vec![site], ..LockStats::new(identity.into(), WaitSource::Scheduler) }
    };
    let mut snapshots = fixture::snapshots();
    snapshots.truncate(2);
    snapshots[0].locks = (1..=40).map(|number| lock(number, number)).collect();
    snapshots[1].locks = vec![lock(1, 5)];
    let trace = exported(&snapshots, "");
    assert_eq!(trace.total_of("lock1").args["not_in_counter_ns"], MS);
    assert!(!trace.counters.keys().any(|track| track.starts_with("Locks / lock2 /")));
}

#[test]
fn an_estimate_below_its_slices_leaves_a_negative_remainder() {
    let mut snapshots = stall_fixture::snapshots();
    let locks = snapshots.iter_mut().flat_map(|snapshot| &mut snapshot.locks);
    for site in locks.flat_map(|lock| &mut lock.sites) {
        (site.wait.total_ns, site.wait.sampled) = (site.wait.total_ns / 100, true);
    }
    let trace = exported(&snapshots, "");
    let total = trace.total_of("ledger_lock");
    assert!(total.args["remainder_ns"].as_i64() < Some(0) && total.name.ends_with("more than the total"));
}

#[test]
fn a_recording_of_version_1_gives_its_worst_waits() {
    let trace = Trace::of(&recording(), "");
    let locks = json(&report("--format json"))["locks"].take();
    let worst = locks.as_array().unwrap().iter().flat_map(|lock| lock["worst"].as_array().unwrap());
    let mut worst: Vec<_> =
        worst.map(|it| ["at_ns", "wait_ns"].map(|name| it[name].as_u64().unwrap())).collect();
    worst.sort_unstable();
    assert!(!worst.is_empty());
    assert_eq!(trace.all("wait").iter().map(|wait| [wait.ts, wait.dur]).collect::<Vec<_>>(), worst);
    trace.assert_notes("does not keep long waits one by one");
}

#[test]
fn real_recordings_add_up() {
    let waits =
        ["rare-lock", "delivery-under-flock", "postgresql-job-queue", "python-thread-pool"].map(|name| {
            Trace::of(&repository().join(format!("bench/diagnosis/recordings/{name}.lsr")), "")
                .all("wait")
                .len()
        });
    assert!(waits.iter().sum::<usize>() > 0);
}

#[test]
fn stat_writes_a_trace_beside_its_report() {
    let directory = tempfile::tempdir().unwrap();
    let mut stat = lockscope();
    stat.args(["stat", "--format", "json", "--emit", "perfetto=out", "--"]).arg(contend()).arg("300");
    let report = json_of(stat.current_dir(&directory));
    let trace = Trace::read(&directory.path().join("out"));
    trace.assert_adds_up_to(&report);
    assert!(!trace.counters.is_empty());
}

#[test]
fn a_run_without_waiting_gives_only_notes() {
    let trace = exported(&[Snapshot::default()], "");
    assert!(trace.slices.iter().all(|slice| slice.category == "note"));
    trace.assert_notes("Lost: nothing");
    exported(&stall_fixture::snapshots(), "-l no_such_lock").assert_notes("matched nothing");
}

#[test]
fn hostile_names_stay_text() {
    let mut snapshots = fixture::named_all(HOSTILE);
    let stack = snapshots[0].locks[0].sites[0].stack.clone();
    let (process, other) = (Process { pid: 7, name: HOSTILE.into() }, Waiter::thread(8, HOSTILE));
    let hold = LongHold {
        process: process.clone(),
        holder: other.clone(),
        released_ns: 90 * MS,
        syscall: Some(HOSTILE.into()),
        ..LongHold::default()
    };
    snapshots[0].long_wait_ns = Some(MS);
    snapshots[0].locks[0].long_waits = vec![SingleWait {
        wait_ns: 100 * MS,
        pid: Some(4100),
        waiter: Waiter::thread(0, HOSTILE),
        holder_stack: Some(stack.clone()),
        stack,
        hold: Some(hold.into()),
        wake_up: Some(WakeUp { at_ns: 90 * MS, process, waker: other }.into()),
        at_ns: 0,
    }];
    let trace = exported(&snapshots, "");
    assert_eq!((trace.all("hold").len(), trace.arrows.len()), (1, 1));
    let values = trace.slices.iter().flat_map(|slice| slice.args.as_object().unwrap().values());
    let values = values.flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
    let names = trace.slices.iter().flat_map(|slice| [&*slice.track, &slice.name]);
    assert_inert("perfetto", &names.chain(values.filter_map(|value| value.as_str())).collect::<String>());
}

#[test]
fn a_terminal_is_spared_the_bytes() {
    let mut script = Command::new("script");
    script.args(["-qec", "\"$LOCKSCOPE\" report \"$RECORDING\" --format perfetto", "/dev/null"]);
    let output = script.env("LOCKSCOPE", lockscope_path()).env("RECORDING", recording()).output().unwrap();
    assert!(!output.status.success() && text(&output.stdout).contains("perfetto is a binary format"));
}
