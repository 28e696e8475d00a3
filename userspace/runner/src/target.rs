//! What to trace, and how.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    /// The launched command, with its threads and children.
    Command,
    /// A running process, with its threads and children.
    Pid(u32),
    Cgroup(PathBuf),
    All,
}

#[derive(Debug)]
pub struct Target {
    pub scope: Scope,
    /// Launched once tracing is on. With another scope than `Command` it only supplies the load.
    pub command: Option<Command>,
    pub duration: Option<Duration>,
}

#[derive(Clone, Debug, Default)]
pub struct TraceOptions {
    /// Time every hold of kernel locks through fentry. Cheap sources of holds are always on.
    pub exact_holds: bool,
    /// The locks (`-l`) and callers (`-f`) to which exact holds are limited.
    pub hold_locks: Vec<String>,
    pub hold_callers: Vec<String>,
    /// Also count futex calls that never sleep.
    pub futex_calls: bool,
    /// Name the holders of kernel locks through the `contended_release` tracepoint.
    pub kernel_releases: bool,
    /// Read the statements of a database that wait, and that make others wait.
    pub statements: bool,
    /// Patterns of lock wrappers, beside the built-in ones.
    pub wrappers: Vec<String>,
    pub debug_dirs: Vec<PathBuf>,
    /// A server to fetch debug files from.
    pub debuginfod: Option<String>,
    /// The most rows that one interval keeps in the kernel (`-n`).
    pub capacity: Option<u32>,
    pub overhead: OverheadBudget,
    /// From this length on, waits are kept one by one, with their holders.
    pub long_wait: Option<Duration>,
    /// No wait of this length may be missed.
    pub trigger: Option<Duration>,
}

const LONG_WAIT: Duration = Duration::from_millis(10);

impl TraceOptions {
    /// A link of a chain lasts for at least half of the wait before it.
    pub(crate) fn long_wait_ns(&self) -> u64 {
        let by_default = self.trigger.map_or(LONG_WAIT, |trigger| LONG_WAIT.min(trigger / 2));
        self.long_wait.unwrap_or(by_default).as_nanos().try_into().unwrap_or(u64::MAX)
    }
}

/// The share of the machine's CPU time past which busy locks are sampled; infinite for no limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OverheadBudget(pub f64);

impl Default for OverheadBudget {
    fn default() -> Self {
        Self(0.01)
    }
}

impl std::fmt::Display for OverheadBudget {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.0.is_finite() { write!(out, "{}%", (self.0 * 100.0) as f32) } else { out.write_str("off") }
    }
}

impl std::str::FromStr for OverheadBudget {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.trim().eq_ignore_ascii_case("off") {
            return Ok(Self(f64::INFINITY));
        }
        // A bare 0.01 could mean a hundredth, or a hundredth of a percent.
        match text.trim().strip_suffix('%').map(|percent| percent.trim().parse::<f64>()) {
            Some(Ok(percent)) if percent > 0.0 && percent <= 100.0 => Ok(Self(percent / 100.0)),
            _ => Err("give a percentage above 0, such as 1% or 0.2%, or `off` for no limit"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_is_a_percentage_or_off() {
        let read = |text: &str| text.parse::<OverheadBudget>().ok().map(|budget| budget.to_string());
        assert_eq!([" 0.7 % ", "OFF"].map(read), [Some("0.7%".into()), Some("off".into())]);
        assert_eq!(["0.01", "0%", "-1%", "101%", "NaN%", ""].map(read), [const { None }; 6]);
    }
}
