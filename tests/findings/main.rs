//! Findings, on programs that must raise them and near misses that must not, all traced for real.

mod holders;
mod known_locks;
mod nbdkit;
mod shards;
mod stuck;
mod waiters;

use lockscope_testkit::{known_program, trace};
use serde_json::Value;

/// Traces a scene of `workloads/known/findings`, given as `program scene options…`.
fn play(flags: &[&str], scene: &str) -> Value {
    let words: Vec<_> = scene.split(' ').collect();
    trace(flags, known_program("findings", words[0]), &words[1..]).report
}

fn of_kind<'a>(report: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    report["findings"].as_array().unwrap().iter().filter(move |finding| finding["kind"] == kind)
}

/// The first finding of a kind, whose text must hold all of `words`.
#[track_caller]
fn raised<'a>(report: &'a Value, kind: &'a str, words: &[&str]) -> &'a Value {
    let says = |finding: &&Value| words.iter().all(|word| finding["text"].as_str().unwrap().contains(word));
    let found = of_kind(report, kind).find(says);
    found.unwrap_or_else(|| panic!("no {kind} with {words:?} among {:#}", report["findings"]))
}

#[track_caller]
fn silent(report: &Value, kind: &str) {
    assert_eq!(of_kind(report, kind).count(), 0, "{kind} is among {:#}", report["findings"]);
}

#[track_caller]
fn assert_says(text: &Value, wanted: &str) {
    assert!(text.as_str().is_some_and(|text| text.contains(wanted)), "{wanted:?} is not in {text}");
}
