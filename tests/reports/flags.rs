//! lockstat's flags, read as a script written for lockstat reads them.

use crate::support::*;
use lockscope_testkit::{column, lockscope};

/// The fields of each row of the table with this title.
fn rows(flags: &str, title: &str) -> Vec<Vec<String>> {
    let output = report(flags);
    let table = output.lines().skip_while(|line| !line.starts_with(title)).skip(4);
    table
        .take_while(|line| !line.starts_with("---"))
        .map(|line| line.split_whitespace().map(String::from).collect())
        .collect()
}

fn field(flags: &str, field: usize) -> Vec<String> {
    rows(flags, "Adaptive mutex block:").into_iter().map(|mut row| row.swap_remove(field)).collect()
}

fn titles(flags: &str) -> Vec<String> {
    report(flags)
        .lines()
        .filter(|line| line.ends_with("events/sec)"))
        .map(|line| line.split(':').next().unwrap().to_owned())
        .collect()
}

#[test]
fn rows_go_by_count_but_the_ranking_and_capital_p_by_time() {
    assert_eq!(field("-k", 6), ["cache_get", "cache_put", "post_entry", "balance<int,long>"]);
    assert_eq!(field("-kP", 6), ["post_entry", "balance<int,long>", "cache_get", "cache_put"]);
    assert_eq!(field("-k --sort total", 6), field("-kP", 6));
    assert_eq!(field("--sort max", 6)[..2], ["post_entry+0x2a", "post_entry+0x77"]);
    assert!(report("-C").lines().nth(3).unwrap().ends_with("ledger_lock (user mutex)"));
}

#[test]
fn hidden_rows_stay_in_the_denominator() {
    assert_eq!(field("-D 1", 1), field("-C", 1)[..1]);
    assert_eq!(field("-C", 2).last().unwrap(), "100%");
    assert_eq!(titles("-D 0"), titles("-C"));
    assert!(!report("-D 0").contains("Count"));
}

#[test]
fn events_are_chosen_by_class_or_number() {
    assert_eq!(titles("-H"), ["Adaptive mutex hold"]);
    assert_eq!(titles("-A"), [titles("-C"), titles("-H")].concat());
    assert_eq!(titles("-CH"), titles("-A"));
    assert_eq!(
        titles("-e 2 -e 7,32-35"),
        ["R/W reader blocked by writer", "Spin lock spin", "Adaptive mutex hold"]
    );
    assert_eq!(titles("-e 24"), ["Idle wait"]);
    assert_eq!(titles("-e 24 --not-idle jobs_ready"), [""; 0]);
}

#[test]
fn rows_are_grouped_and_merged() {
    assert_eq!(field("-w", 5), ["cache.shards[].mutex", "ledger_lock"]);
    assert_eq!(field("-w", 0)[1], (360 + 120 + 360).to_string());
    assert_eq!(field("-wk", 6), ["cache_get", "post_entry"]);
    assert_eq!(field("-wc", 5), ["cache.shards", "ledger_lock"]);
    assert!(report("-w").contains("Hottest Caller") && report("-W").contains("Hottest Lock"));
    let worker = rows("-gkW", "Adaptive mutex block:").into_iter().find(|row| row[6] == "worker").unwrap();
    assert_eq!(worker[1..3], ["100%", "----"]);
    assert_eq!(field("-wR", 0)[1], "70");
}

#[test]
fn the_last_level_of_detail_wins() {
    let fields = |flags| report(flags).lines().next().unwrap().split(' ').count();
    assert_eq!(
        ["-pb", "-pt", "-ph", "-ps1", "-p -s9", "-p -s9 -b", "-pbh"].map(fields),
        [5, 6, 70, 71, 72, 5, 70]
    );
}

#[test]
fn filters_hold_for_every_format() {
    let locks = |flags: &str| json(&report(&format!("--format json {flags}")))["locks"].take();
    assert_eq!(column(&locks("-l cache -l mmap*"), "name"), ["cache.shards[].mutex", "mmap_lock"]);
    assert_eq!(column(&locks("-l 0x40000,0x100"), "name"), ["ledger_lock"]);
    assert_eq!(field("-f post_entry,0x30", 6), ["post_entry+0x2a"]);
    assert_eq!(column(&locks("-d 1ms"), "name"), ["ledger_lock"]);
    assert_eq!(locks("-d 3000000 -f post_entry+0x2a")[0]["wait"]["count"], 360);
    assert_eq!(locks("-d 12ms")[0]["wait"]["sampled"], true);
    assert!(report("-l nothing").contains("filters leave out everything but -l nothing"));
}

#[test]
fn a_time_range_takes_whole_snapshots() {
    let part = json(&report("--format json --from 5s --to 8s"));
    assert_eq!(part["duration_ns"], 3_000_000_000u64);
    assert_eq!(part["locks"][0]["wait"]["count"], 3 * (60 + 10 + 30));
    refused(&mut report_of(&recording(), "--from 1m"), 2, "ends at 12.0 s");
    refused(&mut report_of(&recording(), "--from 3 --to 2"), 2, "--to must be later");
}

#[test]
fn flags_without_a_meaning_on_linux_say_so() {
    for flags in ["-E", "-I", "-i 97", "-T", "-x aggsize=1m", "-e 3"] {
        refused(&mut report_of(&recording(), flags), 2, "no meaning on Linux");
        refused(
            lockscope().arg("stat").args(flags.split(' ')).args(["--", "true"]),
            125,
            "no meaning on Linux",
        );
    }
    assert!(stdout(lockscope().args(["stat", "-h"])).contains("Usage: lockscope stat"));
}

#[test]
fn advice_and_arcstats_read_alike_as_windows_and_old_macs_save_them() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_str().unwrap();
    let advice = "[[advice]]\nlocks = 'ledger_lock'\nremedy = 'Ask the café.'\n";
    let arcstats =
        "0 1 0x01 2 96 1 5\nhits 4 1\nmisses 4 1\n0 1 0x01 2 96 1 1000000005\nhits 4 778\nmisses 4 1\n";
    let commands: [(&str, &str, &dyn Fn() -> String); 2] = [
        (advice, "café", &|| report(&format!("--advice {path}"))),
        (arcstats, "777", &|| stdout(lockscope_testkit::lockscope().args(["arc", "stats", path]))),
    ];
    for (text, wanted, run) in commands {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        for bytes in [
            windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            text.replace('\n', "\r").into_bytes(),
        ] {
            std::fs::write(path, bytes).unwrap();
            assert!(run().contains(wanted), "{}", run());
        }
    }
}
