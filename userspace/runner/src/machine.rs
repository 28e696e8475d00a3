//! Facts about this machine and this process.

use lockscope_model::Machine;
use nix::time::ClockId;
use procfs::process::{Process, Status};
use procfs::{CpuInfo, Current, FromBufRead};
use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

fn kernel_setting(name: &str) -> String {
    fs::read_to_string(format!("/proc/sys/kernel/{name}")).unwrap_or_default().trim().to_owned()
}

pub(crate) fn online_cpus() -> u32 {
    // SAFETY: the call takes no pointer.
    unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.max(1) as u32
}

pub fn this_machine() -> Machine {
    let cpus = CpuInfo::current().ok();
    Machine {
        hostname: kernel_setting("hostname"),
        kernel: kernel_setting("osrelease"),
        architecture: std::env::consts::ARCH.to_owned(),
        cpu_model: cpus.as_ref().and_then(|cpus| cpus.model_name(0)).unwrap_or_default().to_owned(),
        cpus: online_cpus(),
    }
}

/// `task` is a path below `/proc`. `Process::status` would fail for a thread whose name is not UTF-8.
pub(crate) fn status_of(task: impl std::fmt::Display) -> Option<Status> {
    let bytes = fs::read(format!("/proc/{task}/status")).ok()?;
    Status::from_buf_read(String::from_utf8_lossy(&bytes).as_bytes()).ok()
}

/// None if the process is gone.
pub(crate) fn threads_of(pid: u32) -> impl Iterator<Item = u32> {
    let entries = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// Up to a clock tick too high; null if there is no such process.
pub(crate) fn age_of(pid: u32) -> Option<Duration> {
    let ticks = Process::new(pid as i32).ok()?.stat().ok()?.starttime;
    let started = Duration::from_secs(ticks) / procfs::ticks_per_second() as u32;
    Some(Duration::from(ClockId::CLOCK_BOOTTIME.now().ok()?).saturating_sub(started))
}

/// Whether the ids in `/proc` are those of our PID namespace.
pub(crate) fn has_own_proc() -> bool {
    status_of("self").is_some_and(|own| own.nspid.is_none_or(|ids| ids.len() == 1))
}

fn distribution() -> Option<(String, String)> {
    let release = fs::read_to_string("/etc/os-release").ok()?;
    let id = release.lines().find_map(|line| line.strip_prefix("ID="))?;
    Some(("distribution".to_owned(), id.trim_matches(['"', '\'']).to_owned()))
}

/// What advice goes by.
pub(crate) fn settings() -> BTreeMap<String, String> {
    let read = |name: &str| {
        let value = std::fs::read_to_string(format!("/sys/module/zfs/parameters/{name}")).ok()?;
        Some((name.to_owned(), value.trim().to_owned()))
    };
    read("zfs_multilist_num_sublists").into_iter().chain(distribution()).collect()
}

fn cpu_ns(clock: ClockId) -> u64 {
    clock.now().map_or(0, |time| Duration::from(time).as_nanos() as u64)
}

pub(crate) fn process_cpu_ns() -> u64 {
    cpu_ns(ClockId::CLOCK_PROCESS_CPUTIME_ID)
}

pub(crate) fn thread_cpu_ns() -> u64 {
    cpu_ns(ClockId::CLOCK_THREAD_CPUTIME_ID)
}

/// glibc keeps what is freed, and one large program's symbols would stay with a long trace for good.
pub(crate) fn return_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the calls take no pointer.
    unsafe {
        // With a fixed threshold, large blocks get mappings of their own, which end when they are freed.
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::malloc_trim(0);
    }
}
