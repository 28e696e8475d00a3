//! The CPU time that the target could have had besides its own, which bounds what a fix can gain.

use crate::machine;
use lockscope_model::{CpuSupply, Snapshot};
use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;
use procfs::process::Process;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// Of a large target, so many processes and threads stand for all.
const MOST_PROCESSES: usize = 4;
const MOST_THREADS: usize = 256;

/// In clock ticks.
#[derive(Clone, Copy, Default)]
struct Unused {
    idle: u64,
    stolen: u64,
}

#[derive(Default)]
pub(super) struct Meter {
    /// By CPU, at the start of the interval.
    unused: BTreeMap<usize, Unused>,
    allowed: BTreeSet<usize>,
    /// In CPUs.
    quota: Option<f64>,
}

impl Meter {
    /// Until the target has been seen, it has the limits that a command inherits.
    pub fn start() -> Self {
        let mut meter = Self { unused: unused(), ..Self::default() };
        meter.notice([std::process::id()].into_iter());
        meter
    }

    /// The limits are gone once a process has ended, so they are read along the way.
    pub fn notice(&mut self, processes: impl Iterator<Item = u32>) {
        let processes: Vec<u32> = processes.take(MOST_PROCESSES).collect();
        let mut allowed = BTreeSet::new();
        for thread in processes.iter().flat_map(|&pid| machine::threads_of(pid)).take(MOST_THREADS) {
            let set = sched_getaffinity(Pid::from_raw(thread as i32)).unwrap_or_else(|_| CpuSet::new());
            allowed.extend(self.unused.keys().filter(|&&cpu| set.is_set(cpu) == Ok(true)));
            if allowed.len() == self.unused.len() {
                break;
            }
        }
        let cgroups = processes.iter().find_map(|&pid| Process::new(pid as i32).ok()?.cgroups().ok());
        if let Some(cgroups) = cgroups.filter(|_| !allowed.is_empty()) {
            let of_cpu = cgroups.into_iter().filter_map(|group| match &group.controllers[..] {
                [] => Some(format!("/sys/fs/cgroup{}", group.pathname)),
                all => {
                    all.contains(&"cpu".to_owned()).then(|| format!("/sys/fs/cgroup/cpu{}", group.pathname))
                }
            });
            self.quota = of_cpu.filter_map(|folder| least_quota(Path::new(&folder))).reduce(f64::min);
            self.allowed = allowed;
        }
    }

    pub fn close_interval(&mut self, snapshot: &Snapshot) -> Option<CpuSupply> {
        let before = std::mem::replace(&mut self.unused, unused());
        let spans = self.allowed.iter().filter_map(|cpu| Some((before.get(cpu)?, self.unused.get(cpu)?)));
        let sum_ns = |part: fn(&Unused) -> u64| {
            let ticks: u64 = spans.clone().map(|(from, to)| part(to).saturating_sub(part(from))).sum();
            ticks * (1_000_000_000 / procfs::ticks_per_second())
        };
        let (cpus, own_ns) = (Some(spans.clone().count()).filter(|&cpus| cpus > 0)?, snapshot.cpu_time_ns?);
        let left_ns = (snapshot.duration_ns * cpus as u64).saturating_sub(own_ns + sum_ns(|it| it.stolen));
        let free_ns = sum_ns(|it| it.idle).min(left_ns);
        let others_ns = (left_ns - free_ns).saturating_sub(snapshot.overhead_cpu_ns.unwrap_or(0));
        // A quota is the target's alone, so other work has no part in it.
        Some(
            match self.quota.map(|cpus| ((cpus * snapshot.duration_ns as f64) as u64).saturating_sub(own_ns))
            {
                Some(of_quota_ns) if of_quota_ns < free_ns => {
                    CpuSupply { free_ns: of_quota_ns, others_ns: 0 }
                }
                _ => CpuSupply { free_ns, others_ns },
            },
        )
    }
}

/// By the CPU's number, which `procfs` leaves out. Its idle time includes waiting for I/O.
fn unused() -> BTreeMap<usize, Unused> {
    let of_cpu = |line: &str| {
        let mut fields = line.strip_prefix("cpu")?.split(' ').map(str::parse::<u64>);
        let (cpu, ticks) = (fields.next()?.ok()?, fields.flatten().collect::<Vec<_>>());
        Some((cpu as usize, Unused { idle: ticks.get(3)? + ticks.get(4)?, stolen: *ticks.get(7)? }))
    };
    fs::read_to_string("/proc/stat").unwrap_or_default().lines().filter_map(of_cpu).collect()
}

/// Of a cgroup of either version and those above it, in CPUs.
fn least_quota(cgroup: &Path) -> Option<f64> {
    let quota = |folder: &Path| {
        let files = ["cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"];
        let text: String =
            files.iter().filter_map(|file| fs::read_to_string(folder.join(file)).ok()).collect();
        // No limit is `max` or `-1`.
        let mut numbers = text.split_whitespace().map(|word| word.parse::<u32>().ok().map(f64::from));
        Some(numbers.next()?? / numbers.next()??)
    };
    cgroup.ancestors().filter_map(quota).reduce(f64::min)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_quota_on_the_way_up_counts() {
        let root = tempfile::tempdir().unwrap();
        let (outer, inner) = (root.path().join("outer"), root.path().join("outer/inner"));
        fs::create_dir_all(&inner).unwrap();
        fs::write(inner.join("cpu.max"), "max 100000\n").unwrap();
        assert_eq!(least_quota(&inner), None);
        fs::write(outer.join("cpu.cfs_quota_us"), "150000\n").unwrap();
        fs::write(outer.join("cpu.cfs_period_us"), "100000\n").unwrap();
        assert_eq!(least_quota(&inner), Some(1.5));
        fs::write(inner.join("cpu.max"), "50000 100000\n").unwrap();
        assert_eq!(least_quota(&inner), Some(0.5));
    }
}
