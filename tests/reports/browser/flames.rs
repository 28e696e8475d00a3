//! Zooming and searching flame graphs.

use super::chromium::Browser;
use crate::fixture;
use crate::support::report;

const CAPTION: &str = "all('.caption')[0].textContent.split(' (')[0]";
const WIDTHS: &str = "['ledger_lock', 'mmap_lock'].map(frameWidth)";

/// The share of all waiting, in percent, whose lock or stack has this name.
fn percent_of(name: &str) -> f64 {
    let (mut part_ns, mut all_ns) = (0, 0);
    let locks = fixture::snapshots().into_iter().flat_map(|snapshot| snapshot.locks);
    for lock in locks.filter(|lock| lock.identity.role.is_ranked()) {
        for site in &lock.sites {
            let has_name = *lock.identity.name == *name || site.stack.caller_name().starts_with(name);
            part_ns += if has_name { site.wait.total_ns } else { 0 };
            all_ns += site.wait.total_ns;
        }
    }
    100.0 * part_ns as f64 / all_ns as f64
}

fn unzoomed() -> [u32; 2] {
    ["ledger_lock", "mmap_lock"].map(|name| percent_of(name).round() as u32)
}

fn zoom_by_mouse_and_by_keys(browser: &mut Browser) {
    browser.tab_to("all('.flame')[0]");
    browser.press("ArrowDown");
    browser.expect(CAPTION, "ledger_lock");
    browser.press("ArrowRight Enter");
    browser.expect(WIDTHS, [0, 100]);
    browser.press("ArrowDown ArrowDown");
    browser.expect(CAPTION, "do_user_addr_fault");
    browser.press("Escape");
    browser.expect(WIDTHS, unzoomed());

    browser.click("frame('mmap_lock')");
    browser.expect(WIDTHS, [0, 100]);
    browser.expect("isShown(frame('vm_mmap_pgoff').nextSibling)", true);
    browser.click("frame('all locks')");
    browser.expect(WIDTHS, unzoomed());
}

#[test]
fn a_graph_zooms_on_the_page_and_in_a_file_of_its_own() {
    let mut browser = Browser::launch();
    browser.open("svg", &report("--format svg"));
    zoom_by_mouse_and_by_keys(&mut browser);
    browser.assert_quiet();
    browser.at_each_width(&report("--format html"), zoom_by_mouse_and_by_keys);
}

#[test]
fn the_search_marks_frames_and_steps_through_them() {
    let found = format!("2 frames match, with {:.1}% of the waiting.", percent_of("cache_"));
    Browser::launch().at_each_width(&report("--format html"), |browser| {
        browser.type_text("/CACHE_");
        browser.expect_texts(".panel > .status", &[&found, "No frame matches."]);
        browser.expect("all('.match text').map(text)", ["cache_get", "cache_put"]);
        browser.press("Enter");
        browser.expect("['cache_get', 'cache_put'].map(frameWidth)", [100, 0]);
        browser.press("Enter");
        browser.expect(
            "[frameWidth('cache_put'), isOnScreen(frame('cache_put'))]",
            serde_json::json!([100, true]),
        );
        browser.press("Escape Escape");
        browser.expect("all('.match').length", 0);
        browser.expect(WIDTHS, unzoomed());

        browser.click("one('#search')");
        browser.type_text("checkpoint");
        browser.press("Enter");
        browser.expect("all('.caption')[1].textContent.startsWith('checkpoint (')", true);
    });
}
