//! Servers that are idle, launched, among other processes, or not understood.

use crate::server::distribution;
use crate::*;
use lockscope_testkit::{column, find, succeed, text};
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

fn a_while() {
    std::thread::sleep(Duration::from_secs(1));
}

#[test]
fn an_idle_server_with_a_hundred_connections_gets_the_all_clear() {
    let server = Server::start(&distribution());
    let mut observer = server.session();
    let _clients = server.pgbench(99, "--transactions=1", "SELECT 1;\n\\sleep 600 s");
    let idle = "SELECT count(*) FROM pg_stat_activity WHERE state = 'idle' AND query = 'SELECT 1;';";
    lockscope_testkit::wait_until("the clients", || observer.run(idle) == "99");
    let report = stat_during(&server, &[], a_while);
    assert_eq!(column(&report["findings"], "kind"), ["no-contention"], "{:#}", report["findings"]);
    let waiting =
        total_wait(find(&report["idle"], "name", "Client:ClientRead")) / number(&report["duration_ns"]);
    lockscope_testkit::assert_time_within("backends that await a client", waiting, 100.0, 0.03);
}

fn wait_for_an_advisory_lock(cluster: &Cluster) {
    let mut holder = cluster.session();
    holder.run("SELECT pg_advisory_lock(1);");
    let mut waiter = cluster.pgbench(1, "--transactions=1", "SELECT pg_advisory_lock(1);");
    cluster.wait_for_backends(1, "wait_event = 'advisory'");
    holder.run("SELECT pg_sleep(0.1), pg_advisory_unlock(1);");
    assert!(waiter.0.wait().unwrap().success());
}

#[track_caller]
fn assert_saw_the_advisory_lock(report: &Value) {
    let lock = find(&report["locks"], "name", "Lock:advisory");
    assert_eq!(
        (column(&lock["instances"], "name"), &lock["wait"]["count"]),
        (vec!["advisory ExclusiveLock"], &1.into())
    );
}

#[test]
fn a_server_is_seen_when_it_is_launched_and_on_the_whole_machine() {
    let cluster = Cluster::new(&distribution());
    let postgres = distribution().join("postgres");
    let mut stat = cluster.command(lockscope_path());
    stat.args(STAT).args(["--duration", "60s", "--"]).args(cluster.server_command(&postgres));
    std::thread::scope(|scope| {
        scope.spawn(|| succeed(&mut stat));
        cluster.wait_until_ready();
        wait_for_an_advisory_lock(&cluster);
        succeed(cluster.command(server::AS_NOBODY[0]).args(&server::AS_NOBODY[1..]).args(["pg_ctl", "stop"]));
    });
    assert_saw_the_advisory_lock(&read_report(&cluster));

    let server = Server::start_as(cluster, &postgres);
    trace_during(&server, &[&STAT[..], &["-a"]].concat(), || wait_for_an_advisory_lock(&server));
    assert_saw_the_advisory_lock(&read_report(&server));
}

#[test]
fn a_version_that_is_not_known_is_a_blind_spot_and_gets_no_names() {
    let cluster = Cluster::new(&distribution());
    let (program, path) = (std::fs::read(distribution().join("postgres")).unwrap(), cluster.path("postgres"));
    let banner = regex::bytes::Regex::new(r"PostgreSQL [0-9]{2}\.").unwrap();
    std::fs::write(&path, banner.replace_all(&program, &b"PostgreSQL 99."[..])).unwrap();
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
    let server = Server::start_as(cluster, &path);
    let report = stat_during(&server, &[], || wait_for_an_advisory_lock(&server));
    assert!(rows(&report["blind_spot_codes"]).contains(&"unknown-postgresql".into()));
    assert!(report["blind_spots"].to_string().contains("it is version 99"));
    assert!(!report.to_string().contains("Lock:advisory"));
    assert!(!column(&report["findings"], "kind").contains(&"no-contention"));
}

#[test]
fn check_holds_a_server_to_a_budget_for_a_wait_event() {
    let server = Server::start(&distribution());
    let _load = server.pgbench(8, "--time=600", "SELECT pg_advisory_xact_lock(1), pg_sleep(0.005);");
    server.wait_for_backends(8, "application_name = 'pgbench'");
    std::fs::write(server.path("budget.toml"), "[locks.\"Lock:advisory\"]\nmax_wait_share = \"5%\"").unwrap();
    let mut check = server.command(lockscope_path());
    check.args([
        "check",
        "--pid",
        &server.pid(),
        "--duration",
        "200ms",
        "--runs",
        "5",
        "--budget",
        "budget.toml",
    ]);
    let output = check.output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{}{}", text(&output.stdout), text(&output.stderr));
    assert!(text(&output.stdout).contains("Lock:advisory"));
}
