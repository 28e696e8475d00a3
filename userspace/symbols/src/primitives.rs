//! The functions whose futex waits have a known meaning.

use crate::image::Libc;
use lockscope_model::pattern::matches;
use serde::Deserialize;
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Primitive {
    PthreadMutex,
    PthreadRead,
    PthreadWrite,
    PthreadCond,
    PthreadSpin,
    Join,
    Barrier,
    Semaphore,
    /// A lock of the C library's own.
    Internal,
    Once,
    /// This and the next three sleep on the lock's first word.
    Mutex,
    Spinlock,
    Read,
    Write,
    WriteSecondWord,
    Condvar,
    Park,
    QueuedMutex,
    QueuedRead,
    QueuedWrite,
    QueuedCondvar,
    /// Waits for a condition by way of a mutex's slow path.
    Condition,
    /// A database's lock, for which a thread waits on a condition variable of its own.
    Transaction,
    /// Waits until another thread has finished a write.
    Io,
    /// A variable whose words stand in for those of unrelated objects.
    SharedWord,
}

/// What one line says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule {
    pub primitive: Primitive,
    pub class: Option<&'static str>,
}

#[derive(Debug)]
struct Line {
    primitive: Primitive,
    pattern: String,
    class: Option<String>,
}

/// Lines in the form of `primitives.txt`.
#[derive(Debug, Default, Deserialize)]
#[serde(try_from = "String")]
pub struct Rules(Vec<Line>);

impl TryFrom<String> for Rules {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parse = |line: &str| {
            let (meaning, rest) = line.split_once(' ')?;
            let mut parts = rest.split(" = ").map(|part| part.trim().to_owned());
            Some(Line { primitive: meaning.parse().ok()?, pattern: parts.next()?, class: parts.next() })
        };
        let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        let lines = lines.map(|line| parse(line).ok_or_else(|| format!("no known meaning in `{line}`")));
        lines.collect::<Result<_, _>>().map(Self)
    }
}

impl Rules {
    /// `path` is as `names::plain` gives it.
    pub fn find(&'static self, path: &str) -> Option<Rule> {
        let line = self.0.iter().find(|line| matches(&line.pattern, path))?;
        let releases = ["unlock", "unpark"].iter().any(|word| path.contains(word));
        (!releases).then(|| line.rule())
    }
}

impl Line {
    fn rule(&'static self) -> Rule {
        Rule { primitive: self.primitive, class: self.class.as_deref() }
    }
}

static GENERAL: LazyLock<Rules> = LazyLock::new(|| {
    include_str!("../data/primitives.txt").to_owned().try_into().expect("a test reads the primitives")
});

impl Rule {
    pub fn of(path: &str) -> Option<Self> {
        GENERAL.find(path)
    }

    /// By the arguments of a template, in a function's full name.
    pub fn of_instance(name: &str) -> Option<Self> {
        GENERAL
            .0
            .iter()
            .find(|line| line.pattern.contains('<') && matches(&line.pattern, name))
            .map(Line::rule)
    }

    pub fn of_variable(path: &str) -> Option<Self> {
        GENERAL.find(&format!("&{path}"))
    }

    /// What a wait means if `outer` led to it. Most functions that are further out change nothing.
    pub fn under(self, outer: Self) -> Self {
        use Primitive::*;
        match (self.primitive, outer.primitive) {
            (QueuedMutex, Condition | QueuedRead | QueuedWrite) | (Write, Read) => outer,
            (PthreadCond | Semaphore, Park) => outer,
            (PthreadCond | Semaphore | Park, Mutex | QueuedMutex | Transaction | Io) => outer,
            (PthreadMutex, Mutex) => Self { class: outer.class, ..self },
            (inner, same) if inner == same => Self { class: outer.class.or(self.class), ..self },
            _ => self,
        }
    }
}

impl Primitive {
    /// Whether its first argument is a lock, and its CPU time is the cost of that lock.
    pub fn takes_a_lock(self) -> bool {
        use Primitive::*;
        let of_pthreads = matches!(self, PthreadMutex | PthreadRead | PthreadWrite | PthreadSpin | Internal);
        let is_queued = matches!(self, QueuedMutex | QueuedRead | QueuedWrite);
        of_pthreads || is_queued || matches!(self, Mutex | Spinlock | Read | Write | WriteSecondWord)
    }
}

/// Whether CPU time in this function is spent on taking or releasing a lock.
pub fn is_lock_code(path: &str) -> bool {
    const HELPERS: [&str; 9] = [
        "lll_*",
        "pthread_mutex_*lock*",
        "pthread_rwlock_*lock*",
        "pthread_spin_*lock",
        "std::sys::*Mutex::*",
        "std::sys::*RwLock::*",
        "parking_lot::raw_*",
        "absl::Mutex::*",
        "mtx_unlock",
    ];
    let is_helper = || HELPERS.iter().any(|pattern| matches(pattern, path));
    Rule::of(path).map_or_else(is_helper, |rule| rule.primitive.takes_a_lock())
}

/// A sort of lock of the C library's own.
#[derive(Clone, Copy)]
pub enum InternalClass {
    Allocator,
    Stream,
}

impl InternalClass {
    pub fn name(self, libc: Option<Libc>) -> &'static str {
        match self {
            Self::Allocator if libc == Some(Libc::Musl) => "musl malloc",
            Self::Allocator => "malloc arena",
            Self::Stream => "stdio stream",
        }
    }
}

/// That of the lock that is taken under this function.
pub fn internal_class(path: &str) -> Option<InternalClass> {
    const ALLOCATOR: &str = "malloc calloc realloc free cfree *memalign aligned_alloc int_free* arena_get*";
    const STREAMS: &str =
        "*printf *printf_chk puts fputs putc fputc putchar fwrite fread fflush fgets flockfile IO_*";
    let among = |patterns: &str| patterns.split(' ').any(|pattern| matches(pattern, path));
    among(ALLOCATOR).then_some(InternalClass::Allocator).or(among(STREAMS).then_some(InternalClass::Stream))
}
