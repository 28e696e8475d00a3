use lockscope_model::Snapshot;
use lockscope_store::Writer;
use lockscope_testkit::{known_program, lockscope, repository, succeed, text};
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

/// The committed recording of [`crate::fixture::snapshots`] in format version 1.
pub fn recording() -> PathBuf {
    repository().join("tests/reports/recordings/v1.lsr")
}

pub fn save(path: &Path, snapshots: &[Snapshot]) {
    let mut writer = Writer::new(Vec::new(), &crate::fixture::info()).unwrap();
    snapshots.iter().for_each(|snapshot| writer.append(snapshot).unwrap());
    std::fs::write(path, writer.finish().unwrap()).unwrap();
}

/// `lockscope report FILE FLAGS`, with the flags split at spaces.
pub fn report_of(file: &Path, flags: &str) -> Command {
    let mut command = lockscope();
    command.arg("report").arg(file).args(flags.split_whitespace());
    command
}

#[track_caller]
pub fn stdout(command: &mut Command) -> String {
    String::from_utf8(succeed(command).stdout).unwrap()
}

#[track_caller]
pub fn report(flags: &str) -> String {
    stdout(&mut report_of(&recording(), flags))
}

#[track_caller]
pub fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

/// Runs a command that must end with `status` and say `complaint`.
#[track_caller]
pub fn refused(command: &mut Command, status: i32, complaint: &str) -> Output {
    let output = command.output().unwrap();
    let stderr = text(&output.stderr);
    assert!(
        output.status.code() == Some(status) && stderr.contains(complaint),
        "{}: {stderr}",
        output.status
    );
    output
}

/// Compares with a file of the repository; `UPDATE_GOLDEN=1` writes it instead.
#[track_caller]
pub fn assert_committed(path: &str, actual: &str) {
    let file = repository().join(path);
    if std::env::var_os("UPDATE_GOLDEN").is_some() {
        std::fs::write(&file, actual).unwrap();
    }
    let expected = std::fs::read_to_string(file).unwrap();
    let difference = expected.lines().zip(actual.lines()).find(|(expected, actual)| expected != actual);
    assert!(
        expected == actual,
        "{path} differs, first at {difference:#?}; if that is meant, run with UPDATE_GOLDEN=1"
    );
}

#[track_caller]
pub fn assert_golden(name: &str, actual: &str) {
    assert_committed(&format!("tests/reports/golden/{name}"), actual);
}

pub fn contend() -> PathBuf {
    known_program("reports", "contend")
}

#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// What `go tool pprof` prints for a file.
pub fn pprof(file: &Path, flags: &[&str]) -> String {
    // Debian's Go comes with pprof built. From 1.25 on, Go takes 40 s to build it.
    let go = if Path::new("/usr/bin/go").exists() { "/usr/bin/go" } else { "go" };
    stdout(
        Command::new(go)
            .env_remove("GOROOT")
            .args(["tool", "pprof", "-symbolize=none"])
            .args(flags)
            .arg(file),
    )
}
