//! The machine that trials run on.

use lockscope_model::Machine;

pub fn machine() -> Machine {
    let read = |path| std::fs::read_to_string(path).unwrap_or_default().trim().to_owned();
    let cpuinfo = read("/proc/cpuinfo");
    let model = cpuinfo.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    Machine {
        hostname: read("/proc/sys/kernel/hostname"),
        kernel: read("/proc/sys/kernel/osrelease"),
        architecture: std::env::consts::ARCH.to_owned(),
        cpu_model: model.map(|(_, name)| name.trim().to_owned()).unwrap_or_default(),
        cpus: super::allowed_cpus().len() as u32,
    }
}
