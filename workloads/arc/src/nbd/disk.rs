//! A disk of bytes: the cache, in front of a sparse store.

use crate::range_lock::{Access, RangeLock};
use crate::sparse::{SparseStore, StoreLock};
use crate::{Block, BlockId, BlockKind, Cache, CacheError, Config};
use std::ops::Range;

pub struct Disk {
    pub cache: Cache,
    pub store: SparseStore,
    /// Makes each request atomic, which a write to part of a block needs.
    range_lock: RangeLock,
    size: u64,
    block_size: u64,
}

/// The part of a request that falls in one block.
struct Piece {
    block: u64,
    in_block: Range<usize>,
    in_request: Range<usize>,
}

impl Disk {
    pub fn new(size: u64, config: &Config, store_lock: StoreLock) -> anyhow::Result<Self> {
        let (cache, block_size) = (Cache::new(config)?, u64::from(config.block_size));
        let store = SparseStore::new(size.div_ceil(block_size).saturating_mul(block_size), store_lock)?;
        Ok(Self { cache, store, range_lock: RangeLock::new(0)?, size, block_size })
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn block_size(&self) -> u64 {
        self.block_size
    }

    #[inline(never)]
    pub fn read(&self, offset: u64, into: &mut [u8]) -> Result<(), CacheError> {
        let bytes = offset..offset + into.len() as u64;
        self.range_lock.with_lock(self.blocks(&bytes), Access::Read, || {
            for piece in self.pieces(bytes) {
                into[piece.in_request].copy_from_slice(&self.hold(piece.block)?[piece.in_block]);
            }
            Ok(())
        })
    }

    #[inline(never)]
    pub fn write(&self, offset: u64, data: &[u8]) -> Result<(), CacheError> {
        let bytes = offset..offset + data.len() as u64;
        self.range_lock.with_lock(self.blocks(&bytes), Access::Write, || {
            self.pieces(bytes).try_for_each(|piece| {
                self.change(&piece, |part| part.copy_from_slice(&data[piece.in_request.clone()]))
            })
        })
    }

    /// The range reads as zeros afterwards, and its whole pages take no memory.
    #[inline(never)]
    pub fn zero(&self, bytes: Range<u64>) -> Result<(), CacheError> {
        self.range_lock.with_lock(self.blocks(&bytes), Access::Write, || {
            self.store.trim(bytes.clone())?;
            self.blocks(&bytes).for_each(|block| self.cache.discard(BlockId::new(0, block)));
            Ok(())
        })
    }

    fn change(&self, piece: &Piece, edit: impl FnOnce(&mut [u8])) -> Result<(), CacheError> {
        let mut dirty = self.cache.new_dirty(BlockKind::Data, self.block_size as usize)?;
        if piece.in_block.len() < dirty.len() {
            dirty.copy_from_slice(&self.hold(piece.block)?);
        }
        edit(&mut dirty[piece.in_block.clone()]);
        let store = |contents: &[u8]| self.store.write(piece.block * self.block_size, contents);
        dirty.write_out(BlockId::new(0, piece.block), store).map(drop)
    }

    fn hold(&self, block: u64) -> Result<Block<'_>, CacheError> {
        let load = |contents: &mut [u8]| self.store.read(block * self.block_size, contents);
        self.cache.hold(BlockId::new(0, block), BlockKind::Data, self.block_size as usize, load)
    }

    fn blocks(&self, bytes: &Range<u64>) -> Range<u64> {
        bytes.start / self.block_size..bytes.end.div_ceil(self.block_size)
    }

    fn pieces(&self, bytes: Range<u64>) -> impl Iterator<Item = Piece> {
        self.blocks(&bytes).map(move |block| {
            let start = block * self.block_size;
            let part = bytes.start.max(start)..bytes.end.min(start + self.block_size);
            let from = |origin: u64| (part.start - origin) as usize..(part.end - origin) as usize;
            Piece { block, in_block: from(start), in_request: from(bytes.start) }
        })
    }
}
