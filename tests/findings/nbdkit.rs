//! A real server, stripped, in which most waiting is only the queueing of each connection.

use crate::{assert_says, raised};
use lockscope_testkit::{KillOnDrop, trace, unless_the_host_intrudes};
use std::process::Command;
use std::time::{Duration, Instant};

#[test]
fn the_lock_that_connections_share_stands_out() {
    unless_the_host_intrudes(|| {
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

        // Whether its holder mostly runs or is preempted, and so which finding leads, is up to the scheduler.
        let first = &report["findings"][0];
        assert_says(&first["lock"], "memory-plugin");
        let kinds = ["too-few-shards", "computes-while-holding", "holder-preempted"];
        assert!(kinds.iter().any(|kind| first["kind"] == *kind), "{first}");
        let mut its_findings =
            report["findings"].as_array().unwrap().iter().filter(|one| one["lock"] == first["lock"]);
        assert!(
            its_findings.any(|one| one["text"].to_string().contains("shared between connections")),
            "{first}"
        );
        raised(&report, "send-queue", &["one for each connection"]);
        raised(&report, "work-queue", &["input in read"]);
    });
}
