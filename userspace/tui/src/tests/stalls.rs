//! Listing stalls, and zooming to one.

use super::fixtures::*;
use super::{line_with, type_keys};
use crate::{App, Update, capture};
use lockscope_analysis::browse::History;
use lockscope_model::*;

const MS: u64 = SECOND / 1000;

fn wait(
    (tid, name): (u32, &str),
    [from_ms, to_ms]: [u64; 2],
    (holder_tid, holder): (u32, &str),
) -> SingleWait {
    let hold = LongHold {
        process: Process { pid: 70, name: "bank".into() },
        holder: Waiter::thread(holder_tid, holder),
        in_target: true,
        from_ns: from_ms * MS,
        released_ns: to_ms * MS,
        conduct: Conduct { running_ns: (to_ms - from_ms) * MS, ..Conduct::default() },
        ..LongHold::default()
    };
    SingleWait {
        at_ns: from_ms * MS,
        wait_ns: (to_ms - from_ms) * MS,
        pid: Some(70),
        waiter: Waiter::thread(tid, name),
        stack: Stack::of_functions(&["post_entry"]),
        holder_stack: Some(Stack::of_functions(&["write_journal"])),
        hold: Some(hold.into()),
        wake_up: None,
    }
}

/// Five seconds, with a chain of two links across the end of the second, and a shorter stall in the fourth.
fn seconds(root: &str) -> Vec<Snapshot> {
    let second = |second| Snapshot { long_wait_ns: Some(50 * MS), ..bank(second, second + 1) };
    let mut seconds: Vec<_> = (0..5).map(second).collect();
    let (teller, clerk) = ((71, "teller"), (72, "clerk"));
    seconds[2].locks[0].long_waits.push(wait(teller, [1800, 2100], clerk));
    seconds[1].locks[2].long_waits.push(wait(clerk, [1810, 1990], (73, root)));
    seconds[3].locks[0].long_waits.push(wait(teller, [3200, 3300], clerk));
    seconds
}

fn live(root: &str) -> App {
    let mut app = live_bank(&[]);
    seconds(root).into_iter().for_each(|second| app.update(Update::Interval(second, None)));
    app
}

fn recorded() -> App {
    let mut history = History::default();
    seconds("auditor").into_iter().for_each(|second| history.push(second, None));
    App::replay(info("./bank"), Default::default(), history)
}

#[test]
fn the_list_and_a_zoomed_stall() {
    let mut app = live("auditor");
    type_keys(&mut app, "4");
    insta::assert_snapshot!("list", capture(&mut app, 80, 20));
    type_keys(&mut app, "\n");
    insta::assert_snapshot!("zoomed", capture(&mut app, 80, 36));
}

#[test]
fn a_zoom_gives_every_page_the_stalls_intervals_until_it_is_left() {
    for (mut app, before) in
        [(live("auditor"), "live: 1.00 s at 0:05"), (recorded(), "recording: all 5.00 s")]
    {
        type_keys(&mut app, "z1");
        line_with(&mut app, "ZOOMED: 2.00 s at 0:03");
        assert!(line_with(&mut app, "›ledger_lock").contains("250 ms"), "the mean of 200 and 300 ms");
        type_keys(&mut app, "zj\n");
        line_with(&mut app, "ZOOMED: 1.00 s at 0:04");
        type_keys(&mut app, "\x1b");
        assert!(line_with(&mut app, "At 3.200 s").contains('▌'));
        type_keys(&mut app, "\x1b");
        line_with(&mut app, before);
    }
}

#[test]
fn a_zoom_outlasts_new_intervals_and_a_step_goes_on_from_it() {
    let mut app = live("auditor");
    type_keys(&mut app, "z1");
    app.update(Update::Interval(bank(5, 9), None));
    line_with(&mut app, "ZOOMED: 2.00 s at 0:03");
    type_keys(&mut app, "]");
    line_with(&mut app, "PAUSED: 1.00 s at 0:04");
}

#[test]
fn an_empty_list_says_why() {
    let mut app = recorded_bank(&[1]);
    type_keys(&mut app, "z\n");
    line_with(&mut app, "does not keep long waits");
    let mut app = live_bank(&[]);
    type_keys(&mut app, "4");
    app.update(Update::Interval(seconds("").remove(0), None));
    line_with(&mut app, "No stall was seen. Waits of 50.0 ms or more");
}

#[test]
fn a_stall_fits_every_size_and_its_names_stay_text() {
    for (width, height) in [(40, 12), (41, 60), (80, 24), (300, 12)] {
        let mut app = live("a\x1b[2J\u{202e}ロック");
        for keys in ["4", "\n", "\n", "1", "z"] {
            type_keys(&mut app, keys);
            assert!(!capture(&mut app, width, height).contains(['\x1b', '\u{202e}']));
        }
    }
}

#[test]
fn saving_gives_the_intervals_of_the_list_or_of_the_zoom() {
    let mut app = live("auditor");
    for (keys, seconds) in [("4w", 5), ("\nw", 2)] {
        let Some(crate::Command::Save { snapshot, .. }) = type_keys(&mut app, keys) else {
            panic!("nothing saved")
        };
        assert_eq!(snapshot.duration_ns, seconds * SECOND);
    }
}
