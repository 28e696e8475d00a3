//! `stat` and `record` on a real program.

use crate::formats::assert_inert;
use crate::support::*;
use lockscope_store::Reader;
use lockscope_testkit::{
    KillOnDrop, assert_within, column, find, lockscope, lockscope_path, number, succeed, text,
};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

fn record(file: &Path) -> Command {
    let mut command = lockscope();
    command.args(["record", "--interval", "100ms", "-o"]).arg(file);
    command
}

#[test]
fn stat_keeps_a_machine_format_clean_and_passes_on_the_status() {
    let stat = |flags: &[&str]| {
        let output = lockscope()
            .arg("stat")
            .args(flags)
            .args(["--", "sh", "-c", "echo chatter; exit 7"])
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(7), "{}", text(&output.stderr));
        (text(&output.stdout), text(&output.stderr))
    };
    assert!(stat(&["-C"]).0.starts_with("chatter\n# "));
    let (stdout, stderr) = stat(&["--format", "json"]);
    assert!(json(&stdout)["locks"].is_array() && stderr.contains("chatter"));
    assert!(!stat(&["-p"]).0.contains("chatter"));
}

#[test]
fn stat_prints_a_line_for_each_interval() {
    let lines = stdout(lockscope().args(["stat", "--interval", "100ms", "--"]).arg(contend()).arg("1000"));
    assert!(lines.lines().next().unwrap().contains("waits/s"));
    assert!(lines.lines().filter(|line| line.ends_with("ledger_lock")).count() >= 2, "{lines}");
}

#[test]
fn a_stripped_program_is_named_afterwards_without_its_binary() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name| directory.path().join(name);
    fs::create_dir(path("debug")).unwrap();
    succeed(Command::new("objcopy").arg("--only-keep-debug").arg(contend()).arg(path("debug/contend.debug")));
    succeed(Command::new("strip").arg("-o").arg(path("stripped")).arg(contend()));
    let truth = json(&stdout(record(&path("run.lsr")).arg("--").arg(path("stripped")).arg("600")));
    fs::remove_file(path("stripped")).unwrap();
    assert_eq!(path("run.lsr").metadata().unwrap().mode() & 0o077, 0);

    let bare = json(&stdout(&mut report_of(&path("run.lsr"), "--format json")));
    assert!(column(&bare["locks"], "name")[0].starts_with("stripped+0x"), "{}", bare["locks"][0]["name"]);
    let named = json(&stdout(report_of(&path("run.lsr"), "--format json --debug-dir").arg(path("debug"))));
    let lock = find(&named["locks"], "name", "ledger_lock");
    assert_eq!([&lock["callers"][0]["function"], &lock["holders"][0]["function"]], ["post_entry"; 2]);
    assert_eq!(lock["wait"], bare["locks"][0]["wait"]);
    assert_within("wait", number(&lock["wait"]["total_ns"]), number(&truth["wait_ns"]), 0.1);
}

#[test]
fn a_killed_recorder_leaves_a_recording_that_opens() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("run.lsr");
    let target = KillOnDrop(Command::new(contend()).arg("100000").spawn().unwrap());
    let recorder = KillOnDrop(record(&file).arg("--pid").arg(target.0.id().to_string()).spawn().unwrap());
    let seen =
        eventually("five snapshots", || Some(Reader::open(&file).ok()?.count()).filter(|&count| count >= 5));
    drop(recorder);
    assert!(Reader::open(&file).unwrap().count() >= seen);
    let output = succeed(&mut report_of(&file, ""));
    assert!(text(&output.stdout).contains("ledger_lock") && text(&output.stderr).contains("cut short"));
}

#[test]
fn a_full_disk_stops_the_recording_but_not_the_command() {
    let directory = tempfile::tempdir().unwrap();
    let mut shell = Command::new("unshare");
    let script = r#"mount -t tmpfs -o size=8k none "$1" && cd "$1" || exit
        "$2" record --interval 10ms -o run.lsr -- "$3" 2500; echo "status $?"; "$2" report run.lsr"#;
    shell
        .args(["--mount", "sh", "-c", script, "sh"])
        .arg(directory.path())
        .arg(lockscope_path())
        .arg(contend());
    let output = succeed(&mut shell);
    let (stdout, stderr) = (text(&output.stdout), text(&output.stderr));
    assert!(
        ["wait_ns", "status 125", "ledger_lock"].iter().all(|part| stdout.contains(part)),
        "{stdout}{stderr}"
    );
    assert!(stderr.contains("No space left") && stderr.contains("cut short"), "{stderr}");
}

#[test]
fn a_command_that_cannot_start_leaves_the_old_recording() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("run.lsr");
    fs::write(&file, "precious").unwrap();
    refused(record(&file).args(["--", "/no/such/program"]), 125, "/no/such/program");
    assert_eq!(fs::read_to_string(file).unwrap(), "precious");
}

#[test]
fn real_names_that_are_not_utf8_stay_text() {
    let directory = tempfile::tempdir().unwrap();
    let (program, file) = (directory.path().join("odd"), directory.path().join("run.lsr"));
    let mut objcopy = Command::new("objcopy");
    for rename in [&b"ledger_lock=\xff<img>\x1b[2J\"';\n"[..], b"post_entry==1+1\"<img>\xfe"] {
        objcopy.arg("--redefine-sym").arg(OsStr::from_bytes(rename));
    }
    succeed(objcopy.arg("--strip-debug").arg(contend()).arg(&program));
    succeed(record(&file).arg("--").arg(&program).arg("200").arg(OsStr::from_bytes(b"\xff<img>\x1b';\n")));
    for format in ["lockstat", "lockmeter", "json", "csv", "folded", "svg", "html"] {
        let output = stdout(&mut report_of(&file, &format!("--format {format}")));
        assert_inert(format, &output);
        assert!(output.contains('\u{fffd}'), "{format}");
    }
    let document = json(&stdout(&mut report_of(&file, "--format json")));
    assert_eq!(document["locks"][0]["threads"][0]["thread"], "\u{fffd}<img>\x1b';\n");
}

#[test]
fn the_command_may_make_the_output_directory_anew() {
    let directory = tempfile::tempdir().unwrap();
    fs::create_dir(directory.path().join("build")).unwrap();
    let arguments = ["stat", "-o", "build/locks.json", "--", "sh", "-c", "rmdir build && mkdir build"];
    succeed(lockscope().current_dir(&directory).args(arguments));
    assert!(
        json(&fs::read_to_string(directory.path().join("build/locks.json")).unwrap())["locks"].is_array()
    );
}
