//! Writes recordings, which only their owner may read.

use crate::files::Destination;
use anyhow::{Context, Result};
use lockscope_model::{Snapshot, TraceInfo};
use lockscope_store::Writer;
use std::path::Path;
use std::time::SystemTime;

pub struct Recorder {
    writer: Writer<Vec<u8>>,
    file: Destination,
    pub saved_ns: u64,
}

impl Recorder {
    /// What `file` holds stays until the first snapshot.
    pub fn new(file: Destination, info: &TraceInfo) -> Result<Self> {
        Ok(Self { writer: Writer::new(Vec::new(), info)?, file: file.private(), saved_ns: 0 })
    }

    pub fn save(&mut self, snapshot: &Snapshot) -> Result<()> {
        self.writer.append(snapshot)?;
        self.file.append(&std::mem::take(self.writer.output()))?;
        self.saved_ns = self.saved_ns.saturating_add(snapshot.duration_ns);
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.file.append(&self.writer.finish()?)
    }
}

/// Writes a screen and its data to two new files in the working directory, and says how that went.
pub fn save_screen(info: &TraceInfo, screen: &str, snapshot: &Snapshot) -> String {
    match write_files(info, screen, snapshot) {
        Ok(stem) => format!("Saved the screen as {stem}.txt, and its data as {stem}.lsr."),
        Err(error) => format!("Not saved: {error:#}. Files go to the directory that lockscope started in."),
    }
}

fn write_files(info: &TraceInfo, screen: &str, snapshot: &Snapshot) -> Result<String> {
    let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace(['-', ':'], "");
    let paths = |stem: &str| ["txt", "lsr"].map(|kind| Path::new(stem).with_extension(kind));
    let is_free = |stem: &String| paths(stem).iter().all(|path| path.symlink_metadata().is_err());
    let numbered = (2..1000).map(|number| format!("lockscope-{time}-{number}"));
    let stem = [format!("lockscope-{time}")].into_iter().chain(numbered).find(is_free);
    let stem = stem.context("every name is taken")?;
    let [text, recording] = paths(&stem);
    Destination::open(&text)?.private().write(screen.as_bytes())?;
    let mut recorder = Recorder::new(Destination::open(&recording)?, info)?;
    recorder.save(snapshot)?;
    recorder.finish().map(|()| stem)
}
