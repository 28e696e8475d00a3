//! Calls that block until the lock is free.

use crate::{Folder, blamed_ns, finding, run, timed_lock, total_wait};
use lockscope_testkit::{
    Traced, assert_leads, assert_time_within, assert_times, column, find, known_program, lockscope, number,
    trace, unless_the_host_intrudes,
};
use std::fs;

#[test]
fn each_kind_of_lock_has_its_path_time_modes_callers_and_holders() {
    for (way, processes) in [("flock", 4), ("fcntl", 4), ("ofd", 1)] {
        unless_the_host_intrudes(|| {
            let folder = Folder::new();
            let traced = run("take_turns", &[way, &folder.file("records")]);
            let lock = timed_lock(&traced, &folder.file("records"));
            assert_time_within(
                "waits",
                number(&lock["wait"]["count"]),
                number(&traced.truth()["waits"]),
                0.05,
            );
            for (mode, function) in [("read", "read_record"), ("write", "write_record")] {
                let caller = find(&lock["callers"], "function", function);
                assert_eq!(lock["modes"][mode]["total_ns"], caller["wait"]["total_ns"]);
            }
            assert_leads(&lock["holders"], "function", "write_record");
            assert_eq!(column(&lock["holding_processes"], "name"), vec!["take_turns"; processes]);
            assert_time_within("blame", blamed_ns(lock), total_wait(lock), 0.05);
            let text = finding(&traced.report, "sleeps-while-holding");
            assert!(text.contains("sleeps in clock_nanosleep, called from write_record"), "{text}");
            let time = &traced.report["time"];
            assert_times(number(&time["unexplained_ns"]) < 0.05 * number(&time["thread_ns"]), time);
        });
    }
}

#[test]
fn a_wrapper_that_the_user_names_takes_the_waits_over() {
    let (folder, program) = (Folder::new(), known_program("files", "take_turns"));
    let traced =
        trace(&["--wrapper", "locks_lock_inode_wait"], program, &["flock", &folder.file("records"), "3"]);
    let kinds = column(&traced.report["locks"], "kind");
    assert!(kinds.contains(&"waitqueue") && !kinds.contains(&"file"), "{kinds:?}");
}

#[test]
fn without_the_tracepoints_the_time_stays_right_and_the_gap_is_stated() {
    unless_the_host_intrudes(|| {
        let (folder, mut stat) = (Folder::new(), lockscope());
        stat.env("LOCKSCOPE_WITHOUT", "file-lock-tracepoints").args(["stat", "--format", "json", "--"]);
        let traced = Traced::of(stat.arg(known_program("files", "take_turns")).args([
            "fcntl",
            &folder.file("f"),
            "8",
        ]));
        timed_lock(&traced, &folder.file("f"));
        assert!(
            traced.report["blind_spot_codes"]
                .as_array()
                .unwrap()
                .contains(&"no-file-lock-tracepoints".into())
        );
    });
}

#[test]
fn odd_long_and_deleted_paths_keep_their_names() {
    let folder = Folder::new();
    let (odd, deleted) = (folder.file("a\x1b[2J\n<b> ロ"), folder.file("deleted"));
    let deep = folder.file(&format!("{}/", "d".repeat(200)).repeat(8));
    fs::create_dir_all(&deep).unwrap();
    let script = r#"for file in "$1" "$2/lock"; do "$0" flock "$file" 2; done
        exec 3> "$3"; rm "$3"; "$0" flock /proc/self/fd/3 2"#;
    let program = known_program("files", "take_turns");
    let traced = trace(&[], "sh", &["-c", script, program.to_str().unwrap(), &odd, &deep, &deleted]);
    let names = column(&traced.report["locks"], "name");
    assert!(names.contains(&&*odd) && names.contains(&&*deleted), "{names:?}");
    assert!(names.iter().any(|name| name.starts_with("…/ddd") && name.ends_with("ddd/lock")), "{names:?}");
}

#[test]
fn a_process_with_a_root_of_its_own_names_the_file_as_it_sees_it() {
    let (root, program) = (Folder::new(), known_program("files", "take_turns-static"));
    fs::copy(program, root.file("program")).unwrap();
    let traced = trace(
        &[],
        "unshare",
        &["--pid", "--fork", "--root", &root.file(""), "/program", "poll", "/jobs", "3"],
    );
    let lock = traced.lock("/jobs");
    let waiters: Vec<_> =
        lock["processes"].as_array().unwrap().iter().map(|process| &process["pid"]).collect();
    let holders = lock["holding_processes"].as_array().unwrap();
    assert!(holders.iter().any(|holder| waiters.contains(&&holder["pid"])), "{holders:?} and {waiters:?}");
    assert_eq!(lock["id_stable"], true);
}
