//! Forgets the classes of programs that have ended, so that ever new programs leave room for the next.

use super::Classes;
use rustc_hash::FxHashSet;

impl Classes {
    /// Keeps those that were used since the last call. It changes the indices of sites.
    pub fn forget_ended(&mut self, mapped: &FxHashSet<u64>) {
        let in_use = self
            .by_key
            .iter()
            .filter(|&(key, &site)| self.sites[site].is_used || mapped.contains(&key.image));
        // A stable id names no file, so it would pass to another program's lock, and the two would add up.
        let holding_an_id = self.named.iter().filter(|(_, class)| class.identity.id_stable);
        let needed: Vec<_> =
            in_use.map(|(_, &site)| site).chain(holding_an_id.map(|(&root, _)| root)).collect();
        let roots: FxHashSet<_> = needed.into_iter().map(|site| self.root(site)).collect();
        let kept: Vec<_> = (0..self.sites.len()).filter(|&site| roots.contains(&self.root(site))).collect();
        self.keep_only(&kept);
    }

    /// `kept` is sorted, and has whole classes.
    fn keep_only(&mut self, kept: &[usize]) {
        let renumber = |site: &mut usize| kept.binary_search(site).map(|index| *site = index).is_ok();
        self.sites.retain_mut(|site| {
            site.is_used = false;
            renumber(&mut site.parent)
        });
        self.by_key.retain(|_, site| renumber(site));
        self.takers.retain(|_, takers| {
            takers.retain_mut(|(site, _)| renumber(site));
            !takers.is_empty()
        });
        let named = std::mem::take(&mut self.named).into_iter().filter_map(|(mut root, mut class)| {
            (renumber(&mut root) && renumber(&mut class.anchor)).then_some((root, class))
        });
        self.named = named.collect();
    }
}
