//! Functions and variables by address, from `.symtab` and `.dynsym`.

use super::records::{c_string, records, text_at};
use crate::names::readable;
use lockscope_model::places::file_name;
use object::LittleEndian as Le;
use object::elf::{self, Sym64};
use rustc_hash::{FxBuildHasher, FxHashSet};
use std::borrow::Cow;
use std::hash::BuildHasher;

#[derive(Clone, Copy)]
struct Entry {
    start: u64,
    size: u64,
    name: usize,
    /// The name of the source file of a local symbol.
    source: Option<usize>,
    exported: bool,
}

#[derive(Default)]
pub struct SymbolTable {
    strings: Vec<u8>,
    functions: Vec<Entry>,
    variables: Vec<Entry>,
    /// Hashes of the names of exported functions, aliases included.
    exports: FxHashSet<u64>,
}

pub struct Symbol<'a> {
    pub start: u64,
    pub size: u64,
    pub raw_name: Cow<'a, str>,
    source: Option<Cow<'a, str>>,
}

impl Symbol<'_> {
    pub fn name(&self) -> String {
        readable(&self.raw_name)
    }

    /// The C or C++ file of a local symbol. Other compilers put a hash there.
    pub fn source_file(&self) -> Option<String> {
        let file = file_name(self.source.as_deref()?);
        matches!(file.rsplit_once('.')?.1, "c" | "cc" | "cpp" | "cxx").then(|| file.to_owned())
    }
}

impl SymbolTable {
    pub fn read(section: impl Fn(&str) -> Option<Vec<u8>>) -> Self {
        let mut table = Self::default();
        for (symbols, strings) in [(".dynsym", ".dynstr"), (".symtab", ".strtab")] {
            if let (Some(data), Some(strings)) = (section(symbols), section(strings)) {
                table.add(&data, &strings, symbols == ".dynsym");
            }
        }
        let exported = table.functions.iter().filter(|entry| entry.exported);
        table.exports = exported.map(|e| FxBuildHasher.hash_one(c_string(&table.strings, e.name))).collect();
        for entries in [&mut table.functions, &mut table.variables] {
            // Of several names for one address, the public one is the least decorated.
            entries.sort_unstable_by(|a, b| {
                let plainness = |entry: &Entry| {
                    let name = c_string(&table.strings, entry.name);
                    (!entry.exported, name.iter().take_while(|&&byte| byte == b'_').count(), name.len(), name)
                };
                a.start.cmp(&b.start).then_with(|| plainness(a).cmp(&plainness(b)))
            });
            entries.dedup_by_key(|entry| entry.start);
            entries.shrink_to_fit();
        }
        table.strings.shrink_to_fit();
        table
    }

    fn add(&mut self, symbols: &[u8], strings: &[u8], exported: bool) {
        let base = self.strings.len();
        self.strings.extend_from_slice(strings);
        self.strings.push(0);
        let mut source = None;
        for symbol in records::<Sym64<Le>>(symbols) {
            let name = base + (symbol.st_name.get(Le) as usize).min(strings.len());
            let entries = match symbol.st_type() {
                elf::STT_FUNC | elf::STT_GNU_IFUNC => &mut self.functions,
                elf::STT_OBJECT => &mut self.variables,
                elf::STT_FILE => {
                    source = Some(name);
                    continue;
                }
                _ => continue,
            };
            let (start, size) = (symbol.st_value.get(Le), symbol.st_size.get(Le));
            // The linker makes hidden globals local and lists them after the last file.
            let local = symbol.st_bind() == elf::STB_LOCAL && symbol.st_visibility() == elf::STV_DEFAULT;
            if size > 0 && symbol.st_shndx.get(Le) != elf::SHN_UNDEF && self.strings[name] != 0 {
                entries.push(Entry { start, size, name, source: source.filter(|_| local), exported });
            }
        }
    }

    fn symbol(&self, entry: &Entry) -> Symbol<'_> {
        let text = |offset| text_at(&self.strings, offset);
        Symbol {
            start: entry.start,
            size: entry.size,
            raw_name: text(entry.name),
            source: entry.source.map(text),
        }
    }

    fn find(&self, entries: &[Entry], address: u64) -> Option<Symbol<'_>> {
        let entry = entries[..entries.partition_point(|entry| entry.start <= address)].last()?;
        (address - entry.start < entry.size).then(|| self.symbol(entry))
    }

    pub fn function(&self, address: u64) -> Option<Symbol<'_>> {
        self.find(&self.functions, address)
    }

    pub fn variable(&self, address: u64) -> Option<Symbol<'_>> {
        self.find(&self.variables, address)
    }

    pub fn functions(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.functions.iter().map(|entry| self.symbol(entry))
    }

    pub fn variables(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.variables.iter().map(|entry| self.symbol(entry))
    }

    pub fn exports(&self, raw_name: &str) -> bool {
        self.exports.contains(&FxBuildHasher.hash_one(raw_name.as_bytes()))
    }

    pub fn has_function(&self, raw_name: &str) -> bool {
        // Without finding the end of each name, which takes tens of milliseconds in a large program.
        let terminated = [raw_name.as_bytes(), &[0]].concat();
        self.functions.iter().any(|entry| self.strings[entry.name..].starts_with(&terminated))
    }
}
