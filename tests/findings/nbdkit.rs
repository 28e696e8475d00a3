//! A real server, stripped, in which most waiting is only the queueing of each connection.

use crate::{assert_says, raised};
use lockscope_testkit::{KillOnDrop, trace};
use std::process::Command;
use std::time::{Duration, Instant};

#[test]
fn the_lock_that_connections_share_stands_out() {
    let directory = tempfile::tempdir().unwrap();
    let (socket, ready) = (directory.path().join("socket"), directory.path().join("pid"));
    let mut nbdkit = Command::new("nbdkit");
    nbdkit.arg("-f").arg("-U").arg(&socket).arg("-P").arg(&ready).args(["memory", "256M"]);
    let server = KillOnDrop(nbdkit.spawn().expect("nbdkit is installed"));
    let start = Instant::now();
    while !ready.exists() {
        assert!(start.elapsed() < Duration::from_secs(30), "nbdkit did not start");
        std::thread::sleep(Duration::from_millis(10));
    }
    let job = "--name=load --ioengine=nbd --numjobs=4 --iodepth=16 --rw=randwrite --bs=256k --size=256M \
               --time_based --runtime=2";
    let uri = format!("--uri=nbd+unix:///?socket={}", socket.display());
    let arguments: Vec<_> = job.split_whitespace().chain([&*uri]).collect();
    let report = trace(&["--pid", &server.0.id().to_string()], "fio", &arguments).report;

    assert_says(&report["findings"][0]["lock"], "memory-plugin");
    raised(&report, "too-few-shards", &["memory-plugin", "shared between connections"]);
    raised(&report, "send-queue", &["one for each connection"]);
    raised(&report, "work-queue", &["input in read"]);
}
