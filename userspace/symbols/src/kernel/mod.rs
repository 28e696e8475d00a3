//! Names of kernel functions and locks. Nothing is read from the kernel until it is needed.

mod btf;
mod classes;
mod debug;
mod exit_locks;
mod kallsyms;
mod locks;
mod objects;
mod stacks;

pub use exit_locks::OuterMutex;
pub use kallsyms::{Kallsyms, Symbol};
pub use objects::Container;
pub use stacks::{KernelStack, is_interruption};

use crate::cache::Cache;
use crate::locks::NamedLock;
use crate::names::without_suffix;
use crate::symbolizer::Options;
use crate::wrappers::Wrappers;
use lockscope_model::pattern::matches;
use lockscope_model::{Alias, LockIdentity, LockKind, Space};
use rustc_hash::FxHashMap;
use std::cell::OnceCell;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

/// OpenZFS's locks that sleep on condition variables: a name, and the functions that take it.
const ZFS_WAIT_QUEUE_LOCKS: [(&str, LockKind, &[&str]); 3] = [
    ("zfs_rangelock", LockKind::Range, &["zfs_rangelock_enter*", "rangelock_enter*", "zfs_range_lock*"]),
    ("rrw_lock", LockKind::WaitQueue, &["rrw_enter*", "rrm_enter*"]),
    ("zrlock", LockKind::WaitQueue, &["zrl_add*"]),
];

/// How the names start, less underscores, of the functions that run a tracing program or take a lock that one can.
const BPF_FUNCTIONS: [&str; 19] = [
    "bpf_trace_run",
    "trace_call_bpf",
    "htab_",
    "alloc_htab_",
    "free_htab_",
    "pcpu_freelist_",
    "bpf_lru_",
    "bpf_common_lru_",
    "bpf_ringbuf_reserve",
    "bpf_ringbuf_output",
    "bpf_local_storage_",
    "bpf_selem_",
    "bpf_spin_lock",
    "trie_update_elem",
    "trie_delete_elem",
    "queue_map_",
    "stack_map_",
    "queue_stack_map_",
    "bpf_get_stackid",
];

/// A lock that fires no tracepoint, and is known by the functions in which its waiters sleep.
pub struct WaitQueueLock {
    pub identity: LockIdentity,
    pub functions: Vec<Range<u64>>,
}

pub struct KernelSymbols {
    kallsyms: Arc<LazyLock<Kallsyms>>,
    bpf_functions: OnceCell<Vec<Range<u64>>>,
    /// The modules and their addresses, as they were when `kallsyms` was last known to be good.
    modules: Vec<String>,
    configured_wrappers: Vec<String>,
    stacks: stacks::StackNamer,
    named_stacks: Cache<Arc<[u64]>, KernelStack, 4096>,
    locks: locks::Locks,
    exit_calls: exit_locks::ExitCalls,
}

impl KernelSymbols {
    pub fn new(options: &Options) -> Self {
        let wrappers = Wrappers::new(&options.wrappers);
        Self {
            kallsyms: Arc::new(LazyLock::new(Kallsyms::read)),
            bpf_functions: OnceCell::new(),
            modules: loaded_modules(),
            configured_wrappers: wrappers.configured().to_vec(),
            stacks: stacks::StackNamer::new(wrappers),
            named_stacks: Cache::default(),
            locks: locks::Locks::new(&options.debug_dirs),
            exit_calls: Default::default(),
        }
    }

    /// Reading the symbols takes about as long as loading the probes, so the two can overlap.
    pub fn read_ahead(&self) {
        let kallsyms = self.kallsyms.clone();
        // Without the thread, their first use reads them.
        let _ = std::thread::Builder::new().name("kallsyms".into()).spawn(move || kallsyms.is_empty());
    }

    pub fn kallsyms(&self) -> &Kallsyms {
        &self.kallsyms
    }

    /// Reads the symbols again if a module has been loaded. Those of an unloaded one serve until then.
    pub fn notice_new_modules(&mut self) -> bool {
        let before = std::mem::replace(&mut self.modules, loaded_modules());
        let any_new = self.modules != before && self.modules.iter().any(|module| !before.contains(module));
        if any_new {
            self.forget_functions();
            self.kallsyms();
        }
        any_new
    }

    pub fn forget_functions(&mut self) {
        self.kallsyms = Arc::new(LazyLock::new(Kallsyms::read));
        (self.bpf_functions, self.named_stacks) = Default::default();
        self.stacks.forget_calls();
    }

    /// The address of each CPU's run queue, or 0 where it is not known.
    pub fn set_run_queues(&mut self, addresses: Vec<u64>) {
        self.locks.objects.run_queues = addresses;
    }

    pub fn stack(&mut self, return_addresses: &Arc<[u64]>) -> KernelStack {
        let name = || self.stacks.name(&self.kallsyms, return_addresses);
        self.named_stacks.get_or_insert_with(return_addresses.clone(), name)
    }

    pub fn add_container(&mut self, group: u64, container: Container) {
        self.locks.containers.insert(group, container);
    }

    /// Notes that a stack took a lock `uses` times. `kind` is as the tracepoint gives it.
    pub fn observe(&mut self, group: u64, kind: LockKind, stack: &KernelStack, uses: u64) {
        self.locks.observe(&self.kallsyms, group, kind, stack, uses);
    }

    /// Call it between observing locks and asking for their names.
    pub fn settle(&mut self) -> Vec<Alias> {
        self.locks.classes.settle()
    }

    /// The instance is null where only the lock's address tells it from others of its class.
    pub fn lock(&self, group: u64, kind: LockKind) -> NamedLock {
        self.locks.lock(group, kind)
    }

    /// Which of the spinlocks among these uses are exit locks, by their groups.
    pub fn exit_locks(&mut self, uses: &[(u64, LockKind, &KernelStack)]) -> FxHashMap<u64, OuterMutex> {
        let from_zfs = uses.iter().any(|(_, _, stack)| stack.call_from_zfs.is_some());
        let distance = from_zfs.then(|| self.locks.objects.size_of_mutex()).flatten();
        distance.map(|distance| self.exit_calls.exit_locks(&self.locks, distance, uses)).unwrap_or_default()
    }

    /// Where the functions, or else the variables, whose names match a pattern lie.
    pub fn find_all(&self, pattern: &str, functions: bool) -> Vec<Range<u64>> {
        let pattern = pattern.trim_start_matches('_');
        let start = pattern.split('*').next().unwrap_or_default();
        self.ranges(functions, |name| name.starts_with(start) && matches(pattern, without_suffix(name)))
    }

    pub fn bpf_functions(&self) -> Vec<Range<u64>> {
        let find = || self.ranges(true, |name| BPF_FUNCTIONS.iter().any(|start| name.starts_with(start)));
        self.bpf_functions.get_or_init(find).clone()
    }

    fn ranges(&self, functions: bool, is_wanted: impl Fn(&str) -> bool) -> Vec<Range<u64>> {
        let symbols = self.kallsyms().symbols();
        let symbols = symbols.filter(|symbol| {
            symbol.is_function == functions && is_wanted(symbol.name.trim_start_matches('_'))
        });
        symbols.map(|symbol| symbol.address..symbol.address.saturating_add(symbol.extent)).collect()
    }

    fn has_zfs(&self) -> bool {
        self.modules.iter().any(|module| module.starts_with("zfs "))
    }

    /// Known without reading any symbols.
    pub fn may_have_wait_queue_locks(&self) -> bool {
        self.has_zfs() || !self.configured_wrappers.is_empty()
    }

    /// OpenZFS's if it is loaded, and one for each of the user's wrappers that matches a kernel function.
    pub fn wait_queue_locks(&self) -> Vec<WaitQueueLock> {
        let lock = |name: &str, kind, patterns: &[&str]| {
            let functions: Vec<_> =
                patterns.iter().flat_map(|pattern| self.find_all(pattern, true)).collect();
            let identity = LockIdentity::named(Space::Kernel, kind, name);
            (!functions.is_empty()).then_some(WaitQueueLock { identity, functions })
        };
        let zfs = ZFS_WAIT_QUEUE_LOCKS.iter().filter(|_| self.has_zfs());
        let configured = self.configured_wrappers.iter();
        let configured =
            configured.map(|pattern| lock(pattern.trim_matches(['*', '_']), LockKind::WaitQueue, &[pattern]));
        zfs.map(|&(name, kind, patterns)| lock(name, kind, patterns)).chain(configured).flatten().collect()
    }
}

/// `name address` of each module that has finished loading.
fn loaded_modules() -> Vec<String> {
    let list = std::fs::read_to_string("/proc/modules").unwrap_or_default();
    let live = list.lines().filter_map(|line| Some((line.split(' ').next()?, line.split_once(" Live ")?.1)));
    live.map(|(name, address)| format!("{name} {address}")).collect()
}
