//! Replays a block trace, to count the hits of a replacement policy.

mod lists;
mod textbook;
mod trace;

pub use textbook::{Lru, TextbookArc};
pub use trace::Trace;

use crate::{BlockId, BlockKind, Cache, Config};
use anyhow::{Result, ensure};
use serde::Serialize;
use std::time::Duration;

/// Textbook ARC tracks twice as many pages as it holds, in 32-bit slots.
pub const MAX_PAGES: u64 = 1 << 30;

pub trait Policy {
    /// Says whether the request is a hit.
    fn request(&mut self, page: u64) -> Result<bool>;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    pub requests: u64,
    pub hits: u64,
}

pub fn replay(trace: &mut Trace, policy: &mut dyn Policy) -> Result<Tally> {
    let mut tally = Tally::default();
    while let Some(pages) = trace.next_run()? {
        for page in pages {
            tally.requests += 1;
            tally.hits += u64::from(policy.request(page)?);
        }
    }
    ensure!(tally.requests > 0, "{} has no requests; each line is FIRST_BLOCK COUNT", trace.name());
    Ok(tally)
}

/// The concurrent cache, on one thread and with a clock of its own, so that a replay is repeatable.
pub struct Concurrent {
    pub cache: Cache,
    interval: Duration,
    /// Time that has passed but does not yet make a tick of the cache's clock.
    owed: Duration,
}

impl Concurrent {
    const PAGE_SIZE: u32 = 512;

    /// `interval` passes between requests, which decides whether a second use is late enough to promote a page.
    pub fn new(pages: u64, sublists: u32, interval: Duration) -> Result<Self> {
        let config = Config::deterministic(pages * u64::from(Self::PAGE_SIZE));
        let cache = Cache::new(&Config { sublists, header_size: 0, block_size: Self::PAGE_SIZE, ..config })?;
        // Any longer interval promotes alike, and could wrap the clock.
        Ok(Self { cache, interval: interval.min(Duration::from_secs(1)), owed: Duration::ZERO })
    }
}

impl Policy for Concurrent {
    fn request(&mut self, page: u64) -> Result<bool> {
        self.owed += self.interval;
        let ticks = Duration::from_millis(self.owed.as_millis() as u64);
        self.cache.advance_clock(ticks);
        self.owed -= ticks;
        let block =
            self.cache.hold(BlockId::new(0, page), BlockKind::Data, Self::PAGE_SIZE as usize, |_| Ok(()))?;
        Ok(block.was_hit())
    }
}
