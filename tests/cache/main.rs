//! The bundled cache, through the `lockscope arc` commands.

mod arcstats;
mod experiments;
mod fio;
mod metadata;
mod profile;
mod replay;
mod run;

use lockscope_testkit::{json_of, lockscope, text};
use serde_json::Value;

#[track_caller]
fn arc_json(arguments: &[&str]) -> Value {
    json_of(lockscope().arg("arc").args(arguments).args(["--format", "json"]))
}

/// The message of a command that must be unable to do its job.
#[track_caller]
fn arc_error(arguments: &[&str]) -> String {
    let output = lockscope().arg("arc").args(arguments).output().unwrap();
    assert_eq!((output.status.code(), text(&output.stdout)), (Some(2), String::new()), "{arguments:?}");
    text(&output.stderr)
}
