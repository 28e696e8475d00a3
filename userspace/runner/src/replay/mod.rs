//! The snapshots of a recording, as a trace would give them.

mod naming;

use anyhow::{Context, Result, bail};
use lockscope_analysis::digest::Purpose;
use lockscope_model::{BlindSpot, Snapshot, TraceInfo, units};
use lockscope_store::Reader;
use lockscope_symbols::Options;
use naming::Naming;
use std::ops::Range;
use std::path::{Path, PathBuf};

/// From this many snapshots on, the sums of segments alone give a timeline 20 bars.
const LONG_TIMELINE_SNAPSHOTS: usize = 1200;

pub struct Replayed {
    pub info: TraceInfo,
    /// What is missing from the recording.
    pub notices: Vec<String>,
    /// Debug files were looked for, and gave no new name.
    pub named_nothing: bool,
}

impl Replayed {
    pub fn blind_spots(&self) -> Vec<BlindSpot> {
        self.notices.iter().cloned().map(|notice| BlindSpot::IncompleteRecording { notice }).collect()
    }
}

/// Hands on the snapshots in `range_ns`, or their stored sums where `purpose` allows. `-` is standard input.
pub fn replay(
    path: &Path,
    range_ns: Range<u64>,
    debug_dirs: &[PathBuf],
    debuginfod: Option<&str>,
    purpose: Purpose,
    mut take: impl FnMut(&Snapshot, &TraceInfo) -> Result<()>,
) -> Result<Replayed> {
    if range_ns.is_empty() {
        bail!("the time range is empty; --to must be later than --from");
    }
    if path.is_dir() {
        bail!("{} is a directory; give one recording, such as a .lsr file in it", path.display());
    }
    let open = || {
        let reader = Reader::open(if path == Path::new("-") { Path::new("/dev/stdin") } else { path });
        reader.map(|reader| reader.within(range_ns.clone()))
    };
    let is_long = || path.is_file() && open().map_or(0, Reader::count_quickly) >= LONG_TIMELINE_SNAPSHOTS;
    let is_named = !debug_dirs.is_empty() || debuginfod.is_some();
    // Naming picks the busiest member of a class in each snapshot, which a sum no longer shows.
    let summarised = !is_named && (purpose == Purpose::Sum || purpose == Purpose::Timeline && is_long());
    let name = path.display();
    let mut reader = open().with_context(|| format!("cannot read {name}"))?.summarised(summarised);
    let mut any = false;
    let sources = Options {
        debug_dirs: debug_dirs.to_vec(),
        debuginfod: debuginfod.map(str::to_owned),
        ..Options::default()
    };
    let mut naming = is_named.then(|| Naming::new(&sources)).transpose()?;
    while let Some(mut snapshot) = reader.next() {
        naming.iter_mut().for_each(|naming| naming.apply(&mut snapshot));
        take(&snapshot, reader.info())?;
        any = true;
    }
    let notices = reader.notices();
    if !any && range_ns != (0..u64::MAX) {
        let end = units::duration(reader.end_ns());
        bail!("no snapshot of {name} lies in that time range (the nearest ends at {end}); widen it");
    } else if !any {
        let reasons: String = notices.iter().flat_map(|notice| ["; ", notice]).collect();
        bail!("{name} has no intact snapshot{reasons}");
    }
    let named_nothing = naming.is_some_and(|naming| !naming.named_anything);
    Ok(Replayed { info: reader.info().clone(), notices, named_nothing })
}
