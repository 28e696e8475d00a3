//! A safe face for `core/range_lock.c`.

use crate::CacheError;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr::NonNull;

/// Room for a `struct range_hold`.
type Hold = MaybeUninit<[u128; 16]>;

unsafe extern "C" {
    safe static range_hold_size: usize;
    safe fn range_lock_create(index: u32) -> *mut c_void;
    fn range_lock_destroy(lock: *mut c_void);
    fn range_lock(lock: *mut c_void, hold: *mut Hold, start: u64, end: u64, write: bool);
    fn range_unlock(lock: *mut c_void, hold: *mut Hold);
    fn range_lock_waits(lock: *const c_void) -> u64;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

/// Admits overlapping readers and disjoint writers, in order of arrival.
pub struct RangeLock(NonNull<c_void>);

// SAFETY: the C side does its own locking, and ties nothing to the thread that made it.
unsafe impl Send for RangeLock {}
// SAFETY: as above.
unsafe impl Sync for RangeLock {}

impl RangeLock {
    /// `index` tells this lock from others in a report.
    pub fn new(index: u32) -> Result<Self, CacheError> {
        assert!(range_hold_size <= size_of::<Hold>());
        NonNull::new(range_lock_create(index)).map(Self).ok_or(CacheError::OutOfMemory)
    }

    /// `work` must not take this lock again. Always inlined, so that the profiler charges the caller.
    #[inline(always)]
    pub fn with_lock<T>(&self, range: Range<u64>, access: Access, work: impl FnOnce() -> T) -> T {
        let mut hold = Hold::uninit();
        let held = Held { lock: self, hold: &raw mut hold };
        // SAFETY: `hold` is large enough, and stays in place until `held` unlocks it, also on a panic.
        unsafe { range_lock(self.0.as_ptr(), held.hold, range.start, range.end, access == Access::Write) };
        work()
    }

    /// How many acquisitions have had to wait.
    pub fn waits(&self) -> u64 {
        // SAFETY: the lock is alive.
        unsafe { range_lock_waits(self.0.as_ptr()) }
    }
}

impl Drop for RangeLock {
    fn drop(&mut self) {
        // SAFETY: every holder borrows the lock, so there is none.
        unsafe { range_lock_destroy(self.0.as_ptr()) }
    }
}

struct Held<'a> {
    lock: &'a RangeLock,
    hold: *mut Hold,
}

impl Drop for Held<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: `with_lock` locked this hold.
        unsafe { range_unlock(self.lock.0.as_ptr(), self.hold) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Access::{Read, Write};
    use std::sync::Mutex;

    /// Whether the second request must wait while the first is held.
    fn blocks(first: (Range<u64>, Access), second: (Range<u64>, Access)) -> bool {
        let lock = RangeLock::new(0).unwrap();
        std::thread::scope(|scope| {
            lock.with_lock(first.0, first.1, || {
                let other = scope.spawn(|| lock.with_lock(second.0, second.1, || ()));
                while !other.is_finished() && lock.waits() == 0 {
                    std::thread::yield_now();
                }
                !other.is_finished()
            })
        })
    }

    #[test]
    fn only_an_overlap_with_a_writer_waits() {
        assert!(!blocks((0..10, Read), (5..15, Read)));
        assert!(!blocks((0..10, Write), (10..20, Write)));
        assert!(!blocks((10..20, Write), (0..10, Read)));
        assert!(blocks((0..10, Write), (9..20, Write)));
        assert!(blocks((0..10, Write), (3..4, Read)));
        assert!(blocks((3..4, Read), (0..u64::MAX, Write)));
    }

    #[test]
    fn a_late_reader_does_not_overtake_a_waiting_writer() {
        let (lock, order) = (&RangeLock::new(0).unwrap(), &Mutex::new(Vec::new()));
        std::thread::scope(|scope| {
            lock.with_lock(0..1, Read, || {
                for (access, waits) in [(Write, 1), (Read, 2)] {
                    let thread = scope
                        .spawn(move || lock.with_lock(0..1, access, || order.lock().unwrap().push(access)));
                    while lock.waits() < waits && !thread.is_finished() {
                        std::thread::yield_now();
                    }
                }
            });
        });
        assert_eq!(*order.lock().unwrap(), [Write, Read]);
    }
}
