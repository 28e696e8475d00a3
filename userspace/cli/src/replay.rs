//! Reads a recording for `report` and `diff`.

mod naming;

use crate::output;
use crate::reporting::nanoseconds;
use crate::target::parse_duration;
use anyhow::{Context, Result, bail};
use lockscope_model::{Snapshot, TraceInfo};
use lockscope_store::Reader;
use lockscope_views::units;
use naming::Naming;
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Recording")]
pub struct ReplayArgs {
    /// Begin this long after the start of the recording, such as 90s or 2h
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    from: Option<Duration>,
    /// End this long after the start of the recording
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    to: Option<Duration>,
    /// Name a stripped program's locks and functions from the debug files in DIR, found by build id
    #[arg(long = "debug-dir", value_name = "DIR")]
    debug_dirs: Vec<PathBuf>,
}

/// From this many snapshots on, the sums of segments alone give a timeline 20 bars.
const LONG_TIMELINE_SNAPSHOTS: usize = 1200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Sum,
    Timeline,
    EachSnapshot,
}

pub struct Replayed {
    pub info: TraceInfo,
    /// What is missing from the recording.
    pub notices: Vec<String>,
}

impl ReplayArgs {
    /// Hands on each snapshot in the time range. `-` is standard input.
    pub fn replay(
        &self,
        path: &Path,
        take: impl FnMut(&Snapshot, &TraceInfo) -> Result<()>,
    ) -> Result<Replayed> {
        self.replay_for(Purpose::EachSnapshot, path, take)
    }

    /// As `replay`, but hands on the stored sums of many snapshots where `purpose` allows.
    pub fn replay_for(
        &self,
        purpose: Purpose,
        path: &Path,
        mut take: impl FnMut(&Snapshot, &TraceInfo) -> Result<()>,
    ) -> Result<Replayed> {
        let range = self.from.map_or(0, nanoseconds)..self.to.map_or(u64::MAX, nanoseconds);
        if range.is_empty() {
            bail!("the time range is empty; --to must be later than --from");
        }
        let is_long = || {
            let count =
                || Reader::open(path).map_or(0, |reader| reader.within(range.clone()).count_quickly());
            path.is_file() && count() >= LONG_TIMELINE_SNAPSHOTS
        };
        // Naming picks the busiest member of a class in each snapshot, which a sum no longer shows.
        let summarised = self.debug_dirs.is_empty()
            && (purpose == Purpose::Sum || purpose == Purpose::Timeline && is_long());
        let reader = Reader::open(if path == Path::new("-") { Path::new("/dev/stdin") } else { path });
        let mut reader = reader
            .with_context(|| format!("cannot read {}", path.display()))?
            .within(range)
            .summarised(summarised);
        let (mut snapshot, mut any) = (Snapshot::default(), false);
        let mut naming = (!self.debug_dirs.is_empty()).then(|| Naming::new(&self.debug_dirs)).transpose()?;
        while reader.read_into(&mut snapshot) {
            naming.iter_mut().for_each(|naming| naming.apply(&mut snapshot));
            take(&snapshot, reader.info())?;
            any = true;
        }
        let notices = reader.notices();
        if !any && (self.from.is_some() || self.to.is_some()) {
            let end = units::duration(reader.end_ns());
            bail!(
                "no snapshot of {} lies in that time range (the nearest ends at {end}); widen it",
                path.display()
            );
        } else if !any {
            let reasons: String = notices.iter().flat_map(|notice| ["; ", notice]).collect();
            bail!("{} has no intact snapshot{reasons}", path.display());
        }
        if naming.is_some_and(|naming| !naming.has_named_anything()) {
            output::notice(
                "--debug-dir gave no new names; a debug file must have the build id that was recorded",
            );
        }
        Ok(Replayed { info: reader.info().clone(), notices })
    }
}
