//! The kernel's own accounts of BPF run time and CPU time.

use anyhow::{Context, Result, ensure};
use libbpf_rs::libbpf_sys;
use libbpf_rs::query::ProgInfoIter;
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;
use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::{FromRawFd, OwnedFd};
use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug, Default)]
pub struct Runs {
    pub count: f64,
    pub ns: f64,
}

/// What a profiler has spent on a load.
pub struct Account {
    /// By the program's name, of which the kernel keeps 15 characters.
    pub programs: BTreeMap<String, Runs>,
    pub process_ns: f64,
    /// The CPU time that the machine used, and all that it had.
    pub busy_ns: f64,
    pub machine_ns: f64,
}

impl Account {
    /// The accounting slows every program, so it is on only here.
    pub fn of(profiler: u32, load: impl FnOnce() -> Result<f64>) -> Result<Self> {
        // SAFETY: the call takes no pointer.
        let descriptor = unsafe { libbpf_sys::bpf_enable_stats(libbpf_sys::BPF_STATS_RUN_TIME) };
        ensure!(descriptor >= 0, "cannot turn on the accounting of BPF programs; run this as root");
        // SAFETY: the call has just opened it, and nothing else owns it.
        let _accounting = unsafe { OwnedFd::from_raw_fd(descriptor) };
        let clock = clock_getcpuclockid(Pid::from_raw(profiler as i32))?;
        let process_ns = || clock.now().map(|time| Duration::from(time).as_nanos() as f64);

        let ids = programs_held_by(profiler)?;
        let (before, process_before, machine_before) = (programs(&ids), process_ns()?, MachineTime::now()?);
        let began = Instant::now();
        load()?;
        let machine_ns =
            began.elapsed().as_nanos() as f64 * std::thread::available_parallelism()?.get() as f64;
        let (mut programs, machine) = (programs(&ids), MachineTime::now()?);
        for (name, runs) in &mut programs {
            let earlier = before.get(name).copied().unwrap_or_default();
            *runs = Runs { count: runs.count - earlier.count, ns: runs.ns - earlier.ns };
        }
        let busy_ns = machine.busy_ns - machine_before.busy_ns;
        Ok(Self { programs, process_ns: process_ns()? - process_before, busy_ns, machine_ns })
    }

    pub fn program(&self, name: &str) -> Result<Runs> {
        self.programs.get(name).copied().with_context(|| format!("no program is named {name}"))
    }

    pub fn bpf_ns(&self) -> f64 {
        self.programs.values().map(|runs| runs.ns).sum()
    }

    /// The programs that took a twentieth of the BPF time or more.
    pub fn profile(&self) -> String {
        let large = self.programs.iter().filter(|(_, runs)| runs.ns > self.bpf_ns() / 20.0);
        let parts =
            large.map(|(name, runs)| format!("{name} {} x {:.0} ns", runs.count, runs.ns / runs.count));
        let process = format!("process {:.1} ms", self.process_ns / 1e6);
        parts.chain([process]).collect::<Vec<_>>().join(", ")
    }
}

/// Other tools may have programs running too.
fn programs_held_by(pid: u32) -> Result<BTreeSet<u32>> {
    let id_in = |entry: std::fs::DirEntry| {
        let info = std::fs::read_to_string(entry.path()).ok()?;
        info.lines().find_map(|line| line.strip_prefix("prog_id:")?.trim().parse().ok())
    };
    let ids: BTreeSet<u32> =
        std::fs::read_dir(format!("/proc/{pid}/fdinfo"))?.flatten().filter_map(id_in).collect();
    ensure!(
        !ids.is_empty(),
        "process {pid} holds no BPF program, so its cost would read as zero; check that the profiler still runs"
    );
    Ok(ids)
}

fn programs(ids: &BTreeSet<u32>) -> BTreeMap<String, Runs> {
    let mut found = BTreeMap::<String, Runs>::new();
    for program in ProgInfoIter::default().filter(|program| ids.contains(&program.id)) {
        let runs = found.entry(program.name.to_string_lossy().into_owned()).or_default();
        runs.count += program.run_cnt as f64;
        runs.ns += program.run_time_ns as f64;
    }
    found
}

pub struct MachineTime {
    busy_ns: f64,
    stolen_ns: f64,
}

impl MachineTime {
    pub fn now() -> Result<Self> {
        const TICK_NS: f64 = 1e7;
        let stat = std::fs::read_to_string("/proc/stat")?;
        let ticks =
            stat.split_whitespace().skip(1).take(8).map(str::parse).collect::<Result<Vec<f64>, _>>()?;
        let &[user, nice, system, _idle, _waiting, hard, soft, stolen] = ticks.as_slice() else {
            anyhow::bail!("/proc/stat has too few fields");
        };
        Ok(Self { busy_ns: (user + nice + system + hard + soft) * TICK_NS, stolen_ns: stolen * TICK_NS })
    }

    pub fn stolen_share_since(&self) -> Result<f64> {
        let now = Self::now()?;
        let stolen_ns = now.stolen_ns - self.stolen_ns;
        Ok(stolen_ns / (stolen_ns + now.busy_ns - self.busy_ns))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_without_programs_is_an_error_and_not_free_of_cost() {
        let error = programs_held_by(std::process::id()).unwrap_err();
        assert!(error.to_string().contains("holds no BPF program"), "{error}");
    }
}
