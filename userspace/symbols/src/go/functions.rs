//! The runtime's table of functions: their names, lines, frame sizes and inlined calls.

use super::data::Data;
use crate::elf::Elf;
use crate::elf::records::c_string;
use crate::memory::{Memory, little_endian};
use lockscope_model::Frame;
use rustc_hash::FxHashMap;
use std::ops::{Range, RangeInclusive};

/// What differs between the two formats of the table.
struct Format {
    magic: u64,
    /// In a function's record: its kind, which its count of data follows by three bytes.
    kind: u64,
    inlined_size: u64,
    inlined_kind: u64,
    inlined_name: u64,
    inlined_parent: u64,
}

/// Of Go 1.18 and 1.19, and of later ones.
static FORMATS: [Format; 2] = [
    Format {
        magic: 0xffff_fff0,
        kind: 36,
        inlined_size: 20,
        inlined_kind: 2,
        inlined_name: 12,
        inlined_parent: 16,
    },
    Format {
        magic: 0xffff_fff1,
        kind: 40,
        inlined_size: 16,
        inlined_kind: 0,
        inlined_name: 4,
        inlined_parent: 8,
    },
];

/// The words of the runtime's description of its module. Each table is a slice: a pointer and two lengths.
mod module {
    pub const NAMES: usize = 1;
    pub const UNITS: usize = 4;
    pub const FILES: usize = 7;
    pub const VALUES: usize = 10;
    pub const RECORDS: usize = 13;
    pub const INDEX: usize = 16;
    pub const TEXT: usize = 22;
    pub const WORDS: usize = 48;
}

/// Where a version may keep the start of the functions' data.
const DATA_WORDS: RangeInclusive<usize> = 36..=module::WORDS - 1;
/// The names follow the table's header, perhaps after padding.
const HEADER_SIZES: RangeInclusive<u64> = 64..=128;

/// In a function's record.
const NAME: u64 = 4;
const FRAME_SIZES: u64 = 16;
const FILES: u64 = 20;
const LINES: u64 = 24;
const TABLE_COUNT: u64 = 28;
const UNIT: u64 = 32;
/// Among the tables and the data that follow it.
const INLINED_TABLE: u64 = 2;
const INLINED_DATA: u64 = 3;
const LONGEST_RECORD: usize = 128;
const DEEPEST_INLINING: usize = 64;

pub struct Functions {
    format: &'static Format,
    module: Vec<u64>,
    /// The kind of the functions that the compiler makes, as for `defer`. It is always the highest.
    wrapper_kind: u64,
    data: Option<u64>,
    wanted: FxHashMap<String, Vec<Function>>,
}

#[derive(Clone)]
pub struct Function {
    pub code: Range<u64>,
    record: Vec<u8>,
    values: u64,
}

fn varint(bytes: &mut impl Iterator<Item = u8>) -> Option<u64> {
    let mut value = 0;
    for shift in (0..35).step_by(7) {
        let byte = bytes.next()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

/// A table is pairs of a change of value and a length of code. Null where the value is negative.
fn value_at(mut table: impl Iterator<Item = u8>, mut offset: u64) -> Option<u64> {
    let (mut value, mut is_first) = (-1i64, true);
    loop {
        let change = varint(&mut table).filter(|&change| change != 0 || is_first)? as i64;
        (value, is_first) = (value + (change >> 1 ^ -(change & 1)), false);
        match offset.checked_sub(varint(&mut table)?) {
            Some(rest) => offset = rest,
            None => return value.try_into().ok(),
        }
    }
}

impl Function {
    fn field(&self, offset: u64) -> Option<u64> {
        self.record.number(0, offset, 4)
    }

    fn value(&self, elf: &Elf, table: u64, pc: u64) -> Option<u64> {
        let table = self.field(table).filter(|&table| table != 0)?;
        value_at(elf.stream(self.values.wrapping_add(table)), pc.checked_sub(self.code.start)?)
    }

    /// From the stack pointer to the return address.
    pub fn frame_size(&self, elf: &Elf, pc: u64) -> Option<u64> {
        self.value(elf, FRAME_SIZES, pc)
    }
}

/// A call that was inlined.
struct Inlined {
    name: u64,
    kind: u64,
    /// An instruction that has the position of the call.
    parent_pc: u64,
}

impl Functions {
    /// Reads the whole table once, and keeps only the functions whose names are `wanted`.
    pub fn find(elf: &Elf, data: &Data<'_>, wanted: &[&str]) -> Option<Self> {
        let format_of = |words: &[u64]| {
            let is_likely = HEADER_SIZES.contains(&words[module::NAMES].wrapping_sub(words[0]))
                && words[module::NAMES + 1] == words[module::NAMES + 2];
            let magic = is_likely.then(|| elf.number(words[0], 0, 4))??;
            Some((FORMATS.iter().find(|format| format.magic == magic)?, words.to_vec()))
        };
        let (format, module) =
            data.variables().find_map(|words| words.windows(module::WORDS).find_map(format_of))?;
        let mut all = Self { format, module, wrapper_kind: 0, data: None, wanted: FxHashMap::default() };
        let table = |word: usize| elf.loaded(all.module[word], all.module[word + 1]);
        let (names, records) = (table(module::NAMES)?, table(module::RECORDS)?);
        let index = records.chunks_exact(8).take(all.count() as usize);
        for (number, record) in index.map(|entry| little_endian(&entry[4..]) as usize).enumerate() {
            let record = records.get(record..record + LONGEST_RECORD.min(format.kind as usize + 1))?;
            all.wrapper_kind = all.wrapper_kind.max(record[format.kind as usize].into());
            let name = c_string(&names, little_endian(&record[NAME as usize..][..4]) as usize);
            if let Some(name) = wanted.iter().find(|wanted| wanted.as_bytes() == name) {
                let function = all.numbered(elf, number as u64)?;
                all.wanted.entry((*name).to_owned()).or_default().push(function);
            }
        }
        Some(all)
    }

    /// The index ends with the end of the code.
    fn count(&self) -> u64 {
        self.module[module::INDEX + 1].saturating_sub(1)
    }

    fn start_of(&self, elf: &Elf, number: u64) -> Option<u64> {
        self.module[module::TEXT].checked_add(elf.number(
            self.module[module::INDEX],
            number.checked_mul(8)?,
            4,
        )?)
    }

    fn numbered(&self, elf: &Elf, number: u64) -> Option<Function> {
        let code = self.start_of(elf, number)?..self.start_of(elf, number + 1)?;
        let record = elf.number(self.module[module::INDEX], 8 * number + 4, 4)?;
        let record = elf.up_to(self.module[module::RECORDS].wrapping_add(record), LONGEST_RECORD);
        Some(Function { code, record, values: self.module[module::VALUES] })
    }

    pub fn named(&self, wanted: &str) -> &[Function] {
        self.wanted.get(wanted).map_or(&[], Vec::as_slice)
    }

    pub fn at(&self, elf: &Elf, pc: u64) -> Option<Function> {
        let (mut low, mut high) = (0, self.count());
        while high - low > 1 {
            let middle = low.midpoint(high);
            *if self.start_of(elf, middle)? <= pc { &mut low } else { &mut high } = middle;
        }
        self.numbered(elf, low).filter(|function| function.code.contains(&pc))
    }

    /// Versions keep the start of the data in different words. The right one shows what `acquire` has inlined.
    pub fn find_inlined_calls(&mut self, elf: &Elf, acquire: &Function) {
        let shows_calls = |&data: &u64| {
            let calls = acquire.code.clone().step_by(4).take(64);
            let mut calls = calls.filter_map(|pc| self.inlined(elf, acquire, data, pc));
            calls.any(|call| self.name(elf, call.name) == "runtime.cansemacquire")
        };
        self.data = self.module[DATA_WORDS].iter().copied().find(shows_calls);
    }

    fn name(&self, elf: &Elf, offset: u64) -> String {
        elf.c_text(self.module[module::NAMES].wrapping_add(offset))
    }

    fn inlined(&self, elf: &Elf, function: &Function, data: u64, pc: u64) -> Option<Inlined> {
        let format = self.format;
        let tables = function.field(TABLE_COUNT).filter(|&count| count > INLINED_TABLE)?;
        function.record.number(0, format.kind + 3, 1).filter(|&count| count > INLINED_DATA)?;
        let listed = |number: u64| format.kind + 4 + 4 * number;
        let number = function.value(elf, listed(INLINED_TABLE), pc)?;
        let calls = data.checked_add(function.field(listed(tables + INLINED_DATA))?)?;
        let call =
            elf.exactly(calls.checked_add(number.checked_mul(format.inlined_size)?)?, format.inlined_size)?;
        Some(Inlined {
            name: call.number(0, format.inlined_name, 4)?,
            kind: call.number(0, format.inlined_kind, 1)?,
            parent_pc: function.code.start.checked_add(call.number(0, format.inlined_parent, 4)?)?,
        })
    }

    fn frame(&self, elf: &Elf, function: &Function, name: u64, pc: u64) -> Frame {
        let file = || {
            let number = function.field(UNIT)? + function.value(elf, FILES, pc)?;
            let offset = elf.number(self.module[module::UNITS], number.checked_mul(4)?, 4)?;
            Some(elf.c_text(self.module[module::FILES].checked_add(offset)?).into())
        };
        let line = function.value(elf, LINES, pc).and_then(|line| line.try_into().ok());
        Frame { file: file(), line, ..Frame::named(&self.name(elf, name)) }
    }

    pub fn frames(&self, elf: &Elf, mut pc: u64) -> Vec<Frame> {
        let (Some(function), mut frames) = (self.at(elf, pc), Vec::new()) else { return Vec::new() };
        for _ in 0..DEEPEST_INLINING {
            let Some(call) = self.data.and_then(|data| self.inlined(elf, &function, data, pc)) else { break };
            frames
                .extend((call.kind != self.wrapper_kind).then(|| self.frame(elf, &function, call.name, pc)));
            pc = call.parent_pc;
        }
        let name = function.field(NAME);
        let name = name.filter(|_| function.record.number(0, self.format.kind, 1) != Some(self.wrapper_kind));
        frames.extend(name.map(|name| self.frame(elf, &function, name, pc)));
        frames
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_table_gives_each_stretch_of_code_its_value_and_ends_at_a_change_of_zero() {
        // -1 for 4 bytes, 299 for 2, and 298 for 1.
        let table = [0, 4, 0xd8, 0x04, 2, 1, 1, 0];
        let values = [0, 3, 4, 5, 6, 7].map(|offset| super::value_at(table.into_iter(), offset));
        assert_eq!(values, [None, None, Some(299), Some(299), Some(298), None]);
    }
}
