//! Finds the servers among the processes, and tells the programs where their variables are.

use super::build::{self, Build, Event};
use crate::capture::{Capture, Processes};
use lockscope_model::{BlindSpot, LockIdentity, Text};
use lockscope_probe::abi::{self, event_class};
use lockscope_probe::libbpf::{MapCore, MapFlags};
use lockscope_probe::{Plain, pid_of, text};
use lockscope_symbols::Program;
use procfs::process::{Process, Stat};
use rustc_hash::{FxHashMap, FxHashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

const MOST_NAMED_TRANCHES: u64 = 1024;
const LONGEST_TRANCHE_NAME: usize = 64;

/// A postmaster and all that it has forked.
pub(super) struct Server {
    pub build: Rc<Build>,
    pub file: String,
    /// By the database above the relation. Only a wait for a row tells a name.
    pub relations: FxHashMap<u64, Text>,
    image: abi::postgres_image,
    /// The postmaster's, or 0 while that is not traced.
    space: u64,
    identities: FxHashMap<u32, Arc<LockIdentity>>,
}

/// Device, inode and change time.
type FileId = (u64, u64, i64, i64);

#[derive(Default)]
pub(super) struct Servers {
    pub by_number: FxHashMap<u32, Server>,
    /// The server of each traced process that has one.
    pub of_space: FxHashMap<u64, u32>,
    builds: FxHashMap<FileId, Option<Result<Rc<Build>, String>>>,
    last_number: u32,
}

/// Spares reading every executable on the machine.
pub(super) fn may_be_server(process_name: &str) -> bool {
    process_name.contains("postgres") || process_name.contains("postmaster")
}

/// A number of up to 8 bytes in a process.
pub(super) fn read_number(pid: u32, address: u64, size: usize) -> Option<u64> {
    let bytes = Processes::read_memory(pid, address, size);
    (bytes.len() == size).then(|| bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
}

/// With the parent's process id.
fn image_of(pid: u32) -> Option<(abi::postgres_image, u32)> {
    let Stat { startcode: start_code, endcode: end_code, startstack: start_stack, ppid, .. } =
        Process::new(pid as i32).ok()?.stat().ok()?;
    Some((abi::postgres_image { start_code, end_code, start_stack }, ppid as u32))
}

impl Server {
    pub fn address(&self, variable: u64) -> u64 {
        self.image.start_code.wrapping_add(variable)
    }

    /// `pid` is any of its processes.
    pub fn identity(&mut self, event: Event, pid: u32) -> Arc<LockIdentity> {
        if let Some(known) = self.identities.get(&event.0) {
            return known.clone();
        }
        let name =
            self.build.name_in_class(event).map(str::to_owned).or_else(|| self.named_tranche(event, pid));
        let identity = Arc::new(build::identity(event, name.as_deref()));
        self.identities.extend(name.map(|_| (event.0, identity.clone())));
        identity
    }

    /// The name of an LWLock that an extension asked for as the server started.
    fn named_tranche(&self, event: Event, pid: u32) -> Option<String> {
        (event.class() == event_class::CLASS_LWLOCK).then_some(())?;
        let array = read_number(pid, self.address(self.build.variables.named_tranches), 8)?;
        let count = read_number(pid, self.address(self.build.variables.named_tranche_count), 4)?;
        // Each is a number and a pointer.
        let mut entries = (0..count.min(MOST_NAMED_TRANCHES)).map(|index| array.wrapping_add(16 * index));
        let entry = entries.find(|&entry| read_number(pid, entry, 4) == Some(event.number().into()))?;
        let name =
            Processes::read_memory(pid, read_number(pid, entry.wrapping_add(8), 8)?, LONGEST_TRANCHE_NAME);
        Some(text(&name).into_owned()).filter(|name| !name.is_empty())
    }

    fn publish(&self, number: u32, capture: &mut Capture<'_>) -> Result<(), String> {
        let table = &capture.probes.skeleton.maps.postgres_servers;
        let stored = table.update(self.image.bytes(), self.shared_form(number).bytes(), MapFlags::ANY);
        stored.map_err(|_| format!("there are over {} servers", table.max_entries()))?;
        let generation = &mut capture.probes.globals().postgres_generation;
        *generation = generation.wrapping_add(1);
        Ok(())
    }

    fn shared_form(&self, number: u32) -> abi::postgres_server {
        let Build { variables, version, .. } = &*self.build;
        abi::postgres_server {
            my_wait_event_info: self.address(variables.my_wait_event_info),
            my_proc: self.address(variables.my_proc),
            error_context_stack: self.address(variables.error_context_stack),
            my_be_entry: self.address(variables.my_be_entry),
            space: self.space,
            number,
            lw_wait_mode_offset: version.lw_wait_mode_offset,
        }
    }
}

impl Servers {
    /// The number of the process's server, which the programs now know. Null if it is none, or is gone.
    pub fn examine(&mut self, pid: u32, capture: &mut Capture<'_>) -> Option<Result<u32, BlindSpot>> {
        let (image, _) = image_of(pid)?;
        if let Some((&number, _)) =
            self.by_number.iter().find(|(_, known)| known.image.bytes() == image.bytes())
        {
            return Some(Ok(number));
        }
        let executable = format!("/proc/{pid}/exe");
        let file = fs::read_link(&executable).ok()?.display().to_string();
        let added = self.build_at(Path::new(&executable))?.and_then(|build| {
            let (relations, identities) = Default::default();
            self.add(Server { build, file: file.clone(), relations, image, space: 0, identities }, capture)
        });
        Some(added.map_err(|cause| BlindSpot::UnknownPostgresql { file, cause }))
    }

    fn build_at(&mut self, path: &Path) -> Option<Result<Rc<Build>, String>> {
        let file = path.metadata().ok()?;
        let id = (file.dev(), file.ino(), file.ctime(), file.ctime_nsec());
        if let Some(known) = self.builds.get(&id) {
            return known.clone();
        }
        let Some(program) = Program::open(path) else {
            // A process that has just ended is no blind spot.
            return path.exists().then(|| Err("its file cannot be read".to_owned()));
        };
        let build = Build::of(&program).map(|build| build.map(Rc::new));
        self.builds.insert(id, build.clone());
        build
    }

    fn add(&mut self, server: Server, capture: &mut Capture<'_>) -> Result<u32, String> {
        self.last_number = self.last_number.wrapping_add(1);
        server.publish(self.last_number, capture)?;
        self.by_number.insert(self.last_number, server);
        Ok(self.last_number)
    }

    /// For a traced process that `examine` has found to be this server's.
    pub fn add_process(&mut self, space: u64, number: u32, capture: &mut Capture<'_>) {
        self.of_space.insert(space, number);
        let Some(server) = self.by_number.get_mut(&number).filter(|server| server.space == 0) else { return };
        let is_of_server = |(image, _): (abi::postgres_image, u32)| image.bytes() == server.image.bytes();
        if image_of(pid_of(space)).is_some_and(|(_, parent)| !image_of(parent).is_some_and(is_of_server)) {
            server.space = space;
            // Its entry is there already, and serves as it is.
            let _ = server.publish(number, capture);
        }
    }

    pub fn pids_of(&self, number: u32) -> impl Iterator<Item = u32> {
        self.of_space.iter().filter(move |&(_, &server)| server == number).map(|(&space, _)| pid_of(space))
    }

    /// Those of which the engine knows no process any more.
    pub fn forget_ended(&mut self, capture: &Capture<'_>) {
        if self.by_number.is_empty() {
            return;
        }
        self.of_space.retain(|space, _| capture.processes.knows(*space));
        let in_use: FxHashSet<u32> = self.of_space.values().copied().collect();
        for (_, server) in self.by_number.extract_if(|number, _| !in_use.contains(number)) {
            let _ = capture.probes.skeleton.maps.postgres_servers.delete(server.image.bytes());
        }
    }
}
