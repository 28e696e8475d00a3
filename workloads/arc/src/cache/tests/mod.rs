mod blocks;
mod policy;

use super::BlockKind::{Data, Metadata};
use super::*;
use std::ops::Range;

const PAGE: u64 = 1024;

/// A deterministic cache of equal pages, with sizes counted in pages.
struct Pages {
    cache: Cache,
    page: u64,
}

impl Pages {
    fn config(pages: u64, page: u64) -> Config {
        Config { header_size: 0, block_size: page as u32, ..Config::deterministic(pages * page) }
    }

    fn from(config: Config) -> Pages {
        Pages { cache: Cache::new(&config).unwrap(), page: config.block_size.into() }
    }

    fn new(pages: u64, policy: Policy) -> Pages {
        Pages::from(Config { policy, ..Pages::config(pages, PAGE) })
    }

    fn hold(&self, kind: BlockKind, address: u64) -> Block<'_> {
        self.cache.hold(BlockId::new(0, address), kind, self.page as usize, |_| Ok(())).unwrap()
    }

    fn hits(&self, address: u64) -> bool {
        self.hold(Data, address).was_hit()
    }

    fn read(&self, kind: BlockKind, addresses: Range<u64>) {
        addresses.for_each(|address| drop(self.hold(kind, address)));
    }

    fn make_frequent(&self, kind: BlockKind, addresses: Range<u64>) {
        self.read(kind, addresses.clone());
        self.cache.advance_clock(Duration::from_secs(1));
        self.read(kind, addresses);
    }

    fn count(&self, name: &str) -> u64 {
        self.cache.arcstats()[name]
    }

    fn pages<const N: usize>(&self, names: [&str; N]) -> [u64; N] {
        names.map(|name| self.count(name) / self.page)
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.cache.check().unwrap();
        }
    }
}
