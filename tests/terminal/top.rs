use crate::tmux::Terminal;
use lockscope_testkit::{lockscope, succeed, text};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::fs;

const CACHE: &str = "lockscope arc run --runtime 2m";

#[test]
fn a_setting_is_stepped_compared_and_restored_and_the_screen_saved() {
    let terminal = Terminal::open(120, 40);
    fs::write(terminal.path("count"), "1\n").unwrap();
    let flags = "--interval 200ms --warm-up 50ms --param n=1,32 --write n=count";
    terminal.run(&format!("lockscope top {flags} -- {CACHE} --sublists 1 --sublists-from count"));
    terminal.wait_for("add_reference");

    terminal.press("b Right");
    terminal.wait_for_file("count", "32\n");
    terminal.wait_until("the change", |screen| screen.contains("live: n=32") && screen.contains("Change"));
    terminal.press("4");
    terminal.wait_for("sublists: 32");
    terminal.press("1 / m f u Enter Enter");
    terminal.wait_for("How long");
    terminal.press("Escape");
    terminal.wait_for("Waits by lock");
    terminal.press("c");
    terminal.wait_for("round 3");
    terminal.press("Right w");
    terminal.wait_for("Saved the screen");
    terminal.wait_for_file("count", "32\n");
    terminal.press("q");
    terminal.assert_restored(0);
    assert_eq!(fs::read_to_string(terminal.path("count")).unwrap(), "1\n");

    let files = fs::read_dir(terminal.path("")).unwrap().map(|entry| entry.unwrap().path());
    let recording =
        files.into_iter().find(|path| path.extension().is_some_and(|kind| kind == "lsr")).unwrap();
    for saved in [&recording, &recording.with_extension("txt")] {
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&saved.metadata().unwrap()) & 0o777, 0o600);
    }
    assert!(fs::read_to_string(recording.with_extension("txt")).unwrap().contains("PINNED at n=32"));
    let report = succeed(lockscope().args(["report", "--format", "json"]).arg(recording));
    assert!(text(&report.stdout).contains("add_reference"));
}

#[test]
fn a_hook_that_fails_is_reported_and_a_signal_still_restores_everything() {
    let terminal = Terminal::open(100, 30);
    let hook = "--param n=2,3 --original 1 --apply 'echo {n} >> log; [ {n} != 3 ] || ! echo too many'";
    let load = "sh -c 'echo $PPID > pid; while echo rate=250; do sleep 0.02; done'";
    terminal
        .run(&format!("lockscope top --interval 200ms --warm-up 0 --metric 'rate=(.*)' {hook} -- {load}"));
    terminal.wait_for("original: n=1");
    terminal.press("Right");
    terminal.wait_for("PINNED at n=2: 250 ops/s");
    terminal.press("Right");
    terminal.wait_for("it said: too many");
    terminal.wait_for_file("log", "2\n3\n1\n");
    terminal.press("Right");
    terminal.wait_for_file("log", "2\n3\n1\n2\n");

    let pid = fs::read_to_string(terminal.path("pid")).unwrap();
    kill(Pid::from_raw(pid.trim().parse().unwrap()), Signal::SIGTERM).unwrap();
    terminal.assert_restored(0);
    terminal.wait_for_file("log", "2\n3\n1\n2\n1\n");
}

#[test]
fn after_kill_9_the_hook_still_restores_the_setting() {
    let terminal = Terminal::open(80, 24);
    let load = "sh -c 'echo $PPID > pid; while kill -0 $PPID; do sleep 0.1; done'";
    terminal.run(&format!("lockscope top --param n=2 --original 1 --apply 'echo {{n}} >> log' -- {load}"));
    terminal.wait_for("original: n=1");
    terminal.press("Right");
    terminal.wait_for_file("log", "2\n");
    let pid = || fs::read_to_string(terminal.path("pid")).ok()?.trim().parse().ok();
    lockscope_testkit::wait_until("the load", || pid().is_some());
    kill(Pid::from_raw(pid().unwrap()), Signal::SIGKILL).unwrap();
    terminal.wait_for_file("log", "2\n1\n");
}

#[test]
fn a_closed_terminal_ends_the_trace_and_restores_the_setting() {
    let (terminal, directory) = (Terminal::open(80, 24), tempfile::tempdir().unwrap());
    let file = directory.path().join("setting");
    fs::write(&file, "1\n").unwrap();
    let load = "sh -c 'echo $PPID > pid; exec sleep 120'";
    terminal.run(&format!("lockscope top --param n=2 --write n={} -- {load}", file.display()));
    terminal.wait_for("original: n=1");
    terminal.press("Right");
    terminal.wait_for_file(file.to_str().unwrap(), "2\n");
    terminal.wait_for("lost events");
    let status = format!("/proc/{}/status", fs::read_to_string(terminal.path("pid")).unwrap().trim());
    drop(terminal);
    let runs = || fs::read_to_string(&status).is_ok_and(|status| !status.contains("zombie"));
    let ended = (0..600).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(50));
        !runs()
    });
    assert!(ended, "top outlived its terminal");
    assert_eq!(fs::read_to_string(file).unwrap(), "1\n");
}

#[test]
fn the_output_of_a_command_stays_on_its_page_and_its_end_leaves_the_screen_up() {
    let terminal = Terminal::open(80, 24);
    terminal.run(
        r#"lockscope top -- sh -c 'cat; seq 100000; printf "\033[2J\033[?1049llast words\n" >&2; exit 7'"#,
    );
    let screen = terminal.wait_for("exit status: 7");
    assert!(screen.starts_with(" lockscope top") && !screen.contains("99999"), "{screen}");
    terminal.press("4");
    terminal.wait_for("│ last words");
    terminal.press("C-c");
    terminal.assert_restored(0);
}

#[test]
fn a_recording_can_be_stepped_through_without_colour() {
    let terminal = Terminal::open(80, 24);
    let record =
        "lockscope record -o run.lsr --interval 200ms -- lockscope arc run --sublists 1 --runtime 1s";
    terminal.run(&format!("{record} > /dev/null && NO_COLOR=1 lockscope top run.lsr"));
    terminal.wait_until("the whole recording", |screen| {
        screen.contains("recording: all") && screen.contains("›arc.mfu")
    });
    let styled = terminal.styled_screen();
    let coloured = (30..=38)
        .chain(90..=97)
        .any(|code| ["m", ";"].iter().any(|end| styled.contains(&format!("\x1b[{code}{end}"))));
    assert!(!coloured && styled.contains("7m"), "{styled:?}");
    terminal.press("Right");
    terminal.wait_for("0:00 ◆");
    terminal.press("Right");
    terminal.wait_until("the next interval", |screen| screen.contains('◆') && !screen.contains("0:00 ◆"));
    terminal.press("q");
    terminal.assert_restored(0);
}

#[test]
fn a_time_range_is_refused_for_a_live_target() {
    let output = lockscope().args(["top", "--from", "1s", "--", "true"]).output().unwrap();
    assert!(text(&output.stderr).contains("--from"), "{}", text(&output.stderr));
}

#[test]
fn without_a_terminal_it_points_to_stat() {
    let output = lockscope().args(["top", "-a"]).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(text(&output.stderr).contains("lockscope stat"));
}

#[test]
fn two_recordings_are_compared_and_a_finding_opens_its_lock() {
    let terminal = Terminal::open(100, 30);
    for (name, recording) in [("a.lsr", "memcached-sets"), ("b.lsr", "memcached-hot-key")] {
        let source =
            lockscope_testkit::repository().join(format!("bench/diagnosis/recordings/{recording}.lsr"));
        fs::copy(source, terminal.path(name)).unwrap();
    }
    terminal.run("lockscope top a.lsr b.lsr");
    terminal.wait_until("the comparison", |screen| {
        ["a.lsr → b.lsr", "▾Change", "baseline: a.lsr", "Waiting went from"]
            .iter()
            .all(|it| screen.contains(it))
    });
    terminal.press("2 Down Enter");
    terminal.wait_for("Enter unfold");
    terminal.press("q");
    terminal.assert_restored(0);
}

#[test]
fn a_live_stall_is_listed_with_its_root_and_zoomed_to() {
    let terminal = Terminal::open(100, 40);
    let server = lockscope_testkit::known_program("stalls", "server");
    terminal.run(&format!("lockscope top --interval 200ms -- {} 60000 sleep@300", server.display()));
    terminal.wait_for("5 Stalls");
    terminal.press("5");
    terminal.wait_for("  root: ");
    terminal.press("Enter");
    terminal.wait_until("the lanes", |screen| screen.contains("ZOOMED") && screen.contains("waits for"));
    terminal.press("Escape");
    terminal.wait_for("live: all");
    terminal.press("q");
    terminal.assert_restored(0);
}
