//! What this machine allows, what is lost without each part, and the fix.

use crate::{Scope, Session, Target, TraceOptions, privileges};
use lockscope_model::BlindSpot;
use lockscope_probe::kernel::{Features, SpinlockWaits};
use lockscope_symbols::kernel::Kallsyms;
use serde::Serialize;
use std::process::Command;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Capability {
    pub name: &'static str,
    pub present: bool,
    /// Nothing can be traced without it.
    pub required: bool,
    /// Why it is absent, where the system said.
    pub reason: Option<String>,
    pub lost_without: String,
    pub fix: &'static str,
}

impl Capability {
    fn new(name: &'static str, present: bool, lost_without: &str, fix: &'static str) -> Self {
        Self { name, present, required: false, reason: None, lost_without: lost_without.to_owned(), fix }
    }

    /// One whose absence a report states, in the same words.
    fn against(name: &'static str, present: bool, gap: &BlindSpot, fix: &'static str) -> Self {
        Self::new(name, present, gap.text().trim_end_matches('.'), fix)
    }

    fn required(self) -> Self {
        Self { required: true, ..self }
    }

    fn because(self, error: Option<impl ToString>) -> Self {
        Self { reason: error.map(|error| error.to_string()), ..self }
    }
}

/// Tries each capability for real, which includes a short trace.
pub fn capabilities() -> Vec<Capability> {
    let (features, symbols) = (Features::probe(), Kallsyms::read());
    let target = Target { scope: Scope::Command, command: Some(Command::new("true")), duration: None };
    let trace = Session::start(target, &TraceOptions::default()).and_then(Session::finish);
    let refused = BlindSpot::KernelProgramsRefused { cause: None };
    let loads_all =
        trace.as_ref().is_ok_and(|end| !end.snapshot.blind_spots.iter().any(|spot| spot.is_like(&refused)));
    let failure = trace.err();
    let timer_refusal = lockscope_probe::try_timer().err();
    let uprobe_refusal = lockscope_probe::try_uprobes(!features.has_multiple_uprobes()).err();
    let mounts = std::fs::read_to_string("/proc/mounts").unwrap_or_default();
    let is_safe = !features.sleeps_in_tracepoints();
    let nothing = "Nothing can be traced";
    let fentry_refusal = features.try_fentry().err();
    let (sees_waits, spinlocks) = (features.has_contention_tracepoints(), features.spinlock_waits());
    vec![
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
            failure.is_none(),
            nothing,
            if privileges::can_trace() && features.has_btf() && is_safe {
                "Use Linux 6.1 or later, outside lockdown; a container needs --privileged."
            } else {
                "Meet the needs above."
            },
        )
        .required()
        .because(failure),
        Capability::new(
            "other-users",
            privileges::can_read_any_process(),
            "The locks and functions of other users' processes have no names",
            "Run lockscope with sudo, or give it CAP_SYS_PTRACE.",
        ),
        Capability::new(
            "timer-samples",
            timer_refusal.is_none(),
            "Holds and spinning of unmodified programs are not measured",
            "Run lockscope with sudo, give it CAP_SYS_ADMIN, or set kernel.perf_event_paranoid to 2. In a \
             container, allow perf_event_open.",
        )
        .because(timer_refusal),
        Capability::new(
            "lockless-user-reads",
            features.has_lockless_user_reads(),
            "Holds and spinning of unmodified programs are not measured: this kernel could hang if an \
             interrupt read a program's memory",
            "Use Linux 6.1.36 or a later 6.1, or else 6.3.10 or later.",
        ),
        Capability::new(
            "uprobes",
            uprobe_refusal.is_none(),
            "The probe header is not seen in programs",
            "Run lockscope with sudo or give it CAP_SYS_ADMIN, on a kernel built with CONFIG_UPROBE_EVENTS.",
        )
        .because(uprobe_refusal),
        Capability::new(
            "cgroup-v2",
            mounts.contains(" cgroup2 "),
            "--cgroup does not work",
            "Mount it: mount -t cgroup2 none /sys/fs/cgroup/unified",
        ),
        Capability::against(
            "kernel-lock-programs",
            loads_all,
            &refused,
            "Meet the needs above. If they are met, report it with the output of uname -a.",
        ),
        Capability::against(
            "kernel-addresses",
            !symbols.is_empty(),
            &BlindSpot::KernelAddressesHidden,
            "Run lockscope with sudo or give it CAP_SYSLOG, and set kernel.kptr_restrict to 0 or 1.",
        ),
        Capability::against(
            "contention-tracepoints",
            sees_waits,
            &BlindSpot::NoContentionTracepoints,
            "Use Linux 6.1 or later, and do not list them in LOCKSCOPE_WITHOUT.",
        ),
        Capability::against(
            "spinlock-waits",
            sees_waits && spinlocks != SpinlockWaits::Hidden,
            &BlindSpot::NoSpinlockWaits,
            "Give the guest paravirtual spinlocks (KVM: kvm-pv-unhalt), or hide the hypervisor flag from it.",
        ),
        Capability::against(
            "first-spinlock-waiter",
            sees_waits && spinlocks == SpinlockWaits::AllSeen,
            &BlindSpot::NoFirstSpinlockWaiter,
            "Only paravirtual spinlocks show it. In your own modules, use the probe header.",
        ),
        Capability::against(
            "contended-release",
            features.has_contended_release(),
            &BlindSpot::NoContendedRelease,
            "Use Linux 7.2 or later.",
        ),
        Capability::against(
            "fentry",
            fentry_refusal.is_none(),
            &BlindSpot::NoFentry { cause: None, shows_contended_holds: false },
            "Use a kernel with CONFIG_DYNAMIC_FTRACE_WITH_DIRECT_CALLS whose security policy allows them.",
        )
        .because(fentry_refusal),
        Capability::against(
            "kernel-variables",
            // Hidden addresses hide the variables too, which is no fault of the kernel's build.
            symbols.has_variables() || symbols.is_empty(),
            &BlindSpot::NoKernelVariables,
            "Use a kernel built with CONFIG_KALLSYMS_ALL.",
        ),
        Capability::new(
            "slab-names",
            features.has_slab_lookup() || (cfg!(target_arch = "x86_64") && symbols.has_variables()),
            "Kernel locks in slab objects are named after a function that takes them, not as struct.member",
            "Use Linux 6.13 or later, or on x86-64 a kernel built with CONFIG_KALLSYMS_ALL.",
        ),
    ]
}
