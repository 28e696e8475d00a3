//! Keeps each finished trial of a sweep on disk, so that the sweep can be resumed.

use super::course::Progress;
use super::stored::{SweepHeader, SweepRecord};
use crate::files::{Destination, input};
use anyhow::{Context, Result, bail};
use lockscope_model::{LockId, Space};
use std::path::{Path, PathBuf};

pub const START_OVER: &str = "to start over, leave --resume out, and give any --save a new file";

pub struct Journal<'a> {
    path: PathBuf,
    /// The user named the file, so it outlives the sweep.
    named: bool,
    /// Null where it cannot be written.
    file: Option<Destination>,
    /// It goes out with the first new trial, so an earlier file stays until there is one.
    unwritten: String,
    trials: usize,
    progress: &'a dyn Progress,
}

/// A file of its own for each command, in the user's state directory.
fn default_path(header: &SweepHeader) -> Result<PathBuf> {
    let absolute = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let state = absolute("XDG_STATE_HOME").or_else(|| Some(absolute("HOME")?.join(".local/state")));
    let directory = state.context("there is no home directory")?.join("lockscope");
    // The hash behind lock ids is the one that no release changes.
    Ok(directory.join(format!("sweep-{}.jsonl", LockId::of(Space::User, &[&header.to_line()]))))
}

fn difference(then: &SweepHeader, now: &SweepHeader) -> Option<String> {
    let mut names = then.settings.keys().chain(now.settings.keys());
    let setting = names.find(|name| then.settings.get(*name) != now.settings.get(*name));
    let parts = [
        (then.command != now.command, "command"),
        (then.machine != now.machine, "machine"),
        (then.measures != now.measures, "set of figures"),
    ];
    parts.into_iter().find(|(differs, _)| *differs).map(|(_, part)| part.to_owned()).or(setting.cloned())
}

fn read(path: &Path, header: &SweepHeader) -> Result<Vec<SweepRecord>> {
    let (stored, records) = SweepHeader::parse(&input::read(path, input::STORED_MIB)?)?;
    match difference(&stored, header) {
        Some(part) => bail!("its trials ran with another {part}; {START_OVER}"),
        None => Ok(records),
    }
}

impl<'a> Journal<'a> {
    /// Also gives the trials to resume from.
    pub fn open(
        named: Option<&Path>,
        header: &SweepHeader,
        resume: bool,
        progress: &'a dyn Progress,
    ) -> Result<(Self, Vec<SweepRecord>)> {
        let opened = match named {
            Some(path) => Destination::open(path).map(|file| (file, path.to_owned())),
            None => default_path(header).and_then(|path| Ok((Destination::open_creating(&path)?, path))),
        };
        let (file, path) = match opened {
            Ok((file, path)) => (Some(file.private()), path),
            Err(error) if named.is_some() || resume => return Err(error),
            Err(error) => {
                progress.notice(&format!("{error:#}; give --save FILE to be able to resume"));
                (None, PathBuf::new())
            }
        };
        let (shown, mut records) = (path.display(), Vec::new());
        if resume && path.try_exists()? {
            records = read(&path, header).with_context(|| format!("cannot resume from {shown}"))?;
        } else if resume {
            progress.notice(
                "there is no earlier sweep of this command to resume, so it starts from the beginning",
            );
        } else if named.is_some() && file.as_ref().is_some_and(Destination::holds_data) {
            bail!(
                "--save would replace {shown}; add --resume to add to its trials, remove it, or name another file"
            );
        } else if named.is_none() && path.exists() {
            progress.notice(
                "starting over; to continue the unfinished sweep of this command, press Ctrl-C now and add --resume",
            );
        }
        let unwritten = header.to_line() + &records.iter().map(SweepRecord::to_line).collect::<String>();
        Ok((Self { path, named: named.is_some(), file, unwritten, trials: records.len(), progress }, records))
    }

    /// After one failure it keeps no more.
    pub fn append(&mut self, record: &SweepRecord) {
        let Some(mut file) = self.file.take() else { return };
        if let Err(error) = file.append((std::mem::take(&mut self.unwritten) + &record.to_line()).as_bytes())
        {
            return self.progress.notice(&format!("{error:#}; the sweep goes on, but cannot be resumed"));
        }
        // A trial may crash the machine. Syncing now also keeps the write out of the next trial.
        file.sync();
        self.file = Some(file);
        self.trials += 1;
    }

    pub fn close(self, succeeded: bool) {
        let (trials, path) = (self.trials, self.path.display());
        if succeeded && !self.named {
            self.file.into_iter().for_each(Destination::discard);
        } else if !succeeded && trials > 0 {
            self.progress.notice(&format!(
                "{trials} finished trials are kept in {path}; add --resume to run the rest"
            ));
        }
    }
}
