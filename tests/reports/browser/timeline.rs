//! Selecting and zooming a stretch of time.

use super::chromium::Browser;
use crate::fixture::{self, SECONDS};
use crate::support::report;
use lockscope_model::units::{duration, share};
use std::ops::Range;

const PLOT: &str = "one('.timeline .chart > svg')";
const BARS: &str = "shown('.timeline .bar').length";

/// The selection's heading and first row are those of the fixture's seconds.
#[track_caller]
fn expect_stretch(browser: &mut Browser, seconds: Range<usize>) {
    let snapshots = fixture::snapshots();
    let wait_ns = |is_wanted: fn(&str) -> bool| -> u64 {
        let locks = snapshots[seconds.clone()].iter().flat_map(|snapshot| &snapshot.locks);
        locks.filter(|lock| is_wanted(&lock.identity.name)).map(|lock| lock.wait_ns()).sum()
    };
    let (all_ns, ledger_ns) = (wait_ns(|name| name != "jobs_ready"), wait_ns(|name| name == "ledger_lock"));
    let threads = all_ns as f64 / 1e9 / seconds.len() as f64;
    let Range { start, end } = seconds;
    let heading =
        format!("{start} s to {end} s: ~{} of waiting, {threads:.2} threads on average.", duration(all_ns));
    let row = format!("ledger_lock {} · {}", duration(ledger_ns), share(ledger_ns as f64 / all_ns as f64));
    browser.expect_texts(".stretch p, .stretch li:first-child", &[&heading, &row]);
}

#[test]
fn a_stretch_ranks_its_own_locks_and_zooms() {
    let middle_of = |second: u8| (f64::from(second) + 0.5) / SECONDS as f64;
    Browser::launch().at_each_width(&report("--format html"), |browser| {
        browser.drag(PLOT, [middle_of(2); 2]);
        expect_stretch(browser, 2..3);
        browser.drag(PLOT, [middle_of(7), middle_of(5)]);
        expect_stretch(browser, 5..8);
        browser.click("one('button', 'Zoom')");
        browser.expect(BARS, 3);
        browser.expect("texts('.timeline .across text')[0]", "5 s");
        browser.drag(PLOT, [0.9; 2]);
        expect_stretch(browser, 7..8);
        browser.assert_sound();
        browser.click("one('.stretch a', 'mmap_lock')");
        browser.expect("text(one('.lock[open]:target > summary > code'))", "mmap_lock");
        browser.click("one('button', 'Show all')");
        browser.expect(BARS, SECONDS);
        browser.expect_texts(".stretch p", &[]);
    });
}

#[test]
fn keys_do_the_same() {
    Browser::launch().at_each_width(&report("--format html"), |browser| {
        browser.tab_to(PLOT);
        browser.press("ArrowRight ArrowRight Shift+ArrowRight Shift+ArrowRight");
        expect_stretch(browser, 1..4);
        browser.press("Enter");
        browser.expect(BARS, 3);
        browser.press("End ArrowRight");
        expect_stretch(browser, 11..12);
        browser.expect("texts('.timeline .across text')[0]", "9 s");
        browser.press("Escape");
        browser.expect(BARS, SECONDS);
    });
}
