//! Reads structures from a process or a file. Any byte may be wrong, so every read can fail, and is bounded.

use crate::elf::Elf;
use std::cell::OnceCell;
use std::fs::File;
use std::os::unix::fs::FileExt;

const LONGEST_TEXT: usize = 2048;
const LONGEST_STREAM: u64 = 1 << 20;
const CHUNK: usize = 256;

pub trait Memory {
    /// As many of the bytes as there are.
    fn up_to(&self, address: u64, length: usize) -> Vec<u8>;

    fn exactly(&self, address: u64, length: u64) -> Option<Vec<u8>> {
        let length = (length <= LONGEST_STREAM).then_some(length as usize)?;
        Some(self.up_to(address, length)).filter(|bytes| bytes.len() == length)
    }

    /// The unsigned number of `size` bytes that lies `offset` bytes into a structure.
    fn number(&self, structure: u64, offset: u64, size: u64) -> Option<u64> {
        Some(little_endian(&self.exactly(structure.checked_add(offset)?, size)?))
    }

    fn word(&self, structure: u64, offset: u64) -> Option<u64> {
        self.number(structure, offset, 8)
    }

    /// Null for a null pointer too.
    fn pointer(&self, structure: u64, offset: u64) -> Option<u64> {
        self.word(structure, offset).filter(|&pointer| pointer != 0 && pointer >> 57 == 0)
    }

    /// For data whose end only its decoder knows.
    fn stream(&self, address: u64) -> impl Iterator<Item = u8> {
        let starts = (address..address.saturating_add(LONGEST_STREAM)).step_by(CHUNK);
        starts.map(|start| self.up_to(start, CHUNK)).take_while(|chunk| !chunk.is_empty()).flatten()
    }

    fn c_text(&self, address: u64) -> String {
        let bytes = self.stream(address).take(LONGEST_TEXT).take_while(|&byte| byte != 0);
        String::from_utf8_lossy(&Vec::from_iter(bytes)).into_owned()
    }
}

pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte))
}

impl Memory for Elf {
    fn up_to(&self, address: u64, length: usize) -> Vec<u8> {
        self.loaded(address, length as u64).unwrap_or_default()
    }
}

/// Reading it neither stops the process nor changes it. A process that has gone has no bytes.
pub struct ProcessMemory {
    pid: u32,
    file: OnceCell<Option<File>>,
}

impl ProcessMemory {
    pub fn of(pid: u32) -> Self {
        Self { pid, file: OnceCell::new() }
    }
}

impl Memory for ProcessMemory {
    fn up_to(&self, address: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        let file = self.file.get_or_init(|| File::open(format!("/proc/{}/mem", self.pid)).ok());
        let read = file.as_ref().and_then(|file| file.read_at(&mut bytes, address).ok());
        bytes.truncate(read.unwrap_or(0));
        bytes
    }
}

/// Its first byte has address 0.
impl Memory for [u8] {
    fn up_to(&self, address: u64, length: usize) -> Vec<u8> {
        let rest = self.get(address as usize..).unwrap_or_default();
        rest[..length.min(rest.len())].to_vec()
    }
}
