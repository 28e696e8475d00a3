//! Why tracing cannot start or go on, and what to do about it.

use libbpf_rs::{ErrorKind, PrintLevel};
use std::sync::{Mutex, PoisonError};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "tracing needs privileges that this process lacks. Run it with sudo, or give it CAP_BPF and \
         CAP_PERFMON; `lockscope doctor` shows what is missing"
    )]
    Privilege,
    #[error(
        "this kernel publishes no BTF type information (/sys/kernel/btf/vmlinux). Use a kernel built with \
         CONFIG_DEBUG_INFO_BTF=y, as those of the major distributions are; in a container, mount /sys"
    )]
    NoBtf,
    #[error(
        "the kernel refused the BPF programs ({cause}). lockscope needs Linux 6.1 or later; `lockscope \
         doctor` shows what this machine allows{log}"
    )]
    Refused { cause: String, log: String },
    #[error(
        "tracing could hang this PREEMPT_RT kernel, because its BPF code takes locks that sleep. Use Linux \
         6.12 or later, or a kernel without PREEMPT_RT"
    )]
    SleepsInTracepoints,
    #[error("cannot {action}: {cause}")]
    Failed { action: &'static str, cause: String },
}

impl Error {
    pub(crate) fn of_loading(error: libbpf_rs::Error) -> Self {
        let log = std::mem::take(&mut *LOG.lock().unwrap_or_else(PoisonError::into_inner));
        // The verifier rejects with EACCES, which shares its kind with EPERM.
        if error.kind() == ErrorKind::PermissionDenied && !log.contains("PROG LOAD LOG") {
            return Self::Privilege;
        }
        let lines: Vec<&str> = log.lines().collect();
        let log = lines[lines.len().saturating_sub(LOG_LINES)..].iter().flat_map(|line| ["\n  ", line]);
        Self::Refused { cause: error.to_string(), log: log.collect() }
    }

    pub fn failed<E: std::fmt::Display>(action: &'static str) -> impl Fn(E) -> Self {
        move |cause| Self::Failed { action, cause: format!("{cause:#}") }
    }
}

const LOG_LINES: usize = 12;
const LOG_BYTES: usize = 1 << 20;
static LOG: Mutex<String> = Mutex::new(String::new());

/// Keeps libbpf's warnings for the error message; on standard error they would break the TUI.
pub(crate) fn capture_log() {
    LOG.lock().unwrap_or_else(PoisonError::into_inner).clear();
    libbpf_rs::set_print(Some((PrintLevel::Warn, |_, message| {
        let mut log = LOG.lock().unwrap_or_else(PoisonError::into_inner);
        if log.len() < LOG_BYTES {
            log.push_str(&message);
        }
    })));
}
