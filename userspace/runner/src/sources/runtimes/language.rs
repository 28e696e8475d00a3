//! What the source asks of each language.

use lockscope_model::{Access, Frame, LockKind, Role, Stack};
use lockscope_probe::abi::{self, runtime_wait};
use lockscope_symbols::ProcessMemory;

/// Why a process's runtime cannot be read.
pub(super) enum Unread {
    /// It has not made its structures yet.
    Starting,
    Unknown(String),
}

/// What a wait is for.
pub(super) struct Meaning {
    /// The lock's type, as its language names it.
    pub name: String,
    pub kind: LockKind,
    pub role: Role,
    pub access: Access,
    /// How far into the lock the row's address lies.
    pub offset: u64,
    /// False where a process has only one, which needs no more of a name.
    pub is_class: bool,
}

impl Meaning {
    pub fn new(name: &str, kind: LockKind, role: Role) -> Self {
        Self { name: name.to_owned(), kind, role, access: Access::Exclusive, offset: 0, is_class: true }
    }

    pub fn lock(name: &str, kind: LockKind) -> Self {
        Self::new(name, kind, Role::Contention)
    }

    /// Not a lock, whoever wakes its waiters.
    pub fn idle(name: &str) -> Self {
        Self::new(name, LockKind::Park, Role::Idle)
    }

    /// The standard library's conditions are queues of work. On a program's own, it may have built a lock.
    pub fn condition(name: &str, stack: &Stack, language: &dyn Language) -> Self {
        let is_own = taker(stack).is_some_and(|taker| !language.is_standard(taker));
        Self { kind: if is_own { LockKind::Condvar } else { LockKind::Park }, ..Self::idle(name) }
    }
}

/// One process's runtime, once it is understood.
pub(super) trait Language {
    /// For the BPF programs.
    fn layout(&self) -> abi::runtime;

    /// From the innermost outwards, as calls may have been inlined. `is_first` unless some lie further in.
    fn frames(&self, memory: &ProcessMemory, frame: abi::runtime_frame, is_first: bool) -> Vec<Frame>;

    /// Whether it is one of the functions of a lock.
    fn is_lock_code(&self, frame: &Frame) -> bool;

    fn is_standard(&self, frame: &Frame) -> bool;

    /// The type or the function to which a lock that this frame takes belongs.
    fn owner(&self, taker: &Frame) -> String;

    /// The names of a class and of those that it extends. Empty if they cannot be read.
    fn lineage(&self, _memory: &ProcessMemory, _class: u64) -> Vec<String> {
        Vec::new()
    }

    fn meaning(&self, sort: runtime_wait, lineage: &[String], stack: &Stack) -> Meaning;

    /// False where locks move, so that an address does not tell the members of a class apart.
    fn has_fixed_addresses(&self) -> bool {
        true
    }

    /// Given the runtime's record of a thread.
    fn thread_name(&self, _memory: &ProcessMemory, _record: u64) -> Option<String> {
        None
    }

    /// Whether this thread, or else any, carries virtual threads.
    fn has_carrier(&self, _memory: &ProcessMemory, _record: Option<u64>) -> bool {
        false
    }
}

fn taker_index(stack: &Stack) -> Option<usize> {
    stack.taker_index().or(stack.caller_index())
}

/// The function that takes the lock.
pub(super) fn taker(stack: &Stack) -> Option<&Frame> {
    stack.frames().get(taker_index(stack)?)
}

/// The functions of the lock itself.
pub(super) fn lock_functions(stack: &Stack) -> impl Iterator<Item = &str> + Clone {
    stack.frames().iter().take(taker_index(stack).unwrap_or(usize::MAX)).map(|frame| &*frame.function)
}

/// The caller is the program's own function if there is one, and else the one that takes the lock.
pub(super) fn stack_of(
    frames: Vec<Frame>,
    language: &dyn Language,
    is_wrapper: impl Fn(&str) -> bool,
) -> Stack {
    let taker = frames.iter().position(|frame| !language.is_lock_code(frame) && !is_wrapper(&frame.function));
    let is_own = |&at: &usize| !language.is_standard(&frames[at]) && !is_wrapper(&frames[at].function);
    let caller = taker.map(|taker| (taker..frames.len()).find(is_own).unwrap_or(taker));
    let outermost = frames.len().checked_sub(1);
    Stack::new(frames, caller.or(outermost)).taken_at(taker)
}
