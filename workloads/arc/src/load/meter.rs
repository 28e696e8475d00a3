//! Counts work done.

use super::requests::Request;
use serde::Serialize;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// One thread's counts, on cache lines of their own.
#[derive(Default)]
#[repr(align(128))]
pub struct Meter {
    /// By direction.
    requests: [AtomicU64; 3],
    bytes: AtomicU64,
    write_backs: AtomicU64,
}

/// A counter has one writer, so it needs no locked instruction.
#[inline]
fn add(counter: &AtomicU64, amount: u64) {
    counter.store(counter.load(Relaxed).wrapping_add(amount), Relaxed);
}

impl Meter {
    #[inline]
    pub fn count(&self, request: Request) {
        add(&self.requests[request.direction as usize], 1);
        add(&self.bytes, request.length);
    }

    pub fn count_write_back(&self) {
        add(&self.write_backs, 1);
    }

    pub fn read(&self) -> Work {
        let [reads, writes, trims] = self.requests.each_ref().map(|count| count.load(Relaxed));
        let (bytes, write_backs) = (self.bytes.load(Relaxed), self.write_backs.load(Relaxed));
        Work { ops: reads + writes + trims, reads, writes, trims, bytes, write_backs, ..Work::default() }
    }
}

/// What was done in some time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Work {
    pub duration_ns: u64,
    pub ops: u64,
    pub reads: u64,
    pub writes: u64,
    pub trims: u64,
    pub bytes: u64,
    /// Ranges locked and written back.
    pub write_backs: u64,
    /// Of blocks, of which a request may cover several.
    pub hits: u64,
    pub misses: u64,
}

impl Work {
    pub fn per_second(&self, amount: u64) -> Option<f64> {
        (self.duration_ns > 0).then(|| amount as f64 * 1e9 / self.duration_ns as f64)
    }

    pub fn hit_ratio(&self) -> Option<f64> {
        (self.hits + self.misses > 0).then(|| self.hits as f64 / (self.hits + self.misses) as f64)
    }

    pub fn plus(self, other: Self) -> Self {
        self.combine(other, u64::wrapping_add)
    }

    pub fn since(self, earlier: Self) -> Self {
        self.combine(earlier, u64::wrapping_sub)
    }

    fn combine(self, other: Self, by: fn(u64, u64) -> u64) -> Self {
        Self {
            duration_ns: by(self.duration_ns, other.duration_ns),
            ops: by(self.ops, other.ops),
            reads: by(self.reads, other.reads),
            writes: by(self.writes, other.writes),
            trims: by(self.trims, other.trims),
            bytes: by(self.bytes, other.bytes),
            write_backs: by(self.write_backs, other.write_backs),
            hits: by(self.hits, other.hits),
            misses: by(self.misses, other.misses),
        }
    }
}
