//! A file lock in the commands beside `stat`.

use crate::Folder;
use lockscope_testkit::{column, find, json_of, known_program, lockscope, succeed, text};
use serde_json::Value;
use std::fs;

#[test]
fn recordings_give_the_lock_and_its_processes_and_can_be_compared() {
    let (folder, program) = (Folder::new(), known_program("files", "take_turns"));
    let path = folder.file("records");
    let [before, after] = ["2", "8"].map(|rounds| {
        let recording = folder.file(&format!("{rounds}.lsr"));
        succeed(
            lockscope().args(["record", "-o", &recording, "--"]).arg(&program).args(["fcntl", &path, rounds]),
        );
        recording
    });
    let report = |format| text(&succeed(lockscope().args(["report", "--format", format, &after])).stdout);
    let json: Value = serde_json::from_str(&report("json")).unwrap();
    let chief =
        format!("take_turns (pid {})", find(&json["locks"], "name", &path)["holding_processes"][0]["pid"]);
    assert!(report("lockstat").contains(&format!("held by process {chief}")));
    assert!(report("html").contains(&format!("<code>{chief}</code>")));
    let diff = json_of(lockscope().args(["diff", "--format", "json", &before, &after]));
    assert_eq!(column(&diff["locks"], "name").iter().filter(|name| **name == path).count(), 1);
}

#[test]
fn a_file_that_is_new_in_each_run_breaks_its_budget_as_one_lock() {
    let (folder, program) = (Folder::new(), known_program("files", "take_turns"));
    fs::write(folder.file("budget"), "[locks.\"*/records.*\"]\nmax_wait_share = \"5%\"\n").unwrap();
    let candidate = format!("{} flock {}.$$ 4", program.display(), folder.file("records"));
    let mut check = lockscope();
    check.args([
        "check",
        "--format",
        "json",
        "--runs",
        "5",
        "--warmup",
        "0",
        "--budget",
        &folder.file("budget"),
    ]);
    let output = check.args(["--candidate", &candidate]).output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    let check: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(column(&check["budgets"], "verdict"), ["regression"]);
}
