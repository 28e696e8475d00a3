//! Following a stall to its root, and zooming to it.

use super::chromium::Browser;
use super::page_of;
use crate::fixture::SECOND;
use crate::formats::{HOSTILE, assert_inert};
use crate::stall_fixture::{self, MS};
use lockscope_model::{SingleWait, Waiter};
use serde_json::json;

const OPEN: &str = ".stall[open] > summary > b";
const BARS: &str = "shown('.timeline .bar').length";

#[test]
fn a_mark_zooms_to_its_stall_which_leads_to_the_root() {
    Browser::launch().at_each_width(&page_of(&stall_fixture::snapshots()), |browser| {
        browser.expect_texts(".stall > summary > .badge", &["root: agent (pid 977)", "root: janitor (4104)", "root not known"]);
        browser.click("one('.marks a')");
        browser.expect_texts(OPEN, &["At 5.800 s: 3 waits of up to 202 ms"]);
        browser.expect("isOnScreen(one('#stall-0'))", true);
        browser.expect("[texts('.stretch p')[0].split(':')[0], shown('.marks a').length]", json!(["5 s to 7 s", 1]));
        browser.expect_texts(".chain a", &["ledger_lock", "mmap_lock"]);
        browser.expect("text(one('.conduct')).includes('/proc/4100/smaps')", true);

        // Each bar's ends in milliseconds, read off the ruler's labels.
        let lanes = "(() => {
            const middle = (node) => (node.getBoundingClientRect().left + node.getBoundingClientRect().right) / 2;
            const [a, b] = shown('.ruler text').map((label) => [middle(label), 1000 * parseFloat(text(label))]);
            const ms = (x) => Math.round(a[1] + ((x - a[0]) * (b[1] - a[1])) / (b[0] - a[0]));
            return shown('.track').map((track) => {
                const { left, right } = track.firstChild.getBoundingClientRect();
                return [text(track.parentNode.firstChild), text(track.previousSibling), ms(left), ms(right)].join(' ');
            });
        })()";
        let expected = [
            "worker (4101) waits for ledger_lock 5800 6002",
            "batcher (4103) holds ledger_lock 5800 6001",
            "batcher (4103) waits for mmap_lock 5805 5996",
            "agent (pid 977) holds mmap_lock 5805 5995",
            "worker (4102) waits for ledger_lock 5850 6003",
        ];
        browser.expect(lanes, expected);
        browser.expect_texts(".culprit > b", &["agent (pid 977)"]);
        browser.click("one('.chain li:last-child summary', 'The stack that released')");
        browser.expect_texts(".chain .frames code", &["m_stop", "main"]);
        browser.assert_sound();

        browser.click("one('button', 'Back')");
        browser.expect_texts(OPEN, &[]);
        browser.expect(BARS, 12);
        browser.expect("document.activeElement === one('.marks a') && isOnScreen(one('.marks a'))", true);
    });
}

#[test]
fn keys_a_finding_and_an_address_zoom_too() {
    let page = page_of(&stall_fixture::snapshots());
    Browser::launch().at_each_width(&page, |browser| {
        browser.tab_to("one('#stall-1 > summary')");
        browser.press("Enter");
        browser.expect_texts(OPEN, &["At 9.200 s: a wait of 120 ms"]);
        browser.expect(BARS, 1);
        browser.press("Escape");
        browser.expect_texts(OPEN, &[]);
        browser.expect(BARS, 12);

        browser.click("one('.callout a', 'Zoom to this stall')");
        browser.expect_texts(OPEN, &["At 5.800 s: 3 waits of up to 202 ms"]);
        browser.press("Escape");
        browser.expect("text(document.activeElement)", "Zoom to this stall");

        browser.open("html#stall-2", &page);
        browser.expect_texts(OPEN, &["At 2.100 s: a wait of 60.0 ms"]);
        browser.expect(
            "[isOnScreen(one('#stall-2')), texts('.stretch p')[0].split(':')[0]]",
            json!([true, "2 s to 3 s"]),
        );
        browser.press("Tab Enter");
        browser.expect_texts(".lock:target > summary > code", &["ledger_lock"]);
    });
}

#[test]
fn steady_stalls_take_little_room_and_say_what_is_left_out() {
    let mut snapshots = stall_fixture::snapshots();
    for snapshot in &mut snapshots {
        // Four times a second, twenty threads wait together.
        let wait = |(quarter, tid): (u64, u32)| SingleWait {
            at_ns: snapshot.start_ns + quarter * SECOND / 4,
            wait_ns: 55 * MS,
            waiter: Waiter::thread(tid, HOSTILE),
            ..SingleWait::default()
        };
        let waits = (0..4).flat_map(|quarter| (1..=20).map(move |tid| (quarter, tid))).map(wait).collect();
        snapshot.locks.iter_mut().for_each(|lock| (lock.long_waits, lock.worst) = Default::default());
        snapshot.locks[0].long_waits = waits;
    }
    let page = page_of(&snapshots);
    assert_inert("html of stalls", &page);
    Browser::launch().at_each_width(&page, |browser| {
        browser.expect(
            "[shown('.stall').length, one('.stall').parentNode.offsetHeight < innerHeight]",
            json!([5, true]),
        );
        browser
            .expect("text(one('.more + .hint')).startsWith('These are the 20 longest of 48 stalls.')", true);
        browser.open("html#stall-19", &page);
        browser.expect("[shown('.lane > b').length, isOnScreen(one('#stall-19'))]", json!([12, true]));
        browser.expect("text(one('.lanes + .hint')).endsWith('had no room: 8.')", true);
    });
}
