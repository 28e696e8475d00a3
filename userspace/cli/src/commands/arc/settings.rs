//! The cache's options, and what can change or stop a cache that runs.

use crate::choice::one_of;
use crate::output::{Format, Outputs, notice};
use crate::time::parse_duration;
use anyhow::Result;
use clap::builder::TypedValueParser;
use lockscope_arc::job::parse_size;
use lockscope_arc::kstat::{Reading, Times};
use lockscope_arc::{Cache, Config, Eviction, HotPath, LockKind, Lookup, MAX_SUBLISTS};
use lockscope_runner::catch_interrupts;
use lockscope_runner::files::{Destination, Inputs};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

const ARCSTATS_INTERVAL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
#[command(next_help_heading = "Cache")]
pub struct CacheArgs {
    /// Split each list this many ways [default: one for each CPU, and at least 4]
    #[arg(long, value_name = "N", value_parser = sublist_count())]
    sublists: Option<u32>,
    /// Follow the sublist count in FILE while running, as in `echo 32 > FILE`
    #[arg(long, value_name = "FILE")]
    sublists_from: Option<PathBuf>,
    /// Keep the counters in FILE, in the form of OpenZFS's arcstats, for `lockscope arc stats FILE` to follow
    #[arg(long, value_name = "FILE")]
    arcstats: Option<PathBuf>,
    /// The kind of the list locks
    #[arg(long, default_value = "mutex", value_parser = one_of(LockKind::ALL, LockKind::name))]
    lock: LockKind,
    /// How a block is found, and which locks a hit takes
    #[arg(long, default_value = "striped", value_parser = one_of(Lookup::ALL, Lookup::name))]
    lookup: Lookup,
    /// Who evicts: a thread of the cache, or each allocation
    #[arg(long, default_value = "background", value_parser = one_of(Eviction::ALL, Eviction::name))]
    eviction: Eviction,
    /// The most that the cache holds, headers included, such as 64m
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub cache_size: Option<u64>,
    /// Spin for TIME under the lock of PATH: lookup, add_reference, remove_reference or eviction
    #[arg(long, value_name = "PATH=TIME", value_parser = parse_delay)]
    delay: Vec<(HotPath, Duration)>,
}

pub fn sublist_count() -> impl TypedValueParser<Value = u32> {
    clap::value_parser!(u32).range(1..=i64::from(MAX_SUBLISTS))
}

fn parse_delay(text: &str) -> Result<(HotPath, Duration), String> {
    let (path, time) = text.split_once('=').ok_or("write it like add_reference=5us")?;
    match parse_duration(time)? {
        delay if delay < Duration::from_secs(1) => Ok((path.trim().parse()?, delay)),
        _ => Err("give less than a second, with its unit, such as 5us".to_owned()),
    }
}

impl CacheArgs {
    pub fn config(&self, base: Config) -> Config {
        let Self { lock, lookup, eviction, .. } = *self;
        Config { sublists: self.sublists.unwrap_or(0), lock, lookup, eviction, ..base }
    }

    /// Keeps `outputs` and `--arcstats` off `files`, off `--sublists-from` and off each other.
    pub fn spare(&self, files: &[PathBuf], outputs: &Outputs<impl Format>) -> Result<()> {
        let inputs = Inputs::default().files(files).files(&self.sublists_from);
        outputs.admit(self.arcstats.as_deref(), &inputs)?;
        outputs.spare_all(&inputs)
    }

    pub fn inject_delays(&self, cache: &Cache) {
        self.delay.iter().for_each(|(path, delay)| cache.inject_delay(*path, *delay));
    }

    /// From here on, a signal ends the work in good order.
    pub fn controls(&self) -> Result<Controls> {
        let interrupted = catch_interrupts()?;
        let arcstats = self.arcstats.as_deref().map(ArcstatsFile::new).transpose()?;
        Ok(Controls {
            interrupted,
            arcstats,
            sublists_file: self.sublists_from.clone(),
            last_text: String::new(),
        })
    }
}

pub struct Controls {
    pub interrupted: Arc<AtomicBool>,
    arcstats: Option<ArcstatsFile>,
    sublists_file: Option<PathBuf>,
    last_text: String,
}

impl Controls {
    /// Applies a new sublist count, refreshes the arcstats file, and says whether the work should go on.
    pub fn poll(&mut self, cache: &Cache) -> bool {
        // The file may not exist yet, and is empty for a moment while a shell rewrites it.
        if let Some(path) = &self.sublists_file
            && let Some(text) = short_text(path).filter(|text| !text.is_empty() && *text != self.last_text)
        {
            match text.parse().ok().filter(|count| *count > 0 && cache.set_sublists(*count).is_ok()) {
                Some(count) => notice(&format!("sublists: {count}")),
                None => {
                    notice(&format!("{} is ignored; write a count from 1 to {MAX_SUBLISTS}", path.display()))
                }
            }
            self.last_text = text;
        }
        if self.arcstats.as_ref().is_some_and(|file| file.due <= Instant::now()) {
            self.write_arcstats(cache);
        }
        !self.interrupted.load(Ordering::Relaxed)
    }

    /// A failure ends the updates, and not the work.
    pub fn write_arcstats(&mut self, cache: &Cache) {
        if let Some(Err(error)) = self.arcstats.as_mut().map(|file| file.write(cache)) {
            notice(&format!("{error:#}"));
            self.arcstats = None;
        }
    }
}

struct ArcstatsFile {
    path: PathBuf,
    /// Tells a reader that a new run has replaced the file.
    created_ns: u64,
    started: Instant,
    due: Instant,
}

impl ArcstatsFile {
    fn new(path: &Path) -> Result<Self> {
        Destination::open(path)?;
        let (created_ns, started) = (SystemTime::UNIX_EPOCH.elapsed()?.as_nanos() as u64, Instant::now());
        Ok(Self { path: path.to_owned(), created_ns, started, due: started })
    }

    fn write(&mut self, cache: &Cache) -> Result<()> {
        let taken_ns = self.created_ns + self.started.elapsed().as_nanos() as u64;
        let reading =
            Reading { times: Some(Times { created_ns: self.created_ns, taken_ns }), stats: cache.arcstats() };
        self.due = Instant::now() + ARCSTATS_INTERVAL;
        Destination::open(&self.path)?.write(reading.to_string().as_bytes())
    }
}

/// Only from a regular file: opening a pipe would stall the caller.
fn short_text(path: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(Some(path).filter(|path| path.is_file())?)
        .ok()?
        .take(64)
        .read_to_end(&mut bytes)
        .ok()?;
    Some(lockscope_analysis::decode_text(&bytes).trim().to_owned())
}
