//! Finds the files that carry the probe header, and attaches to each once.

use crate::{OverheadBudget, privileges};
use lockscope_model::BlindSpot;
use lockscope_probe::{HeaderProbe, Probes};
use rustc_hash::FxHashSet;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Files without probes are remembered only to save reading them again.
const REMEMBERED_FILES: usize = 16384;

const PROBE: &str = "event";
const PRECISE_PROBE: &str = "precise_event";

type FileId = (u64, u64);

#[derive(Default)]
pub(super) struct Headers {
    /// Locks are to time every wait and hold, whatever that costs.
    is_precise: bool,
    attached: FxHashSet<FileId>,
    /// With the change time, because a rebuild can reuse an inode.
    without_probes: FxHashSet<(FileId, i64, i64)>,
    /// Tracing is on, so a file that is found now has run unobserved for a moment.
    pub tracing: bool,
    pub blind_spots: BTreeSet<BlindSpot>,
}

/// The address range and path of a line of `/proc/PID/maps` that maps a file's code.
fn code_mapping(line: &[u8]) -> Option<(u64, u64, &Path)> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let (range, permissions, path) = (fields.next()?, fields.next()?, fields.nth(3)?.trim_ascii_start());
    let (start, end) = str::from_utf8(range).ok()?.split_once('-')?;
    let (start, end) = (u64::from_str_radix(start, 16).ok()?, u64::from_str_radix(end, 16).ok()?);
    (permissions.contains(&b'x') && path.starts_with(b"/")).then_some((
        start,
        end,
        Path::new(OsStr::from_bytes(path)),
    ))
}

impl Headers {
    pub fn new(budget: OverheadBudget) -> Self {
        Self { is_precise: budget.0.is_infinite(), ..Self::default() }
    }

    pub fn attach_process(&mut self, probes: &mut Probes<'_>, pid: u32, late: bool) {
        let Ok(maps) = fs::read(format!("/proc/{pid}/maps")) else { return };
        for (start, end, path) in maps.split(|&byte| byte == b'\n').filter_map(code_mapping) {
            // The first reaches a deleted file too, but takes CAP_SYS_ADMIN.
            let mut file = PathBuf::from(format!("/proc/{pid}/map_files/{start:x}-{end:x}"));
            if !file.exists() {
                file = Path::new(&format!("/proc/{pid}/root")).join(path.strip_prefix("/").unwrap_or(path));
            }
            self.attach_file(probes, &file, path, late);
        }
    }

    pub fn attach_file(&mut self, probes: &mut Probes<'_>, file: &Path, name: &Path, late: bool) {
        let Some(metadata) = fs::metadata(file).ok().filter(fs::Metadata::is_file) else { return };
        let id = (metadata.dev(), metadata.ino());
        let version = (id, metadata.ctime(), metadata.ctime_nsec());
        if self.attached.contains(&id) || self.without_probes.contains(&version) {
            return;
        }
        let sites = lockscope_symbols::probe_sites(file).unwrap_or_default();
        let is_precise = self.is_precise && sites.iter().any(|site| site.name == PRECISE_PROBE);
        let sites = sites.iter().filter(|site| site.name == if is_precise { PRECISE_PROBE } else { PROBE });
        let sites: Vec<_> = sites
            .map(|site| HeaderProbe { offset: site.offset, semaphore_offset: site.semaphore_offset })
            .collect();
        if sites.is_empty() {
            if self.without_probes.len() >= REMEMBERED_FILES {
                self.without_probes.clear();
            }
            self.without_probes.insert(version);
            return;
        }
        let name = || name.display().to_string();
        match probes.attach_header(file, &sites) {
            Ok(()) => {
                self.blind_spots.extend(late.then(|| BlindSpot::HeaderFoundLate { file: name() }));
                self.blind_spots.extend(is_precise.then(|| BlindSpot::HeaderTimedAll { file: name() }));
            }
            // Its process has just ended; the next one that runs it gets another try.
            Err(_) if !file.exists() => return,
            Err(cause) => {
                let (cause, lacks_sys_admin) = (cause.to_string(), privileges::lacks_sys_admin());
                self.blind_spots.insert(BlindSpot::HeaderNotTraced { file: name(), cause, lacks_sys_admin });
            }
        }
        self.attached.insert(id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_code_from_files_is_searched() {
        let code = code_mapping(b"55d0-55e0 r-xp 00002000 fe:00 1234          /opt/my server");
        assert_eq!(code, Some((0x55d0, 0x55e0, Path::new("/opt/my server"))));
        assert_eq!(code_mapping(b"55e0-55f0 rw-p 00002000 fe:00 1234          /opt/my server"), None);
        assert_eq!(code_mapping(b"7ffd-7ffe r-xp 00000000 00:00 0             [vdso]"), None);
    }
}
