//! Findings, on programs that must raise them and near misses that must not, all traced for real.

mod burn;
mod gain;
mod holders;
mod known_locks;
mod names;
mod nbdkit;
mod shards;
mod stuck;
mod waiters;

use lockscope_testkit::{assert_times, json_of, known_program, lockscope, trace};
use serde_json::Value;

/// Traces a scene of `workloads/known/findings`, given as `program scene options…`.
fn play(flags: &[&str], scene: &str) -> Value {
    let words: Vec<_> = scene.split(' ').collect();
    trace(flags, known_program("findings", words[0]), &words[1..]).report
}

/// The same for one of `workloads/known/diagnosis`, as on a machine without debug packages.
fn situation(scene: &str) -> Value {
    let words: Vec<_> = scene.split(' ').collect();
    let mut stat = lockscope();
    stat.env("LOCKSCOPE_DEBUG_PATH", "none").args(["stat", "--format", "json", "--"]);
    json_of(stat.arg(known_program("diagnosis", words[0])).args(&words[1..]).args(["--ms", "1500"]))
}

fn of_kind<'a>(report: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    report["findings"].as_array().unwrap().iter().filter(move |finding| finding["kind"] == kind)
}

/// The first finding of a kind whose text holds all of `words`. Whether a kind is raised is a comparison of
/// times with its thresholds; what it says is not.
#[track_caller]
fn raised<'a>(report: &'a Value, kind: &'a str, words: &[&str]) -> Option<&'a Value> {
    let is_raised = of_kind(report, kind).next().is_some();
    assert_times(is_raised, format!("no {kind}\n{:#}", report["findings"]));
    let says = |finding: &&Value| words.iter().all(|word| finding["text"].as_str().unwrap().contains(word));
    let found = of_kind(report, kind).find(says);
    assert_eq!(found.is_some(), is_raised, "no {kind} with {words:?} among {:#}", report["findings"]);
    found
}

#[track_caller]
fn silent(report: &Value, kind: &str) {
    assert_times(
        of_kind(report, kind).next().is_none(),
        format!("{kind} is raised\n{:#}", report["findings"]),
    );
}

/// Some finding must give the remedy. That it comes first is a comparison of times.
#[track_caller]
fn leading_remedy<'a>(report: &'a Value, words: &str) -> &'a Value {
    let findings = &report["findings"];
    let at =
        findings.as_array().unwrap().iter().position(|found| found["remedy"].to_string().contains(words));
    let at = at.unwrap_or_else(|| panic!("no remedy with {words:?} among {findings:#}"));
    assert_times(at == 0, format!("{} ranks above the remedy with {words:?}", findings[0]["kind"]));
    &findings[at]
}

#[track_caller]
fn assert_says(text: &Value, wanted: &str) {
    assert!(text.as_str().is_some_and(|text| text.contains(wanted)), "{wanted:?} is not in {text}");
}
