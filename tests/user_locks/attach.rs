//! Programs that were running before the trace began.

use crate::*;
use lockscope_testkit::{KillOnDrop, find};
use std::path::PathBuf;
use std::process::Stdio;

fn attach(flag: &str, value: &str) -> Traced {
    stat_with(&[flag, value, "--duration", "700ms"], |_| {})
}

fn threads(pid: u32) -> Vec<PathBuf> {
    std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten().map(|t| t.path()).collect()
}

struct Cgroup(PathBuf);

impl Cgroup {
    fn new() -> Self {
        let mounts = std::fs::read_to_string("/proc/self/mounts").unwrap();
        let mount =
            mounts.lines().find(|line| line.split(' ').nth(2) == Some("cgroup2")).expect("no cgroup2 mount");
        let path = PathBuf::from(format!(
            "{}/lockscope-test-{}",
            mount.split(' ').nth(1).unwrap(),
            std::process::id()
        ));
        std::fs::create_dir(&path).unwrap();
        Self(path)
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        // It is busy until the last of its processes has been reaped.
        for _ in 0..500 {
            if std::fs::remove_dir(&self.0).is_ok() {
                return;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

#[test]
fn a_server_in_a_container_looks_as_it_does_outside() {
    // musl and the server exist only in the container's mounts, and the host has another /bin/sh.
    const ENTER: &str = r#"mount -t tmpfs none "$1" && mkdir "$1/lib" "$1/bin" && cp "$2" "$1/bin/sh" &&
        cp -L /lib/ld-musl-* "$1/lib/" && exec chroot "$1" /bin/sh mixed 5 60000"#;
    let (root, cgroup) = (tempfile::tempdir().unwrap(), Cgroup::new());
    let mut launch = Command::new("sh");
    launch.args(["-c", r#"echo $$ > "$0/cgroup.procs" && exec "$@""#]).arg(&cgroup.0);
    launch.args(["unshare", "--pid", "--mount", "--fork", "--kill-child", "sh", "-c", ENTER, "sh"]);
    let container =
        KillOnDrop(launch.arg(root.path()).arg(known_program("user", "ledger-musl")).spawn().unwrap());
    let server = wait_until("the server runs", || {
        let members = std::fs::read_to_string(cgroup.0.join("cgroup.procs")).unwrap();
        members.lines().map(|pid| pid.parse().unwrap()).find(|&pid| threads(pid).len() == 6)
    });
    let inside = [attach("--pid", &server.to_string()), attach("--cgroup", cgroup.0.to_str().unwrap())];
    drop(container);

    let outside = run("ledger mixed 5 700");
    let summary = |traced: &Traced| {
        let lock = traced.lock("ledger_lock");
        [&lock["id"], &lock["kind"], &lock["callers"][0]["function"], &lock["holders"][0]["function"]]
            .map(Value::clone)
    };
    assert_eq!(summary(&outside)[2..], ["quick_user", "slow_holder"]);
    for traced in &inside {
        assert_eq!(summary(traced), summary(&outside));
        assert_eq!(traced.lock("ledger_lock")["processes"][0]["pid"], server);
    }
}

#[test]
fn tracing_works_from_inside_a_pid_namespace() {
    let mut unshare = Command::new("unshare");
    unshare.args(["--pid", "--fork", "--mount-proc"]).arg(lockscope_testkit::lockscope_path());
    unshare.args(["stat", "--format", "json", "--"]).arg(known_program("user", "ledger"));
    let report = lockscope_testkit::json_of(unshare.args(["mixed", "5", "700"]));
    let lock = find(&report["locks"], "name", "ledger_lock");
    assert_eq!(lock["holders"][0]["function"], "slow_holder");
    assert!((2.0..100.0).contains(&number(&lock["processes"][0]["pid"])));
    assert!(number(&lock["hold"]["utilization"]) > 0.3);
}

#[test]
fn waits_that_end_before_their_stacks_are_read_do_not_join_two_locks() {
    let busy = KillOnDrop(Command::new(known_program("user", "in_turn")).spawn().unwrap());
    wait_until("all its threads run", || (threads(busy.0.id()).len() == 24).then_some(()));
    for _ in 0..3 {
        let traced = attach("--pid", &busy.0.id().to_string());
        let mutexes = rows(&traced.report["locks"]).iter().filter(|lock| lock["kind"] == "mutex");
        let of_program = mutexes.filter(|lock| lock["space"] == "user");
        assert_eq!(of_program.map(|lock| rows(&lock["instances"]).len()).collect::<Vec<_>>(), [1, 1]);
    }
}

#[test]
fn a_deadlocked_process_never_looks_healthy() {
    let mut ledger = Command::new(known_program("user", "ledger"));
    let stuck = KillOnDrop(ledger.args(["deadlock", "2", "0"]).stdout(Stdio::null()).spawn().unwrap());
    wait_until("both threads wait for a mutex", || {
        let calls =
            threads(stuck.0.id()).into_iter().filter_map(|t| std::fs::read_to_string(t.join("syscall")).ok());
        (calls.filter(|call| call.contains(" 0x80 0x2 ")).count() == 2).then_some(())
    });
    let traced = attach("--pid", &stuck.0.id().to_string());
    let duration = number(&traced.report["duration_ns"]);
    let [ledger, journal] = ["ledger_lock", "journal_lock"].map(|name| traced.lock(name));
    for (lock, other) in [(ledger, journal), (journal, ledger)] {
        assert_eq!((&lock["wait"]["unfinished"], waiters(lock)), (&1.into(), vec!["deadlock"]));
        assert!((0.8 * duration..=duration).contains(&total_wait(lock)));
        assert_eq!(lock["open"][0]["owner_tid"], other["open"][0]["tid"]);
    }
    find(&traced.report["findings"], "kind", "stuck");
}
