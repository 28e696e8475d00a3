//! Every format of the committed recording. Findings have tests of their own, and are cut out here.

use crate::fixture;
use crate::support::*;
use lockscope_store::Reader;
use lockscope_testkit::{lockscope, number, succeed};
use std::path::Path;

/// Takes out each part from `start` up to and including `end`.
fn without(text: &str, start: &str, end: &str) -> String {
    let mut parts = text.split(start);
    let first = parts.next().unwrap();
    [first].into_iter().chain(parts.map(|part| part.split_once(end).unwrap().1)).collect()
}

fn without_findings(text: &str) -> String {
    without(text, "# Finding", "\n#\n")
}

/// With a line for each part, so that a difference is easy to find.
fn bare_page(page: &str) -> String {
    let page = without(&without(page, "<style>", "</style>"), "<script>", "</script>");
    let starts = ["<section", "<div", "<svg", "<tr>", "<g>", "<ul"];
    let page = without(&page, "<section><h2>Findings", "</section>");
    starts.iter().fold(page, |page, start| page.replace(start, &format!("\n{start}")))
}

fn diff(directory: &Path, format: &str) -> String {
    std::fs::copy(recording(), directory.join("before.lsr")).unwrap();
    save(&directory.join("after.lsr"), &fixture::after_a_fix());
    stdout(lockscope().current_dir(directory).args(["diff", "before.lsr", "after.lsr", "--format", format]))
}

#[test]
fn a_recording_of_format_version_1_reads_as_it_was_written() {
    let mut reader = Reader::open(recording()).unwrap();
    assert_eq!(*reader.info(), fixture::info());
    let mut written = fixture::snapshots();
    // That version kept no sum of all sleep, no free CPU time, and no least duration.
    written.iter_mut().for_each(|snapshot| (snapshot.asleep, snapshot.cpu_supply) = (None, None));
    for lock in written.iter_mut().flat_map(|snapshot| &mut snapshot.locks) {
        let sites = lock.sites.iter_mut().flat_map(|site| [&mut site.wait].into_iter().chain(&mut site.hold));
        sites
            .chain(lock.instances.iter_mut().map(|member| &mut member.wait))
            .for_each(|times| times.min_ns = 0);
    }
    assert_eq!(reader.by_ref().collect::<Vec<_>>(), written);
    assert_eq!(reader.notices(), [""; 0]);
}

#[test]
fn text_formats_match_their_snapshots() {
    assert_golden("lockstat.txt", &without_findings(&report("-A")));
    assert_golden("lockstat-stacks.txt", &without_findings(&report("-s 2 -D 1 -P")));
    assert_golden("lockstat-parsable.txt", &report("-Ap -s 2"));
    assert_golden("lockmeter.txt", &without_findings(&report("--format lockmeter")));
    assert_golden("intervals.txt", &report("--interval 2s"));
    assert_golden("report.csv", &report("--format csv"));
    assert_golden("waiters.folded", &report("--format folded"));
    assert_golden("holders.folded", &report("--format folded --by holder"));
}

#[test]
fn documents_match_their_snapshots() {
    // The answer's command names the recording, whose folder differs between checkouts.
    let report =
        |flags| stdout(report_of("v1.lsr".as_ref(), flags).current_dir(recording().parent().unwrap()));
    let mut document = json(&report("--format json"));
    document["findings"].take();
    let locks = document["locks"].take();
    let lines = [&document].into_iter().chain(locks.as_array().unwrap()).map(|part| format!("{part}\n"));
    assert_golden("report.jsonl", &lines.collect::<String>());
    assert_golden("waiters.svg", &bare_page(&report("--format svg")));
    assert_golden("report.html", &bare_page(&report("--format html")));
    assert_committed("docs/report.schema.json", &stdout(lockscope().args(["report", "--json-schema"])));
}

#[test]
fn diffs_match_their_snapshots() {
    let directory = tempfile::tempdir().unwrap();
    let text = diff(directory.path(), "text");
    assert!(
        text.contains("It moved from ledger_lock") && text.contains("no statistical significance"),
        "{text}"
    );
    assert_golden("diff.txt", &text);
    assert_golden("diff.csv", &diff(directory.path(), "csv"));
    assert_golden("diff.json", &format!("{}\n", json(&diff(directory.path(), "json"))));
    assert_golden("diff.html", &bare_page(&diff(directory.path(), "html")));
}

/// The sum of one field of each line, counted from the line's end where negative.
fn sum_of_field(text: &str, separator: char, field: isize) -> u64 {
    let value = |line: &str| {
        let fields: Vec<&str> = line.split(separator).collect();
        fields[field.rem_euclid(fields.len() as isize) as usize].parse::<u64>().unwrap()
    };
    text.lines().map(value).sum()
}

fn true_wait_ns() -> u64 {
    let locks = fixture::snapshots().into_iter().flat_map(|snapshot| snapshot.locks);
    locks.filter(|lock| &*lock.identity.name != "jobs_ready").map(|lock| lock.wait_ns()).sum()
}

#[test]
fn all_formats_agree_on_the_total() {
    let truth = true_wait_ns();
    let json_total = |document: &str| {
        json(document)["locks"]
            .as_array()
            .unwrap()
            .iter()
            .map(|lock| number(&lock["wait"]["total_ns"]) as u64)
            .sum::<u64>()
    };
    assert_eq!(json_total(&report("--format json")), truth);
    assert_eq!(report("--format json --interval 5s").lines().map(json_total).sum::<u64>(), truth);
    for flags in ["-p", "-pw", "-pW", "-pck", "-p -s 9"] {
        assert_eq!(sum_of_field(&report(flags), ' ', 5), truth, "{flags}");
    }
    assert_eq!(sum_of_field(report("--format csv").split_once('\n').unwrap().1, ',', -16), truth);
    assert_eq!(sum_of_field(&report("--format folded"), ' ', -1), truth);
    assert_eq!(sum_of_field(&report("--format folded --by holder"), ' ', -1), truth);

    let rounded = lockscope_model::units::duration(truth);
    assert!(report("-C").starts_with(&format!("# ~{rounded} of waiting")));
    assert!(report("--format svg").contains(&format!("all locks (~{rounded}, 100%)")));
    assert!(report("--format html").contains(&format!("<span>Waiting</span><b>~{rounded}</b>")));

    let lockmeter = report("--format lockmeter");
    let percents = lockmeter.lines().filter(|line| line.ends_with("*TOTAL*")).map(|line| {
        line.rsplit_once('(').unwrap().1.split_once('%').unwrap().0.trim().parse::<f64>().unwrap()
    });
    let true_percent = 100.0 * truth as f64 / (8 * fixture::SECONDS * fixture::SECOND) as f64;
    assert!((percents.sum::<f64>() - true_percent).abs() < 0.07, "{lockmeter}");
}

#[test]
fn go_reads_the_pprof_file() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("locks.pb.gz");
    for (by, top) in [("holder", "checkpoint"), ("waiter", "post_entry")] {
        succeed(report_of(&recording(), &format!("--by {by} -o")).arg(&file));
        let listing = pprof(&file, &["-top", "-unit=ns"]);
        assert!(listing.contains(&format!("of {}ns total", true_wait_ns())), "{listing}");
        assert!(
            listing.lines().skip_while(|line| !line.contains("flat%")).nth(1).unwrap().ends_with(top),
            "{listing}"
        );
    }
    // Versions of Go lay out the rest differently.
    let raw = pprof(&file, &["-raw"]);
    let samples = raw.split_once("Samples:\n").unwrap().1.split_once("Locations").unwrap().0;
    let lines = samples.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n");
    assert_golden("pprof.txt", &lines.collect::<String>());
}

pub const HOSTILE: &str = "=1+1 <img src=x onerror=alert(1)>]]></script>\"';\n\x1b[2J\u{9b}\u{202e}\\";

#[track_caller]
pub fn assert_inert(what: &str, output: &str) {
    let acts = |character: char| character.is_control() && character != '\n' || character == '\u{202e}';
    assert!(!output.contains(acts), "{what} has a control character");
    assert!(!output.contains("';\n"), "{what} has a line that a name broke");
    if what.contains("html") || what.contains("svg") {
        assert!(output.contains("&lt;img") && !output.contains("<img"), "{what} has markup from a name");
    } else {
        assert!(output.contains("<img"), "{what} lacks the name");
    }
    if what.contains("csv") {
        assert!(output.matches("=1+1").count() == output.matches("\"'=1+1").count(), "{what} has a formula");
    }
}

#[test]
fn hostile_names_stay_text_in_every_format() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join(HOSTILE.replace('/', ""));
    save(&file, &fixture::named_all(HOSTILE));
    let formats = ["text", "lockmeter", "json", "csv", "folded", "svg", "html"]
        .map(|format| format!("--format {format}"));
    for flags in formats.iter().map(String::as_str).chain(["-A -s 5", "-p -s 5", "--interval 1s"]) {
        let output = succeed(&mut report_of(&file, flags));
        assert_inert(flags, &String::from_utf8(output.stdout).unwrap());
        assert!(!output.stderr.contains(&0x1b), "{flags}");
    }
    for format in ["text", "json", "csv", "html"] {
        assert_inert(
            format,
            &stdout(lockscope().args(["diff", "--format", format]).arg(recording()).arg(&file)),
        );
    }
    assert_eq!(json(&stdout(&mut report_of(&file, "--format json")))["locks"][0]["name"], HOSTILE);
    assert_eq!(stdout(&mut report_of(&file, "-p")).split_whitespace().count(), 6);
    assert_eq!(stdout(&mut report_of(&file, "--format folded")).matches(';').count(), 2);

    let profile = directory.path().join("hostile.pb.gz");
    succeed(report_of(&file, "-o").arg(&profile));
    assert_inert("pprof", &pprof(&profile, &["-raw"]));
}

#[test]
fn a_long_recording_adds_up_the_same_from_its_stored_sums() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("long.lsr");
    let mut snapshot = fixture::snapshots().remove(0);
    snapshot.locks.truncate(1);
    let at = |second| lockscope_model::Snapshot { start_ns: second * fixture::SECOND, ..snapshot.clone() };
    save(&file, &(0..1260).map(at).collect::<Vec<_>>());
    let [from_sums, from_each] = ["", "--interval 1h"]
        .map(|flags| json(&stdout(&mut report_of(&file, &format!("--format json {flags}")))));
    assert_eq!(from_sums, from_each);
    assert_eq!(from_sums["locks"][0]["wait"]["total_ns"], 1260 * snapshot.locks[0].wait_ns());
    assert_eq!(stdout(&mut report_of(&file, "--format html")).matches(" threads</title>").count(), 21);
}
