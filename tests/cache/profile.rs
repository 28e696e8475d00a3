//! What real tracing says about the cache's locks, against what the cache says about itself.

use lockscope_testkit::{
    Traced, assert_leads, assert_one_screen, assert_time_within, assert_times, assert_within, column, find,
    lockscope, lockscope_path, number, succeed, text, trace, unless_the_host_intrudes,
};
use serde_json::Value;

const MFU: &str = "arc.mfu.data";
const HASH: &str = "arc.hash";
/// Each hot path of the cache, with a lock that it takes and the function that takes it.
const PATHS: [(&str, &str, &str); 4] = [
    ("lookup", HASH, "arc_lookup"),
    ("add_reference", MFU, "add_reference"),
    ("remove_reference", MFU, "remove_reference"),
    ("eviction", MFU, "evict_sublist"),
];

struct Profile {
    traced: Traced,
    run: Value,
}

fn profile(flags: &str) -> Profile {
    profile_for("1s", flags)
}

/// A second may give only 500 samples of a busy lock, and so a count with a standard error of 4.5%.
fn profile_for_counts(flags: &str) -> Profile {
    profile_for("6s", flags)
}

fn profile_for(runtime: &str, flags: &str) -> Profile {
    let arguments = ["arc", "run", "--format", "json", "--runtime", runtime, "--threads", "2"];
    let arguments: Vec<_> = arguments.into_iter().chain(flags.split(' ')).collect();
    let traced = trace(&["-A"], lockscope_path(), &arguments);
    Profile { run: serde_json::from_str(&traced.stdout).unwrap(), traced }
}

impl Profile {
    fn per_op(&self, lock: &str, pointer: &str) -> f64 {
        number(self.traced.lock(lock).pointer(pointer).unwrap()) / number(&self.run["ops"])
    }

    #[track_caller]
    fn caller(&self, lock: &str, function: &str) -> &Value {
        find(&self.traced.lock(lock)["callers"], "function", function)
    }

    /// Gives their number.
    #[track_caller]
    fn check_failed_trylocks(&self) -> f64 {
        let traced = number(&self.traced.lock(HASH)["failed_trylocks"]);
        let counted = number(&self.run["arcstats"]["mutex_miss"]);
        println!("failed trylocks: {traced} against {counted}");
        assert!((traced - counted).abs() <= 0.1 * counted);
        counted
    }

    fn locks(&self) -> &[Value] {
        self.traced.report["locks"].as_array().unwrap()
    }
}

#[test]
fn one_mfu_list_leads_with_its_two_callers() {
    unless_the_host_intrudes(|| {
        let rounds = ["--sublists 1"; 3].map(|flags| profile_for("2s", flags));
        for one in &rounds {
            let lock = assert_leads(&one.traced.report["locks"], "name", MFU);
            let callers = column(&lock["callers"], "function");
            for function in ["add_reference", "remove_reference"] {
                one.caller(MFU, function);
                assert_times(callers[..2].contains(&function), format!("the callers rank as {callers:?}"));
            }
        }
        let acquisitions: f64 = rounds.iter().map(|one| one.per_op(MFU, "/acquisitions")).sum();
        assert_within("acquisitions for each hit", acquisitions / 3.0, 2.0, 0.1);
    });
}

#[test]
fn an_overflowing_cache_shows_every_path_and_its_failed_trylocks() {
    for (flag, kind) in [("mutex", "mutex"), ("spin", "spinlock")] {
        let profile = profile(&format!("overflow --sublists 1 --lock {flag}"));
        assert_eq!(profile.traced.lock(MFU)["kind"], kind);
        for (path, lock, function) in PATHS {
            let caller = profile.caller(lock, function);
            assert!(number(&caller["wait"]["total_ns"]) > 0.0, "{path} with {kind}");
            assert!(number(&caller["hold"]["total_ns"]) > 0.0, "{path} with {kind}");
        }
        profile.check_failed_trylocks();
    }
}

#[test]
fn failed_trylocks_agree_when_they_are_many() {
    assert!(profile("overflow --delay lookup=5us --cache-size 256k").check_failed_trylocks() > 0.0);
}

/// A hash lock is held around the list locks, so the lookup's hold contains that of `add_reference`.
#[test]
fn a_delay_lengthens_the_hold_of_its_own_path_only() {
    unless_the_host_intrudes(|| {
        // Far above the longest ordinary hold, an eviction's, which takes tens of microseconds.
        const DELAY_NS: f64 = 1e6;
        for (delayed, ..) in PATHS {
            let profile = profile(&format!("overflow --sublists 32 --delay {delayed}=1ms"));
            for (path, lock, function) in PATHS {
                let median = number(&profile.caller(lock, function)["hold"]["p50_ns"]);
                println!("{delayed} delayed: {path} holds for {median} ns");
                if path == delayed {
                    assert_time_within("the delayed hold", median, DELAY_NS, 0.25);
                } else if (delayed, path) != ("add_reference", "lookup") {
                    assert_times(median < DELAY_NS / 4.0, format!("{path} holds for {median} ns"));
                }
            }
        }
    });
}

#[test]
fn the_coarse_range_lock_is_taken_less_often_and_held_longer() {
    unless_the_host_intrudes(|| {
        let [page, range] =
            ["page", "range"].map(|unit| profile_for_counts(&format!("range-lock --range-lock {unit}")));
        for profile in [&page, &range] {
            let lock = profile.traced.lock("range_lock");
            assert_eq!(lock["kind"], "range");
            assert_within(
                "acquisitions",
                number(&lock["acquisitions"]),
                number(&profile.run["write_backs"]),
                0.1,
            );
            assert!(column(&lock["callers"], "function")[0].ends_with("write_back"), "{}", lock["callers"]);
        }
        assert!(
            page.per_op("range_lock", "/acquisitions") > 20.0 * range.per_op("range_lock", "/acquisitions")
        );
        let [short, long] =
            [page, range].map(|profile| number(&profile.traced.lock("range_lock")["hold"]["p50_ns"]));
        assert_times(long > 5.0 * short, format!("holds of {short} and {long} ns"));
    });
}

#[test]
fn lazy_lru_takes_lookups_off_the_global_lock() {
    let [global, lazy] = ["global", "lazy"].map(|design| profile_for("2s", &format!("--lookup {design}")));
    let acquisitions = |profile: &Profile| {
        let lock = profile.locks().iter().find(|lock| lock["name"] == "arc.global");
        lock.map_or(0.0, |lock| number(&lock["acquisitions"])) / number(&profile.run["ops"])
    };
    assert!(acquisitions(&global) > 0.9 && acquisitions(&lazy) <= 0.2 * acquisitions(&global));
}

#[test]
fn the_default_report_of_one_sublist_fits_a_screen_and_offers_the_sweep() {
    unless_the_host_intrudes(|| {
        let mut stat = lockscope();
        stat.args(["stat", "--"]).arg(lockscope_path());
        stat.args(["arc", "run", "-o", "/dev/null", "--runtime", "1s", "--threads", "2", "--sublists", "1"]);
        let report = text(&succeed(&mut stat).stdout).to_string();
        assert_one_screen(&report, &[MFU]);
        assert_times(report.starts_with("Fix ") && report.contains(" --param 'sublists=1,4,"), report);
    });
}
