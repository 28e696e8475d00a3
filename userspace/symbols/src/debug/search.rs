//! Finds separate debug files where gdb would, and never accepts one from another build.

use super::Dwarf;
use crate::Options;
use crate::cache::Cache;
use crate::elf::Elf;
use crate::elf::records::{c_string, hexadecimal};
use rustc_hash::FxHashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, OnceLock};

const SYSTEM_DIRECTORY: &str = "/usr/lib/debug";

pub struct DebugSearch {
    given: Vec<PathBuf>,
    system: Vec<PathBuf>,
    /// As `DEBUGINFOD_URLS` lists them.
    servers: Option<String>,
    /// Every ELF file under the given directories, by build id.
    index: OnceLock<FxHashMap<String, Vec<PathBuf>>>,
    /// What was parsed lately, by the key of its image.
    pub(super) small_files: Mutex<Cache<u64, Option<Arc<Dwarf>>, 32>>,
}

impl DebugSearch {
    pub fn new(options: &Options) -> Self {
        let system = match std::env::var_os("LOCKSCOPE_DEBUG_PATH") {
            Some(list) => std::env::split_paths(&list).filter(|path| path.is_absolute()).collect(),
            None => vec![SYSTEM_DIRECTORY.into()],
        };
        let servers = options.debuginfod.clone().or_else(|| std::env::var("DEBUGINFOD_URLS").ok());
        let servers = servers.filter(|urls| !urls.trim().is_empty());
        Self { system, servers, ..Self::only(&options.debug_dirs) }
    }

    pub fn only(directories: &[PathBuf]) -> Self {
        Self {
            given: directories.to_vec(),
            system: Vec::new(),
            servers: None,
            index: OnceLock::new(),
            small_files: Mutex::default(),
        }
    }

    /// Our directories, then the system's as the target sees them.
    fn directories(&self, root: Option<&Path>) -> Vec<PathBuf> {
        let inside = root.into_iter().flat_map(|root| self.system.iter().map(|path| under(root, path)));
        self.given.iter().chain(&self.system).cloned().chain(inside).collect()
    }

    pub fn by_build_id(&self, id: &str, root: Option<&Path>) -> Option<Elf> {
        let (head, tail) = id.split_at_checked(2).filter(|_| id.bytes().all(|b| b.is_ascii_hexdigit()))?;
        let usual =
            self.directories(root).into_iter().map(|d| d.join(format!(".build-id/{head}/{tail}.debug")));
        let indexed = std::iter::once_with(|| self.index().get(id).cloned().unwrap_or_default()).flatten();
        let files = usual.chain(indexed).filter_map(|path| Elf::open(&path));
        let mut with_symbols = None;
        for file in files.filter(|file| file.build_id.as_deref() == Some(id)) {
            if file.section(".debug_info").is_some() {
                return Some(file);
            }
            with_symbols = with_symbols.or(file.section(".symtab").is_some().then_some(file));
        }
        with_symbols
    }

    fn index(&self) -> &FxHashMap<String, Vec<PathBuf>> {
        const MAX_ENTRIES: usize = 50_000;
        self.index.get_or_init(|| {
            let mut index = FxHashMap::<_, Vec<_>>::default();
            let mut queue: std::collections::VecDeque<_> =
                self.given.iter().map(|path| (path.clone(), true)).collect();
            for _ in 0..MAX_ENTRIES {
                let Some((path, may_enter)) = queue.pop_front() else { break };
                if may_enter && let Ok(entries) = std::fs::read_dir(&path) {
                    queue.extend(
                        entries.flatten().map(|e| (e.path(), e.file_type().is_ok_and(|t| t.is_dir()))),
                    );
                } else if let Some(id) = Elf::open(&path).and_then(|file| file.build_id) {
                    index.entry(id).or_default().push(path);
                }
            }
            index
        })
    }

    pub fn local(&self, file: &Elf, path: &Path, root: Option<&Path>) -> Option<Elf> {
        let by_id = file.build_id.as_ref().and_then(|id| self.by_build_id(id, root));
        by_id.or_else(|| self.by_link(file, path.parent()?, root))
    }

    fn by_link(&self, file: &Elf, home: &Path, root: Option<&Path>) -> Option<Elf> {
        let link = file.section_data(".gnu_debuglink")?;
        let name = Path::new(OsStr::from_bytes(c_string(&link, 0))).file_name()?;
        let checksum = u32::from_le_bytes(*link.last_chunk()?);
        let homes = root.map(|root| under(root, home)).into_iter().chain([home.to_owned()]);
        let beside = homes.flat_map(|home| [home.join(".debug"), home]);
        let elsewhere = self.directories(root).into_iter().flat_map(|d| [under(&d, home), d]);
        beside.chain(elsewhere).filter_map(|directory| Elf::open(&directory.join(name))).find(|found| {
            match file.build_id {
                Some(_) => found.build_id == file.build_id && found.section(".symtab").is_some(),
                None => found.bytes.crc32() == Some(checksum),
            }
        })
    }

    /// The file into which `dwz` moved what several debug files share.
    pub fn supplement(&self, file: &Elf, root: Option<&Path>) -> Option<Elf> {
        let link = file.section_data(".gnu_debugaltlink")?;
        let name = c_string(&link, 0);
        let (path, id) = (Path::new(OsStr::from_bytes(name)), hexadecimal(link.get(name.len() + 1..)?));
        let shared = path.components().skip_while(|part| part.as_os_str() != ".dwz").collect::<PathBuf>();
        let paths = self.directories(root).into_iter().map(|d| d.join(&shared)).chain([path.to_owned()]);
        let mut files = paths.filter_map(|path| Elf::open(&path));
        let by_path = files.find(|found| found.build_id.as_ref() == Some(&id));
        by_path.or_else(|| self.by_build_id(&id, root)).or_else(|| self.download(&id))
    }

    /// Only when a server is given. The standard client keeps the cache and honours its settings.
    pub fn download(&self, id: &str) -> Option<Elf> {
        let servers = self.servers.as_ref().filter(|_| id.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
        let mut find = Command::new("debuginfod-find");
        find.env("DEBUGINFOD_URLS", servers);
        find.args(["debuginfo", id]).stdin(Stdio::null()).stderr(Stdio::null());
        if std::env::var_os("DEBUGINFOD_TIMEOUT").is_none() {
            // Its default of 90 s for each file would stall a live view.
            find.env("DEBUGINFOD_TIMEOUT", "5");
        }
        let output = find.output().ok().filter(|output| output.status.success())?;
        let file = Elf::open(Path::new(OsStr::from_bytes(output.stdout.trim_ascii_end())))?;
        (file.build_id.as_deref() == Some(id)).then_some(file)
    }
}

fn under(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}
