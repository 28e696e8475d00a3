//! Tracing without root. What a missing capability costs is named in the report.

use crate::lifetime::started;
use crate::stranger::Home;
use lockscope_testkit::{Traced, column, find, number};

const LEAST: &str = "+bpf,+perfmon";
const ALL: &str = "+bpf,+perfmon,+sys_ptrace,+syslog";

fn names(traced: &Traced, capability: &str) -> bool {
    traced.report["blind_spots"].to_string().contains(capability)
}

#[test]
fn bpf_and_perfmon_trace_the_users_own_command() {
    let home = Home::new();
    let traced = Traced::of(&mut home.with_capabilities(LEAST, "stat --format json -- ./churn linger 50"));
    assert_eq!(traced.lock("gate")["wait"]["count"], 50);
    assert_eq!(lockscope_testkit::waiting_callers(traced.lock("gate")), ["pass_gate"]);
    assert!(!names(&traced, "CAP_SYS_PTRACE"));
}

#[test]
fn kernel_locks_are_traced_or_the_missing_capability_is_named() {
    let home = Home::new();
    for capabilities in [LEAST, ALL] {
        // A lax kernel shows its addresses to everyone, and /proc/kallsyms follows the same rule.
        let stat = "stat --format json -- grep -m1 ' _stext$' /proc/kallsyms";
        let traced = Traced::of(&mut home.with_capabilities(capabilities, stat));
        let is_hidden = traced.stdout.contains("0000000000000000");
        assert_eq!(names(&traced, "CAP_SYSLOG"), is_hidden, "{capabilities}");
        let doctor = Traced::of(&mut home.with_capabilities(capabilities, "doctor --format json")).report;
        assert_eq!(doctor["can_trace"], true);
        assert_eq!(find(&doctor["capabilities"], "name", "kernel-addresses")["present"], !is_hidden);
        assert_eq!(find(&doctor["capabilities"], "name", "other-users")["present"], capabilities == ALL);
    }
}

#[test]
fn another_users_process_has_names_only_with_sys_ptrace() {
    let home = Home::new();
    let storm = started(&mut home.command("./churn storm 0"));
    let stat = format!("stat --format json --pid {} --duration 1s", storm.0.id());
    let named = Traced::of(&mut home.with_capabilities(ALL, &stat));
    assert_eq!(named.lock("gate")["callers"][0]["function"], "pass_gate");
    assert!(!names(&named, "CAP_SYS_PTRACE"));

    let nameless = Traced::of(&mut home.with_capabilities(LEAST, &stat));
    assert!(names(&nameless, "CAP_SYS_PTRACE"));
    let lock = find(&nameless.report["locks"], "space", "user");
    assert!(lock["name"] != "gate" && number(&lock["wait"]["total_ns"]) > 0.0, "{lock}");
}

#[test]
fn the_probe_header_is_traced_or_the_missing_capability_is_named() {
    let home = Home::new();
    let stat = "stat --format json -- ./lockscope arc run --sublists 1 --threads 4 --runtime 1s";
    let traced = Traced::of(&mut home.with_capabilities(LEAST, stat));
    let has_class = column(&traced.report["locks"], "name").contains(&"arc.mfu.data");
    assert_ne!(has_class, names(&traced, "CAP_SYS_ADMIN"), "{}", traced.report["blind_spots"]);
}
