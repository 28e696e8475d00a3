//! Every kind of page opens, and leads with its result.

use super::chromium::Browser;
use super::page_of;
use crate::fixture::{self, SECOND};
use crate::formats::{HOSTILE, assert_inert};
use crate::support::*;
use lockscope_model::{OpenWait, Snapshot, ThreadWait, Waiter};
use lockscope_testkit::{lockscope, repository, text};

const LEAD: &str = "texts('main > .callout > .badge')[0]";

fn mostly_idle(snapshot: &mut Snapshot) {
    let threads = &mut snapshot.locks[0].threads;
    *threads = (0..8)
        .map(|tid| ThreadWait { waiter: Waiter::thread(4101 + tid, "worker"), ..threads[0].clone() })
        .collect();
    snapshot.cpu_time_ns = Some(SECOND / 2);
    snapshot.asleep.as_mut().unwrap().idle_ns = 6 * SECOND;
}

fn never_served(snapshot: &mut Snapshot) {
    let (waiter, waited_ns) = (Waiter::thread(4109, "worker"), snapshot.end_ns());
    snapshot.locks[0].open.push(OpenWait { waiter, waited_ns, ..OpenWait::default() });
}

#[test]
fn a_profile_opens_with_each_outlook() {
    let changed = |change: fn(&mut Snapshot)| {
        let mut snapshots = fixture::snapshots();
        snapshots.iter_mut().for_each(change);
        page_of(&snapshots)
    };
    let recorded = |name: &str| {
        stdout(&mut report_of(
            &repository().join(format!("bench/diagnosis/recordings/{name}.lsr")),
            "--format html",
        ))
    };
    let mut browser = Browser::launch();
    for (label, page) in [
        ("no contention", recorded("rare-lock")),
        ("gain not known", report("--format html")),
        ("not ruled out", changed(|snapshot| snapshot.locks.clear())),
        ("little to gain", changed(|snapshot| snapshot.cpu_supply.as_mut().unwrap().free_ns = 0)),
        ("costs latency", changed(mostly_idle)),
        ("stuck", changed(never_served)),
    ] {
        browser.at_each_width(&page, |browser| browser.expect(LEAD, label));
    }
    browser.at_each_width(&recorded("memcached-sets"), |browser| {
        browser.expect(LEAD, "worth fixing");
        browser.expect(r"/^memcached \(pid \d+\)$/.test(text(one('.subject')))", true);
        browser.expect("document.title.includes('memcached')", true);
        browser.read("all('details').forEach((part) => (part.open = true)) ?? painted()");
    });
}

#[test]
fn an_empty_profile_says_so_and_takes_any_key() {
    let empty = Snapshot { duration_ns: SECOND, ..Snapshot::default() };
    Browser::launch().at_each_width(&page_of(&[empty]), |browser| {
        browser.type_text("f/");
        browser.press("Tab Enter Escape");
        browser.expect("texts('.notes')[0]", "No waiting for a lock was seen.");
        browser.expect_texts("input, table, svg", &[]);
    });
}

#[test]
fn a_hostile_name_makes_no_element() {
    let file = tempfile::NamedTempFile::new().unwrap();
    save(file.path(), &fixture::named_all(HOSTILE));
    let mut browser = Browser::launch();
    let is_text = |selector| {
        format!(r"!all('img, [onerror], parsererror').length && /<img.*\\x1b/.test(text(one('{selector}')))")
    };
    browser.open("svg", &stdout(&mut report_of(file.path(), "--format svg")));
    browser.click("one('.root rect')");
    browser.expect(&is_text(".caption"), true);
    browser.at_each_width(&stdout(&mut report_of(file.path(), "--format html")), |browser| {
        browser.click("one('.timeline .chart > svg')");
        browser.click("one('.root rect')");
        browser.type_text("f<img");
        for selector in ["td code", ".stretch a", ".caption"] {
            browser.expect(&is_text(selector), true);
        }
    });
}

#[test]
fn a_diff_can_be_filtered() {
    let after = tempfile::NamedTempFile::new().unwrap();
    save(after.path(), &fixture::after_a_fix());
    let page = stdout(lockscope().args(["diff", "--format", "html"]).arg(recording()).arg(after.path()));
    Browser::launch().at_each_width(&page, |browser| {
        browser.expect("texts('td code')[0]", "ledger_lock");
        browser.type_text("fjournal");
        browser.expect_texts("td code", &["journal_lock", "append"]);
    });
}

#[test]
fn a_sweep_of_two_parameters_draws_a_line_for_each_on_an_ascending_axis() {
    let mut tune = lockscope();
    tune.args(["tune", "--no-trace", "--format", "html", "--runs", "3", "--metric", r"rate (\d+)"]);
    tune.args(["--param", "scale=1,2", "--param", "n=16,4,2,1", "--arguments", "show"]);
    let page = stdout(tune.args(["--", "sh", "-c", "echo rate $(({scale} * {n}))00", HOSTILE]));
    assert_inert("html of a sweep", &page);
    Browser::launch().at_each_width(&page, |browser| {
        browser.expect(LEAD, "scale=2 n=16");
        browser.expect_texts(".legend li", &["scale=1", "scale=2"]);
        browser.expect("Array.from(one('.across').children, text)", ["1", "2", "4", "16"]);
        browser.expect("one('.chart').querySelectorAll('.whisker').length", 8);
        // From left to right, in units of the first step.
        let rises = "all('polyline').slice(0, 2).map(({points}) => Array.from(points, ({x, y}, at) =>
                       at && x > points[at - 1].x ? Math.round((points[0].y - y) / (points[0].y - points[1].y)) : 0))";
        browser.expect(rises, serde_json::json!([[0, 1, 3, 15], [0, 1, 3, 15]]));
    });
}

#[test]
fn a_check_leads_with_each_verdict() {
    let directory = tempfile::tempdir().unwrap();
    let unsteady = "echo >> runs; echo rate $((100 + $(wc -l < runs) % 2 * 300))";
    let mut browser = Browser::launch();
    for (headline, status, flags, candidate) in [
        ("pass", 0, "", "echo rate 200"),
        ("regression", 1, "", "echo rate 100"),
        ("inconclusive", 3, "--runs 4", unsteady),
        ("better", 0, "--prove-better", "echo rate 400"),
        ("not better", 1, "--prove-better", "echo rate 200"),
    ] {
        let mut check = lockscope();
        check.args([
            "check",
            "--no-trace",
            "--format",
            "html",
            "--arguments",
            "show",
            "--metric",
            r"rate (\d+)",
        ]);
        check.args(["--baseline", "echo rate 200", "--candidate", &format!("{candidate} '<img>'")]);
        let output = check.args(flags.split_whitespace()).current_dir(&directory).output().unwrap();
        assert_eq!(output.status.code(), Some(status), "{headline}: {}", text(&output.stderr));
        let page = text(&output.stdout);
        assert_inert("html of a check", &page);
        browser.at_each_width(&page, |browser| {
            browser.expect(LEAD, headline);
            if headline == "regression" {
                browser.expect(
                    "texts('td').includes('throughput higher is better') && !!one('td', '-50.0%')",
                    true,
                );
            }
        });
    }
}
