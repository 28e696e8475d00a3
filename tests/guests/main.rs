//! Kernel locks in guests: older kernels, `PREEMPT_RT`, modules and fentry.
//!
//! Each guest boots once, and many tests judge what it left in `target/<profile>/guests`.
//! They are not part of `make test`, because the emulator can crash a guest: see docs/guests.md.

mod guest;

use guest::Guest;
use lockscope_testkit::{assert_within, column, find, number};
use serde_json::Value;
use std::sync::LazyLock;

const CHECKS: [&str; 6] = ["types", "mutex", "spin", "pressure", "cycles", "holds"];

macro_rules! in_each_guest {
    ($($check:ident),+) => {
        in_each_guest!(linux_6_1 "6.1": $($check)+);
        in_each_guest!(linux_6_12 "6.12": $($check)+);
        in_each_guest!(linux_6_12_rt "6.12-rt": $($check)+);
    };
    ($module:ident $kernel:literal: $($check:ident)+) => {
        mod $module {
            use super::*;
            static GUEST: LazyLock<Guest> = LazyLock::new(|| Guest::run($kernel, $kernel, &[], &CHECKS));
            $(#[test]
            #[ignore = "run by `make test-guests`"]
            fn $check() {
                super::$check(&GUEST);
            })+
        }
    };
}

in_each_guest!(
    every_type_of_lock_has_its_name_kind_and_time,
    a_holder_outside_the_target_is_named,
    a_reader_of_smaps_is_blamed_for_mmap_lock,
    one_sublist_ranks_the_mfu_list_first,
    eviction_and_hash_locks_show_under_pressure,
    mutex_holds_agree_with_klockstat,
    the_kernel_log_stays_clean
);

#[test]
#[ignore = "run by `make test-guests`"]
fn doctor_finds_what_a_guest_has() {
    let doctor = CROWDED.json("doctor");
    for name in ["kernel-lock-programs", "contention-tracepoints", "fentry", "slab-names"] {
        assert_eq!(find(&doctor["capabilities"], "name", name)["present"], true, "{name}");
    }
    assert_eq!(find(&doctor["capabilities"], "name", "contended-release")["present"], false);
}

fn every_type_of_lock_has_its_name_kind_and_time(guest: &Guest) {
    let traced = guest.traced("types");
    let truth = traced.truth();
    for (caller, name, kind) in [
        ("await_asleep", "plain_mutex", "mutex"),
        ("await_running", "ledger.shards[].lock", "mutex"),
        ("await_heap", "mutex@await_heap", "mutex"),
        ("await_slab", "shmem_inode_info.vfs_inode.i_rwsem", "rwsem"),
        ("await_priority", "priority_mutex", "rtmutex"),
        ("await_counted", "counted_semaphore", "semaphore"),
        ("await_abandoned", "abandoned_semaphore", "semaphore"),
        ("await_reader", "read_rwsem", "rwsem"),
        ("await_writer", "write_rwsem", "rwsem"),
        ("await_table", "table_rwlock", "rwlock"),
        ("await_freeze", "freeze_rwsem", "percpu-rwsem"),
    ] {
        let lock = traced.lock(name);
        assert_eq!((&lock["kind"], &lock["space"]), (&kind.into(), &"kernel".into()), "{name}");
        assert_eq!(column(&lock["callers"], "function"), [caller]);
        assert_eq!(lock["wait"]["count"], truth["rounds"], "{name}");
        assert_within(name, number(&lock["wait"]["total_ns"]), number(&truth[caller]), 0.1);
    }
    let mode = |name, mode: &str| &traced.lock(name)["modes"][mode];
    assert_eq!(mode("read_rwsem", "read")["count"], truth["rounds"]);
    assert_eq!(mode("write_rwsem", "write")["count"], truth["rounds"]);
    // On PREEMPT_RT no event divides spinning from sleeping.
    if traced.report["machine"]["kernel"].as_str().unwrap().contains("-rt-") {
        assert_eq!(*mode("plain_mutex", "asleep_ns"), Value::Null);
    } else {
        assert_within(
            "asleep",
            number(mode("plain_mutex", "asleep_ns")),
            number(&truth["await_asleep"]),
            0.1,
        );
    }
    assert_eq!(column(&traced.lock("ledger.shards[].lock")["instances"], "name"), ["ledger.shards[2].lock"]);
    assert!(column(&traced.report["locks"], "name").iter().all(|name| !name.starts_with("0x")));
}

fn a_holder_outside_the_target_is_named(guest: &Guest) {
    let traced = guest.traced("types");
    for (name, function) in [
        ("plain_mutex", "hold_asleep"),
        ("priority_mutex", "hold_priority"),
        ("counted_semaphore", "hold_counted"),
        ("read_rwsem", "hold_reader"),
        ("write_rwsem", "hold_writer"),
    ] {
        let lock = traced.lock(name);
        let holder = &lock["holders"][0];
        assert_eq!((&holder["function"], &holder["source"]), (&function.into(), &"waker".into()));
        assert!(column(&holder["processes"], "name").iter().all(|name| *name == "known_holder"));
        assert_within(function, number(&holder["blamed_ns"]), number(&lock["wait"]["total_ns"]), 0.2);
    }
    let timed_out = column(&traced.lock("abandoned_semaphore")["holders"], "function");
    assert!(timed_out.iter().all(|function| function.starts_with("hold_")), "{timed_out:?}");
    let spun_on = &traced.lock("ledger.shards[].lock")["holders"][0];
    assert_eq!(spun_on["processes"][0]["name"], "known_holder");
}

fn a_reader_of_smaps_is_blamed_for_mmap_lock(guest: &Guest) {
    let traced = guest.traced("types");
    let holders = traced.lock("mmap_lock")["holders"].as_array().unwrap();
    assert!(
        holders.iter().any(|holder| column(&holder["processes"], "name").contains(&"snoop")),
        "{holders:?}"
    );
}

fn one_sublist_ranks_the_mfu_list_first(guest: &Guest) {
    for (check, kind) in [("mutex", "mutex"), ("spin", "spinlock")] {
        let report = guest.json(check);
        let first = &report["locks"][0];
        assert_eq!((&first["name"], &first["kind"]), (&"arc.mfu.data".into(), &kind.into()));
        for function in ["add_reference", "remove_reference"] {
            let caller = find(&first["callers"], "function", function);
            assert!(number(&caller["wait"]["total_ns"]) > 0.0 && number(&caller["hold"]["mean_ns"]) > 0.0);
        }
        // The tracepoints saw the same waits, which must not make a second row.
        let names = column(&report["locks"], "name");
        assert!(!names.iter().any(|name| name.ends_with("_reference")), "{names:?}");
    }
}

fn eviction_and_hash_locks_show_under_pressure(guest: &Guest) {
    let traced = guest.traced("pressure");
    assert!(number(&traced.lock("arc.hash")["hold"]["count"]) > 0.0);
    find(&traced.lock("arc.mru.data")["callers"], "function", "evict_sublist");
}

/// The holds that began in `add_reference`, over all locks.
fn exact_holds(report: &Value) -> f64 {
    let locks = report["locks"].as_array().unwrap().iter().filter(|lock| lock["hold"]["source"] == "fentry");
    let callers = locks.flat_map(|lock| lock["callers"].as_array().unwrap());
    let callers = callers.filter(|caller| caller["function"] == "add_reference");
    callers.filter_map(|caller| caller["hold"]["count"].as_f64()).sum()
}

fn mutex_holds_agree_with_klockstat(guest: &Guest) {
    let peer = guest.file("klockstat.out");
    // Each stack has a heading, then its first frame with the mean, the mean's unit and the count.
    let stacks =
        peer.split("Caller").filter(|stack| stack.contains("Avg Hold") && stack.contains("add_reference"));
    let count_of = |stack: &str| stack.lines().nth(1)?.split_whitespace().nth(3)?.parse::<f64>().ok();
    let count = stacks.map(|stack| count_of(stack).unwrap_or_else(|| panic!("no count in {stack}"))).sum();
    assert_within("holds", exact_holds(&guest.json("holds")), count, 0.1);
}

#[test]
#[ignore = "run by `make test-guests`"]
fn every_spinlock_hold_is_counted() {
    // 4 jobs read 128 cached blocks 3 times. A block that another job is reading is on no list.
    assert_within("holds", exact_holds(&CROWDED.json("spin_holds")), 4.0 * 128.0 * 3.0, 0.05);
}

fn the_kernel_log_stays_clean(guest: &Guest) {
    assert_eq!(guest.file("cycles.out").trim(), "20");
    let log = guest.file("dmesg.out");
    // An emulator that is short of CPUs makes the kernel's timers late.
    let expected = ["taints kernel", "tainting kernel", "hrtimer: interrupt took", "sched: RT throttling"];
    let complaints: Vec<_> =
        log.lines().filter(|line| !expected.iter().any(|text| line.contains(text))).collect();
    assert_eq!(complaints, [""; 0]);
}

/// The one guest that knows itself for one, which is also the one with many CPUs.
static CROWDED: LazyLock<Guest> = LazyLock::new(|| {
    Guest::run("crowded", "6.12", &["--cpus", "16", "--hypervisor"], &["doctor", "crowd", "spin_holds"])
});

#[test]
#[ignore = "run by `make test-guests`"]
fn a_guest_whose_spinlocks_are_invisible_says_so() {
    assert_eq!(find(&CROWDED.json("doctor")["capabilities"], "name", "spinlock-waits")["present"], false);
    let report = CROWDED.json("crowd");
    assert!(report["blind_spots"].to_string().contains("Waits for kernel spinlocks are invisible"));
    assert!(!column(&report["locks"], "kind").contains(&"spinlock"));
}

#[test]
#[ignore = "run by `make test-guests`"]
fn sixteen_cpus_give_right_totals() {
    let traced = CROWDED.traced("crowd");
    let readers: Vec<Value> = traced.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let truth = |field: &str| readers.iter().map(|reader| number(&reader[field])).sum::<f64>();
    let lock = traced.lock("crowd_mutex");
    assert_eq!(traced.report["machine"]["cpus"], 16);
    assert_within("waits", number(&lock["wait"]["count"]), truth("waits"), 0.05);
    assert_within("wait", number(&lock["wait"]["total_ns"]), truth("wait_ns"), 0.05);
    assert_within("holds", number(&lock["hold"]["count"]), truth("holds"), 0.01);
    assert_within("hold", number(&lock["hold"]["total_ns"]), truth("hold_ns"), 0.1);
    let blamed = lock["holders"].as_array().unwrap().iter().map(|holder| number(&holder["blamed_ns"]));
    assert!(blamed.sum::<f64>() <= number(&lock["wait"]["total_ns"]) * 1.01);
}
