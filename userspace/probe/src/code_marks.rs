//! The table of code addresses by which the programs mark kernel stacks.

use crate::abi::{self, code_marks};
use libbpf_rs::{Object, libbpf_sys};
use std::collections::BTreeMap;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

const MAX_FUNCTIONS_IN_PROGRAM: usize = 256;
/// The padding between two compiled functions; nothing else fits in so small a gap.
const PADDING: u64 = 128;

/// Some functions, and the mark of a stack that passes through them.
pub type Marked = (u32, Vec<Range<u64>>);

/// The code in which a stack may hold the lock of a map, or null if the kernel hides where that is. Other
/// programs come and go, so they are known by the kernel's functions on either side of them.
pub fn bpf_code(object: &Object, bpf_functions: Vec<Range<u64>>) -> Option<Vec<Marked>> {
    let ours = object.progs().filter(|program| program.autoload());
    let ours = joined(ours.flat_map(|program| functions_of(program.as_fd())).collect(), PADDING);
    let others = joined(bpf_functions, 0);
    let fits = ours.len() + others.len() <= abi::limits::MAX_CODE_RANGES.0 as usize;
    (fits && !ours.is_empty() && !others.is_empty())
        .then(|| vec![(code_marks::MARK_OWN_PROGRAM.0, ours), (code_marks::MARK_OTHER_BPF.0, others)])
}

fn joined(mut functions: Vec<Range<u64>>, gap: u64) -> Vec<Range<u64>> {
    functions.sort_by_key(|function| function.start);
    functions.dedup_by(|next, merged| {
        let touches = next.start <= merged.end + gap;
        if touches {
            merged.end = merged.end.max(next.end);
        }
        touches
    });
    functions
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

/// False if some functions did not fit. The code of BPF must come first, and no other mark may cut into it.
pub fn fill_table(table: &mut [abi::code_range], marked: &[Marked]) -> bool {
    let (shift, mut complete) = (code_marks::MARK_NUMBER_SHIFT.0, true);
    let bpf_code =
        || marked.iter().filter(|code| code.0 & code_marks::MARKS_OF_BPF.0 != 0).flat_map(|code| &code.1);
    let in_bpf = |range: &Range<u64>| bpf_code().any(|code| code.contains(&range.start));

    let mut ranges = BTreeMap::new();
    for (mark, range) in marked.iter().flat_map(|(mark, ranges)| ranges.iter().map(|range| (*mark, range))) {
        if mark & code_marks::MARKS_OF_BPF.0 == 0 && in_bpf(range) {
            continue;
        }
        if ranges.len() == table.len() {
            complete = false;
            break;
        }
        let marks: &mut u32 = ranges.entry((range.start, range.end)).or_default();
        // A function keeps the first number that it is given.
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
    fn the_table_is_in_order_and_never_drops_or_cuts_the_code_of_bpf() {
        let marked = [
            (1, vec![90..99]),
            (2, vec![50..70]),
            (8, vec![10..20]),
            (16, vec![10..20, 30..40]),
            (4, vec![10..20, 60..65]),
        ];
        let filled = |size| {
            let mut table = vec![abi::code_range::default(); size];
            let complete = fill_table(&mut table, &marked);
            (complete, table.iter().map(|range| (range.addresses.start, range.marks)).collect::<Vec<_>>())
        };
        assert_eq!(filled(5), (true, vec![(10, 8 | 4), (30, 16), (50, 2), (90, 1), (u64::MAX, 0)]));
        assert_eq!(filled(3), (false, vec![(10, 8), (50, 2), (90, 1)]));
    }
}
