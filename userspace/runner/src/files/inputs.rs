//! Keeps what a command writes apart from what it reads, whatever names and links lead to a file.

use super::destination::Destination;
use anyhow::{Result, ensure};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// What a command reads, now or later.
#[derive(Default)]
pub struct Inputs {
    files: Vec<PathBuf>,
    /// Words of the commands that it launches, which may name their scripts and their data.
    words: Vec<OsString>,
}

impl Inputs {
    /// `-` is standard input.
    pub fn files(mut self, files: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let named = |file: &Path| if file == Path::new("-") { "/dev/stdin".into() } else { file.to_owned() };
        self.files.extend(files.into_iter().map(|file| named(file.as_ref())));
        self
    }

    /// Each argument may be a file, `--option=FILE`, or a script for a shell.
    pub fn command(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        for argument in arguments {
            let words = shlex::split(&argument.as_ref().to_string_lossy()).unwrap_or_default();
            let parts = words.iter().flat_map(|word| word.split(['=', ';', '<', '|', '&', '(', ')']));
            self.words.extend(parts.map(OsString::from).chain([argument.as_ref().to_owned()]));
        }
        self
    }

    /// Refuses an output that is one of these files.
    pub fn keep_from(&self, output: &Destination) -> Result<()> {
        ensure!(
            !self.files.iter().any(|file| output.writes_to(file)),
            "{output} is also the input; choose another output file"
        );
        // A launched command may well share a log that is only appended to.
        let replaces = |word: &Path| output.is_replaced() && word.is_file() && output.writes_to(word);
        ensure!(
            !self.words.iter().any(|word| replaces(word.as_ref())),
            "{output} is named in a command to run, which may read it; choose another output file"
        );
        Ok(())
    }
}
