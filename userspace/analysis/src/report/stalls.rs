//! Follows each long wait through its holders to the root, and groups the waits that end at the same one.

#[cfg(test)]
mod tests;

use itertools::Itertools;
use lockscope_model::report::{Lock, Report};
use lockscope_model::sums::total;
use lockscope_model::{
    Histogram, Link, LockId, LockStats, LongHold, LongWaits, Role, Root, SingleWait, Snapshot, Stall,
    WaiterId, overlap_ns,
};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::ops::Range;

const MAX_STALLS: usize = 20;
/// Also ends a loop, which only a damaged recording can have.
const MAX_LINKS: usize = 8;

type Wait<'a> = (&'a Lock, &'a SingleWait);

pub(super) fn find(report: &Report, snapshot: &Snapshot) -> (Option<LongWaits>, Vec<Stall>) {
    let Some(threshold_ns) = snapshot.long_wait_ns else { return Default::default() };
    let stats: FxHashMap<LockId, &LockStats> = snapshot.locks.iter().map(|it| (it.identity.id, it)).collect();
    let locks = report.locks.iter().filter_map(|lock| Some((lock, *stats.get(&lock.id)?))).collect_vec();
    let waits =
        locks.iter().flat_map(|&(lock, stats)| stats.kept_waits(threshold_ns).map(move |wait| (lock, wait)));
    let waits = waits.collect_vec();
    let stalls = group(&waits);
    let summary = LongWaits {
        threshold_ns,
        kept: waits.len() as u64,
        kept_ns: total(waits.iter().map(|(_, wait)| wait.wait_ns)),
        left_out: total(locks.iter().map(|(_, stats)| left_out(stats, threshold_ns))),
        stalls: stalls.len() as u64,
    };
    (Some(summary), stalls.iter().take(MAX_STALLS).map(|chains| stall(chains)).collect())
}

/// A histogram's bucket that lies across the threshold does not tell which of its waits are long.
fn left_out(stats: &LockStats, threshold_ns: u64) -> u64 {
    let is_long = |&bucket: &u8| Histogram::bounds(bucket).0 >= threshold_ns;
    let all =
        total(stats.wait().histogram.buckets().filter(|(bucket, _)| is_long(bucket)).map(|(_, count)| count));
    let kept = stats.kept_waits(threshold_ns).map(|wait| Histogram::bucket_of(wait.wait_ns)).filter(is_long);
    all.saturating_sub(kept.count() as u64)
}

/// Each waiter's waits, in order of time.
struct ByWaiter<'a>(FxHashMap<WaiterId, Vec<Wait<'a>>>);

impl<'a> ByWaiter<'a> {
    fn new(waits: &[Wait<'a>]) -> Self {
        let mut by_waiter = FxHashMap::<_, Vec<_>>::default();
        // 0 stands for any thread of another namespace.
        let known = waits.iter().filter(|(_, it)| it.waiter.id.number > 0);
        for &wait in known.sorted_by_key(|(_, wait)| wait.at_ns) {
            by_waiter.entry(wait.1.waiter.id).or_default().push(wait);
        }
        Self(by_waiter)
    }

    /// The wait in which a holder spent at least half of `blocked`.
    fn wait_of(&self, holder: WaiterId, blocked: &Range<u64>) -> Option<Wait<'a>> {
        let own = self.0.get(&holder)?;
        let later = &own[own.partition_point(|(_, inner)| inner.end_ns() <= blocked.start)..];
        let mut meanwhile = later.iter().take_while(|(_, inner)| inner.at_ns < blocked.end);
        meanwhile.find(|(_, inner)| narrowed(blocked, inner.span()).is_some()).copied()
    }

    fn chain(&self, first: Wait<'a>) -> Chain<'a> {
        // The part of the first wait that the chain so far explains.
        let (mut links, mut blocked) = (vec![first], first.1.span());
        let root = loop {
            let wait = links[links.len() - 1].1;
            let Some(hold) = wait.chief_hold() else { break None };
            let Some(held) = narrowed(&blocked, hold.span()) else { break None };
            match self.wait_of(hold.holder.id, &held) {
                None => break Some(hold),
                Some(_) if links.len() == MAX_LINKS => break None,
                Some(inner) => {
                    blocked = narrowed(&held, inner.1.span()).unwrap_or(held);
                    links.push(inner);
                }
            }
        };
        Chain { links, root }
    }
}

/// The part of `whole` within `part`, if that is at least half of it.
fn narrowed(whole: &Range<u64>, part: Range<u64>) -> Option<Range<u64>> {
    let is_most = overlap_ns(whole, &part) >= whole.end.saturating_sub(whole.start) / 2;
    is_most.then(|| whole.start.max(part.start)..whole.end.min(part.end))
}

struct Chain<'a> {
    /// Never empty.
    links: Vec<Wait<'a>>,
    root: Option<&'a LongHold>,
}

impl Chain<'_> {
    fn wait_ns(&self) -> u64 {
        self.links[0].1.wait_ns
    }
}

/// The waits that one hold caused are one stall. So are the overlapping waits for a lock whose holder is not known.
/// The longest stall comes first.
fn group<'a>(waits: &[Wait<'a>]) -> Vec<Vec<Chain<'a>>> {
    let by_waiter = ByWaiter::new(waits);
    // What may be idleness can be a link, but is no stall by itself.
    let contended = waits.iter().filter(|(lock, _)| lock.role == Role::Contention);
    let (mut stalls, mut rootless) =
        (FxHashMap::<_, Vec<Chain>>::default(), FxHashMap::<LockId, [u64; 2]>::default());
    for chain in contended.sorted_by_key(|(_, wait)| wait.at_ns).map(|&wait| by_waiter.chain(wait)) {
        let (lock, last) = chain.links[chain.links.len() - 1];
        let cause = match chain.root {
            Some(hold) => (lock.id, Some(hold.holder.id), hold.released_ns),
            None => {
                let [began, ends] = rootless.entry(lock.id).or_insert([last.at_ns; 2]);
                if last.at_ns > *ends {
                    *began = last.at_ns;
                }
                *ends = last.end_ns().max(*ends);
                (lock.id, None, *began)
            }
        };
        stalls.entry(cause).or_default().push(chain);
    }
    let by_length =
        stalls.into_iter().sorted_by_cached_key(|(cause, chains)| (Reverse(longest_ns(chains)), *cause));
    by_length.map(|(_, chains)| chains).collect()
}

fn longest_ns(chains: &[Chain]) -> u64 {
    chains.iter().map(Chain::wait_ns).max().unwrap_or(0)
}

/// It is told by its longest chain, among those whose wait is about as long as any.
fn stall(chains: &[Chain]) -> Stall {
    let longest_ns = longest_ns(chains);
    let told = chains.iter().filter(|chain| chain.wait_ns() >= longest_ns / 2);
    let Chain { links, root } =
        told.max_by_key(|chain| (chain.links.len(), chain.wait_ns())).unwrap_or(&chains[0]);
    let link = |&(lock, wait): &Wait| Link { lock: lock.label.clone(), lock_id: lock.id, wait: wait.clone() };
    let mut chain = links.iter().map(link).collect_vec();
    // That hold kept the last link waiting, but it is not the root of this stall.
    if let Some(last) = chain.last_mut().filter(|last| root.is_none() && last.wait.chief_hold().is_some()) {
        (last.wait.hold, last.wait.holder_stack) = (None, None);
    }
    let waits = || chains.iter().flat_map(|chain| &chain.links).map(|(_, wait)| wait);
    let mut stall = Stall {
        from_ns: waits().map(|wait| wait.at_ns).min().unwrap_or(0),
        to_ns: waits().map(|wait| wait.end_ns()).max().unwrap_or(0),
        longest_ns,
        waits: chains.len() as u64,
        text: String::new(),
        root: root.map(|hold| Root { process: hold.process.clone(), holder: hold.holder.clone() }),
        chain,
    };
    stall.text = format!("{}, {}", stall.when(), stall.steps().join(" "));
    stall
}
