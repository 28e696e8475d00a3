//! The regions of a process that hold code or are shared.

use procfs::FromBufRead;
use procfs::process::{MMPermissions, MMapPath, MemoryMap, MemoryMaps};
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub const VDSO: &str = "[vdso]";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    pub start: u64,
    pub end: u64,
    pub executable: bool,
    pub shared: bool,
    pub offset: u64,
    pub device: u64,
    pub inode: u64,
    /// The path that its file has or had, [`VDSO`], or nothing.
    pub name: String,
}

/// `process` is its directory in `/proc`.
pub(crate) fn has_ended(process: &Path) -> bool {
    process.join("exe").metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}

impl Region {
    fn new(map: MemoryMap) -> Option<Self> {
        let executable = map.perms.contains(MMPermissions::EXECUTE);
        let shared = map.perms.contains(MMPermissions::SHARED);
        let name = match &map.pathname {
            MMapPath::Path(path) => path.to_str().unwrap_or_default(),
            MMapPath::Vdso => VDSO,
            _ => "",
        };
        (executable || shared).then(|| Self {
            start: map.address.0,
            end: map.address.1,
            executable,
            shared,
            offset: map.offset,
            device: (map.dev.0 as u64) << 32 | map.dev.1 as u64,
            inode: map.inode,
            name: name.strip_suffix(" (deleted)").unwrap_or(name).to_owned(),
        })
    }

    /// Equal for two regions that put the same bytes at the same addresses.
    pub fn contents(&self) -> (u64, u64, u64) {
        (self.device, self.inode, if self.inode == 0 { 0 } else { self.start.wrapping_sub(self.offset) })
    }

    /// A path to the very file that is mapped, given the process's directory in `/proc`.
    pub fn file(&self, process: &Path) -> Option<(PathBuf, Metadata)> {
        self.files(process).next()
    }

    /// All such paths. The last serves only once the process has ended.
    pub(crate) fn files(&self, process: &Path) -> impl Iterator<Item = (PathBuf, Metadata)> {
        // Only the first needs CAP_SYS_ADMIN; the others may lead to another file by now.
        let exact = process.join(format!("map_files/{:x}-{:x}", self.start, self.end));
        let paths = self.name.strip_prefix('/').map(|inside| {
            [exact, process.join("root").join(inside), process.join("exe"), PathBuf::from(&self.name)]
        });
        paths.into_iter().flatten().enumerate().filter_map(|(index, path)| {
            let file = path.metadata().ok().filter(|file| index == 0 || file.ino() == self.inode)?;
            let device = u64::from(libc::major(file.dev())) << 32 | u64::from(libc::minor(file.dev()));
            (path.starts_with("/proc") || device == self.device && has_ended(process)).then_some((path, file))
        })
    }

    pub fn contains(&self, address: u64) -> bool {
        (self.start..self.end).contains(&address)
    }
}

fn parse(maps: &[u8]) -> io::Result<Vec<Region>> {
    // Few lines are wanted, and parsing one is dear.
    let is_wanted = |line: &&[u8]| {
        matches!(line.split(|&byte| byte == b' ').nth(1), Some([_, _, b'x', _] | [_, _, _, b's']))
    };
    let wanted = maps.split_inclusive(|&byte| byte == b'\n').filter(is_wanted).collect::<Vec<_>>().concat();
    // procfs gives up at a path that is not UTF-8, and can panic at one that starts like System V memory.
    let text = String::from_utf8_lossy(&wanted).replace(" /SYSV", " /./SYSV");
    let maps = MemoryMaps::from_buf_read(text.as_bytes()).map_err(io::Error::other)?;
    Ok(maps.into_iter().filter_map(Region::new).collect())
}

/// With the `/proc` directory that gave them.
pub fn read_regions(pid: u32) -> io::Result<(PathBuf, Vec<Region>)> {
    let read = |directory: PathBuf| {
        // Without a size to go by, reading would begin with many tiny calls.
        let mut maps = Vec::with_capacity(16 << 10);
        File::open(directory.join("maps"))?.read_to_end(&mut maps)?;
        parse(&maps).map(|all| (directory, all))
    };
    let (directory, regions) = read(format!("/proc/{pid}").into())?;
    if !regions.is_empty() {
        return Ok((directory, regions));
    }
    // The first thread may have left before the others.
    let threads = std::fs::read_dir(directory.join("task"))?.flatten();
    let mut others = threads.filter_map(|thread| read(Path::new("/proc").join(thread.file_name())).ok());
    others.find(|(_, regions)| !regions.is_empty()).ok_or_else(|| io::Error::from_raw_os_error(libc::ESRCH))
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_odd_path_costs_no_region() {
        let paths: [&[u8]; 4] = [b"/caf\xe9", b"/SYSV", b"/my server (deleted)", b""];
        let maps = paths.map(|path| [b"10-20 r-xp 00 fe:00 12 ", path, b"\n"].concat()).concat();
        let names: Vec<_> = super::parse(&maps).unwrap().into_iter().map(|region| region.name).collect();
        assert_eq!(names, ["/caf\u{fffd}", "/./SYSV", "/my server", ""]);
    }
}
