//! What the BPF programs need to know of one HotSpot process.

use super::tables::missing;
use super::vm::Vm;
use crate::sources::runtimes::language::Unread;
use lockscope_probe::abi::{address_range, code_heap, java_layout, pointer_form};
use lockscope_symbols::Memory;
use rustc_hash::FxHashSet;

const MOST_FLAGS: u64 = 8192;
/// Where a compact header has its class.
const COMPACT_CLASS_BIT: u32 = 42;

/// One of the classes that the VM loads first.
pub(super) fn known_class(vm: Vm<'_>, name: &str) -> Result<u64, Unread> {
    let field =
        vm.tables.need(&format!("vmClasses::_klasses[static_cast<int>(vmClassID::{name}_klass_knum)]"))?;
    vm.memory.pointer(field, 0).ok_or(Unread::Starting)
}

/// The options whose first byte is set.
fn set_options(vm: Vm<'_>) -> Option<FxHashSet<String>> {
    let (first, size) = (vm.pointer(0, "JVMFlag::flags")?, vm.tables.size("JVMFlag")?);
    let flags =
        (0..vm.number(0, "JVMFlag::numFlags", 8)?.min(MOST_FLAGS)).map(|number| first + number * size);
    let name_if_set = |flag| {
        vm.memory.number(vm.pointer(flag, "JVMFlag::_addr")?, 0, 1).filter(|&byte| byte != 0)?;
        Some(vm.memory.c_text(vm.pointer(flag, "JVMFlag::_name")?))
    };
    Some(flags.filter_map(name_if_set).collect())
}

fn form(vm: Vm<'_>, is_compressed: bool, owner: &str, group: &str) -> Option<pointer_form> {
    let part = |name, size| vm.number(0, &format!("{owner}::{group}.{name} {owner}::{name}"), size);
    Some(match is_compressed {
        true => pointer_form { base: part("_base", 8)?, shift: part("_shift", 4)? as u32, size: 4 },
        false => pointer_form { base: 0, shift: 0, size: 8 },
    })
}

fn interpreter(vm: Vm<'_>) -> Option<address_range> {
    let stubs = vm.pointer(0, "AbstractInterpreter::_code")?;
    let start = vm.pointer(stubs, "StubQueue::_stub_buffer")?;
    Some(address_range { start, end: start + vm.number(stubs, "StubQueue::_buffer_limit", 4)? })
}

/// Sets the heaps of generated code, which all have segments of one size.
fn add_heaps(vm: Vm<'_>, layout: &mut java_layout) -> Option<()> {
    let list = vm.pointer(0, "CodeCache::_heaps")?;
    let (count, heaps) =
        (vm.number(list, "GrowableArrayBase::_len", 4)?, vm.pointer(list, "GrowableArray<int>::_data")?);
    for number in 0..count {
        let heap = vm.memory.pointer(heaps, 8 * number)?;
        let bound = |space, side| vm.pointer(heap + vm.tables.get(space)?, side);
        let [start, end] = ["VirtualSpace::_low_boundary", "VirtualSpace::_high_boundary"];
        *layout.heaps.get_mut(number as usize)? = code_heap {
            code: address_range {
                start: bound("CodeHeap::_memory", start)?,
                end: bound("CodeHeap::_memory", end)?,
            },
            segment_map: bound("CodeHeap::_segmap", start)?,
        };
        layout.segment_shift = vm.number(heap, "CodeHeap::_log2_segment_size", 4)? as u32;
    }
    Some(())
}

pub(super) fn read(vm: Vm<'_>) -> Result<java_layout, Unread> {
    // All the rest is in place once the VM has loaded its first classes.
    let thread_class = known_class(vm, "Thread")?;
    let options = set_options(vm).ok_or_else(|| missing("its options"))?;
    let (offset, is_compact) =
        (|field| vm.tables.need(field).map(|it| it as u32), options.contains("UseCompactObjectHeaders"));
    let in_anchor = |field| Ok::<_, Unread>(offset("JavaThread::_anchor")? + offset(field)?);
    let objects = form(vm, options.contains("UseCompressedOops"), "CompressedOops", "_narrow_oop");
    let classes =
        form(vm, options.contains("UseCompressedClassPointers"), "CompressedKlassPointers", "_narrow_klass");
    let has_generations = options.contains("ZGenerational") || vm.version > 21;
    let mirrored_class = vm.memory.number(vm.tables.need("java_lang_Class::_klass_offset")?, 0, 4);
    let mut layout = java_layout {
        thread_list: vm.tables.need("ThreadsSMRSupport::_java_thread_list")?,
        class_of_classes: known_class(vm, "Class")?,
        interpreter: interpreter(vm).ok_or_else(|| missing("its interpreter"))?,
        objects: objects.ok_or_else(|| missing("its references"))?,
        classes: classes.ok_or_else(|| missing("its references to classes"))?,
        has_coloured_pointers: (options.contains("UseZGC") && has_generations).into(),
        class_bit: if is_compact { COMPACT_CLASS_BIT } else { 0 },
        object_class: offset(if is_compact { "oopDesc::_mark" } else { "oopDesc::_metadata._klass" })?,
        mirrored_class: mirrored_class.filter(|&offset| offset != 0).ok_or(Unread::Starting)? as u32,
        list_length: offset("ThreadsList::_length")?,
        list_threads: offset("ThreadsList::_threads")?,
        stack_base: offset("JavaThread::_stack_base")?,
        stack_size: offset("JavaThread::_stack_size")?,
        last_sp: in_anchor("JavaFrameAnchor::_last_Java_sp")?,
        last_fp: in_anchor("JavaFrameAnchor::_last_Java_fp")?,
        last_pc: in_anchor("JavaFrameAnchor::_last_Java_pc")?,
        pending_monitor: offset("JavaThread::_current_pending_monitor")?,
        waiting_monitor: offset("JavaThread::_current_waiting_monitor")?,
        monitor_object: offset("ObjectMonitor::_object")?,
        thread_object: offset("JavaThread::_threadObj")?,
        park_blocker: vm.field(thread_class, "parkBlocker").ok_or_else(|| missing("Thread.parkBlocker"))?
            as u32,
        block_blob: vm.tables.size("HeapBlock").ok_or_else(|| missing("HeapBlock"))? as u32,
        frame_size: offset("CodeBlob::_frame_size")?,
        compile_id: offset("nmethod::_compile_id")?,
        ..Default::default()
    };
    add_heaps(vm, &mut layout).ok_or_else(|| missing("its generated code"))?;
    Ok(layout)
}
