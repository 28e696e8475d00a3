//! Names a report's target by the processes that its locks name. The words are not yet safe for a terminal.

use crate::Process;
use crate::report::Report;

/// Those of the most costly lock come first.
pub fn all_processes(report: &Report) -> impl Iterator<Item = &Process> {
    report.all_locks().flat_map(|lock| &lock.processes).filter(|process| !process.name.is_empty())
}

/// `mariadbd (pid 1121)` for the target `pid 1121`. Any other target has a name already.
pub fn named(report: &Report) -> Option<String> {
    let pid: u32 = report.target.strip_prefix("pid ")?.parse().ok()?;
    match all_processes(report).find(|process| process.pid == pid) {
        Some(process) => Some(format!("{} (pid {pid})", process.name)),
        // A server's first process may leave all the work to its children.
        None => Some(format!("{} (under pid {pid})", all_processes(report).next()?.name)),
    }
}
