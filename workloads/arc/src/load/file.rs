//! A job's file. It exists only as the stamps of its blocks.

use super::content;
use super::plan::Layout;
use crate::range_lock::{Access, RangeLock};
use crate::{Block, BlockId, BlockKind, Cache, CacheError};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

pub struct File {
    pub number: u64,
    pub name: String,
    pub record_size: u64,
    /// Only a file that is written back has one.
    pub range_lock: Option<RangeLock>,
    first_record: u64,
    /// Empty for a file that nobody writes, whose stamps are all 0.
    stamps: Box<[AtomicU64]>,
}

impl File {
    pub fn new(number: u64, layout: &Layout) -> Result<Self, CacheError> {
        let span = layout.span();
        let stamps = Box::new_zeroed_slice(if layout.written { span.end - span.start } else { 0 } as usize);
        Ok(Self {
            number,
            name: layout.name.clone(),
            record_size: layout.record_size,
            range_lock: layout.written_back.then(|| RangeLock::new(number as u32)).transpose()?,
            first_record: span.start,
            // SAFETY: zeros are valid integers. Made this way, untouched pages take no memory.
            stamps: unsafe { stamps.assume_init() },
        })
    }

    #[inline]
    pub fn id(&self, record: u64) -> BlockId {
        BlockId::new(self.number, record)
    }

    #[inline]
    pub fn stamp(&self, record: u64) -> u64 {
        self.stamps.get((record - self.first_record) as usize).map_or(0, |stamp| stamp.load(Ordering::SeqCst))
    }

    pub fn set_stamp(&self, record: u64, stamp: u64) {
        self.stamps[(record - self.first_record) as usize].store(stamp, Ordering::SeqCst);
    }

    #[inline]
    pub fn hold<'cache>(&self, cache: &'cache Cache, record: u64) -> Result<Block<'cache>, CacheError> {
        cache.hold(self.id(record), BlockKind::Data, self.record_size as usize, |block| {
            content::fill(block, self.id(record), self.stamp(record));
            Ok(())
        })
    }

    #[inline(always)]
    pub fn locked<T>(&self, bytes: Range<u64>, access: Access, work: impl FnOnce() -> T) -> T {
        match &self.range_lock {
            Some(lock) => lock.with_lock(bytes, access, work),
            None => work(),
        }
    }
}
