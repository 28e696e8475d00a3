//! Locks, libraries and parents that do not last as long as the trace.

use crate::*;
use lockscope_testkit::{blind_spots, column, find};

/// A waiter that starts late finds the lock free, so there may be a few waits less than rounds.
#[track_caller]
fn assert_own_row(lock: &Value, waiter: &str, holder: &str, rounds: f64) {
    assert_eq!(waiters(lock), [waiter]);
    assert!((0.6 * rounds..=rounds).contains(&number(&lock["wait"]["count"])), "{}", lock["wait"]);
    assert_eq!(lock["holders"][0]["function"], holder);
    assert!(number(&lock["holders"][0]["blamed_ns"]) <= 1.05 * total_wait(lock));
    assert_eq!(lock["wait"]["count"], rows(&lock["threads"]).len());
}

#[test]
fn a_library_that_takes_the_place_of_another_has_its_own_locks() {
    let plugins = ["red", "tan", "red"].map(|name| known_program("user", &format!("plugin-{name}.so")));
    let traced = stat_with(&["--overhead", "off"], |stat| {
        stat.arg("--").arg(known_program("user", "reuse")).arg("plugins").args(plugins);
    });
    assert_eq!(traced.truth()["same_address"], 1);
    assert_own_row(traced.lock("red_lock"), "red_waits", "red_holds", 40.0);
    assert_own_row(traced.lock("tan_lock"), "tan_waits", "tan_holds", 20.0);
}

#[test]
fn reused_memory_joins_no_classes() {
    let traced = run_with(&["--overhead", "off"], "reuse-nodebug memory 1");
    assert_own_row(traced.lock("mutex@use_order"), "use_order", "hold_order", 5.0);
    assert_own_row(traced.lock("mutex@use_invoice"), "use_invoice", "hold_invoice", 15.0);

    let in_turns = run_with(&["--overhead", "off"], "reuse memory 3");
    for kind in ["order", "invoice"] {
        let lock = in_turns.lock(&format!("{kind}.mutex"));
        assert_eq!(waiters(lock), [format!("use_{kind}")]);
        assert!(functions(&lock["holders"]).iter().all(|holder| *holder == format!("hold_{kind}")));
    }
    assert!(blind_spots(&in_turns.report).any(|spot| spot.contains("took turns at one address")));
}

#[test]
fn locks_that_are_gone_before_they_can_be_watched_have_no_utilisation() {
    lockscope_testkit::unless_the_host_intrudes(|| {
        let traced = run_with(&["--overhead", "off"], "reuse requests 200");
        assert_eq!(traced.lock("order.mutex")["hold"], Value::Null);
    });
}

fn leave_behind(flags: &[&str], script: &str) -> Traced {
    stat_with(flags, |stat| {
        stat.args(["--", "sh", "-c", script]).arg(known_program("user", "reuse"));
    })
}

#[test]
fn with_a_duration_the_trace_follows_descendants_until_they_end() {
    let traced = leave_behind(&["--duration", "60s"], r#"(sleep 0.2; "$0" memory 1 &) & exit 0"#);
    assert_eq!(waiters(traced.lock("invoice.mutex")), ["use_invoice"]);
    assert!(number(&traced.report["duration_ns"]) < 30e9);
    assert!(!blind_spots(&traced.report).any(|spot| spot.contains("still running")));
}

#[test]
fn without_a_duration_descendants_that_still_run_rule_out_the_all_clear() {
    // It lasts as long as lockscope does.
    let traced = leave_behind(&[], "tail -s 0.1 --pid $PPID -f /dev/null >/dev/null 2>&1 & exit 0");
    assert!(blind_spots(&traced.report).any(|spot| spot.contains("still running")));
    assert!(!column(&traced.report["findings"], "kind").contains(&"no-contention"));
    find(&traced.report["findings"], "kind", "not-ruled-out");
}
