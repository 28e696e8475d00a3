//! Go: the one on the PATH, Debian's and conda-forge's.

use crate::*;
use lockscope_testkit::{
    NO_MICROMAMBA, build_directory, conda_forge, skip, succeed, unless_the_host_intrudes,
};
use std::path::PathBuf;

const STORE: &str = "sync.Mutex@main.Store";
const USERS: [&str; 2] = ["main.(*Store).Put", "main.(*Store).Compact"];

fn built_by(toolchain: &Path, name: &str, build: &str) -> PathBuf {
    let out = build_directory().join("known/runtimes").join(name);
    let mut make = Command::new("make");
    make.arg("-C").arg(repository().join("workloads/known/runtimes"));
    make.args([format!("OUT={}", out.display()), format!("GO={}", toolchain.display())]);
    succeed(make.arg(out.join(build)));
    out.join(build)
}

fn check_build(program: &Path) {
    unless_the_host_intrudes(|| {
        let traced = play(Command::new(program).arg("ledger"));
        let lock = check_ledger(&traced, STORE, "ns", USERS);
        check_only_locks_are_ranked(
            &traced,
            &[STORE],
            &["Go scheduler", "sync.WaitGroup@main.startIdlePool"],
        );
        assert_eq!(source_of(find(&lock["callers"], "function", USERS[0]), "go"), "store.mutex.Lock()");
        // It is inlined, and so shows only if the table of inlined calls was found.
        find(&lock["callers"][0]["stacks"][0]["stack"], "function", "sync.(*Mutex).Lock");
        assert_eq!(
            (&lock["wait_source"], &lock["threads"][0]["waiter"]),
            (&"goroutines".into(), &"goroutine".into())
        );
        assert!((4..=5).contains(&rows(&lock["threads"]).len()), "{}", lock["threads"]);
        assert_times(
            number(&traced.report["time"]["lock_ns"]) < 0.05 * total_wait(lock),
            "it is thread time",
        );
    });
}

#[test]
fn debians_go_agrees_with_its_own_clock_however_it_is_linked() {
    for build in ["shop", "shop-stripped-pie", "shop-linked-outside"] {
        check_build(&built_by(Path::new("/usr/bin/go"), "debian", build));
    }
}

#[test]
fn conda_forges_go_agrees_with_its_own_clock() {
    let Some(programs) = conda_forge("go-nocgo", "1.26") else { return skip(NO_MICROMAMBA) };
    for build in ["shop", "shop-stripped-pie"] {
        check_build(&built_by(&programs.join("go"), "conda-forge", build));
    }
}

/// Before Go 1.22, that profile counts the time of only one waiter at each release.
#[test]
fn the_holders_are_those_of_gos_mutex_profile() {
    let Some(programs) = conda_forge("go-nocgo", "1.26") else { return skip(NO_MICROMAMBA) };
    let program = built_by(&programs.join("go"), "conda-forge", "shop");
    unless_the_host_intrudes(|| {
        let traced = play(Command::new(&program).arg("profiled"));
        let holder = &assert_leads(&traced.report["locks"], "name", STORE)["holders"][0];
        let truth = traced.truth();
        let of_functions = truth.as_object().unwrap().iter().filter(|(name, _)| name.starts_with("main."));
        let (function, ns) = of_functions.max_by_key(|(_, ns)| ns.as_u64()).unwrap();
        assert_eq!(holder["function"], *function);
        assert_time_within("the blame", number(&holder["blamed_ns"]), number(ns), 0.1);
        assert_time_within("the waiting", total_wait(traced.lock(STORE)), number(ns), 0.1);
    });
}

#[test]
fn a_rwmutex_has_its_modes_and_a_static_one_its_variable_unless_stripped() {
    for (build, name) in [("shop", "main.catalog"), ("shop-stripped-pie", "sync.RWMutex@main.browse")] {
        unless_the_host_intrudes(|| {
            let traced = play(&mut go(build, "kinds"));
            let (truth, lock) = (traced.truth(), traced.lock(name));
            for mode in ["read", "write"] {
                assert_time_within(
                    mode,
                    number(&lock["modes"][mode]["total_ns"]),
                    number(&truth[mode]),
                    0.05,
                );
            }
            let once = traced.lock("sync.Once@main.configure");
            assert_time_within("the Once", total_wait(once), number(&truth["once"]), 0.05);
            assert_eq!((&lock["kind"], &once["wait"]["count"]), (&"rwlock".into(), &2.into()));
        });
    }
}

#[test]
fn goroutines_that_waited_before_the_trace_are_found() {
    unless_the_host_intrudes(|| {
        let traced = play(&mut go("shop-stripped-pie", "stuck"));
        assert_eq!(check_stuck(&traced, STORE, USERS[1])["waiter"], "goroutine");
        let lock = traced.lock(STORE);
        assert_eq!(column(&lock["holders"], "function"), ["main.stuck"]);
        let freed = total_wait(find(&lock["callers"], "function", USERS[0]));
        assert_time_within("the blame", number(&lock["holders"][0]["blamed_ns"]), freed, 0.05);
    });
}

#[test]
fn the_runtimes_own_lock_in_a_channel_has_the_programs_function() {
    for program in [built_by(Path::new("/usr/bin/go"), "debian", "shop"), known_program("runtimes", "shop")] {
        unless_the_host_intrudes(|| {
            let traced = play(Command::new(&program).arg("channel"));
            let lock = traced.lock("runtime.mutex@runtime.hchan");
            assert_leads(&lock["callers"], "function", "main.channel.func1");
            assert_leads(&lock["holders"], "function", "main.channel.func1");
        });
    }
}

#[test]
fn a_lock_that_nobody_waits_for_gets_the_all_clear() {
    unless_the_host_intrudes(|| {
        let traced = play(&mut go("shop", "uncontended"));
        let findings = &traced.report["findings"];
        assert!(codes(&traced).contains(&"go-channels"));
        assert_times(column(findings, "kind") == ["no-contention"], findings);
    });
}

#[test]
fn a_storm_is_sampled_and_says_so() {
    let traced = play(&mut go("shop", "storm"));
    assert_eq!(traced.lock("sync.Mutex@main.load")["wait"]["sampled"], true);
    assert!(codes(&traced).contains(&"sampled-waits") && codes(&traced).contains(&"goroutine-time"));
}

/// As if a later version had renamed it.
#[test]
fn a_runtime_without_a_needed_function_is_a_blind_spot_and_no_guess() {
    let directory = tempfile::tempdir().unwrap();
    let program = directory.path().join("shop");
    let mut rename = Command::new("sed");
    rename.env("LC_ALL", "C").arg("s/runtime.readyWithTime/runtime.readyWithPace/g");
    std::fs::write(&program, succeed(rename.arg(known_program("runtimes", "shop-stripped-pie"))).stdout)
        .unwrap();
    succeed(Command::new("chmod").arg("+x").arg(&program));
    let traced = play(Command::new(program).arg("ledger"));
    assert!(traced.report["blind_spots"].to_string().contains("do not call runtime.readyWithTime"));
    assert!(codes(&traced).contains(&"unknown-runtime") && number(&traced.truth()["ns"]) > 0.0);
    assert!(rows(&traced.report["locks"]).iter().all(|lock| lock["wait_source"] != "goroutines"));
    find(&traced.report["findings"], "kind", "not-ruled-out");
}

#[test]
fn a_stall_is_followed_from_goroutine_to_goroutine() {
    let traced = play(&mut go("shop", "chain"));
    check_chain(&traced, ["main.batch", "main.flush"]);
    assert_eq!(traced.report["stalls"][0]["root"]["waiter"], "goroutine");
}
