//! `lockscope arc metadata`.

use super::figures::{self, Format, SCHEMA};
use super::plot;
use crate::choice::one_of;
use crate::output::OutputArgs;
use anyhow::{Result, bail};
use lockscope_arc::intervals::{Interval, Intervals};
use lockscope_arc::job::{format_size, parse_size};
use lockscope_arc::load::available_memory;
use lockscope_arc::metadata::{Workload, simulate};
use lockscope_arc::{Arcstats, Change, Policy};
use lockscope_views::data;
use lockscope_views::units::{change, or_unknown, ratio};
use serde::Serialize;
use std::io::Write;

const SMALLEST_CACHE: u64 = 1 << 20;

const EXAMPLES: &str = "\
Examples:
  lockscope arc metadata                            Backing reads and sizes while a tree of directories is built
  lockscope arc metadata rsync -o sizes.svg         The sizes while it is copied, plotted
  lockscope arc metadata --without metadata-limit   What the other changes gain without this one";

/// Count backing reads under the metadata policy from before and after 2014, in simulated time
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[arg(value_enum, default_value = "fdtree")]
    workload: Program,
    /// Give each directory 100 files of 4 KiB
    #[arg(long)]
    files: bool,
    /// The most that the cache holds, headers included
    #[arg(long, value_name = "SIZE", default_value = "32m", value_parser = parse_size)]
    cache_size: u64,
    /// The size of the tree [default: one inode for each 256 bytes of cache]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=Workload::MAX_INODES))]
    inodes: Option<u64>,
    /// Make these changes in the "before" run too
    #[arg(long, value_name = "CHANGE", value_delimiter = ',', value_parser = one_of(Change::ALL, Change::name))]
    with: Vec<Change>,
    /// Leave these changes out of the "after" run
    #[arg(long, value_name = "CHANGE", value_delimiter = ',', value_parser = one_of(Change::ALL, Change::name))]
    without: Vec<Change>,
    /// Cached file data does not pin the block of its dnode
    #[arg(long)]
    no_pinned_dnodes: bool,
    /// Also print the rates and sizes of each interval
    #[arg(long)]
    intervals: bool,
    #[command(flatten)]
    output: OutputArgs<Format>,
}

#[derive(Clone, Copy, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
enum Program {
    /// Build a tree with ten directories in each directory
    Fdtree,
    /// Copy such a tree
    Rsync,
}

#[derive(Serialize)]
struct Comparison {
    schema: u32,
    workload: Program,
    files: bool,
    cache_size: u64,
    inodes: u64,
    /// Of backing reads: -0.25 is a quarter fewer. Null if there were none before.
    change: Option<f64>,
    before: Side,
    after: Side,
}

#[derive(Serialize)]
struct Side {
    backing_reads: u64,
    arcstats: Arcstats,
    intervals: Vec<Interval>,
}

pub fn run(args: Args) -> Result<()> {
    let outputs = args.output.open()?;
    let (cache_size, most) = (args.cache_size, available_memory() / 2);
    if !(SMALLEST_CACHE..=most).contains(&cache_size) {
        bail!("give a --cache-size from 1 MiB to {}, half of the free memory", format_size(most));
    }
    let inodes = args.inodes.unwrap_or(Workload::inodes_for(cache_size));
    let (rsync, files) = (args.workload == Program::Rsync, args.files);
    let workload = Workload { rsync, files, inodes, pin_dnodes: !args.no_pinned_dnodes };
    let side = |policy| -> Result<Side> {
        let outcome = simulate(workload, cache_size, policy)?;
        let arcstats = outcome.readings.last().map(|last| last.stats.clone()).unwrap_or_default();
        Ok(Side {
            backing_reads: outcome.backing_reads,
            arcstats,
            intervals: Intervals::of(outcome.readings),
        })
    };
    let before = side(args.with.iter().copied().fold(Policy::BEFORE, Policy::with))?;
    let after = side(args.without.iter().copied().fold(Policy::AFTER, Policy::without))?;
    let change = ratio(after.backing_reads, before.backing_reads).map(|ratio| ratio - 1.0);
    let result = Comparison {
        schema: SCHEMA,
        workload: args.workload,
        files,
        cache_size,
        inodes,
        change,
        before,
        after,
    };
    outputs.write(|format, out| match format {
        Format::Text => result.write_text(args.intervals, out),
        Format::Json => Ok(data::write_json(&result, out)?),
        Format::Svg => Ok(plot::svg(&result.runs(), out)?),
    })
}

impl Comparison {
    fn runs(&self) -> [plot::Run<'_>; 2] {
        [("Before", &self.before.intervals), ("After", &self.after.intervals)]
    }

    fn write_text(&self, with_intervals: bool, out: &mut dyn Write) -> Result<()> {
        writeln!(out, "cache: {}", format_size(self.cache_size))?;
        writeln!(out, "inodes: {}", self.inodes)?;
        writeln!(out, "backing reads before: {}", self.before.backing_reads)?;
        writeln!(out, "backing reads after: {}", self.after.backing_reads)?;
        writeln!(out, "change: {}", or_unknown(self.change, change))?;
        plot::text(&self.runs(), out)?;
        for (title, all) in self.runs().iter().filter(|_| with_intervals) {
            write!(out, "\n{title}\n{}", figures::table(all))?;
        }
        Ok(())
    }
}
