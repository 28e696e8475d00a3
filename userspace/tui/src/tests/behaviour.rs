//! What keys and updates do to the lock table and to time.

use super::fixtures::*;
use super::{line_with, names, type_keys};
use crate::{Command, Update, capture};
use lockscope_model::{BlindSpot, LockKind, Space};

#[test]
fn each_order_ranks_by_its_own_column() {
    let mut app = live_bank(&[1]);
    assert_eq!(names(&app), ["ledger_lock", "accounts[].mutex", "mmap_lock"]);
    type_keys(&mut app, "s");
    assert_eq!(names(&app), ["accounts[].mutex", "ledger_lock", "mmap_lock"], "by count");
    type_keys(&mut app, "s");
    assert_eq!(names(&app), ["mmap_lock", "ledger_lock", "accounts[].mutex"], "by mean");
    type_keys(&mut app, "r");
    assert_eq!(names(&app), ["accounts[].mutex", "ledger_lock", "mmap_lock"]);
    assert!(line_with(&mut app, "Count/s").contains("▴Mean"));
}

#[test]
fn groupings_divide_the_same_waiting() {
    let mut app = live_bank(&[1]);
    type_keys(&mut app, "g");
    assert_eq!(names(&app), ["ledger_lock", "accounts[].mutex", "ledger_lock", "mmap_lock"]);
    type_keys(&mut app, "g");
    let caller = &app.table.rows[0];
    assert_eq!((&*caller.name, &*caller.detail), ("post_entry", "ledger_lock"));
    assert_eq!((caller.times.total_ns, caller.times.count), (120_000_000, Some(8_800)));
    // Nine in ten of its waits are for the shards, at about 5 µs; the slowest are for the ledger.
    assert!((4_000..6_000).contains(&caller.times.p50_ns.unwrap()));
    assert!((130_000..=150_000).contains(&caller.times.p99_ns.unwrap()));
    type_keys(&mut app, "g");
    assert!(line_with(&mut app, "write_journal").contains("90.0 ms"));
    type_keys(&mut app, "g");
    assert_eq!(names(&app), ["teller (71)"]);
}

#[test]
fn every_grouping_has_a_trend() {
    let mut app = live_bank(&[1, 8, 4]);
    for row in ["›ledger_lock", "›ledger_lock", "read_balance", "write_journal", "teller ("] {
        assert!(line_with(&mut app, row).contains("▁█▄"), "{row}");
        type_keys(&mut app, "g");
    }
}

#[test]
fn filters_hide_rows_and_say_so() {
    let mut app = live_bank(&[1]);
    type_keys(&mut app, "fPOST_\n");
    assert_eq!(names(&app), ["ledger_lock", "accounts[].mutex"]);
    assert_eq!(app.table.rows[0].share, 0.625, "a share is of all rows");
    line_with(&mut app, "\"POST_\" hides 1");
    type_keys(&mut app, "\x1buu");
    assert_eq!(names(&app), ["mmap_lock"]);
    type_keys(&mut app, "ui");
    assert_eq!(names(&app), ["requests_ready"]);
    assert!(type_keys(&mut app, "fq").is_none(), "a q in a filter is a letter");
}

#[test]
fn the_selection_stays_with_its_lock_when_ranks_change() {
    let mut app = live_bank(&[1]);
    type_keys(&mut app, "/mmap\n");
    let mut snapshot = bank(1, 1);
    snapshot.locks[2] = lock(Space::Kernel, LockKind::Rwsem, "mmap_lock", "munmap", 400, 2_000_000);
    app.update(Update::Interval(snapshot, None));
    assert_eq!((app.table.selected, &*app.table.selection().unwrap().name), (0, "mmap_lock"));
    type_keys(&mut app, "/mutex\nnn");
    assert_eq!(&*app.table.selection().unwrap().name, "ledger_lock", "the search goes round");
    type_keys(&mut app, "/nothing");
    line_with(&mut app, "No row matches");
}

#[test]
fn the_last_of_many_rows_can_be_reached() {
    let numbered =
        |n: u64| lock(Space::User, LockKind::Mutex, &format!("lock_{n}"), "f", 4, 1_000 * (500 - n));
    let mut app = live_bank(&[]);
    app.update(Update::Interval(interval(0, (0..500).map(numbered).collect()), None));
    app.press(ratatui::crossterm::event::KeyCode::End.into());
    line_with(&mut app, "›lock_499");
    line_with(&mut app, "row 500 of 500");
}

#[test]
fn a_pause_freezes_the_figures_and_loses_none() {
    let mut app = live_bank(&[1]);
    type_keys(&mut app, " ");
    app.update(Update::Interval(bank(1, 5), None));
    assert!(line_with(&mut app, "›ledger_lock").contains("100 ms"));
    line_with(&mut app, "PAUSED");
    type_keys(&mut app, " ");
    assert!(line_with(&mut app, "›ledger_lock").contains("500 ms"));
    type_keys(&mut app, "a");
    assert!(line_with(&mut app, "›ledger_lock").contains("300 ms"), "the mean of both seconds");
}

#[test]
fn a_scrolled_page_holds_still_until_it_is_left() {
    let mut app = live_bank(&[1]);
    type_keys(&mut app, "\n");
    capture(&mut app, 80, 14);
    type_keys(&mut app, "jj");
    app.update(Update::Interval(bank(1, 5), None));
    assert!(capture(&mut app, 80, 14).contains("PAUSED: 1.00 s at 0:01"));
    type_keys(&mut app, "\x1b");
    line_with(&mut app, "live: 1.00 s at 0:02");
}

#[test]
fn a_recording_opens_whole_and_steps_through_time() {
    let mut app = recorded_bank(&[1, 2, 6]);
    for (keys, wait) in
        [("", "300 ms"), ("]", "100 ms"), ("]", "200 ms"), ("}", "600 ms"), ("{", "100 ms"), ("aa", "300 ms")]
    {
        type_keys(&mut app, keys);
        assert!(line_with(&mut app, "›ledger_lock").contains(wait), "{keys:?}");
    }
}

#[test]
fn a_baseline_shows_what_changed_came_and_went() {
    let mut app = live_bank(&[4]);
    type_keys(&mut app, "b");
    let mut snapshot = bank(1, 1);
    snapshot.locks[2] = lock(Space::User, LockKind::Mutex, "journal_lock", "flush", 4, 1_000);
    app.update(Update::Interval(snapshot, None));
    assert!(line_with(&mut app, "›ledger_lock").contains("100 ms 400 ms -75.0%"));
    assert!(line_with(&mut app, " journal_lock ").contains(" new "));
    assert!(line_with(&mut app, " mmap_lock ").contains("20.0 ms gone"));
    type_keys(&mut app, "b");
    assert!(!names(&app).contains(&"mmap_lock"));
}

#[test]
fn an_earlier_loss_stays_in_view() {
    let mut app = live_bank(&[]);
    let mut snapshot = bank(0, 1);
    snapshot.lost.count_named("ring-full", 12);
    snapshot.lost.dropped_wait_ns = 40_000_000;
    snapshot.blind_spots.insert(BlindSpot::Uncoded("Spinlocks are invisible.".into()));
    app.update(Update::Interval(snapshot, None));
    assert_eq!(
        line_with(&mut app, "lost"),
        "lost events 12 (20.0% of waiting) · blind spots 1 · own cost 0.4% of all CPUs"
    );
    assert!(capture(&mut app, 60, 24).contains("lost 12 (20.0% of waiting) · blind spots 1 · own cost 0.4%"));
    type_keys(&mut app, "3");
    line_with(&mut app, "Lost: 12 events (ring-full 12)");
    line_with(&mut app, "Spinlocks are invisible.");
    app.update(Update::Interval(bank(1, 1), None));
    line_with(&mut app, "lost events 0 here, 12 since the start");
}

#[test]
fn saving_gives_the_screen_and_the_intervals_on_it() {
    let mut app = recorded_bank(&[1, 2, 6]);
    type_keys(&mut app, "]]");
    let shown = capture(&mut app, 90, 20);
    let Some(Command::Save { screen, snapshot }) = type_keys(&mut app, "w") else { panic!("nothing saved") };
    assert_eq!((screen, snapshot.start_ns, snapshot.duration_ns), (shown, SECOND, SECOND));
}

#[test]
fn the_output_page_follows_its_end_until_it_is_scrolled() {
    let mut app = live_bank(&[1]).with_output();
    let lines = |range: std::ops::Range<u32>| Update::Output(range.map(|n| format!("line {n}.")).collect());
    app.update(lines(0..5_000));
    type_keys(&mut app, "4");
    line_with(&mut app, "line 4999.");
    type_keys(&mut app, "k");
    app.update(lines(5_000..5_100));
    line_with(&mut app, "line 4998.");
    assert!(!capture(&mut app, 120, 40).contains("line 4999."));
}
