//! From one global lock to lock-free lookup with a lazy LRU list.

use super::{Counters, Description, Experiment, Load, Options, Published, Variant};
use crate::{BlockId, BlockKind, Cache, CacheError, Config, LockKind, Lookup};
use anyhow::{Context, Result, anyhow};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const DESIGNS: [Lookup; 4] = [Lookup::Global, Lookup::Rcu, Lookup::RcuLru, Lookup::Lazy];
const ENTRY_BYTES: usize = 512;
const NAMES_PER_THREAD: u64 = 128;
const CACHE_PER_THREAD: u64 = 1 << 20;
/// With one new name in 12, hits make 84% of the global lock's acquisitions, as lookups did under dbench.
const NEW_NAME_ODDS: u32 = 12;

pub struct LookupDesigns;

impl Experiment for LookupDesigns {
    fn describe(&self) -> Description {
        Description {
            name: "lookup",
            title: "Take lookups off a global lock with RCU and a lazy LRU list",
            summary: "Every thread looks up small entries that nobody else holds, and now and then a new one. \
                      Lock-free lookup alone leaves the list update on a shared lock. Lazy LRU only marks the \
                      entry, and eviction tidies the list later.",
            knob: "lookup",
            variants: DESIGNS.map(|design| Variant { label: design.to_string(), baseline: 0 }).into(),
            warm_up: Duration::from_millis(100),
            measure: Duration::from_millis(250),
            figures: Vec::new(),
            published: Published {
                source: "the dcache scaling paper (Linux 2.4.16, 8 CPUs), dcache_lock under dbench",
                columns: &["design", "acquisitions", "contention", "utilisation", "mean wait"],
                rows: &[
                    &["global lock", "15069563", "16.5%", "5.3%", "5.0 µs"],
                    &["lazy LRU", "2330127", "0.95%", "0.89%", "19 µs"],
                ],
                lesson: "Acquisitions fell by 85%, but dbench gained only 1%, as it does much besides looking up. \
                         A separate LRU lock just moves the load to that lock.",
            },
        }
    }

    fn start(&self, options: &Options) -> Result<Box<dyn Load>> {
        let lock = if options.spin { LockKind::Spin } else { LockKind::Mutex };
        let size = CACHE_PER_THREAD * options.threads() as u64;
        let config = Config { lock, sublists: 1, block_size: ENTRY_BYTES as u32, ..Config::new(size) };
        let caches =
            DESIGNS.iter().map(|&lookup| Cache::new(&Config { lookup, ..config.clone() }).map(Arc::new));
        let mut load = Lookups {
            caches: caches.collect::<Result<_, _>>()?,
            thread_count: options.threads() as u64,
            started: Instant::now(),
            stop: Arc::default(),
            threads: Vec::new(),
        };
        load.switch(0)?;
        Ok(Box::new(load))
    }
}

/// A design is fixed when its cache is made, so each has one, and a switch moves the threads.
struct Lookups {
    caches: Vec<Arc<Cache>>,
    thread_count: u64,
    started: Instant,
    stop: Arc<AtomicBool>,
    threads: Vec<JoinHandle<Result<(), CacheError>>>,
}

fn look_up_names(cache: &Cache, thread: u64, seed: u64, stop: &AtomicBool) -> Result<(), CacheError> {
    let mut random = SmallRng::seed_from_u64(seed);
    while !stop.load(Relaxed) {
        let is_new = random.random_ratio(1, NEW_NAME_ODDS);
        let name = if is_new { random.random() } else { random.random_range(0..NAMES_PER_THREAD) };
        cache.hold(BlockId::new(thread, name), BlockKind::Data, ENTRY_BYTES, |_| Ok(()))?;
    }
    Ok(())
}

impl Lookups {
    fn stop_threads(&mut self) -> Result<()> {
        self.stop.store(true, Relaxed);
        let outcomes: Vec<_> = self.threads.drain(..).map(JoinHandle::join).collect();
        outcomes.into_iter().try_for_each(|outcome| Ok(outcome.map_err(|_| anyhow!("a thread panicked"))??))
    }
}

impl Load for Lookups {
    fn switch(&mut self, variant: usize) -> Result<()> {
        let cache = self.caches.get(variant).context("there is no such variant")?.clone();
        self.stop_threads()?;
        self.stop = Arc::default();
        for thread in 0..self.thread_count {
            let (cache, stop, seed) =
                (cache.clone(), self.stop.clone(), self.started.elapsed().as_nanos() as u64);
            let builder = thread::Builder::new().name(format!("lookup-{thread}"));
            self.threads.push(builder.spawn(move || look_up_names(&cache, thread, seed, &stop))?);
        }
        Ok(())
    }

    fn counters(&mut self) -> Result<Counters> {
        if self.threads.iter().any(JoinHandle::is_finished) {
            self.stop_threads()?;
        }
        let stats: Vec<_> = self.caches.iter().map(|cache| cache.arcstats()).collect();
        let [hits, misses] =
            ["hits", "misses"].map(|name| stats.iter().map(|stats| stats[name]).sum::<u64>());
        let (elapsed_ns, ops) = (self.started.elapsed().as_nanos() as u64, hits + misses);
        Ok(Counters { elapsed_ns, ops, bytes: ops * ENTRY_BYTES as u64, hits, misses, figures: Vec::new() })
    }
}

impl Drop for Lookups {
    fn drop(&mut self) {
        let _ = self.stop_threads();
    }
}
