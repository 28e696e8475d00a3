//! Finds the files that carry the probe header, and attaches to each once.

use crate::capture::Capture;
use crate::privileges;
use crate::probed_file::{FileId, FileVersion, Lease, ProbedFile, is_still, version_of};
use lockscope_model::BlindSpot;
use lockscope_probe::libbpf::{self, Link, UprobeMultiOpts, UprobeOpts};
use lockscope_symbols::{ProbeSite, read_regions};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

/// Files without probes are remembered only to save reading them again.
const REMEMBERED_FILES: usize = 16384;

const PROBE: &str = "event";
const PRECISE_PROBE: &str = "precise_event";

#[derive(Default)]
pub(super) struct Files {
    /// Null for a file whose probes were refused.
    pub probed: FxHashMap<FileId, Option<ProbedFile>>,
    pub blind_spots: BTreeSet<BlindSpot>,
    pub without_probes: FxHashSet<FileVersion>,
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
        let version @ (id, ..) = version_of(&metadata);
        if self.probed.contains_key(&id) || self.without_probes.contains(&version) {
            return;
        }
        let mut sites = lockscope_symbols::probe_sites(file).unwrap_or_default();
        let has_budget = capture.plan.options.overhead.0.is_finite();
        let is_precise = !has_budget && sites.iter().any(|site| site.name == PRECISE_PROBE);
        sites.retain(|site| site.name == if is_precise { PRECISE_PROBE } else { PROBE });
        if sites.is_empty() {
            // The path may lead through a process that has ended meanwhile, or runs another program by now.
            if !is_still(file, version) {
                return;
            }
            if self.without_probes.len() >= REMEMBERED_FILES {
                self.without_probes.clear();
            }
            self.without_probes.insert(version);
            return;
        }
        let name = || name.display().to_string();
        let lease = Lease::take(file);
        match link(file, &sites, capture) {
            Ok(links) => {
                self.probed.insert(id, Some(ProbedFile { _links: links, lease }));
                self.blind_spots.extend(late.then(|| BlindSpot::HeaderFoundLate { file: name() }));
                self.blind_spots.extend(is_precise.then(|| BlindSpot::HeaderTimedAll { file: name() }));
            }
            // Its process has just ended; the next one that runs it gets another try.
            Err(_) if !file.exists() => {}
            Err(cause) => {
                let (cause, lacks_sys_admin) =
                    (format!("cannot attach a uprobe: {cause:#}"), privileges::lacks_sys_admin());
                self.blind_spots.insert(BlindSpot::HeaderNotTraced { file: name(), cause, lacks_sys_admin });
                self.probed.insert(id, None);
            }
        }
    }

    pub fn give_way_to_writers(&mut self) {
        self.probed.retain(|_, file| !file.as_ref().is_some_and(ProbedFile::is_about_to_change));
    }
}
