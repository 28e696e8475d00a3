//! The TARGET arguments that every tracing command shares.

use crate::output::notice;
use crate::time::{parse_duration, parse_long_wait};
use anyhow::{Result, bail};
use lockscope_runner::{Caller, OverheadBudget, Scope, Target, TraceOptions};
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

/// What to trace, when it is not the launched command, and how.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Target")]
pub struct ScopeArgs {
    /// Trace this running process, with its threads and children
    #[arg(long, value_name = "PID", group = "scope")]
    pub pid: Option<u32>,
    /// Trace this cgroup and those below it
    #[arg(long, value_name = "PATH", group = "scope")]
    pub cgroup: Option<PathBuf>,
    /// Trace the whole machine
    #[arg(short = 'a', long, group = "scope")]
    pub all: bool,
    /// Treat functions that match PATTERN (`*` is a wildcard) as lock wrappers, and charge their callers
    #[arg(long = "wrapper", value_name = "PATTERN")]
    pub wrappers: Vec<String>,
    /// Look for split debug files here too
    #[arg(long = "debug-dir", value_name = "DIR")]
    pub debug_dirs: Vec<PathBuf>,
    /// Fetch the debug files of stripped programs from this server
    #[arg(long, value_name = "URL", value_parser = crate::replay::parse_debuginfod)]
    pub debuginfod: Option<String>,
    /// Also count futex calls that never sleep; this slows every system call on the machine
    #[arg(long)]
    pub futex_calls: bool,
    /// Name the holders of kernel locks as they release them (Linux 7.2); this slows every spin unlock on the machine
    #[arg(long)]
    pub kernel_releases: bool,
    /// Show PostgreSQL's waiting and blocking statements, without their literals
    #[arg(long)]
    pub statements: bool,
    /// Keep each wait of at least this length by itself, with its holder [default: 10ms]
    #[arg(long, value_name = "TIME", value_parser = parse_long_wait)]
    pub long_wait: Option<Duration>,
    /// Under sudo, run the command as root, and not as the user who called sudo
    #[arg(long)]
    pub as_root: bool,
    /// Sample busy locks to keep the profiler under this share of the machine's CPU time, or `off`
    #[arg(long, value_name = "PERCENT", default_value_t)]
    pub overhead: OverheadBudget,
}

impl ScopeArgs {
    /// It is announced, because a root shell that came from sudo looks the same.
    pub fn run_as(&self) -> Option<Caller> {
        let caller = Caller::behind_sudo().filter(|_| !self.as_root)?;
        notice(&format!("the command runs as {}; --as-root keeps root", caller.name()));
        Some(caller)
    }

    pub fn scope(&self) -> Scope {
        match (self.pid, &self.cgroup, self.all) {
            (Some(pid), ..) => Scope::Pid(pid),
            (_, Some(path), _) => Scope::Cgroup(path.clone()),
            (.., true) => Scope::All,
            _ => Scope::Command,
        }
    }

    pub fn options(&self) -> TraceOptions {
        TraceOptions {
            wrappers: self.wrappers.clone(),
            debug_dirs: self.debug_dirs.clone(),
            debuginfod: self.debuginfod.clone(),
            futex_calls: self.futex_calls,
            kernel_releases: self.kernel_releases,
            statements: self.statements,
            overhead: self.overhead,
            long_wait: self.long_wait,
            ..TraceOptions::default()
        }
    }
}

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Target")]
pub struct TargetArgs {
    #[command(flatten)]
    pub scope: ScopeArgs,
    /// Stop after this long, such as 5s or 2m; a launched command is then ended. Daemons are followed until then
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub duration: Option<Duration>,
    /// The command to launch. With --pid, --cgroup or -a it only supplies the load and the duration
    #[arg(last = true, value_name = "CMD")]
    pub command: Vec<OsString>,
}

impl TargetArgs {
    /// The caller may still set the command's streams.
    pub fn target(&self) -> Result<Target> {
        let command = self.command.split_first().map(|(program, arguments)| {
            let mut command = Command::new(program);
            command.args(arguments);
            self.scope.run_as().inspect(|caller| caller.adopt(&mut command));
            command
        });
        let scope = self.scope.scope();
        if command.is_none() && scope == Scope::Command {
            bail!("nothing to trace: give a command after `--`, or --pid PID, --cgroup PATH or -a");
        }
        Ok(Target { scope, command, duration: self.duration })
    }
}
