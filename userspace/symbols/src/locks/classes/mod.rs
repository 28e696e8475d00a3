//! Classes of heap locks: the connected components of the graph of locks and the calls that take them.
//! Memory may be freed and reused, so an address alone does not make two calls take one lock.

mod forgetting;

use super::argument::Argument;
use super::label::Label;
use crate::cache::Cache;
use crate::classify::FutexWait;
use lockscope_model::{Alias, LockId, LockIdentity, LockKind, Role, Span};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Beyond this many call sites, new ones share a catch-all class.
const MAX_SITES: usize = 65_536;
/// A call site names its class only if it has this fraction of the waits of the busiest one. A rare
/// caller is seen in one run and not in the next, and the id must not depend on that.
const SIGNIFICANT: u64 = 8;
/// The classes remembered for one address.
const MAX_TAKERS: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum LockKey {
    Private {
        space: u64,
        address: u64,
    },
    Shared((u64, u64, u64)),
    /// For a lock whose address is not known: the id of what the code calls it.
    Named(LockId),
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
    pub argument: Argument,
    pub by_function: Label,
    /// `file+offset`, for when two classes would otherwise share a name.
    pub place: String,
}

struct Site {
    names: SiteNames,
    wait: FutexWait,
    parent: usize,
    /// In a root: the structure and member that the locks of its class are, if any site tells.
    member: Option<String>,
    waits: u64,
    /// No other site has had it, whereas an index changes when sites are forgotten.
    number: usize,
    /// Since sites were last forgotten.
    is_used: bool,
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
    /// For each lock, a site of each class that took it, and when; the latest is last. Forgetting a lock
    /// loses only the chance to join two classes through it.
    takers: Cache<(LockKey, LockKind), Vec<(usize, Span)>, 65_536>,
    /// By their root site.
    named: BTreeMap<usize, Class>,
    /// Ids that an alias leads away from. They are never given out again.
    retired: FxHashSet<LockId>,
    sites_made: usize,
    changed: bool,
    waits: u64,
    waits_when_named: u64,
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
        let names = names();
        let member = names.argument.by_type.as_ref().map(|label| label.name.clone());
        self.sites.push(Site {
            names,
            wait,
            parent: site,
            member,
            waits: 0,
            number: self.sites_made,
            is_used: true,
        });
        self.sites_made += 1;
        self.by_key.insert(key, site);
        Some(site)
    }

    pub fn record(&mut self, site: usize, lock: Option<LockKey>, waits: u64, mut span: Span) {
        self.changed |= self.sites[site].waits == 0;
        self.sites[site].waits = self.sites[site].waits.saturating_add(waits.max(1));
        self.sites[site].is_used = true;
        self.waits = self.waits.saturating_add(waits);
        let Argument { by_type, by_pointer, .. } = &self.sites[site].names.argument;
        let named = || by_type.as_ref().or(by_pointer.as_ref()).map(|label| LockKey::Named(label.id()));
        let Some(lock) = lock.or_else(named) else { return };
        let key = (lock, self.sites[site].wait.kind);
        let mut takers = self.takers.get(&key).unwrap_or_default();
        // Each one that is joined widens the span, which may then reach another.
        while let Some(at) = takers.iter().position(|&(other, then)| {
            self.take_one_lock(site, other, !matches!(lock, LockKey::Private { .. }) || then.overlaps(span))
        }) {
            let (other, then) = takers.remove(at);
            span.extend(then);
            self.join(site, other);
        }
        takers.drain(..takers.len().saturating_sub(MAX_TAKERS - 1));
        takers.reserve_exact(1);
        takers.push((site, span));
        self.takers.insert(key, takers);
    }

    /// For two sites that took a lock at one address. Types decide where both are known.
    fn take_one_lock(&mut self, one: usize, other: usize, in_the_same_period: bool) -> bool {
        let (a, b) = (self.root(one), self.root(other));
        if let (Some(a), Some(b)) = (&self.sites[a].member, &self.sites[b].member) {
            return a == b;
        }
        let pointer = |site| self.argument(site).by_pointer.as_ref().map(|label| &label.parts);
        a == b || in_the_same_period || pointer(one).is_some() && pointer(one) == pointer(other)
    }

    fn join(&mut self, one: usize, other: usize) {
        let (a, b) = (self.root(one), self.root(other));
        let (root, child) = (a.min(b), a.max(b));
        if root != child {
            self.sites[child].parent = root;
            self.sites[root].member = self.sites[root].member.take().or(self.sites[child].member.take());
            self.changed = true;
        }
    }

    pub fn argument(&self, site: usize) -> &Argument {
        &self.sites[site].names.argument
    }

    /// A caller passed this pointer to the site's function. One that serves several is named after none.
    pub fn offer_pointer(&mut self, site: usize, pointer: Label) {
        let argument = &mut self.sites[site].names.argument;
        match &argument.by_pointer {
            Some(known) if known.parts == pointer.parts => return,
            Some(_) => (argument.by_pointer, argument.received_in) = (None, None),
            None => argument.by_pointer = Some(pointer),
        }
        self.changed = true;
    }

    /// A site that is known to have taken the lock.
    pub fn taker(&mut self, lock: LockKey, kind: LockKind) -> Option<usize> {
        Some(self.takers.get(&(lock, kind))?.last()?.0)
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
        if !std::mem::take(&mut self.changed) && self.waits / 2 < self.waits_when_named {
            return Vec::new();
        }
        self.waits_when_named = self.waits;
        let mut members = BTreeMap::<usize, Vec<usize>>::new();
        for site in (0..self.sites.len()).filter(|&site| self.sites[site].waits > 0).collect::<Vec<_>>() {
            members.entry(self.root(site)).or_default().push(site);
        }
        let before = std::mem::take(&mut self.named);
        let mut holders: FxHashMap<_, _> =
            before.values().map(|c| (c.identity.id, self.root(c.anchor))).collect();
        let claim = |(&root, sites): (&usize, &Vec<usize>)| self.claim(root, sites, &before);
        let mut unnamed: Vec<_> = members.iter().map(claim).collect();
        while !unnamed.is_empty() {
            let mut wanted = BTreeMap::<LockId, Vec<Claim>>::new();
            for claim in unnamed.drain(..) {
                wanted.entry(claim.candidates[0].identity.id).or_default().push(claim);
            }
            for (id, rivals) in wanted {
                let total = rivals.iter().fold(0u64, |sum, claim| sum.saturating_add(claim.waits));
                for mut claim in rivals {
                    // Two busy classes both give way, so that it does not matter which was seen first.
                    let dominates = total - claim.waits <= claim.waits / SIGNIFICANT;
                    let free = holders.get(&id).is_none_or(|&root| root == claim.root);
                    let best = claim.candidates.remove(0);
                    if (dominates && free) || claim.candidates.is_empty() {
                        holders.insert(id, claim.root);
                        self.named.insert(claim.root, best);
                    } else {
                        unnamed.push(claim);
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

    fn claim(&self, root: usize, members: &[usize], before: &BTreeMap<usize, Class>) -> Claim {
        let waits = |site: &usize| self.sites[*site].waits;
        let busiest = members.iter().copied().max_by_key(waits).unwrap_or(root);
        let mut anchors: Vec<_> =
            members.iter().copied().filter(|s| waits(s) >= waits(&busiest) / SIGNIFICANT).collect();
        // A class that has not been joined to another keeps its name until a better one turns up.
        if let [class] = members.iter().filter_map(|site| before.get(site)).collect::<Vec<_>>()[..] {
            anchors.push(class.anchor);
        }
        let mut labels: Vec<_> = anchors
            .iter()
            .flat_map(|&site| self.sites[site].names.ranked().map(move |(rank, label)| (rank, label, site)))
            .collect();
        labels.sort_by(|(a, x, _), (b, y, _)| {
            (!x.stable, a, &x.parts, &x.name).cmp(&(!y.stable, b, &y.parts, &y.name))
        });
        let class = |label: &Label, anchor: usize| Class {
            identity: label.identity(self.sites[anchor].wait, None),
            anchor,
        };
        let mut candidates: Vec<_> = labels.iter().map(|(_, label, site)| class(label, *site)).collect();
        let mut seen = FxHashSet::default();
        candidates
            .retain(|class| !self.retired.contains(&class.identity.id) && seen.insert(class.identity.id));
        // No other class has this root, and this one never shrinks back to an earlier size.
        let (_, mut last_resort, anchor) = labels.swap_remove(labels.len() - 1);
        last_resort.parts.push(format!("{} of {}", self.sites[root].number, members.len()));
        candidates.push(class(&last_resort, anchor));
        Claim { root, waits: members.iter().map(waits).fold(0, u64::saturating_add), candidates }
    }
}

/// The names that a class could have, the best first.
struct Claim {
    root: usize,
    waits: u64,
    candidates: Vec<Class>,
}

impl SiteNames {
    /// Those that depend least on the code come first.
    fn ranked(&self) -> impl Iterator<Item = (usize, Label)> {
        let Argument { by_type, by_pointer, .. } = &self.argument;
        let mut by_function = self.by_function.clone();
        if let (Some(member), Some((_, function))) = (by_type, self.by_function.name.split_once('@')) {
            by_function.name = format!("{}@{function}", member.name);
        }
        let mut by_place = by_function.clone();
        by_place.qualify(&self.place);
        let labels = [by_type.clone(), by_pointer.clone(), Some(by_function), Some(by_place)];
        labels.into_iter().enumerate().filter_map(|(rank, label)| Some((rank, label?)))
    }
}

#[cfg(test)]
mod tests;
