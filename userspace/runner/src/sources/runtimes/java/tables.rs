//! The tables in which HotSpot describes its own structures, for debuggers.

use crate::sources::runtimes::language::Unread;
use lockscope_symbols::{Memory, ProcessMemory};
use rustc_hash::FxHashMap;

const MOST_ENTRIES: u64 = 8192;
const LARGEST_OFFSET: u64 = 1 << 20;

pub(super) struct Tables {
    /// By `Type::field`: the offset, or for a static one the address.
    fields: FxHashMap<String, u64>,
    sizes: FxHashMap<String, u64>,
}

pub(super) fn missing(what: &str) -> Unread {
    Unread::Unknown(format!("it does not describe {what} as HotSpot does"))
}

impl Tables {
    pub fn read(memory: &ProcessMemory, export: impl Fn(&str) -> Option<u64>) -> Result<Self, Unread> {
        let variable = |name: &str| {
            let address = export(&format!("gHotSpotVM{name}")).ok_or_else(|| missing("its structures"))?;
            memory.word(address, 0).ok_or(Unread::Starting)
        };
        // Each list ends with an entry that has no name.
        let list = |sort: &str| {
            let (first, stride) =
                (variable(&format!("{sort}s"))?, variable(&format!("{sort}EntryArrayStride"))?);
            let name = variable(&format!("{sort}EntryTypeNameOffset"))?;
            let entries =
                (0..MOST_ENTRIES).map(move |number| first.wrapping_add(number.wrapping_mul(stride)));
            Ok(entries.map_while(move |entry| Some((entry, memory.c_text(memory.pointer(entry, name)?)))))
        };
        let [name, is_static, offset, address] = ["FieldName", "IsStatic", "Offset", "Address"]
            .map(|part| variable(&format!("StructEntry{part}Offset")));
        let (name, is_static, offset, address, size) =
            (name?, is_static?, offset?, address?, variable("TypeEntrySizeOffset")?);
        let fields = list("Struct")?.filter_map(|(entry, owner)| {
            let value = match memory.number(entry, is_static, 4)? {
                0 => memory.word(entry, offset).filter(|&offset| offset < LARGEST_OFFSET),
                _ => memory.pointer(entry, address),
            };
            Some((format!("{owner}::{}", memory.c_text(memory.pointer(entry, name)?)), value?))
        });
        let sizes = list("Type")?
            .filter_map(|(entry, name)| Some((name, memory.word(entry, size)?.min(LARGEST_OFFSET))));
        Ok(Self { fields: fields.collect(), sizes: sizes.collect() })
    }

    /// Fields move between types from one version to the next, so `names` may have several, with a blank between.
    pub fn get(&self, names: &str) -> Option<u64> {
        names.split(' ').find_map(|name| self.fields.get(name).copied())
    }

    pub fn need(&self, names: &str) -> Result<u64, Unread> {
        self.get(names).ok_or_else(|| missing(names))
    }

    pub fn size(&self, name: &str) -> Option<u64> {
        self.sizes.get(name).copied()
    }
}
