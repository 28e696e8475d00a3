//! The default report, on the recordings of the scoreboard of diagnoses.

use crate::support::*;
use lockscope_testkit::{assert_one_screen, repository};
use std::path::PathBuf;

fn kept(name: &str) -> PathBuf {
    repository().join("bench/diagnosis/recordings").join(name)
}

#[test]
fn every_kept_recording_fits_one_screen() {
    let files: Vec<_> = kept("").read_dir().unwrap().map(|file| file.unwrap().file_name()).collect();
    assert!(files.len() > 20);
    for file in files {
        assert_one_screen(&stdout(report_of(file.as_ref(), "").current_dir(kept(""))), &[]);
    }
}

#[test]
fn the_answer_and_its_command_are_in_the_first_five_lines() {
    let summary = |name| stdout(&mut report_of(&kept(name), ""));
    assert_one_screen(
        &summary("postgresql-job-queue.lsr"),
        &["Fix Lock:t", "x the throughput", "Holder: ", "Why: ", "stat --statements"],
    );
    assert_one_screen(&summary("rare-lock.lsr"), &["Locks are not the problem", "perf record"]);
}

#[test]
fn a_kernel_lock_that_a_user_lock_causes_has_no_row() {
    let summary = stdout(&mut report_of(&kept("sqlite.lsr"), ""));
    let lines: Vec<_> = summary.lines().filter(|line| line.contains("do_futex")).collect();
    assert!(matches!(lines[..], [only] if only.starts_with("  causes ")), "{summary}");
}

#[test]
fn every_view_opens_with_the_same_answer() {
    let view = |flags| stdout(&mut report_of(&kept("sync-under-lock.lsr"), flags));
    let words =
        |text: &str| text.split_whitespace().filter(|word| *word != "#").collect::<Vec<_>>().join(" ");
    let answer = json(&view("--format json"))["answer"]["text"].as_str().unwrap().to_owned();
    assert!(
        answer.starts_with("Fix stats_lock for about ") && words(&view("")).starts_with(&answer),
        "{answer}"
    );
    assert!(words(&view("-C")).contains(&format!("Answer: {answer} Finding (sleeps-while-holding)")));
    let page = view("--format html");
    assert!(page.find(&answer).unwrap() < page.find("<section").unwrap());
}

#[test]
fn each_of_lockstats_flags_brings_its_tables() {
    let has_tables = |flags| report(flags).contains("events/sec");
    for flags in
        ["--format lockstat", "-C", "-A", "-t", "-P", "-D 3", "-w", "--sort max", "-l ledger_lock", "-d 0"]
    {
        assert!(has_tables(flags), "{flags}");
    }
    assert!(!has_tables("") && !has_tables("--idle nosuch"));
    assert_eq!(report("-C"), report("--format lockstat"));
    assert_golden(
        "summary.txt",
        &stdout(report_of("v1.lsr".as_ref(), "").current_dir(recording().parent().unwrap())),
    );
}

#[test]
fn the_next_command_reads_the_same_stretch_and_a_sort_does_not_change_the_answer() {
    let command = json(&report("--from 2s --to 4s --idle nosuch --format json"))["answer"]["command"].take();
    let words = shlex::split(command.as_str().unwrap()).unwrap();
    let shown = stdout(lockscope_testkit::lockscope().args(&words[1..]));
    assert!(words.contains(&"nosuch".to_owned()) && shown.contains("events in 2.000 seconds"), "{shown}");
    let answer =
        |flags| json(&stdout(&mut report_of(&kept("openssl.lsr"), flags)))["answer"]["lock_id"].take();
    assert_eq!(answer("--format json --sort max"), answer("--format json"));
}
