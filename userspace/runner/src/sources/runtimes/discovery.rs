//! Finds the runtimes among the target's processes, and tells the BPF programs how each is laid out.

use super::go::Go;
use super::java::Java;
use super::language::{Language, Unread};
use super::probes::{self, FileId, Probes};
use super::process::Process;
use super::python::Python;
use crate::capture::Capture;
use lockscope_model::BlindSpot;
use lockscope_model::places::file_name;
use lockscope_probe::libbpf::{MapCore, MapFlags};
use lockscope_probe::{Plain, ProcessChange, Scope, monotonic_ns, pid_of};
use lockscope_symbols::{GoProgram, ProcessMemory, Program, Region, SpaceId, read_regions};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// For so long after its exec, a runtime that is starting is looked at every few milliseconds.
const EAGER_NS: u64 = 3_000_000_000;
/// Files are remembered only to save reading them again.
const REMEMBERED_FILES: usize = 4096;

/// With the change time, because a rebuild can reuse an inode.
type FileVersion = (FileId, i64, i64);

fn version_of(file: &Metadata) -> FileVersion {
    ((file.dev(), file.ino()), file.ctime(), file.ctime_nsec())
}

fn remembered<T: Clone>(
    files: &mut FxHashMap<FileVersion, T>,
    file: &Metadata,
    read: impl FnOnce() -> T,
) -> T {
    if files.len() >= REMEMBERED_FILES {
        files.clear();
    }
    files.entry(version_of(file)).or_insert_with(read).clone()
}

/// A file that has a JVM or a Python interpreter, as a process has mapped it.
#[derive(Clone)]
struct Interpreter {
    name: String,
    program: Rc<Program>,
    bias: u64,
}

const JVM: &str = "libjvm.so";

#[derive(Default)]
pub(super) struct Discovery {
    pub processes: FxHashMap<u64, Process>,
    pub blind_spots: BTreeSet<BlindSpot>,
    probes: Probes,
    go_programs: FxHashMap<FileVersion, Option<Result<Rc<GoProgram>, String>>>,
    interpreters: FxHashMap<FileVersion, Option<Rc<Program>>>,
    /// Since when, and with its interpreter once that is mapped.
    starting: FxHashMap<u64, (u64, Option<Interpreter>)>,
    /// Looked at just before the first walk, which announces them.
    listed: FxHashSet<u64>,
}

impl Discovery {
    pub fn begin(&mut self, capture: &mut Capture<'_>) {
        self.blind_spots.clear();
        for program in capture.plan.programs.clone() {
            self.probe_go(&program, &program.to_string_lossy(), None, capture);
        }
    }

    pub fn detach(&mut self) {
        self.probes = Probes::default();
    }

    pub fn find_running(&mut self, capture: &mut Capture<'_>) {
        if matches!(capture.plan.scope, Scope::Launched { .. }) {
            return;
        }
        self.listed = probes::list_processes(capture).into_iter().collect();
        self.listed.clone().into_iter().for_each(|space| self.examine(space, true, capture));
        if !self.processes.is_empty() && probes::find_sleepers(capture).is_none() {
            self.doubt("A runtime", "the kernel did not let the waits that began before the trace be read");
        }
    }

    pub fn notice(&mut self, space: u64, change: ProcessChange, capture: &mut Capture<'_>) {
        match change {
            ProcessChange::Forked { parent, .. } => {
                if let Some(language) = self.processes.get(&parent).map(|parent| parent.language.clone()) {
                    self.add(space, language, capture);
                }
            }
            ProcessChange::Executed { previous } => {
                self.starting.remove(&previous);
                self.examine(space, false, capture);
            }
            ProcessChange::MappedCode if !self.listed.remove(&space) => self.examine(space, true, capture),
            ProcessChange::MappedCode => {}
            ProcessChange::Exited => _ = self.starting.remove(&space),
        }
    }

    /// The probes are on a file, so a Go program's stacks can come before its process has been found.
    pub fn process(&mut self, space: u64, capture: &mut Capture<'_>) -> Option<&mut Process> {
        self.examine(space, false, capture);
        self.processes.get_mut(&space)
    }

    /// Gives whether any is still worth a look very soon.
    pub fn look_at_starting(&mut self, capture: &mut Capture<'_>) -> bool {
        let now = monotonic_ns();
        let young = self.starting.iter().filter(|(_, (since, _))| now - since < EAGER_NS);
        let young: Vec<_> = young.map(|(&space, _)| space).collect();
        young.iter().for_each(|&space| self.read_interpreter(space, capture));
        young.iter().any(|space| self.starting.contains_key(space))
    }

    pub fn visit(&mut self, capture: &mut Capture<'_>) {
        self.probes.visit_goroutines();
        Vec::from_iter(self.starting.keys().copied())
            .into_iter()
            .for_each(|it| self.read_interpreter(it, capture));
        if !self.blind_spots.contains(&BlindSpot::VirtualThreads)
            && self.processes.values().any(Process::has_virtual_threads)
        {
            self.blind_spots.insert(BlindSpot::VirtualThreads);
        }
    }

    pub fn forget_ended(&mut self, capture: &Capture<'_>) {
        let known: FxHashSet<_> = capture.processes.spaces().collect();
        for (space, _) in self.processes.extract_if(|space, _| !known.contains(space)) {
            let _ = capture.probes.skeleton.maps.known_runtimes.delete(space.bytes());
        }
        self.starting.retain(|space, _| known.contains(space));
    }

    fn doubt(&mut self, file: &str, cause: &str) {
        self.blind_spots.insert(BlindSpot::UnknownRuntime { file: file.to_owned(), cause: cause.to_owned() });
    }

    /// Mappings are dear to read. Unless `has_new_code`, only a program with a telling name has them read.
    fn examine(&mut self, space: u64, has_new_code: bool, capture: &mut Capture<'_>) {
        if self.processes.contains_key(&space) {
            return;
        }
        let (pid, file) = (pid_of(space), PathBuf::from(format!("/proc/{}/exe", pid_of(space))));
        let Ok(path) = fs::read_link(&file) else { return };
        let path = path.to_string_lossy();
        let path = path.strip_suffix(" (deleted)").unwrap_or(&path);
        let only_for = (capture.plan.scope == Scope::Pid(pid)).then_some(pid);
        if let Some(program) = self.probe_go(&file, path, only_for, capture) {
            self.add_go(space, program, path, capture);
        } else if file_name(path) == "java" || file_name(path).starts_with("python") {
            self.starting.entry(space).or_insert((monotonic_ns(), None));
            self.read_interpreter(space, capture);
        } else if has_new_code && let Some(interpreter) = self.find_interpreter(pid) {
            self.starting.entry(space).or_insert((monotonic_ns(), Some(interpreter)));
            self.read_interpreter(space, capture);
        }
    }

    fn probe_go(
        &mut self,
        file: &Path,
        name: &str,
        only_for: Option<u32>,
        capture: &mut Capture<'_>,
    ) -> Option<Rc<GoProgram>> {
        let metadata = fs::metadata(file).ok()?;
        let read = || GoProgram::open(file, name).map(|program| program.map(Rc::new));
        let program = remembered(&mut self.go_programs, &metadata, read)?;
        let program = program.inspect_err(|cause| self.doubt(file_name(name), cause)).ok()?;
        capture.probes.globals().knows_runtimes = 1;
        match self.probes.attach((version_of(&metadata).0, file), &program.probes, only_for, capture) {
            // If its process has just ended, the next one that runs it gets another try.
            Err(cause) if file.exists() => {
                self.doubt(file_name(name), &format!("cannot attach a uprobe: {cause:#}"))
            }
            _ => {}
        }
        Some(program)
    }

    fn add_go(&mut self, space: u64, program: Rc<GoProgram>, path: &str, capture: &mut Capture<'_>) {
        let regions = read_regions(pid_of(space)).map(|(_, regions)| regions).unwrap_or_default();
        let mut code = regions.iter().filter(|region| region.executable && region.name == path);
        let Some(bias) = code.find_map(|region| program.bias(region)) else { return };
        let go = Go { program, bias };
        // For the names of its variables, which are needed after it has gone.
        capture.processes.add_layout(space, SpaceId(space), &mut capture.symbols);
        go.add_parked(space, self.add(space, Rc::new(go.clone()), capture), capture);
    }

    fn find_interpreter(&mut self, pid: u32) -> Option<Interpreter> {
        let (directory, regions) = read_regions(pid).ok()?;
        let mut open = |region: &Region| {
            let name = file_name(&region.name);
            (name == JVM || name.trim_start_matches("lib").starts_with("python")).then_some(())?;
            let (path, metadata) = region.file(&directory)?;
            let program =
                remembered(&mut self.interpreters, &metadata, || Program::open(&path).map(Rc::new))?;
            (name == JVM || program.export("Py_Initialize").is_some()).then_some(())?;
            Some(Interpreter { name: name.to_owned(), bias: program.bias(region)?, program })
        };
        regions.iter().filter(|region| region.executable).find_map(&mut open)
    }

    fn read_interpreter(&mut self, space: u64, capture: &mut Capture<'_>) {
        let Some((since, known)) = self.starting.remove(&space) else { return };
        let found = known.or_else(|| self.find_interpreter(pid_of(space)));
        let read = found.as_ref().ok_or(Unread::Starting).and_then(|Interpreter { name, program, bias }| {
            let export = |symbol: &str| Some(program.export(symbol)?.wrapping_add(*bias));
            let memory = ProcessMemory::open(pid_of(space));
            Ok(match name == JVM {
                true => Rc::new(Java::read(&memory, export)?) as Rc<dyn Language>,
                false => Rc::new(Python::read(&memory, export)?),
            })
        });
        match (read, found) {
            (Ok(language), _) => _ = self.add(space, language, capture),
            (Err(Unread::Unknown(cause)), Some(interpreter)) => self.doubt(&interpreter.name, &cause),
            // Should it map an interpreter after all, that is new code.
            (Err(_), None) if monotonic_ns() - since >= EAGER_NS => {}
            (Err(_), found) => _ = self.starting.insert(space, (since, found)),
        }
    }

    fn add(&mut self, space: u64, language: Rc<dyn Language>, capture: &mut Capture<'_>) -> &mut Process {
        let known = &capture.probes.skeleton.maps.known_runtimes;
        if known.update(space.bytes(), language.layout().bytes(), MapFlags::ANY).is_err() {
            self.doubt("A runtime", "the target has too many processes that run one");
        }
        capture.probes.globals().knows_runtimes = 1;
        self.processes.entry(space).or_insert_with(|| Process::new(space, language))
    }
}
