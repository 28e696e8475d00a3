//! Real PostgreSQL servers, traced and compared with their own account.

mod holders;
mod loads;
mod server;
mod targets;

use lockscope_testkit::{KillOnDrop, lockscope_path, number};
use serde_json::Value;
use server::{Cluster, Server};
use std::io::Read;
use std::process::Stdio;

use lockscope_testkit::NO_MICROMAMBA;

/// Runs lockscope with these arguments for as long as `scene` takes.
fn trace_during(cluster: &Cluster, arguments: &[&str], scene: impl FnOnce()) {
    let mut lockscope = cluster.command(lockscope_path());
    lockscope.args(arguments).args(["--", "sh", "-c", "echo; cat"]);
    let mut lockscope = KillOnDrop(lockscope.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    lockscope.0.stdout.as_mut().unwrap().read_exact(&mut [0]).expect("the trace did not start");
    scene();
    assert!(lockscope.0.wait().unwrap().success());
}

fn read_report(cluster: &Cluster) -> Value {
    serde_json::from_slice(&std::fs::read(cluster.path("report.json")).unwrap()).unwrap()
}

const STAT: [&str; 5] = ["stat", "--format", "json", "-o", "report.json"];

fn stat_during(server: &Server, flags: &[&str], scene: impl FnOnce()) -> Value {
    trace_during(server, &[&STAT[..], &["--pid", &server.pid()], flags].concat(), scene);
    read_report(server)
}

fn rows(array: &Value) -> &[Value] {
    array.as_array().expect("an array")
}

fn total_wait(row: &Value) -> f64 {
    number(&row["wait"]["total_ns"])
}
