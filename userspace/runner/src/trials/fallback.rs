//! Undoes a change when lockscope itself cannot: after `kill -9`, or when memory runs out.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

/// A shell that waits on a pipe from this process, and runs a command if the pipe closes.
/// Dropping it ends the shell first, so the command runs only if this process dies.
#[derive(Debug)]
pub struct Fallback(Option<Child>);

impl Fallback {
    /// Takes the words and variables of `undo`. Where there is no shell, there is no fallback.
    pub fn arm(undo: &Command, stdout: impl Into<Stdio>) -> Self {
        let mut shell = Command::new("sh");
        shell.args(["-c", r#"read -r _; exec "$@""#, "lockscope-fallback"]);
        shell.arg(undo.get_program()).args(undo.get_args());
        shell.envs(undo.get_envs().filter_map(|(name, value)| Some((name, value?))));
        // In a process group of its own, where a signal to lockscope's job does not reach it.
        Self(shell.stdin(Stdio::piped()).stdout(stdout).stderr(Stdio::null()).process_group(0).spawn().ok())
    }
}

impl Drop for Fallback {
    fn drop(&mut self) {
        if let Some(shell) = &mut self.0 {
            let _ = shell.kill().and_then(|()| shell.wait());
        }
    }
}
