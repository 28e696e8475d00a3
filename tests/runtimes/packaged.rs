//! Programs from Debian's packages, one in each language.

use crate::*;
use lockscope_testkit::{succeed, unless_the_host_intrudes, wait_until};
use std::net::TcpStream;
use std::time::{Duration, Instant};

fn driver(name: &str) -> std::path::PathBuf {
    repository().join("workloads/known/runtimes/packaged").join(name)
}

fn finding_for<'a>(traced: &'a Traced, lock: &str) -> &'a str {
    find(&traced.report["findings"], "lock", lock)["text"].as_str().unwrap()
}

/// The address on which it listens, once it has written that down.
fn start_nats(directory: &Path) -> (KillOnDrop, String) {
    let mut server = Command::new("/usr/sbin/nats-server");
    server.args(["--addr", "127.0.0.1", "--port", "-1", "--ports_file_dir"]).arg(directory);
    let server = KillOnDrop(server.stderr(Stdio::null()).spawn().unwrap());
    let ports = || {
        serde_json::from_slice::<Value>(&std::fs::read(directory.read_dir().ok()?.next()?.ok()?.path()).ok()?)
            .ok()
    };
    wait_until("nats-server listens", || ports().is_some());
    (server, ports().unwrap()["nats"][0].as_str().unwrap().replace("nats://", ""))
}

#[test]
fn nats_publishers_queue_for_their_one_subscriber() {
    unless_the_host_intrudes(|| {
        let directory = tempfile::tempdir().unwrap();
        let (server, address) = start_nats(directory.path());
        let connect = |first: &str| {
            let mut client = TcpStream::connect(&address).unwrap();
            write!(client, "CONNECT {{\"verbose\":false}}\r\n{first}").unwrap();
            client
        };
        let mut subscriber = connect("SUB orders 1\r\n");
        std::thread::spawn(move || std::io::copy(&mut subscriber, &mut std::io::sink()));
        let traced = stat(server.0.id(), || {
            let (end, orders) =
                (Instant::now() + Duration::from_secs(1), "PUB orders 5\r\nhello\r\n".repeat(2000));
            let publish = || {
                let mut publisher = connect("");
                while Instant::now() < end {
                    publisher.write_all(orders.as_bytes()).unwrap();
                }
            };
            std::thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(publish)));
            String::new()
        });
        let lock = assert_leads(&traced.report["locks"], "name", "sync.Mutex@server.client");
        assert_leads(
            &lock["holders"],
            "function",
            "github.com/nats-io/nats-server/server.(*client).deliverMsg",
        );
        assert!(finding_for(&traced, "sync.Mutex@server.client").contains("client.go:"));
    });
}

#[test]
fn log4j_formats_each_line_under_its_root_logger() {
    const LOGGER: &str = "org.apache.log4j.spi.RootLogger";
    unless_the_host_intrudes(|| {
        let mut program = Command::new("/usr/bin/java");
        program.args(["-cp", "/usr/share/java/log4j-1.2.jar"]).arg(driver("Logging.java"));
        let traced = play(program.args(["/dev/null", "%d %l %m%n"]));
        let lock = assert_leads(&traced.report["locks"], "name", LOGGER);
        assert_leads(&lock["holders"], "function", "org.apache.log4j.Category.callAppenders");
        find(&lock["callers"][0]["stacks"][0]["stack"], "function", "Logging.handleRequests");
        assert!(finding_for(&traced, LOGGER).contains("callAppenders (Category.java:"));
    });
}

#[test]
fn waitress_serves_quick_pages_in_a_convoy_behind_a_report() {
    unless_the_host_intrudes(|| {
        let directory = tempfile::tempdir().unwrap();
        let socket = directory.path().join("socket");
        let server = Running::start(Command::new(DEBIANS_PYTHON).arg(driver("web.py")).arg(&socket));
        let get = |path: &str| {
            succeed(
                Command::new("curl")
                    .args(["--silent", "--unix-socket"])
                    .arg(&socket)
                    .arg(format!("http://localhost/{path}")),
            );
        };
        let traced = stat(server.pid(), || {
            std::thread::scope(|scope| {
                let report = scope.spawn(|| get("report"));
                while !report.is_finished() {
                    get("?[1-10]");
                }
            });
            String::new()
        });
        assert_leads(&traced.report["findings"], "kind", "gil-convoy");
        assert_leads(&traced.lock("Python GIL")["holders"], "function", "build_report");
        find(&traced.report["idle"], "name", "threading.Condition@task.ThreadedTaskDispatcher");
    });
}

#[test]
fn an_exhausted_hikari_pool_is_a_lock_and_the_queue_of_acceptors_is_none() {
    unless_the_host_intrudes(|| {
        let directory = tempfile::tempdir().unwrap();
        let jars =
            ["HikariCP", "h2", "slf4j-api", "slf4j-nop"].map(|name| format!("/usr/share/java/{name}.jar"));
        let mut program = Command::new("/usr/bin/java");
        let traced = play(
            program
                .args(["-cp", &jars.join(":")])
                .arg(driver("Pooled.java"))
                .arg(directory.path().join("socket")),
        );
        let pool = assert_leads(&traced.report["locks"], "name", "HikariCP pool");
        assert_time_within("the pool", total_wait(pool), number(&traced.truth()["ns"]), 0.05);
        find(&pool["holders"][0]["stacks"][0]["stack"], "function", "Pooled.query");
        check_only_locks_are_ranked(&traced, &["HikariCP pool"], &["accept queue"]);
    });
}
