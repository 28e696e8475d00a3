//! Reads a section of debug data through a small cache, since it may be larger than our share of memory.

use crate::elf::{Elf, Excerpt};
use gimli::{Error, LittleEndian, ReaderOffsetId, Result, SectionId};
use std::borrow::Cow;
use std::sync::{Arc, Mutex};

const BLOCK_BYTES: usize = 32 << 10;
const CACHED_BLOCKS: usize = 128;
/// A section that the cache would hold anyway is quicker to read whole.
const LARGEST_WHOLE_SECTION: u64 = (BLOCK_BYTES * CACHED_BLOCKS) as u64;

/// A block's number, and its bytes.
type Block = Option<(usize, Vec<u8>)>;

enum Section {
    Whole(Vec<u8>),
    InFile { excerpt: Excerpt, cache: Mutex<Vec<Block>> },
}

#[derive(Clone)]
pub struct Reader {
    section: Arc<Section>,
    at: usize,
    end: usize,
}

impl std::fmt::Debug for Reader {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "Reader({}..{})", self.at, self.end)
    }
}

impl Reader {
    pub fn whole(bytes: Vec<u8>) -> Self {
        Self { at: 0, end: bytes.len(), section: Arc::new(Section::Whole(bytes)) }
    }

    fn in_file(excerpt: Excerpt) -> Self {
        let (end, cache) = (excerpt.length as usize, Mutex::new(vec![None; CACHED_BLOCKS]));
        Self { at: 0, end, section: Arc::new(Section::InFile { excerpt, cache }) }
    }

    fn check(&self, length: usize) -> Result<()> {
        use gimli::Reader as _;
        if length <= self.end - self.at { Ok(()) } else { Err(Error::UnexpectedEof(self.offset_id())) }
    }

    /// Shows the next `length` bytes in pieces, each with its offset, until `visit` gives a result.
    fn pieces<T>(
        &self,
        length: usize,
        mut visit: impl FnMut(usize, &[u8]) -> Option<T>,
    ) -> Result<Option<T>> {
        self.check(length)?;
        let (excerpt, cache) = match &*self.section {
            Section::Whole(bytes) => return Ok(visit(0, &bytes[self.at..][..length])),
            Section::InFile { excerpt, cache } => (excerpt, cache),
        };
        let (mut cache, mut done) = (cache.lock().map_err(|_| Error::Io)?, 0);
        while done < length {
            let (number, skipped) = ((self.at + done) / BLOCK_BYTES, (self.at + done) % BLOCK_BYTES);
            let bytes = match &mut cache[number % CACHED_BLOCKS] {
                Some((cached, bytes)) if *cached == number => bytes,
                slot => {
                    let read = excerpt.read_up_to((number * BLOCK_BYTES) as u64, BLOCK_BYTES as u64);
                    &mut slot.insert((number, read.ok_or(Error::Io)?)).1
                }
            };
            let piece = &bytes[skipped..bytes.len().min(skipped + length - done)];
            if let Some(result) = visit(done, piece) {
                return Ok(Some(result));
            }
            done += piece.len();
        }
        Ok(None)
    }

    fn copy_to(&self, buffer: &mut [u8]) -> Result<()> {
        let copied = self.pieces(buffer.len(), |at, piece| {
            buffer[at..][..piece.len()].copy_from_slice(piece);
            None::<()>
        });
        copied.map(drop)
    }
}

/// A compressed section can only be read whole.
pub fn section_of(file: &Elf, name: &str) -> Option<Reader> {
    let large = file.section_excerpt(name).filter(|excerpt| excerpt.length > LARGEST_WHOLE_SECTION);
    large.map(Reader::in_file).or_else(|| file.section_data(name).map(Reader::whole))
}

pub fn load(section: impl Fn(&str) -> Option<Reader>) -> Option<gimli::Dwarf<Reader>> {
    let sections = gimli::Dwarf::load(|id| {
        let unused = matches!(id, SectionId::DebugMacinfo | SectionId::DebugMacro | SectionId::DebugNames);
        Ok::<_, ()>(
            (!unused).then(|| section(id.name())).flatten().unwrap_or_else(|| Reader::whole(Vec::new())),
        )
    });
    sections.ok()
}

impl gimli::Reader for Reader {
    type Endian = LittleEndian;
    type Offset = usize;

    fn endian(&self) -> LittleEndian {
        LittleEndian
    }

    fn len(&self) -> usize {
        self.end - self.at
    }

    fn empty(&mut self) {
        self.end = self.at;
    }

    fn truncate(&mut self, length: usize) -> Result<()> {
        self.check(length).map(|()| self.end = self.at + length)
    }

    fn offset_from(&self, base: &Self) -> usize {
        self.at - base.at
    }

    fn offset_id(&self) -> ReaderOffsetId {
        ReaderOffsetId(self.at as u64)
    }

    /// It only serves to describe errors, which are not shown.
    fn lookup_offset_id(&self, _: ReaderOffsetId) -> Option<usize> {
        None
    }

    fn find(&self, wanted: u8) -> Result<usize> {
        let found =
            self.pieces(self.len(), |at, piece| Some(at + piece.iter().position(|&byte| byte == wanted)?));
        found?.ok_or(Error::UnexpectedEof(self.offset_id()))
    }

    fn skip(&mut self, length: usize) -> Result<()> {
        self.check(length).map(|()| self.at += length)
    }

    fn split(&mut self, length: usize) -> Result<Self> {
        let at = self.at;
        self.skip(length).map(|()| Self { section: self.section.clone(), at, end: self.at })
    }

    fn to_slice(&self) -> Result<Cow<'_, [u8]>> {
        if let Section::Whole(bytes) = &*self.section {
            return Ok(Cow::Borrowed(&bytes[self.at..self.end]));
        }
        let mut bytes = vec![0; self.len()];
        self.copy_to(&mut bytes).map(|()| bytes.into())
    }

    fn to_string(&self) -> Result<Cow<'_, str>> {
        String::from_utf8(self.to_slice()?.into_owned()).map(Cow::Owned).map_err(|_| Error::BadUtf8)
    }

    fn to_string_lossy(&self) -> Result<Cow<'_, str>> {
        Ok(String::from_utf8_lossy(&self.to_slice()?).into_owned().into())
    }

    #[inline]
    fn read_slice(&mut self, buffer: &mut [u8]) -> Result<()> {
        self.copy_to(buffer).map(|()| self.at += buffer.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use gimli::Reader as _;

    #[test]
    fn a_section_reads_the_same_through_the_cache() {
        let file = Elf::open(&std::env::current_exe().unwrap()).unwrap();
        let bytes = file.section_data(".text").unwrap();
        assert!(bytes.len() > 4 * BLOCK_BYTES);
        let section = Reader::in_file(file.section_excerpt(".text").unwrap());
        assert_eq!(section.to_slice().unwrap(), bytes);

        for start in [0, BLOCK_BYTES - 3, 2 * BLOCK_BYTES, bytes.len() - 8] {
            let mut reader = section.clone();
            reader.skip(start).unwrap();
            let wanted = bytes[start + 7];
            assert_eq!(reader.find(wanted).ok(), bytes[start..].iter().position(|&byte| byte == wanted));
            let mut word = reader.split(8).unwrap();
            assert_eq!(word.read_u64().unwrap().to_le_bytes(), bytes[start..][..8]);
            assert!(word.read_u8().is_err());
            assert_eq!(reader.offset_from(&section), start + 8);
        }
    }
}
