//! The reference ARC, its job reader, trace replay and NBD export.

mod arcstats;
mod cache;
pub mod experiment;
pub mod intervals;
pub mod job;
pub mod kstat;
pub mod load;
pub mod metadata;
pub mod nbd;
pub mod range_lock;
pub mod replay;
pub mod sparse;

pub use arcstats::Arcstats;
pub use cache::{
    Block, BlockId, BlockKind, Cache, CacheError, Change, Clock, Config, Dirty, Eviction, HotPath, LockKind,
    Lookup, MAX_BLOCK_SIZE, MAX_SUBLISTS, Policy,
};
