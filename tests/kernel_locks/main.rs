//! Kernel locks on the machine that runs the tests.

mod safety;

use lockscope_testkit::{
    KillOnDrop, assert_leads, assert_time_within, assert_times, assert_within, column, find, json_of,
    known_program, leave_to_guest, lockscope, lockscope_path, number, repository, skip, succeed, text, trace,
    trace_without_windows, unless_the_host_intrudes,
};
use serde_json::Value;
use std::process::{Command, Stdio};

fn storm() -> String {
    known_program("kernel", "mmap_storm").to_str().unwrap().to_owned()
}

fn has(capability: &str) -> bool {
    let doctor = json_of(lockscope().args(["doctor", "--format", "json"]));
    find(&doctor["capabilities"], "name", capability)["present"] == true
}

#[test]
fn an_mmap_storm_agrees_with_perf() {
    unless_the_host_intrudes(|| {
        assert_eq!(storm_beside_perf(&["--overhead", "off"], "2000")["wait"]["sampled"], false);
    });
}

#[test]
fn a_sampled_mmap_storm_agrees_with_perf() {
    unless_the_host_intrudes(|| {
        // Long enough for a sampling error of 2%.
        assert_sampled_blame_fits_the_wait(&storm_beside_perf(&[], "8000"));
    });
}

#[test]
fn one_stall_in_an_mmap_storm_has_its_length_and_its_holder() {
    unless_the_host_intrudes(|| {
        let traced = trace(&["--overhead", "0.1%"], known_program("kernel", "mmap_stall"), &[]);
        let (lock, stall_ns) = (traced.lock("mmap_lock"), number(&traced.truth()["stall_ns"]));
        assert!(lock["wait"]["total_interval_ns"].is_array(), "it had no windows");
        assert_time_within("the longest wait", number(&lock["wait"]["max_ns"]), stall_ns, 0.2);
        let holder = find(&lock["holders"], "function", "do_mprotect_pkey");
        assert_times(number(&holder["blamed_ns"]) > 0.8 * stall_ns, format!("{holder}"));
    });
}

#[test]
fn sampled_blame_for_a_mutex_goes_to_its_long_holders_and_fits_the_wait() {
    unless_the_host_intrudes(|| {
        let traced = trace_without_windows(&[], known_program("kernel", "pipe_storm"), &["4000"]);
        let lock = find(&traced.report["locks"], "kind", "mutex");
        assert_sampled_blame_fits_the_wait(lock);
        let copying = blame_share(lock, "pipe_read") + blame_share(lock, "pipe_write");
        let asking = blame_share(lock, "pipe_ioctl");
        assert_times(copying > asking, format!("copying has {copying} of the wait, and asking {asking}"));
    });
}

#[test]
fn a_storm_of_spins_that_is_mostly_left_out_keeps_its_count() {
    if !has("first-spinlock-waiter") {
        return skip("this kernel hides the waits of two CPUs for a spinlock");
    }
    // The futex bucket of a contended mutex. A second lockscope, inside the first, counts every wait.
    let directory = tempfile::tempdir().unwrap();
    let (exact, loops) = (directory.path().join("exact.json"), known_program("bench", "loops"));
    let inner = ["stat", "--overhead", "off", "--format", "json", "-o", exact.to_str().unwrap(), "--"];
    let load = [loops.to_str().unwrap(), "storm", "4000"];
    let spins = |report: &Value| {
        let locks = report["locks"].as_array().unwrap().iter();
        locks.filter(|lock| lock["kind"] == "spinlock").map(|lock| number(&lock["wait"]["count"])).sum()
    };
    let thinned =
        trace_without_windows(&["--overhead", "0.1%"], lockscope_path(), &[&inner[..], &load].concat())
            .report;
    let exact = serde_json::from_slice(&std::fs::read(&exact).unwrap()).unwrap();
    let caveats = thinned["blind_spot_codes"].to_string();
    assert!(caveats.contains("sampled-waits"), "of {} spins", spins(&exact));
    assert_within("spins", spins(&thinned), spins(&exact), 0.1);
    // Only a run that the kernel skipped, for a spin in an interrupt, may leave a wait without its end.
    let lost = &thinned["lost"]["by_cause"];
    assert!(lost["unpaired-kernel-waits"].as_u64() <= lost["recursion-misses"].as_u64(), "{lost}");
}

#[test]
fn wakers_name_the_holders_during_a_storm_of_spins() {
    let spins = format!("{} storm 2000", known_program("bench", "loops").display());
    let script = format!("{spins} & sleep 1.5; {} 1 500 smaps_rollup; wait", storm());
    unless_the_host_intrudes(|| {
        let report = json_of(lockscope().args(["stat", "--format", "json", "--", "sh", "-c", &script]));
        let lock = find(&report["locks"], "name", "mmap_lock");
        let holder = &lock["holders"][0];
        assert_eq!(column(&holder["processes"], "name"), ["snoop"], "{holder}");
        assert_eq!(holder["source"], "waker");
        assert_times(blame_share(lock, "") < 1.01, format!("the blame exceeds the wait\n{lock}"));
    });
}

#[test]
fn the_locks_of_a_zone_and_of_its_lists_have_their_names() {
    if !has("first-spinlock-waiter") {
        return skip("this kernel hides the waits of two CPUs for a spinlock");
    }
    let traced = trace(&[], known_program("kernel", "page_storm"), &["3000"]);
    for name in ["zone_lock", "lruvec.lru_lock"] {
        assert_eq!(traced.lock(name)["kind"], "spinlock");
    }
}

#[test]
fn another_process_waits_for_the_same_mmap_lock() {
    // The reader of smaps is a child, and so part of the target. It waits for its parent's lock.
    let traced = trace(&["--overhead", "off"], storm(), &["2", "700", "smaps_rollup"]);
    let (lock, truth) = (traced.lock("mmap_lock"), traced.truth());
    find(&lock["threads"], "thread", "snoop");
    assert_eq!(column(&lock["instances"], "name"), [format!("mmap_lock (pid {})", truth["pid"])]);
}

/// Of the lock's wait, for the holders whose names end so.
fn blame_share(lock: &Value, ending: &str) -> f64 {
    let holders = lock["holders"].as_array().unwrap().iter();
    let chosen = holders.filter(|holder| holder["function"].as_str().unwrap().ends_with(ending));
    chosen.map(|holder| number(&holder["blamed_ns"])).sum::<f64>() / number(&lock["wait"]["total_ns"])
}

#[track_caller]
fn assert_sampled_blame_fits_the_wait(lock: &Value) {
    assert_eq!(lock["wait"]["sampled"], true);
    let share = blame_share(lock, "");
    // The ledger of the waits before thinning began rounds to 64 ns.
    assert_times((0.05..1.01).contains(&share), format!("blame is {share} of the wait"));
}

/// Gives the first lock.
fn storm_beside_perf(flags: &[&str], milliseconds: &str) -> Value {
    let mut build = Command::new(repository().join("scripts/guest/perf.sh"));
    let perf = text(&succeed(build.arg("--unoptimised")).stdout);
    let directory = tempfile::tempdir().unwrap();
    let table = directory.path().join("perf.csv");
    // With spinlocks too, perf sometimes merges thousands of waits into one.
    let peer = ["lock", "contention", "-ablq", "-Yrwsem", "-x,", "--output", table.to_str().unwrap(), "--"];
    let traced =
        trace_without_windows(flags, perf.trim(), &[&peer[..], &[&storm(), "2", milliseconds]].concat());
    let first = assert_leads(&traced.report["locks"], "name", "mmap_lock");
    assert_eq!(first["kind"], "rwsem");

    // Count, total, maximum, mean, address and name.
    let table = std::fs::read_to_string(table).unwrap();
    // It is in order of total wait. perf names mmap_lock only if the process that owns it was the first to wait.
    let row = table.lines().find(|row| row.contains("rwsem")).unwrap_or_else(|| panic!("perf gave {table}"));
    let figure = |at| row.split(',').nth(at).unwrap().trim().parse().unwrap();
    assert_within("waits", number(&first["wait"]["count"]), figure(0), 0.1);
    assert_time_within("wait", number(&first["wait"]["total_ns"]), figure(1), 0.1);
    assert_eq!(first["instances"][0]["name"], format!("mmap_lock (pid {})", traced.truth()["pid"]));
    for caller in ["vm_mmap_pgoff", "__vm_munmap"] {
        find(&first["callers"], "function", caller);
    }
    first.clone()
}

#[test]
fn a_reader_in_another_process_is_blamed_for_mmap_lock() {
    // Newer kernels read smaps without mmap_lock, but not its sum.
    for (releases, budget) in [(true, "off"), (false, "off"), (true, "0.01%"), (false, "0.01%")] {
        let mut stat = lockscope();
        stat.envs([lockscope_testkit::WITHOUT_WINDOWS])
            .arg("stat")
            .args(releases.then_some("--kernel-releases"));
        stat.args(["--overhead", budget, "--format", "json", "--"]);
        let report = json_of(stat.args([&storm(), "1", "700", "smaps_rollup"]));
        let holder = &find(&report["locks"], "name", "mmap_lock")["holders"][0];
        assert_eq!(column(&holder["processes"], "name"), ["snoop"], "{holder}");
        let by_release = releases && has("contended-release");
        assert_eq!(holder["source"], if by_release { "contended-release" } else { "waker" });
    }
}

#[test]
fn the_locks_of_other_processes_stay_out() {
    let neighbour =
        KillOnDrop(Command::new(storm()).args(["2", "60000"]).stdout(Stdio::null()).spawn().unwrap());
    let of_neighbour = format!("mmap_lock (pid {})", neighbour.0.id());
    // The target may wait for its own, while lockscope reads its mappings.
    let waits_for_mmap_lock = |flags| {
        let report = trace(flags, "sleep", &["0.3"]).report;
        let mut locks = report["locks"].as_array().unwrap().iter();
        locks.any(|lock| column(&lock["instances"], "name").contains(&of_neighbour.as_str()))
    };
    assert!(waits_for_mmap_lock(&["-a"]));
    assert!(!waits_for_mmap_lock(&[]));
}

fn file_system_locks_under_dbench() -> Vec<String> {
    let directory = tempfile::tempdir().unwrap();
    let traced = trace(&[], "dbench", &["-t", "2", "-D", directory.path().to_str().unwrap(), "8"]);
    let names = column(&traced.report["locks"], "name");
    assert!(names.iter().all(|name| !name.starts_with("0x")), "{names:?}");
    println!("{names:?}");
    let named =
        |name: &&str| ["inode", "dentry", "journal", "xfs", "btrfs"].iter().any(|part| name.contains(part));
    names.into_iter().filter(named).map(str::to_owned).collect()
}

#[test]
fn dbench_gives_named_file_system_locks() {
    assert!(!file_system_locks_under_dbench().is_empty());
}

#[test]
fn a_lock_in_a_slab_object_is_named_after_its_field() {
    if !has("slab-names") {
        return leave_to_guest(
            "this kernel does not name slabs",
            "every_type_of_lock_has_its_name_kind_and_time",
        );
    }
    assert!(file_system_locks_under_dbench().iter().any(|name| !name.contains('@')));
}

#[test]
fn a_wrapper_makes_a_wait_queue_a_lock() {
    let program = known_program("kernel", "file_locks");
    let traced = trace(&["--wrapper", "locks_lock_inode_wait"], &program, &[]);
    let (lock, truth) = (traced.lock("locks_lock_inode_wait"), traced.truth());
    assert_eq!((&lock["kind"], &lock["wait_source"]), (&"waitqueue".into(), &"scheduler".into()));
    assert_eq!(lock["wait"]["count"], truth["waits"]);
    assert_within("wait", number(&lock["wait"]["total_ns"]), number(&truth["wait_ns"]), 0.05);
    assert_within("blame", number(&lock["holders"][0]["blamed_ns"]), number(&truth["wait_ns"]), 0.1);
    assert!(!column(&trace(&[], &program, &[]).report["locks"], "kind").contains(&"waitqueue"));
}

#[test]
fn without_the_tracepoints_user_locks_and_the_probe_header_still_work() {
    let mut stat = lockscope();
    stat.env("LOCKSCOPE_WITHOUT", "contention-tracepoints").args(["stat", "--format", "json", "--"]);
    let arc = format!("{} arc run --sublists 1 --runtime 1s", lockscope_path().display());
    let script = format!(
        "{} 2 200 && {arc} && {} steady 2 300 1000 100",
        storm(),
        known_program("user", "ledger").display()
    );
    let report = json_of(stat.args(["sh", "-c", &script]));
    assert!(report["blind_spots"].to_string().contains("the contention tracepoints are absent"));
    assert!(!column(&report["locks"], "space").contains(&"kernel"));
    let sources = column(&report["locks"], "wait_source");
    assert!(sources.contains(&"probe-header") && sources.contains(&"scheduler"), "{sources:?}");
}

#[test]
fn holds_without_fentry_are_a_marked_sample_or_nothing() {
    let mut stat = lockscope();
    stat.env("LOCKSCOPE_WITHOUT", "fentry").args(["stat", "-H", "--format", "json", "--"]);
    let report = json_of(stat.args([&storm(), "8", "500"]));
    assert!(report["blind_spots"].to_string().contains("fentry programs are refused"));
    let hold = &find(&report["locks"], "name", "mmap_lock")["hold"];
    if has("contended-release") {
        assert_eq!((&hold["source"], &hold["utilization"]), (&"contended-release".into(), &Value::Null));
    } else {
        assert_eq!(*hold, Value::Null);
    }
}
