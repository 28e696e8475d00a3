//! A code object's name, file and lines.

use super::Python;
use lockscope_model::Frame;
use lockscope_probe::abi::runtime_frame;
use lockscope_symbols::{Memory, little_endian};

/// The same in every version.
const OBJECT_TYPE: u64 = 8;
const LENGTH: u64 = 16;
const BYTES: u64 = 32;
const TEXT_FLAGS: u64 = 32;
const IS_ASCII: u64 = 1 << 6;
const LONGEST_TEXT: u64 = 1024;
/// The file of the frames that the interpreter puts between those of a program.
const SHIM: &str = "<shim>";

fn text(memory: &impl Memory, python: &Python, string: u64) -> Option<String> {
    let (flags, offsets) = (memory.number(string, TEXT_FLAGS, 1)?, &python.offsets);
    let width = Some(flags >> 2 & 7).filter(|width| width.is_power_of_two())?;
    // Any other string has its UTF-8 form and that form's length first, and in 3.11 one more length.
    let more = if flags & IS_ASCII != 0 { 0 } else { offsets.ascii_text.checked_sub(24)? };
    let length = memory.word(string, LENGTH)?.min(LONGEST_TEXT);
    let bytes = memory.exactly(string + offsets.ascii_text + more, length * width)?;
    let character =
        |bytes| char::from_u32(little_endian(bytes) as u32).unwrap_or(char::REPLACEMENT_CHARACTER);
    Some(bytes.chunks(width as usize).map(character).collect())
}

/// Each entry starts with a byte whose top bit is set. That has its form, and how many instructions it covers.
fn line_of(table: &[u8], first_line: u32, mut instruction: u64) -> Option<u32> {
    let mut line = first_line;
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        let form = entry[0] >> 3 & 15;
        let change = match form {
            10..=12 => i32::from(form - 10),
            13 | 14 => {
                let digits = entry[1..].split_inclusive(|byte| byte & 0x40 == 0).next()?;
                let number =
                    digits.iter().take(5).rfold(0, |number, byte| number << 6 | i32::from(byte & 0x3f));
                if number & 1 == 0 { number >> 1 } else { -(number >> 1) }
            }
            _ => 0,
        };
        line = line.checked_add_signed(change)?;
        match instruction.checked_sub(u64::from(entry[0] & 7) + 1) {
            Some(rest) => instruction = rest,
            None => return (form != 15).then_some(line),
        }
    }
    None
}

pub(super) fn frame(memory: &impl Memory, python: &Python, frame: runtime_frame) -> Option<Frame> {
    let (code, offsets) = (frame.code, &python.offsets);
    (memory.word(code, OBJECT_TYPE)? == python.code_type).then_some(())?;
    let text_at = |offset| text(memory, python, memory.pointer(code, offset)?);
    let file = text_at(offsets.code_file).filter(|file| file != SHIM)?;
    let line = || {
        let table = memory.pointer(code, offsets.code_lines)?;
        let table = memory.exactly(table + BYTES, memory.word(table, LENGTH)?)?;
        let instruction = frame.position.saturating_sub(code + offsets.code_instructions) / 2;
        line_of(&table, memory.number(code, offsets.code_first_line, 4)? as u32, instruction)
    };
    Some(Frame { file: Some(file.into()), line: line(), ..Frame::named(&text_at(offsets.code_name)?) })
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_form_of_entry_moves_the_line() {
        // The same line twice, one on, 100 on, none, and 3 back.
        let table = [0x81, 0, 0xd8, 4, 9, 0xf0, 0x48, 3, 0, 1, 1, 0xf8, 0xe8, 7];
        let lines = [0, 1, 2, 3, 4, 5, 6].map(|instruction| super::line_of(&table, 10, instruction));
        assert_eq!(lines, [Some(10), Some(10), Some(11), Some(111), None, Some(108), None]);
    }
}
