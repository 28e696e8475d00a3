//! Locks inside slab objects and per-CPU variables, named from BTF.

use super::btf::{Types, size};
use crate::debug::MemberPath;
use std::cell::OnceCell;

/// Caches that are not named after their structure.
const STRUCTURE_OF_CACHE: [(&str, &str); 12] = [
    ("filp", "file"),
    ("sock_inode_cache", "socket_alloc"),
    ("bdev_cache", "bdev_inode"),
    ("mnt_cache", "mount"),
    ("file_lock_ctx", "file_lock_context"),
    ("jbd2_transaction_s", "transaction_s"),
    ("jbd2_journal_head", "journal_head"),
    ("TCP", "tcp_sock"),
    ("TCPv6", "tcp6_sock"),
    ("UDP", "udp_sock"),
    ("UNIX", "unix_sock"),
    ("UNIX-STREAM", "unix_sock"),
];

/// What kernel developers, and perf, call these.
const CUSTOMARY_NAMES: [(&str, &str); 4] = [
    ("mm_struct.mmap_lock", "mmap_lock"),
    ("sighand_struct.siglock", "siglock"),
    ("zone.lock", "zone_lock"),
    ("runqueues.__lock", "rq_lock"),
];

/// Some objects end in an array whose length the kernel picks at boot, such as a mask of CPUs.
const LARGEST_TAIL: u64 = 2048;
const PER_CPU_SECTION: &str = ".data..percpu";

/// An object that a lock was found in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Container {
    /// Of a slab cache, or of a structure.
    pub name: String,
    /// Null for a structure.
    pub object_size: Option<u64>,
    pub offset: u64,
}

#[derive(Default)]
pub struct Objects {
    types: OnceCell<Option<Types>>,
    /// The address of each CPU's run queue, or 0.
    pub run_queues: Vec<u64>,
}

impl Objects {
    fn types(&self) -> Option<&Types> {
        self.types.get_or_init(Types::of_kernel).as_ref()
    }

    pub fn size_of_mutex(&self) -> Option<u64> {
        size(self.types()?.structure("mutex")?)
    }

    pub fn member(&self, container: &Container) -> Option<MemberPath> {
        // A file system that is a module names its caches after itself.
        let in_module = || {
            let module = container.name.split(['_', '-']).next().filter(|word| !word.contains(['/', '.']))?;
            member_in(&Types::of_module(module)?, container)
        };
        member_in(self.types()?, container).or_else(in_module)
    }

    pub fn per_cpu(&self, address: u64) -> Option<MemberPath> {
        const LARGEST_SECTION: u64 = 4 << 20;
        let cpus = || {
            self.run_queues.iter().enumerate().filter(|(_, queue)| queue.abs_diff(address) < LARGEST_SECTION)
        };
        cpus().next()?;
        let types = self.types()?;
        let variables = types.variables(PER_CPU_SECTION);
        let queue_offset = variables.iter().find(|variable| variable.name == "runqueues")?.place.start;
        cpus().find_map(|(cpu, queue)| {
            let offset = address.wrapping_sub(*queue).wrapping_add(queue_offset);
            let variable = variables.iter().find(|variable| variable.place.contains(&offset))?;
            let path = rooted(variable.name, types.lock_at(variable.of_type, offset - variable.place.start)?);
            let path = path.times(self.run_queues.iter().filter(|&&queue| queue != 0).count());
            Some(MemberPath { instance: format!("{} (CPU {cpu})", path.instance), ..path })
        })
    }
}

fn member_in(types: &Types, container: &Container) -> Option<MemberPath> {
    let listed = STRUCTURE_OF_CACHE.iter().find(|(cache, _)| *cache == container.name);
    let name = listed.map_or(container.name.as_str(), |(_, structure)| structure);
    let stem = name.trim_end_matches("_cachep").trim_end_matches("_cache");
    ["", "_struct", "_info"].into_iter().find_map(|suffix| {
        let name = format!("{stem}{suffix}");
        let structure = types.structure(&name)?;
        let size = size(structure)?;
        container
            .object_size
            .is_none_or(|object| (size..=size + LARGEST_TAIL).contains(&object))
            .then_some(())?;
        Some(rooted(&name, types.lock_at(structure, container.offset)?))
    })
}

/// Puts a variable or a structure in front of a path.
pub fn rooted(root: &str, path: MemberPath) -> MemberPath {
    let name = |path: &str| {
        // On PREEMPT_RT, writers queue on an rtmutex inside the lock.
        let name = format!("{root}{}", path.trim_end_matches(".rtmutex").trim_end_matches(".rwbase"));
        let customary = CUSTOMARY_NAMES.iter().find_map(|(long, short)| {
            let rest = name.strip_prefix(long).filter(|rest| rest.is_empty() || rest.starts_with('.'))?;
            Some(format!("{short}{rest}"))
        });
        customary.unwrap_or(name)
    };
    MemberPath { class: name(&path.class), instance: name(&path.instance), ..path }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn objects() -> Objects {
        Objects {
            types: Some(crate::kernel::btf::tests::example()).into(),
            run_queues: vec![0x1000_0040, 0x1001_0040],
        }
    }

    #[test]
    fn a_cache_gives_its_structure_only_if_the_size_fits() {
        let name = |size| {
            let container = Container { name: "ledger_cache".into(), object_size: Some(size), offset: 24 };
            objects().member(&container).map(|path| path.class)
        };
        assert_eq!([72, 64, 8192].map(name), [Some("ledger_struct.shards[]".into()), None, None]);
    }

    #[test]
    fn a_run_queue_locates_the_other_variables_of_its_cpu() {
        let path = objects().per_cpu(0x1001_0000 + 128 + 8 + 16).unwrap();
        assert_eq!((&*path.instance, path.members), ("ledgers.shards[1] (CPU 1)", Some(8)));
        assert_eq!(objects().per_cpu(0x1001_8000), None);
    }
}
