//! A server of the test's own, on a Unix socket, with every setting as `initdb` leaves it.

use lockscope_testkit::{KillOnDrop, succeed, text, wait_until};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use tempfile::TempDir;

/// PostgreSQL refuses root, but the programs may lie in root's home.
pub const AS_NOBODY: [&str; 7] = [
    "setpriv",
    "--reuid=65534",
    "--regid=65534",
    "--clear-groups",
    "--securebits=+no_setuid_fixup",
    "--inh-caps=+dac_read_search",
    "--ambient-caps=+dac_read_search",
];

/// The folder of the distribution's programs.
pub fn distribution() -> PathBuf {
    let versions =
        std::fs::read_dir("/usr/lib/postgresql").expect("install the packages in scripts/packages");
    versions.map(|version| version.unwrap().path().join("bin")).max().unwrap()
}

/// Null without micromamba.
pub fn conda_forge() -> Option<PathBuf> {
    lockscope_testkit::conda_forge("postgresql", "18")
}

pub struct Cluster {
    programs: PathBuf,
    directory: TempDir,
}

impl Cluster {
    pub fn new(programs: &Path) -> Self {
        let cluster = Self { programs: programs.to_owned(), directory: tempfile::tempdir().unwrap() };
        std::fs::set_permissions(&cluster.directory, PermissionsExt::from_mode(0o777)).unwrap();
        let mut initdb = cluster.command(AS_NOBODY[0]);
        initdb.args(&AS_NOBODY[1..]).arg(programs.join("initdb"));
        succeed(initdb.args(["--no-sync", "--auth=trust", "--username=postgres", "--locale=C"]));
        cluster
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// It finds the server's programs, its data and its socket.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let path = format!("{}:{}", self.programs.display(), std::env::var("PATH").unwrap());
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.directory).env("PATH", path).env("PGDATA", self.path("data"));
        command.env("PGHOST", self.directory.path()).env("PGUSER", "postgres").env("PSQLRC", "/dev/null");
        command.env_remove("PGPORT").env_remove("PGDATABASE");
        command
    }

    /// The words that run `postgres` on this cluster.
    pub fn server_command(&self, postgres: &Path) -> Vec<String> {
        let (postgres, sockets) =
            (postgres.display().to_string(), self.directory.path().display().to_string());
        let arguments = [&postgres, "-c", "listen_addresses=", "-k", &sockets];
        AS_NOBODY.iter().chain(&arguments).map(|&word| word.to_owned()).collect()
    }

    pub fn wait_until_ready(&self) {
        wait_until("the server", || self.command("pg_isready").output().unwrap().status.success());
    }

    #[track_caller]
    pub fn sql(&self, statements: &str) -> String {
        text(&succeed(self.command("psql").args(["-qAt", "-c", statements])).stdout).trim().to_owned()
    }

    /// Until so many backends meet a condition on `pg_stat_activity`.
    pub fn wait_for_backends(&self, count: usize, condition: &str) {
        let query = format!("SELECT count(*) FROM pg_stat_activity WHERE {condition}");
        wait_until(&query, || self.sql(&query) == count.to_string());
    }

    /// Runs `script` in so many connections, until it is dropped or `limit` ends it.
    pub fn pgbench(&self, clients: usize, limit: &str, script: &str) -> KillOnDrop {
        std::fs::write(self.path("script.sql"), script).unwrap();
        let mut pgbench = self.command("pgbench");
        pgbench.args(["-n", "-f", "script.sql", limit]).arg(format!("--client={clients}"));
        KillOnDrop(pgbench.stdout(Stdio::null()).spawn().unwrap())
    }

    pub fn session(&self) -> Session {
        let mut psql = self.command("psql");
        let mut psql = psql.arg("-qAt").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(psql.stdout.take().unwrap());
        let mut session = Session { psql: KillOnDrop(psql), answers, pid: 0 };
        session.pid = session.run("SELECT pg_backend_pid();").parse().unwrap();
        session
    }
}

pub struct Session {
    psql: KillOnDrop,
    answers: BufReader<ChildStdout>,
    pub pid: u32,
}

impl Session {
    pub fn run(&mut self, statements: &str) -> String {
        writeln!(self.psql.0.stdin.as_ref().unwrap(), "{statements}\n\\echo done").unwrap();
        let lines = (&mut self.answers).lines().map(Result::unwrap).take_while(|line| line != "done");
        lines.collect::<Vec<_>>().join("\n")
    }
}

pub struct Server {
    postmaster: Child,
    cluster: Cluster,
}

impl Server {
    pub fn start(programs: &Path) -> Self {
        Self::start_as(Cluster::new(programs), &programs.join("postgres"))
    }

    pub fn start_as(cluster: Cluster, postgres: &Path) -> Self {
        let words = cluster.server_command(postgres);
        let postmaster = cluster.command(&words[0]).args(&words[1..]).stderr(Stdio::null()).spawn().unwrap();
        let server = Self { postmaster, cluster };
        server.wait_until_ready();
        server
    }

    pub fn pid(&self) -> String {
        self.postmaster.id().to_string()
    }
}

impl std::ops::Deref for Server {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Drop for Server {
    /// An immediate shutdown, which takes the backends along.
    fn drop(&mut self) {
        let _ = kill(Pid::from_raw(self.postmaster.id() as i32), Signal::SIGQUIT);
        let _ = self.postmaster.wait();
    }
}
