use crate::{arc_error, arc_json};
use lockscope_arc::Change;
use lockscope_testkit::{lockscope, number, succeed, text};

#[test]
fn switching_every_change_over_swaps_before_and_after() {
    let all = Change::ALL.iter().map(|change| change.name()).collect::<Vec<_>>().join(",");
    let usual = arc_json(&["metadata", "rsync", "--cache-size", "2m"]);
    let swapped = arc_json(&["metadata", "rsync", "--cache-size", "2m", "--with", &all, "--without", &all]);
    assert_eq!((&usual["before"], &usual["after"]), (&swapped["after"], &swapped["before"]));
    let [before, after] = ["before", "after"].map(|side| number(&usual[side]["backing_reads"]));
    assert!(after < before && number(&usual["change"]) == after / before - 1.0);
    assert_eq!(usual["before"]["backing_reads"], usual["before"]["arcstats"]["misses"]);
}

#[test]
fn the_plots_show_ghost_headers_filling_the_old_limit() {
    let directory = tempfile::tempdir().unwrap();
    let svg = directory.path().join("sizes.svg");
    let emit = format!("svg={}", svg.display());
    let output = succeed(lockscope().args(["arc", "metadata", "--cache-size", "8m", "--emit", &emit]));
    let output = text(&output.stdout);
    let last_bar = |name: &str| {
        let line = output.lines().find(|line| line.trim_start().starts_with(name)).unwrap();
        line.chars().rfind(|bar| ('▁'..='█').contains(bar)).unwrap()
    };
    assert!(last_bar("hdr_size") >= last_bar("arc_meta_limit") && last_bar("mru_size") == '▁', "{output}");
    assert_eq!(std::fs::read_to_string(svg).unwrap().matches("<polyline").count(), 2 * 10);
}

#[test]
fn a_cache_that_cannot_work_is_refused() {
    for size in ["1k", "900t"] {
        assert!(arc_error(&["metadata", "--cache-size", size]).contains("from 1 MiB to"));
    }
}
