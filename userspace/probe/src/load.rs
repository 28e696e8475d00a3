//! Configures the programs and loads them into the kernel.

use crate::skeleton::{LockscopeSkel, LockscopeSkelBuilder, OpenLockscopeSkel};
use crate::{Error, abi, error, kernel};
use libbpf_rs::OpenObject;
use libbpf_rs::skel::{OpenSkel, SkelBuilder};
use std::mem::MaybeUninit;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Where libbpf keeps the loaded object; it outlives the [`crate::Probes`].
pub type Storage = MaybeUninit<OpenObject>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Whatever this thread of ours forks, and its descendants.
    Launched {
        launcher_tid: u32,
    },
    Pid(u32),
    Cgroup {
        id: u64,
    },
    All,
}

#[derive(Clone, Debug)]
pub struct Config {
    pub scope: Scope,
    pub futex_calls: bool,
    pub multiple_uprobes: bool,
    /// Without them there is no timer, and stacks are copied in small pieces.
    pub lockless_user_reads: bool,
    /// Rows with a histogram that one drain can bring.
    pub capacity: Option<u32>,
    pub kernel: kernel::KernelPrograms,
}

/// Each row takes about 800 bytes of kernel memory, twice.
const MAX_CAPACITY: u32 = 1 << 18;

fn settings(config: &Config) -> Result<abi::settings, Error> {
    let namespace =
        std::fs::metadata("/proc/self/ns/pid").map_err(Error::failed("read /proc/self/ns/pid"))?;
    let (scope, target_pid, cgroup_id) = match config.scope {
        Scope::Launched { .. } => (abi::scope::SCOPE_COMMAND, 0, 0),
        Scope::Pid(pid) => (abi::scope::SCOPE_PID, pid, 0),
        Scope::Cgroup { id } => (abi::scope::SCOPE_CGROUP, 0, id),
        Scope::All => (abi::scope::SCOPE_ALL, 0, 0),
    };
    Ok(abi::settings {
        cgroup_id,
        address_mask: lockscope_model::code_address_mask(),
        scope: scope.0,
        pid_namespace: namespace.ino() as u32,
        own_pid: std::process::id(),
        target_pid,
        has_wait_queues: config.kernel.wait_queues.into(),
        samples_holds: config.kernel.samples_holds.into(),
        guards_user_reads: (!config.lockless_user_reads).into(),
        makes_tail_call: 0,
    })
}

fn configure(open: &mut OpenLockscopeSkel<'_>, config: &Config) -> Result<(), Error> {
    if let Some(constants) = open.maps.rodata_data.as_deref_mut() {
        constants.settings = settings(config)?;
    }
    if let Some(capacity) = config.capacity {
        for table in [&mut open.maps.timings_even, &mut open.maps.timings_odd] {
            table.set_max_entries(capacity.clamp(1, MAX_CAPACITY)).map_err(Error::of_loading)?;
        }
    }
    kernel::choose_programs(open, &config.kernel);
    let programs = &mut open.progs;
    programs.on_header_probes.set_autoload(config.multiple_uprobes);
    programs.on_header_probe.set_autoload(!config.multiple_uprobes);
    programs.on_timer.set_autoload(config.lockless_user_reads);
    programs.on_syscall_entry.set_autoload(config.futex_calls);
    programs.on_syscall_exit.set_autoload(config.futex_calls);
    Ok(())
}

pub(crate) fn load<'a>(storage: &'a mut Storage, config: &Config) -> Result<LockscopeSkel<'a>, Error> {
    if !Path::new("/sys/kernel/btf/vmlinux").exists() {
        return Err(Error::NoBtf);
    }
    error::capture_log();
    let mut open = LockscopeSkelBuilder::default().open(storage).map_err(Error::of_loading)?;
    configure(&mut open, config)?;
    open.load().map_err(Error::of_loading)
}
