//! Tells functions that only pass a lock on from those that use it.

use crate::names::plain;
use crate::primitives::Rule;
use lockscope_model::pattern::matches;
use std::path::PathBuf;

#[derive(Clone, Debug)]
pub struct Wrappers {
    patterns: Vec<String>,
    built_in: usize,
}

impl Wrappers {
    /// The built-in list, the configuration files that exist, and `extra`.
    pub fn new(extra: &[String]) -> Self {
        let mut wrappers = Self::built_in();
        for bytes in configuration_files().filter_map(|path| std::fs::read(path).ok()) {
            wrappers.extend(&encoding_rs::UTF_8.decode(&bytes).0);
        }
        extra.iter().for_each(|pattern| wrappers.extend(pattern));
        wrappers
    }

    fn built_in() -> Self {
        let mut wrappers = Self { patterns: Vec::new(), built_in: 0 };
        wrappers.extend(include_str!("../data/wrappers.txt"));
        wrappers.built_in = wrappers.patterns.len();
        wrappers
    }

    fn extend(&mut self, list: &str) {
        for line in list.trim_start_matches('\u{feff}').split(['\n', '\r']) {
            let line = line.trim();
            // A `#` inside a word is part of a name, as in `{lambda()#1}`.
            let comment =
                line.match_indices('#').find(|(at, _)| !line[..*at].ends_with(|c: char| !c.is_whitespace()));
            let pattern = line[..comment.map_or(line.len(), |(at, _)| at)].trim().trim_matches(['"', '\'']);
            let pattern = match pattern.rsplit_once('(') {
                Some((name, _parameters)) if pattern.ends_with(')') && !name.ends_with("operator") => name,
                _ => pattern,
            };
            if !pattern.is_empty() {
                self.patterns.push(plain(pattern.trim_end()));
            }
        }
    }

    /// The patterns that the user gave.
    pub fn configured(&self) -> &[String] {
        &self.patterns[self.built_in..]
    }

    pub fn contains(&self, function: &str) -> bool {
        let path = plain(function);
        ends_in_lock(&path)
            || is_guard(function, &path)
            || self.patterns.iter().any(|pattern| matches(pattern, &path))
            || Rule::of(&path).is_some()
    }

    pub fn contains_foreign(&self, function: &str) -> bool {
        ends_in_lock(function) || self.configured().iter().any(|pattern| matches(pattern, &plain(function)))
    }
}

fn configuration_files() -> impl Iterator<Item = PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let personal = variable("XDG_CONFIG_HOME").or_else(|| Some(variable("HOME")?.join(".config")));
    [Some(PathBuf::from("/etc")), personal].into_iter().flatten().map(|base| base.join("lockscope/wrappers"))
}

pub fn takes_a_lock_by_name(function: &str) -> bool {
    let path = plain(function);
    ends_in_lock(&path) && !path.to_lowercase().ends_with("unlock")
}

/// `take_lock`, `Mutex::Unlock` and `spinTryLock`, but not `read_block`, `Clock` or `sync_under_lock`.
fn ends_in_lock(name: &str) -> bool {
    const OF_WORK: [&str; 6] = ["_under_", "_with_", "_without_", "_holding_", "_inside_", "_outside_"];
    if name.strip_suffix("lock").is_some_and(|before| OF_WORK.iter().any(|word| before.ends_with(word))) {
        return false;
    }
    ["lock", "unlock", "trylock"].iter().any(|word| {
        let Some((before, last)) =
            name.len().checked_sub(word.len()).and_then(|at| name.split_at_checked(at))
        else {
            return false;
        };
        let starts_a_word = match before.chars().next_back() {
            Some(previous) if previous.is_alphabetic() => {
                let capital = last.starts_with(char::is_uppercase);
                capital && (previous.is_lowercase() || last.ends_with(char::is_lowercase))
            }
            _ => true,
        };
        starts_a_word && last.eq_ignore_ascii_case(word)
    })
}

/// The constructor or destructor of a type such as `lock_guard`, `MutexLock` or `RwLockReadGuard`.
fn is_guard(function: &str, path: &str) -> bool {
    let guards = |name: &str| {
        let lower = name.to_ascii_lowercase();
        ends_in_lock(name)
            || lower.ends_with("guard")
            || (lower.ends_with("locker") && !lower.ends_with("blocker"))
    };
    let mut parts = path.rsplit("::");
    match (parts.next().unwrap_or_default(), parts.next()) {
        ("drop_in_place", _) => function.split_once('<').is_some_and(|(_, dropped)| {
            guards(
                plain(dropped.strip_suffix('>').unwrap_or(dropped)).rsplit("::").next().unwrap_or_default(),
            )
        }),
        (method, Some(owner)) => {
            guards(owner) && (method.trim_start_matches('~') == owner || matches!(method, "new" | "drop"))
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrappers_are_known_by_shape() {
        let wrappers = Wrappers::built_in();
        for function in [
            "lock",
            "take_lock",
            "db::with_lock",
            "db::Latch::Unlock",
            "spinTryLock",
            "RWLock",
            "TABLE_LOCK",
            "__pthread_mutex_unlock_usercnt",
            "std::lock_guard<std::mutex>::~lock_guard",
            "db::MutexLock::MutexLock",
            "core::ptr::drop_in_place<app::TableGuard<u64>>",
            "<app::TableGuard<T> as core::ops::drop::Drop>::drop",
        ] {
            assert!(wrappers.contains(function), "{function}");
        }
        for function in [
            "read_block",
            "Clock",
            "READ_BLOCK",
            "db::Block::Block",
            "lock_table_scan",
            "deadlock",
            "sync_under_lock",
            "core::ptr::drop_in_place<app::Table>",
            "run<std::unique_lock>",
            "größe",
        ] {
            assert!(!wrappers.contains(function), "{function}");
        }
    }

    #[test]
    fn a_list_reads_as_people_type_it() {
        let mut wrappers = Wrappers::built_in();
        wrappers.extend("\u{feff}__grab\r\n\r\n  # ours\r\n\t\"db::Latch<T>::enter(int)\"  # hot\r\nlatch_*");
        for function in ["__grab", "db::Latch<long>::enter", "latch_get"] {
            assert!(wrappers.contains(function), "{function}");
        }
        assert!(!wrappers.contains("ours") && !wrappers.contains("grab_all"));
    }
}
