//! Stalls and their chains, from a recording.

use crate::stall_fixture::{self, MS};
use crate::support::*;
use serde_json::{Value, json};

fn printed(flags: &str) -> String {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("stalls.lsr");
    save(&file, &stall_fixture::snapshots());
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
         agent, which is outside the target, was in a read of /proc/4100/smaps, running for 190 ms."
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
