//! The program that a process has just begun to run.

use crate::probed_file::{FileVersion, version_of};
use lockscope_model::Text;
use lockscope_probe::NewProgram;
use std::fs;
use std::os::unix::fs::MetadataExt;

pub(crate) struct Executable {
    pub path: String,
    pub version: FileVersion,
    pub process_name: Text,
}

impl Executable {
    /// Null if the process has ended, or has gone on to another program.
    pub fn of(pid: u32, process_name: Text, program: NewProgram) -> Option<Self> {
        let link = format!("/proc/{pid}/exe");
        let path = fs::read_link(&link).ok()?.to_string_lossy().into_owned();
        let file = fs::metadata(&link).ok().filter(|file| file.ino() == program.inode)?;
        Some(Self { path, version: version_of(&file), process_name })
    }
}
