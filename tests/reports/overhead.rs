//! What a report says about its budget, and about totals from windows.

use crate::fixture;
use crate::support::*;
use lockscope_model::Snapshot;
use lockscope_store::Writer;
use lockscope_testkit::{find, number, succeed, text};
use tempfile::NamedTempFile;

fn recorded(budget: &str, snapshots: &[Snapshot]) -> NamedTempFile {
    let mut info = fixture::info();
    info.settings.insert("overhead_budget".to_owned(), budget.to_owned());
    let mut writer = Writer::new(Vec::new(), &info).unwrap();
    snapshots.iter().for_each(|snapshot| writer.append(snapshot).unwrap());
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, writer.finish().unwrap()).unwrap();
    file
}

#[test]
fn a_missed_budget_is_at_the_top_and_only_then() {
    let missed = recorded("0.1%", &fixture::snapshots());
    let report = |flags| report_of(missed.path(), flags);
    assert!(stdout(&mut report("-C")).starts_with("# Over budget: tracing was to take 0.1% "));
    assert!(stdout(&mut report("")).split("\n\n").next().unwrap().contains("Over budget: "));
    let page = stdout(&mut report("--format html"));
    assert!(page.find("Over budget").unwrap() < page.find("Longest wait").unwrap());
    assert!(text(&succeed(&mut report("--format csv")).stderr).contains("was to take 0.1%"));
    let overhead = &json(&stdout(&mut report("--format json")))["overhead"];
    assert_eq!(overhead["budget"], 0.001);
    let taken = number(&overhead["share"]);
    let barely = recorded(&format!("{}%", 99.99 * taken), &fixture::snapshots());
    assert!(stdout(&mut report_of(barely.path(), "")).contains("and took a little more."));
    for budget in ["1%", "off"] {
        let kept = recorded(budget, &fixture::snapshots());
        assert!(!stdout(&mut report_of(kept.path(), "")).contains("Over budget"));
    }
}

#[test]
fn the_groups_of_rounds_add_up_over_a_recording_to_one_interval() {
    let mut snapshots = fixture::snapshots();
    let name = snapshots[0].locks[0].identity.name.to_string();
    // Each of two snapshots has half of the groups, which together agree.
    for (snapshot, groups) in snapshots.iter_mut().zip([[9, 0], [0, 9]]) {
        snapshot.locks[0].sites[0].wait.in_round_groups_ns = groups.repeat(4);
    }
    let file = recorded("1%", &snapshots);
    let width = |flags: &str| {
        let report = json(&stdout(&mut report_of(file.path(), &format!("--format json {flags}"))));
        let interval = &find(&report["locks"], "name", &name)["wait"]["total_interval_ns"];
        number(&interval[1]) - number(&interval[0])
    };
    assert_eq!([width(""), width("--to 1s")], [0.0, 64.0]);
    assert!(stdout(&mut report_of(file.path(), "-C")).contains("the 95% interval of the waiting is"));
}
