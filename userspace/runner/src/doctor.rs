//! What this machine allows.

use crate::capability::Capability;
use crate::session::Session;
use crate::{Scope, Target, TraceOptions, privileges, sources};
use lockscope_probe::Features;
use std::process::Command;

/// Tries each capability for real, which includes a short trace.
pub fn capabilities() -> Vec<Capability> {
    let features = Features::probe();
    let target = Target { scope: Scope::Command, command: Some(Command::new("true")), duration: None };
    let trace = Session::start(target, &TraceOptions::default()).and_then(Session::finish);
    let mounts = std::fs::read_to_string("/proc/mounts").unwrap_or_default();
    let is_safe = !features.sleeps_in_tracepoints();
    let nothing = "Nothing can be traced";
    let mut all = vec![
        Capability::new(
            "privileges",
            privileges::can_trace(),
            nothing,
            "Run lockscope with sudo, or give it CAP_BPF and CAP_PERFMON.",
        )
        .required(),
        Capability::new("btf", features.has_btf(), nothing, "Use a kernel built with CONFIG_DEBUG_INFO_BTF.")
            .required(),
        Capability::new(
            "safe-tracepoints",
            is_safe,
            "Nothing is traced: on this PREEMPT_RT kernel, BPF takes locks that sleep where nothing may",
            "Use Linux 6.12 or later, or a kernel without PREEMPT_RT.",
        )
        .required(),
        Capability::new(
            "bpf-programs",
            trace.is_ok(),
            nothing,
            if privileges::can_trace() && features.has_btf() && is_safe {
                "Use Linux 6.1 or later, outside lockdown; a container needs --privileged."
            } else {
                "Meet the needs above."
            },
        )
        .required()
        .because(trace.as_ref().err()),
        Capability::new(
            "other-users",
            privileges::can_read_any_process(),
            "The locks and functions of other users' processes have no names",
            "Run lockscope with sudo, or give it CAP_SYS_PTRACE.",
        ),
        Capability::new(
            "cgroup-v2",
            mounts.contains(" cgroup2 "),
            "--cgroup does not work",
            "Mount it: mount -t cgroup2 none /sys/fs/cgroup/unified",
        ),
    ];
    all.extend(sources::capabilities(&features, trace.as_ref().ok().map(|end| &end.snapshot)));
    all
}
