//! Real software: the mutex in the shared memory of the distribution's stripped nginx.

use crate::*;
use lockscope_testkit::{assert_time_within, build_directory, succeed, unless_the_host_intrudes};
use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use std::io::{Read, Write};
use std::os::unix::{net::UnixStream, process::CommandExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

/// No key fits the zone, and a worker logs that while it holds the zone's mutex.
const CONFIGURATION: &str = "
    daemon off; worker_processes 2; pid pid; error_log stderr alert;
    events {}
    http {
        access_log off; large_client_header_buffers 1 64k;
        client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
        limit_req_zone $http_key zone=clients:32k rate=1r/s;
        server { listen unix:socket; limit_req zone=clients; }
    }";
const LOG_BYTES: usize = 4096;

/// Unpacked, because installing the package would start a web server on every address of this machine.
fn nginx() -> PathBuf {
    let root = build_directory().join("nginx");
    let program = root.join("usr/sbin/nginx");
    if !program.exists() {
        let downloads = tempfile::tempdir().unwrap();
        let download = ["-qq", "-o", "APT::Sandbox::User=root", "download", "nginx"];
        succeed(Command::new("apt-get").args(download).current_dir(&downloads));
        let package = std::fs::read_dir(&downloads).unwrap().next().unwrap().unwrap().path();
        succeed(Command::new("dpkg-deb").arg("-x").arg(package).arg(root));
    }
    program
}

/// lockscope and nginx, in a process group of their own.
struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        let _ = killpg(Pid::from_raw(self.0.id() as i32), Signal::SIGKILL);
        let _ = self.0.wait();
    }
}

fn request(socket: &Path) -> UnixStream {
    let mut client = wait_until("nginx listens", || UnixStream::connect(socket).ok());
    write!(client, "GET / HTTP/1.0\r\nKey: {}\r\n\r\n", "k".repeat(40_000)).unwrap();
    client
}

fn wait_for_a_worker_in(master: i32, call: i64) {
    wait_until("a worker blocks", || {
        let workers = std::fs::read_to_string(format!("/proc/{master}/task/{master}/children")).ok()?;
        let call_of = |pid: &str| std::fs::read_to_string(format!("/proc/{pid}/syscall")).ok();
        workers.split_whitespace().filter_map(call_of).find(|line| line.starts_with(&format!("{call} ")))
    });
}

#[test]
fn a_worker_that_blocks_on_its_log_holds_up_another() {
    unless_the_host_intrudes(|| {
        let directory = tempfile::tempdir().unwrap();
        let path = |name| directory.path().join(name);
        std::fs::write(path("conf"), CONFIGURATION).unwrap();
        let (mut log, mut log_end) = std::io::pipe().unwrap();
        let mut stat = lockscope_testkit::lockscope();
        stat.args(["stat", "--format", "json", "-o", "report.json", "--"]).arg(nginx());
        stat.args(["-p", ".", "-c", "conf", "-e", "stderr"]).env("LOCKSCOPE_DEBUG_PATH", "");
        stat.current_dir(&directory).process_group(0).stdin(Stdio::null());
        let mut group = Group(stat.stderr(log_end.try_clone().unwrap()).spawn().unwrap());
        drop(stat);
        let master =
            wait_until("nginx runs", || std::fs::read_to_string(path("pid")).ok()?.trim().parse().ok());

        // A pipe of one page, filled to the brim.
        log_end.write_all(b"\n").unwrap();
        assert!(log.read(&mut [0; LOG_BYTES]).unwrap() < LOG_BYTES);
        let room = fcntl(&log_end, FcntlArg::F_SETPIPE_SZ(LOG_BYTES as i32)).unwrap();
        log_end.write_all(&vec![b'\n'; room as usize]).unwrap();
        drop(log_end);

        let _holding = request(&path("socket"));
        wait_for_a_worker_in(master, libc::SYS_write);
        let mut waiting = request(&path("socket"));
        wait_for_a_worker_in(master, libc::SYS_futex);
        let start = Instant::now();
        std::thread::sleep(Duration::from_secs(1));
        std::thread::spawn(move || std::io::copy(&mut log, &mut std::io::sink()));
        waiting.read_exact(&mut [0]).unwrap();
        let waited = start.elapsed();
        nix::sys::signal::kill(Pid::from_raw(master), Signal::SIGTERM).unwrap();
        assert!(group.0.wait().unwrap().success());

        let report: Value = serde_json::from_slice(&std::fs::read(path("report.json")).unwrap()).unwrap();
        let lock = lockscope_testkit::find(&report["locks"], "name", "nginx shared mutex");
        assert_eq!([&lock["role"], &lock["kind"]], ["contention", "mutex"]);
        assert_time_within("the wait", total_wait(lock), waited.as_nanos() as f64, 0.05);
        let (caller, holder) = (&lock["callers"][0]["function"], &lock["holders"][0]);
        assert!(caller.as_str().unwrap().starts_with("nginx+0x"), "{caller}");
        assert_eq!(&holder["function"], caller);
        assert_ne!(holder["processes"][0]["pid"], lock["threads"][0]["pid"]);
    });
}
