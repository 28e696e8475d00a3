use crate::{locks_of, stall_behind};
use lockscope_testkit::{
    Traced, assert_time_within, assert_times, budget_of_one_cpu, known_program, lockscope, number, succeed,
    text, trace, unless_the_host_intrudes,
};
use serde_json::Value;

fn planted(traced: &Traced) -> Vec<Value> {
    traced.stdout.lines().filter(|line| line.contains("root")).map(|line| line.parse().unwrap()).collect()
}

#[test]
fn a_chain_leads_through_user_file_and_kernel_locks_to_its_root_and_what_that_did() {
    unless_the_host_intrudes(|| {
        let causes = ["1900", "sleep@200", "compute@700", "file@1200", "proc@1700"];
        let traced = trace(&[], known_program("stalls", "server"), &causes);
        let expected = [
            ("log_lock", "in flush_log", "asleep_ns"),
            ("log_lock", "in compress_log", "running_ns"),
            ("/tmp/journal-", "in copy_journal", "asleep_ns"),
            ("mmap_lock", "in measure_memory", "running_ns"),
        ];
        assert_eq!(planted(&traced).len(), expected.len());
        for (truth, (inner, place, state)) in planted(&traced).iter().zip(expected) {
            let stall = stall_behind(&traced.report, truth);
            let (locks, text, hold) =
                (locks_of(stall), stall["text"].as_str().unwrap(), &stall["chain"][1]["hold"]);
            assert!(locks.len() == 2 && locks[0] == "session_lock" && locks[1].starts_with(inner), "{text}");
            assert!(
                text.contains("in serve_request") && text.contains("in run_batch") && text.contains(place),
                "{text}"
            );
            assert_time_within(text, number(&stall["longest_ns"]), number(&truth["wait_ns"]), 0.05);
            let held_ns = number(&hold["released_ns"]) - number(&hold["from_ns"]);
            assert_times(number(&hold["conduct"][state]) > 0.8 * held_ns, text.to_owned());
            assert_eq!(text.contains("asleep in clock_nanosleep"), state == "asleep_ns", "{text}");
            assert_eq!(text.contains("in a read of /proc/"), inner == "mmap_lock", "{text}");
        }
    });
}

#[test]
fn a_long_queue_seen_through_windows_has_no_long_hold() {
    let mut stat = lockscope();
    stat.args([
        "stat",
        "--format",
        "json",
        "--interval",
        "200ms",
        "--overhead",
        &budget_of_one_cpu(0.6),
        "--",
    ]);
    let output = succeed(stat.arg(known_program("stalls", "convoy")));
    let (reports, remarks) = (text(&output.stdout), text(&output.stderr));
    let truth: Value = remarks.lines().find(|line| line.contains("longest_gap_ns")).unwrap().parse().unwrap();
    assert!(reports.contains("traced-in-windows"));
    let reports: Vec<Value> = reports.lines().map(|line| line.parse().unwrap()).collect();
    let locks =
        reports.iter().flat_map(|it| it["locks"].as_array().unwrap()).filter(|it| it["name"] == "turnstile");
    let holds = locks.flat_map(|lock| lock["worst"].as_array().unwrap()).map(|wait| &wait["hold"]);
    let lengths =
        holds.filter(|hold| !hold.is_null()).map(|it| number(&it["released_ns"]) - number(&it["from_ns"]));
    let longest_ns = lengths.reduce(f64::max).expect("no hold was seen");
    // The waits themselves are 30 ms or more. A release wakes its waiter a little after the program has timed it.
    assert_times(
        longest_ns < 2.0 * number(&truth["longest_gap_ns"]) + 1e7,
        format!("{longest_ns} ns against {truth}"),
    );
    assert!(reports.iter().any(|report| report["long_waits"]["left_out"].as_u64() > Some(0)));
}

#[test]
fn a_slow_reader_is_a_root_but_the_last_of_many_quick_ones_is_not() {
    unless_the_host_intrudes(|| {
        let report = trace(&[], known_program("stalls", "starved"), &[]).report;
        let roots = [0, 1].map(|rank| &report["stalls"][rank]["root"]["thread"]);
        assert!(!roots.contains(&&"starved".into()), "{}", report["stalls"][0]["text"]);
        assert_times(roots == [&Value::Null, &"exporter".into()], format!("the roots are {roots:?}"));
    });
}
