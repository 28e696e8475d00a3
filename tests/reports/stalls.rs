//! Stalls and their chains, from a recording.

use crate::stall_fixture::{self, MS};
use crate::support::*;
use lockscope_model::{OpenWait, Snapshot};
use serde_json::{Value, json};

fn printed(flags: &str) -> String {
    printed_from(&stall_fixture::snapshots(), flags)
}

fn printed_from(snapshots: &[Snapshot], flags: &str) -> String {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("stalls.lsr");
    save(&file, snapshots);
    stdout(&mut report_of(&file, flags))
}

fn roots(report: &Value) -> Value {
    report["stalls"].as_array().unwrap().iter().map(|stall| stall["root"]["thread"].clone()).collect()
}

#[test]
fn a_chain_crosses_snapshots_the_kernel_and_processes() {
    let report = json(&printed("--format json"));
    assert_eq!(roots(&report), json!(["agent", "janitor", null]));
    assert_eq!(
        report["stalls"][0]["text"],
        "At 5.800 s, worker (4101) waited 202 ms for ledger_lock in post_entry, held by batcher (4103) in run_batch. \
         batcher (4103) waited 191 ms for mmap_lock in vm_mmap_pgoff, held by agent (pid 977) in m_stop. \
         agent (977), which is outside the target, was in a read of /proc/4100/smaps, running for 190 ms."
    );
    assert_eq!(
        report["long_waits"],
        json!({"threshold_ns": 50 * MS, "kept": 5, "kept_ns": 726 * MS, "left_out": 0, "stalls": 3})
    );
}

#[test]
fn a_range_or_a_filter_chooses_stalls_and_leaves_their_chains_whole() {
    assert_eq!(roots(&json(&printed("--format json --from 8 --to 10"))), json!(["janitor"]));
    let of_kernel = json(&printed("--format json -l mmap_lock"));
    assert_eq!(
        (roots(&of_kernel), &of_kernel["stalls"][0]["chain"][0]["lock"]),
        (json!(["agent"]), &json!("ledger_lock"))
    );
}

#[test]
fn times_that_leave_a_hold_unexplained_are_lower_bounds() {
    let mut snapshots = stall_fixture::snapshots();
    let waits = snapshots[9].locks.iter_mut().flat_map(|lock| &mut lock.long_waits);
    waits.for_each(|wait| wait.hold.as_mut().unwrap().conduct.asleep_ns = 70 * MS);
    let report = json(&printed_from(&snapshots, "--format json"));
    let text = report["stalls"][1]["text"].as_str().unwrap();
    assert!(text.ends_with("janitor (4104) was asleep in fsync for at least 70.0 ms."), "{text}");
}

#[test]
fn a_long_wait_that_goes_on_is_no_absence_of_stalls() {
    let mut snapshots = crate::fixture::snapshots();
    snapshots.iter_mut().for_each(|snapshot| snapshot.long_wait_ns = Some(900 * MS));
    let lock = &mut snapshots.last_mut().unwrap().locks[0];
    lock.open = vec![OpenWait { waited_ns: 950 * MS, ..OpenWait::default() }];
    let page = printed_from(&snapshots, "--format html");
    assert!(page.contains("a long wait goes on") && !page.contains("No stall was seen"));
}

#[test]
fn the_directory_of_saves_is_no_recording() {
    refused(&mut report_of(tempfile::tempdir().unwrap().path(), ""), 2, "give one recording");
}
