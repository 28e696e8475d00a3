//! Just enough of the kernel's BTF to tell which lock lies at an offset of a structure.

use std::ops::Range;

const MAGIC: u16 = 0xeb9f;
/// Deeper nesting than any real type has; it ends the walk through a damaged file.
const MAX_DEPTH: usize = 32;

mod kind {
    pub const INT: u32 = 1;
    pub const POINTER: u32 = 2;
    pub const ARRAY: u32 = 3;
    pub const STRUCT: u32 = 4;
    pub const UNION: u32 = 5;
    pub const ENUM: u32 = 6;
    pub const TYPEDEF: u32 = 8;
    pub const RESTRICT: u32 = 11;
    pub const FUNC_PROTO: u32 = 13;
    pub const VAR: u32 = 14;
    pub const DATASEC: u32 = 15;
    pub const DECL_TAG: u32 = 17;
    pub const TYPE_TAG: u32 = 18;
    pub const ENUM64: u32 = 19;
}

/// The structures at whose address the contention tracepoints fire.
const LOCK_TYPES: [&str; 12] = [
    "spinlock",
    "raw_spinlock",
    "qspinlock",
    "qrwlock",
    "rwlock",
    "mutex",
    "rw_semaphore",
    "percpu_rw_semaphore",
    "semaphore",
    "rt_mutex",
    "rt_mutex_base",
    "rwbase_rt",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TypeId(u32);

/// The way from a variable or an object to a lock inside it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LockPath {
    /// With empty brackets: `.shards[].lock`.
    pub class: String,
    /// With indices: `.shards[3].lock`.
    pub instance: String,
    /// How many locks share `class`.
    pub members: u32,
}

pub struct Variable<'a> {
    pub name: &'a str,
    pub type_id: TypeId,
    /// Within its section.
    pub place: Range<u64>,
}

#[derive(Clone, Copy)]
struct Record {
    at: usize,
    name: u32,
    kind: u32,
    children: usize,
    size_or_type: u32,
}

#[derive(Clone, Default)]
pub struct Btf {
    bytes: Vec<u8>,
    /// The kernel's, then a module's, whose offsets carry on from them.
    strings: Vec<Range<usize>>,
    /// Where each type starts; type 1 is the first.
    offsets: Vec<u32>,
}

impl Btf {
    /// Empty where the kernel has none.
    pub fn read() -> Self {
        std::fs::read("/sys/kernel/btf/vmlinux").ok().and_then(Self::parse).unwrap_or_default()
    }

    pub fn parse(bytes: Vec<u8>) -> Option<Self> {
        Self { bytes, ..Self::default() }.indexed_from(0)
    }

    /// A module's types refer to the kernel's.
    pub fn with_module(&self, bytes: &[u8]) -> Option<Self> {
        let mut both = self.clone();
        both.bytes.extend_from_slice(bytes);
        both.indexed_from(self.bytes.len())
    }

    fn indexed_from(mut self, start: usize) -> Option<Self> {
        if self.bytes[start..].first_chunk() != Some(&MAGIC.to_ne_bytes()) {
            return None;
        }
        let field = |offset: usize| self.word(start + offset).map(|word| word as usize);
        let body = start + field(4)?;
        let (mut at, strings) = (body + field(8)?, body + field(16)?);
        let end = at + field(12)?;
        let strings = strings..strings + field(20)?;
        self.strings.push(strings);
        while at < end {
            let record = self.record_at(at)?;
            self.offsets.push(at as u32);
            at += 12
                + match record.kind {
                    kind::INT | kind::VAR | kind::DECL_TAG => 4,
                    kind::ARRAY => 12,
                    kind::STRUCT | kind::UNION | kind::DATASEC | kind::ENUM64 => 12 * record.children,
                    kind::ENUM | kind::FUNC_PROTO => 8 * record.children,
                    ..=kind::ENUM64 => 0,
                    // A kind from the future has an unknown length. What came before it is still good.
                    _ => break,
                };
        }
        Some(self)
    }

    pub fn structure(&self, name: &str) -> Option<TypeId> {
        let mut records = self.records();
        records
            .find(|(_, record)| record.kind == kind::STRUCT && self.is(record.name, name))
            .map(|(id, _)| id)
    }

    /// The variables of a section. Most kernels describe only `.data..percpu`.
    pub fn variables(&self, section: &str) -> Vec<Variable<'_>> {
        let mut records = self.records().map(|(_, record)| record);
        let section = records.find(|record| record.kind == kind::DATASEC && self.is(record.name, section));
        let variables = section.into_iter().flat_map(|section| self.triples(section));
        let variables = variables.filter_map(|[id, offset, size]| {
            let variable = self.record(TypeId(id))?;
            let place = u64::from(offset)..u64::from(offset) + u64::from(size);
            Some(Variable { name: self.string(variable.name), type_id: TypeId(variable.size_or_type), place })
        });
        variables.collect()
    }

    pub fn size(&self, mut id: TypeId) -> Option<u64> {
        let mut elements = 1u64;
        for _ in 0..MAX_DEPTH {
            let record = self.resolve(id)?;
            match record.kind {
                kind::POINTER => return elements.checked_mul(8),
                kind::ARRAY => {
                    elements = elements.checked_mul(self.word(record.at + 20)?.into())?;
                    id = TypeId(self.word(record.at + 12)?);
                }
                _ => return elements.checked_mul(record.size_or_type.into()),
            }
        }
        None
    }

    /// Null unless a lock starts exactly there, which is what makes a guessed type safe to try.
    pub fn lock_at(&self, id: TypeId, offset: u64) -> Option<LockPath> {
        self.descend(id, offset, 0)
    }

    fn descend(&self, id: TypeId, offset: u64, depth: usize) -> Option<LockPath> {
        let record = self.resolve(id).filter(|_| depth < MAX_DEPTH)?;
        if offset >= self.size(id)? {
            return None;
        }
        match record.kind {
            kind::ARRAY => {
                let element = TypeId(self.word(record.at + 12)?);
                let size = self.size(element)?;
                let inner = self.descend(element, offset.checked_rem(size)?, depth + 1)?;
                Some(LockPath {
                    class: format!("[]{}", inner.class),
                    instance: format!("[{}]{}", offset / size, inner.instance),
                    members: inner.members.saturating_mul(self.word(record.at + 20)?),
                })
            }
            kind::STRUCT if offset == 0 && self.is_lock(id, record) => {
                Some(LockPath { members: 1, ..LockPath::default() })
            }
            kind::STRUCT | kind::UNION => self.triples(record).find_map(|[name, member, bits]| {
                // A bit field has its width in the top byte, and so lies past any offset.
                let inner =
                    self.descend(TypeId(member), offset.checked_sub(u64::from(bits) / 8)?, depth + 1)?;
                let (name, members) = (self.string(name), inner.members);
                if name.is_empty() {
                    return Some(inner);
                }
                let (class, instance) =
                    (format!(".{name}{}", inner.class), format!(".{name}{}", inner.instance));
                Some(LockPath { class, instance, members })
            }),
            _ => None,
        }
    }

    fn is_lock(&self, id: TypeId, resolved: Record) -> bool {
        // Before it had a tag, this one was known only by its typedef.
        let is_rwlock = self.record(id).is_some_and(|record| self.is(record.name, "rwlock_t"));
        is_rwlock || LOCK_TYPES.contains(&self.string(resolved.name))
    }

    /// Looks through typedefs and qualifiers.
    fn resolve(&self, id: TypeId) -> Option<Record> {
        let is_alias =
            |record: &Record| matches!(record.kind, kind::TYPEDEF..=kind::RESTRICT | kind::TYPE_TAG);
        let chain = std::iter::successors(self.record(id), |record| self.record(TypeId(record.size_or_type)));
        chain.take(MAX_DEPTH).find(|record| !is_alias(record))
    }

    fn records(&self) -> impl Iterator<Item = (TypeId, Record)> {
        (1..=self.offsets.len() as u32).filter_map(|id| Some((TypeId(id), self.record(TypeId(id))?)))
    }

    fn record(&self, id: TypeId) -> Option<Record> {
        self.record_at(*self.offsets.get(id.0.checked_sub(1)? as usize)? as usize)
    }

    fn record_at(&self, at: usize) -> Option<Record> {
        let (name, info, size_or_type) = (self.word(at)?, self.word(at + 4)?, self.word(at + 8)?);
        Some(Record {
            at,
            name,
            kind: (info >> 24) & 0x7f,
            children: (info & 0xff_ffff) as usize,
            size_or_type,
        })
    }

    fn triples(&self, record: Record) -> impl Iterator<Item = [u32; 3]> {
        let places = (1..=record.children).map(move |child| record.at + 12 * child);
        places.map_while(|at| Some([self.word(at)?, self.word(at + 4)?, self.word(at + 8)?]))
    }

    fn word(&self, at: usize) -> Option<u32> {
        Some(u32::from_ne_bytes(*self.bytes.get(at..)?.first_chunk()?))
    }

    fn tail(&self, offset: u32) -> &[u8] {
        let mut offset = offset as usize;
        for strings in &self.strings {
            if offset < strings.len() {
                return self.bytes.get(strings.start + offset..strings.end).unwrap_or_default();
            }
            offset -= strings.len();
        }
        &[]
    }

    fn is(&self, offset: u32, name: &str) -> bool {
        self.tail(offset).strip_prefix(name.as_bytes()).is_some_and(|rest| rest.first() == Some(&0))
    }

    fn string(&self, offset: u32) -> &str {
        let text = std::ffi::CStr::from_bytes_until_nul(self.tail(offset)).ok();
        text.and_then(|text| text.to_str().ok()).unwrap_or_default()
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use proptest::prelude::*;

    /// ```c
    /// struct mutex { long owner; raw_spinlock_t wait_lock; };          // 16 bytes
    /// struct ledger_struct { long total; struct mutex shards[4]; };    // 72 bytes
    /// DEFINE_PER_CPU(long, runqueues);                                 // at 64
    /// DEFINE_PER_CPU(struct ledger_struct, ledgers);                   // at 128
    /// ```
    pub fn example() -> Vec<u8> {
        let mut strings = vec![0u8];
        let mut name = |text: &str| {
            let at = strings.len() as u32;
            strings.extend(text.bytes().chain([0]));
            at
        };
        let info = |kind: u32, children: u32| kind << 24 | children;
        let types = [
            vec![name("long"), info(kind::INT, 0), 8, 64],
            vec![name("raw_spinlock"), info(kind::STRUCT, 0), 4],
            vec![name("raw_spinlock_t"), info(kind::TYPEDEF, 0), 2],
            vec![name("mutex"), info(kind::STRUCT, 2), 16, name("owner"), 1, 0, name("wait_lock"), 3, 64],
            vec![0, info(kind::ARRAY, 0), 0, 4, 1, 4],
            vec![
                name("ledger_struct"),
                info(kind::STRUCT, 2),
                72,
                name("total"),
                1,
                0,
                name("shards"),
                5,
                64,
            ],
            vec![name("runqueues"), info(kind::VAR, 0), 1, 1],
            vec![name("ledgers"), info(kind::VAR, 0), 6, 1],
            vec![name(".data..percpu"), info(kind::DATASEC, 2), 256, 7, 64, 8, 8, 128, 72],
        ]
        .concat();
        let length = 4 * types.len() as u32;
        let header = [24, 0, length, length, strings.len() as u32];
        let words = header.into_iter().chain(types).flat_map(u32::to_ne_bytes);
        MAGIC.to_ne_bytes().into_iter().chain([1, 0]).chain(words).chain(strings).collect()
    }

    fn path(offset: u64) -> Option<(String, String, u32)> {
        let btf = Btf::parse(example()).unwrap();
        let path = btf.lock_at(btf.structure("ledger_struct").unwrap(), offset)?;
        Some((path.class, path.instance, path.members))
    }

    #[test]
    fn a_lock_in_an_array_has_its_member_and_index() {
        assert_eq!(path(8 + 2 * 16), Some((".shards[]".into(), ".shards[2]".into(), 4)));
        assert_eq!(path(8 + 16 + 8), Some((".shards[].wait_lock".into(), ".shards[1].wait_lock".into(), 4)));
    }

    #[test]
    fn an_offset_where_no_lock_starts_has_no_path() {
        assert_eq!([0, 12, 72].map(path), [None, None, None]);
    }

    proptest! {
        #[test]
        fn a_damaged_file_never_panics(at in 0..300usize, byte: u8, length in 0..400usize, offset in 0..80u64) {
            let mut bytes = example();
            let at = at % bytes.len();
            bytes[at] = byte;
            bytes.truncate(length);
            if let Some(btf) = Btf::parse(bytes) {
                for variable in btf.variables(".data..percpu") {
                    btf.lock_at(variable.type_id, offset);
                }
            }
        }
    }
}
