//! Classes of kernel locks that have no name: locks that share a call site are of one class.

use super::stacks::CallSite;
use lockscope_model::{Alias, LockId, LockIdentity, LockKind, Space, Text};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::sync::Arc;

/// A site with less than this fraction of the busiest one's waits may be absent from the next run.
const NAMING_SHARE: u64 = 8;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Taker {
    pub site: CallSite,
    pub kind: LockKind,
    /// The variable or slab cache that the lock is in, if that much is known.
    pub container: Option<Text>,
}

struct Node {
    taker: Taker,
    uses: u64,
    /// The index of the class's first node.
    class: usize,
    identity: Option<Arc<LockIdentity>>,
}

/// It grows only with the places in the kernel's code that take a lock.
#[derive(Default)]
pub struct Classes {
    nodes: Vec<Node>,
    by_taker: FxHashMap<Taker, usize>,
    given_out: FxHashSet<LockId>,
    aliases: Vec<Alias>,
}

impl Classes {
    pub fn add(&mut self, taker: Taker, uses: u64) -> usize {
        let fresh = self.nodes.len();
        let node = *self.by_taker.entry(taker.clone()).or_insert(fresh);
        if node == fresh {
            self.nodes.push(Node { taker, uses: 0, class: node, identity: None });
        }
        self.nodes[node].uses = self.nodes[node].uses.saturating_add(uses);
        node
    }

    pub fn class_of(&self, node: usize) -> usize {
        self.nodes[node].class
    }

    /// Two sites have taken the same lock. A class that has a name keeps it, and the older one wins.
    pub fn join(&mut self, a: usize, b: usize) {
        let (a, b) = (self.class_of(a), self.class_of(b));
        let (kept, gone) = (a.min(b), a.max(b));
        if kept == gone {
            return;
        }
        self.nodes.iter_mut().filter(|node| node.class == gone).for_each(|node| node.class = kept);
        if let Some(from) = self.nodes[gone].identity.take() {
            let to = self.nodes[kept].identity.get_or_insert_with(|| from.clone());
            self.aliases.extend((from.id != to.id).then_some(Alias { from: from.id, to: to.id }));
        }
    }

    /// Names the new classes, and tells which of the old ones have merged.
    pub fn settle(&mut self) -> Vec<Alias> {
        let mut unnamed = FxHashMap::<usize, Vec<&Node>>::default();
        for node in self.nodes.iter().filter(|node| self.nodes[node.class].identity.is_none()) {
            unnamed.entry(node.class).or_default().push(node);
        }
        let anchors = unnamed.into_iter().filter_map(|(class, nodes)| {
            let busiest = nodes.iter().map(|node| node.uses).max()?;
            let regulars = nodes.iter().filter(|node| node.uses >= busiest / NAMING_SHARE);
            Some((Reverse(busiest), class, regulars.min_by_key(|node| &node.taker.site)?.taker.clone()))
        });
        let mut anchors: Vec<_> = anchors.collect();
        anchors.sort_by_key(|&(busiest, class, _)| (busiest, class));
        for (_, class, anchor) in anchors {
            self.nodes[class].identity = Some(Arc::new(self.unused_identity(&anchor)));
        }
        std::mem::take(&mut self.aliases)
    }

    /// Null for a class that is newer than the last `settle`.
    pub fn identity(&self, node: usize) -> Option<Arc<LockIdentity>> {
        self.nodes[self.class_of(node)].identity.clone()
    }

    fn unused_identity(&mut self, Taker { site, kind, container }: &Taker) -> LockIdentity {
        let what = site.family.or(container.as_deref()).unwrap_or(kind.as_str());
        let name = format!("{what}@{}", site.function);
        let identity = |name: &str, id_stable| LockIdentity {
            id: LockId::of(Space::Kernel, &[name, kind.as_str()]),
            id_stable,
            ..LockIdentity::named(Space::Kernel, *kind, name)
        };
        let by_function = identity(&name, true);
        if self.given_out.insert(by_function.id) {
            return by_function;
        }
        // The function takes locks of two classes, and a rebuild may move either call.
        identity(&format!("{name}+{:#x}", site.offset), false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn taker(function: &str, offset: u64) -> Taker {
        let site = CallSite { function: function.into(), offset, family: None };
        Taker { site, kind: LockKind::Mutex, container: None }
    }

    #[test]
    fn a_rare_caller_does_not_name_a_class() {
        let mut classes = Classes::default();
        let nodes =
            [("write", 900), ("read", 800), ("close", 3)].map(|(f, uses)| classes.add(taker(f, 8), uses));
        classes.join(nodes[0], nodes[1]);
        classes.join(nodes[2], nodes[1]);
        assert_eq!(classes.settle(), []);
        assert_eq!(&*classes.identity(nodes[2]).unwrap().name, "mutex@read");
    }

    #[test]
    fn classes_that_meet_later_leave_an_alias() {
        let mut classes = Classes::default();
        let nodes = ["read", "write"].map(|function| classes.add(taker(function, 8), 1));
        classes.settle();
        let [to, from] = nodes.map(|node| classes.identity(node).unwrap().id);
        classes.join(nodes[1], nodes[0]);
        assert_eq!(classes.settle(), [Alias { from, to }]);
        assert_eq!(classes.identity(nodes[1]).unwrap().id, to);
    }

    #[test]
    fn two_classes_of_one_function_stay_apart() {
        let mut classes = Classes::default();
        let nodes = [(8, 1), (64, 50)].map(|(offset, uses)| classes.add(taker("move", offset), uses));
        classes.settle();
        let [rare, busy] = nodes.map(|node| classes.identity(node).unwrap());
        assert_eq!((&*busy.name, busy.id_stable), ("mutex@move", true));
        assert_eq!((&*rare.name, rare.id_stable), ("mutex@move+0x8", false));
    }
}
