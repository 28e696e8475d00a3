//! Finds the files that carry the probe header, and attaches to each once.

use crate::capture::Capture;
use crate::privileges;
use lockscope_model::BlindSpot;
use lockscope_probe::libbpf::{self, Link, UprobeMultiOpts, UprobeOpts};
use lockscope_symbols::{ProbeSite, read_regions};
use rustc_hash::FxHashSet;
use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Files without probes are remembered only to save reading them again.
const REMEMBERED_FILES: usize = 16384;

const PROBE: &str = "event";
const PRECISE_PROBE: &str = "precise_event";

type FileId = (u64, u64);

#[derive(Default)]
pub(super) struct Files {
    pub links: Vec<Link>,
    pub blind_spots: BTreeSet<BlindSpot>,
    attached: FxHashSet<FileId>,
    /// With the change time, because a rebuild can reuse an inode.
    without_probes: FxHashSet<(FileId, i64, i64)>,
}

/// In every process that runs this file; the program ignores those outside the target.
fn link(file: &Path, sites: &[ProbeSite], capture: &Capture<'_>) -> libbpf::Result<Vec<Link>> {
    let programs = &capture.probes.skeleton.progs;
    if programs.on_header_probes.autoload() {
        let (offsets, ref_ctr_offsets) =
            sites.iter().map(|site| (site.offset as usize, site.semaphore_offset as usize)).unzip();
        let options = UprobeMultiOpts { offsets, ref_ctr_offsets, ..Default::default() };
        return Ok(vec![programs.on_header_probes.attach_uprobe_multi_with_opts(-1, file, "", options)?]);
    }
    let link = |site: &ProbeSite| {
        let options = UprobeOpts { ref_ctr_offset: site.semaphore_offset as usize, ..Default::default() };
        programs.on_header_probe.attach_uprobe_with_opts(-1, file, site.offset as usize, options)
    };
    sites.iter().map(link).collect()
}

impl Files {
    pub fn attach_process(&mut self, pid: u32, late: bool, capture: &Capture<'_>) {
        let Ok((process, regions)) = read_regions(pid) else { return };
        for region in regions.iter().filter(|region| region.executable) {
            if let Some((file, _)) = region.file(&process) {
                self.attach(&file, Path::new(&region.name), late, capture);
            }
        }
    }

    pub fn attach(&mut self, file: &Path, name: &Path, late: bool, capture: &Capture<'_>) {
        let Some(metadata) = fs::metadata(file).ok().filter(fs::Metadata::is_file) else { return };
        let id = (metadata.dev(), metadata.ino());
        let version = (id, metadata.ctime(), metadata.ctime_nsec());
        if self.attached.contains(&id) || self.without_probes.contains(&version) {
            return;
        }
        let mut sites = lockscope_symbols::probe_sites(file).unwrap_or_default();
        let has_budget = capture.plan.options.overhead.0.is_finite();
        let is_precise = !has_budget && sites.iter().any(|site| site.name == PRECISE_PROBE);
        sites.retain(|site| site.name == if is_precise { PRECISE_PROBE } else { PROBE });
        if sites.is_empty() {
            if self.without_probes.len() >= REMEMBERED_FILES {
                self.without_probes.clear();
            }
            self.without_probes.insert(version);
            return;
        }
        let name = || name.display().to_string();
        match link(file, &sites, capture) {
            Ok(links) => {
                self.links.extend(links);
                self.blind_spots.extend(late.then(|| BlindSpot::HeaderFoundLate { file: name() }));
                self.blind_spots.extend(is_precise.then(|| BlindSpot::HeaderTimedAll { file: name() }));
            }
            // Its process has just ended; the next one that runs it gets another try.
            Err(_) if !file.exists() => return,
            Err(cause) => {
                let (cause, lacks_sys_admin) =
                    (format!("cannot attach a uprobe: {cause:#}"), privileges::lacks_sys_admin());
                self.blind_spots.insert(BlindSpot::HeaderNotTraced { file: name(), cause, lacks_sys_admin });
            }
        }
        self.attached.insert(id);
    }
}
