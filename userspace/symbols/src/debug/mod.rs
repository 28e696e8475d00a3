//! Debug data: where it is, and what it says about code and variables.

mod lines;
mod members;
mod pointers;
mod reader;
mod search;
mod types;

pub use members::MemberPath;
pub use search::DebugSearch;

use crate::elf::Elf;
use crate::names::readable;
use gimli::Reader as _;
use lines::{Context, Lines};
use lockscope_model::Frame;
use reader::{Reader, load, section_of};
use rustc_hash::FxHashMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use types::{Entry, Units};

/// Parsed, even a tiny program's debug data takes 30 KiB, and thousands may await their names. A file of up to this
/// size is quick to parse again, so only the latest are kept.
const SMALL_FILE_BYTES: u64 = 1 << 20;

/// The debug data of one file, found and read at the first use.
pub struct DebugFiles {
    search: Arc<DebugSearch>,
    path: PathBuf,
    root: Option<PathBuf>,
    local: OnceLock<Option<Elf>>,
    downloaded: OnceLock<Option<Elf>>,
    /// Never set for a small file.
    dwarf: OnceLock<Option<Arc<Dwarf>>>,
}

impl DebugFiles {
    pub fn new(search: Arc<DebugSearch>, path: PathBuf, root: Option<PathBuf>) -> Self {
        Self {
            search,
            path,
            root,
            local: OnceLock::new(),
            downloaded: OnceLock::new(),
            dwarf: OnceLock::new(),
        }
    }

    pub fn was_downloaded(&self) -> bool {
        self.downloaded.get().is_some_and(Option::is_some)
    }

    /// The separate debug file, if it is on this machine.
    pub fn at_hand(&self, file: &Elf) -> Option<&Elf> {
        let find =
            || (!has_dwarf(file)).then(|| self.search.local(file, &self.path, self.root.as_deref()))?;
        self.local.get_or_init(find).as_ref().or_else(|| self.downloaded.get()?.as_ref())
    }

    /// `key` names the file's contents.
    pub fn dwarf(&self, file: &Elf, key: u64) -> Option<Arc<Dwarf>> {
        if let Some(known) = self.dwarf.get() {
            return known.clone();
        }
        let download =
            || self.downloaded.get_or_init(|| self.search.download(file.build_id.as_ref()?)).as_ref();
        let source =
            Some(file).filter(|file| has_dwarf(file)).or_else(|| self.at_hand(file)).or_else(download)?;
        let mut small = self.search.small_files.lock().ok()?;
        let is_new = small.get(&key).is_none();
        let supplement = is_new.then(|| self.search.supplement(source, self.root.as_deref())).flatten();
        let is_small = source.bytes.length <= SMALL_FILE_BYTES && supplement.is_none();
        let read = || Dwarf::read(source, supplement).map(Arc::new);
        if is_small { small.get_or_insert_with(key, read) } else { self.dwarf.get_or_init(read).clone() }
    }
}

fn has_dwarf(file: &Elf) -> bool {
    file.section(".debug_info").is_some()
}

pub struct Dwarf {
    lines: Lines,
    units: Units,
    variables: OnceLock<FxHashMap<u64, usize>>,
}

impl Dwarf {
    fn read(file: &Elf, supplement: Option<Elf>) -> Option<Self> {
        let mut sections = load(|name| section_of(file, name))?;
        if let Some(supplement) = supplement {
            sections.set_sup(load(|name| section_of(&supplement, name))?);
        }
        Some(Self::new(sections))
    }

    pub fn from_sections(section: impl Fn(&str) -> Option<Vec<u8>>) -> Option<Self> {
        load(|name| section(name).map(Reader::whole)).map(Self::new)
    }

    fn new(sections: gimli::Dwarf<Reader>) -> Self {
        let sections = Arc::new(sections);
        Self { lines: Lines::new(sections.clone()), units: Units::new(sections), variables: OnceLock::new() }
    }

    /// The lock at `offset` in the static variable that starts at `variable`.
    pub fn member(&self, variable: u64, offset: u64) -> Option<MemberPath> {
        Some(members::path_in(&self.variable(variable)?.type_of()?, offset))
    }

    /// `structure.member` for the lock at `offset` in what the static pointer at `variable` points to.
    pub fn member_behind_static(&self, variable: u64, offset: u64) -> Option<String> {
        pointers::member_behind(&self.variable(variable)?, offset)
    }

    /// Likewise for each local pointer of the function around `address`. `offset` is given an address and a
    /// register that holds the pointer there, and says how far from it the lock lies, if it knows.
    pub fn members_behind_locals(
        &self,
        address: u64,
        offset: impl Fn(u64, iced_x86::Register) -> Option<u64>,
    ) -> Vec<String> {
        let locals = self.function(address).map(|function| pointers::locals(&function)).unwrap_or_default();
        let members = locals.iter().filter_map(|local| {
            let offset =
                pointers::in_registers(local).into_iter().find_map(|(at, register)| offset(at, register))?;
            pointers::member_behind(local, offset)
        });
        members.collect()
    }

    fn variable(&self, address: u64) -> Option<Entry<'_>> {
        self.units.entry(*self.variables.get_or_init(|| members::index_variables(&self.units)).get(&address)?)
    }

    fn function(&self, address: u64) -> Option<Entry<'_>> {
        self.lines.around(address, |lines, base| {
            let unit = lines.find_dwarf_and_unit(address).skip_all_loads()?;
            let mut frames = lines.find_frames(address).skip_all_loads().ok()?;
            let outermost = std::iter::from_fn(|| frames.next().ok()?).last()?;
            self.units.entry(base + unit.header.offset().0 + outermost.dw_die_offset?.0)
        })
    }

    /// From the innermost inlined function outwards. A name that is not known is empty.
    pub fn frames(&self, address: u64) -> Vec<Frame> {
        self.lines.around(address, |lines, _| frames_in(lines, address)).unwrap_or_default()
    }
}

fn frames_in(lines: &Context, address: u64) -> Option<Vec<Frame>> {
    let mut found = lines.find_frames(address).skip_all_loads().ok()?;
    let frames = std::iter::from_fn(|| found.next().ok()?).map(|frame| {
        let name = frame.function.and_then(|function| Some(readable(&function.name.to_string_lossy().ok()?)));
        Frame {
            function: name.unwrap_or_default().into(),
            file: frame.location.as_ref().and_then(|location| location.file).map(Into::into),
            line: frame.location.and_then(|location| location.line),
            ..Frame::default()
        }
    });
    Some(frames.collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::process::Command;

    const SOURCES: [(&str, &str); 2] = [
        ("main.c", "int scale(int);\nint main(int count, char **words) { return scale(count) + !words; }\n"),
        (
            "scale.c",
            "volatile int by;\nstatic int times(int n) { return n * by; }\nint scale(int n) { return times(n) + by; }\n",
        ),
    ];

    #[test]
    fn a_unit_alone_gives_the_frames_that_the_whole_file_gives() {
        let folder = tempfile::tempdir().unwrap();
        SOURCES.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
        for flag in ["-gdwarf-4", "-gdwarf-5", "-flto"] {
            let mut gcc = Command::new("gcc");
            gcc.args(["-O2", "-g", flag, "main.c", "scale.c"]).current_dir(&folder);
            assert!(gcc.status().unwrap().success());
            let file = Elf::open(&folder.path().join("a.out")).unwrap();
            let whole = Context::from_dwarf(load(|name| section_of(&file, name)).unwrap()).unwrap();
            let (dwarf, code) = (Dwarf::read(&file, None).unwrap(), file.section(".text").unwrap());
            let mut inlined = 0;
            for address in code.address..code.address + code.size {
                let frames = dwarf.frames(address);
                assert_eq!(frames, frames_in(&whole, address).unwrap(), "{flag} {address:#x}");
                if frames.first().is_some_and(|frame| &*frame.function == "times") {
                    assert_eq!(dwarf.function(address).unwrap().tag(), gimli::DW_TAG_subprogram);
                    inlined += 1;
                }
            }
            assert!(inlined > 0, "{flag}");
        }
    }
}
