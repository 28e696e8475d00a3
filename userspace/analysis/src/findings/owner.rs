//! Whose lock it is. Most people can change neither the kernel nor a package, but they can change how they use it.

use super::diagnosis::Kind;
use super::places;
use lockscope_model::places::{file_name, is_packaged};
use lockscope_model::report::Lock;
use lockscope_model::{Space, WaitSource, pattern};

/// These take locks for the user's own code.
const INTERPRETERS: [&str; 9] =
    ["python*", "libpython*", "perl*", "libperl*", "ruby*", "libruby*", "php*", "libjvm.so", "flock"];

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
    if INTERPRETERS.iter().any(|name| pattern::matches(name, owner)) {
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
        (_, Space::Kernel) => (
            &*from,
            "Make fewer such calls, or give each thread its own file, directory, pipe or socket to make them on.",
        ),
        _ if is_library => (
            &*from,
            "Make that call less often, as by keeping its result, or give each thread its own handle or process.",
        ),
        _ => (
            "",
            "Look in its settings for fewer threads or more partitions, or spread the load over several instances.",
        ),
    };
    Some(format!("The lock belongs to {owner}{from}. {step}"))
}
