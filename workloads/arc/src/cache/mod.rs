//! A safe face for the C core.

mod config;
mod ffi;
#[cfg(test)]
mod tests;

pub use config::*;

use crate::Arcstats;
use std::ffi::CStr;
use std::io;
use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};
use std::time::Duration;

#[derive(Debug, thiserror::Error)]
pub enum CacheError {
    #[error("{0} sublists are not possible; choose 1 to {MAX_SUBLISTS}")]
    Sublists(u32),
    #[error("a cache of {0} bytes is not possible; choose a size from 512 bytes to 1 PiB")]
    Size(u64),
    #[error("a block of {0} bytes is not possible; choose a size from 1 byte to 16 MiB")]
    BlockSize(usize),
    #[error("the cache cannot get memory or start its thread; choose a smaller size")]
    OutOfMemory,
    #[error("the backing store failed: {0}")]
    Backing(#[from] io::Error),
    #[error("the cache is corrupt: {0}")]
    Invariant(String),
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct BlockId {
    pub pool: u64,
    pub address: u64,
    pub birth: u64,
}

impl BlockId {
    pub fn new(pool: u64, address: u64) -> Self {
        BlockId { pool, address, birth: 0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockKind {
    Data,
    Metadata,
}

/// The concurrent ARC. The contents of a cached block never change: a write replaces the block, and whoever
/// holds the old one keeps it.
pub struct Cache {
    arc: NonNull<ffi::Arc>,
}

// SAFETY: the core does its own locking, and ties nothing to the thread that made it.
unsafe impl Send for Cache {}
// SAFETY: as above; the two calls that need a quiet cache take `&mut self`.
unsafe impl Sync for Cache {}

impl Cache {
    pub fn new(config: &Config) -> Result<Cache, CacheError> {
        if config.sublists > MAX_SUBLISTS {
            return Err(CacheError::Sublists(config.sublists));
        }
        if !(512..=1 << 50).contains(&config.size) {
            return Err(CacheError::Size(config.size));
        }
        let config = ffi::Config {
            size: config.size,
            seed: config.seed,
            sublists: config.sublists,
            block_size: block_size(config.block_size as usize)?,
            header_size: config.header_size,
            old_rules: config.policy.old_rules,
            lookup: config.lookup as u32,
            spin: config.lock == LockKind::Spin,
            inline_eviction: config.eviction == Eviction::Inline,
            manual_clock: config.clock == Clock::Manual,
        };
        // SAFETY: the configuration is in range, and the core copies it.
        let arc = unsafe { ffi::arc_create(&config) };
        NonNull::new(arc).map(|arc| Cache { arc }).ok_or(CacheError::OutOfMemory)
    }

    /// Takes a reference on a block. On a miss, `load` fills it (it starts as zeros) with no lock held, and
    /// other readers and writers of the block wait. A cached block of another size or kind is replaced.
    #[inline]
    pub fn hold(
        &self,
        id: BlockId,
        kind: BlockKind,
        size: usize,
        load: impl FnOnce(&mut [u8]) -> io::Result<()>,
    ) -> Result<Block<'_>, CacheError> {
        let mut raw = ptr::null_mut();
        // SAFETY: the cache is alive, the size is in range, and both pointers are to locals.
        let outcome = unsafe { ffi::arc_hold(self.raw(), &id, kind as u32, block_size(size)?, &mut raw) };
        match outcome {
            ffi::HIT => Ok(Block { cache: self, raw, size, hit: true, in_flight: false }),
            ffi::MISS => {
                let mut block = Block { cache: self, raw, size, hit: false, in_flight: true };
                // SAFETY: until its I/O ends, nobody else touches the contents.
                load(unsafe { block.contents_mut() })?;
                block.end_io(true);
                Ok(block)
            }
            _ => Err(CacheError::OutOfMemory),
        }
    }

    /// Copies a whole block of `into.len()` bytes, and says whether that was a hit.
    #[inline]
    pub fn read(
        &self,
        id: BlockId,
        kind: BlockKind,
        into: &mut [u8],
        load: impl FnOnce(&mut [u8]) -> io::Result<()>,
    ) -> Result<bool, CacheError> {
        let block = self.hold(id, kind, into.len(), load)?;
        into.copy_from_slice(&block);
        Ok(block.was_hit())
    }

    /// Writes a whole block through the cache; see [`Dirty::write_out`].
    pub fn write(
        &self,
        id: BlockId,
        kind: BlockKind,
        contents: &[u8],
        store: impl FnOnce(&[u8]) -> io::Result<()>,
    ) -> Result<(), CacheError> {
        let mut dirty = self.new_dirty(kind, contents.len())?;
        dirty.copy_from_slice(contents);
        dirty.write_out(id, store).map(drop)
    }

    /// An anonymous block of zeros, which takes up room but cannot be found or evicted.
    pub fn new_dirty(&self, kind: BlockKind, size: usize) -> Result<Dirty<'_>, CacheError> {
        // SAFETY: the cache is alive and the size is in range.
        let raw = unsafe { ffi::arc_new_dirty(self.raw(), kind as u32, block_size(size)?) };
        if raw.is_null() {
            return Err(CacheError::OutOfMemory);
        }
        Ok(Dirty(Block { cache: self, raw, size, hit: false, in_flight: false }))
    }

    /// Forgets a block or its ghost, after any I/O on it. Call it after changing the backing store directly.
    pub fn discard(&self, id: BlockId) {
        // SAFETY: the cache is alive.
        unsafe { ffi::arc_discard(self.raw(), &id) }
    }

    /// Takes effect at once, under load. A block moves to its new sublist when it is next released.
    pub fn set_sublists(&self, count: u32) -> Result<(), CacheError> {
        // SAFETY: the cache is alive, and the core checks the count.
        let accepted = unsafe { ffi::arc_set_sublists(self.raw(), count) };
        if accepted { Ok(()) } else { Err(CacheError::Sublists(count)) }
    }

    pub fn sublists(&self) -> u32 {
        // SAFETY: the cache is alive.
        unsafe { ffi::arc_sublists(self.raw()) }
    }

    /// Takes no lock, so under load the figures are not from one instant.
    pub fn arcstats(&self) -> Arcstats {
        let mut stats = [ffi::Stat { name: ptr::null(), value: 0 }; ffi::MAX_STATS];
        // SAFETY: the array has the room that the core asks for.
        let count = unsafe { ffi::arc_stats(self.raw(), stats.as_mut_ptr()) };
        let named = stats[..count as usize].iter().map(|stat| {
            // SAFETY: each name is a C string literal.
            (unsafe { CStr::from_ptr(stat.name) }.to_string_lossy().into_owned(), stat.value)
        });
        named.collect()
    }

    /// Runs one pass of the background evictor on this thread.
    pub fn balance(&self) {
        // SAFETY: the cache is alive.
        unsafe { ffi::arc_balance(self.raw()) }
    }

    /// Answers memory pressure by lowering the target size by `bytes` (0: by 1/32). Gives the bytes that could
    /// still be freed, or `None` for "no progress possible".
    pub fn shrink(&self, bytes: u64) -> Option<u64> {
        // SAFETY: the cache is alive.
        Some(unsafe { ffi::arc_shrink(self.raw(), bytes) }).filter(|reply| *reply != ffi::NO_PROGRESS)
    }

    /// Evicts until all eight lists are empty. Blocks that somebody holds stay.
    pub fn flush(&self) {
        // SAFETY: the cache is alive.
        unsafe { ffi::arc_flush(self.raw()) }
    }

    /// Checks that the table, the lists and the sizes agree.
    pub fn check(&mut self) -> Result<(), CacheError> {
        // SAFETY: `&mut self` shuts out every other user, and the core pauses its own thread.
        let broken = unsafe { ffi::arc_check(self.raw()) };
        if broken.is_null() {
            return Ok(());
        }
        // SAFETY: the answer is a C string literal.
        Err(CacheError::Invariant(unsafe { CStr::from_ptr(broken) }.to_string_lossy().into_owned()))
    }

    /// Moves a [`Clock::Manual`], in whole milliseconds.
    pub fn advance_clock(&self, by: Duration) {
        // SAFETY: the cache is alive.
        unsafe { ffi::arc_advance_clock(self.raw(), by.as_millis() as u64) }
    }

    /// Spins for `delay` (at most a second) inside each critical section of one path. Zero turns it off.
    pub fn inject_delay(&self, path: HotPath, delay: Duration) {
        let nanoseconds = delay.min(Duration::from_secs(1)).as_nanos() as u64;
        // SAFETY: the cache is alive and the path is in range.
        unsafe { ffi::arc_inject_delay(self.raw(), path as u32, nanoseconds) }
    }

    /// Makes the evictor's next `count` trylocks fail.
    pub fn inject_trylock_failures(&self, count: u64) {
        // SAFETY: the cache is alive.
        unsafe { ffi::arc_inject_trylock_failures(self.raw(), count) }
    }

    fn raw(&self) -> *mut ffi::Arc {
        self.arc.as_ptr()
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        // SAFETY: every `Block` borrows the cache, so none is in use.
        let emptied = unsafe { ffi::arc_destroy(self.raw()) };
        assert!(emptied || std::thread::panicking(), "blocks remain after the last flush of the cache");
    }
}

#[inline]
fn block_size(size: usize) -> Result<u32, CacheError> {
    if (1..=MAX_BLOCK_SIZE).contains(&size) { Ok(size as u32) } else { Err(CacheError::BlockSize(size)) }
}

/// A reference on a block, which keeps it from eviction. It dereferences to the contents.
pub struct Block<'cache> {
    cache: &'cache Cache,
    raw: *mut ffi::Block,
    size: usize,
    hit: bool,
    in_flight: bool,
}

// SAFETY: a reference is a count, not a lock, so any thread may drop it.
unsafe impl Send for Block<'_> {}

impl Block<'_> {
    pub fn was_hit(&self) -> bool {
        self.hit
    }

    /// For as long as this data block stays cached, keeps the metadata block that stores its file's dnode.
    /// Does nothing if the kinds are otherwise, or if the block pins one already.
    pub fn pin_dnode(&self, dnodes: &Block) {
        assert!(ptr::eq(self.cache, dnodes.cache), "the blocks belong to different caches");
        // SAFETY: both blocks are held, in this cache.
        unsafe { ffi::arc_pin_dnode(self.cache.raw(), self.raw, dnodes.raw) }
    }

    /// # Safety
    /// The block must be dirty, or being loaded by the caller.
    unsafe fn contents_mut(&mut self) -> &mut [u8] {
        // SAFETY: a held block has `size` initialised bytes, and the caller is their only user.
        unsafe { std::slice::from_raw_parts_mut(ffi::arc_contents(self.raw), self.size) }
    }

    fn end_io(&mut self, succeeded: bool) {
        self.in_flight = false;
        // SAFETY: the block is held, and this reference began its I/O.
        unsafe { ffi::arc_end_io(self.cache.raw(), self.raw, succeeded) }
    }
}

impl Deref for Block<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: a held block has `size` initialised bytes, which only `contents_mut` changes.
        unsafe { std::slice::from_raw_parts(ffi::arc_contents(self.raw), self.size) }
    }
}

impl Drop for Block<'_> {
    #[inline]
    fn drop(&mut self) {
        // After an error or a panic in the backing store, waiters must wake and try for themselves.
        if self.in_flight {
            self.end_io(false);
        }
        // SAFETY: this gives up the one reference that the value stands for.
        unsafe { ffi::arc_release(self.cache.raw(), self.raw) }
    }
}

/// A block that has no identity yet. Dropping it throws the contents away.
pub struct Dirty<'cache>(Block<'cache>);

impl<'cache> Dirty<'cache> {
    /// Replaces whatever is cached as `id`, and calls `store` with no lock held. Loads and stores of one
    /// identity take turns, so the cache and the backing store agree on the last write. If `store` fails,
    /// nothing stays cached as `id`.
    pub fn write_out(
        self,
        id: BlockId,
        store: impl FnOnce(&[u8]) -> io::Result<()>,
    ) -> Result<Block<'cache>, CacheError> {
        let Dirty(mut block) = self;
        // SAFETY: the block is dirty, and this is its only reference.
        unsafe { ffi::arc_begin_write(block.cache.raw(), block.raw, &id) };
        block.in_flight = true;
        store(&block)?;
        block.end_io(true);
        Ok(block)
    }
}

impl Deref for Dirty<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for Dirty<'_> {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: the block is dirty.
        unsafe { self.0.contents_mut() }
    }
}
