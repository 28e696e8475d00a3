//! Reads a recording for `report` and `diff`.

use crate::reporting::nanoseconds;
use crate::target::parse_duration;
use anyhow::{Context, Result, bail};
use lockscope_model::{Snapshot, TraceInfo};
use lockscope_store::Reader;
use lockscope_views::units;
use std::path::Path;
use std::time::Duration;

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Recording")]
pub struct ReplayArgs {
    /// Begin this long after the start of the recording, such as 90s or 2h
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    from: Option<Duration>,
    /// End this long after the start of the recording
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    to: Option<Duration>,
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
        mut take: impl FnMut(&Snapshot, &TraceInfo) -> Result<()>,
    ) -> Result<Replayed> {
        let range = self.from.map_or(0, nanoseconds)..self.to.map_or(u64::MAX, nanoseconds);
        if range.is_empty() {
            bail!("the time range is empty; --to must be later than --from");
        }
        let reader = Reader::open(if path == Path::new("-") { Path::new("/dev/stdin") } else { path });
        let mut reader = reader.with_context(|| format!("cannot read {}", path.display()))?.within(range);
        let (mut snapshot, mut any) = (Snapshot::default(), false);
        while reader.read_into(&mut snapshot) {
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
        Ok(Replayed { info: reader.info().clone(), notices })
    }
}
