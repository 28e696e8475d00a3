//! What the flight recorder costs beside a plain recording.

use crate::accounts::Account;
use crate::profilers::Profiler;
use crate::server::Server;
use crate::traps::Traps;
use crate::{Bench, verdict};
use anyhow::Result;
use std::process::{Command, Stdio};
use std::time::Duration;

const TURN_SECONDS: u32 = 6;
const LIMIT_POINTS: f64 = 1.0;
const ARMS: [&[&str]; 2] = [&[], &["--keep", "10m", "--trigger", "100ms"]];

fn compare_on(bench: &Bench, traps: &Traps, pid: u32, load: impl Fn() -> Result<f64>) -> Result<()> {
    let mut percents: [Vec<f64>; 2] = Default::default();
    for arm in (0..bench.rounds as usize).flat_map(|round| [round % 2, 1 - round % 2]) {
        let directory = tempfile::tempdir()?;
        let recorder = Profiler::recorder(bench, ARMS[arm], pid, &directory.path().join("out"))?;
        percents[arm].push(100.0 * traps.share_of_machine(&Account::of(recorder.pid(), &load)?));
    }
    let [plain, flight] = &percents;
    let differences: Vec<_> = flight.iter().zip(plain).map(|(flight, plain)| flight - plain).collect();
    verdict::median("record, % of the machine", plain, None)?;
    verdict::median("flight recorder", flight, None)?;
    verdict::median("  the difference", &differences, Some(LIMIT_POINTS))
}

pub fn compare(bench: &Bench, traps: &Traps) -> Result<()> {
    println!("the server of planted stalls");
    let mut planted = Command::new(bench.programs.join("server"));
    let mut planted = planted.arg("-").stdin(Stdio::piped()).stdout(Stdio::null()).spawn()?;
    let outcome = compare_on(bench, traps, planted.id(), || {
        std::thread::sleep(Duration::from_secs(TURN_SECONDS.into()));
        Ok(0.0)
    });
    outcome.and(Ok(planted.wait()?))?;
    println!("postgresql");
    let server = Server::start(bench, "postgresql")?;
    compare_on(bench, traps, server.pid(), || server.load(TURN_SECONDS))
}
