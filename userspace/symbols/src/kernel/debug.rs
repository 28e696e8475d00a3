//! The types of static variables, from the DWARF of the kernel or of a module.

use super::btf::LockPath;
use super::kallsyms::Symbol;
use crate::debug::{DebugSearch, Dwarf};
use crate::elf::{Elf, build_id_in};
use object::elf::{R_AARCH64_ABS32, R_AARCH64_ABS64, R_X86_64_32, R_X86_64_64, STT_OBJECT};
use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};

const SYMBOL_SIZE: usize = 24;
const RELOCATION_SIZE: usize = 24;

struct DebugFile {
    dwarf: Dwarf,
    /// Null for a name that two variables share.
    variables: FxHashMap<String, Option<u64>>,
}

pub struct DebugData {
    search: DebugSearch,
    /// By build id, because a module may be rebuilt and loaded again.
    files: FxHashMap<String, Option<DebugFile>>,
}

impl DebugData {
    pub fn new(directories: &[PathBuf]) -> Self {
        Self { search: DebugSearch::new(directories), files: FxHashMap::default() }
    }

    pub fn lock_in(&mut self, variable: &Symbol<'_>, offset: u64) -> Option<LockPath> {
        let notes = match variable.module {
            Some(module) => format!("/sys/module/{module}/notes/.note.gnu.build-id"),
            None => "/sys/kernel/notes".to_owned(),
        };
        let id = build_id_in(&std::fs::read(notes).ok()?)?;
        let open = || DebugFile::read(&find(&self.search, &id, variable.module)?);
        let file = self.files.entry(id.clone()).or_insert_with(open).as_ref()?;
        let path =
            file.dwarf.member((*file.variables.get(variable.name)?)?, offset).filter(|path| path.is_lock)?;
        Some(LockPath { class: path.class, instance: path.instance, members: path.members.unwrap_or(1) })
    }
}

/// A debug package, a file below `--debug-dir`, or an installed module that was never stripped.
fn find(search: &DebugSearch, id: &str, module: Option<&str>) -> Option<Elf> {
    let installed = || {
        let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").ok()?;
        let home = Path::new("/lib/modules").join(release.trim());
        let path = match module {
            None => home.join("build/vmlinux"),
            Some(module) => {
                let index = std::fs::read_to_string(home.join("modules.dep")).ok()?;
                let mut paths = index.lines().filter_map(|line| line.split(':').next());
                home.join(paths.find(|path| path.replace('-', "_").ends_with(&format!("/{module}.ko")))?)
            }
        };
        Elf::open(&path).filter(|file| file.build_id.as_deref() == Some(id))
    };
    search.by_build_id(id, None).or_else(installed)
}

impl DebugFile {
    fn read(file: &Elf) -> Option<Self> {
        file.section(".debug_info")?;
        let (symbols, names) = (file.section_data(".symtab")?, file.section_data(".strtab")?);
        let symbols = symbols.as_chunks::<SYMBOL_SIZE>().0;
        // In a module every section starts at 0, so each gets a base of its own, above any 32-bit offset.
        let is_module = file.segments.is_empty();
        let address = |symbol: &[u8; SYMBOL_SIZE]| {
            let section = u64::from(u16::from_le_bytes([symbol[6], symbol[7]]));
            word(&symbol[8..]).wrapping_add(if is_module { section << 32 } else { 0 })
        };
        let dwarf = Dwarf::from_sections(|name| {
            let mut data = file.section_data(name)?;
            let relocations = is_module.then(|| file.section_data(&format!(".rela{name}"))).flatten();
            for relocation in relocations.unwrap_or_default().as_chunks::<RELOCATION_SIZE>().0 {
                let (at, info) = (word(relocation) as usize, word(&relocation[8..]));
                let value =
                    address(symbols.get((info >> 32) as usize)?).wrapping_add(word(&relocation[16..]));
                let width = match object::elf::RelocationType(info as u32) {
                    R_X86_64_64 | R_AARCH64_ABS64 => 8,
                    R_X86_64_32 | R_AARCH64_ABS32 => 4,
                    _ => continue,
                };
                data.get_mut(at..)?.get_mut(..width)?.copy_from_slice(&value.to_le_bytes()[..width]);
            }
            Some(data)
        })?;
        let mut variables = FxHashMap::default();
        for symbol in symbols.iter().filter(|symbol| symbol[4] & 0xf == STT_OBJECT.0) {
            let name = crate::elf::c_string(&names, (word(symbol) as u32) as usize);
            let entry = variables.entry(String::from_utf8_lossy(name).into_owned());
            entry.and_modify(|address| *address = None).or_insert(Some(address(symbol)));
        }
        Some(Self { dwarf, variables })
    }
}

fn word(bytes: &[u8]) -> u64 {
    bytes.first_chunk().map_or(0, |word| u64::from_le_bytes(*word))
}
