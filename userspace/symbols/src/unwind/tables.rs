//! Rules from `.eh_frame`, which stripping leaves in place.

use super::rules::UnwindRule;
use crate::elf::Elf;
use gimli::{
    BaseAddresses, CfaRule, CieOrFde, EhFrame, EhFrameHdr, EhFrameOffset, EndianSlice, FrameDescriptionEntry,
    LittleEndian, Register, RegisterRule, UnwindContext, UnwindSection,
};

const HAS_LINK_REGISTER: bool = cfg!(target_arch = "aarch64");
const SP: Register = if HAS_LINK_REGISTER { gimli::AArch64::SP } else { gimli::X86_64::RSP };
const FP: Register = if HAS_LINK_REGISTER { gimli::AArch64::X29 } else { gimli::X86_64::RBP };

type Slice<'a> = EndianSlice<'a, LittleEndian>;

pub struct UnwindTables {
    data: Vec<u8>,
    bases: BaseAddresses,
    /// The start of each function and the offset of its entry, in order.
    index: Vec<(u64, usize)>,
}

impl UnwindTables {
    pub fn read(file: &Elf) -> Option<Self> {
        let mut tables = Self::indexed(file).or_else(|| Self::unindexed(file))?;
        tables.index.sort_unstable();
        Some(tables)
    }

    fn indexed(file: &Elf) -> Option<Self> {
        let (address, size) = file.unwind_index?;
        let (header, bases) =
            (file.loaded(address, size)?, BaseAddresses::default().set_eh_frame_hdr(address));
        let header = EhFrameHdr::new(&header, LittleEndian).parse(&bases, 8).ok()?;
        let (start, table) = (header.eh_frame_ptr().direct().ok()?, header.table()?);
        let (mut entries, mut index) = (table.iter(&bases), Vec::new());
        while let Some((function, entry)) = entries.next().ok()? {
            index.push((function.direct().ok()?, entry.direct().ok()?.checked_sub(start)? as usize));
        }
        let data = file.loaded(start, file.section(".eh_frame").map_or(u64::MAX, |section| section.size))?;
        Some(Self { data, bases: bases.clone().set_eh_frame(start), index })
    }

    /// Static programs often have no index.
    fn unindexed(file: &Elf) -> Option<Self> {
        let bases = BaseAddresses::default().set_eh_frame(file.section(".eh_frame")?.address);
        let mut tables = Self { data: file.section_data(".eh_frame")?, bases, index: Vec::new() };
        let (section, mut index) = (tables.section(), Vec::new());
        let mut entries = section.entries(&tables.bases);
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(partial) = entry
                && let Ok(entry) = partial.parse(EhFrame::cie_from_offset)
            {
                index.push((entry.initial_address(), entry.offset()));
            }
        }
        tables.index = index;
        Some(tables)
    }

    fn section(&self) -> EhFrame<Slice<'_>> {
        let mut section = EhFrame::new(&self.data, LittleEndian);
        if HAS_LINK_REGISTER {
            section.set_vendor(gimli::Vendor::AArch64);
        }
        section
    }

    fn entry(&self, address: u64) -> Option<FrameDescriptionEntry<Slice<'_>>> {
        let (_, offset) = self.index[..self.index.partition_point(|(start, _)| *start <= address)].last()?;
        let entry =
            self.section().fde_from_offset(&self.bases, EhFrameOffset(*offset), EhFrame::cie_from_offset);
        entry.ok().filter(|entry| entry.contains(address))
    }

    pub fn function_start(&self, address: u64) -> Option<u64> {
        Some(self.entry(address)?.initial_address())
    }

    pub fn function_size(&self, address: u64) -> Option<u64> {
        Some(self.entry(address)?.len())
    }

    /// `None` where the tables say nothing.
    pub fn rule(&self, address: u64) -> Option<UnwindRule> {
        let (entry, mut context) = (self.entry(address)?, UnwindContext::new());
        let row = entry.unwind_info_for_address(&self.section(), &self.bases, &mut context, address).ok()?;
        let step = || {
            let &CfaRule::RegisterAndOffset { register: base @ (SP | FP), offset } = row.cfa() else {
                return None;
            };
            let return_slot = match row.register(entry.cie().return_address_register()) {
                Some(RegisterRule::Offset(slot)) => Some(slot.try_into().ok()?),
                None | Some(RegisterRule::SameValue) if HAS_LINK_REGISTER => None,
                _ => return None,
            };
            let fp_slot = match row.register(FP) {
                // In an epilogue the tables still name the slot that was just popped.
                Some(RegisterRule::Offset(slot)) if base == FP || offset.saturating_add(slot) >= 0 => {
                    Some(slot.try_into().ok()?)
                }
                _ => None,
            };
            let cfa_offset = offset.try_into().ok()?;
            Some(UnwindRule::Step { cfa_from_fp: base == FP, cfa_offset, return_slot, fp_slot })
        };
        Some(step().unwrap_or(UnwindRule::End))
    }
}
