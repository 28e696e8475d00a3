//! The Linux capabilities of this process, and what they let it read.

use crate::machine::status_of;
use lockscope_model::BlindSpot;
use std::io::ErrorKind;
use std::path::Path;

const SYS_PTRACE: u64 = 1 << 19;
const SYS_ADMIN: u64 = 1 << 21;
const PERFMON_AND_BPF: u64 = 1 << 38 | 1 << 39;

fn has(capabilities: u64) -> bool {
    status_of("self").is_some_and(|status| status.capeff & capabilities == capabilities)
}

pub(crate) fn can_trace() -> bool {
    has(SYS_ADMIN) || has(PERFMON_AND_BPF)
}

pub(crate) fn can_read_any_process() -> bool {
    has(SYS_PTRACE)
}

/// It can be the cause when a timer or a uprobe is refused.
pub(crate) fn lacks_sys_admin() -> bool {
    !has(SYS_ADMIN)
}

/// The blind spot, if the files of one of these processes are closed to us.
pub(crate) fn closed_processes(mut pids: impl Iterator<Item = u32>) -> Option<BlindSpot> {
    // The kernel gives the same refusal for a process that ends during the call.
    let is_closed = |pid| {
        let exe = format!("/proc/{pid}/exe");
        let exe = Path::new(&exe);
        exe.read_link().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied) && exe.is_symlink()
    };
    (!can_read_any_process() && pids.any(is_closed)).then_some(BlindSpot::OtherUsers)
}
