//! `lockscope arc serve`.

use super::figures::{SCHEMA, percent};
use super::settings::CacheArgs;
use crate::choice::one_of;
use crate::output::{OutputArgs, TextOrJson, notice};
use anyhow::Result;
use lockscope_arc::job::{format_size, parse_size};
use lockscope_arc::nbd::{Disk, Server, Traffic};
use lockscope_arc::sparse::{StoreLock, StoreStats};
use lockscope_arc::{Arcstats, Config};
use lockscope_runner::files::bind_for_caller;
use lockscope_views::units::ratio;
use serde::Serialize;
use std::fmt;
use std::path::PathBuf;

const DEFAULT_CACHE_SIZE: u64 = 256 << 20;

const EXAMPLES: &str = "\
Example:
  lockscope arc serve --socket /tmp/arc.sock &
  fio --name=test --ioengine=nbd --uri='nbd+unix:///?socket=/tmp/arc.sock' \\
      --rw=randwrite --size=64m --verify=crc32c

The cache holds 256 MiB unless --cache-size says otherwise. The data lives in memory, and ends with the server.";

/// Serve the cache as an NBD export on a Unix socket, until Ctrl-C
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Listen here
    #[arg(long, value_name = "PATH")]
    socket: PathBuf,
    /// The size of the export; only what is written takes memory
    #[arg(long, value_name = "SIZE", default_value = "1g", value_parser = parse_size)]
    size: u64,
    /// The unit of caching; a request may still cover any bytes
    #[arg(long, value_name = "SIZE", default_value = "8k", value_parser = parse_block_size)]
    block_size: u32,
    /// The lock of the sparse store behind the cache
    #[arg(long, value_name = "LOCK", default_value = "mutex", value_parser = one_of(StoreLock::ALL, StoreLock::name))]
    store_lock: StoreLock,
    #[command(flatten)]
    cache: CacheArgs,
    #[command(flatten)]
    output: OutputArgs<TextOrJson>,
}

fn parse_block_size(text: &str) -> Result<u32, String> {
    let size = Some(parse_size(text)?).filter(|size| (512..=1 << 20).contains(size));
    size.map(|size| size as u32).ok_or_else(|| "give a size from 512 to 1m".to_owned())
}

pub fn run(args: Args) -> Result<()> {
    let outputs = args.output.open()?;
    args.cache.spare(std::slice::from_ref(&args.socket), &outputs)?;
    let base = Config::new(args.cache.cache_size.unwrap_or(DEFAULT_CACHE_SIZE));
    let config = args.cache.config(Config { block_size: args.block_size, ..base });
    let disk = Disk::new(args.size, &config, args.store_lock)?;
    args.cache.inject_delays(&disk.cache);
    let mut controls = args.cache.controls()?;
    let server = bind_for_caller(&args.socket, Server::bind)?;
    notice(&format!("serving {} at nbd+unix:///?socket={}", format_size(args.size), args.socket.display()));
    let traffic = server.serve(&disk, || controls.poll(&disk.cache), &notice);
    controls.write_arcstats(&disk.cache);
    let arcstats = disk.cache.arcstats();
    let hit_ratio = ratio(arcstats["hits"], arcstats["hits"] + arcstats["misses"]);
    let (sublists, store) = (disk.cache.sublists(), disk.store.stats());
    outputs.print(&Outcome { schema: SCHEMA, traffic, hit_ratio, sublists, store, arcstats })
}

#[derive(Serialize)]
struct Outcome {
    schema: u32,
    #[serde(flatten)]
    traffic: Traffic,
    hit_ratio: Option<f64>,
    sublists: u32,
    store: StoreStats,
    arcstats: Arcstats,
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Traffic { connections, ops, bytes, errors } = &self.traffic;
        writeln!(out, "connections: {connections:?}\nops: {ops:?}\nbytes: {bytes:?}\nerrors: {errors:?}")?;
        writeln!(out, "hit ratio: {}", percent(self.hit_ratio))?;
        writeln!(out, "stored: {}\nrestarts: {}", format_size(self.store.bytes), self.store.restarts)
    }
}
