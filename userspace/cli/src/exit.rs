//! Exit statuses, and the one place that prints a fatal error.

use lockscope_views::text;
use std::ffi::OsStr;
use std::io::{ErrorKind, Write};
use std::os::unix::process::ExitStatusExt;
use std::panic::{self, AssertUnwindSafe};
use std::process::{ExitCode, ExitStatus};

pub const REGRESSION: u8 = 1;
pub const FAILED: u8 = 2;
pub const INCONCLUSIVE: u8 = 3;
/// `stat` and `record` pass on their command's status, so their own failure needs a rare one, as in `env`.
const WRAPPER_FAILED: u8 = 125;

pub fn own_failure_status(subcommand: Option<&OsStr>) -> u8 {
    match subcommand.and_then(OsStr::to_str) {
        Some("stat" | "record") => WRAPPER_FAILED,
        _ => FAILED,
    }
}

/// A launched command's status as a shell gives it.
pub fn passed_on(status: Option<ExitStatus>) -> ExitCode {
    let code = status.and_then(|status| status.code().or(status.signal().map(|signal| 128 + signal)));
    ExitCode::from(code.unwrap_or(0) as u8)
}

/// A panic would end with 101, which could pass for the status of a launched command.
pub fn status_of(work: impl FnOnce() -> anyhow::Result<ExitCode>, failure: u8) -> ExitCode {
    let outcome = panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        Err(anyhow::anyhow!("this is a bug in lockscope; please report it with the lines above"))
    });
    outcome.unwrap_or_else(|error| report_error(&error, failure))
}

fn report_error(error: &anyhow::Error, failure: u8) -> ExitCode {
    let mut io_errors = error.chain().filter_map(|cause| cause.downcast_ref::<std::io::Error>());
    if io_errors.any(|cause| cause.kind() == ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    // The message may quote a file or a target, whose control characters must not reach the terminal.
    let message = format!("{error:#}");
    let lines: Vec<_> = message.split('\n').map(text::safe).collect();
    let _ = writeln!(std::io::stderr(), "lockscope: {}", lines.join("\n"));
    ExitCode::from(failure)
}

pub fn report_usage(usage: &clap::Error, failure: u8) -> ExitCode {
    let _ = usage.print();
    if usage.use_stderr() { ExitCode::from(failure) } else { ExitCode::SUCCESS }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_gives_the_status_of_an_own_failure() {
        assert_eq!(status_of(|| panic!("on purpose"), WRAPPER_FAILED), ExitCode::from(125));
    }
}
