//! Opens the perf events that programs attach to, and tries whether this process may.

use libbpf_rs::libbpf_sys as sys;
use std::io::{self, ErrorKind};
use std::os::fd::{FromRawFd, OwnedFd};

const UPROBE_TYPE: &str = "/sys/bus/event_source/devices/uprobe/type";

fn attributes(type_: u32) -> sys::perf_event_attr {
    sys::perf_event_attr { type_, size: size_of::<sys::perf_event_attr>() as u32, ..Default::default() }
}

/// For every thread on one CPU.
fn open(attributes: &sys::perf_event_attr, cpu: usize) -> io::Result<OwnedFd> {
    let (attributes, flags) =
        (std::ptr::from_ref(attributes), libc::c_ulong::from(sys::PERF_FLAG_FD_CLOEXEC));
    // SAFETY: the attributes are initialised and outlive the call.
    match unsafe { libc::syscall(libc::SYS_perf_event_open, attributes, -1, cpu, -1, flags) } {
        // SAFETY: the call returned a new descriptor that nothing else owns.
        descriptor @ 0.. => Ok(unsafe { OwnedFd::from_raw_fd(descriptor as i32) }),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Null for a CPU that is offline.
pub(crate) fn open_timer(cpu: usize, period_ns: u64) -> io::Result<Option<OwnedFd>> {
    let mut timer = attributes(sys::PERF_TYPE_SOFTWARE);
    timer.config = sys::PERF_COUNT_SW_CPU_CLOCK.into();
    timer.__bindgen_anon_1.sample_period = period_ns;
    timer.set_exclude_idle(1);
    match open(&timer, cpu) {
        Err(offline) if offline.raw_os_error() == Some(libc::ENODEV) => Ok(None),
        event => event.map(Some),
    }
}

pub fn try_timer() -> io::Result<()> {
    open_timer(0, 1_000_000_000).map(drop)
}

/// A kernel with links for many uprobes needs no perf event for them.
pub fn try_uprobes(as_perf_events: bool) -> io::Result<()> {
    let type_ = std::fs::read_to_string(UPROBE_TYPE)?.trim().parse().map_err(io::Error::other)?;
    if !as_perf_events {
        return Ok(());
    }
    // This one names no file, so nothing is probed; the kernel checks permission before it finds that out.
    match open(&attributes(type_), 0) {
        Err(refusal) if refusal.kind() != ErrorKind::InvalidInput => Err(refusal),
        _ => Ok(()),
    }
}
