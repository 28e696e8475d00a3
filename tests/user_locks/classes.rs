//! Names, classes and ids.

use crate::*;
use lockscope_testkit::{assert_within, column, succeed};
use std::collections::BTreeMap;

/// Sampling may leave out a lock that is waited for only a few times.
const EVERY_WAIT: [&str; 2] = ["--overhead", "off"];

fn user_locks(traced: &Traced) -> impl Iterator<Item = &Value> {
    rows(&traced.report["locks"]).iter().filter(|lock| lock["space"] == "user")
}

fn ids(traced: &Traced) -> BTreeMap<&str, &str> {
    let ours = user_locks(traced).filter(|lock| lock["name"] != "malloc arena");
    ours.map(|lock| (lock["name"].as_str().unwrap(), lock["id"].as_str().unwrap())).collect()
}

#[test]
fn locks_fold_into_classes_whose_ids_survive_a_rebuild() {
    let (first, rebuilt) = (run_with(&EVERY_WAIT, "classes"), run_with(&EVERY_WAIT, "classes-rebuilt"));
    check_heap_classes(&first);
    let buckets = first.lock("buckets[].latch");
    assert_eq!(column(&buckets["instances"], "name"), ["buckets[11].latch", "buckets[3].latch"]);
    assert_eq!(buckets["members"], 16);
    assert_ne!(first.lock("registry.readers")["id"], first.lock("registry.writers")["id"]);

    assert_eq!(called_from(&rebuilt.report["locks"], "accrue_interest")[0]["name"], "account.mutex");
    assert_eq!(ids(&first), ids(&rebuilt));
    assert!(user_locks(&first).all(|lock| lock["id_stable"] == true));
}

#[test]
fn without_debug_data_the_classes_are_the_same() {
    let traced = run_with(&EVERY_WAIT, "classes-nodebug");
    check_heap_classes(&traced);
    assert_eq!(column(&traced.lock("buckets")["instances"], "name"), ["buckets+0x218", "buckets+0x98"]);
    assert_eq!(ids(&traced), ids(&run_with(&EVERY_WAIT, "classes-rebuilt-nodebug")));
}

#[test]
fn a_stripped_program_gives_offsets_and_unstable_ids() {
    let traced = run_with(&EVERY_WAIT, "classes-stripped");
    let shards = user_locks(&traced).find(|lock| rows(&lock["instances"]).len() == 64).unwrap();
    assert!(shards["name"].as_str().unwrap().contains("classes-stripped+0x") && shards["id_stable"] == false);
    // Six heap classes and four static locks: the wrapper is known without its name.
    assert_eq!(ids(&traced).len(), 10, "{:?}", ids(&traced));
}

#[test]
fn a_wrapper_can_be_named_in_a_file_or_an_option() {
    let home = tempfile::tempdir().unwrap();
    std::fs::create_dir(home.path().join("lockscope")).unwrap();
    std::fs::write(home.path().join("lockscope/wrappers"), "# ours\r\nbriefly_*\r\n").unwrap();
    let traced = stat_with(&["--wrapper", "deposit"], |stat| {
        stat.env("XDG_CONFIG_HOME", home.path()).arg("--").arg(known_program("user", "classes"));
    });
    assert_eq!(waiters(traced.lock("buckets[].latch")), ["work"]);
    assert_eq!(waiters(traced.lock("account.mutex")), ["audit", "withdraw", "work"]);
}

#[test]
fn processes_of_one_program_share_a_row_and_names_outlive_the_binary() {
    let directory = tempfile::tempdir().unwrap();
    let copy = directory.path().join("server");
    succeed(Command::new("cp").arg(known_program("user", "classes")).arg(&copy));
    let traced = stat_with(&[], |stat| {
        stat.args(["--", "sh", "-c", r#""$0" & "$0"; wait; rm "$0""#]).arg(&copy);
    });
    let shards = traced.lock("shard.mutex");
    assert_eq!((rows(&shards["processes"]).len(), waiters(shards)), (2, vec!["touch_shard"]));
}

#[test]
fn debuginfod_is_asked_only_when_configured() {
    let (served, cache) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let program = known_program("user", "classes");
    let notes = text(&succeed(Command::new("readelf").arg("-n").arg(&program)).stdout);
    let id = notes.split("Build ID: ").nth(1).unwrap().split_whitespace().next().unwrap();
    let directory = served.path().join("buildid").join(id);
    std::fs::create_dir_all(&directory).unwrap();
    std::fs::copy(program, directory.join("debuginfo")).unwrap();
    let traced = stat_with(&EVERY_WAIT, |stat| {
        stat.env("DEBUGINFOD_URLS", format!("file://{}", served.path().display()));
        stat.env("DEBUGINFOD_CACHE_PATH", cache.path())
            .arg("--")
            .arg(known_program("user", "classes-stripped"));
    });
    check_heap_classes(&traced);
    traced.lock("buckets[].latch");
}

/// Totals must be right, or else the report must own up to the difference.
fn check_totals(command: &str) -> Traced {
    let traced = run_without_windows(&[], command);
    let kept: f64 = user_locks(&traced).map(total_wait).sum();
    println!("lost: {}", traced.report["lost"]);
    assert_within("total wait", kept, number(&traced.truth()["wait_ns"]), 0.05);
    let catch_all = |row: &&Value, field| row[field].as_str().unwrap().contains('[');
    let merged = user_locks(&traced).map(|lock| match catch_all(&lock, "name") {
        true => total_wait(lock),
        false => rows(&lock["callers"]).iter().filter(|row| catch_all(row, "function")).map(total_wait).sum(),
    });
    let all = kept + rows(&traced.report["idle"]).iter().map(total_wait).sum::<f64>();
    assert!(number(&traced.report["lost"]["wait_share"]) >= merged.sum::<f64>() / all - 0.01);
    assert!(user_locks(&traced).count() < 10);
    traced
}

#[test]
fn a_hundred_thousand_locks_keep_the_totals() {
    let traced = check_totals("many 100000 1");
    assert!(
        (256..=2048).contains(&rows(&called_from(&traced.report["locks"], "follow")[0]["instances"]).len())
    );
}

#[test]
fn twenty_thousand_stacks_keep_the_totals() {
    check_totals("many 1000 20000");
}
