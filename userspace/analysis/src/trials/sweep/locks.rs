//! What the traced trials of a point say about its locks.

use crate::trials::scaling;
use crate::trials::series::{History, Series};
use lockscope_model::trials::{MovedWait, PointLock, Saturation, Trial};
use std::collections::BTreeMap;

const MAX_MOVED: usize = 5;

pub fn by_wait(trials: &[Trial]) -> Vec<PointLock> {
    let summary = |history: &History| {
        let lock = history.identity()?;
        let usual = |series: Series| series.median().filter(|_| history.mostly_has(&series));
        let (hold_ns, utilization) = (usual(history.hold()), usual(history.utilization()));
        let wait_ns = history.wait().median()?;
        (wait_ns > 0.0 || hold_ns.is_some()).then(|| PointLock {
            id: lock.id.clone(),
            name: lock.name.clone(),
            wait_ns,
            hold_ns,
            utilization,
        })
    };
    let mut locks: Vec<PointLock> = History::by_id(trials).values().filter_map(summary).collect();
    locks.sort_by(|a, b| b.wait_ns.total_cmp(&a.wait_ns));
    locks
}

/// The utilisation and the throughput both come from the traced trials, so that they belong together.
pub fn saturation(trials: &[Trial], locks: &[PointLock]) -> Option<Saturation> {
    let busy = locks.iter().filter_map(|lock| Some((lock, lock.utilization?)));
    let (lock, utilization) = busy.max_by(|a, b| a.1.total_cmp(&b.1))?;
    let throughput =
        Series::traced(trials, |trial, profile| Some(1e9 * trial.work / profile.duration_ns.max(1) as f64))
            .median()?;
    scaling::saturation(&lock.name, utilization, throughput)
}

/// Where the waiting went, by the size of the change.
pub fn moved(from: &[Trial], to: &[Trial]) -> Vec<MovedWait> {
    if [from, to].iter().any(|trials| trials.iter().all(|trial| trial.profile.is_none())) {
        return Vec::new();
    }
    let row = |lock| MovedWait { lock, from_ns: 0.0, to_ns: 0.0 };
    let mut by_id = BTreeMap::new();
    for lock in by_wait(from) {
        by_id.entry(lock.id).or_insert(row(lock.name)).from_ns = lock.wait_ns;
    }
    for lock in by_wait(to) {
        by_id.entry(lock.id).or_insert(row(lock.name)).to_ns = lock.wait_ns;
    }
    let size = |row: &MovedWait| (row.to_ns - row.from_ns).abs();
    let largest = by_id.values().map(size).fold(0.0, f64::max);
    let mut rows: Vec<MovedWait> = by_id.into_values().filter(|row| size(row) > largest / 100.0).collect();
    rows.sort_by(|a, b| size(b).total_cmp(&size(a)));
    rows.truncate(MAX_MOVED);
    rows
}
