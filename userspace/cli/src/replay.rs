//! The flags for reading a recording.

use crate::output::notice;
use crate::time::{nanoseconds, parse_duration};
use anyhow::Result;
use lockscope_analysis::digest::Purpose;
use lockscope_model::{Snapshot, TraceInfo};
use lockscope_runner::replay::{Replayed, replay};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

#[derive(clap::Args, Clone, Copy, Debug, Default)]
#[command(next_help_heading = "Recording")]
pub struct RangeArgs {
    /// Begin this long after the start of the recording, such as 90s or 2h
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    from: Option<Duration>,
    /// End this long after the start of the recording
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    to: Option<Duration>,
}

#[derive(clap::Args, Clone, Debug, Default)]
pub struct ReplayArgs {
    #[command(flatten)]
    pub range: RangeArgs,
    /// Name a stripped program's locks and functions from the debug files in DIR, found by build id
    #[arg(long = "debug-dir", value_name = "DIR", help_heading = "Recording")]
    pub debug_dirs: Vec<PathBuf>,
    /// The same, with debug files fetched from this server
    #[arg(long, value_name = "URL", value_parser = parse_debuginfod, help_heading = "Recording")]
    pub debuginfod: Option<String>,
}

pub fn parse_debuginfod(url: &str) -> Result<String, String> {
    if !url.contains("://") {
        return Err("give a URL that starts with https://".to_owned());
    }
    match Command::new("debuginfod-find").arg("--version").output() {
        Ok(_) => Ok(url.to_owned()),
        Err(_) => {
            Err("debuginfod-find is not installed; its package is debuginfod, or elfutils-debuginfod-client"
                .to_owned())
        }
    }
}

impl ReplayArgs {
    /// As words of a command line. A URL with a user in it may hold a password.
    pub fn flags(&self) -> Vec<String> {
        let times = [("from", self.range.from), ("to", self.range.to)];
        let times =
            times.into_iter().filter_map(|(flag, time)| Some(format!("--{flag}={}", time?.as_secs_f64())));
        let folders = self.debug_dirs.iter().map(|folder| format!("--debug-dir={}", folder.display()));
        let server =
            self.debuginfod.iter().filter(|url| !url.contains('@')).map(|url| format!("--debuginfod={url}"));
        times.chain(folders).chain(server).collect()
    }

    pub fn replay(
        &self,
        purpose: Purpose,
        path: &Path,
        take: impl FnMut(&Snapshot, &TraceInfo) -> Result<()>,
    ) -> Result<Replayed> {
        let range_ns = self.range.from.map_or(0, nanoseconds)..self.range.to.map_or(u64::MAX, nanoseconds);
        let replayed = replay(path, range_ns, &self.debug_dirs, self.debuginfod.as_deref(), purpose, take)?;
        if let Some(url) = self.debuginfod.as_ref().filter(|_| replayed.named_nothing) {
            notice(&format!("{url} gave no new names: it cannot be reached, or does not have these builds"));
        } else if replayed.named_nothing {
            notice("--debug-dir gave no new names; a debug file must have the build id that was recorded");
        }
        Ok(replayed)
    }
}
