//! Whose lock it is. Most people can change neither the kernel nor a package, but they can change how they use it.

use super::diagnosis::Kind;
use super::places;
use lockscope_model::places::{file_name, is_packaged};
use lockscope_model::report::Lock;
use lockscope_model::{Frame, LockKind, Space, WaitSource, pattern};

/// These run the user's own code, and take its locks for it. Their plain mutexes are their own.
const INTERPRETERS: [&str; 9] =
    ["python*", "libpython*", "perl*", "libperl*", "ruby*", "libruby*", "php*", "libjvm.so", "flock"];

const SETTINGS: &str = "Look in the program's settings for fewer threads or more partitions, or spread the load over several instances.";

fn is_interpreter(file: &str) -> bool {
    INTERPRETERS.iter().any(|name| pattern::matches(name, file))
}

/// Whether no code on the way to the lock is the user's.
pub(super) fn has_packaged_caller(lock: &Lock) -> bool {
    let modules = places::way(lock).into_iter().flat_map(|stack| stack.frames()).filter_map(Frame::module);
    let mut files = modules.map(|module| &*module.path).filter(|path| path.starts_with('/')).peekable();
    files.peek().is_some() && files.all(|path| is_packaged(path) && !is_interpreter(file_name(path)))
}

/// What can be done from outside, or null for a lock in the user's own code.
pub(super) fn remedy_for_users(lock: &Lock, kind: Kind) -> Option<String> {
    // Whoever has put the probe header into a lock can change it.
    if lock.wait_source == WaitSource::ProbeHeader {
        return None;
    }
    let owner = match lock.space {
        Space::Kernel => "the kernel",
        Space::User => file_name(lock.file.as_ref().filter(|path| is_packaged(path))?),
    };
    if is_interpreter(owner) && !matches!(lock.kind, LockKind::Mutex | LockKind::Rwlock | LockKind::Spinlock)
    {
        return None;
    }
    let from = places::way_in(lock).map(|way| format!(", and is reached from {way}")).unwrap_or_default();
    let is_library = owner.contains(".so");
    let (from, step) = match (kind, lock.space) {
        (Kind::Stuck, _) => (
            "",
            "Check that no caller breaks its rules, as in a signal handler or after a fork. If none does, report \
             these stacks to its maintainers.",
        ),
        (Kind::HotShard, _) => (
            "",
            "Ask for the hot key less often, as by caching it in its users, or spread it over several keys.",
        ),
        _ if has_packaged_caller(lock) && (is_library || lock.space == Space::Kernel) => (&*from, SETTINGS),
        (_, Space::Kernel) => (
            &*from,
            "Make fewer such calls, or give each thread its own file, directory, pipe or socket to make them on.",
        ),
        _ if is_library => (
            &*from,
            "Make that call less often, as by keeping its result, or give each thread its own handle or process.",
        ),
        _ => ("", SETTINGS),
    };
    Some(format!("The lock belongs to {owner}{from}. {step}"))
}
