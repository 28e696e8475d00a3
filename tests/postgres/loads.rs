//! Each wait event against `pg_stat_activity`, sampled in the same run.

use crate::server::{conda_forge, distribution};
use crate::*;
use lockscope_testkit::unless_the_host_intrudes;
use lockscope_testkit::{assert_times, column, find, known_program, repository, skip, succeed, text};
use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

const CLIENTS: usize = 16;

const SCHEMA: &str = "
    CREATE TABLE counter AS SELECT 1 AS id, 0 AS value;
    CREATE TABLE log (value int);
    CREATE TABLE parted (id int PRIMARY KEY, value int) PARTITION BY HASH (id);
    DO $$ BEGIN FOR part IN 0..199 LOOP
        EXECUTE format('CREATE TABLE part%s PARTITION OF parted FOR VALUES WITH (MODULUS 200, REMAINDER %1$s)', part);
    END LOOP; END $$;";

/// The mean number of other processes in each wait event. The sampler takes a CPU, and locks pile up behind the
/// backend that loses it. So it goes from its sleep straight into the function behind `pg_stat_activity`.
const SAMPLE: &str = "
    SELECT wait_event_type || ':' || wait_event, count(*) / 2000.0
    FROM generate_series(1, 2000) turn, pg_stat_get_activity(CASE WHEN pg_sleep(0.001 + 0 * turn) IS NULL THEN 0 END)
    WHERE wait_event IS NOT NULL GROUP BY 1;";

const HOT_ROW: &str = "BEGIN;\nUPDATE counter SET value = value + 1 WHERE id = 1;\nEND;";
/// Its plan is kept, so most of its time goes into locking all partitions and their indexes.
const PARTITIONS: &str = "SELECT value FROM parted WHERE id = (SELECT 1);";
const COMMITS: &str = "INSERT INTO log VALUES (1);";

/// Gives the report. `chief` is the event that the load is meant to bring about.
fn compare(server: &Server, script: &str, chief: &str) -> Value {
    let _load = server.pgbench(CLIENTS, "--time=600", script);
    server.wait_for_backends(CLIENTS, "application_name = 'pgbench'");
    let mut sampler = server.session();
    sampler.run("SET jit = off;");
    // Or it would see only the moments at which a CPU falls free.
    succeed(Command::new("chrt").args(["--fifo", "--pid", "1", &sampler.pid.to_string()]));
    let mut sampled = String::new();
    let report = stat_during(server, &[], || sampled = sampler.run(SAMPLE));

    // In percent of the clients' time, by the server's account and by ours.
    let mut shares = BTreeMap::<&str, [f64; 2]>::new();
    for (event, mean) in sampled.lines().map(|line| line.split_once('|').unwrap()) {
        shares.entry(event).or_default()[0] = 100.0 * mean.parse::<f64>().unwrap() / CLIENTS as f64;
    }
    for row in ["locks", "idle", "io"].iter().flat_map(|list| rows(&report[list])) {
        let name = row["name"].as_str().unwrap();
        if name.contains(':') && name != "Timeout:PgSleep" {
            shares.entry(name).or_default()[1] =
                100.0 * total_wait(row) / number(&report["duration_ns"]) / CLIENTS as f64;
        }
    }
    assert_times(shares[chief][0] > 2.0, format!("the load did not wait for {chief}: {shares:?}"));
    for (event, [own, ours]) in shares.into_iter().filter(|(_, [own, ours])| own.max(*ours) > 2.0) {
        println!("{event}: {ours:.1}% against {own:.1}%");
        assert_times((ours - own).abs() <= 3.0, format!("{event}: {ours:.1}% against {own:.1}%"));
    }
    report
}

#[track_caller]
fn assert_finding(report: &Value, lock: &str, kind: &str) {
    let of_lock = rows(&report["findings"]).iter().filter(|finding| finding["lock"] == lock);
    let kinds: Vec<_> = of_lock.map(|finding| &finding["kind"]).collect();
    assert_times(kinds == [kind], format!("{lock}: {:#}", report["findings"]));
}

fn agrees_with_the_server(programs: &Path) {
    let server = Server::start(programs);
    server.sql(SCHEMA);
    unless_the_host_intrudes(|| {
        let report = compare(&server, HOT_ROW, "Lock:transactionid");
        let lock = find(&report["locks"], "name", "Lock:transactionid");
        assert_eq!(column(&lock["instances"], "name"), ["counter"]);
        find(&lock["callers"], "function", "heap_update");
        assert_finding(&report, "Lock:transactionid", "hot-row");
    });
    unless_the_host_intrudes(|| {
        assert_finding(
            &compare(&server, PARTITIONS, "LWLock:LockManager"),
            "LWLock:LockManager",
            "fast-path-full",
        );
    });
    unless_the_host_intrudes(|| {
        let report = compare(&server, COMMITS, "LWLock:WALWrite");
        assert_eq!(find(&report["locks"], "name", "LWLock:WALWrite")["callers"][0]["function"], "XLogFlush");
        assert_finding(&report, "LWLock:WALWrite", "wal-flush");
    });
}

#[test]
fn the_distributions_server_agrees_with_its_own_account() {
    agrees_with_the_server(&distribution());
}

#[test]
fn conda_forges_server_agrees_with_its_own_account() {
    let Some(programs) = conda_forge() else { return skip(NO_MICROMAMBA) };
    agrees_with_the_server(&programs);
}

/// A later minor version may add events, but only at the end of a class.
#[test]
fn the_names_of_all_events_are_those_of_the_builds() {
    for programs in [Some(distribution()), conda_forge()].into_iter().flatten() {
        let postgres = || Command::new(programs.join("postgres"));
        let banner = text(&succeed(postgres().arg("--version")).stdout);
        let major = banner.split([' ', '.']).nth(2).unwrap();
        let stored =
            repository().join(format!("userspace/runner/src/sources/postgres/versions/{major}.toml"));
        let stored: toml::Table = std::fs::read_to_string(stored).unwrap().parse().unwrap();
        let printed =
            succeed(postgres().env("LD_PRELOAD", known_program("postgres", "event_names.so"))).stdout;
        let printed: toml::Table = text(&printed).parse().unwrap();
        assert_eq!(printed.len(), 8);
        for (class, names) in printed {
            let [own, ours] =
                [&names, &stored["events"][&class]].map(|it| it.as_str().unwrap().split_whitespace());
            own.zip(ours).for_each(|(own, ours)| assert_eq!(own, ours, "{banner}"));
        }
    }
}
