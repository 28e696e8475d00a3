//! The blocks that a copy-on-write file system reads and dirties, in simulated time.

use crate::{BlockId, BlockKind, Cache, CacheError, Dirty};
use std::collections::BTreeMap;
use std::time::Duration;

const DNODE_BLOCK_BYTES: usize = 16 << 10;
const DNODES_PER_BLOCK: u64 = 32;
pub const FILE_BYTES: usize = 4 << 10;

/// The published runs created 600 to 800 inodes a second.
pub const TIME_PER_INODE: Duration = Duration::from_millis(2);
/// ZFS 0.6 balances the cache every second, and writes dirty blocks out every five, or sooner if they pile up.
pub const INODES_PER_SECOND: u64 = 500;
const SECONDS_PER_SYNC: u64 = 5;
const DIRTY_SHARE: u64 = 8;

type Result<T = ()> = std::result::Result<T, CacheError>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Inode {
    pub volume: u64,
    pub number: u64,
}

/// In the order of writing, so that data pins the new version of its dnode block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    /// The block that stores this inode and the next 31.
    Dnodes(Inode),
    Directory(Inode, usize),
    FileData(Inode),
}

impl Part {
    pub fn dnode_of(inode: Inode) -> Part {
        Part::Dnodes(Inode { number: inode.number - inode.number % DNODES_PER_BLOCK, ..inode })
    }

    fn block(self) -> (BlockId, BlockKind, usize) {
        let (inode, slot, kind, size) = match self {
            Part::Dnodes(inode) => (inode, 0, BlockKind::Metadata, DNODE_BLOCK_BYTES),
            Part::Directory(inode, size) => (inode, 1, BlockKind::Metadata, size),
            Part::FileData(inode) => (inode, 1, BlockKind::Data, FILE_BYTES),
        };
        (BlockId::new(inode.volume, 2 * inode.number + slot), kind, size)
    }
}

pub struct FileSystem<'cache> {
    cache: &'cache Cache,
    pin_dnodes: bool,
    dirty: BTreeMap<Part, Dirty<'cache>>,
    dirty_bytes: u64,
    dirty_limit: u64,
    pub created: u64,
    pub backing_reads: u64,
}

impl<'cache> FileSystem<'cache> {
    pub fn new(cache: &'cache Cache, pin_dnodes: bool) -> Self {
        let dirty_limit = cache.arcstats()["c_max"] / DIRTY_SHARE;
        Self {
            cache,
            pin_dnodes,
            dirty: BTreeMap::new(),
            dirty_bytes: 0,
            dirty_limit,
            created: 0,
            backing_reads: 0,
        }
    }

    fn hold(&mut self, part: Part) -> Result<crate::Block<'cache>> {
        let (id, kind, size) = part.block();
        let block = self.cache.hold(id, kind, size, |_| Ok(()))?;
        self.backing_reads += u64::from(!block.was_hit());
        Ok(block)
    }

    fn pin(&mut self, part: Part, block: &crate::Block) -> Result {
        if let Part::FileData(inode) = part
            && self.pin_dnodes
        {
            block.pin_dnode(&self.hold(Part::dnode_of(inode))?);
        }
        Ok(())
    }

    pub fn read(&mut self, part: Part) -> Result {
        if self.dirty.contains_key(&part) {
            return Ok(());
        }
        let block = self.hold(part)?;
        self.pin(part, &block)
    }

    /// The old version is read, and is no use after that.
    pub fn modify(&mut self, part: Part) -> Result {
        if self.dirty.contains_key(&part) {
            return Ok(());
        }
        self.read(part)?;
        self.cache.discard(part.block().0);
        self.allocate(part)
    }

    fn allocate(&mut self, part: Part) -> Result {
        let (_, kind, size) = part.block();
        self.dirty.insert(part, self.cache.new_dirty(kind, size)?);
        self.dirty_bytes += size as u64;
        Ok(())
    }

    /// Makes the next inode of its volume, with `contents` as its only block.
    pub fn create(&mut self, inode: Inode, contents: Part) -> Result {
        match Part::dnode_of(inode) {
            dnodes if dnodes == Part::Dnodes(inode) => self.allocate(dnodes)?,
            dnodes => self.modify(dnodes)?,
        }
        self.allocate(contents)?;
        self.created += 1;
        self.cache.advance_clock(TIME_PER_INODE);
        if self.created.is_multiple_of(INODES_PER_SECOND * SECONDS_PER_SYNC)
            || self.dirty_bytes > self.dirty_limit
        {
            self.sync()?;
        }
        if self.created.is_multiple_of(INODES_PER_SECOND) {
            self.cache.balance();
        }
        Ok(())
    }

    pub fn sync(&mut self) -> Result {
        self.dirty_bytes = 0;
        while let Some((part, dirty)) = self.dirty.pop_first() {
            let block = dirty.write_out(part.block().0, |_| Ok(()))?;
            self.pin(part, &block)?;
        }
        Ok(())
    }
}
