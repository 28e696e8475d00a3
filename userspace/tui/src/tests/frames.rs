//! Whole frames.

use super::fixtures::*;
use super::type_keys;
use crate::{App, Update, capture, comparison_text, draw};
use insta::assert_snapshot;
use lockscope_model::report::Finding;
use lockscope_model::{BlindSpot, LockKind, Space};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Modifier};

/// A frame after some keys. The rules for findings have tests of their own, so a fixed one stands in.
fn frame(mut app: App, keys: &str, width: u16, height: u16) -> String {
    type_keys(&mut app, keys);
    let finding = app.report.locks.first().map(|lock| Finding {
        kind: "long-hold".into(),
        lock: Some(lock.name.clone()),
        lock_id: Some(lock.id),
        text: "The lock is held for long, and threads line up behind it while the holder writes its journal."
            .into(),
        cause: None,
        remedy: Some("Move the write out of the critical section.".into()),
        command: Some("lockscope stat -H -- ./bank".into()),
        at_stake_ns: lock.wait.total_ns,
    });
    app.report.findings = finding.into_iter().collect();
    capture(&mut app, width, height)
}

#[test]
fn the_demo() {
    assert_snapshot!("demo_starting", frame(demo(0, rising), "", 80, 24));
    assert_snapshot!("demo_80x24", frame(demo(6, rising), "", 80, 24));
    assert_snapshot!("demo_200x40", frame(demo(6, rising), "h", 200, 40));
    assert_snapshot!("demo_keys", frame(demo(1, rising), "?", 80, 24));
}

#[test]
fn the_printed_comparison() {
    let mut app = demo(6, rising);
    let whole = app.whole_report();
    assert_snapshot!("demo_printed", comparison_text(&app, &whole, false));
}

#[test]
fn top() {
    let loads = [1, 2, 4, 8, 4, 3];
    assert_snapshot!("top_80x24", frame(live_bank(&loads), "", 80, 24));
    assert_snapshot!("top_findings", frame(live_bank(&loads), "2", 80, 14));
    assert_snapshot!("top_lock", frame(live_bank(&loads), "\n", 80, 44));
    assert_snapshot!("top_class", frame(live_bank(&loads), "j\n", 160, 26));
    assert_snapshot!("top_recording_with_baseline", frame(recorded_bank(&loads), "]b]]]", 120, 14));
}

#[test]
fn every_screen_fits_every_size_and_keeps_the_losses_in_view() {
    let sizes = [(0, 0), (1, 1), (39, 30), (40, 12), (41, 13), (60, 15), (80, 24), (170, 36), (300, 12)];
    for (width, height) in sizes {
        for mut app in [demo(2, rising), live_bank(&[1, 2]).with_output().with_setting(plan(), "4".into())] {
            for keys in ["", "b", "h", "g", "g", "g", "g", "\n", "2", "3", "4", "5", "z", "?", "x1fz", "\x1b"]
            {
                type_keys(&mut app, keys);
                let screen = capture(&mut app, width, height);
                assert_eq!(
                    screen.contains("0 · blind spots 0"),
                    width >= 40,
                    "{keys:?} at {width}x{height}:\n{screen}"
                );
            }
        }
    }
}

#[test]
fn text_from_the_target_stays_text() {
    let hostile = "a\x1b[2J\n\u{202e}ロック";
    let mut app = App::live(info(hostile), Default::default()).with_output();
    let mut snapshot =
        interval(0, vec![lock(Space::User, LockKind::Mutex, hostile, hostile, 400, 1_000_000)]);
    snapshot.blind_spots.insert(BlindSpot::UnreadableFile { file: hostile.into() });
    app.update(Update::Interval(snapshot, None));
    app.update(Update::Output(vec![hostile.into()]));
    for keys in ["", "\n", "2", "3", "4"] {
        type_keys(&mut app, keys);
        let screen = capture(&mut app, 160, 40);
        let (_, page) = screen.split_once('\n').unwrap();
        assert!(page.contains(r"a\x1b[2J\n\u{202e}ロック"), "{screen}");
        assert!(!screen.contains(['\x1b', '\u{202e}']), "{screen}");
    }
}

#[test]
fn without_colour_the_selection_still_shows() {
    let drawn = |colour| {
        let mut buffer = Buffer::empty(Rect::new(0, 0, 80, 24));
        draw(&mut demo(2, rising), &mut buffer, colour);
        buffer.content
    };
    assert!(drawn(true).iter().any(|cell| cell.fg != Color::Reset));
    let plain = drawn(false);
    assert!(plain.iter().all(|cell| (cell.fg, cell.bg) == (Color::Reset, Color::Reset)));
    let marker = plain.iter().position(|cell| cell.symbol() == "›").unwrap();
    assert!(plain[marker + 1].modifier.contains(Modifier::REVERSED));
}
