//! A live setting in a file, such as a module parameter or a sysctl.

use super::fallback::Fallback;
use crate::paths;
use anyhow::{Context, Result, bail};
use nix::fcntl::OFlag;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

const MAX_BYTES: u64 = 64 << 10;

/// Puts the file's first value back when it is dropped, and also if this process is killed.
#[derive(Debug)]
pub struct SettingFile {
    path: PathBuf,
    original: String,
    /// Present while the value is changed.
    fallback: Option<Fallback>,
}

impl SettingFile {
    pub fn open(path: &Path) -> Result<Self> {
        let read = || io::read_to_string(paths::resolve(path)?.open(OFlag::O_RDONLY)?.take(MAX_BYTES + 1));
        let text =
            read().with_context(|| format!("cannot read {}, so it could not be restored", path.display()))?;
        if text.len() as u64 > MAX_BYTES {
            bail!("{} has more than 64 KiB, and a setting is one value; use --apply", path.display());
        }
        // A sysfs choice reads as `always [madvise] never`, but takes only the one word.
        let chosen = text.split_whitespace().find_map(|word| word.strip_prefix('[')?.strip_suffix(']'));
        let is_choice = text.lines().count() == 1 && text.contains(' ');
        let original = chosen.filter(|_| is_choice).map_or_else(|| text.clone(), |word| format!("{word}\n"));
        Ok(Self { path: path.to_owned(), original, fallback: None })
    }

    pub fn original(&self) -> &str {
        self.original.trim_end()
    }

    pub fn write(&mut self, value: &str) -> Result<()> {
        self.replace(&format!("{value}\n")).with_context(|| format!("cannot write {}", self.path.display()))
    }

    pub fn restore(&mut self) -> Result<()> {
        if self.fallback.is_some() {
            self.replace(&self.original.clone()).with_context(|| {
                format!("cannot put {} back to {}; do that by hand", self.path.display(), self.original())
            })?;
            self.fallback = None;
        }
        Ok(())
    }

    fn replace(&mut self, text: &str) -> io::Result<()> {
        // Anew each time, because a hook may have replaced the file or reloaded its module.
        let place = paths::resolve(&self.path)?;
        if self.fallback.is_none() {
            self.fallback = Some(self.arm(place.open(OFlag::O_WRONLY)?));
        }
        place.open(OFlag::O_WRONLY | OFlag::O_TRUNC)?.write_all(text.as_bytes())
    }

    /// The shell gets the open file, so it follows no path. Opening that again empties it.
    fn arm(&self, file: File) -> Fallback {
        let script = r#"printf %s "$1" >/proc/self/fd/1"#;
        Fallback::arm(Command::new("sh").args(["-c", script, "sh", &self.original]), file)
    }
}

impl Drop for SettingFile {
    fn drop(&mut self) {
        let _ = self.restore();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_value_comes_back() {
        for (before, after) in
            [("4\n", "4\n"), ("always [madvise] never\n", "madvise\n"), ("[a]\nb = 1\n", "[a]\nb = 1\n")]
        {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, before).unwrap();
            let mut setting = SettingFile::open(file.path()).unwrap();
            setting.write("32").unwrap();
            assert_eq!(std::fs::read_to_string(&file).unwrap(), "32\n");
            drop(setting);
            assert_eq!(std::fs::read_to_string(&file).unwrap(), after);
        }
    }
}
