//! From a finding to its lock, from a lock to its stacks, and from one recording to another.

use super::fixtures::*;
use super::{line_with, names, type_keys};
use crate::{App, Update, capture};
use lockscope_model::{LockIdentity, LockKind, LockStats, Role, Snapshot, Space, Stack};
use ratatui::crossterm::event::KeyCode;

fn showing(target: &str, snapshot: Snapshot) -> App {
    let mut app = App::live(info(target), Default::default());
    app.update(Update::Interval(snapshot, None));
    app
}

#[test]
fn stacks_that_part_late_unfold() {
    let mut snapshot = bank(0, 1);
    let sites = &mut snapshot.locks[0].sites;
    *sites = ["import", "export", "audit"]
        .map(|outermost| {
            let stack = Stack::of_functions(&[&["descend"; 10][..], &[outermost]].concat());
            lockscope_model::Site { stack, ..sites[0].clone() }
        })
        .into();
    let mut app = showing("bank", snapshot);
    type_keys(&mut app, "\n");
    let folded = capture(&mut app, 100, 120);
    assert!(
        folded.contains("3 more frames (Enter unfolds)") && folded.contains("1 more stack ("),
        "{folded}"
    );
    assert!(!folded.contains("│ import"), "{folded}");
    type_keys(&mut app, "\n");
    let unfolded = capture(&mut app, 100, 120);
    assert!(["│ import", "│ export", "│ audit"].iter().all(|it| unfolded.contains(it)), "{unfolded}");
    assert!(unfolded.contains("62.5%   150 ms  [holder not seen]"), "{unfolded}");
}

#[test]
fn enter_on_a_finding_opens_its_lock_and_escape_comes_back() {
    let mut app = live_bank(&[1]);
    type_keys(&mut app, " ");
    let mmap = app.report.locks[2].clone();
    let finding = app.report.findings.last().unwrap().clone();
    app.report.findings.push(lockscope_model::report::Finding {
        lock: Some(mmap.name),
        lock_id: Some(mmap.id),
        ..finding
    });
    type_keys(&mut app, "2\n");
    line_with(&mut app, "╭ ledger_lock");
    type_keys(&mut app, "\x1b");
    app.press(KeyCode::End.into());
    assert!(capture(&mut app, 80, 14).lines().any(|line| line.contains('▌') && line.contains("mmap_lock")));
    type_keys(&mut app, "\n");
    line_with(&mut app, "╭ mmap_lock");
    type_keys(&mut app, "\x1b");
    assert!(line_with(&mut app, "mmap_lock").contains('▌'));
}

#[test]
fn every_line_of_a_tall_finding_can_be_reached() {
    let mut app = live_bank(&[1]);
    type_keys(&mut app, " ");
    app.report.answer.as_mut().unwrap().text = (0..200).map(|word| format!("word{word} ")).collect();
    type_keys(&mut app, "2");
    let screens: String = (0..60).map(|_| (capture(&mut app, 40, 12), type_keys(&mut app, "j")).0).collect();
    assert!((0..200).all(|word| screens.contains(&format!("word{word} "))));
    assert!(app.choice.index > 0);
}

#[test]
fn two_recordings_are_compared_although_a_rebuild_has_moved_a_lock() {
    let nameless = |name, waits| {
        let stats = lock(Space::User, LockKind::Mutex, name, "post_entry", waits, 100_000);
        let identity = LockIdentity { id_stable: false, ..(*stats.identity).clone() };
        interval(0, vec![LockStats { identity: identity.into(), ..stats }])
    };
    let earlier = showing("bank", nameless("bank+0x40", 4_000)).whole_report();
    let mut app = showing("bank", nameless("bank+0x80", 1_000)).against("b.lsr", ("a.lsr".into(), earlier));
    assert_eq!(names(&app), ["bank+0x80"]);
    assert!(line_with(&mut app, "›bank").contains("100 ms 400 ms -75.0%"));
    line_with(&mut app, "Waiting went from 400 ms to 100 ms a second");
    type_keys(&mut app, "b");
    assert!(!capture(&mut app, 120, 40).contains("Waiting went"));
    type_keys(&mut app, "b");
    line_with(&mut app, "baseline: a.lsr");
}

#[test]
fn the_rounds_explain_the_slowest_value_and_a_pinned_value_itself() {
    let mut app = demo(6, rising);
    line_with(&mut app, "At sublists=1: Fix arc_mfu[]");
    type_keys(&mut app, "2");
    line_with(&mut app, "Findings for sublists=1, the slowest");
    type_keys(&mut app, "\n");
    line_with(&mut app, "for 4.80 s");
    type_keys(&mut app, "1p");
    assert!(!capture(&mut app, 120, 40).contains("At sublists=1"));
}

#[test]
fn a_process_has_its_name_and_a_doubtful_row_its_mark() {
    let mut snapshot = bank(0, 1);
    let shards = &mut snapshot.locks[1];
    shards.identity = LockIdentity { role: Role::Unclassified, ..(*shards.identity).clone() }.into();
    let mut app = showing("pid 70", snapshot);
    line_with(&mut app, "? accounts[].mutex");
    line_with(&mut app, "? may be idle waiting");
    app.update(Update::Interval(interval(1, Vec::new()), None));
    line_with(&mut app, "lockscope top  bank (pid 70)");
}

#[test]
fn the_selected_name_is_spelled_out_where_its_column_cuts_it() {
    let name = "mutex@storage::engine::BufferPool::evict_least_recently_used_page";
    let long = lock(Space::User, LockKind::Mutex, name, "evict", 400, 100_000);
    let screen = capture(&mut showing("db", interval(0, vec![long])), 80, 24);
    assert!(
        screen.contains("least_recently_used_page  ") && screen.contains(&format!("╰ {name} ─")),
        "{screen}"
    );
}
