//! Boots a guest once, and gives what `checks.sh` left behind.

use lockscope_testkit::{Traced, build_directory, known_program, repository, succeed, text};
use std::path::PathBuf;
use std::process::Command;

pub struct Guest {
    out: PathBuf,
    /// What the run printed, for when a file is missing.
    log: String,
}

impl Guest {
    pub fn run(name: &str, kernel: &str, options: &[&str], checks: &[&str]) -> Self {
        let script = |name: &str| {
            let mut command = Command::new(repository().join("scripts/guest").join(name));
            command.current_dir(repository());
            command
        };
        known_program("kernel", "mmap_storm");
        for source in ["workloads/known/kernel/module", "workloads/arc/kernel"] {
            succeed(script("module.sh").args([kernel, source]).arg(build_directory().join("modules")));
        }
        let out = build_directory().join("guests").join(name);
        let _ = std::fs::remove_dir_all(&out);
        let mut run = script("run.sh");
        run.args(options).arg("--share").arg(build_directory()).arg("--out").arg(&out);
        run.args([kernel, "tests/guests/checks.sh"]).arg(build_directory()).arg(kernel).args(checks);
        let output = run.output().unwrap();
        let log = text(&output.stdout) + &text(&output.stderr);
        println!("{log}");
        Self { out, log }
    }

    #[track_caller]
    pub fn file(&self, name: &str) -> String {
        let bytes = std::fs::read(self.out.join(name));
        text(&bytes.unwrap_or_else(|error| panic!("the guest left no {name}: {error}\n{}", self.log)))
    }

    #[track_caller]
    pub fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_str(&self.file(&format!("{name}.json"))).unwrap()
    }

    #[track_caller]
    pub fn traced(&self, name: &str) -> Traced {
        Traced { report: self.json(name), stdout: self.file(&format!("{name}.out")) }
    }
}
