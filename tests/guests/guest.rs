//! Boots a guest once, and gives what `checks.sh` left behind.

use lockscope_testkit::{Traced, build_directory, known_program, note_retry, repository, succeed, text};
use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

pub struct Plan {
    pub name: &'static str,
    pub kernel: &'static str,
    /// Those of `run.sh`.
    pub options: &'static [&'static str],
    pub own_checks: &'static [&'static str],
    pub shared_checks: &'static [&'static str],
}

pub struct Guest {
    out: PathBuf,
    /// What the run printed, for when a file is missing.
    log: String,
    succeeded: bool,
}

fn script(name: &str) -> Command {
    let mut command = Command::new(repository().join("scripts/guest").join(name));
    command.current_dir(repository());
    command
}

pub fn every_check_ends_without_an_error(guest: &Guest) {
    assert!(guest.succeeded, "{}", guest.log);
}

impl Guest {
    /// Two at a time and in their order, since each guest is one thread of the host.
    pub fn run_all(plans: &[Plan]) -> HashMap<&'static str, Self> {
        known_program("kernel", "mmap_storm");
        known_program("kernel", "map_storm");
        known_program("runtimes", "shop");
        known_program("runtimes", "shop.jar");
        for program in ["timed_locks", "timed_locks_lld", "timed_locks_cxx", "interrupter"] {
            known_program("header", program);
        }
        let next = AtomicUsize::new(0);
        let lane = || {
            let own = std::iter::from_fn(|| plans.get(next.fetch_add(1, Ordering::Relaxed)));
            Vec::from_iter(own.map(|plan| (plan.name, Self::run(plan))))
        };
        std::thread::scope(|scope| {
            let lanes = [scope.spawn(lane), scope.spawn(lane)];
            lanes.into_iter().flat_map(|lane| lane.join().unwrap()).collect()
        })
    }

    fn run(&Plan { name, kernel, options, own_checks, shared_checks }: &Plan) -> Self {
        let mut programs = build_directory();
        if kernel.ends_with("-arm64") {
            programs.push("arm64");
            succeed(Command::new(repository().join("tests/guests/arm64-programs.sh")).arg(&programs));
        }
        for source in ["workloads/known/kernel/module", "workloads/arc/kernel"] {
            succeed(script("module.sh").args([kernel, source]).arg(programs.join("modules")));
        }
        let out = build_directory().join("guests").join(name);
        let _ = std::fs::remove_dir_all(&out);
        let mut run = script("run.sh");
        run.args(["--timeout", "900"]).args(options);
        run.arg("--share").arg(build_directory()).arg("--out").arg(&out);
        run.args([kernel, "tests/guests/checks.sh"]).arg(programs).arg(kernel);
        run.args(own_checks).args(shared_checks);
        let output = run.output().unwrap();
        let log = text(&output.stdout) + &text(&output.stderr);
        println!("{name}:\n{log}");
        log.lines()
            .filter_map(|line| line.strip_prefix("retry: "))
            .for_each(|why| note_retry(&format!("{name}: {why}")));
        Self { out, log, succeeded: output.status.success() }
    }

    #[track_caller]
    pub fn file(&self, name: &str) -> String {
        let bytes = std::fs::read(self.out.join(name));
        text(&bytes.unwrap_or_else(|error| panic!("the guest left no {name}: {error}\n{}", self.log)))
    }

    #[track_caller]
    pub fn json(&self, name: &str) -> serde_json::Value {
        let json = serde_json::from_str(&self.file(&format!("{name}.json")));
        json.unwrap_or_else(|error| panic!("{name}.json: {error}\n{}", self.log))
    }

    #[track_caller]
    pub fn traced(&self, name: &str) -> Traced {
        Traced { report: self.json(name), stdout: self.file(&format!("{name}.out")) }
    }
}
