//! A safe face for `core/sparse.c`.

use crate::CacheError;
use crate::job::limits;
use anyhow::{Result, ensure};
use serde::Serialize;
use std::ffi::c_void;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::ptr::NonNull;

pub const PAGE_SIZE: u64 = 32768;

unsafe extern "C" {
    fn sparse_create(size: u64, use_rwlock: bool) -> *mut c_void;
    fn sparse_destroy(sparse: *mut c_void);
    fn sparse_read(sparse: *mut c_void, offset: u64, into: *mut u8, length: u64);
    fn sparse_write(sparse: *mut c_void, offset: u64, data: *const u8, length: u64) -> bool;
    fn sparse_trim(sparse: *mut c_void, offset: u64, length: u64);
    fn sparse_stats(sparse: *const c_void) -> StoreStats;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoreLock {
    Mutex,
    /// Requests start shared, and start over exclusively if they must allocate or free a page.
    Rwlock,
}

impl StoreLock {
    pub const ALL: &[Self] = &[Self::Mutex, Self::Rwlock];

    pub fn name(self) -> &'static str {
        match self {
            Self::Mutex => "mutex",
            Self::Rwlock => "rwlock",
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct StoreStats {
    /// In pages that exist.
    pub bytes: u64,
    pub restarts: u64,
}

/// An array of bytes in which only written pages take memory. As on a disk, a request that overlaps a write
/// in progress may see or leave a mix of both.
pub struct SparseStore {
    raw: NonNull<c_void>,
    size: u64,
}

// SAFETY: the C side does its own locking, and ties nothing to the thread that made it.
unsafe impl Send for SparseStore {}
// SAFETY: as above. Overlapping requests race only on the contents of pages, which Rust never refers to.
unsafe impl Sync for SparseStore {}

impl SparseStore {
    pub fn new(size: u64, lock: StoreLock) -> Result<Self> {
        ensure!((1..=limits::FILE_BYTES).contains(&size), "the size must be from 1 byte to 16 TiB");
        // SAFETY: the size is small enough for its directory.
        let raw = NonNull::new(unsafe { sparse_create(size, lock == StoreLock::Rwlock) });
        Ok(Self { raw: raw.ok_or(CacheError::OutOfMemory)?, size })
    }

    #[inline]
    pub fn read(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        let length = self.within(offset, into.len() as u64)?;
        // SAFETY: the range is in the store, and `into` has its length.
        unsafe { sparse_read(self.raw.as_ptr(), offset, into.as_mut_ptr(), length) };
        Ok(())
    }

    #[inline]
    pub fn write(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        let length = self.within(offset, data.len() as u64)?;
        // SAFETY: the range is in the store, and `data` has its length.
        let written = unsafe { sparse_write(self.raw.as_ptr(), offset, data.as_ptr(), length) };
        if written { Ok(()) } else { Err(ErrorKind::OutOfMemory.into()) }
    }

    /// Zeroes the range, and frees the pages that it covers whole.
    #[inline]
    pub fn trim(&self, bytes: Range<u64>) -> io::Result<()> {
        let length = self.within(bytes.start, bytes.end.saturating_sub(bytes.start))?;
        // SAFETY: the range is in the store.
        unsafe { sparse_trim(self.raw.as_ptr(), bytes.start, length) };
        Ok(())
    }

    pub fn stats(&self) -> StoreStats {
        // SAFETY: the store is alive.
        unsafe { sparse_stats(self.raw.as_ptr()) }
    }

    fn within(&self, offset: u64, length: u64) -> io::Result<u64> {
        let fits = offset.checked_add(length).is_some_and(|end| end <= self.size);
        if fits { Ok(length) } else { Err(ErrorKind::InvalidInput.into()) }
    }
}

impl Drop for SparseStore {
    fn drop(&mut self) {
        // SAFETY: nobody else can be using the store.
        unsafe { sparse_destroy(self.raw.as_ptr()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_requests_that_allocate_or_free_restart() {
        for (lock, per_restart) in [(StoreLock::Mutex, 0), (StoreLock::Rwlock, 1)] {
            let store = SparseStore::new(1 << 40, lock).unwrap();
            let expect = |pages: u64, restarts: u64| {
                assert_eq!(
                    store.stats(),
                    StoreStats { bytes: pages * PAGE_SIZE, restarts: restarts * per_restart }
                );
            };
            let edge = 1 << 39;
            store.write(edge - 2, b"abcd").unwrap();
            expect(2, 1);
            store.write(edge - 1, b"BC").unwrap();
            store.trim(edge + 1..edge + PAGE_SIZE).unwrap();
            store.trim(0..PAGE_SIZE).unwrap();
            let mut bytes = [1; 6];
            store.read(edge - 3, &mut bytes).unwrap();
            assert_eq!(&bytes, b"\0aBC\0\0");
            expect(2, 1);
            store.trim(edge - 1..edge + PAGE_SIZE).unwrap();
            store.read(edge - 3, &mut bytes).unwrap();
            assert_eq!(&bytes, b"\0a\0\0\0\0");
            expect(1, 2);
        }
    }

    #[test]
    fn a_range_past_the_end_is_refused() {
        let store = SparseStore::new(100, StoreLock::Mutex).unwrap();
        assert!(store.write(99, b"a").is_ok());
        assert!(store.write(99, b"ab").is_err());
        assert!(store.read(u64::MAX, &mut [0]).is_err());
        assert!(store.trim(0..101).is_err());
    }
}
