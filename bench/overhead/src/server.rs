//! Runs the servers of `servers.toml`, and their loads.

use crate::Bench;
use crate::loads::{output_of, rate_of};
use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::Deserialize;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use tempfile::TempDir;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OwnPeer {
    pub name: String,
    pub start: String,
    pub stop: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recipe {
    name: String,
    start: String,
    prepare: String,
    load: String,
    rate: String,
    pub peer: Option<OwnPeer>,
}

#[derive(Deserialize)]
struct Recipes {
    server: Vec<Recipe>,
}

struct Place {
    folder: TempDir,
    programs: PathBuf,
    port: u16,
}

impl Place {
    fn shell(&self, line: &str) -> Command {
        let mut shell = Command::new("sh");
        shell.args(["-c", line]).current_dir(&self.folder);
        shell.env("PROGRAMS", &self.programs).env("PORT", self.port.to_string());
        shell
    }
}

/// Stops when dropped.
pub struct Server {
    pub recipe: Recipe,
    process: Child,
    place: Place,
}

impl Server {
    pub fn start(bench: &Bench, name: &str) -> Result<Self> {
        let recipes: Recipes = toml::from_str(include_str!("../servers.toml"))?;
        let recipe =
            recipes.server.into_iter().find(|recipe| recipe.name == name).context("no such server")?;
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        let place = Place { folder: tempfile::tempdir()?, programs: bench.programs.canonicalize()?, port };
        let process = place.shell(&recipe.start).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let server = Self { recipe, process, place };
        // It fails until the server listens.
        let mut failure = None;
        for _ in 0..20 {
            std::thread::sleep(Duration::from_secs(1));
            match server.run(&server.recipe.prepare) {
                Ok(()) => return Ok(server),
                Err(error) => failure = Some(error),
            }
        }
        bail!("{name} did not start: {failure:?}")
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn run(&self, line: &str) -> Result<()> {
        output_of(self.place.shell(line).env("SERVER", self.pid().to_string())).map(drop)
    }

    /// Gives its throughput.
    pub fn load(&self, seconds: u32) -> Result<f64> {
        rate_of(self.place.shell(&self.recipe.load).env("DURATION", seconds.to_string()), &self.recipe.rate)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = kill(Pid::from_raw(self.pid() as i32), Signal::SIGTERM);
        let _ = self.process.wait();
    }
}
