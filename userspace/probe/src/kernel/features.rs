//! What this kernel offers for its own locks. Each is probed, never inferred from a version.

use super::hazards;
use libbpf_rs::btf::{Btf, BtfType};
use libbpf_rs::libbpf_sys as sys;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

/// Names, with commas between them, of features to do without.
const WITHOUT: &str = "LOCKSCOPE_WITHOUT";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpinlockWaits {
    AllSeen,
    /// The first waiter spins before it reaches the tracepoint.
    FirstWaiterHidden,
    /// A guest without paravirtual spinlocks never reaches it.
    Hidden,
}

pub struct Features {
    btf: Option<Btf<'static>>,
    without: String,
}

impl Features {
    pub fn probe() -> Self {
        crate::error::capture_log();
        Self { btf: Btf::from_vmlinux().ok(), without: std::env::var(WITHOUT).unwrap_or_default() }
    }

    pub fn has_btf(&self) -> bool {
        self.btf.is_some()
    }

    pub fn has_contention_tracepoints(&self) -> bool {
        self.allows("contention-tracepoints") && self.has_type("btf_trace_contention_begin")
    }

    pub fn has_contended_release(&self) -> bool {
        self.has_contention_tracepoints()
            && self.allows("contended-release")
            && self.has_type("btf_trace_contended_release")
    }

    /// Then nothing may be attached.
    pub fn sleeps_in_tracepoints(&self) -> bool {
        self.btf.as_ref().is_some_and(hazards::sleeps_in_tracepoints)
    }

    /// Whether the programs can read a target's memory at any time, and into any buffer.
    pub fn has_lockless_user_reads(&self) -> bool {
        self.allows("lockless-user-reads")
            && !(hazards::user_reads_take_a_lock() && self.has_type("__check_object_size"))
    }

    /// One link for many uprobes, from Linux 6.6.
    pub fn has_multiple_uprobes(&self) -> bool {
        self.has_type("bpf_uprobe_multi_link")
    }

    pub fn has_slab_lookup(&self) -> bool {
        self.has_type("bpf_get_kmem_cache")
    }

    /// Lock debugging sends every acquisition of a mutex down the path that has the tracepoints.
    pub fn has_lock_debugging(&self) -> bool {
        self.has_type("mutex_lock_nested")
    }

    /// Where unlocking is inlined, an acquisition could be seen but never its release.
    pub fn has_spinlock_holds(&self) -> bool {
        ["", "_bh", "_irq", "_irqrestore"]
            .iter()
            .all(|form| self.has_type(&format!("_raw_spin_unlock{form}")))
    }

    /// Functions are among the types.
    pub fn has_type(&self, name: &str) -> bool {
        self.type_id(name).is_some()
    }

    pub fn spinlock_waits(&self) -> SpinlockWaits {
        spinlock_waits(super::arch::hypervisor(), self.has_type("pv_node"), self.has_type("pv_info"))
    }

    /// Loads and attaches an empty program, because a policy may refuse what the kernel has.
    pub fn try_fentry(&self) -> io::Result<()> {
        if !self.allows("fentry") {
            return Err(io::Error::other(format!("turned off by {WITHOUT}")));
        }
        let target = self.type_id("mutex_lock_killable").ok_or(io::ErrorKind::Unsupported)?;
        let instruction = |code: u32| sys::bpf_insn { code: code as u8, ..Default::default() };
        let return_zero = [sys::BPF_ALU64 | sys::BPF_MOV, sys::BPF_JMP | sys::BPF_EXIT].map(instruction);
        let mut options = sys::bpf_prog_load_opts {
            sz: size_of::<sys::bpf_prog_load_opts>() as _,
            expected_attach_type: sys::BPF_TRACE_FENTRY,
            attach_btf_id: target,
            ..Default::default()
        };
        let (name, licence) = (c"lockscope_try".as_ptr(), c"Dual MIT/GPL".as_ptr());
        // SAFETY: the strings, the two instructions and the options all outlive the call.
        let program = descriptor(unsafe {
            sys::bpf_prog_load(
                sys::BPF_PROG_TYPE_TRACING,
                name,
                licence,
                return_zero.as_ptr(),
                2,
                &mut options,
            )
        })?;
        // SAFETY: a null name asks for the target that the program was loaded for.
        descriptor(unsafe { sys::bpf_raw_tracepoint_open(std::ptr::null(), program.as_raw_fd()) }).map(drop)
    }

    fn allows(&self, feature: &str) -> bool {
        !self.without.split([',', ' ']).any(|name| name.eq_ignore_ascii_case(feature))
    }

    fn type_id(&self, name: &str) -> Option<u32> {
        Some(self.btf.as_ref()?.type_by_name::<BtfType<'_>>(name)?.type_id().into())
    }
}

fn descriptor(result: i32) -> io::Result<OwnedFd> {
    if result < 0 {
        return Err(io::Error::from_raw_os_error(-result));
    }
    // SAFETY: libbpf has just opened it, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(result) })
}

/// What the machine below the kernel says about spinlocks.
#[derive(Clone, Copy, Debug)]
pub struct Hypervisor {
    /// A waiting virtual CPU can halt, and be woken by the holder.
    pub can_unhalt: bool,
    pub dedicates_cpus: bool,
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
