//! What this kernel offers. Each is probed, never inferred from a version.

use crate::hazards;
use libbpf_rs::btf::{Btf, BtfType};
use libbpf_rs::libbpf_sys as sys;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

/// Names, with commas between them, of features to do without.
const WITHOUT: &str = "LOCKSCOPE_WITHOUT";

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

    /// Then nothing may be attached.
    pub fn sleeps_in_tracepoints(&self) -> bool {
        self.btf.as_ref().is_some_and(hazards::sleeps_in_tracepoints)
    }

    /// Whether the programs can read a target's memory at any time, and into any buffer.
    pub fn has_lockless_user_reads(&self) -> bool {
        self.allows("lockless-user-reads")
            && !(hazards::user_reads_take_a_lock() && self.has_type("__check_object_size"))
    }

    /// Functions are among the types.
    pub fn has_type(&self, name: &str) -> bool {
        self.type_id(name).is_some()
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

    /// Unless the user has asked to do without it.
    pub fn allows(&self, feature: &str) -> bool {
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
