//! What a futex wait means: by the stack first, and only then by the operation and the expected value.

use crate::code::{Step, internal_user, taker};
use crate::image::Libc;
use crate::primitives::{Primitive, Rule};
use lockscope_model::{Access, LockKind, Role};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FutexCall {
    pub address: u64,
    /// As passed, flags included.
    pub op: u32,
    pub value: u32,
}

/// A 32-bit word that, under the mask, is the holder's thread id in its own PID namespace, or zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct OwnerField {
    pub address: u64,
    pub mask: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FutexWait {
    pub kind: LockKind,
    pub role: Role,
    pub access: Access,
    /// The same for all the words of one lock. `None` if the thread sleeps on a word of its own.
    pub lock_address: Option<u64>,
    pub owner: Option<OwnerField>,
    /// The name of the class, where the stack tells it better than the address.
    pub class_hint: Option<&'static str>,
    /// What to call the lock in place of its kind, if it has no name of its own.
    pub family: Option<&'static str>,
}

const WAIT: u32 = 0;
const LOCK_PI: u32 = 6;
const WAIT_BITSET: u32 = 9;
const LOCK_PI2: u32 = 13;
const PRIVATE: u32 = 128;
const CLOCK_REALTIME: u32 = 256;
/// Not the kernel's: the futex source marks a `futex_waitv` call that has no one word with it.
const SEVERAL_WORDS: u32 = 1 << 16;
const WAITERS: u32 = 1 << 31;
const TID_MASK: u32 = (1 << 30) - 1;
/// Functions further out than this are the program's, whatever they are called.
const PRIMITIVE_DEPTH: usize = 10;

impl FutexCall {
    /// The call that a classic futex mutex would make.
    pub(crate) fn of_mutex(address: u64) -> Self {
        Self { address, op: WAIT | PRIVATE, value: 2 }
    }

    fn command(self) -> u32 {
        self.op & !(PRIVATE | CLOCK_REALTIME)
    }

    pub(crate) fn is_shared(self) -> bool {
        self.op & PRIVATE == 0
    }

    fn inherits_priority(self) -> bool {
        matches!(self.command(), LOCK_PI | LOCK_PI2)
    }

    /// A wait on the lock that starts `offset` bytes before the futex word.
    fn on(self, kind: LockKind, offset: u64) -> FutexWait {
        FutexWait { lock_address: Some(self.address.wrapping_sub(offset)), ..FutexWait::new(kind) }
    }
}

impl FutexWait {
    /// With the role that the kind has, and no address.
    pub fn new(kind: LockKind) -> Self {
        let role = match kind {
            LockKind::Condvar | LockKind::Join | LockKind::Barrier | LockKind::Park => Role::Idle,
            // A semaphore guards a resource as often as it signals work.
            LockKind::Semaphore | LockKind::Futex => Role::Unclassified,
            _ => Role::Contention,
        };
        Self {
            kind,
            role,
            access: Access::Exclusive,
            lock_address: None,
            owner: None,
            class_hint: None,
            family: None,
        }
    }

    fn owned_at(self, offset: u64) -> Self {
        let field = |lock: u64| OwnerField { address: lock.wrapping_add(offset), mask: TID_MASK };
        Self { owner: self.lock_address.map(field), ..self }
    }

    fn by(self, access: Access) -> Self {
        Self { access, ..self }
    }

    fn of_class(self, class: Option<&'static str>) -> Self {
        let family = class.and_then(|class| class.strip_suffix('@'));
        Self { class_hint: class.filter(|_| family.is_none()), family, ..self }
    }

    /// With what the rule of the variable that holds its word adds.
    pub(crate) fn in_variable(self, rule: Rule, call: FutexCall) -> Self {
        match rule.primitive {
            Primitive::SharedWord => Self { lock_address: None, ..self },
            built if self.kind == LockKind::Condvar => by_primitive(built, None, call).of_class(rule.class),
            _ => self,
        }
    }
}

/// `inlined` gives the rules of the functions that are inlined in a step, from the innermost outwards.
pub fn classify(steps: &[Step<'_>], call: FutexCall, inlined: impl Fn(&Step<'_>) -> Vec<Rule>) -> FutexWait {
    let wait = by_stack(&steps[..steps.len().min(PRIMITIVE_DEPTH)], call, inlined);
    if call.op & SEVERAL_WORDS == 0 { wait } else { FutexWait { lock_address: None, owner: None, ..wait } }
}

/// The steps up to the program's own code: a wait inside a `call_once` closure is not a wait for the `Once`.
fn library<'a, 'b>(steps: &'a [Step<'b>]) -> &'a [Step<'b>] {
    let is_plain = |step: &Step<'_>| !step.function.wrapper && !step.function.in_c_library;
    let own = (1..steps.len()).find(|&at| {
        // A function without a symbol is a library's helper, unless it was called back from another file.
        let is_called_back =
            || steps.get(at + 1).is_some_and(|outer| outer.is_in_other_file_than(&steps[at]));
        is_plain(&steps[at]) && (steps[at].function.name.is_some() || is_called_back())
    });
    &steps[..own.map_or(steps.len(), |at| at + 1)]
}

fn by_stack(steps: &[Step<'_>], call: FutexCall, inlined: impl Fn(&Step<'_>) -> Vec<Rule>) -> FutexWait {
    let Some(innermost) = steps.first() else { return by_value(None, call) };
    if innermost.place.is_some_and(|(image, _)| image.elf.is_go()) && innermost.function.libc.is_none() {
        return go_runtime(call);
    }
    // `syscall()` makes the calls of other libraries, which follow rules of their own.
    let libc = innermost.function.libc.filter(|_| !innermost.function.is_raw_system_call());
    let library = library(steps);
    let mut rule = library.iter().filter_map(|step| step.function.rule).reduce(|inner, outer| {
        let retakes = inner.primitive == Primitive::PthreadCond && is_glibc_mutex(call);
        if retakes && libc == Some(Libc::Glibc) { inner } else { inner.under(outer) }
    });
    // Templates leave no function on the stack, or only one that all of their locks share.
    if libc.is_none() && rule.is_none_or(|rule| rule.primitive == Primitive::QueuedMutex) {
        rule = rule.into_iter().chain(library.iter().skip(1).flat_map(inlined)).reduce(Rule::under);
    }
    let class_hint = internal_user(steps).and_then(|at| steps[at].function.internal_class);
    let class_hint = class_hint.map(|class| class.name(libc));
    match rule {
        _ if libc.is_some() && class_hint.is_some() => {
            FutexWait { class_hint, ..call.on(LockKind::Mutex, 0) }
        }
        // Not on its condition variable, but in some latch that is not known.
        Some(Rule { primitive: Primitive::Transaction, .. }) if libc.is_none() => by_value(libc, call),
        Some(rule) => {
            let of_taker = || steps[taker(steps)?].function.takes;
            by_primitive(rule.primitive, libc, call).of_class(rule.class.or_else(of_taker))
        }
        None if call.value == 2 && always_expects(steps, 2) => call.on(LockKind::Mutex, 0),
        None if call.value == u32::MAX && always_expects(steps, -1) => FutexWait::new(LockKind::Park),
        None => by_value(libc, call),
    }
}

/// A counter or a state word may happen to hold any value, but only the classic futex mutex has 2 in its
/// code, and only a thread parker -1. This finds both in a stripped Rust program.
fn always_expects(steps: &[Step<'_>], value: i32) -> bool {
    const SETUP: u64 = 48;
    // The fourth argument: `movz w3` or `movn w3`, or else `mov ecx`.
    let load = match (cfg!(target_arch = "aarch64"), value) {
        (true, 0..) => (0x5280_0003 | value << 5).to_le_bytes().to_vec(),
        (true, _) => (0x1280_0003 | !value << 5).to_le_bytes().to_vec(),
        (false, _) => [&[0xb9][..], &value.to_le_bytes()].concat(),
    };
    let [inner, Step { place: Some((image, call)), jumped: false, .. }, ..] = steps else { return false };
    let code = image.elf.loaded(call.saturating_sub(SETUP), SETUP).unwrap_or_default();
    inner.function.is_raw_system_call() && code.windows(load.len()).any(|bytes| bytes == load)
}

fn by_primitive(primitive: Primitive, libc: Option<Libc>, call: FutexCall) -> FutexWait {
    use {Access::*, LockKind::*};
    let glibc = libc == Some(Libc::Glibc);
    match primitive {
        Primitive::PthreadMutex => pthread_mutex(libc, call),
        // Readers sleep on the phase word, or on the first word when they yield to a writer.
        Primitive::PthreadRead if glibc => {
            call.on(Rwlock, if call.value <= 3 { 8 } else { 0 }).owned_at(24).by(Read)
        }
        // Writers sleep on the phase word at 8 or the writers' word at 12, and the lock is aligned to 8.
        Primitive::PthreadWrite if glibc => call.on(Rwlock, 8 + call.address % 8).owned_at(24).by(Write),
        Primitive::PthreadRead | Primitive::Read => call.on(Rwlock, 0).by(Read),
        Primitive::PthreadWrite | Primitive::Write => call.on(Rwlock, 0).by(Write),
        Primitive::WriteSecondWord => call.on(Rwlock, 4).by(Write),
        // Taking the mutex back, in a function that has no symbol once the library is stripped.
        Primitive::PthreadCond if glibc && is_glibc_mutex(call) => pthread_mutex(libc, call),
        // The two signal words share eight aligned bytes.
        Primitive::PthreadCond if glibc => call.on(Condvar, call.address % 8),
        Primitive::PthreadCond | Primitive::QueuedCondvar | Primitive::Condition => FutexWait::new(Condvar),
        Primitive::Condvar => call.on(Condvar, 0),
        Primitive::PthreadSpin | Primitive::Spinlock => call.on(Spinlock, 0),
        Primitive::Join => FutexWait::new(Join),
        Primitive::Barrier if libc == Some(Libc::Musl) => FutexWait::new(Barrier),
        Primitive::Barrier => call.on(Barrier, 0),
        Primitive::Semaphore => call.on(Semaphore, 0),
        Primitive::Internal | Primitive::Once | Primitive::Mutex => call.on(Mutex, 0),
        Primitive::Park => FutexWait::new(Park),
        Primitive::QueuedMutex => FutexWait::new(Mutex),
        Primitive::QueuedRead => FutexWait::new(Rwlock).by(Read),
        Primitive::QueuedWrite => FutexWait::new(Rwlock).by(Write),
        Primitive::Transaction => FutexWait::new(Transaction),
        Primitive::Io => FutexWait { role: Role::Io, ..FutexWait::new(Event) },
        Primitive::SharedWord => FutexWait::new(Futex),
    }
}

fn is_glibc_mutex(call: FutexCall) -> bool {
    call.inherits_priority() || (call.command() == WAIT && (call.value == 2 || call.value & WAITERS != 0))
}

fn pthread_mutex(libc: Option<Libc>, call: FutexCall) -> FutexWait {
    match libc {
        Some(Libc::Glibc) if call.inherits_priority() || call.value & WAITERS != 0 => {
            call.on(LockKind::Mutex, 0).owned_at(0)
        }
        Some(Libc::Glibc) => call.on(LockKind::Mutex, 0).owned_at(8),
        // A normal mutex holds EBUSY where the other types hold a thread id.
        Some(Libc::Musl) if call.value & TID_MASK == libc::EBUSY as u32 => call.on(LockKind::Mutex, 4),
        Some(Libc::Musl) => call.on(LockKind::Mutex, 4).owned_at(4),
        None => call.on(LockKind::Mutex, 0),
    }
}

/// For a stack that names no primitive. Any counter can hold any value, so little is certain.
fn by_value(libc: Option<Libc>, call: FutexCall) -> FutexWait {
    match (libc, call.command(), call.value) {
        (Some(_), LOCK_PI | LOCK_PI2, _) => pthread_mutex(libc, call),
        (None, LOCK_PI | LOCK_PI2, _) => call.on(LockKind::Mutex, 0).owned_at(0),
        (Some(Libc::Glibc), WAIT, WAITERS..) => pthread_mutex(libc, call),
        (Some(Libc::Glibc), WAIT, 2) => call.on(LockKind::Mutex, 0),
        (Some(Libc::Glibc), WAIT_BITSET, 4..WAITERS) if call.is_shared() => FutexWait::new(LockKind::Join),

        _ => call.on(LockKind::Futex, 0),
    }
}

fn go_runtime(call: FutexCall) -> FutexWait {
    match call.value {
        0 => FutexWait { class_hint: Some("Go scheduler"), ..FutexWait::new(LockKind::Park) },
        _ => FutexWait { class_hint: Some("Go runtime"), ..FutexWait::new(LockKind::Futex) },
    }
}
