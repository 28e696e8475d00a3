//! The reference cache as a module, under fio.

use crate::guest::Guest;
use lockscope_testkit::{assert_within, column, find, number};
use serde_json::Value;

pub fn one_sublist_ranks_the_mfu_list_first(guest: &Guest) {
    for (check, kind) in [("mutex", "mutex"), ("spin", "spinlock")] {
        let report = guest.json(check);
        let first = &report["locks"][0];
        let names = column(&report["locks"], "name");
        assert_eq!((&first["name"], &first["kind"]), (&"arc.mfu.data".into(), &kind.into()), "{names:?}");
        for function in ["add_reference", "remove_reference"] {
            let caller = find(&first["callers"], "function", function);
            assert!(number(&caller["wait"]["total_ns"]) > 0.0 && number(&caller["hold"]["mean_ns"]) > 0.0);
        }
        // No two threads share a hash lock.
        assert_eq!(find(&report["locks"], "name", "arc.hash")["wait"]["count"], 0);
        // The tracepoints saw the same waits, which must not make a second row.
        assert!(!names.iter().any(|name| name.ends_with("_reference")), "{names:?}");
    }
}

pub fn eviction_and_hash_locks_show_under_pressure(guest: &Guest) {
    let traced = guest.traced("pressure");
    assert!(number(&traced.lock("arc.hash")["hold"]["count"]) > 0.0);
    let lists = traced.report["locks"].as_array().unwrap().iter();
    let lists = lists.filter(|lock| lock["name"].as_str().unwrap().starts_with("arc.m"));
    let callers: Vec<_> = lists.flat_map(|lock| column(&lock["callers"], "function")).collect();
    assert!(callers.contains(&"evict_sublist"), "{callers:?}");
}

/// The holds that began in `add_reference`, over all locks of one kind but those inside others.
fn exact_holds(report: &Value, kind: &str) -> f64 {
    let locks = report["locks"].as_array().unwrap().iter().filter(|lock| lock["hold"]["source"] == "fentry");
    let locks = locks.filter(|lock| lock["kind"] == kind && !lock["name"].to_string().contains("wait_lock"));
    let callers = locks.flat_map(|lock| lock["callers"].as_array().unwrap());
    let callers = callers.filter(|caller| caller["function"] == "add_reference");
    callers.filter_map(|caller| caller["hold"]["count"].as_f64()).sum()
}

pub fn mutex_holds_agree_with_klockstat(guest: &Guest) {
    let report = guest.json("holds");
    // klockstat skips a fixed number of frames, and so may name the call of add_reference instead.
    let stack = &find(&report["locks"], "name", "mutex@add_reference")["callers"][0]["stacks"][0]["stack"];
    let above =
        &stack[column(stack, "function").iter().position(|name| *name == "add_reference").unwrap() + 1];
    let call =
        format!("{}+{:#x}", above["function"].as_str().unwrap(), above["function_offset"].as_u64().unwrap());

    let peer = guest.file("klockstat.out");
    // A row has the caller, the mean, the mean's unit and the count.
    let rows = peer.split_once("Avg Hold").expect(&peer).1.lines();
    let rows = rows.map(|row| row.split_whitespace().collect::<Vec<_>>());
    let rows = rows.filter(|row| row.len() > 3 && (row[0] == call || row[0].starts_with("add_reference+")));
    let count = rows.map(|row| row[3].parse::<f64>().unwrap()).sum();
    assert_within("holds", exact_holds(&report, "mutex"), count, 0.1);
}

pub fn every_spinlock_hold_is_counted(guest: &Guest) {
    // Each read of a cached block takes it off a list.
    assert_within("holds", exact_holds(&guest.json("more_holds"), "spinlock"), 1536.0, 0.05);
}

pub fn the_kernel_log_stays_clean(guest: &Guest) {
    assert_eq!(guest.file("cycles.out").trim(), "20");
    // A host that is short of CPUs makes the guest's timers and workers late.
    let lateness = include_str!("lateness.txt");
    let log = guest.file("cycles-dmesg.out");
    let complaints: Vec<_> =
        log.lines().filter(|line| !lateness.lines().any(|text| line.contains(text))).collect();
    assert_eq!(complaints, [""; 0]);

    let whole_log = guest.file("dmesg.out");
    assert!(whole_log.contains("known_locks"), "{whole_log}");
    assert!(
        !["WARNING:", "BUG:", "Call Trace:", "Call trace:"].iter().any(|text| whole_log.contains(text)),
        "{whole_log}"
    );
}

#[test]
fn the_demo_compares_sublist_counts_on_the_module() {
    let outcome = crate::crowded().json("demo");
    assert_eq!((&outcome["kernel"], &outcome["lock"]), (&true.into(), &"arc.mfu.data".into()));
    let points = outcome["points"].as_array().unwrap();
    assert_eq!(points.len(), 7);
    for (power, point) in points.iter().enumerate() {
        assert_eq!(point["params"]["sublists"], (1 << power).to_string());
    }
    assert!(points.iter().any(|point| point["hold_ns"]["median"].as_f64() > Some(0.0)), "{outcome:#}");
}
