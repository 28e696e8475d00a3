//! Keeps the traced trials of a course as recordings.

use crate::files::Destination;
use crate::recorder::Recorder;
use anyhow::{Result, ensure};
use lockscope_analysis::arguments;
use lockscope_model::{Snapshot, TraceInfo};
use std::path::{Path, PathBuf};

pub struct Recordings {
    folder: PathBuf,
    shows_arguments: bool,
}

impl Recordings {
    /// Makes the folder. One with earlier runs is refused, as those would be replaced or pass for new ones.
    pub fn open(folder: &Path, labels: &[&str], shows_arguments: bool) -> Result<Self> {
        let recordings = Self { folder: folder.to_owned(), shows_arguments };
        Destination::open_creating(&recordings.path("", 0))?;
        for entry in folder.read_dir()? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            let label =
                name.strip_suffix(".lsr").and_then(|stem| stem.rsplit_once('-')).map(|(label, _)| label);
            ensure!(
                !label.is_some_and(|label| labels.contains(&label)),
                "{} has recordings already, such as {name}; remove them, or give another folder",
                folder.display()
            );
        }
        Ok(recordings)
    }

    fn path(&self, label: &str, round: usize) -> PathBuf {
        self.folder.join(format!("{label}-{}.lsr", round + 1))
    }

    pub(super) fn keep(
        &self,
        label: &str,
        round: usize,
        info: &TraceInfo,
        snapshot: &Snapshot,
    ) -> Result<()> {
        // They are made to be passed on, as CI artifacts.
        let info = if self.shows_arguments { info.clone() } else { arguments::without(info) };
        let mut recorder = Recorder::new(Destination::open(&self.path(label, round))?, &info)?;
        recorder.save(snapshot)?;
        recorder.finish().map(drop)
    }
}
