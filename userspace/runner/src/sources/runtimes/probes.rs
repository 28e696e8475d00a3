//! The probes on Go's semaphores, and the programs that look at what was there before the trace.

use crate::capture::Capture;
use crate::probed_file::{FileId, Lease, ProbedFile};
use lockscope_probe::abi::{go_cookie, go_probe};
use lockscope_probe::libbpf::{self, Iter, Link, UprobeOpts};
use lockscope_probe::{Plain, Scope, attach, pid_of};
use lockscope_symbols::{GoProbes, little_endian};
use rustc_hash::{FxHashMap, FxHashSet};
use std::io::Read;
use std::path::Path;

/// Each takes seven descriptors, of which a process often may have only 1,024.
const MOST_SETS: usize = 100;

struct Set {
    file: ProbedFile,
    /// The spaces that need it. One that is made for a program about to start has none yet.
    users: Option<FxHashSet<u64>>,
}

#[derive(Default)]
pub(super) struct Probes {
    /// With the one space that they are for, if they are not for all that run the file.
    sets: FxHashMap<(FileId, Option<u64>), Set>,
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

fn link(
    file: &Path,
    sites: &GoProbes,
    only_for: Option<u64>,
    capture: &Capture<'_>,
) -> libbpf::Result<Vec<Link>> {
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
        let pid = only_for.map_or(-1, |space| pid_of(space) as i32);
        capture.probes.skeleton.progs.on_go_probe.attach_uprobe_with_opts(pid, file, call as usize, options)
    });
    links.collect()
}

impl Probes {
    /// Probes for a whole file spare each short process its own, but need a lease, and make processes outside the
    /// target pay for their traps. `user` is null for a program that is about to start.
    pub fn attach(
        &mut self,
        (id, file): (FileId, &Path),
        sites: &GoProbes,
        user: Option<u64>,
        capture: &Capture<'_>,
    ) -> Result<(), String> {
        if let Some(set) = [None, user].into_iter().find(|&of| self.sets.contains_key(&(id, of))) {
            let set = self.sets.entry((id, set));
            set.and_modify(|set| {
                user.into_iter().for_each(|user| _ = set.users.get_or_insert_default().insert(user))
            });
            return Ok(());
        }
        // The kernel would share their record of the old code, should the file have changed.
        self.drop_unused();
        if self.sets.len() >= MOST_SETS {
            return Err(format!("the target runs over {MOST_SETS} Go programs"));
        }
        let is_target = user.is_some_and(|user| capture.plan.scope == Scope::Pid(pid_of(user)));
        let lease = if is_target { None } else { Lease::take(file) };
        let only_for = user.filter(|_| lease.is_none());
        if lease.is_none() && user.is_none() {
            return Ok(());
        }
        let refused = |cause: libbpf::Error| format!("cannot attach a uprobe: {cause:#}");
        if self.visitor.is_none() {
            self.visitor = Some(capture.probes.skeleton.progs.visit_goroutines.attach().map_err(refused)?);
        }
        let file = ProbedFile { _links: link(file, sites, only_for, capture).map_err(refused)?, lease };
        // Probes for the whole file take over from those for single processes, and with them their users.
        let replaced = self.sets.extract_if(|&(other, _), _| other == id && only_for.is_none());
        let users: FxHashSet<_> = replaced.filter_map(|((_, of), _)| of).chain(user).collect();
        self.sets.insert((id, only_for), Set { file, users: (!users.is_empty()).then_some(users) });
        Ok(())
    }

    pub fn forget_user(&mut self, space: u64) {
        self.sets.values_mut().flat_map(|set| &mut set.users).for_each(|users| _ = users.remove(&space));
    }

    /// They would keep a deleted program on its disk.
    pub fn drop_unused(&mut self) {
        self.sets.retain(|_, set| set.users.as_ref().is_none_or(|users| !users.is_empty()));
    }

    pub fn give_way_to_writers(&mut self) {
        self.sets.retain(|_, set| !set.file.is_about_to_change());
    }

    pub fn visit_goroutines(&self) {
        self.visitor.as_ref().and_then(run);
    }
}
