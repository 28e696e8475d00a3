//! What a call instruction calls.
//!
//! An optimised function that ends in an unlock jumps to it, and so is missing from the stack of the very
//! release that it is to blame for. The call before the next return address still names it. The same
//! call names `pthread_join` and its like in a stripped C library, which jump to functions with no symbol.

use super::Elf;
use super::records::{records, text_at};
use crate::x86;
use iced_x86::Mnemonic;
use object::LittleEndian as Le;
use object::elf::{Rela64, Sym64};
use rustc_hash::FxHashMap;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Callee {
    /// An address in the same file.
    Local(u64),
    /// A raw symbol name.
    Imported(String),
}

/// What the dynamic linker puts in each slot of the global offset table.
pub struct Slots(FxHashMap<u64, Callee>);

impl Slots {
    pub fn read(file: &Elf) -> Self {
        let [symbols, strings, eager, lazy] = [".dynsym", ".dynstr", ".rela.dyn", ".rela.plt"]
            .map(|name| file.section_data(name).unwrap_or_default());
        let tables = [file.section(".got"), file.section(".got.plt")];
        let slots = records::<Rela64<Le>>(&eager).chain(records(&lazy)).filter_map(|relocation| {
            let slot = relocation.r_offset.get(Le);
            tables.iter().flatten().find(|table| slot.wrapping_sub(table.address) < table.size)?;
            let callee = match relocation.r_sym(Le, false) as usize {
                0 => Callee::Local(relocation.r_addend.get(Le) as u64),
                index => {
                    let symbol: Sym64<Le> = records(symbols.get(index * size_of::<Sym64<Le>>()..)?).next()?;
                    Callee::Imported(text_at(&strings, symbol.st_name.get(Le) as usize).into_owned())
                }
            };
            Some((slot, callee))
        });
        Self(slots.collect())
    }

    pub fn local(&self, slot: u64) -> Option<u64> {
        if let Callee::Local(address) = self.0.get(&slot)? { Some(*address) } else { None }
    }

    /// `None` for a call through a register. The caller checks that a local callee is a function's start.
    pub fn callee(&self, file: &Elf, return_address: u64) -> Option<Callee> {
        let code = file.loaded(return_address.checked_sub(LONGEST_CALL)?, LONGEST_CALL)?;
        match call_ending(&code, return_address)? {
            Call::Direct(to) => self.destination(file, to),
            Call::Through(slot) => self.0.get(&slot).cloned(),
        }
    }

    /// Where a direct call or jump ends up.
    pub fn destination(&self, file: &Elf, to: u64) -> Option<Callee> {
        if !file.section_at(to).is_some_and(|section| section.name.contains("plt")) {
            return Some(Callee::Local(to));
        }
        let slot = stub_slot(&file.loaded(to, 16)?, to)?;
        self.0.get(&slot).cloned()
    }
}

/// Which of a function's calls to the same callee this is, from 1. Unlike an offset, it survives most edits.
pub fn ordinal(file: &Elf, function: u64, return_address: u64) -> Option<usize> {
    let start = function.checked_sub(LONGEST_CALL)?;
    let code = file.loaded(start, return_address.checked_sub(start)?)?;
    let call = call_ending(&code, return_address)?;
    let ends = LONGEST_CALL as usize + 1..=code.len();
    Some(ends.filter(|&end| call_ending(&code[..end], start + end as u64) == Some(call)).count())
}

/// The last byte and the target of all that looks like a direct call. A false one has an arbitrary target.
pub fn direct_calls(code: &[u8], address: u64) -> impl Iterator<Item = (u64, u64)> {
    (1..=code.len()).filter_map(move |length| {
        let end = address.wrapping_add(length as u64);
        let Call::Direct(to) = call_ending(&code[..length], end)? else { return None };
        Some((end.wrapping_sub(1), to))
    })
}

const LONGEST_CALL: u64 = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Call {
    Direct(u64),
    Through(u64),
}

fn call_ending(code: &[u8], end: u64) -> Option<Call> {
    let (opcode, operand) = code.split_last_chunk::<4>()?;
    let operand = i32::from_le_bytes(*operand);
    if cfg!(target_arch = "aarch64") {
        let is_bl = end.is_multiple_of(4) && operand as u32 >> 26 == 0b10_0101;
        return is_bl.then(|| Call::Direct(end.wrapping_add_signed(i64::from(operand << 6 >> 4) - 4)));
    }
    match opcode {
        [.., 0xe8] => Some(Call::Direct(end.wrapping_add_signed(operand.into()))),
        [.., 0xff, 0x15] => Some(Call::Through(end.wrapping_add_signed(operand.into()))),
        _ => None,
    }
}

/// The slot that a stub of the procedure linkage table jumps through.
fn stub_slot(code: &[u8], address: u64) -> Option<u64> {
    if cfg!(target_arch = "aarch64") {
        // adrp x16, page; ldr x17, [x16, offset]
        let words: Vec<u32> = code.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect();
        let pair = words.windows(2).find(|pair| pair[0] & 0x9f00_001f == 0x9000_0010)?;
        let pages = i64::from((pair[0] << 8) as i32 >> 13 << 2) | i64::from(pair[0] >> 29 & 3);
        let page = (address & !0xfff).wrapping_add_signed(pages << 12);
        return Some(page.wrapping_add(u64::from(pair[1] >> 10 & 0xfff) * 8));
    }
    let jump = x86::instructions(code, address).find(|it| it.mnemonic() != Mnemonic::Endbr64)?;
    (jump.is_jmp_near_indirect() && jump.is_ip_rel_memory_operand()).then(|| jump.ip_rel_memory_address())
}
