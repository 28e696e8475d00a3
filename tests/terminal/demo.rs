use crate::tmux::Terminal;
use lockscope_testkit::{json_of, lockscope, number, succeed, text};
use serde_json::Value;

fn compare(arguments: &[&str]) -> Value {
    json_of(lockscope().args(["demo", "--format", "json"]).args(arguments))
}

#[test]
fn keys_resize_suspend_and_quit_leave_the_terminal_as_it_was() {
    let terminal = Terminal::open(80, 24);
    terminal.run("lockscope demo --step 100ms");
    terminal.wait_for("round 2:");

    terminal.press("p Left Left Left Left Left Left Left Left Left Left");
    terminal.wait_until("the list lock's callers at one sublist", |screen| {
        ["PINNED at sublists=1:", "live: sublists=1,", "add_reference", "remove_reference"]
            .iter()
            .all(|wanted| screen.contains(wanted))
    });
    terminal.press("Right");
    terminal.wait_for("live: sublists=2,");
    terminal.press("h s");
    terminal
        .wait_until("holds by count", |screen| screen.contains("Holds by") && screen.contains("▾Count/s"));

    terminal.resize(200, 50);
    terminal.wait_until("a frame of the new size", |screen| {
        let edges = screen.lines().filter(|line| line.ends_with('│') && line.chars().count() == 200);
        edges.count() > 30 && screen.lines().nth(49).is_some_and(|line| line.contains("q quit"))
    });

    terminal.press("C-z");
    terminal.assert_restored(128 + libc::SIGTSTP);
    terminal.run("fg");
    terminal.wait_for("Holds by");
    terminal.press("?");
    terminal.wait_for("pin another value");

    terminal.press("x q");
    terminal.assert_restored(0);
    terminal.wait_until("the printed table", |screen| {
        screen.lines().any(|line| line.starts_with("sublists  Ops/s"))
    });
}

#[test]
fn without_a_terminal_it_compares_traced_figures() {
    // A step has only some hundred samples a second, and a shorter one can miss the count by a quarter.
    let outcome = compare(&["--rounds", "3", "--step", "500ms"]);
    let points = outcome["points"].as_array().unwrap();
    assert!(outcome["lock"].as_str().unwrap().contains("mfu"), "{outcome:#}");
    for (power, point) in points.iter().enumerate() {
        assert_eq!(point["params"]["sublists"], (1 << power).to_string());
        assert_eq!(point["throughput"]["runs"], 3);
        assert!(number(&point["hold_ns"]["median"]) > 0.0);
        // The load counts the hits, and the tracer the acquisitions: two for each, by the cache's design.
        assert!((1.5..2.5).contains(&number(&point["acquisitions_per_op"]["median"])), "{point:#}");
    }
    let contention = |at: usize| number(&points[at]["contention"]["median"]);
    assert!(contention(0) > contention(5), "{outcome:#}");
}

#[test]
fn every_experiment_prints_its_table_beside_the_published_one() {
    for experiment in lockscope_arc::experiment::all().iter().skip(1).map(|each| each.describe()) {
        let output = succeed(lockscope().args(["demo", experiment.name, "--rounds", "1", "--step", "100ms"]));
        let printed = text(&output.stdout);
        let (measured, published) = printed.split_once("\nPublished\n").expect(&printed);
        for variant in &experiment.variants {
            let mut rows =
                measured.lines().filter_map(|line| line.strip_prefix(&format!("{}  ", variant.label)));
            assert!(
                rows.any(|row| row.trim_start().starts_with(char::is_numeric)),
                "{}:\n{printed}",
                variant.label
            );
        }
        assert!(published.contains(experiment.published.rows[0][1]), "{printed}");
    }
}

#[test]
fn a_wrong_name_and_a_missing_module_each_say_what_to_do() {
    let mut cases = vec![("multilists", "choose from multilist")];
    cases.extend(
        (!std::path::Path::new("/sys/module/lockscope_arc").exists())
            .then_some(("--kernel", "make demo-kernel")),
    );
    for (argument, advice) in cases {
        let output = lockscope().args(["demo", argument]).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(text(&output.stderr).contains(advice), "{}", text(&output.stderr));
    }
}
