//! Classes of heap locks: the connected components of the graph of locks and the calls that take them.

use super::Label;
use crate::FutexWait;
use crate::cache::Cache;
use lockscope_model::{Alias, LockId, LockIdentity, LockKind, Role};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Beyond this many call sites, new ones share a catch-all class.
const MAX_SITES: usize = 65_536;
/// A call site names its class only if it has this fraction of the waits of the busiest one. A rare
/// caller is seen in one run and not in the next, and the id must not depend on that.
const SIGNIFICANT: u64 = 8;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum LockKey {
    Private { space: u64, address: u64 },
    Shared((u64, u64, u64)),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SiteKey {
    pub image: u64,
    pub address: u64,
    pub kind: LockKind,
    pub role: Role,
}

/// The names that a call site offers its class.
pub struct SiteNames {
    /// `structure.member`, where the debug data leaves no doubt.
    pub by_type: Option<Label>,
    pub by_function: Label,
    /// `file+offset`, for when two classes would otherwise share a name.
    pub place: String,
}

struct Site {
    names: SiteNames,
    wait: FutexWait,
    parent: usize,
    waits: u64,
}

struct Class {
    identity: Arc<LockIdentity>,
    /// The site that it is named after.
    anchor: usize,
}

#[derive(Default)]
pub struct Classes {
    sites: Vec<Site>,
    by_key: FxHashMap<SiteKey, usize>,
    /// A site that took each lock. Forgetting a lock loses only the chance to join two classes through it.
    takers: Cache<(LockKey, LockKind), usize, 65_536>,
    /// By their root site.
    named: BTreeMap<usize, Class>,
    /// Ids that two classes wanted, or that an alias leads away from. They are never given out again.
    retired: FxHashSet<LockId>,
    changed: bool,
}

impl Classes {
    /// `None` when there is no room for another site.
    pub fn site(
        &mut self,
        key: SiteKey,
        wait: FutexWait,
        names: impl FnOnce() -> SiteNames,
    ) -> Option<usize> {
        if let Some(&site) = self.by_key.get(&key) {
            return Some(site);
        }
        let site = Some(self.sites.len()).filter(|&count| count < MAX_SITES)?;
        self.sites.push(Site { names: names(), wait, parent: site, waits: 0 });
        self.by_key.insert(key, site);
        self.changed = true;
        Some(site)
    }

    pub fn record(&mut self, site: usize, lock: Option<LockKey>, waits: u64) {
        self.sites[site].waits = self.sites[site].waits.saturating_add(waits);
        let Some(lock) = lock else { return };
        let other = self.takers.get_or_insert_with((lock, self.sites[site].wait.kind), || site);
        let (a, b) = (self.root(site), self.root(other));
        if a != b {
            self.sites[a.max(b)].parent = a.min(b);
            self.changed = true;
        }
    }

    /// A site that is known to have taken the lock.
    pub fn taker(&mut self, lock: LockKey, kind: LockKind) -> Option<usize> {
        self.takers.get(&(lock, kind))
    }

    fn root(&mut self, mut site: usize) -> usize {
        while self.sites[site].parent != site {
            self.sites[site].parent = self.sites[self.sites[site].parent].parent;
            site = self.sites[site].parent;
        }
        site
    }

    /// Valid after `settle`.
    pub fn identity(&mut self, site: usize) -> Arc<LockIdentity> {
        let root = self.root(site);
        self.named[&root].identity.clone()
    }

    /// Names the classes as they now are, and says where the ids given out before have gone.
    pub fn settle(&mut self) -> Vec<Alias> {
        if !std::mem::take(&mut self.changed) {
            return Vec::new();
        }
        let mut members = BTreeMap::<usize, Vec<usize>>::new();
        for site in 0..self.sites.len() {
            members.entry(self.root(site)).or_default().push(site);
        }
        let before = std::mem::take(&mut self.named);
        let mut unnamed: Vec<_> =
            members.iter().map(|(&root, sites)| (root, self.candidates(sites))).collect();
        let mut holders: FxHashMap<_, _> =
            before.values().map(|c| (c.identity.id, self.root(c.anchor))).collect();
        while !unnamed.is_empty() {
            let mut wanted = BTreeMap::<LockId, Vec<_>>::new();
            for (root, mut candidates) in unnamed.drain(..) {
                while candidates.len() > 1
                    && candidates.last().is_some_and(|c| self.retired.contains(&c.identity.id))
                {
                    candidates.pop();
                }
                let best = candidates.pop().expect("the last candidate is never passed over");
                wanted.entry(best.identity.id).or_default().push((root, best, candidates));
            }
            for (id, rivals) in wanted {
                let contested = rivals.len() > 1 || holders.get(&id).is_some_and(|&root| root != rivals[0].0);
                for (root, best, rest) in rivals {
                    if contested && !rest.is_empty() {
                        unnamed.push((root, rest));
                    } else {
                        holders.insert(id, root);
                        self.named.insert(root, best);
                    }
                }
            }
        }
        let moves =
            before.values().map(|old| Alias { from: old.identity.id, to: self.identity(old.anchor).id });
        let aliases: Vec<_> = moves.filter(|alias| alias.from != alias.to).collect();
        self.retired.extend(aliases.iter().map(|alias| alias.from));
        aliases
    }

    /// The names that a class could have, the best one last.
    fn candidates(&self, members: &[usize]) -> Vec<Class> {
        let busiest = members.iter().map(|&site| self.sites[site].waits).max().unwrap_or(0);
        let anchor = members.iter().copied().min_by_key(|&site| {
            let Site { names, waits, .. } = &self.sites[site];
            (
                *waits < busiest / SIGNIFICANT,
                !names.by_function.stable,
                &names.by_function.parts,
                &names.place,
            )
        });
        let anchor = anchor.expect("a class has a site");
        let Site { names, wait, .. } = &self.sites[anchor];
        let mut by_place = names.by_function.clone();
        by_place.qualify(&names.place);
        // No other class has this anchor, and this class never has this size again once it grows.
        let mut last_resort = by_place.clone();
        last_resort.parts.push(format!("{anchor} of {}", members.len()));
        let mut types = members.iter().filter_map(|&site| self.sites[site].names.by_type.as_ref());
        let by_type = types.next().filter(|first| types.all(|other| other.parts == first.parts));
        let mut by_function = names.by_function.clone();
        if let Some(by_type) = by_type {
            let function = by_function.name.split_once('@').map_or("", |(_, function)| function);
            by_function.name = format!("{}@{function}", by_type.name);
        }
        let labels = [&last_resort, &by_place, &by_function].into_iter().chain(by_type);
        labels.map(|label| Class { identity: label.identity(*wait, None), anchor }).collect()
    }
}
