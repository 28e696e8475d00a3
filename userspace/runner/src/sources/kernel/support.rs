//! What this kernel offers for its own locks. Each is probed, never inferred from a version.

use crate::capability::Capability;
use lockscope_model::{BlindSpot, Snapshot};
use lockscope_probe::{Features, Hypervisor, hypervisor};
use lockscope_symbols::kernel::Kallsyms;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum SpinlockWaits {
    AllSeen,
    /// The first waiter spins before it reaches the tracepoint.
    FirstWaiterHidden,
    /// A guest without paravirtual spinlocks never reaches it.
    Hidden,
}

pub(super) struct Support {
    pub contention_tracepoints: bool,
    pub contended_release: bool,
    pub slab_lookup: bool,
    /// Lock debugging sends every acquisition of a mutex down the path that has the tracepoints.
    pub debugs_locks: bool,
    /// Where unlocking is inlined, an acquisition could be seen but never its release.
    pub spinlock_holds: bool,
    spinlock_waits: SpinlockWaits,
}

impl Support {
    pub fn of(kernel: &Features) -> Self {
        let has = |feature, type_name| kernel.allows(feature) && kernel.has_type(type_name);
        let contention_tracepoints = has("contention-tracepoints", "btf_trace_contention_begin");
        let unlocks = ["", "_bh", "_irq", "_irqrestore"].map(|form| format!("_raw_spin_unlock{form}"));
        Self {
            contention_tracepoints,
            contended_release: contention_tracepoints
                && has("contended-release", "btf_trace_contended_release"),
            slab_lookup: kernel.has_type("bpf_get_kmem_cache"),
            debugs_locks: kernel.has_type("mutex_lock_nested"),
            spinlock_holds: unlocks.iter().all(|function| kernel.has_type(function)),
            spinlock_waits: spinlock_waits(
                hypervisor(),
                kernel.has_type("pv_node"),
                kernel.has_type("pv_info"),
            ),
        }
    }

    /// Of two gaps where one implies the other, a report mentions only the first.
    pub fn hidden_waits(&self) -> Option<BlindSpot> {
        match self.spinlock_waits {
            _ if !self.contention_tracepoints => Some(BlindSpot::NoContentionTracepoints),
            SpinlockWaits::Hidden => Some(BlindSpot::NoSpinlockWaits),
            SpinlockWaits::FirstWaiterHidden => Some(BlindSpot::NoFirstSpinlockWaiter),
            SpinlockWaits::AllSeen => None,
        }
    }
}

/// Follows the choice that an x86 kernel makes as it boots.
fn spinlock_waits(
    hypervisor: Option<Hypervisor>,
    has_paravirt_locks: bool,
    has_paravirt: bool,
) -> SpinlockWaits {
    match hypervisor.filter(|_| has_paravirt) {
        None => SpinlockWaits::FirstWaiterHidden,
        Some(host) if !host.can_unhalt || !has_paravirt_locks => SpinlockWaits::Hidden,
        Some(host) if host.dedicates_cpus => SpinlockWaits::FirstWaiterHidden,
        Some(_) => SpinlockWaits::AllSeen,
    }
}

pub(in crate::sources) fn capabilities(features: &Features, trace: Option<&Snapshot>) -> Vec<Capability> {
    let (support, symbols) = (Support::of(features), Kallsyms::read());
    let (sees_waits, spinlocks) = (support.contention_tracepoints, support.spinlock_waits);
    let refused = BlindSpot::KernelProgramsRefused { cause: None };
    let loads_all = trace.is_some_and(|trace| !trace.blind_spots.iter().any(|spot| spot.is_like(&refused)));
    let fentry_refusal = features.try_fentry().err();
    vec![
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
            support.contended_release,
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
            support.slab_lookup || (cfg!(target_arch = "x86_64") && symbols.has_variables()),
            "Kernel locks in slab objects are named after a function that takes them, not as struct.member",
            "Use Linux 6.13 or later, or on x86-64 a kernel built with CONFIG_KALLSYMS_ALL.",
        ),
    ]
}
