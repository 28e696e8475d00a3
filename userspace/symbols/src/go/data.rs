//! The data of a Go program as it is once loaded, with the runtime's descriptions of its own structures.

use crate::elf::Elf;
use crate::elf::records::records;
use crate::memory::{Memory, little_endian};
use object::LittleEndian as Le;
use object::elf::Rela64;
use rustc_hash::FxHashMap;

const KIND: u64 = 23;
const KIND_BITS: u64 = 31;
const STRUCT_KIND: u64 = 25;
const FIELDS: u64 = 56;
const FIELD_COUNT: u64 = 64;
const FIELD_SIZE: u64 = 24;
const FIELD_OFFSET: u64 = 16;
const MOST_FIELDS: u64 = 256;

pub struct Data<'a> {
    elf: &'a Elf,
    /// The pointers of a position-independent program, which the loader fills in. By address.
    relocations: Vec<(u64, u64)>,
}

impl<'a> Data<'a> {
    pub fn read(elf: &'a Elf) -> Self {
        let table = [".rela.dyn", ".rela"].into_iter().find_map(|name| elf.section_data(name));
        let table = table.unwrap_or_default();
        let own = records::<Rela64<Le>>(&table).filter(|it| it.r_sym(Le, false) == 0);
        let mut relocations: Vec<_> =
            own.map(|it| (it.r_offset.get(Le), it.r_addend.get(Le) as u64)).collect();
        relocations.sort_unstable();
        Self { elf, relocations }
    }

    fn words(&self, start: u64, size: u64) -> Vec<u64> {
        let bytes = self.elf.loaded(start, size).unwrap_or_default();
        let mut words: Vec<_> = bytes.chunks_exact(8).map(little_endian).collect();
        for &(address, value) in &self.relocations[self.relocations.partition_point(|it| it.0 < start)..] {
            let Some(word) = words.get_mut(((address - start) / 8) as usize) else { break };
            *word = value;
        }
        words
    }

    /// The words of each segment that holds variables.
    pub fn variables(&self) -> impl Iterator<Item = Vec<u64>> {
        let segments = self.elf.segments.iter().rev().filter(|segment| segment.writable);
        segments.map(|segment| self.words(segment.address & !7, segment.file_size))
    }

    /// The offsets of the fields, if a structure's type lies at `address`.
    pub fn fields(&self, address: u64) -> Option<FxHashMap<String, u64>> {
        (self.elf.number(address, KIND, 1)? & KIND_BITS == STRUCT_KIND).then_some(())?;
        let list = *self.words(address + FIELDS, 8).first()?;
        let words = self.words(list, self.elf.word(address, FIELD_COUNT)?.min(MOST_FIELDS) * FIELD_SIZE);
        let field = |words: &[u64]| {
            // A byte of flags, and the length.
            let name = self.elf.exactly(words[0].checked_add(2)?, self.elf.number(words[0], 1, 1)?)?;
            Some((
                String::from_utf8(name).ok()?,
                u32::try_from(words[FIELD_OFFSET as usize / 8]).ok()?.into(),
            ))
        };
        words.chunks_exact(FIELD_SIZE as usize / 8).map(field).collect()
    }
}
