//! The probe header, traced for real against a program that also times its locks itself.

use lockscope_testkit::{
    Traced, assert_leads, assert_time_within, assert_times, assert_within, column, find, json_of,
    known_program, lockscope, number, succeed, text, trace, unless_the_host_intrudes,
};

const PRECISELY: [&str; 3] = ["-A", "--overhead", "off"];

fn run(program: &str, arguments: &str) -> Traced {
    run_with(&["-A"], program, arguments)
}

fn run_with(options: &[&str], program: &str, arguments: &str) -> Traced {
    trace(options, known_program("header", program), &arguments.split(' ').collect::<Vec<_>>())
}

#[track_caller]
fn assert_agrees(traced: &Traced) {
    let lock = assert_leads(&traced.report["locks"], "name", "ledger");
    assert_eq!(
        (&lock["wait_source"], &lock["hold"]["source"]),
        (&"probe-header".into(), &"probe-header".into())
    );
    assert_figure_agrees(traced, "wait");
    assert_figure_agrees(traced, "hold");
    traced.assert_nothing_lost();
}

#[track_caller]
fn assert_figure_agrees(traced: &Traced, figure: &str) {
    let (timing, truth) = (&traced.lock("ledger")[figure], traced.truth());
    let (total, count) = (number(&truth[format!("{figure}_ns")]), number(&truth[format!("{figure}s")]));
    assert_time_within(&format!("total {figure}"), number(&timing["total_ns"]), total, 0.10);
    assert_time_within(&format!("mean {figure}"), number(&timing["mean_ns"]), total / count, 0.10);
}

#[test]
fn long_mutex_holds_are_counted_exactly() {
    unless_the_host_intrudes(|| {
        let traced = run("timed_locks", "mutex 4 1000000 100000 100");
        assert_agrees(&traced);
        let lock = traced.lock("ledger");
        assert_eq!((&lock["kind"], &lock["acquisitions"]), (&"mutex".into(), &400.into()));
        assert_eq!(lock["hold"]["sampled"], false);
        assert_eq!(column(&lock["callers"], "function"), ["post_entry"]);
    });
}

#[test]
fn a_lock_that_two_sources_see_is_one_row_with_holders() {
    let traced = run("timed_locks", "mutex 4 1000000 100000 100");
    let locks = traced.report["locks"].as_array().unwrap();
    let rows = locks.iter().filter(|lock| column(&lock["callers"], "function").contains(&"post_entry"));
    assert_eq!(rows.count(), 1);
    assert_eq!(column(&traced.lock("ledger")["holders"], "function"), ["post_entry"]);
}

#[test]
fn short_mutex_holds_are_sampled_marked_and_unbiased() {
    unless_the_host_intrudes(|| {
        let traced = run("timed_locks", "mutex 4 10000 2000 50000");
        assert_agrees(&traced);
        assert_eq!(traced.lock("ledger")["hold"]["sampled"], true);
    });
}

#[test]
fn the_figures_of_holds_under_two_microseconds_are_estimates_even_if_all_were_timed() {
    let marks = |options| {
        let traced = run_with(options, "timed_locks", "mutex 1 100 1000000 100");
        let hold = &traced.lock("ledger")["hold"];
        assert_eq!(hold["count"], 100);
        (number(&hold["mean_ns"]), hold["sampled"] == true)
    };
    unless_the_host_intrudes(|| {
        let (mean_ns, is_marked) = marks(&[]);
        assert_times(mean_ns < 2000.0, format!("the holds took {mean_ns} ns"));
        assert!(is_marked && !marks(&["--overhead", "off"]).1);
    });
}

#[test]
fn a_lock_too_busy_to_time_every_hold_keeps_its_counts() {
    let traced = run("timed_locks", "spin 2 0 0 16000000");
    let (lock, truth) = (traced.lock("ledger"), traced.truth());
    assert_within("acquisitions", number(&lock["acquisitions"]), number(&truth["holds"]), 0.15);
    assert_within("waits", number(&lock["wait"]["count"]), number(&truth["waits"]), 0.15);
}

/// Also checks the waits against the program's own, and that they are marked as estimates.
#[track_caller]
fn storm(arguments: &str) -> Traced {
    let traced = run("storm", arguments);
    let (wait, truth) = (&traced.lock("ledger")["wait"], traced.truth());
    assert_eq!(wait["sampled"], true);
    assert_figure_agrees(&traced, "wait");
    let acquisitions = number(&traced.lock("ledger")["acquisitions"]);
    assert_within("acquisitions", acquisitions, number(&truth["holds"]), 0.15);
    traced
}

#[test]
fn the_sampled_waits_and_holds_of_a_storm_stand_for_the_rest() {
    unless_the_host_intrudes(|| assert_figure_agrees(&storm("2 20000 2000 500 0 0"), "hold"));
}

/// The sleeps are a fifth of the waiting, so losing them or counting them twice would show.
#[test]
fn the_sleeps_of_a_storm_count_once_although_two_sources_see_them() {
    unless_the_host_intrudes(|| drop(storm("2 20000 2000 500 8000 60000")));
}

#[test]
fn each_stall_in_a_storm_is_among_the_worst() {
    unless_the_host_intrudes(|| {
        let traced = storm("2 20000 2000 500 8 60000000");
        let lock = traced.lock("ledger");
        let worst = lock["worst"].as_array().unwrap();
        let stalls = worst.iter().filter(|wait| number(&wait["wait_ns"]) > 30e6).count();
        // The host may add a stall in which nobody sleeps.
        assert!(stalls >= 8, "only {stalls} stalls were kept");
        let most = number(&traced.truth()["stalled_waits"]);
        assert_times(stalls as f64 <= most, format!("{stalls} waits are as long as the {most} stalls"));
        assert_eq!(column(&lock["callers"], "function"), ["post_entry"]);
        let member = find(&lock["instances"], "name", "ledger[1]");
        assert_within(
            "the member's wait",
            number(&member["wait"]["total_ns"]),
            number(&lock["wait"]["total_ns"]),
            0.01,
        );
    });
}

/// The waiter spins through each stall, so no other source could report it.
#[test]
fn no_long_wait_for_the_shortest_lock_is_missed() {
    let traced = run("storm", "2 1000000000 0 0 8 60000000");
    let worst = traced.lock("ledger")["worst"].as_array().unwrap();
    let stalls = worst.iter().filter(|wait| number(&wait["wait_ns"]) > 30e6).count();
    let own = number(&traced.truth()["stalled_waits"]);
    assert!(own > 0.0 && stalls as f64 >= own.min(8.0), "{stalls} of {own} stalls were kept");
}

#[test]
fn the_shortest_locks_and_their_callers_rank_rightly_as_estimates() {
    unless_the_host_intrudes(|| {
        let traced = trace(&["-A"], known_program("header", "ranks"), &[]);
        let ledger = assert_leads(&traced.report["locks"], "name", "ledger");
        assert_leads(&ledger["callers"], "function", "post_entry");
        let [post, audit] = ["post_entry", "audit"].map(|name| find(&ledger["callers"], "function", name));
        for figure in ["wait", "hold"] {
            let total = |row: &serde_json::Value| number(&row[figure]["total_ns"]);
            let totals = [post, audit, traced.lock("journal")].map(total);
            assert_times(
                totals[0] > totals[1] && totals[1] > totals[2],
                format!("{figure}s of {totals:?} ns"),
            );
            assert_eq!(ledger[figure]["sampled"], true);
        }
    });
}

/// Any delay changes which of these acquisitions wait, so all must get the same one.
#[test]
fn without_a_budget_the_waits_for_the_shortest_locks_agree() {
    for arguments in ["2 0 0 0 0 0", "2 20000 0 0 0 0", "2 0 20 150 0 0", "2 20000 20 150 0 0"] {
        unless_the_host_intrudes(|| {
            let traced = run_with(&PRECISELY, "storm", arguments);
            assert_figure_agrees(&traced, "wait");
            let caveats = traced.report["blind_spots"].to_string();
            assert!(
                caveats.contains("timed every acquisition") && !caveats.contains("too busy"),
                "{caveats}"
            );
        });
    }
}

/// With a clock read counted in, these holds would come out a seventh too long.
#[test]
fn a_short_hold_is_not_lengthened_by_the_clock_that_times_it() {
    unless_the_host_intrudes(|| {
        assert_figure_agrees(&run_with(&PRECISELY, "storm", "2 20000 220 55 0 0"), "hold")
    });
}

#[test]
fn a_precise_tracer_has_everything_timed_however_busy_the_lock_was() {
    let seen = json_of(&mut std::process::Command::new(known_program("header", "after_storm")));
    assert_eq!(seen, serde_json::json!({"timed_waits": 1000, "timed_holds": 1000}));
}

/// The total of a figure once the lock has slowed down, over the program's own.
fn share_seen_after_slowing_down(busy_threads: &str, figure: &str) -> f64 {
    let traced = run("slowing_down", busy_threads);
    let audit = find(&traced.lock("ledger")["callers"], "function", "audit");
    number(&audit[figure]["total_ns"]) / number(&traced.truth()[format!("{figure}_ns")])
}

#[test]
fn no_long_wait_is_lost_as_a_storm_ends() {
    unless_the_host_intrudes(|| {
        assert_time_within("waits", share_seen_after_slowing_down("2", "wait"), 1.0, 0.10)
    });
}

/// Sampling may take three of its windows to follow, which is a tenth of the slow part.
#[test]
fn holds_are_timed_again_soon_after_a_busy_lock_slows_down() {
    unless_the_host_intrudes(|| {
        assert_time_within("holds", share_seen_after_slowing_down("1", "hold"), 1.0, 0.15)
    });
}

#[test]
fn no_step_of_a_repeating_workload_is_favoured_by_the_gate() {
    let shares = json_of(&mut std::process::Command::new(known_program("header", "gate")));
    for extreme in ["least", "most"] {
        assert_within(extreme, number(&shares[extreme]), 1.0, 0.10);
    }
}

#[test]
fn spinlock_waits_and_holds_agree() {
    unless_the_host_intrudes(|| {
        let traced = run("timed_locks", "spin 2 20000 5000 50000");
        assert_agrees(&traced);
        let lock = traced.lock("ledger");
        assert_eq!(lock["kind"], "spinlock");
        assert_eq!(column(&lock["callers"], "function"), ["post_spinning"]);
    });
}

#[test]
fn readers_and_writers_are_apart() {
    let traced = run("timed_locks", "rwlock 4 500000 50000 200");
    assert_agrees(&traced);
    let lock = traced.lock("ledger");
    let [read, write] = ["read", "write"].map(|mode| number(&lock["modes"][mode]["total_ns"]));
    assert!(read > 0.0 && write > 0.0);
    assert_eq!(read + write, number(&lock["wait"]["total_ns"]));
}

#[test]
fn a_wait_belongs_to_the_function_that_locks_and_a_hold_to_the_one_that_unlocks() {
    let traced = run("timed_locks", "split 4 500000 50000 100");
    let lock = traced.lock("ledger");
    let caller = |name| find(&lock["callers"], "function", name);
    assert_eq!(caller("begin_transaction")["wait"]["total_ns"], lock["wait"]["total_ns"]);
    assert_eq!(caller("commit_transaction")["hold"]["count"], 400);
}

#[test]
fn failed_trylocks_are_exact_at_a_modest_rate() {
    let traced = run("timed_locks", "trylock 2 20000000 1000000 40");
    assert!(number(&traced.truth()["failures"]) > 0.0);
    assert_eq!(traced.lock("ledger")["failed_trylocks"], traced.truth()["failures"]);
}

#[test]
fn no_probe_is_missed_under_lld_or_in_cxx() {
    for program in ["timed_locks_lld", "timed_locks_cxx"] {
        for options in [&["-A"][..], &PRECISELY] {
            let traced = run_with(options, program, "mutex 2 500000 50000 100");
            assert_eq!(traced.lock("ledger")["acquisitions"], 200, "{program} {options:?}");
        }
    }
}

#[test]
fn a_program_that_a_shell_starts_is_found() {
    unless_the_host_intrudes(|| {
        let program = known_program("header", "timed_locks");
        // The name is in no argument, so only the exec can reveal it.
        let script = "\"$0/timed_locks\" mutex 4 1000000 100000 400; true";
        let traced = trace(&["-A"], "sh", &["-c", script, program.parent().unwrap().to_str().unwrap()]);
        assert_agrees(&traced);
    });
}

#[test]
fn a_plain_program_that_is_overwritten_with_the_header_is_found() {
    unless_the_host_intrudes(|| {
        let (program, directory) = (known_program("header", "timed_locks"), tempfile::tempdir().unwrap());
        let script = "cd \"$1\"; cp /bin/sleep job; ./job 0.05; cp \"$0/timed_locks\" job; \
                      ./job mutex 4 1000000 100000 400; true";
        let [from, to] = [program.parent().unwrap(), directory.path()].map(|path| path.to_str().unwrap());
        assert_agrees(&trace(&["-A"], "sh", &["-c", script, from, to]));
    });
}

#[test]
fn compiled_out_it_leaves_an_ordinary_mutex() {
    let traced = run("timed_locks_disabled", "mutex 4 1000000 100000 50");
    assert_eq!(traced.lock("mutex")["wait_source"], "scheduler");
    assert!(!column(&traced.report["locks"], "name").contains(&"ledger"));
}

#[test]
fn the_text_has_lockstats_tables_for_waits_and_holds() {
    let mut stat = lockscope();
    stat.args(["stat", "-A", "--"]).arg(known_program("header", "timed_locks"));
    let output = text(&succeed(stat.args(["mutex", "4", "1000000", "100000", "50"])).stdout);
    assert!(
        output.contains("Adaptive mutex block:") && output.contains("Adaptive mutex hold: 200 events"),
        "{output}"
    );
}
