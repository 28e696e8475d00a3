//! HotSpot: Debian's, and conda-forge's later ones.

use crate::*;
use lockscope_testkit::{NO_MICROMAMBA, conda_forge, skip, unless_the_host_intrudes};
use std::path::PathBuf;

const CART: &str = "com.shop.Cart";
const TILL: &str = "ReentrantLock@com.shop.Till";
const IDLE: [&str; 3] =
    ["Condition@java.util.concurrent.LinkedBlockingQueue", "ForkJoinPool", "JVM service thread"];
const NEWEST: &str = "25";

/// Each method of the program's is compiled before it first runs, by one of the two compilers.
const COMPILED: [&str; 3] =
    ["-Xcomp", "-XX:CompileCommand=quiet", "-XX:CompileCommand=compileonly,com.shop.*::*"];

fn later(version: &str) -> Option<PathBuf> {
    Some(conda_forge("openjdk", version)?.join("java"))
}

fn check_options(program: impl AsRef<OsStr>, options: &[&str]) {
    println!("{options:?}");
    unless_the_host_intrudes(|| {
        let traced = play(&mut java(&program, options, "ledger"));
        let cart = check_ledger(&traced, CART, "monitor", ["com.shop.Cart.add", "com.shop.Cart.checkOut"]);
        let till = check_ledger(&traced, TILL, "lock", ["com.shop.Till.pay", "com.shop.Till.count"]);
        if !options.contains(&"-Xcomp") {
            check_only_locks_are_ranked(&traced, &[CART, TILL], &IDLE);
        }
        assert_eq!(
            source_of(find(&till["callers"], "function", "com.shop.Till.pay"), "java"),
            "lock.lock();"
        );
        assert_eq!(
            source_of(find(&till["holders"], "function", "com.shop.Till.count"), "java"),
            "lock.unlock();"
        );
        find(&cart["callers"][0]["stacks"][0]["stack"], "function", "java.lang.Thread.run");
        find(&cart["threads"], "thread", "customer-of-the-café-3");
        assert!(!codes(&traced).contains(&"virtual-threads"));
    });
}

fn check_each_way_of_running(program: impl AsRef<OsStr>) {
    check_options(&program, &[]);
    for compiler in ["-XX:TieredStopAtLevel=1", "-XX:-TieredCompilation"] {
        check_options(&program, &[&COMPILED[..], &[compiler]].concat());
    }
}

#[test]
fn debians_jvm_agrees_with_its_own_clock_interpreted_and_compiled() {
    check_each_way_of_running("/usr/bin/java");
    check_options("/usr/bin/java", &["-XX:-UseCompressedOops", "-XX:-UseCompressedClassPointers"]);
}

#[test]
fn java_21_agrees_with_its_own_clock() {
    let Some(program) = later("21") else { return skip(NO_MICROMAMBA) };
    check_each_way_of_running(program);
}

#[test]
fn the_newest_java_agrees_with_its_own_clock_also_with_other_headers_and_pointers() {
    let Some(program) = later(NEWEST) else { return skip(NO_MICROMAMBA) };
    check_each_way_of_running(&program);
    check_options(&program, &["-XX:+UseCompactObjectHeaders", "-XX:+UseZGC"]);
}

#[test]
fn a_method_that_is_inlined_waits_and_holds_under_its_own_name() {
    unless_the_host_intrudes(|| {
        let traced = play(&mut java("/usr/bin/java", &["-Xbatch", "-XX:-TieredCompilation"], "inlined"));
        let cart = check_ledger(&traced, CART, "monitor", ["com.shop.Cart.add", "com.shop.Cart.checkOut"]);
        assert_eq!(source_of(&cart["callers"][0], "java"), "synchronized (this) {");
        let holder = find(&cart["holders"][0]["stacks"][0]["stack"], "function", "com.shop.Scenes.shop");
        assert!(holder["line"].is_null(), "only code that inlines the monitor has no line for this call");
    });
}

#[test]
fn the_locks_and_their_times_are_those_of_flight_recorder() {
    unless_the_host_intrudes(|| {
        let traced = play(&mut java("/usr/bin/java", &[], "recorded"));
        let truth = traced.truth();
        let classes = [(CART, CART), (TILL, "java.util.concurrent.locks.ReentrantLock$NonfairSync")];
        for (name, class) in classes {
            assert_time_within(name, total_wait(traced.lock(name)), number(&truth[class]), 0.1);
        }
        let (top, _) = classes.into_iter().max_by_key(|(_, class)| truth[class].as_u64()).unwrap();
        assert_leads(&traced.report["locks"], "name", top);
    });
}

#[test]
fn each_kind_of_lock_has_its_name_and_its_modes() {
    unless_the_host_intrudes(|| {
        let traced = play(&mut java("/usr/bin/java", &[], "kinds"));
        let truth = traced.truth();
        for (class, mode) in
            ["ReentrantReadWriteLock", "StampedLock"].into_iter().flat_map(|it| [(it, "read"), (it, "write")])
        {
            let waited = &traced.lock(&format!("{class}@com.shop.Till"))["modes"][mode]["total_ns"];
            assert_time_within(class, number(waited), number(&truth[format!("{class} {mode}")]), 0.05);
        }
        for (name, figure) in [("Semaphore@com.shop.Till", "Semaphore"), ("com.shop.Till.class", "class")] {
            assert_eq!(traced.lock(name)["role"], "contention");
            assert_time_within(name, total_wait(traced.lock(name)), number(&truth[figure]), 0.05);
        }
    });
}

#[test]
fn a_thread_that_waited_before_the_trace_is_found() {
    unless_the_host_intrudes(|| {
        let traced = play(&mut java("/usr/bin/java", &[], "stuck"));
        assert_eq!(check_stuck(&traced, CART, "com.shop.Cart.add")["thread"], "last-in-the-longest-queue");
        assert_eq!(find(&traced.report["findings"], "lock", CART)["kind"], "stuck");
    });
}

#[test]
fn virtual_threads_are_a_blind_spot() {
    let Some(program) = later("21") else { return skip(NO_MICROMAMBA) };
    let traced = play(&mut java(program, &[], "virtual"));
    assert!(codes(&traced).contains(&"virtual-threads"));
    assert!(!column(&traced.report["findings"], "kind").contains(&"no-contention"));
}

#[test]
fn a_stall_outside_the_windows_has_its_waiters_and_its_holder() {
    let functions = ["com.shop.Till.pay", "com.shop.Scenes.stall"];
    unless_the_host_intrudes(|| check_stall(&mut java("java", &[], "stalled"), functions));
}

#[test]
fn a_stall_is_followed_from_a_monitor_to_a_lock() {
    check_chain(
        &play(&mut java("/usr/bin/java", &[], "chain")),
        ["com.shop.Scenes.batch", "com.shop.Till.count"],
    );
}
