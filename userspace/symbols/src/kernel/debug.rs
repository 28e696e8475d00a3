//! The types of static variables, from the DWARF of the kernel or of a module.

use super::kallsyms::Symbol;
use crate::debug::{DebugSearch, Dwarf, MemberPath};
use crate::elf::Elf;
use crate::elf::records::{build_id_in, records, text_at};
use object::LittleEndian as Le;
use object::elf::{self, Rela64, Sym64};
use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};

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
        let options = crate::Options { debug_dirs: directories.to_vec(), ..Default::default() };
        Self { search: DebugSearch::new(&options), files: FxHashMap::default() }
    }

    pub fn lock_in(&mut self, variable: &Symbol<'_>, offset: u64) -> Option<MemberPath> {
        let notes = match variable.module {
            Some(module) => format!("/sys/module/{module}/notes/.note.gnu.build-id"),
            None => "/sys/kernel/notes".to_owned(),
        };
        let id = build_id_in(&std::fs::read(notes).ok()?)?;
        let open = || DebugFile::read(&find(&self.search, &id, variable.module)?);
        let file = self.files.entry(id.clone()).or_insert_with(open).as_ref()?;
        file.dwarf.member((*file.variables.get(variable.name)?)?, offset).filter(|path| path.is_lock)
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
        let symbols: Vec<Sym64<Le>> = records(&file.section_data(".symtab")?).collect();
        // In a module every section starts at 0, so each gets a base of its own, above any 32-bit offset.
        let is_module = file.segments.is_empty();
        let address = |symbol: &Sym64<Le>| {
            let base = if is_module { u64::from(symbol.st_shndx.get(Le).0) << 32 } else { 0 };
            symbol.st_value.get(Le).wrapping_add(base)
        };
        let dwarf = Dwarf::from_sections(|name| {
            let mut data = file.section_data(name)?;
            let relocations = is_module.then(|| file.section_data(&format!(".rela{name}"))).flatten();
            for relocation in records::<Rela64<Le>>(&relocations.unwrap_or_default()) {
                let width = match relocation.r_type(Le, false) {
                    elf::R_X86_64_64 | elf::R_AARCH64_ABS64 => 8,
                    elf::R_X86_64_32 | elf::R_AARCH64_ABS32 => 4,
                    _ => continue,
                };
                let symbol = symbols.get(relocation.r_sym(Le, false) as usize)?;
                let value = address(symbol).wrapping_add_signed(relocation.r_addend.get(Le));
                let place = data.get_mut(relocation.r_offset.get(Le) as usize..)?.get_mut(..width)?;
                place.copy_from_slice(&value.to_le_bytes()[..width]);
            }
            Some(data)
        })?;
        let (names, mut variables) = (file.section_data(".strtab")?, FxHashMap::default());
        for symbol in symbols.iter().filter(|symbol| symbol.st_type() == elf::STT_OBJECT) {
            let entry = variables.entry(text_at(&names, symbol.st_name.get(Le) as usize).into_owned());
            entry.and_modify(|address| *address = None).or_insert(Some(address(symbol)));
        }
        Some(Self { dwarf, variables })
    }
}
