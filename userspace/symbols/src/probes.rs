//! Finds the probes that the probe header puts in a file.

use crate::elf::records::{c_string, notes, text_at};
use crate::elf::{Bytes, Elf};
use std::io;
use std::path::Path;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProbeSite {
    pub name: String,
    /// In the file.
    pub offset: u64,
    /// In the file; 0 for a probe without a semaphore.
    pub semaphore_offset: u64,
}

/// Empty for a file that is not ELF.
pub fn probe_sites(path: &Path) -> io::Result<Vec<ProbeSite>> {
    let Some(file) = Elf::parse(Bytes::open(path)?) else { return Ok(Vec::new()) };
    let data = file.section_data(".note.stapsdt").unwrap_or_default();
    let sites = notes(&data, b"stapsdt", 3).filter_map(|note| {
        let (addresses, strings) = note.split_at_checked(24)?;
        let [probe, base, semaphore] =
            [0, 1, 2].map(|index| u64::from_le_bytes(addresses.as_chunks().0[index]));
        let provider = c_string(strings, 0);
        (provider == b"lockscope").then_some(())?;
        // Prelinking moves a file but not its notes. lld discards the section and leaves `base` at 0.
        let moved = file.section(".stapsdt.base").filter(|_| base != 0);
        let offset =
            |at: u64| file.file_offset(at.wrapping_add(moved.map_or(0, |s| s.address.wrapping_sub(base))));
        Some(ProbeSite {
            name: text_at(strings, provider.len() + 1).into_owned(),
            // The note of a function that the linker dropped points at 0.
            offset: offset(probe).filter(|_| probe != 0)?,
            semaphore_offset: if semaphore == 0 { 0 } else { offset(semaphore)? },
        })
    });
    Ok(sites.collect())
}
