//! The tree that `fdtree -d 10` makes. It is numbered in the order of creation, so it needs no memory.

pub const FAN_OUT: u64 = 10;

#[derive(Clone, Copy, Debug)]
pub struct Tree {
    /// Below the root.
    pub levels: u32,
    pub files_per_directory: u64,
    /// The published runs stop at a time limit, so the tree is cut off after this many inodes.
    pub inodes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Directory {
    pub inode: u64,
    pub level: u32,
    /// Among its parent's subdirectories.
    pub position: u64,
}

pub const ROOT: Directory = Directory { inode: 0, level: 0, position: 0 };

impl Tree {
    /// The inodes in a whole subtree whose top is at `level`.
    pub fn span(&self, level: u32) -> u64 {
        (1 + self.files_per_directory) * ((FAN_OUT.pow(self.levels - level + 1) - 1) / (FAN_OUT - 1))
    }

    pub fn files(&self, directory: Directory) -> std::ops::Range<u64> {
        directory.inode + 1..(directory.inode + 1 + self.files_per_directory).min(self.inodes)
    }

    fn subdirectory(&self, parent: Directory, position: u64) -> Option<Directory> {
        let level = Some(parent.level + 1).filter(|level| *level <= self.levels && position < FAN_OUT)?;
        let inode = parent.inode + 1 + self.files_per_directory + position * self.span(level);
        (inode < self.inodes).then_some(Directory { inode, level, position })
    }

    pub fn subdirectories(&self, parent: Directory) -> impl Iterator<Item = Directory> {
        (0..).map_while(move |position| self.subdirectory(parent, position))
    }

    /// Moves a path on to the next directory, depth first. It is empty after the last.
    pub fn advance(&self, path: &mut Vec<Directory>) {
        let mut position = 0;
        while let Some(&parent) = path.last() {
            if let Some(next) = self.subdirectory(parent, position) {
                return path.push(next);
            }
            position = parent.position + 1;
            path.pop();
        }
    }

    /// A directory takes 64 bytes for each entry and for its header, in whole sectors.
    pub fn directory_bytes(&self, level: u32) -> usize {
        let entries = self.files_per_directory + if level < self.levels { FAN_OUT } else { 0 };
        (64 * (entries + 1)).next_multiple_of(512) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_walk_meets_every_inode_once_and_in_order() {
        for (inodes, expected) in [(u64::MAX, 111 * 4), (50, 50), (1, 1)] {
            let tree = Tree { levels: 2, files_per_directory: 3, inodes };
            let (mut path, mut met) = (vec![ROOT], Vec::new());
            while let Some(&directory) = path.last() {
                met.push(directory.inode);
                met.extend(tree.files(directory));
                tree.advance(&mut path);
            }
            assert_eq!(met, (0..expected).collect::<Vec<_>>());
        }
    }
}
