//! The multilist experiment on the cache's kernel module, which must be loaded already.

use super::multilist::Multilist;
use super::{Counters, Description, Experiment, Load, Options, Published};
use crate::kstat;
use anyhow::{Context, Result, ensure};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::Instant;

const DEVICE: &str = "/dev/lockscope_arc";
/// The load leaves it changed, so whoever launches the load puts it back.
pub const SUBLISTS: &str = "/sys/module/lockscope_arc/parameters/sublists";
const ARCSTATS: &str = "/proc/lockscope_arc/arcstats";
const BLOCK: usize = 8192;
/// The hot set of the default job, 512 KiB for each thread.
const BLOCKS_PER_THREAD: u64 = 64;

pub struct KernelMultilist;

impl Experiment for KernelMultilist {
    fn describe(&self) -> Description {
        let in_user_space = Multilist.describe();
        let lesson = "The published gain starts at 8 CPUs. As there, each read is a system call, which leaves \
                      less of the time to the lock.";
        Description {
            title: "Split one hot list into sublists, in a kernel module",
            summary: "Every thread reads random 8 KiB blocks of its own part of /dev/lockscope_arc. A hit takes the \
                      mfu list's kernel lock twice. More sublists spread those over more locks.",
            published: Published { lesson, ..in_user_space.published },
            ..in_user_space
        }
    }

    fn start(&self, options: &Options) -> Result<Box<dyn Load>> {
        let labels = self.describe().variants.into_iter().map(|variant| variant.label).collect();
        let mut load = Readers { labels, started: Instant::now(), stop: Arc::default(), threads: Vec::new() };
        for number in 0..options.threads() as u64 {
            // A file for each, or its reference count would be the hottest cache line of all.
            let device = File::open(DEVICE).with_context(|| format!("cannot open {DEVICE}"))?;
            let (reads, stop) = (Arc::<Reads>::default(), load.stop.clone());
            let counted = reads.clone();
            let thread = std::thread::Builder::new().name(format!("reader-{number}"));
            load.threads.push((reads, thread.spawn(move || read_blocks(&device, number, &counted, &stop))?));
        }
        Ok(Box::new(load))
    }
}

/// On a cache line of its own.
#[derive(Default)]
#[repr(align(128))]
struct Reads(AtomicU64);

fn read_blocks(device: &File, number: u64, reads: &Reads, stop: &AtomicBool) -> io::Result<()> {
    let (mut block, mut random) = ([0; BLOCK], number);
    while !stop.load(Relaxed) {
        // Knuth's MMIX generator, whose high bits are the good ones.
        random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        let index = number * BLOCKS_PER_THREAD + (random >> 33) % BLOCKS_PER_THREAD;
        device.read_exact_at(&mut block, index * BLOCK as u64)?;
        reads.0.store(reads.0.load(Relaxed) + 1, Relaxed);
    }
    Ok(())
}

struct Readers {
    labels: Vec<String>,
    started: Instant,
    stop: Arc<AtomicBool>,
    threads: Vec<(Arc<Reads>, JoinHandle<io::Result<()>>)>,
}

impl Load for Readers {
    fn switch(&mut self, variant: usize) -> Result<()> {
        std::fs::write(SUBLISTS, &self.labels[variant]).with_context(|| format!("cannot write {SUBLISTS}"))
    }

    fn counters(&mut self) -> Result<Counters> {
        if let Some(failed) = self.threads.iter().position(|(_, thread)| thread.is_finished()) {
            let outcome = self.threads.remove(failed).1.join();
            ensure!(outcome.is_ok(), "a reader has panicked");
            outcome.into_iter().try_for_each(|read| read.with_context(|| format!("cannot read {DEVICE}")))?;
        }
        let ops = self.threads.iter().map(|(reads, _)| reads.0.load(Relaxed)).sum();
        let elapsed_ns = self.started.elapsed().as_nanos() as u64;
        let read = || {
            anyhow::Ok(kstat::parse(&std::fs::read_to_string(ARCSTATS)?)?.readings.pop().unwrap_or_default())
        };
        let stats = read().with_context(|| format!("cannot read {ARCSTATS}"))?.stats;
        let [hits, misses] = ["hits", "misses"].map(|name| stats.get(name).unwrap_or(0));
        Ok(Counters { elapsed_ns, ops, bytes: ops * BLOCK as u64, hits, misses, figures: Vec::new() })
    }
}

impl Drop for Readers {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
        self.threads.drain(..).for_each(|(_, thread)| drop(thread.join()));
    }
}
