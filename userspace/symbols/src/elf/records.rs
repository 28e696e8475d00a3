//! The records, notes and strings that sections are made of.

use object::elf::FileHeader64;
use object::read::elf::NoteIterator;
use object::{LittleEndian as Le, Pod, pod};
use std::borrow::Cow;

pub fn build_id_in(data: &[u8]) -> Option<String> {
    notes(data, b"GNU", 3).next().filter(|id| id.len() >= 2).map(hexadecimal)
}

pub fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The contents of the notes of one owner and type.
pub fn notes<'a>(data: &'a [u8], owner: &'a [u8], kind: u32) -> impl Iterator<Item = &'a [u8]> {
    let mut notes = NoteIterator::<FileHeader64<Le>>::new(Le, 4, data).ok();
    std::iter::from_fn(move || notes.as_mut()?.next().ok()?)
        .filter(move |note| note.name() == owner && note.n_type(Le).0 == kind)
        .map(|note| note.desc())
}

pub fn records<T: Pod>(data: &[u8]) -> impl Iterator<Item = T> {
    data.chunks_exact(size_of::<T>()).filter_map(|chunk| Some(*pod::from_bytes::<T>(chunk).ok()?.0))
}

/// Empty if `offset` is out of range.
pub fn c_string(data: &[u8], offset: usize) -> &[u8] {
    data.get(offset..).unwrap_or_default().split(|&byte| byte == 0).next().unwrap_or_default()
}

pub fn text_at(data: &[u8], offset: usize) -> Cow<'_, str> {
    String::from_utf8_lossy(c_string(data, offset))
}
