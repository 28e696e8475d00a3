//! One 64-bit little-endian ELF file: its headers at once, everything else on demand.

mod bytes;
pub mod calls;
pub mod records;
pub mod table;

pub use bytes::{Bytes, Excerpt};

use crate::maps::Region;
use object::elf::{self, CompressionHeader64, FileHeader64, ProgramHeader64, SectionHeader64};
use object::{CompressedData, CompressionFormat, LittleEndian as Le};
use records::{build_id_in, records, text_at};
use std::path::Path;
use std::sync::{Arc, OnceLock};
use table::SymbolTable;

pub struct Segment {
    pub address: u64,
    pub offset: u64,
    pub file_size: u64,
    pub memory_size: u64,
    pub executable: bool,
    pub writable: bool,
}

pub struct Section {
    pub name: String,
    pub address: u64,
    pub size: u64,
    offset: u64,
    compressed: bool,
}

pub struct Elf {
    pub bytes: Arc<Bytes>,
    pub segments: Vec<Segment>,
    sections: Box<[Section]>,
    /// The address and size of `.eh_frame_hdr`, which needs no section headers.
    pub unwind_index: Option<(u64, u64)>,
    pub build_id: Option<String>,
    symbols: OnceLock<SymbolTable>,
}

impl Elf {
    pub fn open(path: &Path) -> Option<Self> {
        Self::parse(Bytes::open(path).ok()?)
    }

    pub fn parse(bytes: Bytes) -> Option<Self> {
        let header: FileHeader64<Le> = records(&bytes.head).next()?;
        bytes.head.starts_with(b"\x7fELF\x02\x01").then_some(())?;
        let programs = bytes.read(header.e_phoff.get(Le), u64::from(header.e_phnum.get(Le)) * 56)?;
        let sections = read_sections(&bytes, &header).unwrap_or_default();
        let (mut segments, mut unwind_index, mut build_id) = (Vec::new(), None, None);
        for program in records::<ProgramHeader64<Le>>(&programs) {
            let (address, offset) = (program.p_vaddr.get(Le), program.p_offset.get(Le));
            let (file_size, flags) = (program.p_filesz.get(Le), program.p_flags.get(Le));
            match program.p_type.get(Le) {
                elf::PT_LOAD => segments.push(Segment {
                    address,
                    offset,
                    file_size,
                    memory_size: program.p_memsz.get(Le),
                    executable: flags.contains(elf::PF_X),
                    writable: flags.contains(elf::PF_W),
                }),
                elf::PT_GNU_EH_FRAME => unwind_index = Some((address, file_size)),
                elf::PT_NOTE if build_id.is_none() => {
                    build_id = bytes.read(offset, file_size.min(4096)).and_then(|notes| build_id_in(&notes));
                }
                _ => {}
            }
        }
        let (bytes, symbols) = (Arc::new(bytes), OnceLock::new());
        let mut file = Self { bytes, segments, sections, unwind_index, build_id, symbols };
        if file.build_id.is_none() {
            file.build_id = file.section_data(".note.gnu.build-id").and_then(|notes| build_id_in(&notes));
        }
        Some(file)
    }

    /// Null for a section that is compressed, or that the file cannot hold.
    pub fn section_excerpt(&self, name: &str) -> Option<Excerpt> {
        let &Section { offset, size: length, compressed, .. } = self.section(name)?;
        let fits = offset.checked_add(length)? <= self.bytes.length;
        (fits && !compressed).then(|| Excerpt { bytes: self.bytes.clone(), offset, length })
    }

    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.name == name)
    }

    pub fn section_at(&self, address: u64) -> Option<&Section> {
        self.sections.iter().find(|s| s.address != 0 && address.wrapping_sub(s.address) < s.size)
    }

    pub fn section_data(&self, name: &str) -> Option<Vec<u8>> {
        let section = self.section(name)?;
        let data = self.bytes.read(section.offset, section.size)?;
        if !section.compressed {
            return Some(data);
        }
        let header: CompressionHeader64<Le> = records(&data).next()?;
        let format = match header.ch_type.get(Le) {
            elf::ELFCOMPRESS_ZLIB => CompressionFormat::Zlib,
            elf::ELFCOMPRESS_ZSTD => CompressionFormat::Zstandard,
            _ => return None,
        };
        let data = &data[size_of_val(&header)..];
        let compressed = CompressedData { format, data, uncompressed_size: header.ch_size.get(Le) };
        Some(compressed.decompress().ok()?.into_owned())
    }

    fn segment_at(&self, address: u64) -> Option<&Segment> {
        self.segments.iter().find(|segment| address.wrapping_sub(segment.address) < segment.file_size)
    }

    pub fn file_offset(&self, address: u64) -> Option<u64> {
        let segment = self.segment_at(address)?;
        segment.offset.checked_add(address.wrapping_sub(segment.address))
    }

    /// Up to `length` bytes as they are loaded at `address`; fewer at the end of a segment.
    pub fn loaded(&self, address: u64, length: u64) -> Option<Vec<u8>> {
        let segment = self.segment_at(address)?;
        let left = segment.file_size - address.wrapping_sub(segment.address);
        self.bytes.read(self.file_offset(address)?, length.min(left))
    }

    /// What to take from an address in a process to get one in the file, given a region of its code.
    pub fn bias(&self, region: &Region) -> Option<u64> {
        let end = region.offset.saturating_add(region.end - region.start);
        // lld starts a segment in the middle of a page, so the region may begin before it.
        let segment = self.segments.iter().find(|segment| {
            segment.executable
                && segment.offset < end
                && region.offset < segment.offset.saturating_add(segment.file_size)
        })?;
        Some(
            region
                .start
                .wrapping_sub(region.offset)
                .wrapping_add(segment.offset)
                .wrapping_sub(segment.address),
        )
    }

    pub fn is_go(&self) -> bool {
        self.section(".go.buildinfo").is_some() || self.section(".note.go.buildid").is_some()
    }

    pub fn has_variable_at(&self, address: u64) -> bool {
        self.segments.iter().any(|s| s.writable && address.wrapping_sub(s.address) < s.memory_size)
    }

    pub fn symbols(&self) -> &SymbolTable {
        self.symbols.get_or_init(|| SymbolTable::read(|name| self.section_data(name)))
    }
}

/// Sections that have bytes in the file.
fn read_sections(bytes: &Bytes, header: &FileHeader64<Le>) -> Option<Box<[Section]>> {
    let table = bytes.read(header.e_shoff.get(Le), u64::from(header.e_shnum.get(Le)) * 64)?;
    let names: SectionHeader64<Le> = records(&table).nth(header.e_shstrndx.get(Le).0.into())?;
    let names = bytes.read(names.sh_offset.get(Le), names.sh_size.get(Le))?;
    let present = records::<SectionHeader64<Le>>(&table).filter(|s| s.sh_type.get(Le) != elf::SHT_NOBITS);
    let sections = present.map(|section| Section {
        name: text_at(&names, section.sh_name.get(Le) as usize).into_owned(),
        address: section.sh_addr.get(Le),
        size: section.sh_size.get(Le),
        offset: section.sh_offset.get(Le),
        compressed: section.sh_flags.get(Le).contains(elf::SHF_COMPRESSED),
    });
    Some(sections.collect())
}
