//! What locks and their callers are called in programs as they are shipped.

use crate::{assert_says, of_kind, play, raised, situation};
use lockscope_testkit::unless_the_host_intrudes;
use lockscope_testkit::{column, find, json_of, known_program, lockscope, lockscope_path, succeed, text};
use std::process::Command;

#[test]
fn a_librarys_nameless_lock_is_in_the_function_that_takes_it() {
    unless_the_host_intrudes(|| {
        let report = situation("libraries time-zone");
        raised(&report, "time-zone", &["libc.so.6+0x", " in localtime_r", "stamp_line (libraries.c:"]);
        let report = situation("libraries openssl");
        raised(&report, "openssl", &["from load_key (libraries.c:", "through PEM_read_bio_PrivateKey_ex"]);
        let locks = report["locks"].as_array().unwrap().iter();
        for lock in locks.filter(|lock| lock["file"].to_string().contains("libcrypto")).take(5) {
            assert_says(&lock["label"], " in ");
        }
    });
}

#[test]
fn a_librarys_own_wrappers_are_neither_callers_nor_holders() {
    let report = situation("libraries sqlite");
    let lock = report["locks"].as_array().unwrap().iter().find(|lock| lock["space"] == "user").unwrap();
    assert_eq!(
        [&lock["callers"], &lock["holders"]].map(|rows| column(rows, "function")[0]),
        ["run_query"; 2]
    );
}

#[test]
fn musls_allocator_is_known_also_in_a_static_program_and_gets_no_sweep_of_arenas() {
    for program in ["allocate-musl", "allocate-musl-static"] {
        unless_the_host_intrudes(|| {
            let report = situation(&format!("{program} messages"));
            assert_eq!(
                find(&report["locks"], "name", "musl malloc")["callers"][0]["function"],
                "build_message"
            );
            raised(&report, "allocator", &[])
                .inspect(|finding| assert_says(&finding["remedy"], "another allocator"));
            assert!(!report["findings"].to_string().contains("MALLOC_ARENA_MAX"));
        });
    }
}

#[test]
fn a_kernel_lock_has_the_user_function_that_led_to_it() {
    unless_the_host_intrudes(|| {
        let report = situation("own map-buffer");
        assert_eq!(find(&report["locks"], "name", "mmap_lock")["user_callers"][0]["function"], "map_buffer");
        raised(&report, "address-space", &["comes from map_buffer (own.c:"]);
    });
}

#[test]
fn a_template_is_short_in_text_and_whole_in_json() {
    let shown =
        text(&succeed(lockscope().args(["stat", "--"]).arg(known_program("findings", "generic"))).stdout);
    assert!(shown.contains("Table<…>::latch") && shown.contains("Table<…>::load (generic.cpp:"), "{shown}");
    assert!(shown.lines().all(|line| line.chars().count() <= 140), "{shown}");
    let folder = tempfile::tempdir().unwrap();
    let run = |line: &str| text(&succeed(lockscope().current_dir(&folder).args(line.split(' '))).stdout);
    run(&format!("record -o a.lsr -- {}", known_program("findings", "generic").display()));
    for line in ["report --format lockmeter a.lsr", "report --interval 1s a.lsr", "diff a.lsr a.lsr"] {
        let shown = run(line);
        assert!(shown.contains("Table<…>::latch") && !shown.contains("multimap"), "{shown}");
    }
    let report = play(&[], "generic");
    assert_says(&find(&report["locks"], "label", "Table<…>::latch")["name"], "Table<std::multimap<");
}

/// The distribution's server is out of reach, so a folder stands in for it.
#[test]
fn the_printed_command_names_the_recording_of_a_stripped_package() {
    let folder = tempfile::tempdir().unwrap();
    let run = |line: &str| {
        let mut shell = Command::new("sh");
        shell.current_dir(&folder).env("LOCKSCOPE_DEBUG_PATH", "none").env_remove("DEBUGINFOD_URLS");
        shell.env("DEBUGINFOD_CACHE_PATH", folder.path().join("cache"));
        shell.args(["-c", &line.replacen("lockscope", lockscope_path().to_str().unwrap(), 1)]);
        shell
    };
    let program = known_program("diagnosis", "libraries");
    succeed(&mut run(&format!("lockscope record -o 'a day.lsr' -- {} time-zone", program.display())));
    let report = json_of(&mut run("lockscope report --format json 'a day.lsr'"));
    let [notice] = of_kind(&report, "no-symbols").collect::<Vec<_>>()[..] else {
        panic!("{:#}", report["findings"])
    };
    assert_says(&notice["text"], "libc.so.6 is stripped");

    let stack = &report["locks"].as_array().unwrap().iter().find(|it| it["space"] == "user").unwrap()["callers"]
        [0]["stacks"][0];
    let id = stack["stack"][0]["address"]["module"]["build_id"].as_str().unwrap();
    let served = folder.path().join("buildid").join(id);
    std::fs::create_dir_all(&served).unwrap();
    std::fs::copy(
        format!("/usr/lib/debug/.build-id/{}/{}.debug", &id[..2], &id[2..]),
        served.join("debuginfo"),
    )
    .unwrap();
    let server = regex::Regex::new(r"https://debuginfod\.\S+").unwrap();
    let command =
        server.replace(notice["command"].as_str().unwrap(), format!("file://{}", folder.path().display()));
    assert!(command.contains("file://"), "{command}");
    let named = json_of(&mut run(&format!("{command} --format json")));
    find(&named["locks"], "name", "tzset_lock");
    assert_eq!(of_kind(&named, "no-symbols").count(), 0);
}

#[test]
fn a_pid_namespace_without_its_own_proc_is_refused_with_the_reason() {
    let mut unshare = Command::new("unshare");
    let output = unshare
        .args(["--pid", "--fork"])
        .arg(lockscope_path())
        .args(["stat", "--", "true"])
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(125));
    assert!(text(&output.stderr).contains("--mount-proc"), "{}", text(&output.stderr));
}
