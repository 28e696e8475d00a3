//! A mutex against a reader/writer lock with restarts, on the sparse store.

use super::{Counters, Description, Experiment, Figure, FigureKind, Load, Options, Published, Variant};
use crate::job::Direction;
use crate::load::{Meter, Request, Work};
use crate::sparse::{PAGE_SIZE, SparseStore, StoreLock};
use anyhow::{Result, anyhow, ensure};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// The percentage of reads, of which the rest is half writes and half trims; and the lock.
const VARIANTS: [(u64, StoreLock); 4] =
    [(80, StoreLock::Mutex), (80, StoreLock::Rwlock), (20, StoreLock::Mutex), (20, StoreLock::Rwlock)];
const BYTES_PER_THREAD: u64 = 64 * PAGE_SIZE;
const LONGEST_REQUEST: u64 = 3 * PAGE_SIZE;

pub struct SparseStoreLock;

impl Experiment for SparseStoreLock {
    fn describe(&self) -> Description {
        let variant = |(index, (reads, lock)): (usize, (u64, StoreLock))| Variant {
            label: format!("{reads}% {}", lock.name()),
            baseline: index / 2 * 2,
        };
        Description {
            name: "sparse",
            title: "Guard a sparse array with a mutex, or with a rwlock and restarts",
            summary: "Threads read, write and trim up to 96 KiB at a time, in their own parts of one sparse array. \
                      Under the rwlock every request starts shared, and one that must allocate or free a page \
                      starts over exclusively. What is not a read is half writes and half trims.",
            knob: "reads, lock",
            variants: VARIANTS.into_iter().enumerate().map(variant).collect(),
            warm_up: Duration::from_millis(50),
            measure: Duration::from_millis(300),
            figures: vec![Figure { name: "restarts", kind: FigureKind::Events }],
            published: Published {
                source: "nbdkit's sparse allocator (2023), ops/s of 4 threads",
                columns: &["Reads", "mutex", "rwlock", "change"],
                rows: &[&["80%", "97089", "94083", "-3%"], &["20%", "100669", "115035", "+14%"]],
                lesson: "Measure each mix. A rwlock gains only where shared holds are long enough to pay for \
                         its own cost and for the restarts.",
            },
        }
    }

    fn start(&self, options: &Options) -> Result<Box<dyn Load>> {
        let threads = options.threads() as u64;
        let round = Round::start(VARIANTS[0], threads)?;
        Ok(Box::new(Rounds {
            threads,
            started: Instant::now(),
            round,
            earlier: Work::default(),
            restarts: 0,
        }))
    }
}

/// A lock cannot change its kind while it is in use, so each switch starts on a new store.
struct Rounds {
    threads: u64,
    started: Instant,
    round: Round,
    earlier: Work,
    restarts: u64,
}

impl Load for Rounds {
    fn switch(&mut self, variant: usize) -> Result<()> {
        self.round.finish()?;
        let finished = std::mem::replace(&mut self.round, Round::start(VARIANTS[variant], self.threads)?);
        self.earlier = self.earlier.plus(finished.work());
        self.restarts += finished.store.stats().restarts;
        Ok(())
    }

    fn counters(&mut self) -> Result<Counters> {
        if self.round.threads.iter().any(JoinHandle::is_finished) {
            self.round.finish()?;
        }
        let Work { ops, bytes, .. } = self.earlier.plus(self.round.work());
        let figures = vec![self.restarts + self.round.store.stats().restarts];
        Ok(Counters {
            elapsed_ns: self.started.elapsed().as_nanos() as u64,
            ops,
            bytes,
            figures,
            hits: 0,
            misses: 0,
        })
    }
}

struct Round {
    store: Arc<SparseStore>,
    stop: Arc<AtomicBool>,
    meters: Vec<Arc<Meter>>,
    threads: Vec<JoinHandle<Result<()>>>,
}

impl Round {
    fn start((read_percent, lock): (u64, StoreLock), threads: u64) -> Result<Self> {
        let store = Arc::new(SparseStore::new(threads * BYTES_PER_THREAD, lock)?);
        let mut round = Self { store, stop: Arc::default(), meters: Vec::new(), threads: Vec::new() };
        for thread in 0..threads {
            let (store, stop, meter) = (round.store.clone(), round.stop.clone(), Arc::new(Meter::default()));
            round.meters.push(meter.clone());
            let builder = std::thread::Builder::new().name(format!("arc-sparse-{thread}"));
            round.threads.push(builder.spawn(move || mix(&store, thread, read_percent, &meter, &stop))?);
        }
        Ok(round)
    }

    fn work(&self) -> Work {
        self.meters.iter().map(|meter| meter.read()).fold(Work::default(), Work::plus)
    }

    fn finish(&mut self) -> Result<()> {
        self.stop.store(true, Ordering::Relaxed);
        self.threads
            .drain(..)
            .try_for_each(|thread| thread.join().map_err(|_| anyhow!("a thread crashed"))?)
    }
}

impl Drop for Round {
    fn drop(&mut self) {
        let _ = self.finish();
    }
}

fn mix(store: &SparseStore, thread: u64, read_percent: u64, meter: &Meter, stop: &AtomicBool) -> Result<()> {
    let mut rng = SmallRng::seed_from_u64(thread);
    let mark = (thread % 255 + 1) as u8;
    let (data, mut buffer) = (vec![mark; LONGEST_REQUEST as usize], vec![0; LONGEST_REQUEST as usize]);
    while !stop.load(Ordering::Relaxed) {
        let length = rng.random_range(1..=LONGEST_REQUEST);
        let offset = thread * BYTES_PER_THREAD + rng.random_range(0..=BYTES_PER_THREAD - length);
        let direction = if rng.random_range(0..100) < read_percent {
            let read = &mut buffer[..length as usize];
            store.read(offset, read)?;
            let ends = [read[0], read[read.len() - 1]];
            ensure!(ends.iter().all(|byte| [0, mark].contains(byte)), "verification failed at byte {offset}");
            Direction::Read
        } else if rng.random() {
            store.write(offset, &data[..length as usize])?;
            Direction::Write
        } else {
            store.trim(offset..offset + length)?;
            Direction::Trim
        };
        meter.count(Request { direction, file: 0, offset, length });
    }
    Ok(())
}
