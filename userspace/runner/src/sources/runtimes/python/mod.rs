//! CPython: the GIL, and the locks of the `threading` module.

mod code;
mod offsets;

use super::language::{Language, Meaning, Unread, lock_functions};
use lockscope_model::places::file_name;
use lockscope_model::{Frame, LockKind, Role, Stack};
use lockscope_probe::abi::{self, runtime_wait};
use lockscope_symbols::{Memory, ProcessMemory};
use offsets::Offsets;

const TYPE_NAME: u64 = 24;
/// The main interpreter follows the head of their list, and the GIL's last holder its first word.
const NEXT_WORD: u64 = 8;
const JOINING: [&str; 3] = ["Thread.join", "Thread._wait_for_tstate_lock", "_shutdown"];

pub(super) struct Python {
    offsets: Offsets,
    code_type: u64,
    gil: u64,
    thread_list: u64,
}

impl Python {
    /// `export` gives the address of one of the interpreter's symbols.
    pub fn read(memory: &ProcessMemory, export: impl Fn(&str) -> Option<u64>) -> Result<Self, Unread> {
        let [Some(version), Some(runtime), Some(code_type)] =
            ["Py_Version", "_PyRuntime", "PyCode_Type"].map(export)
        else {
            return Err(Unread::Unknown("it is older than Python 3.11".to_owned()));
        };
        // Its loader may not have mapped the data yet.
        let [.., minor, 3] = (memory.number(version, 0, 4).unwrap_or(0) as u32).to_le_bytes() else {
            return Err(Unread::Starting);
        };
        let offsets = Offsets::read(minor, memory, runtime)?;
        let interpreter = memory.pointer(runtime, offsets.interpreters + NEXT_WORD);
        let interpreter = interpreter.filter(|&main| memory.pointer(main, offsets.threads).is_some());
        let interpreter = interpreter.ok_or(Unread::Starting)?;
        let gil = if minor == 11 { runtime } else { interpreter } + offsets.gil_holder - NEXT_WORD;
        Ok(Self { thread_list: interpreter + offsets.threads, offsets, code_type, gil })
    }
}

/// `store` for `store.py`, and for `store/__init__.py`.
fn module_of(file: &str) -> &str {
    file_name(file.trim_end_matches("/__init__.py")).trim_end_matches(".py")
}

impl Language for Python {
    fn layout(&self) -> abi::runtime {
        let offsets = &self.offsets;
        let python = abi::python_layout {
            gil: self.gil,
            thread_list: self.thread_list,
            has_frame_record: offsets.record_frame.is_some().into(),
            record_frame: offsets.record_frame.unwrap_or(0) as u32,
            thread_next: offsets.thread_next as u32,
            thread_id: offsets.thread_id as u32,
            thread_frame: offsets.thread_frame as u32,
            frame_previous: offsets.frame_previous as u32,
            frame_code: offsets.frame_code as u32,
            frame_instruction: offsets.frame_instruction as u32,
        };
        abi::runtime { language: abi::language::LANGUAGE_PYTHON.0.into(), python, ..Default::default() }
    }

    fn frames(&self, memory: &ProcessMemory, frame: abi::runtime_frame, _: bool) -> Vec<Frame> {
        Vec::from_iter(code::frame(memory, self, frame))
    }

    /// A bundled or zipped library has it in another folder.
    fn is_lock_code(&self, frame: &Frame) -> bool {
        frame
            .file
            .as_deref()
            .is_some_and(|file| file_name(file) == "threading.py" && !file.contains("-packages/"))
    }

    fn is_standard(&self, frame: &Frame) -> bool {
        let file = frame.file.as_deref().unwrap_or_default();
        let is_in_library = ["/lib/python3.", "/lib64/python3."].iter().any(|folder| file.contains(folder));
        self.is_lock_code(frame)
            || file.starts_with("<frozen ")
            || is_in_library && !file.contains("-packages/")
    }

    fn owner(&self, taker: &Frame) -> String {
        let outermost = taker.function.split('.').next().unwrap_or_default();
        format!("{}.{outermost}", module_of(taker.file.as_deref().unwrap_or_default()))
    }

    fn lineage(&self, memory: &ProcessMemory, class: u64) -> Vec<String> {
        Vec::from_iter(memory.pointer(class, TYPE_NAME).map(|name| memory.c_text(name)))
    }

    /// All of `threading` is built on its plain lock, so the frames tell a lock from an event or a queue.
    fn meaning(&self, sort: runtime_wait, lineage: &[String], stack: &Stack) -> Meaning {
        if sort == runtime_wait::IN_PYTHON_GIL {
            return Meaning { is_class: false, ..Meaning::lock("Python GIL", LockKind::Mutex) };
        }
        let passes = |name: &str| lock_functions(stack).any(|function| function.starts_with(name));
        let innermost = stack.frames().first().filter(|frame| self.is_lock_code(frame));
        match (lineage.first().map(String::as_str), innermost.map(|frame| &*frame.function)) {
            (_, Some(function)) if JOINING.contains(&function) => {
                Meaning::new("threading.Thread", LockKind::Join, Role::Idle)
            }
            (Some("_thread.RLock"), _) => Meaning::lock("threading.RLock", LockKind::Mutex),
            (Some("_queue.SimpleQueue"), _) => Meaning::idle("queue.SimpleQueue"),
            (_, Some("Condition.wait")) if passes("Semaphore.") => {
                Meaning::new("threading.Semaphore", LockKind::Semaphore, Role::Unclassified)
            }
            (_, Some("Condition.wait")) if passes("Event.") => Meaning::idle("threading.Event"),
            (_, Some("Condition.wait")) if passes("Barrier.") => Meaning::idle("threading.Barrier"),
            (_, Some("Condition.wait")) => Meaning::condition("threading.Condition", stack, self),
            (Some("_thread.lock"), _) if !stack.frames().is_empty() => {
                Meaning::lock("threading.Lock", LockKind::Mutex)
            }
            _ => Meaning::new("semaphore", LockKind::Semaphore, Role::Unclassified),
        }
    }
}
