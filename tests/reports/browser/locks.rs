//! Finding a lock, and reading its details.

use super::chromium::Browser;
use super::page_of;
use crate::fixture;
use crate::support::report;
use lockscope_model::{Instance, LockIdentity, LockKind, LockStats, Snapshot, Space, Stack};

const LISTED: &str = ".filtered td:first-child > a";
const DETAILED: &str = ".lock > summary > code";
const UNFOLDED: &str = ".lock[open] > summary > code";

#[test]
fn the_filter_keeps_locks_by_name_kind_and_frame() {
    Browser::launch().at_each_width(&report("--format html"), |browser| {
        browser.type_text("fKERNEL");
        browser.expect_texts(LISTED, &["mmap_lock"]);
        browser.expect_texts(DETAILED, &["mmap_lock"]);
        browser.expect("texts('.filtered > .status')[0]", "The filter “KERNEL” keeps 1 of 4.");
        browser.press("Escape");
        browser.type_text("serve mutex");
        browser.expect_texts(LISTED, &["ledger_lock", "cache.shards[].mutex"]);
        browser.press("Escape Escape");

        browser.click("one('#filter')");
        browser.type_text("jobs_");
        browser.expect_texts(".filtered td:first-child", &["jobs_ready"]);
        browser.click("one('.callout a')");
        browser
            .expect("[one('#filter').value, texts('.lock:target > summary > code')[0]]", ["", "ledger_lock"]);
    });
}

#[test]
fn tables_sort_and_links_unfold() {
    let page = report("--format html");
    Browser::launch().at_each_width(&page, |browser| {
        let order = format!("texts('{LISTED}').map((name) => name[0]).join('')");
        browser.click("one('th button', 'Waits')");
        browser.expect(&order, "cmls");
        browser.press("Enter");
        browser.expect(&order, "lmcs");
        browser.tab_to("one('td a', 'mmap_lock')");
        browser.press("Enter");
        browser.expect_texts(UNFOLDED, &["ledger_lock", "mmap_lock"]);

        browser.click("one('#lock-0 > summary')");
        browser.expect_texts(UNFOLDED, &["mmap_lock"]);
        browser.click("one('section .callout a', 'ledger_lock')");
        browser.expect_texts(UNFOLDED, &["ledger_lock", "mmap_lock"]);

        browser.open("html#lock-3", &page);
        browser.expect_texts(UNFOLDED, &["ledger_lock", "stats_lock"]);
        browser.expect("isOnScreen(one('#lock-3'))", true);
    });
}

#[test]
fn a_callers_stacks_and_a_locks_holders_add_up() {
    Browser::launch().at_each_width(&report("--format html"), |browser| {
        browser.click("one('#lock-0 td summary', 'post_entry')");
        let parts = [
            "92.9% 5.52 s of waiting through post_entry (ledger.c:42)",
            "7.1% 420 ms of waiting through post_entry (ledger.c:119)",
        ];
        browser.expect_texts(".part > summary", &parts);
        browser.expect("one('.frames').getBoundingClientRect().width > 250", true);
        let holders = "Array.from(panel('#lock-0', 'Holders').querySelectorAll('tbody tr'), ({cells}) => text(cells[0]) + ' ' + text(cells[2]))";
        browser.expect(holders, ["checkpoint (ledger.c:145) 90.0%", "[holder not seen] 10.0%"]);
    });
}

/// 30 locks, of which the first has 300 members and a stack of 40 frames, and the last is unclassified.
fn past_every_limit() -> Snapshot {
    let mut snapshot = fixture::snapshots().remove(0);
    let ledger = snapshot.locks.remove(0);
    let copy = |number| {
        let role = if number == 29 { lockscope_model::Role::Unclassified } else { ledger.identity.role };
        let identity = LockIdentity::named(Space::User, LockKind::Mutex, &format!("lock_{number:02}"));
        LockStats { identity: LockIdentity { role, ..identity }.into(), ..ledger.clone() }
    };
    snapshot.locks = (0..30).map(copy).collect();
    let first = &mut snapshot.locks[0];
    first.sites[0].stack = Stack::of_functions(&["descend"; 40]);
    first.members = Some(300);
    first.instances = vec![Instance { name: "lock_00[7]".into(), wait: first.wait(), held_ns: None }];
    snapshot
}

#[test]
fn every_limit_is_stated_and_a_doubtful_row_is_marked() {
    Browser::launch().at_each_width(&page_of(&[past_every_limit()]), |browser| {
        browser.click("one('#lock-0 td summary', 'descend')");
        let more_locks = 30 - browser.read("all('.lock').length").as_u64().unwrap();
        for words in
            [&format!("And {more_locks} more lock"), "And 8 more frames", "Only the hottest 256 are drawn"]
        {
            browser.expect(&format!("texts('.hint').some((hint) => hint.includes('{words}'))"), true);
        }
        browser.type_text("funclassified");
        browser.expect_texts(".filtered > .scroll td:first-child", &["lock_29 unclassified"]);
    });
}
