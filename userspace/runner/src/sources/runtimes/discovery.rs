//! Finds the runtimes among the target's processes, and tells the BPF programs how each is laid out.

use super::files::{Files, Interpreter, JVM};
use super::go::Go;
use super::java::Java;
use super::language::{Language, Unread};
use super::probes::{self, Probes};
use super::process::Process;
use super::python::Python;
use crate::capture::Capture;
use crate::executable::Executable;
use crate::probed_file::version_of;
use lockscope_model::BlindSpot;
use lockscope_model::places::file_name;
use lockscope_probe::libbpf::{MapCore, MapFlags};
use lockscope_probe::{Plain, ProcessChange, Scope, monotonic_ns, pid_of};
use lockscope_symbols::{GoProgram, ProcessMemory, SpaceId, read_regions};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::{fs, mem};

/// For so long after its exec, a runtime that is starting is looked at every few milliseconds.
const EAGER_NS: u64 = 3_000_000_000;

#[derive(Default)]
pub(super) struct Discovery {
    pub processes: FxHashMap<u64, Process>,
    /// Each lasts as long as its space.
    pub blind_spots: BTreeSet<(u64, BlindSpot)>,
    files: Files,
    probes: Probes,
    /// Since when, and with its interpreter once that is mapped.
    starting: FxHashMap<u64, (u64, Option<Interpreter>)>,
    /// Looked at just before the first walk, which announces them.
    listed: FxHashSet<u64>,
    /// Children of a process in which no runtime was known. It may have had one that was not found yet.
    forked: FxHashSet<u64>,
    /// Their goroutines may wait already, and can be added once the probes see them resume.
    new_go_processes: Vec<(u64, Go)>,
}

fn names_an_interpreter(path: &str) -> bool {
    let name = file_name(path.strip_suffix(" (deleted)").unwrap_or(path));
    name == "java" || name.starts_with("python")
}

impl Discovery {
    pub fn begin(&mut self, capture: &mut Capture<'_>) {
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
            let cause = "the kernel did not let the waits that began before the trace be read";
            Vec::from_iter(self.processes.keys().copied())
                .into_iter()
                .for_each(|it| self.doubt(it, "the target", cause));
        }
    }

    pub fn notice(&mut self, space: u64, change: ProcessChange, capture: &mut Capture<'_>) {
        match change {
            ProcessChange::Forked { parent, .. } => {
                if let Some(language) = self.processes.get(&parent).map(|parent| parent.language.clone()) {
                    self.add(space, language, capture);
                } else if let Some(starting) = self.starting.get(&parent).cloned() {
                    self.starting.insert(space, starting);
                } else {
                    self.forked.insert(space);
                }
            }
            ProcessChange::Executed { previous, program } => {
                self.notice(previous, ProcessChange::Exited, capture);
                if program.is_some() {
                    self.examine(space, false, capture);
                }
            }
            ProcessChange::MappedCode if self.listed.remove(&space) => {}
            ProcessChange::MappedCode => {
                self.forked.remove(&space);
                self.examine(space, true, capture);
            }
            ProcessChange::Exited => {
                self.starting.remove(&space);
                self.forked.remove(&space);
                self.probes.forget_user(space);
            }
        }
    }

    pub fn may_have_runtime(&self, program: &Executable) -> bool {
        names_an_interpreter(&program.path) || !self.files.is_known_not_to_be_go(program.version)
    }

    /// The probes are on a file, so a Go program's stacks can come before its process has been found.
    pub fn process(&mut self, space: u64, capture: &mut Capture<'_>) -> Option<&mut Process> {
        self.examine(space, false, capture);
        self.processes.get_mut(&space)
    }

    /// Only after the first walk. Gives whether a runtime is worth another look very soon.
    pub fn catch_up(&mut self, capture: &mut Capture<'_>) -> bool {
        self.probes.give_way_to_writers();
        for (space, go) in mem::take(&mut self.new_go_processes) {
            self.processes.entry(space).and_modify(|process| go.add_parked(space, process, capture));
        }
        let now = monotonic_ns();
        let young = self.starting.iter().filter(|(_, (since, _))| now - since < EAGER_NS);
        let young: Vec<_> = young.map(|(&space, _)| space).collect();
        young.iter().for_each(|&space| self.read_interpreter(space, capture));
        young.iter().any(|space| self.starting.contains_key(space))
    }

    pub fn visit(&mut self, capture: &mut Capture<'_>) {
        self.probes.visit_goroutines();
        mem::take(&mut self.forked).into_iter().for_each(|space| self.examine(space, true, capture));
        Vec::from_iter(self.starting.keys().copied())
            .into_iter()
            .for_each(|it| self.read_interpreter(it, capture));
        self.processes.values_mut().for_each(Process::look_for_virtual_threads);
    }

    pub fn forget_ended(&mut self, capture: &Capture<'_>) {
        for (space, _) in self.processes.extract_if(|space, _| !capture.processes.knows(*space)) {
            let _ = capture.probes.skeleton.maps.known_runtimes.delete(space.bytes());
            self.probes.forget_user(space);
        }
        self.starting.retain(|space, _| capture.processes.knows(*space));
        self.blind_spots.retain(|(space, _)| capture.processes.knows(*space));
        self.probes.drop_unused();
        self.files.close_unused();
    }

    fn doubt(&mut self, space: u64, file: &str, cause: &str) {
        let (file, cause) = (file_name(file).to_owned(), cause.to_owned());
        self.blind_spots.insert((space, BlindSpot::UnknownRuntime { file, cause }));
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
        if let Some(program) = self.probe_go(&file, path, Some(space), capture) {
            self.add_go(space, program, path, capture);
        } else if names_an_interpreter(path) {
            self.starting.entry(space).or_insert((monotonic_ns(), None));
            self.read_interpreter(space, capture);
        } else if has_new_code && let Some(interpreter) = self.files.interpreter_of(pid) {
            self.starting.entry(space).or_insert((monotonic_ns(), Some(interpreter)));
            self.read_interpreter(space, capture);
        }
    }

    /// Null unless it is a Go program that is understood, and has its probes.
    fn probe_go(
        &mut self,
        file: &Path,
        name: &str,
        user: Option<u64>,
        capture: &mut Capture<'_>,
    ) -> Option<Rc<GoProgram>> {
        let metadata = fs::metadata(file).ok()?;
        let probed = self.files.go_program(file, &metadata, name)?.and_then(|program| {
            capture.probes.globals().knows_runtimes = 1;
            self.probes
                .attach((version_of(&metadata).0, file), &program.probes, user, capture)
                .map(|()| program)
        });
        // A process that has just ended has no waits to miss.
        if let (Err(cause), Some(space), true) = (&probed, user, file.exists()) {
            self.doubt(space, name, cause);
        }
        probed.ok()
    }

    fn add_go(&mut self, space: u64, program: Rc<GoProgram>, path: &str, capture: &mut Capture<'_>) {
        let regions = read_regions(pid_of(space)).map(|(_, regions)| regions).unwrap_or_default();
        let mut code = regions.iter().filter(|region| region.executable && region.name == path);
        let Some(bias) = code.find_map(|region| program.bias(region)) else { return };
        let go = Go { program, bias };
        // For the names of its variables, which are needed after it has gone.
        capture.processes.add_layout(space, SpaceId(space), &mut capture.symbols);
        self.add(space, Rc::new(go.clone()), capture);
        self.blind_spots.insert((space, BlindSpot::GoChannels));
        self.new_go_processes.push((space, go));
    }

    fn read_interpreter(&mut self, space: u64, capture: &mut Capture<'_>) {
        let Some((since, known)) = self.starting.remove(&space) else { return };
        let found = known.or_else(|| self.files.interpreter_of(pid_of(space)));
        let read = found.as_ref().ok_or(Unread::Starting).and_then(|Interpreter { name, program, bias }| {
            let export = |symbol: &str| Some(program.export(symbol)?.wrapping_add(*bias));
            let memory = ProcessMemory::of(pid_of(space));
            Ok(match name == JVM {
                true => Rc::new(Java::read(&memory, export)?) as Rc<dyn Language>,
                false => Rc::new(Python::read(&memory, export)?),
            })
        });
        match (read, found) {
            (Ok(language), _) => self.add(space, language, capture),
            (Err(Unread::Unknown(cause)), Some(interpreter)) => self.doubt(space, &interpreter.name, &cause),
            // Should it map an interpreter after all, that is new code.
            (Err(_), None) if monotonic_ns() - since >= EAGER_NS => {}
            (Err(_), found) => _ = self.starting.insert(space, (since, found)),
        }
    }

    fn add(&mut self, space: u64, language: Rc<dyn Language>, capture: &mut Capture<'_>) {
        let known = &capture.probes.skeleton.maps.known_runtimes;
        if known.update(space.bytes(), language.layout().bytes(), MapFlags::ANY).is_err() {
            self.doubt(space, "the target", "too many of its processes run one");
        }
        capture.probes.globals().knows_runtimes = 1;
        self.processes.entry(space).or_insert_with(|| Process::new(space, language));
    }
}
