//! The pages, in headless Chromium.

use crate::fixture;
use crate::formats::{HOSTILE, assert_inert};
use crate::support::*;
use lockscope_testkit::lockscope;
use serde_json::{Value, json};
use std::process::Command;

/// Loads a page, and gives what the body of a JavaScript function returns there.
fn evaluate(page: &str, function_body: &str) -> Value {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("page.html");
    let probe = format!(
        "<script>const all = (selector) => Array.from(document.querySelectorAll(selector));
         let result;
         try {{ result = (() => {{ {function_body} }})(); }} catch (error) {{ result = String(error); }}
         document.body.textContent = 'RESULT' + JSON.stringify(result) + 'RESULT';</script></body>"
    );
    std::fs::write(&file, page.replace("</body>", &probe)).unwrap();
    let mut chromium = Command::new("chromium");
    chromium.args(["--headless", "--no-sandbox", "--disable-gpu", "--window-size=1280,900", "--dump-dom"]);
    chromium.args(["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]);
    let dom = stdout(chromium.arg(format!("--user-data-dir={}", directory.path().display())).arg(file));
    json(dom.split("RESULT").nth(1).unwrap())
}

#[test]
fn tables_sort_flames_zoom_and_links_unfold() {
    let seen = evaluate(
        &report("--format html"),
        "const table = all('table')[0];
         const sorted = (heading) => {
           Array.from(table.querySelectorAll('th')).find((cell) => cell.textContent == heading).click();
           return Array.from(table.tBodies[0].rows, (row) => row.cells[0].textContent[0]).join('');
         };
         const frames = Array.from(all('.flame')[0].children);
         const frame = (name) => frames.find((node) => node.lastChild.textContent == name);
         const width = (name) => frame(name).style.display ? 0 : Math.round(parseFloat(frame(name).getAttribute('width')));
         frame('mmap_lock').dispatchEvent(new Event('click'));
         const zoomed = [width('mmap_lock'), width('ledger_lock')];
         frame('all locks').dispatchEvent(new Event('click'));
         all('a[href=\"#lock-2\"]')[0].click();
         return {
           orders: ['Waits', 'Waits', 'Mean', 'Lock'].map(sorted),
           zoomed,
           restored: width('ledger_lock') > 50,
           open: all('.lock').map((lock) => lock.open),
           fits: document.documentElement.scrollWidth <= innerWidth,
           fetched: performance.getEntriesByType('resource').length,
         };",
    );
    let expected = json!({
        "orders": ["cmls", "lmcs", "lmcs", "clms"],
        "zoomed": [100, 0],
        "restored": true,
        "open": [true, false, true, false],
        "fits": true,
        "fetched": 0,
    });
    assert_eq!(seen, expected);
}

#[test]
fn a_hostile_name_makes_no_element() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("hostile.lsr");
    save(&file, &fixture::named_all(HOSTILE));
    let svg = json!(stdout(&mut report_of(&file, "--format svg"))).to_string().replace('<', "\\u003c");
    let seen = evaluate(
        &stdout(&mut report_of(&file, "--format html")),
        &format!(
            "const svg = new DOMParser().parseFromString({svg}, 'image/svg+xml');
             const shown = (node) => node.textContent.includes('img src=x onerror');
             return [all('img, [onerror]').length, shown(all('td code')[0]),
                     svg.querySelectorAll('parsererror, img').length, shown(svg.querySelector('.root text'))];"
        ),
    );
    assert_eq!(seen, json!([0, true, 0, true]));
}

#[test]
fn a_sweep_draws_its_curve_with_intervals() {
    let mut tune = lockscope();
    tune.args(["tune", "--format", "html", "--runs", "3", "--param", "n=1,2,4", "--metric", r"rate (\d+)"]);
    let page = stdout(tune.args(["--arguments", "show", "--", "sh", "-c", "echo rate {n}00", HOSTILE]));
    assert_inert("html of a sweep", &page);
    let seen = evaluate(
        &page,
        "const chart = all('.chart')[0];
         const heights = Array.from(chart.querySelectorAll('g circle'), (point) => point.cy.baseVal.value);
         return [chart.querySelectorAll('.whisker').length, Math.round((heights[1] - heights[2]) / (heights[0] - heights[1])),
                 all('.callout .badge')[0].textContent];",
    );
    assert_eq!(seen, json!([3, 2, "n=4"]));
}

#[test]
fn a_gate_leads_with_its_verdict() {
    let mut check = lockscope();
    check.args(["check", "--format", "html", "--metric", r"rate (\d+)", "--baseline", "echo rate 200"]);
    let output =
        check.args(["--arguments", "show", "--candidate", "echo rate 100 '<img>'"]).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    let page = String::from_utf8(output.stdout).unwrap();
    assert_inert("html of a gate", &page);
    assert!(page.contains("higher is better"));
    let seen = evaluate(
        &page,
        "return [all('.callout .badge')[0].textContent, all('tbody')[1].rows[0].cells[3].firstChild.textContent];",
    );
    assert_eq!(seen, json!(["regression", "-50.0%"]));
}
