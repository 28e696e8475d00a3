//! The metadata policy, before and after.

use super::{Counters, Description, Experiment, Figure, FigureKind, Load, Options, Published, Variant};
use crate::metadata::{Run, Workload, cache_for};
use crate::{Cache, CacheError, Policy};
use anyhow::{Context, Result};
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const CACHE_SIZE: u64 = 16 << 20;
/// Label, whether the workload is rsync, and policy. Each "after" follows its "before".
const VARIANTS: [(&str, bool, Policy); 4] = [
    ("fdtree before", false, Policy::BEFORE),
    ("fdtree after", false, Policy::AFTER),
    ("rsync before", true, Policy::BEFORE),
    ("rsync after", true, Policy::AFTER),
];
const SIZES: [(&str, &str); 4] =
    [("mru", "mru_size"), ("mfu", "mfu_size"), ("headers", "hdr_size"), ("metadata", "arc_meta_used")];

pub struct MetadataPolicy;

impl Experiment for MetadataPolicy {
    fn describe(&self) -> Description {
        let variant = |index: usize| Variant { label: VARIANTS[index].0.to_owned(), baseline: index & !1 };
        let reads = Figure { name: "backing reads", kind: FigureKind::Events };
        let sizes = SIZES.map(|(name, _)| Figure { name, kind: FigureKind::Bytes });
        Description {
            name: "metadata",
            title: "Keep hot directories cached under a stream of new metadata",
            summary: "One thread builds a tree of empty directories (fdtree) or copies one (rsync); an operation is \
                      one new inode. Before the change, the headers of ghosts fill the metadata limit, so even the \
                      directories in use are evicted and read again.",
            knob: "policy",
            variants: (0..VARIANTS.len()).map(variant).collect(),
            warm_up: Duration::from_millis(300),
            measure: Duration::from_millis(400),
            figures: [reads].into_iter().chain(sizes).collect(),
            published: Published {
                source: "OpenZFS pull request 2110 (2014), empty directories",
                columns: &["workload", "reads before", "reads after", "inodes before", "inodes after"],
                rows: &[
                    &["fdtree", "831975", "778", "37845363", "42703608"],
                    &["rsync", "47632823", "30376206", "17921014", "29785847"],
                ],
                lesson: "Compare backing reads. No lock is contended here, and a read costs no disk time, so \
                         throughput says little.",
            },
        }
    }

    fn start(&self, _: &Options) -> Result<Box<dyn Load>> {
        let caches = VARIANTS.iter().map(|(_, _, policy)| cache_for(CACHE_SIZE, *policy));
        let caches = caches.collect::<Result<Vec<_>, _>>()?;
        let ((requests, inbox), (outbox, answers)) = (mpsc::channel(), mpsc::channel());
        let work = move || drop(work(&caches, &inbox, &outbox).map_err(|error| outbox.send(Err(error))));
        let thread = Some(thread::Builder::new().name("metadata".to_owned()).spawn(work)?);
        Ok(Box::new(Worker { variant: 0, requests: Some(requests), answers, thread }))
    }
}

type Answer = Result<Counters, CacheError>;

/// Answers each request with the counters, and goes on in the variant that it names. Every variant has its own
/// cache and tree, which wait for it, so that none has to fill its cache again.
fn work(caches: &[Cache], inbox: &Receiver<usize>, outbox: &Sender<Answer>) -> Result<(), CacheError> {
    let begin = |variant: usize| {
        let (_, rsync, _) = VARIANTS[variant];
        Run::new(Workload { rsync, files: false, inodes: u64::MAX, pin_dnodes: true }, &caches[variant])
    };
    let mut runs: Vec<Run> = (0..caches.len()).map(begin).collect();
    let (started, mut variant, mut finished_inodes) = (Instant::now(), 0, 0);
    loop {
        match inbox.try_recv() {
            Ok(next) => {
                variant = next;
                let stats: Vec<_> = caches.iter().map(Cache::arcstats).collect();
                let [hits, misses] =
                    ["hits", "misses"].map(|name| stats.iter().map(|stats| stats[name]).sum());
                let _ = outbox.send(Ok(Counters {
                    elapsed_ns: started.elapsed().as_nanos() as u64,
                    ops: finished_inodes + runs.iter().map(Run::created).sum::<u64>(),
                    bytes: 0,
                    hits,
                    misses,
                    // Every miss is one read.
                    figures: [misses]
                        .into_iter()
                        .chain(SIZES.map(|(_, name)| stats[variant][name]))
                        .collect(),
                }));
            }
            Err(TryRecvError::Disconnected) => return Ok(()),
            Err(TryRecvError::Empty) => {}
        }
        if !runs[variant].step()? {
            finished_inodes += runs[variant].created();
            caches[variant].flush();
            runs[variant] = begin(variant);
        }
    }
}

struct Worker {
    variant: usize,
    requests: Option<Sender<usize>>,
    answers: Receiver<Answer>,
    thread: Option<JoinHandle<()>>,
}

impl Load for Worker {
    fn switch(&mut self, variant: usize) -> Result<()> {
        VARIANTS.get(variant).context("there is no such variant")?;
        self.variant = variant;
        self.counters().map(drop)
    }

    fn counters(&mut self) -> Result<Counters> {
        // A thread that has failed no longer listens, but has left its reason among the answers.
        let _ = self.requests.as_ref().map(|requests| requests.send(self.variant));
        Ok(self.answers.recv().context("the load has stopped")??)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.requests = None;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
