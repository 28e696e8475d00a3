//! The files that have a runtime, each read once.

use crate::probed_file::{FileVersion, is_still, version_of};
use lockscope_model::places::file_name;
use lockscope_symbols::{GoProgram, Program, Region, read_regions};
use rustc_hash::FxHashMap;
use std::fs::Metadata;
use std::path::Path;
use std::rc::Rc;

/// Those without a runtime are remembered only to save reading them again.
const REMEMBERED_FILES: usize = 4096;
pub(super) const JVM: &str = "libjvm.so";

/// A file that has a JVM or a Python interpreter, as a process has mapped it.
#[derive(Clone)]
pub(super) struct Interpreter {
    pub name: String,
    pub program: Rc<Program>,
    pub bias: u64,
}

/// Null for a program that is not Go's. The error says what is not understood.
type MaybeGo = Option<Result<Rc<GoProgram>, String>>;

#[derive(Default)]
pub(super) struct Files {
    programs: FxHashMap<FileVersion, MaybeGo>,
    interpreters: FxHashMap<FileVersion, Option<Rc<Program>>>,
}

impl Files {
    pub fn go_program(&mut self, file: &Path, metadata: &Metadata, name: &str) -> MaybeGo {
        let version = version_of(metadata);
        if let Some(known) = self.programs.get(&version) {
            return known.clone();
        }
        let program = GoProgram::open(file, name).map(|program| program.map(Rc::new));
        // The path may lead through a process that has ended meanwhile, or runs another program by now.
        is_still(file, version).then_some(())?;
        self.programs.insert(version, program.clone());
        program
    }

    pub fn is_known_not_to_be_go(&self, version: FileVersion) -> bool {
        matches!(self.programs.get(&version), Some(None))
    }

    pub fn interpreter_of(&mut self, pid: u32) -> Option<Interpreter> {
        let (directory, regions) = read_regions(pid).ok()?;
        let mut open = |region: &Region| {
            let name = file_name(&region.name);
            (name == JVM || name.trim_start_matches("lib").starts_with("python")).then_some(())?;
            let (path, metadata) = region.file(&directory)?;
            let program = self.interpreters.entry(version_of(&metadata));
            let program = program.or_insert_with(|| Program::open(&path).map(Rc::new)).clone()?;
            (name == JVM || program.export("Py_Initialize").is_some()).then_some(())?;
            Some(Interpreter { name: name.to_owned(), bias: program.bias(region)?, program })
        };
        regions.iter().filter(|region| region.executable).find_map(&mut open)
    }

    /// An open file stays on its disk after it is deleted.
    pub fn close_unused(&mut self) {
        let has_room = self.programs.len() < REMEMBERED_FILES;
        self.programs.retain(|_, program| match program {
            Some(Ok(program)) => Rc::strong_count(program) > 1,
            _ => has_room,
        });
        self.interpreters.clear();
    }
}
