//! Reads classes, methods and objects from a running HotSpot.

use super::tables::Tables;
use lockscope_model::Frame;
use lockscope_probe::abi::{java_layout, pointer_form};
use lockscope_symbols::{Memory, ProcessMemory};

const DEEPEST_LINEAGE: usize = 16;
const HAS_LINE_TABLE: u64 = 1;
const SYNCHRONIZED: u64 = 0x20;
const MONITOR_ENTER: u64 = 0xc2;
/// The elements of the VM's own arrays follow their length.
const ELEMENTS: u64 = 4;
/// Each of these flags of a field adds a number to its entry.
const LONGER_FIELD: u64 = 0b10101;
const MOST_FIELDS: u64 = 4096;
const LONGEST_NAME: u64 = 512;

#[derive(Clone, Copy)]
pub(super) struct Vm<'a> {
    pub memory: &'a ProcessMemory,
    pub tables: &'a Tables,
    pub version: u64,
}

/// The VM's compressed numbers. From Java 20 they avoid the byte 0.
fn packed_number(bytes: &mut impl Iterator<Item = u8>, version: u64) -> Option<u64> {
    let (mut sum, excluded) = (0, u64::from(version >= 20));
    for place in 0..5 {
        let byte = u64::from(bytes.next()?);
        sum += byte.checked_sub(excluded)? << (6 * place);
        if byte < 192 {
            break;
        }
    }
    Some(sum)
}

/// The entries are changes of the bytecode's index and of the line, mostly in one byte.
fn line_of(mut table: impl Iterator<Item = u8>, version: u64, wanted: i64) -> Option<u32> {
    let (mut entry, mut best) = ((0, 0), None::<(i64, i64)>);
    while let Some(byte) = table.next().filter(|&byte| byte != 0) {
        let mut signed =
            || packed_number(&mut table, version).map(|it| (it >> 1) as i64 ^ -((it & 1) as i64));
        let change =
            if byte == 0xff { (signed()?, signed()?) } else { (i64::from(byte >> 3), i64::from(byte & 7)) };
        entry = (entry.0 + change.0, entry.1 + change.1);
        if entry.0 <= wanted && best.is_none_or(|best| entry.0 > best.0) {
            best = Some(entry);
        }
    }
    best?.1.try_into().ok()
}

fn expand(form: pointer_form, stored: u64) -> Option<u64> {
    let value = if form.size == 4 { stored & u64::from(u32::MAX) } else { stored };
    (value != 0).then(|| form.base.wrapping_add(value.wrapping_shl(form.shift)))
}

/// As `without_colour` in the BPF programs.
fn without_colour(layout: &java_layout, reference: u64) -> u64 {
    let lowest_bit = (reference << 1 & 0x1e000) * u64::from(layout.has_coloured_pointers);
    reference.checked_div(lowest_bit).unwrap_or(reference)
}

impl Vm<'_> {
    /// A static field has `structure` 0.
    pub fn number(self, structure: u64, field: &str, size: u64) -> Option<u64> {
        self.memory.number(structure, self.tables.get(field)?, size)
    }

    pub fn pointer(self, structure: u64, field: &str) -> Option<u64> {
        self.memory.pointer(structure, self.tables.get(field)?)
    }

    pub fn packed_numbers(self, address: u64) -> impl Iterator<Item = u64> {
        let mut bytes = self.memory.stream(address);
        std::iter::from_fn(move || packed_number(&mut bytes, self.version))
    }

    fn symbol(self, symbol: u64) -> Option<String> {
        let length = self.number(symbol, "Symbol::_length", 2)?;
        let bytes = self.memory.exactly(symbol + self.tables.get("Symbol::_body")?, length)?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn constant(self, pool: u64, index: u64) -> Option<String> {
        self.symbol(self.memory.pointer(pool, self.tables.size("ConstantPool")? + 8 * index)?)
    }

    pub fn class_name(self, class: u64) -> Option<String> {
        Some(self.symbol(self.pointer(class, "Klass::_name")?)?.replace('/', "."))
    }

    pub fn lineage(self, class: u64) -> Vec<String> {
        let classes = std::iter::successors(Some(class), |&class| self.pointer(class, "Klass::_super"));
        classes.take(DEEPEST_LINEAGE).map_while(|class| self.class_name(class)).collect()
    }

    /// The offset of a Java field that the class declares.
    pub fn field(self, class: u64, wanted: &str) -> Option<u64> {
        let pool = self.pointer(class, "InstanceKlass::_constants")?;
        let is_wanted = |name| self.constant(pool, name).is_some_and(|name| name == wanted);
        if let Some(array) = self.pointer(class, "InstanceKlass::_fields") {
            // Six shorts each: the name is the second, and the last two are the offset above two flags.
            let mut fields =
                (0..self.number(class, "InstanceKlass::_java_fields_count", 2)?).map(|at| ELEMENTS + 12 * at);
            let field =
                fields.find(|field| self.memory.number(array, field + 2, 2).is_some_and(is_wanted))?;
            return Some(self.memory.number(array, field + 8, 4)? >> 2);
        }
        let mut numbers =
            self.packed_numbers(self.pointer(class, "InstanceKlass::_fieldinfo_stream")? + ELEMENTS);
        let (declared, _injected) = (numbers.next()?, numbers.next()?);
        for _ in 0..declared.min(MOST_FIELDS) {
            let (name, offset, flags) = (numbers.next()?, numbers.nth(1)?, numbers.nth(1)?);
            if is_wanted(name) {
                return Some(offset);
            }
            numbers.by_ref().take((flags & LONGER_FIELD).count_ones() as usize).for_each(drop);
        }
        None
    }

    /// Where a method's bytecodes begin.
    pub fn bytecodes(self, method: u64) -> Option<u64> {
        Some(self.pointer(method, "Method::_constMethod")? + self.tables.size("ConstMethod")?)
    }

    pub fn takes_monitor(self, method: u64, index: u64) -> bool {
        self.number(method, "Method::_access_flags", 2).is_some_and(|flags| flags & SYNCHRONIZED != 0)
            || self.bytecodes(method).and_then(|start| self.memory.number(start, index, 1))
                == Some(MONITOR_ENTER)
    }

    /// `index` is that of a bytecode, where it is known.
    pub fn frame(self, method: u64, index: Option<u64>) -> Option<Frame> {
        let fixed = self.pointer(method, "Method::_constMethod")?;
        let pool = self.pointer(fixed, "ConstMethod::_constants")?;
        let class = self.class_name(self.pointer(pool, "ConstantPool::_pool_holder")?)?;
        let name = self.constant(pool, self.number(fixed, "ConstMethod::_name_index", 2)?)?;
        let file = self.constant(pool, self.number(pool, "ConstantPool::_source_file_name_index", 2)?);
        let line = || {
            let size = self.number(fixed, "ConstMethod::_code_size", 2).filter(|&size| index < Some(size))?;
            let flags = self.number(fixed, "ConstMethod::_flags ConstMethod::_flags._flags", 2)?;
            let table = (flags & HAS_LINE_TABLE != 0).then_some(self.bytecodes(method)? + size)?;
            line_of(self.memory.stream(table), self.version, index? as i64)
        };
        Some(Frame { file: file.map(Into::into), line: line(), ..Frame::named(&format!("{class}.{name}")) })
    }

    pub fn thread_object(self, layout: &java_layout, thread: u64) -> Option<u64> {
        let handle = self.memory.pointer(thread, layout.thread_object.into())?;
        Some(without_colour(layout, self.memory.word(handle, 0)?))
    }

    pub fn class_of(self, layout: &java_layout, object: u64) -> Option<u64> {
        expand(layout.classes, self.memory.word(object, layout.object_class.into())? >> layout.class_bit)
    }

    pub fn reference(self, layout: &java_layout, object: u64, offset: u64) -> Option<u64> {
        let stored = self.memory.number(object, offset, layout.objects.size.into())?;
        Some(without_colour(layout, expand(layout.objects, stored)?))
    }

    /// Null unless a `String` lies there, as it may not while objects move.
    pub fn string(self, layout: &java_layout, object: u64) -> Option<String> {
        let class = self.class_of(layout, object)?;
        (self.class_name(class)? == "java.lang.String").then_some(())?;
        let array = self.reference(layout, object, self.field(class, "value")?)?;
        let length_at = if layout.class_bit > 0 { 8 } else { u64::from(8 + layout.classes.size) };
        let start = (length_at + 4).next_multiple_of(if self.version <= 21 { 8 } else { 4 });
        let length = self.memory.number(array, length_at, 4)?.min(LONGEST_NAME);
        let bytes = self.memory.exactly(array.checked_add(start)?, length)?;
        Some(match self.memory.number(object, self.field(class, "coder")?, 1)? {
            0 => encoding_rs::mem::decode_latin1(&bytes).into_owned(),
            _ => encoding_rs::UTF_16LE.decode_without_bom_handling(&bytes).0.into_owned(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packed_numbers_avoid_zero_in_later_versions() {
        let read = |bytes: &[u8], version| packed_number(&mut bytes.iter().copied(), version);
        assert_eq!([read(&[191], 17), read(&[192, 2], 17), read(&[192], 17)], [Some(191), Some(320), None]);
        assert_eq!([read(&[191], 21), read(&[192, 2], 21), read(&[0], 21)], [Some(190), Some(255), None]);
    }

    #[test]
    fn a_bytecode_has_the_line_of_the_nearest_entry_before_it() {
        // Line 40 from 0, 42 from 5, and 41 from 9.
        let table = [0xff, 0, 80, 5 << 3 | 2, 0xff, 8, 1, 0];
        assert_eq!(
            [0, 4, 5, 30].map(|index| line_of(table.into_iter(), 17, index).unwrap()),
            [40, 40, 42, 41]
        );
    }
}
