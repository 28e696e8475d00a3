//! The framing of a recording. Numbers are little-endian.

use crate::{Error, FORMAT_VERSION};
use std::io::{self, ErrorKind, Read};

const MAGIC: &[u8; 8] = b"\x89LSCOPE\n";
const WRITER_BYTES: usize = 32;
/// Magic, format version, the writer's version and a checksum. It is the same in every format version.
const PREAMBLE_BYTES: usize = MAGIC.len() + 4 + WRITER_BYTES + 4;
const MARKER: &[u8; 4] = b"\xf7LSC";
/// Marker, kind, sequence, start, duration, payload length, payload checksum and its own checksum.
const HEADER_BYTES: usize = MARKER.len() + 1 + 8 + 8 + 8 + 4 + 4 + 4;
/// Before and after compression.
pub const MAX_PAYLOAD_BYTES: usize = 256 << 20;
/// In memory. Raise it if the model's types grow, so that every file that was written still opens.
pub const MAX_LIST_BYTES: usize = 384 << 20;
/// What earlier snapshots of a segment may have defined, in memory. Writers stay far below it.
pub const MAX_DEFINED_BYTES: usize = 256 << 20;

pub const INFO: u8 = 1;
/// A snapshot that refers to no earlier one.
pub const SEGMENT_START: u8 = 2;
pub const SNAPSHOT: u8 = 3;
pub const END: u8 = 4;
/// The sum of the full segment before it. It refers to no other chunk, and a reader may ignore it.
pub const SUMMARY: u8 = 5;

/// The snapshots of a full segment, which is the most that one damaged byte can cost.
pub const SEGMENT_SNAPSHOTS: usize = 60;

#[derive(Default)]
pub struct Chunk {
    pub kind: u8,
    /// How many snapshots were written before this chunk.
    pub sequence: u64,
    pub start_ns: u64,
    pub duration_ns: u64,
    /// One zstd frame.
    pub payload: Vec<u8>,
}

fn sealed(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

fn is_sealed(bytes: &[u8]) -> bool {
    bytes.split_last_chunk().is_some_and(|(body, sum)| crc32fast::hash(body).to_le_bytes() == *sum)
}

fn take<const N: usize>(bytes: &mut &[u8]) -> [u8; N] {
    let (first, rest) = bytes.split_first_chunk().expect("headers have a fixed size");
    *bytes = rest;
    *first
}

pub fn preamble(version: u32, writer: &str) -> Vec<u8> {
    let mut bytes = [&MAGIC[..], &version.to_le_bytes(), writer.as_bytes()].concat();
    bytes.resize(PREAMBLE_BYTES - 4, 0);
    sealed(bytes)
}

/// Gives the format version.
pub fn check_preamble(input: &mut impl Read) -> Result<u32, Error> {
    let mut bytes = Vec::new();
    input.take(PREAMBLE_BYTES as u64).read_to_end(&mut bytes)?;
    let mut fields = bytes.strip_prefix(MAGIC).ok_or(Error::NotARecording)?;
    if bytes.len() < PREAMBLE_BYTES || !is_sealed(&bytes) {
        return Err(Error::DamagedHeader);
    }
    let version = u32::from_le_bytes(take(&mut fields));
    let writer =
        String::from_utf8_lossy(&take::<WRITER_BYTES>(&mut fields)).trim_end_matches('\0').to_owned();
    if version > FORMAT_VERSION { Err(Error::NewerVersion { version, writer }) } else { Ok(version) }
}

impl Chunk {
    pub fn middle_ns(&self) -> u64 {
        self.start_ns.saturating_add(self.duration_ns / 2)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut header = [&MARKER[..], &[self.kind]].concat();
        header
            .extend([self.sequence, self.start_ns, self.duration_ns].into_iter().flat_map(u64::to_le_bytes));
        header.extend(
            [self.payload.len() as u32, crc32fast::hash(&self.payload)]
                .into_iter()
                .flat_map(u32::to_le_bytes),
        );
        [&sealed(header)[..], &self.payload].concat()
    }
}

/// Finds the intact chunks of a stream.
pub struct Scanner<R> {
    input: R,
    /// Bytes were passed over, other than a last chunk that is cut short.
    pub saw_damage: bool,
}

impl<R: Read> Scanner<R> {
    pub fn new(input: R) -> Self {
        Self { input, saw_damage: false }
    }

    pub fn next_chunk(&mut self) -> io::Result<Option<Chunk>> {
        match self.scan() {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    pub fn is_at_end(&mut self) -> bool {
        self.input.read_exact(&mut [0]).is_err()
    }

    fn scan(&mut self) -> io::Result<Chunk> {
        loop {
            let header = self.next_header()?;
            let mut fields = &header[MARKER.len()..];
            let [kind] = take(&mut fields);
            let [sequence, start_ns, duration_ns] = [(); 3].map(|()| u64::from_le_bytes(take(&mut fields)));
            let [length, checksum] = [(); 2].map(|()| u32::from_le_bytes(take(&mut fields)));
            if length as usize <= MAX_PAYLOAD_BYTES {
                let mut payload = vec![0; length as usize];
                self.input.read_exact(&mut payload)?;
                if crc32fast::hash(&payload) == checksum {
                    return Ok(Chunk { kind, sequence, start_ns, duration_ns, payload });
                }
            }
            self.saw_damage = true;
        }
    }

    fn next_header(&mut self) -> io::Result<[u8; HEADER_BYTES]> {
        let mut header = [0; HEADER_BYTES];
        self.input.read_exact(&mut header)?;
        while !(header.starts_with(MARKER) && is_sealed(&header)) {
            self.saw_damage = true;
            header.copy_within(1.., 0);
            self.input.read_exact(&mut header[HEADER_BYTES - 1..])?;
        }
        Ok(header)
    }
}
