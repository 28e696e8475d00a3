//! Stalls that a program plants and times itself: their chains, and the flight recorder that catches them.

mod chains;
mod recorder;

use lockscope_testkit::{KillOnDrop, known_program};
use serde_json::Value;
use std::io::{BufRead, BufReader, Lines};
use std::process::{ChildStdout, Command, Stdio};

/// `workloads/known/stalls/server.c`, whose other processes are outside the target of `--pid`.
struct Server {
    process: KillOnDrop,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Server {
    fn start() -> Self {
        let mut command = Command::new(known_program("stalls", "server"));
        let mut process =
            KillOnDrop(command.arg("-").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        let mut lines = BufReader::new(process.0.stdout.take().unwrap()).lines();
        lines.next().unwrap().unwrap();
        Self { process, lines }
    }

    fn pid(&self) -> String {
        self.process.0.id().to_string()
    }

    /// Gives the stall's root holder and longest wait, once it is over.
    fn stall(&mut self, cause: &str) -> Value {
        std::io::Write::write_all(self.process.0.stdin.as_mut().unwrap(), format!("{cause}\n").as_bytes())
            .unwrap();
        serde_json::from_str(&self.lines.next().unwrap().unwrap()).unwrap()
    }
}

fn locks_of(stall: &Value) -> Vec<&str> {
    lockscope_testkit::column(&stall["chain"], "lock")
}

/// The longest stall whose root is this thread.
#[track_caller]
fn stall_behind<'a>(report: &'a Value, planted: &Value) -> &'a Value {
    let found =
        report["stalls"].as_array().unwrap().iter().find(|stall| stall["root"]["tid"] == planted["tid"]);
    let texts = lockscope_testkit::column(&report["stalls"], "text");
    let found = found.unwrap_or_else(|| panic!("no stall behind {planted} among {texts:#?}"));
    assert_eq!(found["root"]["thread"], planted["root"]);
    found
}
