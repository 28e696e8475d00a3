//! `lockscope arc replay`.

use super::figures::{SCHEMA, percent};
use super::settings::sublist_count;
use crate::output::{OutputArgs, TextOrJson, notice};
use crate::time::parse_duration;
use anyhow::Result;
use lockscope_arc::Arcstats;
use lockscope_arc::replay::{Concurrent, Lru, MAX_PAGES, Tally, TextbookArc, Trace, replay};
use serde::Serialize;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

const EXAMPLES: &str = "\
Examples:
  lockscope arc replay OLTP.lis.zst --pages 1000                 Textbook ARC
  lockscope arc replay OLTP.lis.zst --pages 1000 --sublists 32   What 32 sublists cost in hits";

/// Count the hits of a replacement policy on a block trace
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Lines of FIRST_BLOCK COUNT, plain or compressed with zstd; - is standard input
    trace: PathBuf,
    /// The size of the cache
    #[arg(long, value_name = "C", value_parser = clap::value_parser!(u64).range(1..=MAX_PAGES))]
    pages: u64,
    /// [default: textbook, or zfs when --sublists or --interval is given]
    #[arg(long, value_enum)]
    policy: Option<Policy>,
    /// Split each list of the zfs policy this many ways [default: 1]
    #[arg(long, value_name = "N", value_parser = sublist_count())]
    sublists: Option<u32>,
    /// The time between requests; the zfs policy takes uses within 62 ms for one [default: 1ms]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    interval: Option<Duration>,
    #[command(flatten)]
    output: OutputArgs<TextOrJson>,
}

#[derive(Clone, Copy, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
enum Policy {
    /// ARC as Megiddo and Modha published it
    Textbook,
    /// Least recently used
    Lru,
    /// The bundled concurrent cache
    Zfs,
}

pub fn run(args: Args) -> Result<()> {
    let outputs = args.output.open()?;
    outputs.spare(&args.trace)?;
    let tuned = args.sublists.is_some() || args.interval.is_some();
    let policy = args.policy.unwrap_or(if tuned { Policy::Zfs } else { Policy::Textbook });
    if tuned && policy != Policy::Zfs {
        notice("--sublists and --interval change nothing without --policy zfs");
    }
    let mut trace = Trace::open(&args.trace)?;
    let (mut sublists, mut arcstats) = (None, None);
    let tally = match policy {
        Policy::Textbook => replay(&mut trace, &mut TextbookArc::new(args.pages))?,
        Policy::Lru => replay(&mut trace, &mut Lru::new(args.pages))?,
        Policy::Zfs => {
            let interval = args.interval.unwrap_or(Duration::from_millis(1));
            let mut concurrent = Concurrent::new(args.pages, args.sublists.unwrap_or(1), interval)?;
            let tally = replay(&mut trace, &mut concurrent)?;
            (sublists, arcstats) = (Some(concurrent.cache.sublists()), Some(concurrent.cache.arcstats()));
            tally
        }
    };
    let hit_ratio = tally.hits as f64 / tally.requests as f64;
    outputs.print(&Outcome {
        schema: SCHEMA,
        policy,
        pages: args.pages,
        sublists,
        tally,
        hit_ratio,
        arcstats,
    })
}

#[derive(Serialize)]
struct Outcome {
    schema: u32,
    policy: Policy,
    pages: u64,
    sublists: Option<u32>,
    #[serde(flatten)]
    tally: Tally,
    hit_ratio: f64,
    arcstats: Option<Arcstats>,
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "requests: {}", self.tally.requests)?;
        writeln!(out, "hits: {}", self.tally.hits)?;
        writeln!(out, "hit ratio: {}", percent(Some(self.hit_ratio)))
    }
}
