//! What a process has mapped, and the files behind it.

use crate::debug::DebugSearch;
use crate::elf::{Bytes, Elf};
use crate::image::Image;
use crate::maps::{Region, VDSO, has_ended, read_regions};
use rustc_hash::FxHashMap;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

/// Until then, a program that runs again and again is spared being named anew.
pub const CLOSED_BEFORE_SWEEP: usize = 512;

/// One process image; it changes on exec, and when a library is loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SpaceId(pub u64);

#[derive(Clone)]
struct Code {
    region: Region,
    /// The file, and what to take from an address in the process to get one in the file.
    file: Option<(Arc<Image>, u64)>,
}

impl Code {
    fn is_unreadable(&self) -> bool {
        let Region { name, shared, .. } = &self.region;
        self.file.is_none() && !shared && name.starts_with('/') && !name.starts_with("/memfd:")
    }
}

#[derive(Clone, Default)]
pub struct AddressSpace {
    /// Names what is mapped. Spaces that share it share their cached results.
    pub version: u64,
    pid: u32,
    code: Arc<[Code]>,
    shared: Arc<[Region]>,
    shared_read_at: Option<Instant>,
}

impl AddressSpace {
    /// Returns whether known code has gone.
    pub fn refresh(&mut self, pid: u32, files: &mut Files) -> io::Result<bool> {
        let (directory, regions) = read_regions(pid)?;
        let (code, shared): (Vec<_>, Vec<_>) = regions.into_iter().partition(|region| region.executable);
        (self.pid, self.shared) = (pid, shared.into());
        if code.iter().eq(self.code.iter().map(|known| &known.region)) {
            return Ok(false);
        }
        let survives = |old: &Region| {
            let same = code.iter().filter(|new| new.contents() == old.contents());
            let overlap = same.map(|new| new.end.min(old.end).saturating_sub(new.start.max(old.start)));
            overlap.sum::<u64>() == old.end - old.start
        };
        let replaced = !self.code.iter().all(|known| survives(&known.region));
        let code = code.into_iter().map(|region| {
            let known = self.code_at(region.start).filter(|old| old.region.contents() == region.contents());
            let file = known.and_then(|old| old.file.clone()).or_else(|| files.place(&directory, &region));
            Code { region, file }
        });
        let code: Arc<[Code]> = code.collect();
        // The process has ended meanwhile, and its files are not to blame.
        if code.iter().any(Code::is_unreadable) && has_ended(&directory) {
            return Err(io::Error::from_raw_os_error(libc::ESRCH));
        }
        self.code = code;
        files.versions += 1;
        self.version = files.versions;
        Ok(replaced)
    }

    fn code_at(&self, address: u64) -> Option<&Code> {
        let code = self.code.get(self.code.partition_point(|code| code.region.end <= address))?;
        code.region.contains(address).then_some(code)
    }

    pub fn covers(&self, address: u64) -> bool {
        self.code_at(address).is_some()
    }

    /// The file that holds this code, and the address in it.
    pub fn locate(&self, address: u64) -> Option<(&Arc<Image>, u64)> {
        let (image, bias) = self.code_at(address)?.file.as_ref()?;
        Some((image, address.wrapping_sub(*bias)))
    }

    /// Likewise for each frame of a stack. A return address counts as the call before it.
    pub fn locate_stack(&self, addresses: &[u64]) -> impl Iterator<Item = Option<(&Arc<Image>, u64)>> {
        addresses
            .iter()
            .enumerate()
            .map(|(index, address)| self.locate(address.wrapping_sub((index > 0).into())))
    }

    /// Likewise for a static variable. `.bss` is mapped from no file, so the program headers decide.
    pub fn locate_variable(&self, address: u64) -> Option<(&Arc<Image>, u64)> {
        let files = self.code.iter().filter_map(|code| code.file.as_ref());
        files
            .map(|(image, bias)| (image, address.wrapping_sub(*bias)))
            .find(|(i, at)| i.elf.has_variable_at(*at))
    }

    pub fn images(&self) -> impl Iterator<Item = &Arc<Image>> {
        self.code.iter().filter_map(|code| Some(&code.file.as_ref()?.0))
    }

    /// Files with code that could not be opened, or are not 64-bit ELF.
    pub fn unreadable(&self) -> impl Iterator<Item = &str> {
        self.code.iter().filter(|code| code.is_unreadable()).map(|code| code.region.name.as_str())
    }

    /// The device, inode and offset of shared memory, which are the same in every process.
    pub fn shared_place(&self, address: u64) -> Option<(u64, u64, u64)> {
        let region = self.shared.iter().find(|region| region.contains(address))?;
        Some((region.device, region.inode, region.offset.wrapping_add(address - region.start)))
    }

    /// Shared memory may have been mapped since the last refresh, which only new code brings about.
    pub fn look_for_shared(&mut self, address: u64) {
        let recently = self.shared_read_at.is_some_and(|at| at.elapsed() < Duration::from_millis(250));
        if recently || self.shared_place(address).is_some() {
            return;
        }
        self.shared_read_at = Some(Instant::now());
        if let Ok((_, regions)) = read_regions(self.pid) {
            // After an exec, or once the pid is reused, the regions are someone else's.
            if self.code.first().is_some_and(|code| regions.contains(&code.region)) {
                self.shared = regions.into_iter().filter(|region| region.shared).collect();
            }
        }
    }
}

#[derive(PartialEq, Eq, Hash, Default)]
struct FileKey {
    name: String,
    device: u64,
    inode: u64,
    size: u64,
    modified: (i64, i64),
}

/// The open files. Each lives as long as some process maps it.
pub struct Files {
    search: Arc<DebugSearch>,
    open: FxHashMap<FileKey, Weak<Image>>,
    versions: u64,
}

impl Files {
    pub fn new(search: DebugSearch) -> Self {
        Self { search: Arc::new(search), open: FxHashMap::default(), versions: 0 }
    }

    /// Gives whether it was worth doing, as many files have been closed since it was last done.
    pub fn sweep(&mut self) -> bool {
        let closed = self.open.values().filter(|image| image.strong_count() == 0).count();
        if closed >= CLOSED_BEFORE_SWEEP {
            self.open.retain(|_, image| image.strong_count() > 0);
        }
        closed >= CLOSED_BEFORE_SWEEP
    }

    fn place(&mut self, process: &Path, region: &Region) -> Option<(Arc<Image>, u64)> {
        let image = self.image(process, region)?;
        let bias = image.elf.bias(region)?;
        Some((image, bias))
    }

    fn image(&mut self, process: &Path, region: &Region) -> Option<Arc<Image>> {
        let (name, root) = (&region.name, process.join("root"));
        if name == VDSO {
            let key = FileKey { name: name.clone(), ..FileKey::default() };
            return self.open(key, root, || Elf::parse(Bytes::vdso(region.end - region.start)));
        }
        region.files(process).find_map(|(path, file)| {
            let (device, inode, size) = (file.dev(), file.ino(), file.size());
            let key = FileKey {
                name: name.clone(),
                device,
                inode,
                size,
                modified: (file.mtime(), file.mtime_nsec()),
            };
            self.open(key, root.clone(), || Elf::open(&path))
        })
    }

    fn open(
        &mut self,
        key: FileKey,
        root: PathBuf,
        read: impl FnOnce() -> Option<Elf>,
    ) -> Option<Arc<Image>> {
        if let Some(image) = self.open.get(&key).and_then(Weak::upgrade) {
            return Some(image);
        }
        let elf = read()?;
        let image = Arc::new(Image::new(elf, &key.name, Some(root), self.search.clone()));
        self.open.insert(key, Arc::downgrade(&image));
        Some(image)
    }
}
