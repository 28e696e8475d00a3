//! Real software: the distribution's stripped nbdkit under fio.

use crate::*;
use lockscope_testkit::KillOnDrop;

#[test]
fn nbdkit_has_a_few_classes_with_callers_in_the_right_library() {
    let directory = tempfile::tempdir().unwrap();
    let (socket, ready) = (directory.path().join("socket"), directory.path().join("pid"));
    let mut nbdkit = Command::new("nbdkit");
    nbdkit
        .arg("--foreground")
        .arg("--unix")
        .arg(&socket)
        .arg("--pidfile")
        .arg(&ready)
        .args(["memory", "256M"]);
    let server = KillOnDrop(nbdkit.spawn().unwrap());
    wait_until("nbdkit listens", || ready.exists().then_some(()));
    let traced = stat_with(&["--pid", &server.0.id().to_string()], |stat| {
        stat.envs([lockscope_testkit::WITHOUT_WINDOWS]);
        stat.args(["--", "fio", "--name=load", "--ioengine=nbd", "--rw=randrw", "--bs=64k", "--size=256M"]);
        stat.args(["--numjobs=4", "--iodepth=16", "--time_based", "--runtime=2"]);
        stat.arg(format!("--uri=nbd+unix:///?socket={}", socket.display()));
    });
    let all = rows(&traced.report["locks"]).iter().chain(rows(&traced.report["idle"]));
    let mutexes: Vec<_> = all.filter(|lock| lock["space"] == "user" && lock["kind"] == "mutex").collect();
    assert!((3..=12).contains(&mutexes.len()), "{} classes", mutexes.len());
    let called_in = |lock: &Value, file: &str| waiters(lock).iter().all(|name| name.starts_with(file));
    let per_connection =
        mutexes.iter().filter(|lock| called_in(lock, "nbdkit+0x") && rows(&lock["instances"]).len() >= 4);
    assert!(per_connection.count() >= 2);
    let shared = mutexes.iter().find(|lock| called_in(lock, "nbdkit-memory-plugin.so+0x"));
    assert_eq!(rows(&shared.expect("no lock of the plugin")["instances"]).len(), 1);
    // Its unlocks go through one helper, which has lost its name and must not take the blame.
    let plugin_lock = shared.unwrap();
    assert!(waiters(plugin_lock).contains(&plugin_lock["holders"][0]["function"].as_str().unwrap()));
}
