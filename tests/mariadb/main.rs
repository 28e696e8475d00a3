//! The distribution's stripped MariaDB, compared with its own account of its locks.

mod server;

use lockscope_testkit::{
    assert_leads, assert_time_within, assert_times, column, find, json_of, lockscope, number, succeed, text,
    unless_the_host_intrudes, wait_until,
};
use serde_json::Value;
use server::{PROGRAM, Server};
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const ROW_LOCK: &str = "InnoDB row lock";

fn with_tiny_table() -> Server {
    let server = Server::start(PROGRAM.as_ref());
    succeed(Command::new("sh").args(["-c", &server.sysbench("prepare")]));
    server
}

/// `line` is split as a shell would split it. No debug package is used.
fn command(server: &Server, line: &str) -> Command {
    let mut command = lockscope();
    command.args(shlex::split(line).unwrap()).current_dir(server.path(""));
    command
        .env("LOCKSCOPE_DEBUG_PATH", "")
        .env_remove("DEBUGINFOD_URLS")
        .env("XDG_STATE_HOME", server.path(""));
    command
}

fn record(server: &Server, file: &str, load: &str) -> Value {
    let line = format!("record --pid {} -o {file} -- {load}", server.pid());
    succeed(command(server, &line).envs([lockscope_testkit::WITHOUT_WINDOWS]));
    json_of(&mut command(server, &format!("report --format json {file}")))
}

/// The report on what the server does during `scene`.
fn trace(server: &Server, scene: impl FnOnce()) -> Value {
    let line = format!("stat --pid {} --format json -o report.json -- sh -c 'echo; cat'", server.pid());
    let mut stat = command(server, &line).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(stat.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    scene();
    assert!(stat.wait().unwrap().success());
    serde_json::from_slice(&std::fs::read(server.path("report.json")).unwrap()).unwrap()
}

fn findings_on<'a>(report: &'a Value, lock: &str) -> Vec<&'a str> {
    let findings = report["findings"].as_array().unwrap().iter().filter(|finding| finding["lock"] == lock);
    findings.map(|finding| finding["kind"].as_str().unwrap()).collect()
}

/// The report, and the server's own nanoseconds and count of waits.
fn row_locks_under(server: &Server, threads: u32) -> (Value, f64, f64) {
    let account = || ["Innodb_row_lock_time", "Innodb_row_lock_waits"].map(|name| server.status(name));
    let before = account();
    let report = record(server, "many.lsr", &server.sysbench(&format!("--threads={threads} --time=3 run")));
    let after = account();
    (report, (after[0] - before[0]) * 1e6, after[1] - before[1])
}

#[test]
fn row_locks_rank_first_and_agree_with_the_server() {
    let server = with_tiny_table();
    unless_the_host_intrudes(|| {
        let (report, own_ns, _) = row_locks_under(&server, 64);
        let rows = assert_leads(&report["locks"], "name", ROW_LOCK);
        assert_time_within("long waits", number(&rows["wait"]["total_ns"]), own_ns, 0.1);

        // The server cuts each wait down to whole milliseconds, and these last about four.
        let (report, own_ns, waits) = row_locks_under(&server, 16);
        let rows = assert_leads(&report["locks"], "name", ROW_LOCK);
        assert_eq!([&rows["role"], &rows["kind"]], ["contention", "transaction"]);
        assert_time_within("short waits", number(&rows["wait"]["total_ns"]), own_ns + waits * 0.5e6, 0.05);
        assert_leads(&rows["callers"], "function", "mysql_update");
        assert_leads(&rows["holders"], "function", "trans_commit");
        assert_eq!(findings_on(&report, ROW_LOCK), ["hot-row"]);
        assert!(!column(&report["findings"], "kind").contains(&"no-contention"));
        assert!(!report["blind_spot_codes"].to_string().contains("unknown-build"));
        find(&report["io"], "name", "InnoDB redo log write");

        let locks = report["locks"].as_array().unwrap();
        let is_latch = |lock: &&Value| lock["name"].as_str().unwrap().starts_with("InnoDB latch@");
        for mode in ["read", "write"] {
            let waits = |latch: &Value| latch["modes"][mode]["total_ns"].as_u64() > Some(0);
            assert!(locks.iter().filter(is_latch).any(waits), "no latch was waited for to {mode}");
        }
        let label = &locks.iter().find(is_latch).unwrap()["label"];
        assert!(label.as_str().unwrap().contains(" in "), "{label} names no function");
        let unknown = locks.iter().filter(|lock| lock["kind"] == "futex");
        let unknown_ns: f64 = unknown.map(|lock| number(&lock["wait"]["total_ns"])).sum();
        assert_times(
            unknown_ns < own_ns / 1000.0,
            format!("{unknown_ns} ns in futex calls of no known kind"),
        );
    });

    record(&server, "one.lsr", &server.sysbench("--threads=1 --time=1 run"));
    let diff = json_of(&mut command(&server, "diff --format json one.lsr many.lsr"));
    assert_leads(&diff["locks"], "name", ROW_LOCK);
}

#[test]
fn a_budget_of_five_percent_fails() {
    let server = with_tiny_table();
    std::fs::write(server.path("budget.toml"), "[total]\nmax_wait_share = \"5%\"\n").unwrap();
    let load = server.sysbench("--threads=16 --events=500 run");
    let line = format!("check --pid {} --budget budget.toml --runs 5 --candidate '{load}'", server.pid());
    let output = command(&server, &line).output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{}{}", text(&output.stdout), text(&output.stderr));
}

#[test]
fn each_lock_of_a_session_has_its_name_and_its_length() {
    let server = Server::start(PROGRAM.as_ref());
    server.ask(
        "CREATE TABLE stock (id INT PRIMARY KEY, n INT); INSERT INTO stock VALUES (1, 0);
         CREATE TABLE orders (id INT); CREATE TABLE visits (n INT) ENGINE=MyISAM; INSERT INTO visits VALUES (0)",
    );
    // The lock, what takes it, what then waits, in which function, and what lets go.
    let scenes = [
        (ROW_LOCK, "BEGIN; UPDATE stock SET n = 1", "UPDATE stock SET n = 2", "mysql_update", "ROLLBACK"),
        (
            "metadata lock",
            "BEGIN; SELECT * FROM orders",
            "TRUNCATE orders",
            "Sql_cmd_truncate_table::*",
            "COMMIT",
        ),
        (
            "table lock",
            "LOCK TABLES visits READ LOCAL",
            "UPDATE visits SET n = 1",
            "mysql_update",
            "UNLOCK TABLES",
        ),
        (
            "user lock",
            "DO GET_LOCK('job', 60)",
            "DO GET_LOCK('job', 60)",
            "mysql_do",
            "DO RELEASE_LOCK('job')",
        ),
    ];
    unless_the_host_intrudes(|| {
        let mut lengths = Vec::new();
        let report = trace(&server, || {
            // Only the three longest get a finding.
            for ((_, takes, waits, _, lets_go), ms) in scenes.into_iter().zip([800, 700, 400, 400]) {
                let mut holder = server.begin(takes);
                holder.wait();
                let mut waiter = server.begin("DO 1");
                waiter.wait();
                let start = Instant::now();
                waiter.send(waits);
                std::thread::sleep(Duration::from_millis(ms));
                holder.send(lets_go);
                lengths.push(start.elapsed());
                waiter.wait();
            }
        });
        for ((name, _, _, caller, _), length) in scenes.into_iter().zip(lengths) {
            let lock = find(&report["locks"], "name", name);
            assert_eq!([&lock["role"], &lock["kind"]], ["contention", "transaction"], "{name}");
            assert_time_within(name, number(&lock["wait"]["total_ns"]), length.as_nanos() as f64, 0.05);
            let found = lock["callers"][0]["function"].as_str().unwrap();
            assert!(lockscope_model::pattern::matches(caller, found), "{name} is waited for in {found}");
        }
        assert_eq!(find(&report["locks"], "name", ROW_LOCK)["holders"][0]["function"], "trans_rollback");
        assert_eq!(findings_on(&report, ROW_LOCK), ["long-transaction"]);
        assert_eq!(findings_on(&report, "metadata lock"), ["table-lock"]);
    });
}

#[test]
fn an_idle_server_has_no_lock_finding() {
    let server = Server::start(PROGRAM.as_ref());
    let _sessions: Vec<_> = (0..20).map(|_| server.begin("DO 1")).collect();
    wait_until("the sessions", || server.status("Threads_connected") > 20.0);
    unless_the_host_intrudes(|| {
        let report = trace(&server, || std::thread::sleep(Duration::from_secs(2)));
        let kinds = column(&report["findings"], "kind");
        assert_times(kinds == ["no-contention"], &report["findings"]);
    });
}

#[test]
fn a_server_whose_row_lock_function_is_not_found_has_a_blind_spot() {
    // Another build: the function that gives it away has another name.
    let (mut bytes, known) = (std::fs::read(PROGRAM).unwrap(), b"\0thd_need_wait_reports\0");
    let at = bytes.windows(known.len()).position(|name| name == known).unwrap();
    bytes[at + 1] = b'x';
    let directory = tempfile::tempdir().unwrap();
    let program = directory.path().join("mysqld");
    std::fs::copy(PROGRAM, &program).unwrap();
    std::fs::write(&program, bytes).unwrap();

    let server = Server::start(&program);
    let report = trace(&server, || drop(server.ask("DO SLEEP(0.2)")));
    assert!(report["blind_spot_codes"].to_string().contains("unknown-build"), "{}", report["blind_spots"]);
    assert_eq!(column(&report["findings"], "kind"), ["not-ruled-out"]);
}

#[test]
fn a_queue_for_a_row_is_one_stall_behind_its_first_holder() {
    let server = Server::start(PROGRAM.as_ref());
    server.ask("CREATE TABLE stock (id INT PRIMARY KEY, n INT); INSERT INTO stock VALUES (1, 0)");
    let report = trace(&server, || {
        let mut holder = server.begin("BEGIN; UPDATE stock SET n = 1");
        holder.wait();
        let mut waiters = [(); 4].map(|()| server.begin("UPDATE stock SET n = n + 1"));
        wait_until("the queue", || server.status("Innodb_row_lock_current_waits") == 4.0);
        std::thread::sleep(Duration::from_millis(500));
        holder.send("ROLLBACK");
        waiters.iter_mut().for_each(|waiter| waiter.wait());
    });
    let (stall, waiters) = (&report["stalls"][0], &find(&report["locks"], "name", ROW_LOCK)["threads"]);
    assert_eq!(
        (column(&stall["chain"], "lock"), &stall["waits"]),
        (vec![ROW_LOCK], &4.into()),
        "{}",
        stall["text"]
    );
    assert!(stall["text"].as_str().unwrap().contains("in trans_rollback"), "{}", stall["text"]);
    assert!(waiters.as_array().unwrap().iter().all(|waiter| waiter["tid"] != stall["root"]["tid"]));
}
