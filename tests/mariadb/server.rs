//! A MariaDB server of the test's own, on a Unix socket, with its default settings.

use lockscope_testkit::{KillOnDrop, succeed, text, wait_until};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use tempfile::TempDir;

pub const PROGRAM: &str = "/usr/sbin/mariadbd";

pub struct Server {
    process: KillOnDrop,
    directory: TempDir,
}

/// A connection that stays open, with whatever it has locked.
pub struct Session(KillOnDrop);

impl Server {
    /// With an empty database `sbtest`.
    pub fn start(program: &Path) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let mut server = Command::new(program);
        // Without accounts there is nothing to install, and only we can enter the folder of the socket.
        server.args(["--no-defaults", "--skip-networking", "--skip-grant-tables", "--user=root"]);
        server.arg("--datadir").arg(directory.path()).arg("--socket").arg(directory.path().join("socket"));
        let server = Self { process: KillOnDrop(server.stderr(Stdio::null()).spawn().unwrap()), directory };
        wait_until("MariaDB", || server.client().args(["-e", "DO 1"]).output().unwrap().status.success());
        succeed(server.client().args(["-e", "CREATE DATABASE sbtest"]));
        server
    }

    pub fn pid(&self) -> u32 {
        self.process.0.id()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    fn client(&self) -> Command {
        let mut client = Command::new("mariadb");
        client
            .args(["--no-defaults", "--skip-column-names", "--unbuffered", "--socket"])
            .arg(self.path("socket"));
        client
    }

    pub fn ask(&self, statements: &str) -> String {
        text(&succeed(self.client().args(["sbtest", "-e", statements])).stdout)
    }

    pub fn status(&self, variable: &str) -> f64 {
        let row = self.ask(&format!("SHOW GLOBAL STATUS LIKE '{variable}'"));
        row.split_whitespace().last().unwrap().parse().unwrap()
    }

    /// Returns once the statements are sent.
    pub fn begin(&self, statements: &str) -> Session {
        let mut client = self.client();
        client.arg("sbtest").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut session = Session(KillOnDrop(client.spawn().unwrap()));
        session.send(statements);
        session
    }

    /// A shell command, which lacks only `prepare` or `run`.
    pub fn sysbench(&self, flags: &str) -> String {
        let socket = self.path("socket");
        format!("sysbench oltp_write_only --table-size=100 --mysql-socket={} {flags}", socket.display())
    }
}

impl Session {
    pub fn send(&mut self, statements: &str) {
        writeln!(self.0.0.stdin.as_ref().unwrap(), "{statements}; SELECT 'done';").unwrap();
    }

    pub fn wait(&mut self) {
        let mut lines = BufReader::new(self.0.0.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap() == "done"), "a statement failed");
    }
}
