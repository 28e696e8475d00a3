//! A filtered report says what it left out, and a share means the same in every format.

use crate::fixture;
use crate::support::*;
use lockscope_model::units::{duration, share};
use lockscope_testkit::{lockscope, number, succeed, text};

/// The waiting for the locks that `wanted` picks by name, straight from the recorded snapshots.
fn wait_ns(wanted: impl Fn(&str) -> bool) -> u64 {
    let locks = fixture::snapshots().into_iter().flat_map(|snapshot| snapshot.locks);
    let contended = locks.filter(|lock| &*lock.identity.name != "jobs_ready");
    contended.filter(|lock| wanted(&lock.identity.name)).map(|lock| lock.wait_ns()).sum()
}

#[test]
fn a_filter_that_matches_nothing_says_so() {
    for flags in ["-l nosuch", "-f nosuch", "-d 60000000000", "-l ledger_lock -f cache_get"] {
        let all = duration(wait_ns(|_| true));
        let opening = format!("# The filter {flags} matched nothing: ~{all} of waiting is left out");
        assert!(report(flags).starts_with(&opening), "{}", report(flags));
        for format in ["lockmeter", "html", "svg", "json", "csv", "folded", "lockstat --interval 5s"] {
            let output = succeed(&mut report_of(&recording(), &format!("{flags} --format {format}")));
            let said = text(&[output.stdout, output.stderr].concat());
            assert!(said.contains("matched nothing") && !said.contains("No waiting for"), "{format}: {said}");
        }
    }
    let diff = stdout(lockscope().arg("diff").args([recording(), recording()]).args(["-l", "nosuch"]));
    assert!(diff.contains("matched nothing on either side") && !diff.contains("Waiting went"), "{diff}");
    assert!(
        report("-l jobs_ready").starts_with("# The filter -l jobs_ready matched only holds or idle waits")
    );
}

#[test]
fn a_filter_says_how_much_waiting_it_left_out() {
    let all_ns = wait_ns(|_| true);
    // Every wait for the shards, and no other, is under 10 µs. The spinning for stats_lock has no lengths.
    let short_ns = wait_ns(|name| ["cache.shards[].mutex", "stats_lock"].contains(&name));
    for (flags, left_out_ns) in
        [("-d 10000", short_ns), ("-l mmap_lock", wait_ns(|name| name != "mmap_lock"))]
    {
        let filter = json(&report(&format!("--format json {flags}")))["filter"].take();
        assert_eq!([&filter["left_out_ns"], &filter["whole_ns"]], [left_out_ns, all_ns]);
        let (time, part) = (duration(left_out_ns), share(left_out_ns as f64 / all_ns as f64));
        let sentence = format!("With the filter {flags}, ~{time} of waiting is left out, {part} of all.");
        assert!(report(flags).starts_with(&format!("# {sentence}")), "{}", report(flags));
        assert!(report(&format!("{flags} --format html")).contains(&sentence));
    }
    assert!(report("-l *").starts_with("# With the filter -l *, no waiting is left out."));
    assert!(json(&report("--format json"))["filter"].is_null());
}

#[test]
fn what_a_cut_through_a_histogram_keeps_and_leaves_out_adds_up() {
    let document = json(&report("--format json -d 12ms"));
    let kept_ns = number(&document["locks"][0]["wait"]["total_ns"]);
    assert!(kept_ns < wait_ns(|name| name == "ledger_lock") as f64);
    assert_eq!(kept_ns + number(&document["filter"]["left_out_ns"]), wait_ns(|_| true) as f64);
}

#[test]
fn a_share_is_the_same_on_the_page_as_in_text() {
    let (ranking, page) = (report("-C"), report("--format html"));
    let percentages = regex::Regex::new(r"[\d.]+%").unwrap();
    let tags = regex::Regex::new("<[^>]*>").unwrap();
    for (row, table, function) in [
        ("  post_entry", "Callers", "post_entry"),
        ("  balance<int, long>", "Callers", "balance"),
        ("held by checkpoint", "Holders", "checkpoint"),
    ] {
        let line = ranking.lines().find(|line| line.contains(&format!("{row} (ledger.c:"))).unwrap();
        let table = page.split_once(&format!(">{table}<")).unwrap().1;
        let cells = table.split_once(&format!("<summary><code>{function}")).unwrap().1;
        let cells = cells.split_once("</td>").unwrap().1;
        let cells = tags.replace_all(cells, " ");
        let first = |text| percentages.find(text).unwrap().as_str();
        assert_eq!(first(&cells), first(line), "{row}");
    }
}
