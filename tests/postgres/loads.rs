//! Each wait event against `pg_stat_activity`, sampled in the same run.

use crate::server::{conda_forge, distribution};
use crate::*;
use lockscope_testkit::{assert_times, column, find, known_program, repository, skip, succeed, text};
use lockscope_testkit::{note_retry, unless_the_host_intrudes};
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

/// The mean number of other processes in each wait event. Each sample takes a CPU from a backend, so the sampler goes
/// from its sleep straight into the function behind `pg_stat_activity`, and at random times that are well apart.
const SAMPLE: &str = "
    SELECT wait_event_type || ':' || wait_event, count(*) / 600.0
    FROM generate_series(1, 600) turn,
         pg_stat_get_activity(CASE WHEN pg_sleep(0.012 * random() + 0 * turn) IS NULL THEN 0 END)
    WHERE wait_event IS NOT NULL GROUP BY 1;";
/// One round of samples is off by a point or so by chance. More rounds shrink that, and leave any true difference.
const MOST_ROUNDS: u32 = 4;

const HOT_ROW: &str = "BEGIN;\nUPDATE counter SET value = value + 1 WHERE id = 1;\nEND;";
/// Its plan is kept, so most of its time goes into locking all partitions and their indexes.
const PARTITIONS: &str = "SELECT value FROM parted WHERE id = (SELECT 1);";
const COMMITS: &str = "INSERT INTO log VALUES (1);";

/// By event, in percent of the clients' time: the server's own account, and ours.
type Shares = BTreeMap<String, [f64; 2]>;

fn add_round(sums: &mut Shares, sampled: &str, report: &Value) {
    let mut add = |event: &str, side: usize, processes: f64| {
        sums.entry(event.to_owned()).or_default()[side] += 100.0 * processes / CLIENTS as f64;
    };
    for (event, mean) in sampled.lines().map(|line| line.split_once('|').unwrap()) {
        add(event, 0, mean.parse().unwrap());
    }
    for row in ["locks", "idle", "io"].iter().flat_map(|list| rows(&report[list])) {
        let name = row["name"].as_str().unwrap();
        // The sampler never sees its own sleep.
        if name.contains(':') && name != "Timeout:PgSleep" {
            add(name, 1, total_wait(row) / number(&report["duration_ns"]));
        }
    }
}

/// Gives the last report. `chief` is the event that the load is meant to bring about.
fn compare(server: &Server, script: &str, chief: &str) -> Value {
    let _load = server.pgbench(CLIENTS, "--time=600", script);
    server.wait_for_backends(CLIENTS, "application_name = 'pgbench'");
    let mut sampler = server.session();
    sampler.run("SET jit = off;");
    // Or it would see only the moments at which a CPU falls free.
    succeed(Command::new("chrt").args(["--fifo", "--pid", "1", &sampler.pid.to_string()]));
    let (mut sums, mut rounds) = (Shares::new(), 0);
    loop {
        let mut sampled = String::new();
        // Enough to do without windows, whose intervals over a few seconds are wider than 3 points.
        let report = stat_during(server, &["--overhead", "10%"], || sampled = sampler.run(SAMPLE));
        add_round(&mut sums, &sampled, &report);
        rounds += 1;
        let means =
            sums.iter().map(|(event, sums)| (event.as_str(), sums.map(|sum| sum / f64::from(rounds))));
        let large: BTreeMap<_, _> = means.filter(|(_, [own, ours])| own.max(*ours) > 2.0).collect();
        let agree = large.values().all(|[own, ours]| (ours - own).abs() <= 3.0);
        if agree || rounds == MOST_ROUNDS {
            println!("{large:.1?}");
            assert_times(
                large.contains_key(chief),
                format!("the load did not wait for {chief}: {large:.1?}"),
            );
            assert_times(agree, format!("the server's account and ours differ: {large:.1?}"));
            return report;
        }
        note_retry(&format!("more samples of pg_stat_activity, after {large:.1?}"));
    }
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
