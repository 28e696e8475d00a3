//! The workloads by which the metadata policy was judged: `fdtree` builds a tree, and `rsync -a` copies one.

mod filesystem;
#[cfg(test)]
mod tests;
mod tree;

use crate::kstat::{Reading, Times};
use crate::{Cache, CacheError, Config, Policy};
use filesystem::{FileSystem, INODES_PER_SECOND, Inode, Part, TIME_PER_INODE};
use tree::{Directory, ROOT, Tree};

/// rsync lists this many entries ahead of the one that it copies.
const LOOKAHEAD: u64 = 1000;
const MOST_READINGS: u64 = 500;

type Result<T = ()> = std::result::Result<T, CacheError>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Workload {
    /// Copy a tree that is on disk, instead of building one.
    pub rsync: bool,
    /// 100 files of 4 KiB in each directory, instead of none.
    pub files: bool,
    pub inodes: u64,
    pub pin_dnodes: bool,
}

impl Workload {
    /// The whole of the smaller tree.
    pub const MAX_INODES: u64 = 111_111 * 101;

    /// Cache and tree scale together: the inodes and directories alone take four times the cache.
    pub fn inodes_for(cache_size: u64) -> u64 {
        (cache_size / 256).min(Self::MAX_INODES)
    }

    fn tree(&self) -> Tree {
        let (levels, files_per_directory) = if self.files { (5, 100) } else { (8, 0) };
        Tree { levels, files_per_directory, inodes: self.inodes }
    }
}

pub fn cache_for(size: u64, policy: Policy) -> Result<Cache> {
    Cache::new(&Config { policy, block_size: 1024, ..Config::deterministic(size) })
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub inodes: u64,
    pub backing_reads: u64,
    /// In simulated time, from the empty cache to the end.
    pub readings: Vec<Reading>,
}

/// Runs a workload to its end. The same arguments always give the same outcome.
pub fn simulate(workload: Workload, cache_size: u64, policy: Policy) -> Result<Outcome> {
    let cache = cache_for(cache_size, policy)?;
    let mut run = Run::new(workload, &cache);
    let stride = (workload.inodes / MOST_READINGS).max(1).next_multiple_of(INODES_PER_SECOND);
    let reading = |run: &Run| {
        let taken_ns = run.created() * TIME_PER_INODE.as_nanos() as u64;
        Reading { times: Some(Times { created_ns: 0, taken_ns }), stats: cache.arcstats() }
    };
    let mut readings = vec![reading(&run)];
    while run.step()? {
        if run.created() >= readings.len() as u64 * stride && run.created() < workload.inodes {
            readings.push(reading(&run));
        }
    }
    readings.push(reading(&run));
    Ok(Outcome { inodes: run.created(), backing_reads: run.backing_reads(), readings })
}

/// A directory as the file system sees it.
#[derive(Clone, Copy)]
struct Opened {
    inode: Inode,
    entries: Part,
}

/// A workload in progress, one directory at a time.
pub struct Run<'cache> {
    workload: Workload,
    tree: Tree,
    disk: FileSystem<'cache>,
    /// The directory that is built or copied next, with its ancestors.
    path: Vec<Directory>,
    /// Likewise for the one that rsync lists next.
    scan: Vec<Directory>,
    /// rsync makes all subdirectories of a directory at once. These are its copies of those along `path`.
    copies: Vec<Vec<Opened>>,
}

const SOURCE: u64 = 0;
const COPY: u64 = 1;

impl<'cache> Run<'cache> {
    pub fn new(workload: Workload, cache: &'cache Cache) -> Self {
        let disk = FileSystem::new(cache, workload.pin_dnodes);
        Self { workload, tree: workload.tree(), disk, path: vec![ROOT], scan: vec![ROOT], copies: Vec::new() }
    }

    pub fn created(&self) -> u64 {
        self.disk.created
    }

    pub fn backing_reads(&self) -> u64 {
        self.disk.backing_reads
    }

    /// False once the tree is done.
    pub fn step(&mut self) -> Result<bool> {
        let Some(&directory) = self.path.last() else { return self.disk.sync().map(|()| false) };
        if self.workload.rsync {
            while self.scan.last().is_some_and(|next| next.inode < directory.inode + LOOKAHEAD) {
                self.list_next()?;
            }
            self.copy(directory)?;
        } else {
            self.build(directory)?;
        }
        self.tree.advance(&mut self.path);
        Ok(true)
    }

    fn opened(&self, volume: u64, number: u64, level: u32) -> Opened {
        let inode = Inode { volume, number };
        Opened { inode, entries: Part::Directory(inode, self.tree.directory_bytes(level)) }
    }

    fn in_source(&self, path: &[Directory]) -> Vec<Opened> {
        path.iter().map(|directory| self.opened(SOURCE, directory.inode, directory.level)).collect()
    }

    /// Both programs name files by their whole path, which keeps the ancestors hot.
    fn resolve(&mut self, path: &[Opened]) -> Result {
        path.iter().try_for_each(|directory| {
            self.disk.read(Part::dnode_of(directory.inode))?;
            self.disk.read(directory.entries)
        })
    }

    fn create_in(&mut self, path: &[Opened], inode: Inode, contents: Part) -> Result {
        self.resolve(path)?;
        if let Some(parent) = path.last() {
            self.disk.modify(parent.entries)?;
            self.disk.modify(Part::dnode_of(parent.inode))?;
        }
        self.disk.create(inode, contents)
    }

    fn build(&mut self, directory: Directory) -> Result {
        let path = self.in_source(&self.path);
        let (new, ancestors) = path.split_last().expect("the path ends in the directory");
        self.create_in(ancestors, new.inode, new.entries)?;
        self.tree.files(directory).try_for_each(|number| {
            let file = Inode { volume: SOURCE, number };
            self.create_in(&path, file, Part::FileData(file))
        })
    }

    /// `readdir`, and `lstat` of each entry.
    fn list_next(&mut self) -> Result {
        let (tree, path) = (self.tree, self.in_source(&self.scan));
        let directory = *self.scan.last().expect("the scan is not over");
        self.resolve(&path)?;
        for number in tree.files(directory).chain(tree.subdirectories(directory).map(|below| below.inode)) {
            self.disk.read(Part::dnode_of(Inode { volume: SOURCE, number }))?;
        }
        tree.advance(&mut self.scan);
        Ok(())
    }

    fn copy_directory_into(&mut self, parent: &[Opened]) -> Result<Opened> {
        let new = self.opened(COPY, self.created(), parent.len() as u32);
        self.create_in(parent, new.inode, new.entries).map(|()| new)
    }

    fn copy(&mut self, directory: Directory) -> Result {
        if directory == ROOT {
            self.copies = vec![vec![self.copy_directory_into(&[])?]];
        }
        self.copies.truncate(self.path.len());
        let (tree, source) = (self.tree, self.in_source(&self.path));
        let levels = self.path.iter().zip(&self.copies);
        let copy: Vec<Opened> = levels.map(|(step, made)| made[step.position as usize]).collect();
        for number in tree.files(directory) {
            let (from, to) =
                (Inode { volume: SOURCE, number }, Inode { volume: COPY, number: self.created() });
            self.resolve(&source)?;
            self.disk.read(Part::dnode_of(from))?;
            self.disk.read(Part::FileData(from))?;
            self.create_in(&copy, to, Part::FileData(to))?;
        }
        let made =
            tree.subdirectories(directory).map(|_| self.copy_directory_into(&copy)).collect::<Result<_>>()?;
        self.copies.push(made);
        // -a sets the times and the mode of the finished directory.
        let (finished, ancestors) = copy.split_last().expect("the path ends in the directory");
        self.resolve(ancestors)?;
        self.disk.modify(Part::dnode_of(finished.inode))
    }
}
