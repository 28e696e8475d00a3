//! The paths of files, by the ids that the programs give them.

use lockscope_model::{LockIdentity, LockKind, Space};
use lockscope_probe::abi::file_path_event;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Past this many, those that have lain unused for some intervals are forgotten.
const MAX_PATHS: usize = 16_384;
const INTERVALS_KEPT: u64 = 4;
/// For a path that was lost, or a descriptor that was closed meanwhile.
const UNKNOWN: &str = "[unknown file]";
const TEMPORARY_FOLDERS: [&str; 3] = ["/tmp/", "/var/tmp/", "/dev/shm/"];

#[derive(Default)]
pub(super) struct Paths {
    /// With the interval in which each was last used.
    by_id: FxHashMap<u64, (Arc<LockIdentity>, u64)>,
    interval: u64,
}

fn path_of(event: &file_path_event) -> String {
    let names = event.names.get(..event.length as usize).unwrap_or_default();
    let names = names.split(|&byte| byte == 0).filter(|name| !name.is_empty());
    let names: Vec<_> = names.rev().map(String::from_utf8_lossy).collect();
    let path = format!("{}/{}", if event.is_whole == 0 { "…" } else { "" }, names.join("/"));
    path.strip_suffix("-shm").filter(|_| event.is_wal_index != 0).unwrap_or(&path).to_owned()
}

/// A path that may be made up for each run has no stable id, so `check` also matches it by its callers.
pub(super) fn identity(path: &str) -> Arc<LockIdentity> {
    let may_vary = !path.starts_with('/')
        || TEMPORARY_FOLDERS.iter().any(|folder| path.starts_with(folder))
        || path.as_bytes().windows(2).any(|pair| pair.iter().all(u8::is_ascii_digit));
    Arc::new(LockIdentity { id_stable: !may_vary, ..LockIdentity::named(Space::User, LockKind::File, path) })
}

impl Paths {
    pub fn add(&mut self, event: &file_path_event) {
        self.by_id.insert(event.id, (identity(&path_of(event)), self.interval));
    }

    pub fn get(&mut self, id: u64) -> Arc<LockIdentity> {
        let Some((known, used)) = self.by_id.get_mut(&id) else { return identity(UNKNOWN) };
        *used = self.interval;
        known.clone()
    }

    /// Once an interval. Gives the ids that are forgotten.
    pub fn age(&mut self) -> Vec<u64> {
        self.interval += 1;
        if self.by_id.len() <= MAX_PATHS {
            return Vec::new();
        }
        self.by_id
            .extract_if(|_, (_, used)| self.interval - *used > INTERVALS_KEPT)
            .map(|(id, _)| id)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use lockscope_probe::Plain;

    fn event(id: u64, names: &[u8]) -> file_path_event {
        let mut event = file_path_event::read(&[0; size_of::<file_path_event>()]).unwrap();
        event.names[..names.len()].copy_from_slice(names);
        file_path_event { id, length: names.len() as u32, is_whole: 1, ..event }
    }

    #[test]
    fn a_path_reads_from_the_root_and_a_wal_index_stands_for_its_database() {
        let index = event(1, b"shop.db-shm\0caf\xe9\0srv\0");
        assert_eq!(path_of(&index), "/srv/caf\u{fffd}/shop.db-shm");
        assert_eq!(
            path_of(&file_path_event { is_wal_index: 1, is_whole: 0, ..index }),
            "…/srv/caf\u{fffd}/shop.db"
        );
        assert_eq!(path_of(&event(1, b"")), "/");
    }

    #[test]
    fn only_a_path_that_the_next_run_will_have_too_has_a_stable_id() {
        for path in ["/var/lib/dpkg/lock", "/srv/shop.sqlite3"] {
            assert!(identity(path).id_stable, "{path}");
        }
        for path in ["/tmp/tmp.kQzW/lock", "/srv/jobs/4711/lock", "…/lock", UNKNOWN] {
            assert!(!identity(path).id_stable, "{path}");
        }
    }

    #[test]
    fn of_too_many_paths_those_in_use_stay() {
        let mut paths = Paths::default();
        (0..=MAX_PATHS as u64).for_each(|id| paths.add(&event(id, b"lock\0")));
        let forgotten = (0..=INTERVALS_KEPT).map(|_| (paths.get(7), paths.age()).1.len()).sum::<usize>();
        assert_eq!((forgotten, &*paths.get(7).name, &*paths.get(8).name), (MAX_PATHS, "/lock", UNKNOWN));
    }
}
