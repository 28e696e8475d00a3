//! The three languages in one ranking, in each format, and in the commands that start a program themselves.

use crate::*;
use lockscope_testkit::{json_of, succeed, text, trace, unless_the_host_intrudes};

/// Each lock, its truth, and its quick and its slow user.
const LEDGERS: [(&str, &str, [&str; 2]); 3] = [
    ("sync.Mutex@main.Store", "ns", ["main.(*Store).Put", "main.(*Store).Compact"]),
    ("com.shop.Cart", "monitor", ["com.shop.Cart.add", "com.shop.Cart.checkOut"]),
    ("threading.Lock@shop.Store", "Lock", ["Store.put", "Store.compact"]),
];

fn ledgers() -> [Command; 3] {
    [go("shop", "ledger"), java("/usr/bin/java", &[], "ledger"), python(DEBIANS_PYTHON, "ledger")]
}

/// For `sh`, which plays the scene once.
fn once(command: &Command) -> Vec<&str> {
    let words =
        [command.get_program()].into_iter().chain(command.get_args()).map(|word| word.to_str().unwrap());
    ["-c", r#"echo | "$@""#, "sh"].into_iter().chain(words).collect()
}

#[test]
fn a_program_that_a_script_starts_is_found_as_it_starts() {
    for (command, (name, truth, users)) in ledgers().iter().zip(LEDGERS) {
        unless_the_host_intrudes(|| _ = check_ledger(&trace(&[], "sh", &once(command)), name, truth, users));
    }
}

#[test]
fn one_recording_has_all_three_in_every_format() {
    let directory = tempfile::tempdir().unwrap();
    let recording = directory.path().join("all.lockscope");
    let mut programs = ledgers().map(|mut command| Running::start(&mut command));
    attached(&["record"], std::process::id(), &recording, || {
        programs.iter_mut().for_each(Running::prompt);
        programs.iter_mut().for_each(|program| _ = program.line());
    });
    drop(programs);
    let report =
        |format| text(&succeed(lockscope().arg("report").arg(&recording).args(["--format", format])).stdout);
    for format in ["lockstat", "lockmeter", "json", "csv", "folded", "svg", "html"] {
        let written = report(format);
        for (name, _, [quick, _]) in LEDGERS {
            assert!(written.contains(name) && written.contains(quick), "{format} lacks {name} or {quick}");
        }
    }
    let headline =
        report("lockstat").lines().find(|line| line.contains("of waiting for locks")).unwrap().to_owned();
    assert!(headline.ends_with("waiting on average"), "{headline}");
    let difference =
        json_of(lockscope().arg("diff").args([&recording, &recording]).args(["--format", "json"]));
    LEDGERS.iter().for_each(|(name, ..)| _ = find(&difference["locks"], "name", name));
}
