//! `CAP_BPF` and `CAP_PERFMON` on a Debian kernel, which keeps perf events for `CAP_SYS_ADMIN`.

use crate::oldest;
use lockscope_testkit::{blind_spots, find, number};
use serde_json::Value;

#[test]
fn what_needs_more_is_null_and_the_capability_is_named() {
    let report = oldest().json("least");
    for lost in ["No timer samples", "The probe header in"] {
        let spot = blind_spots(&report).find(|spot| spot.starts_with(lost)).expect(lost);
        assert!(spot.contains("CAP_SYS_ADMIN") && !spot.contains("CAP_PERFMON"), "{spot}");
    }
    let lock = &report["locks"][0];
    assert!(lock["wait_source"] == "scheduler" && number(&lock["wait"]["total_ns"]) > 0.0, "{lock}");
    assert_eq!((&lock["hold"], &report["lock_cpu_ns"]), (&Value::Null, &Value::Null));
}

#[test]
fn doctor_finds_the_refusals_and_its_fix_works() {
    let [before, after] = ["least-doctor", "least-doctor-fixed"].map(|name| oldest().json(name));
    assert_eq!(before["can_trace"], true);
    for name in ["timer-samples", "uprobes"] {
        let refused = find(&before["capabilities"], "name", name);
        assert!(
            refused["present"] == false && refused["fix"].to_string().contains("CAP_SYS_ADMIN"),
            "{refused}"
        );
    }
    assert_eq!(find(&after["capabilities"], "name", "timer-samples")["present"], true);
}
