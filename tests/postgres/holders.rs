//! One transaction holds a lock while others wait: who is blamed, and for which statements.

use crate::server::{Session, conda_forge, distribution};
use crate::*;
use lockscope_testkit::{assert_times, column, find, json_of, skip, succeed, text};
use std::path::Path;

const SCHEMA: &str = "CREATE TABLE accounts AS SELECT 1 AS id, ''::text AS note";
const TAKE: &str = "BEGIN; UPDATE accounts SET note = 'secret of the holder' WHERE id = 1;";
const WANT: &str = "UPDATE accounts /* secret */ SET note = $$secret of a waiter$$ WHERE id < 271828;";
const WAITERS: usize = 10;

fn queue_behind(holder: &mut Session, server: &Server) -> KillOnDrop {
    holder.run(TAKE);
    let waiters = server.pgbench(WAITERS, "--transactions=1", WANT);
    server.wait_for_backends(WAITERS, "wait_event_type = 'Lock'");
    waiters
}

fn hold_for_two_seconds(holder: &mut Session, server: &Server) {
    let mut waiters = queue_behind(holder, server);
    holder.run("SELECT pg_sleep(2); COMMIT;");
    assert!(waiters.0.wait().unwrap().success());
}

fn row_locks(report: &Value) -> [&Value; 2] {
    ["Lock:transactionid", "Lock:tuple"].map(|name| find(&report["locks"], "name", name))
}

#[track_caller]
fn assert_blamed(lock: &Value, holder: &Session) {
    let chief = &lock["holding_processes"][0];
    assert_eq!(chief["pid"], holder.pid, "{:#}", lock["holding_processes"]);
    let share = number(&chief["blamed_ns"]) / total_wait(lock);
    assert_times(
        (0.8..=1.01).contains(&share),
        format!("{share} of {} is blamed on the holder", lock["name"]),
    );
}

fn chief_statement<'a>(lock: &'a Value, side: &str) -> &'a str {
    find(&lock["statements"], "side", side)["text"].as_str().unwrap()
}

fn names_the_holder(programs: &Path) {
    let server = Server::start(programs);
    server.sql(SCHEMA);
    let mut holder = server.session();
    let report = stat_during(&server, &["--statements"], || hold_for_two_seconds(&mut holder, &server));
    for (lock, waiters) in row_locks(&report).into_iter().zip([1, WAITERS - 1]) {
        assert_blamed(lock, &holder);
        // Each woke after a second to look for a deadlock.
        let whole = rows(&lock["worst"]).iter().filter(|wait| number(&wait["wait_ns"]) >= 2e9);
        assert_eq!(whole.count(), waiters, "{:#}", lock["worst"]);
        assert_eq!(column(&lock["instances"], "name"), ["accounts"]);
        assert_eq!(lock["callers"][0]["function"], "heap_update");
        assert_eq!(chief_statement(lock, "waiting"), "UPDATE accounts SET note = ? WHERE id < ?");
        let blocking = chief_statement(lock, "blocking");
        // One after which the backend kept its CPU is not seen.
        assert!(
            blocking.ends_with("UPDATE accounts SET note = ? WHERE id = ?; SELECT pg_sleep(?); COMMIT"),
            "{blocking}"
        );
    }
    let stall = &report["stalls"][0];
    assert_eq!(column(&stall["chain"], "lock"), ["Lock:tuple", "Lock:transactionid"], "{}", stall["text"]);
    assert_eq!([&stall["root"]["tid"], &stall["waits"]], [holder.pid as usize, WAITERS]);
    let root = &stall["chain"][1]["hold"];
    assert_eq!(root["conduct"]["slept_in"], "Timeout:PgSleep");
    assert!(root["statements"].as_str().unwrap().ends_with("id = ?; SELECT pg_sleep(?); COMMIT"), "{root}");
    let remedy = find(&report["findings"], "kind", "stall")["remedy"].as_str().unwrap();
    assert!(remedy.starts_with("A transaction keeps its locks"), "{remedy}");
    assert_eq!(report["findings"][0]["kind"], "long-transaction");
    assert!(report["findings"][0]["text"].as_str().unwrap().contains(&format!("(pid {})", holder.pid)));

    // The same, but it all begins before the trace, and outlasts it.
    let _waiters = queue_behind(&mut holder, &server);
    let report = stat_during(&server, &["--statements"], || _ = server.sql("SELECT pg_sleep(0.4)"));
    for (lock, waiters) in row_locks(&report).into_iter().zip([1, WAITERS - 1]) {
        assert_blamed(lock, &holder);
        assert_eq!(rows(&lock["open"]).len(), waiters);
        assert!(rows(&lock["open"]).iter().all(|wait| wait["owner_tid"] == holder.pid), "{:#}", lock["open"]);
        assert_eq!(chief_statement(lock, "blocking"), "UPDATE accounts SET note = ? WHERE id = ?");
    }
    assert_eq!(report["findings"][0]["kind"], "stuck");
}

#[test]
fn the_distributions_server_names_the_backend_that_holds_a_row() {
    names_the_holder(&distribution());
}

#[test]
fn conda_forges_server_names_the_backend_that_holds_a_row() {
    let Some(programs) = conda_forge() else { return skip(NO_MICROMAMBA) };
    names_the_holder(&programs);
}

#[test]
fn a_table_lock_has_its_relation_and_mode_and_a_buffer_pin_its_holder() {
    let server = Server::start(&distribution());
    server.sql(SCHEMA);
    let member = server.sql(
        "SELECT format('AccessShareLock on relation %s of database %s', 'accounts'::regclass::oid, oid)
         FROM pg_database WHERE datname = current_database()",
    );
    let mut holder = server.session();
    let mut block = |take: &str, want: &str, event_type: &str| {
        holder.run(take);
        let mut waiter =
            KillOnDrop(server.command("psql").args(["-qc", want]).stdout(Stdio::null()).spawn().unwrap());
        server.wait_for_backends(1, &format!("wait_event_type = '{event_type}'"));
        holder.run("SELECT pg_sleep(0.3); COMMIT;");
        assert!(waiter.0.wait().unwrap().success());
    };
    let report = stat_during(&server, &[], || {
        block(
            "BEGIN; DECLARE pin CURSOR FOR TABLE accounts; FETCH pin;",
            "VACUUM FREEZE accounts",
            "BufferPin",
        );
        block("BEGIN; LOCK accounts;", "TABLE accounts", "Lock");
    });
    let [table, pin] =
        ["Lock:relation", "BufferPin:BufferPin"].map(|name| find(&report["locks"], "name", name));
    assert_eq!(column(&table["instances"], "name"), [member]);
    assert_blamed(table, &holder);
    assert_blamed(pin, &holder);
}

/// With its compressed parts unpacked.
fn contents(recording: &Path) -> String {
    const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
    let mut bytes = std::fs::read(recording).unwrap();
    let frames = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(&ZSTD_MAGIC));
    let mut unpacked = Vec::new();
    // It stops with an error at the first byte past the stream.
    frames.for_each(|at| _ = zstd::Decoder::new(&bytes[at..]).unwrap().read_to_end(&mut unpacked));
    bytes.extend(unpacked);
    text(&bytes)
}

#[test]
fn a_recording_has_statements_only_on_request_and_never_a_literal() {
    let server = Server::start(&distribution());
    server.sql(SCHEMA);
    let (mut holder, pid) = (server.session(), server.pid());
    let mut record = |file: &str, flags: &[&str]| {
        trace_during(&server, &[&["record", "--pid", &pid, "-o", file], flags].concat(), || {
            let mut waiters = queue_behind(&mut holder, &server);
            // The server cuts this one short, inside its string.
            holder.run(&format!("SELECT pg_sleep(0.2), '{}'; COMMIT;", "secret ".repeat(300)));
            assert!(waiters.0.wait().unwrap().success());
        });
        let contents = contents(&server.path(file));
        assert!(
            contents.contains("Lock:tuple") && !contents.contains("secret") && !contents.contains("271828")
        );
        ["SET note", "pg_sleep(", "COMMIT"].map(|part| contents.contains(part))
    };
    assert_eq!(record("without.lsr", &[]), [false; 3]);
    assert_eq!(record("with.lsr", &["--statements"]), [true; 3]);

    let lockscope = || server.command(lockscope_path());
    for format in ["text", "lockstat", "html", "json"] {
        let shown = text(&succeed(lockscope().args(["report", "with.lsr", "--format", format])).stdout);
        assert!(shown.contains("UPDATE accounts SET note = ? WHERE"), "{format}");
    }
    let changes = json_of(lockscope().args(["diff", "without.lsr", "with.lsr", "--format", "json"]));
    find(&changes["locks"], "name", "Lock:tuple");
}

#[test]
fn one_stall_of_a_busy_row_is_found_outside_the_windows() {
    lockscope_testkit::unless_the_host_intrudes(|| {
        let server = Server::start(&distribution());
        server.sql("CREATE UNLOGGED TABLE accounts AS SELECT 1 AS id, ''::text AS note");
        // Its timer wakes the waiters at any moment. The reload below does so at a known one, in mid-stall.
        server.sql("ALTER ROLE CURRENT_USER SET deadlock_timeout = '1min'");
        let (mut holder, _load) = (server.session(), server.pgbench(4, "--time=60", WANT));
        server.wait_for_backends(4, "application_name = 'pgbench'");
        let report = stat_during(&server, &["--overhead", "0.1%"], || {
            let stall = "SELECT pg_sleep(0.25); SELECT pg_reload_conf(); SELECT pg_sleep(0.05);";
            holder.run(&format!("SELECT pg_sleep(1); {TAKE} {stall} COMMIT;"));
            server.sql("SELECT pg_sleep(0.1)");
        });
        let [transaction, _] = row_locks(&report);
        assert!(transaction["wait"]["total_interval_ns"].is_array(), "it had no windows");
        lockscope_testkit::assert_time_within(
            "the stall",
            number(&transaction["wait"]["max_ns"]),
            300e6,
            0.1,
        );
        // Between these two, a backend may be updating the row or locking its newest version.
        let stack = column(&transaction["worst"][0]["stack"], "function");
        assert!(stack.contains(&"XactLockTableWait") && stack.contains(&"standard_ExecutorRun"), "{stack:?}");
        let blamed =
            rows(&transaction["holding_processes"]).iter().find(|process| process["pid"] == holder.pid);
        assert_times(number(&blamed.unwrap()["blamed_ns"]) > 270e6, format!("{blamed:?}"));
        assert_eq!(report["stalls"][0]["root"]["tid"], holder.pid, "{}", report["stalls"][0]["text"]);
        let chain = rows(&report["stalls"][0]["chain"]);
        assert!(chain.iter().all(|link| link["hold"]["statements"].is_null()), "they were not asked for");
    });
}
