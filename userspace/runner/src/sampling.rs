//! Takes a session's snapshots at a steady pace.

use crate::session::Session;
use anyhow::Result;
use lockscope_model::Snapshot;
use std::time::{Duration, Instant};

impl Session {
    /// Hands on a snapshot every `interval`, until the trace ends. The last one comes from `finish`.
    pub fn every(&mut self, interval: Duration, mut take: impl FnMut(&Snapshot) -> Result<()>) -> Result<()> {
        let start = Instant::now();
        loop {
            // Counting from the start keeps the pace from drifting, and skips beats that were missed.
            let into_interval = start.elapsed().as_nanos() % interval.as_nanos();
            if self.wait(interval - Duration::from_nanos(into_interval as u64))?.is_some() {
                return Ok(());
            }
            take(&self.snapshot()?)?;
        }
    }
}
