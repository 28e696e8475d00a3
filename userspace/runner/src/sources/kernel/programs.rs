//! Tells the kernel source's programs what they must know, and attaches them.

use lockscope_probe::libbpf::skel::Skel;
use lockscope_probe::libbpf::{Link, ProgramInput, libbpf_sys};
use lockscope_probe::{Error, Probes};
use lockscope_symbols::kernel::KernelSymbols;

/// The variables that lead from an address to its page. Only x86-64 has all three.
const PAGE_VARIABLES: [&str; 3] = ["page_offset_base", "vmemmap_base", "max_pfn"];

/// `finds_slabs` where the kernel has no function that does.
pub(super) fn describe_memory(probes: &mut Probes<'_>, symbols: &KernelSymbols, finds_slabs: bool) {
    let setup = &mut probes.globals().kernel_setup;
    let address = |name| Some(symbols.find_all(name, false).first()?.start);
    if finds_slabs && let [Some(direct_map), Some(pages), Some(count)] = PAGE_VARIABLES.map(address) {
        (setup.direct_map_variable, setup.page_array_variable, setup.page_count_variable) =
            (direct_map, pages, count);
    }
    setup.node_count = node_count();
    setup.page_size = procfs::page_size() as u32;
}

/// A kernel without NUMA has one node, and no list.
fn node_count() -> u32 {
    let list = std::fs::read_to_string("/sys/devices/system/node/possible").unwrap_or_default();
    list.trim().rsplit(['-', ',']).next().and_then(|last| last.parse().ok()).unwrap_or(0) + 1
}

/// The address of each CPU's run queue, or 0.
pub(super) fn find_run_queues(probes: &Probes<'_>) -> Vec<u64> {
    let skeleton = &probes.skeleton;
    let program = &skeleton.progs.find_run_queue;
    let cpus = if program.autoload() { lockscope_probe::libbpf::num_possible_cpus().unwrap_or(0) } else { 0 };
    let on_cpu = |cpu| {
        let input = ProgramInput { cpu, flags: libbpf_sys::BPF_F_TEST_RUN_ON_CPU, ..Default::default() };
        // It fails on a CPU that is offline.
        program.test_run(input).ok()?;
        let found = &skeleton.maps.bss_data.as_deref()?.run_queue_found;
        // SAFETY: the reference is valid, and the program that wrote there has ended.
        Some(unsafe { std::ptr::read_volatile(found) })
    };
    (0..cpus as u32).map(|cpu| on_cpu(cpu).unwrap_or(0)).collect()
}

/// Each end before its beginning, so that nothing is opened that cannot be closed.
pub(super) fn attach(probes: &mut Probes<'_>, sees_queues: bool) -> Result<Vec<Link>, Error> {
    let on = &probes.skeleton.progs;
    let mut in_order = vec![&on.on_wait_end, &on.on_release, &on.on_wait_begin];
    in_order.extend(sees_queues.then_some(&on.on_queue_switch));
    let mut links = lockscope_probe::attach(&in_order)?;
    for section in ["fentry/", "fexit/"] {
        for program in probes.skeleton.object_mut().progs_mut().filter(|program| program.autoload()) {
            if program.section().to_string_lossy().trim_start_matches('?').starts_with(section) {
                links.push(program.attach().map_err(Error::failed("attach to the kernel's lock functions"))?);
            }
        }
    }
    Ok(links)
}
