//! Disjoint LRU lists of pages, with one table that finds a page in any of them.

use rustc_hash::FxHashMap;

#[derive(Clone, Copy)]
struct Node {
    page: u64,
    list: u8,
    older: u32,
    newer: u32,
}

#[derive(Clone, Copy)]
pub struct Slot(u32);

/// Each list is a ring through the node of its own number, whose `newer` is the oldest page.
pub struct Lists<const N: usize> {
    nodes: Vec<Node>,
    free: Vec<u32>,
    slots: FxHashMap<u64, u32>,
    lengths: [u64; N],
}

impl<const N: usize> Lists<N> {
    pub fn new() -> Self {
        let head = |list| Node { page: 0, list: list as u8, older: list, newer: list };
        let nodes = (0..N as u32).map(head).collect();
        Self { nodes, free: Vec::new(), slots: FxHashMap::default(), lengths: [0; N] }
    }

    pub fn lengths(&self) -> [u64; N] {
        self.lengths
    }

    /// The page's slot, and the list that it is in.
    pub fn find(&self, page: u64) -> Option<(Slot, usize)> {
        self.slots.get(&page).map(|&slot| (Slot(slot), self.nodes[slot as usize].list.into()))
    }

    pub fn oldest(&self, list: usize) -> Slot {
        assert!(self.lengths[list] > 0, "the list is empty");
        Slot(self.nodes[list].newer)
    }

    pub fn insert(&mut self, page: u64, list: usize) {
        let slot = self.free.pop().unwrap_or_else(|| {
            self.nodes.push(self.nodes[0]);
            self.nodes.len() as u32 - 1
        });
        self.nodes[slot as usize].page = page;
        self.slots.insert(page, slot);
        self.link(slot, list);
    }

    pub fn make_newest(&mut self, Slot(slot): Slot, list: usize) {
        self.unlink(slot);
        self.link(slot, list);
    }

    pub fn forget_oldest(&mut self, list: usize) {
        let Slot(slot) = self.oldest(list);
        self.unlink(slot);
        self.slots.remove(&self.nodes[slot as usize].page);
        self.free.push(slot);
    }

    fn link(&mut self, slot: u32, list: usize) {
        let older = std::mem::replace(&mut self.nodes[list].older, slot);
        self.nodes[older as usize].newer = slot;
        let node = &mut self.nodes[slot as usize];
        (node.list, node.older, node.newer) = (list as u8, older, list as u32);
        self.lengths[list] += 1;
    }

    fn unlink(&mut self, slot: u32) {
        let Node { list, older, newer, .. } = self.nodes[slot as usize];
        self.nodes[older as usize].newer = newer;
        self.nodes[newer as usize].older = older;
        self.lengths[usize::from(list)] -= 1;
    }

    /// Oldest first.
    #[cfg(test)]
    pub fn pages(&self, list: usize) -> impl Iterator<Item = u64> {
        let slots = std::iter::successors(Some(list), |&slot| Some(self.nodes[slot].newer as usize));
        slots.skip(1).take_while(move |&slot| slot != list).map(|slot| self.nodes[slot].page)
    }
}
