//! The table of code addresses by which the programs mark kernel stacks.

use super::KernelSetup;
use crate::abi::{self, code_marks};
use libbpf_rs::query::ProgInfoIter;
use libbpf_rs::{Object, Program, libbpf_sys};
use std::collections::BTreeMap;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

const MAX_FUNCTIONS_IN_PROGRAM: usize = 256;
/// The padding between two compiled functions; nothing else fits in so small a gap.
const PADDING: u64 = 128;

/// Where our programs lie, or null if the kernel hides that. Those of other running lockscopes count too:
/// two that each traced the other's maps could deadlock.
pub fn own_programs(object: &Object) -> Option<Vec<Range<u64>>> {
    let ours: Vec<_> = object.progs().filter(|program| program.autoload()).collect();
    let mut functions: Vec<_> = ours.iter().flat_map(|program| functions_of(program.as_fd())).collect();
    functions.first()?;
    let names: Vec<_> = object.progs().map(|program| program.name().to_string_lossy().into_owned()).collect();
    // The kernel keeps only the start of a name.
    let kept = |name: &str| name.len().min(libbpf_sys::BPF_OBJ_NAME_LEN as usize - 1);
    let namesakes =
        ProgInfoIter::default().filter(|other| names.iter().any(|name| other.name == name[..kept(name)]));
    let namesakes = namesakes.filter_map(|other| Program::fd_from_id(other.id).ok());
    functions.extend(namesakes.flat_map(|program| functions_of(program.as_fd())));

    functions.sort_by_key(|function| function.start);
    functions.dedup_by(|next, merged| {
        let touches = next.start <= merged.end + PADDING;
        if touches {
            merged.end = merged.end.max(next.end);
        }
        touches
    });
    (functions.len() <= abi::kernel_limits::MAX_CODE_RANGES.0 as usize).then_some(functions)
}

fn functions_of(program: BorrowedFd<'_>) -> Vec<Range<u64>> {
    let (mut starts, mut lengths) = ([0u64; MAX_FUNCTIONS_IN_PROGRAM], [0u32; MAX_FUNCTIONS_IN_PROGRAM]);
    let mut info = libbpf_sys::bpf_prog_info {
        nr_jited_ksyms: starts.len() as u32,
        jited_ksyms: starts.as_mut_ptr() as u64,
        nr_jited_func_lens: lengths.len() as u32,
        jited_func_lens: lengths.as_mut_ptr() as u64,
        ..Default::default()
    };
    let mut size = size_of_val(&info) as u32;
    // SAFETY: the record and its two arrays are as large as it says, and outlive the call.
    unsafe { libbpf_sys::bpf_prog_get_info_by_fd(program.as_raw_fd(), &mut info, &mut size) };
    let found = starts.into_iter().zip(lengths).filter(|&(start, _)| start != 0);
    found.map(|(start, length)| start..start + u64::from(length)).collect()
}

/// False if some functions did not fit. Our own programs go in first.
pub fn fill_table(table: &mut [abi::code_range], own_programs: Vec<Range<u64>>, setup: &KernelSetup) -> bool {
    let shift = code_marks::MARK_WAIT_QUEUE_SHIFT.0;
    let numbers = (1..=code_marks::MARK_BITS.0 >> shift).map(|number| number << shift);
    let mut complete = setup.wait_queue_functions.len() <= numbers.clone().count();
    let marked = [(code_marks::MARK_OWN_PROGRAM.0, &own_programs)].into_iter();
    let marked = marked.chain(numbers.zip(&setup.wait_queue_functions));
    let marked =
        marked.chain(setup.hold_callers.iter().map(|callers| (code_marks::MARK_HOLD_CALLER.0, callers)));

    let mut ranges = BTreeMap::new();
    for (mark, range) in marked.flat_map(|(mark, ranges)| ranges.iter().map(move |range| (mark, range))) {
        if ranges.len() == table.len() {
            complete = false;
            break;
        }
        let marks: &mut u32 = ranges.entry((range.start, range.end)).or_default();
        // A function belongs to the first wait queue that claims it.
        if mark >> shift == 0 || *marks >> shift == 0 {
            *marks |= mark;
        }
    }
    let unused = std::iter::repeat(((u64::MAX, u64::MAX), 0));
    for (slot, ((start, end), marks)) in table.iter_mut().zip(ranges.into_iter().chain(unused)) {
        *slot = abi::code_range { addresses: abi::address_range { start, end }, marks: marks.into() };
    }
    complete
}

#[cfg(test)]
#[allow(clippy::single_range_in_vec_init)]
mod tests {
    use super::*;

    #[test]
    fn the_table_is_in_order_and_never_drops_our_own_programs() {
        let setup = KernelSetup {
            wait_queue_functions: vec![vec![10..20], vec![10..20, 30..40]],
            hold_callers: Some(vec![10..20]),
            ..KernelSetup::default()
        };
        let filled = |size| {
            let mut table = vec![abi::code_range::default(); size];
            let complete = fill_table(&mut table, vec![90..99], &setup);
            (complete, table.iter().map(|range| (range.addresses.start, range.marks)).collect::<Vec<_>>())
        };
        assert_eq!(filled(4), (true, vec![(10, 4 | 2), (30, 8), (90, 1), (u64::MAX, 0)]));
        assert_eq!(filled(2), (false, vec![(10, 4), (90, 1)]));
    }
}
