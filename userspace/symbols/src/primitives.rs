//! The functions whose futex waits have a known meaning.

use lockscope_model::pattern::matches;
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
    /// Sleeps on the lock's first word.
    Mutex,
    RustRead,
    RustWrite,
    Condvar,
    Park,
    QueuedMutex,
    QueuedRead,
    QueuedWrite,
    QueuedCondvar,
    /// Waits for a condition by way of a mutex's slow path.
    Condition,
    /// Python's interpreter lock, which is built on a condition variable.
    Gil,
}

static TABLE: LazyLock<Vec<(Primitive, &str)>> = LazyLock::new(|| {
    let lines = include_str!("../data/primitives.txt").lines().filter(|line| !line.starts_with('#'));
    let rows = lines.filter_map(|line| line.split_once(' '));
    rows.map(|(meaning, pattern)| (meaning.parse().expect("a known meaning"), pattern.trim())).collect()
});

impl Primitive {
    /// `path` is as `names::plain` gives it.
    pub fn of(path: &str) -> Option<Self> {
        let (primitive, _) = TABLE.iter().find(|(_, pattern)| matches(pattern, path))?;
        let releases = ["unlock", "unpark"].iter().any(|word| path.contains(word));
        (!releases).then_some(*primitive)
    }

    pub fn takes_a_lock(self) -> bool {
        use Primitive::*;
        !matches!(
            self,
            PthreadCond
                | Join
                | Barrier
                | Semaphore
                | Once
                | Condvar
                | Park
                | QueuedCondvar
                | Condition
                | Gil
        )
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
    Primitive::of(path)
        .map_or_else(|| HELPERS.iter().any(|pattern| matches(pattern, path)), Primitive::takes_a_lock)
}

/// The class of a lock of the C library's own that is taken under this function.
pub fn internal_class(path: &str) -> Option<&'static str> {
    const ALLOCATOR: &str = "malloc calloc realloc free cfree *memalign aligned_alloc int_free* arena_get*";
    const STREAMS: &str =
        "*printf *printf_chk puts fputs putc fputc putchar fwrite fread fflush fgets flockfile IO_*";
    let among = |patterns: &str| patterns.split(' ').any(|pattern| matches(pattern, path));
    among(ALLOCATOR).then_some("malloc arena").or_else(|| among(STREAMS).then_some("stdio stream"))
}
