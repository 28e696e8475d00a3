use crate::{Server, locks_of, stall_behind};
use lockscope_testkit::{
    KillOnDrop, budget_of_one_cpu, json_of, lockscope, lockscope_path, number, succeed, text,
};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use std::io::{BufRead, BufReader, Lines};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ChildStderr, Command, ExitStatus, Stdio};

/// Above any wait that a busy host could add, and below the planted ones.
const FLAGS: &str = "record --keep 1m --trigger 400ms --around 200ms --interval 200ms";

struct Recorder {
    process: KillOnDrop,
    notices: Lines<BufReader<ChildStderr>>,
}

impl Recorder {
    fn start(mut command: Command, server: &Server, directory: &Path, flags: &str) -> Self {
        command
            .args(flags.split(' '))
            .args(["--duration", "60s", "--pid", &server.pid(), "-o"])
            .arg(directory);
        let mut process = KillOnDrop(command.stderr(Stdio::piped()).spawn().unwrap());
        let notices = BufReader::new(process.0.stderr.take().unwrap()).lines();
        let mut recorder = Self { process, notices };
        recorder.says("recording");
        recorder
    }

    /// The next notice must have these words. If none comes, the duration ends the recorder.
    #[track_caller]
    fn says(&mut self, words: &str) -> String {
        let notice = self.notices.next().expect("the recorder has ended").unwrap();
        assert!(notice.contains(words), "{words:?} is not in {notice}");
        notice
    }

    fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.process.0.id() as i32), signal).unwrap();
    }

    fn stop(&mut self) -> ExitStatus {
        self.signal(Signal::SIGTERM);
        self.process.0.wait().unwrap()
    }
}

fn files(directory: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = directory.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

/// Of a save that must be whole.
fn report(save: &Path) -> Value {
    let report = json_of(lockscope().args(["report", "--format", "json"]).arg(save));
    assert!(!report["blind_spot_codes"].to_string().contains("incomplete"), "{}", report["blind_spots"]);
    report
}

#[test]
fn each_stall_gives_one_save_that_names_its_root_also_through_windows() {
    let (mut server, directory) = (Server::start(), tempfile::tempdir().unwrap());
    let flags = format!("{FLAGS} --overhead {}", budget_of_one_cpu(0.1));
    let mut recorder = Recorder::start(lockscope(), &server, directory.path(), &flags);
    let planted = ["sleep", "compute", "file"].map(|cause| {
        let planted = server.stall(cause);
        recorder.says(&format!("held by {} (", planted["root"].as_str().unwrap()));
        planted
    });
    assert!(recorder.stop().success());
    let saves = files(directory.path());
    assert_eq!(saves.len(), 3, "{saves:?}");
    for (save, planted) in saves.iter().zip(&planted) {
        assert_eq!(save.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        let report = report(save);
        let stall = stall_behind(&report, planted);
        assert_eq!((locks_of(stall).len(), &report["findings"][0]["kind"]), (2, &"stall".into()));
        assert_eq!(report["answer"]["text"], stall["text"]);
        assert_eq!(stall["chain"][1]["hold"]["in_target"], planted["root"] != "backup");
        assert!(number(&report["duration_ns"]) > number(&stall["longest_ns"]));
        let screen = text(&succeed(lockscope().arg("report").arg(save)).stdout);
        lockscope_testkit::assert_one_screen(&screen, &[planted["root"].as_str().unwrap()]);
        assert!(!screen.contains("\n  held by"), "the first lock's holder is a victim:\n{screen}");
    }
    assert!(report(&saves[2])["blind_spot_codes"].to_string().contains("traced-in-windows"));
}

#[test]
fn a_signal_saves_the_window_and_the_limit_spares_the_files_of_others() {
    let (server, directory) = (Server::start(), tempfile::tempdir().unwrap());
    std::fs::write(directory.path().join("mine.lsr"), "kept").unwrap();
    let flags = "record --keep 600ms --around 100ms --interval 100ms --max-saves 2";
    let mut recorder = Recorder::start(lockscope(), &server, directory.path(), flags);
    let second =
        lockscope().args(["record", "--keep", "1m", "-a", "-o"]).arg(directory.path()).output().unwrap();
    assert!(
        text(&second.stderr).contains("another recorder saves there") && second.status.code() == Some(125)
    );
    for _ in 0..2 {
        std::thread::sleep(std::time::Duration::from_millis(800));
        recorder.signal(Signal::SIGUSR1);
        recorder.says("saved");
    }
    let before = files(directory.path());
    // Without a trigger, the end saves too.
    assert!(recorder.stop().success());
    recorder.says("saved");
    recorder.says(&format!("removed {}", before[0].display()));
    let after = files(directory.path());
    assert_eq!((after.len(), &after[0], &after[2]), (3, &before[1], &before[2]));
    let window_ns = number(&report(&after[0])["duration_ns"]);
    lockscope_testkit::assert_times((6e8..1.2e9).contains(&window_ns), format!("it has {window_ns} ns"));
}

/// Has the kernel kill a process within its next write to a file of the directory.
fn kill_at_next_write(directory: &Path, pid: u32) {
    const F_SETSIG: i32 = 10;
    let path = std::ffi::CString::new(directory.as_os_str().as_bytes()).unwrap();
    // SAFETY: the only pointer is to a string that outlives the call. The descriptor stays open until the tests end.
    let results = unsafe {
        let watch = libc::inotify_init1(libc::IN_CLOEXEC);
        [
            libc::fcntl(watch, libc::F_SETOWN, pid),
            libc::fcntl(watch, F_SETSIG, libc::SIGKILL),
            libc::fcntl(watch, libc::F_SETFL, libc::O_ASYNC),
            libc::inotify_add_watch(watch, path.as_ptr(), libc::IN_MODIFY | libc::IN_ONESHOT),
        ]
    };
    assert!(results.iter().all(|&result| result >= 0), "{results:?}");
}

#[test]
fn kill_9_during_a_save_leaves_the_earlier_one_whole() {
    let (mut server, directory) = (Server::start(), tempfile::tempdir().unwrap());
    let flags = format!("{FLAGS} --max-saves 1");
    let mut recorder = Recorder::start(lockscope(), &server, directory.path(), &flags);
    let planted = server.stall("sleep");
    recorder.says("saved");
    let [earlier] = files(directory.path()).try_into().unwrap();
    // A request would take the earlier one's place.
    kill_at_next_write(directory.path(), recorder.process.0.id());
    recorder.signal(Signal::SIGUSR1);
    assert_eq!(recorder.process.0.wait().unwrap().signal(), Some(libc::SIGKILL));
    let [unfinished, kept] = files(directory.path()).try_into().unwrap();
    assert!(kept == earlier && unfinished.extension().is_none(), "{unfinished:?} {kept:?}");
    stall_behind(&report(&earlier), &planted);
    Recorder::start(lockscope(), &server, directory.path(), FLAGS);
    assert_eq!(files(directory.path()), [earlier]);
}

#[test]
fn a_full_disk_loses_no_save_and_the_next_is_written_when_there_is_room() {
    let (mut server, mount_point) = (Server::start(), tempfile::tempdir().unwrap());
    let mut on_small_disk = Command::new("unshare");
    on_small_disk.args(["--mount", "sh", "-c", r#"mount -t tmpfs -o size=1m none "$0" && exec "$@""#]);
    on_small_disk.arg(mount_point.path()).arg(lockscope_path());
    let mut recorder = Recorder::start(on_small_disk, &server, mount_point.path(), FLAGS);
    let directory =
        PathBuf::from(format!("/proc/{}/root{}", recorder.process.0.id(), mount_point.path().display()));
    let first = server.stall("sleep");
    recorder.says("saved");
    std::fs::write(directory.join("filler"), vec![1; 2 << 20]).unwrap_err();
    let second = server.stall("compute");
    recorder.says("the disk is full");
    assert_eq!(files(&directory).len(), 2);
    stall_behind(&report(&files(&directory)[0]), &first);
    std::fs::remove_file(directory.join("filler")).unwrap();
    recorder.says("saved");
    stall_behind(&report(&files(&directory)[1]), &second);
    assert!(recorder.stop().success());
}

#[test]
fn the_packaged_unit_has_a_command_that_records() {
    let unit = lockscope_testkit::repository().join("contrib/systemd/lockscope-recorder.service");
    let (unit, directory) = (std::fs::read_to_string(unit).unwrap(), tempfile::tempdir().unwrap());
    let value = |key: &str| unit.lines().find_map(|line| line.strip_prefix(key)).unwrap();
    let script = format!("export {}; exec {} --duration 300ms", value("Environment="), value("ExecStart="));
    let mut shell = Command::new("/bin/sh");
    shell
        .args(["-c", &script])
        .env("STATE_DIRECTORY", directory.path())
        .env("PATH", lockscope_testkit::build_directory());
    assert!(
        text(&succeed(&mut shell).stderr).contains(&format!("saves made in {}", directory.path().display()))
    );
}

#[test]
fn a_mistake_in_the_flags_is_named_before_anything_runs() {
    let directory = tempfile::tempdir().unwrap();
    for (flags, cause) in [
        ("--trigger 100", "with its unit"),
        ("--trigger 100ms -o night.lsr", "names a directory"),
        ("--trigger 100ms -o -", "names a directory"),
        ("--trigger 20ms --long-wait 50ms", "no longer than --trigger"),
        ("--keep 1s", "--keep must be at least"),
        ("--max-saves 3 -o night.lsr", "--trigger"),
    ] {
        let mut record = lockscope();
        record.current_dir(&directory).arg("record").args(flags.split(' ')).args(["--", "touch", "ran"]);
        let output = record.output().unwrap();
        assert!(
            text(&output.stderr).contains(cause) && !output.status.success(),
            "{flags}: {}",
            text(&output.stderr)
        );
        assert_eq!(files(directory.path()).len(), 0, "{flags}");
    }
}
