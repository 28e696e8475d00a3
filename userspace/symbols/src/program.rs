//! An executable's exported variables and constant tables, for a source that knows that program.

use crate::elf::Elf;
use crate::elf::records::{c_string, records};
use crate::maps::Region;
use object::LittleEndian as Le;
use object::elf::{Rela64, SHN_UNDEF, Sym64};
use std::path::Path;

pub struct Program {
    elf: Elf,
    symbols: Vec<u8>,
    names: Vec<u8>,
    constants: Vec<u8>,
}

impl Program {
    pub fn open(path: &Path) -> Option<Self> {
        let elf = Elf::open(path)?;
        let [symbols, names, constants] =
            [".dynsym", ".dynstr", ".rodata"].map(|name| elf.section_data(name).unwrap_or_default());
        Some(Self { elf, symbols, names, constants })
    }

    /// The address in the file of a symbol that it exports.
    pub fn export(&self, name: &str) -> Option<u64> {
        let mut defined = records::<Sym64<Le>>(&self.symbols).filter(|it| it.st_shndx.get(Le) != SHN_UNDEF);
        let symbol = defined.find(|it| c_string(&self.names, it.st_name.get(Le) as usize) == name.as_bytes());
        Some(symbol?.st_value.get(Le))
    }

    /// What to add to that to get an address in a process, given a region of its code.
    pub fn bias(&self, region: &Region) -> Option<u64> {
        self.elf.bias(region)
    }

    /// How far an exported symbol lies from the start of the code, which is `startcode` in `/proc/PID/stat`.
    pub fn past_start_of_code(&self, name: &str) -> Option<u64> {
        let code = self.elf.segments.iter().filter(|segment| segment.executable);
        Some(self.export(name)?.wrapping_sub(code.map(|segment| segment.address).min()?))
    }

    /// The read-only data, which has the program's strings.
    pub fn constants(&self) -> &[u8] {
        &self.constants
    }

    /// The part of a constant array of strings from `first` to `last`, with its null pointers.
    pub fn strings_between(&self, first: &str, last: &str, longest: usize) -> Option<Vec<Option<String>>> {
        // Only a program that can be moved keeps its tables of pointers apart.
        [".data.rel.ro", ".rodata"].into_iter().find_map(|section| {
            let pointers = self.pointers_in(section)?;
            let is = |at: usize, wanted: &str| self.string_at(pointers[at]) == Some(wanted.as_bytes());
            let mut ends = (0..pointers.len()).filter(|&at| is(at, last));
            let table = ends
                .find_map(|end| Some((end.saturating_sub(longest)..end).rfind(|&at| is(at, first))?..=end))?;
            let text = |&pointer| Some(String::from_utf8_lossy(self.string_at(pointer)?).into_owned());
            Some(pointers[table].iter().map(text).collect())
        })
    }

    fn string_at(&self, address: u64) -> Option<&[u8]> {
        let offset = address.checked_sub(self.elf.section(".rodata")?.address)? as usize;
        (offset < self.constants.len()).then(|| c_string(&self.constants, offset))
    }

    /// The words of a section, as they would be if the program were loaded at the addresses in its file.
    fn pointers_in(&self, section: &str) -> Option<Vec<u64>> {
        let (start, data) = (self.elf.section(section)?.address, self.elf.section_data(section)?);
        let mut words: Vec<u64> = data.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect();
        let relocations = self.elf.section_data(".rela.dyn").unwrap_or_default();
        for relocation in records::<Rela64<Le>>(&relocations).filter(|it| it.r_sym(Le, false) == 0) {
            let index = relocation.r_offset.get(Le).wrapping_sub(start) as usize / size_of::<u64>();
            if let Some(word) = words.get_mut(index) {
                *word = relocation.r_addend.get(Le) as u64;
            }
        }
        Some(words)
    }
}
