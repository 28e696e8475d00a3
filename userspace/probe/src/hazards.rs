//! Faults of some kernels, through which tracing could hang them.

use libbpf_rs::btf::types::{Composite, Func};
use libbpf_rs::btf::{Btf, BtfType};
use std::ops::Range;

/// On `PREEMPT_RT` an ordinary spinlock sleeps, which nothing may do in the scheduler's tracepoints. The
/// programs reach one there if the ring buffer has it (CVE-2024-50138), or if a thread's state comes from
/// `kmalloc`, as it did until the function named here was added.
pub(crate) fn sleeps_in_tracepoints(kernel: &Btf<'_>) -> bool {
    let has_rt_mutex =
        |name: &str| kernel.type_by_name::<Composite<'_>>(name).is_some_and(|it| sleeps(kernel, &it));
    has_rt_mutex("spinlock")
        && (has_rt_mutex("bpf_ringbuf")
            || kernel.type_by_name::<Func<'_>>("bpf_mem_cache_alloc_flags").is_none())
}

/// Whether a spinlock, or a structure's member of that name, is built on an rtmutex.
fn sleeps(kernel: &Btf<'_>, whole: &Composite<'_>) -> bool {
    let locks =
        whole.iter().filter(|member| member.name.is_some_and(|name| name == "lock" || name == "spinlock"));
    let types = locks.filter_map(|member| kernel.type_by_id::<BtfType<'_>>(member.ty));
    let mut parts = types.filter_map(|part| Composite::try_from(part.skip_mods_and_typedefs()).ok());
    parts.any(|part| part.name().is_some_and(|name| name == "rt_mutex_base") || sleeps(kernel, &part))
}

type Version = [u32; 3];

/// These look up the buffer of a hardened read from user memory under `vmap_area_lock`. Their fix left no
/// trace in the kernel's types or symbols, so only the version tells.
const LOCKING_USER_READS: [Range<Version>; 2] = [[5, 19, 0]..[6, 1, 36], [6, 2, 0]..[6, 3, 10]];

pub(crate) fn user_reads_take_a_lock() -> bool {
    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    let texts =
        ["/proc/version_signature", "/proc/sys/kernel/version", "/proc/sys/kernel/osrelease"].map(read);
    has_locking_user_reads(&texts[0], &texts[1], &texts[2])
}

/// Ubuntu and Debian freeze the last number of a release, and give the true one elsewhere.
fn has_locking_user_reads(signature: &str, build: &str, release: &str) -> bool {
    let debians = build.split_once("Debian ").map(|(_, rest)| rest);
    let text = signature.split_whitespace().last().or(debians).unwrap_or(release);
    let mut numbers = text.split(|c: char| !c.is_ascii_digit()).map(|digits| digits.parse().unwrap_or(0));
    let version: Version = std::array::from_fn(|_| numbers.next().unwrap_or(0));
    LOCKING_USER_READS.iter().any(|range| range.contains(&version))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::process::Command;

    /// The types of a kernel that consists of `source`.
    fn would_sleep(source: &str) -> bool {
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join("kernel.c"), source).unwrap();
        let mut clang = Command::new(env!("BPF_CLANG"));
        clang.current_dir(&directory).args(["-target", "bpf", "-g", "-O2", "-c", "kernel.c"]);
        assert!(clang.status().unwrap().success());
        sleeps_in_tracepoints(&Btf::from_path(directory.path().join("kernel.o")).unwrap())
    }

    #[test]
    fn only_a_real_time_kernel_without_both_fixes_would_sleep() {
        let allocator = "int bpf_mem_cache_alloc_flags(void) { return 0; }";
        for (inside_spinlock, ring_lock, allocator, expected) in [
            ("struct raw_spinlock rlock", "spinlock_t", "", false),
            ("struct rt_mutex_base lock", "spinlock_t", allocator, true),
            ("struct rt_mutex_base lock", "struct raw_spinlock", "", true),
            ("struct rt_mutex_base lock", "struct raw_spinlock", allocator, false),
        ] {
            let source = format!(
                "struct raw_spinlock {{ int word; }}; struct rt_mutex_base {{ void *owner; }};
                 typedef struct spinlock {{ {inside_spinlock}; }} spinlock_t; spinlock_t any;
                 struct bpf_ringbuf {{ {ring_lock} spinlock; }} ring; {allocator}"
            );
            assert_eq!(would_sleep(&source), expected, "{source}");
        }
    }

    #[test]
    fn user_reads_lock_until_the_fix_of_each_series() {
        for (signature, build, release, expected) in [
            ("", "#1 SMP", "6.1.35-generic", true),
            ("", "#1 SMP", "6.1.36", false),
            ("", "#1 SMP", "6.2.16-300.fc38.x86_64", true),
            ("", "#1 SMP", "6.3.9", true),
            ("", "#1 SMP", "6.3.10", false),
            ("", "#1 SMP", "5.14.0-503.el9", false),
            ("", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)", "6.1.0-9-amd64", true),
            ("", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.38-1 (2023-07-14)", "6.1.0-10-amd64", false),
            ("Ubuntu 6.1.0-1036.36-oem 6.1.77\n", "#36-Ubuntu SMP", "6.1.0-1036-oem", false),
        ] {
            assert_eq!(has_locking_user_reads(signature, build, release), expected, "{release}");
        }
    }
}
