//! Keeps each finished trial of a sweep on disk, so that the sweep can be resumed.

use crate::output::{Destination, notice};
use crate::trials::holds_data;
use anyhow::{Context, Result, bail};
use lockscope_model::{LockId, Space};
use lockscope_runner::files::input;
use lockscope_runner::trials::{SweepHeader, SweepRecord};
use std::path::{Path, PathBuf};

pub const START_OVER: &str = "to start over, leave --resume out, and give any --save a new file";

pub struct Journal {
    path: PathBuf,
    /// The user named the file, so it outlives the sweep.
    named: bool,
    /// Null once it has failed.
    file: Option<Destination>,
    /// It goes out with the first new trial, so an earlier file stays until there is one.
    unwritten: String,
    trials: usize,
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

impl Journal {
    /// Also gives the trials to resume from.
    pub fn open(
        named: Option<&Path>,
        header: &SweepHeader,
        resume: bool,
    ) -> Result<(Self, Vec<SweepRecord>)> {
        let opened = match named {
            Some(path) => Destination::open(path).map(|file| (file, path.to_owned())),
            None => default_path(header).and_then(|path| Ok((Destination::open_creating(&path)?, path))),
        };
        let (destination, path) = match opened {
            Err(error) if named.is_none() && !resume => {
                notice(&format!("{error:#}; give --save FILE to be able to resume"));
                return Ok((
                    Self {
                        path: PathBuf::new(),
                        named: false,
                        file: None,
                        unwritten: String::new(),
                        trials: 0,
                    },
                    Vec::new(),
                ));
            }
            opened => opened?,
        };
        if !resume && named.is_some_and(holds_data) {
            bail!(
                "--save would replace {}; add --resume to add to its trials, remove it, or name another file",
                path.display()
            );
        }
        let records = if resume {
            Self::read(&path, header).with_context(|| format!("cannot resume from {}", path.display()))?
        } else {
            Vec::new()
        };
        if !resume && named.is_none() && path.exists() {
            notice(
                "starting over; to continue the unfinished sweep of this command, press Ctrl-C now and add --resume",
            );
        }
        let unwritten = header.to_line() + &records.iter().map(SweepRecord::to_line).collect::<String>();
        Ok((
            Self {
                path,
                named: named.is_some(),
                file: Some(destination.private()),
                unwritten,
                trials: records.len(),
            },
            records,
        ))
    }

    fn read(path: &Path, header: &SweepHeader) -> Result<Vec<SweepRecord>> {
        if !path.try_exists()? {
            notice("there is no earlier sweep of this command to resume, so it starts from the beginning");
            return Ok(Vec::new());
        }
        let (stored, records) = SweepHeader::parse(&input::read(path, input::STORED_MIB)?)?;
        match difference(&stored, header) {
            Some(part) => bail!("its trials ran with another {part}; {START_OVER}"),
            None => Ok(records),
        }
    }

    /// After one failure it keeps no more.
    pub fn append(&mut self, record: &SweepRecord) -> Result<()> {
        let Some(mut file) = self.file.take() else { return Ok(()) };
        file.append((std::mem::take(&mut self.unwritten) + &record.to_line()).as_bytes())?;
        // A trial may crash the machine. Syncing now also keeps the write out of the next trial.
        file.sync();
        self.file = Some(file);
        self.trials += 1;
        Ok(())
    }

    pub fn close(self, succeeded: bool) {
        if succeeded && !self.named {
            self.file.into_iter().for_each(Destination::discard);
        } else if !succeeded && self.trials > 0 {
            notice(&format!(
                "{} finished trials are kept in {}; add --resume to run the rest",
                self.trials,
                self.path.display()
            ));
        }
    }
}
