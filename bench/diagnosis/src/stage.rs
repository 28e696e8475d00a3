//! Runs a situation, with its fix or under `lockscope record`.

use crate::situation::Situation;
use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use regex::Regex;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;

const FIGURE: &str = r#""ops_per_s": ([\d.]+)"#;
const LONGEST_START: Duration = Duration::from_secs(60);

/// A new folder with links to the programs, and the situation's server if it has one.
pub struct Stage<'a> {
    situation: &'a Situation,
    is_fixed: bool,
    server: Option<Child>,
    folder: TempDir,
}

impl<'a> Stage<'a> {
    pub fn set(situation: &'a Situation, programs: &Path, is_fixed: bool) -> Result<Self> {
        let mut stage = Self { situation, is_fixed, server: None, folder: tempfile::tempdir()? };
        // A server may give up root.
        std::fs::set_permissions(&stage.folder, PermissionsExt::from_mode(0o777))?;
        for program in programs.read_dir()? {
            let program = program?;
            symlink(program.path(), stage.folder.path().join(program.file_name()))?;
        }
        let Some(script) = &situation.server else { return Ok(stage) };
        let (before, last) = script.trim().rsplit_once('\n').unwrap_or(("", script));
        stage.server = Some(
            stage
                .shell(&format!("{before}\nexec {last}"))
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()?,
        );
        let (ready, start) = (situation.ready.as_ref().context("a server needs `ready`")?, Instant::now());
        while !stage.shell(ready).output()?.status.success() {
            ensure!(start.elapsed() < LONGEST_START, "its server did not start");
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(stage)
    }

    fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.folder).env_remove("FIXED").envs(self.is_fixed.then_some(("FIXED", "1")));
        command
    }

    fn shell(&self, script: &str) -> Command {
        let mut shell = self.command("sh");
        shell.args(["-c", script]);
        shell
    }

    pub fn throughput(&self) -> Result<f64> {
        let Situation { run, fixed, figure, .. } = self.situation;
        let printed = output_of(&mut self.shell(fixed.as_ref().filter(|_| self.is_fixed).unwrap_or(run)))?;
        let found = Regex::new(figure.as_deref().unwrap_or(FIGURE))?.captures(&printed);
        Ok(found.with_context(|| format!("it printed no figure: {printed}"))?[1].parse()?)
    }

    /// As on a machine without debug packages, and under a host name that says nothing.
    pub fn record(&self, lockscope: &Path, file: &Path) -> Result<()> {
        let mut record = self.command("unshare");
        record.args(["--uts", "sh", "-c", r#"hostname scoreboard && exec "$0" "$@""#]).arg(lockscope);
        record.args(["record", "--as-root", "--interval", "1h", "-o"]).arg(file);
        record.args(self.server.iter().flat_map(|server| ["--pid".to_owned(), server.id().to_string()]));
        record.env("LOCKSCOPE_DEBUG_PATH", "none").env_remove("DEBUGINFOD_URLS");
        output_of(record.args(["--", "sh", "-c", &self.situation.run])).map(drop)
    }
}

impl Drop for Stage<'_> {
    fn drop(&mut self) {
        if let Some(server) = &mut self.server {
            let _ = kill(Pid::from_raw(server.id() as i32), Signal::SIGTERM);
            let _ = server.wait();
        }
    }
}

pub fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    if !output.status.success() {
        bail!("{command:?} ended with {}: {}", output.status, String::from_utf8_lossy(&output.stderr));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
