//! Experiments on the reference cache: one load, run under several locking designs or settings.
//!
//! `lockscope demo` knows no experiment. It reads a [`Description`], launches [`Client::command`] under the
//! tracer, and steps through the variants with a [`Client`].

mod job_load;
pub mod kernel;
mod lookup;
mod metadata;
mod multilist;
mod range_lock;
mod remote;
mod sparse;

pub use remote::{Client, serve};

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// Every experiment; the first is the default.
pub fn all() -> Vec<Box<dyn Experiment>> {
    vec![
        Box::new(multilist::Multilist),
        Box::new(metadata::MetadataPolicy),
        Box::new(range_lock::RangeLockGranularity),
        Box::new(lookup::LookupDesigns),
        Box::new(sparse::SparseStoreLock),
    ]
}

pub fn find(name: &str) -> Result<Box<dyn Experiment>> {
    all().into_iter().find(|experiment| experiment.describe().name == name).ok_or_else(|| {
        let names: Vec<_> = all().iter().map(|experiment| experiment.describe().name).collect();
        anyhow!("there is no experiment called {name:?}; choose from {}", names.join(", "))
    })
}

pub trait Experiment {
    fn describe(&self) -> Description;

    /// Starts the load in the first variant. It runs, on threads of its own, until it is dropped.
    fn start(&self, options: &Options) -> Result<Box<dyn Load>>;
}

pub trait Load {
    /// Changes to a variant, given by its index, and returns once the load runs in it. A design that cannot
    /// change live restarts.
    fn switch(&mut self, variant: usize) -> Result<()>;

    /// Totals since the start, which a switch never resets. Fails once the load has failed.
    fn counters(&mut self) -> Result<Counters>;
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options {
    /// One per CPU when absent.
    pub threads: Option<usize>,
    /// Spinlocks in place of mutexes on the sublists.
    pub spin: bool,
}

impl Options {
    pub fn threads(&self) -> usize {
        self.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Description {
    /// What follows `lockscope demo`.
    pub name: &'static str,
    /// One line.
    pub title: &'static str,
    /// A few sentences: the load, and what to look for.
    pub summary: &'static str,
    /// What the variants vary, as a column heading.
    pub knob: &'static str,
    pub variants: Vec<Variant>,
    /// How long to discard after a switch.
    pub warm_up: Duration,
    /// The shortest interval that measures a variant fairly.
    pub measure: Duration,
    /// The experiment's own figures, in the order of [`Counters::figures`].
    pub figures: Vec<Figure>,
    pub published: Published,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Variant {
    /// Short enough for a table cell: `32`, `lazy-lru`.
    pub label: String,
    /// The index of the variant that this one is compared with; its own for a "before".
    pub baseline: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Figure {
    pub name: &'static str,
    pub kind: FigureKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FigureKind {
    /// A cumulative count of events: compare its growth per operation.
    Events,
    /// A present size in bytes: plot it over time.
    Bytes,
}

/// What the authors of the change measured, on their hardware, as a table to show as it is.
#[derive(Clone, Debug, PartialEq)]
pub struct Published {
    pub source: &'static str,
    pub columns: &'static [&'static str],
    pub rows: &'static [&'static [&'static str]],
    /// How to read our figures against these.
    pub lesson: &'static str,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters {
    /// The load's own clock, read with the counters: divide by its growth to get rates.
    pub elapsed_ns: u64,
    pub ops: u64,
    pub bytes: u64,
    /// Both stay 0 in an experiment without a cache, which has no hit ratio.
    pub hits: u64,
    pub misses: u64,
    /// One value for each of [`Description::figures`].
    pub figures: Vec<u64>,
}
