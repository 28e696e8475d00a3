//! A live setting in a file, such as a module parameter or a sysctl.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// Puts the file's first value back when it is dropped.
#[derive(Debug)]
pub struct SettingFile {
    path: PathBuf,
    original: String,
    changed: bool,
}

impl SettingFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        let text = std::fs::read_to_string(path)?;
        // A sysfs choice reads as `always [madvise] never`, but takes only the one word.
        let chosen = text.split_whitespace().find_map(|word| word.strip_prefix('[')?.strip_suffix(']'));
        let is_choice = text.lines().count() == 1 && text.contains(' ');
        let original = chosen.filter(|_| is_choice).map_or_else(|| text.clone(), |word| format!("{word}\n"));
        Ok(Self { path: path.to_owned(), original, changed: false })
    }

    pub fn original(&self) -> &str {
        self.original.trim_end()
    }

    pub fn write(&mut self, value: &str) -> io::Result<()> {
        self.replace(&format!("{value}\n"))
    }

    pub fn restore(&mut self) -> io::Result<()> {
        if self.changed {
            self.replace(&self.original.clone())?;
            self.changed = false;
        }
        Ok(())
    }

    fn replace(&mut self, text: &str) -> io::Result<()> {
        let mut file = std::fs::File::options().write(true).truncate(true).open(&self.path)?;
        self.changed = true;
        file.write_all(text.as_bytes())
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
