//! The probes on Go's semaphores, and the programs that look at what was there before the trace.

use crate::capture::Capture;
use lockscope_probe::abi::{go_cookie, go_probe};
use lockscope_probe::libbpf::{self, Iter, Link, UprobeOpts};
use lockscope_probe::{Plain, attach};
use lockscope_symbols::{GoProbes, little_endian};
use rustc_hash::FxHashMap;
use std::io::Read;
use std::path::Path;

/// A device and an inode.
pub(super) type FileId = (u64, u64);

#[derive(Default)]
pub(super) struct Probes {
    /// With the one process that they are for, if they are not for all that run the file.
    of_files: FxHashMap<FileId, (Option<u32>, Vec<Link>)>,
    visitor: Option<Link>,
}

fn run(iterator: &Link) -> Option<Vec<u8>> {
    let mut output = Vec::new();
    Iter::new(iterator).ok()?.read_to_end(&mut output).ok().map(|_| output)
}

/// The spaces of the target's processes.
pub(super) fn list_processes(capture: &Capture<'_>) -> Vec<u64> {
    let link =
        attach(&[&capture.probes.skeleton.progs.list_processes]).ok().and_then(|mut links| links.pop());
    link.as_ref().and_then(run).unwrap_or_default().chunks(size_of::<u64>()).filter_map(u64::read).collect()
}

/// Reads the threads that are asleep already. Without that, each goes to another source until it next wakes.
pub(super) fn find_sleepers(capture: &Capture<'_>) -> Option<()> {
    run(&attach(&[&capture.probes.skeleton.progs.find_runtime_sleepers]).ok()?.pop()?).map(drop)
}

impl Probes {
    /// A process outside the target pays for the traps too, unless they are `only_for` another.
    pub fn attach(
        &mut self,
        (id, file): (FileId, &Path),
        sites: &GoProbes,
        only_for: Option<u32>,
        capture: &Capture<'_>,
    ) -> libbpf::Result<()> {
        if self.of_files.get(&id).is_some_and(|(pid, _)| pid.is_none() || *pid == only_for) {
            return Ok(());
        }
        let programs = &capture.probes.skeleton.progs;
        if self.visitor.is_none() {
            self.visitor = Some(programs.visit_goroutines.attach()?);
        }
        // In this order, so that no wait begins whose end could go unseen.
        let order = [
            (go_probe::GO_RESUMES, &sites.resumes),
            (go_probe::GO_READIES, &sites.readies),
            (go_probe::GO_PARKS, &sites.parks),
        ];
        let calls = order.into_iter().flat_map(|(probe, calls)| calls.iter().map(move |&call| (probe, call)));
        let links = calls.map(|(probe, call)| {
            let cookie = go_cookie {
                probe: probe.0 as u16,
                semaphore_slot: sites.semaphore_slot as u16,
                retry_slot: sites.retry_slot as u16,
                goroutine_id: sites.goroutine_id as u16,
            };
            let options = UprobeOpts { cookie: little_endian(cookie.bytes()), ..Default::default() };
            let pid = only_for.map_or(-1, |pid| pid as i32);
            programs.on_go_probe.attach_uprobe_with_opts(pid, file, call as usize, options)
        });
        self.of_files.insert(id, (only_for, links.collect::<Result<_, _>>()?));
        Ok(())
    }

    pub fn visit_goroutines(&self) {
        self.visitor.as_ref().and_then(run);
    }
}
