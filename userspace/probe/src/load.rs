//! Configures the programs and loads them into the kernel.

use crate::skeleton::{LockscopeSkel, LockscopeSkelBuilder};
use crate::{Error, Unloaded, abi, error, hypervisor};
use libbpf_rs::OpenObject;
use libbpf_rs::skel::{OpenSkel, SkelBuilder};
use nix::time::ClockId;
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
    /// Without them, stacks are copied in small pieces.
    pub lockless_user_reads: bool,
    /// Rows with a histogram that one drain can bring.
    pub capacity: Option<u32>,
}

/// Each row takes about 800 bytes of kernel memory, twice.
const MAX_CAPACITY: u32 = 1 << 18;

/// What it takes to reach a program, in the order of `enum trap`. The benchmark measures these.
fn trap_ns() -> [u32; 3] {
    // The first includes a program's entry, up to its first reading of the clock. A hypervisor delivers each
    // timer interrupt, and sets the next.
    [40, 450, if hypervisor().is_some() { 4000 } else { 1500 }]
}

fn settings(config: &Config) -> Result<abi::settings, Error> {
    let namespace =
        std::fs::metadata("/proc/self/ns/pid").map_err(Error::failed("read /proc/self/ns/pid"))?;
    let (scope, target_pid, cgroup_id) = match config.scope {
        Scope::Launched { .. } => (abi::scope::SCOPE_COMMAND, 0, 0),
        Scope::Pid(pid) => (abi::scope::SCOPE_PID, pid, 0),
        Scope::Cgroup { id } => (abi::scope::SCOPE_CGROUP, 0, id),
        Scope::All => (abi::scope::SCOPE_ALL, 0, 0),
    };
    let tick = ClockId::CLOCK_MONOTONIC_COARSE.res().map_err(std::io::Error::from);
    let tick_ns = tick.map_err(Error::failed("read the length of the kernel's tick"))?.tv_nsec() as u32;
    let ticks_in_round = f64::from(1 << abi::limits::THINNING_PERIOD_BITS.0) / f64::from(tick_ns);
    Ok(abi::settings {
        cgroup_id,
        address_mask: lockscope_model::code_address_mask(),
        scope: scope.0,
        pid_namespace: namespace.ino() as u32,
        own_pid: std::process::id(),
        target_pid,
        guards_user_reads: (!config.lockless_user_reads).into(),
        seed: rand::random(),
        tick_ns,
        round_bits: ticks_in_round.log2().round() as u32,
        trap_ns: trap_ns(),
        unused: 0,
    })
}

fn configure(open: &mut Unloaded<'_>, config: &Config) -> Result<(), Error> {
    if let Some(constants) = open.maps.rodata_data.as_deref_mut() {
        constants.settings = settings(config)?;
    }
    if let Some(capacity) = config.capacity {
        for table in [&mut open.maps.timings_even, &mut open.maps.timings_odd] {
            table.set_max_entries(capacity.clamp(1, MAX_CAPACITY)).map_err(Error::of_loading)?;
        }
    }
    Ok(())
}

/// `choose` picks the optional programs.
pub(crate) fn load<'a, T>(
    storage: &'a mut Storage,
    config: &Config,
    choose: impl FnOnce(&mut Unloaded<'_>) -> T,
) -> Result<(LockscopeSkel<'a>, T), Error> {
    if !Path::new("/sys/kernel/btf/vmlinux").exists() {
        return Err(Error::NoBtf);
    }
    error::capture_log();
    let mut open = LockscopeSkelBuilder::default().open(storage).map_err(Error::of_loading)?;
    configure(&mut open, config)?;
    let chosen = choose(&mut open);
    Ok((open.load().map_err(Error::of_loading)?, chosen))
}
