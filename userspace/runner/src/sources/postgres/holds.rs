//! Says in the server's own terms what the holder behind a long wait did.

use lockscope_model::{LockStats, LongHold, Text, WaiterId, overlap_ns};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// Two programs read the clock for one release.
const SAME_RELEASE_NS: u64 = 1_000_000;

/// The statements of a backend as it released a lock.
pub(super) struct Release {
    pub pid: u32,
    pub at_ns: u64,
    /// The waiting that it ended.
    pub blamed_ns: u64,
    pub statements: Text,
}

pub(super) fn explain<'a>(locks: impl Iterator<Item = &'a mut LockStats>, releases: &[Release]) {
    let locks: Vec<_> = locks.collect();
    let mut pauses = FxHashMap::<WaiterId, Vec<(Range<u64>, Text)>>::default();
    for lock in locks.iter().filter(|lock| !lock.identity.role.is_ranked()) {
        for wait in &lock.worst {
            pauses.entry(wait.waiter.id).or_default().push((wait.span(), lock.identity.name.clone()));
        }
    }
    for hold in locks.into_iter().flat_map(|lock| &mut lock.worst).filter_map(|wait| wait.hold.as_mut()) {
        let own = pauses.get(&hold.holder.id).map_or(&[][..], Vec::as_slice);
        // Every wait event is one and the same system call.
        if let Some((_, event)) = own.iter().find(|(pause, _)| is_its_sleep(hold, pause)) {
            hold.conduct.slept_in = Some(event.clone());
        }
        let apart = |release: &&Release| release.at_ns.abs_diff(hold.released_ns);
        let nearest = releases.iter().filter(|release| release.pid == hold.process.pid).min_by_key(apart);
        hold.statements = nearest.filter(|it| apart(it) < SAME_RELEASE_NS).map(|it| it.statements.clone());
    }
}

/// Whether one pause is nearly all of the holder's time asleep.
fn is_its_sleep(hold: &LongHold, pause: &Range<u64>) -> bool {
    overlap_ns(&hold.span(), pause) > hold.conduct.asleep_ns / 10 * 9 && hold.conduct.asleep_ns > 0
}
