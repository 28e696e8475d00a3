//! A live setting, such as a module parameter or a sysctl, that a file or a hook changes.

use super::command::shell_command;
use super::fallback::Fallback;
use super::process::{self, Capture, Limits};
use crate::paths;
use anyhow::{Context, Result, bail};
use nix::fcntl::OFlag;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

const MAX_BYTES: u64 = 64 << 10;
const HOOK_TIME: Duration = Duration::from_secs(30);

enum Way {
    /// With the text that puts it back.
    File(PathBuf, String),
    Hook(String),
}

/// Puts its first value back when it is dropped, and also if this process is killed.
pub struct Setting {
    name: String,
    way: Way,
    pub original: String,
    /// Present while the value is changed.
    fallback: Option<Fallback>,
    /// The user has been told to put it back by hand.
    is_stuck: bool,
}

impl Setting {
    pub fn file(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let read = || io::read_to_string(paths::resolve(path)?.open(OFlag::O_RDONLY)?.take(MAX_BYTES + 1));
        let text = read().with_context(|| format!("cannot read {name}, so it could not be restored"))?;
        if text.len() as u64 > MAX_BYTES {
            bail!("{name} has more than 64 KiB, and a setting is one value; use --apply");
        }
        // A sysfs choice reads as `always [madvise] never`, but takes only the one word.
        let chosen = text.split_whitespace().find_map(|word| word.strip_prefix('[')?.strip_suffix(']'));
        let is_choice = text.lines().count() == 1 && text.contains(' ');
        let text = chosen.filter(|_| is_choice).map_or_else(|| text.clone(), |word| format!("{word}\n"));
        let original = text.trim().to_owned();
        Ok(Self { name, way: Way::File(path.to_owned(), text), original, fallback: None, is_stuck: false })
    }

    /// In `script`, `{NAME}` stands for the value.
    pub fn hook(name: String, script: String, original: String) -> Self {
        Self { name, way: Way::Hook(script), original, fallback: None, is_stuck: false }
    }

    pub fn set(&mut self, value: &str) -> Result<()> {
        self.is_stuck = false;
        self.put(Some(value)).with_context(|| format!("cannot set {} to {value}", self.name))
    }

    pub fn restore(&mut self) -> Result<()> {
        if self.fallback.is_some() {
            self.put(None).inspect_err(|_| self.is_stuck = true).with_context(|| {
                format!("cannot put {} back to {}; do that by hand", self.name, self.original)
            })?;
            self.fallback = None;
        }
        Ok(())
    }

    /// Null is the original value.
    fn put(&mut self, value: Option<&str>) -> Result<()> {
        match &self.way {
            Way::File(path, first_text) => {
                // Anew each time, because a hook may have replaced the file or reloaded its module.
                let place = paths::resolve(path)?;
                if self.fallback.is_none() {
                    // The shell gets the open file, so it follows no path. Opening that again empties it.
                    let mut undo = Command::new("sh");
                    undo.args(["-c", r#"printf %s "$1" >/proc/self/fd/1"#, "sh", first_text]);
                    self.fallback = Some(Fallback::arm(&undo, place.open(OFlag::O_WRONLY)?));
                }
                let text = value.map_or_else(|| first_text.clone(), |value| format!("{value}\n"));
                Ok(place.open(OFlag::O_WRONLY | OFlag::O_TRUNC)?.write_all(text.as_bytes())?)
            }
            Way::Hook(script) => {
                let hook =
                    |value: &str| shell_command(script, &[(self.name.clone(), value.to_owned())].into());
                self.fallback.get_or_insert_with(|| Fallback::arm(&hook(&self.original), Stdio::null()));
                run_hook(hook(value.unwrap_or(&self.original)))
            }
        }
    }
}

impl Drop for Setting {
    fn drop(&mut self) {
        if !self.is_stuck {
            let _ = self.restore();
        }
    }
}

/// It heeds no Ctrl-C, which would cut a restore short.
fn run_hook(mut hook: Command) -> Result<()> {
    let capture = Capture::attach(&mut hook)?;
    let limits = Limits { timeout: Some(HOOK_TIME), ..Limits::default() };
    let ran = limits.run(&mut hook).context("cannot run --apply")?;
    let failure = match ran.status.filter(|_| ran.cut.is_none()) {
        Some(status) if status.success() => return Ok(()),
        Some(status) => format!("--apply ended with {status}"),
        None => {
            process::end_group(ran.group);
            format!("--apply ran for more than {} s", HOOK_TIME.as_secs())
        }
    };
    match process::quote(&capture.streams()?).trim() {
        "" => bail!(failure),
        said => bail!("{failure}; it said: {said}"),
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
            let mut setting = Setting::file(file.path()).unwrap();
            setting.set("32").unwrap();
            assert_eq!(std::fs::read_to_string(&file).unwrap(), "32\n");
            drop(setting);
            assert_eq!(std::fs::read_to_string(&file).unwrap(), after);
        }
    }
}
