//! A changed setting comes back and the clean-up runs, however lockscope ends.

use crate::lifetime::{is_loaded, loaded_programs};
use lockscope_model::trials::Params;
use lockscope_runner::trials::{Hooks, Job, Runner};
use lockscope_runner::{Scope, Session, Target, TraceOptions};
use lockscope_testkit::{KillOnDrop, lockscope_path, wait_until};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::{Command, Stdio};

#[test]
fn after_any_signal() {
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGKILL] {
        let directory = tempfile::tempdir().unwrap();
        let read = |name| fs::read_to_string(directory.path().join(name)).unwrap_or_default();
        fs::write(directory.path().join("setting"), "7\n").unwrap();
        // The load ends with lockscope, so that none is left over after kill -9.
        let load = "echo running > load; while kill -0 $PPID; do sleep 0.1; done";
        let mut tune = Command::new("env");
        tune.arg("--default-signal")
            .arg(lockscope_path())
            .args(["tune", "--param", "n=1000", "--save", "journal"]);
        tune.args(["--write", "n=setting", "--cleanup", "echo {n} >> cleaned", "--", "sh", "-c", load]);
        tune.current_dir(&directory).stdout(Stdio::null()).stderr(Stdio::null());
        let mut tune = KillOnDrop(tune.spawn().unwrap());
        wait_until("the load", || !read("load").is_empty());
        assert_eq!(read("setting"), "1000\n");

        kill(Pid::from_raw(tune.0.id() as i32), signal).unwrap();
        tune.0.wait().unwrap();
        wait_until("the setting and the clean-up", || {
            read("setting") == "7\n" && !read("cleaned").is_empty()
        });
        assert_eq!(read("cleaned"), "1000\n", "{signal}");
    }
}

#[test]
fn after_a_panic_in_a_trial() {
    let directory = tempfile::tempdir().unwrap();
    let [first, second, cleaned] = ["first", "second", "cleaned"].map(|name| directory.path().join(name));
    [&first, &second].into_iter().for_each(|file| fs::write(file, "7\n").unwrap());
    // That the second parameter has no value is a bug of the caller, which panics after the first write.
    let writes = vec![("n".to_owned(), first.clone()), ("absent".to_owned(), second)];
    let cleanup = Some(format!("cat {} > {}", first.display(), cleaned.display()));
    let runner = Runner {
        scope: Scope::Command,
        pid_file: None,
        trace: TraceOptions::default(),
        may_trace: false,
        recordings: None,
        report: Default::default(),
        readings: Default::default(),
        hooks: Hooks { writes, cleanup, ..Hooks::default() },
        run_as: None,
        duration: None,
        timeout: None,
        show_output: false,
        interrupted: Default::default(),
        probes: Default::default(),
    };
    let job = Job { hook_params: Params::from([("n".to_owned(), "1000".to_owned())]), ..Job::default() };
    assert!(catch_unwind(AssertUnwindSafe(|| runner.run(&job, 0, false))).is_err());
    assert_eq!(fs::read_to_string(cleaned).unwrap(), "7\n");
}

#[test]
fn a_panic_unloads_the_programs_and_ends_the_command() {
    let (mut programs, mut pid) = (Vec::new(), 0);
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        let mut command = Command::new("sleep");
        command.arg("600");
        let target = Target { scope: Scope::Command, command: Some(command), duration: None };
        let mut session = Session::start(target, &TraceOptions::default()).unwrap();
        pid = session.child().unwrap().id();
        programs = loaded_programs(std::process::id());
        programs.retain(|id| is_loaded(id));
        panic!("on purpose");
    }));
    assert!(outcome.is_err() && !programs.is_empty());
    wait_until("the programs to be unloaded", || !programs.iter().any(|id| is_loaded(id)));
    assert!(kill(Pid::from_raw(pid as i32), None).is_err());
}
