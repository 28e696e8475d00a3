//! A report regrouped by lock, caller, holder or thread.

use lockscope_model::report::{Caller, Durations, Lock};
use lockscope_model::{LockId, LockKind, Role, Snapshot, Space, Text, sums};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::cmp::Reverse;
use std::hash::{BuildHasher, Hash};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Grouping {
    #[default]
    Lock,
    /// By lock and caller, as lockstat does.
    Site,
    Caller,
    Holder,
    Thread,
}

impl Grouping {
    /// Blame and threads come as totals of waiting, without holds or distributions.
    pub fn has_timings(self) -> bool {
        !matches!(self, Self::Holder | Self::Thread)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Measure {
    #[default]
    Wait,
    Hold,
}

/// Names a row, the same in every interval.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key(u64);

impl Key {
    fn new(identity: impl Hash) -> Self {
        Self(FxBuildHasher.hash_one(identity))
    }
}

#[derive(Clone, Debug)]
pub struct Row {
    pub key: Key,
    pub name: Text,
    pub detail: Text,
    /// The lock that Enter opens: the row's own, or the one that adds most to it.
    pub lock_id: LockId,
    pub space: Space,
    pub kind: LockKind,
    /// Whether all of its time is for locks that may as well be idle waits.
    pub is_unclassified: bool,
    pub times: Durations,
    /// The part of the total in `times` that the lock has burnt, and nobody has waited.
    pub cpu_ns: u64,
    /// With whether it is sampled.
    pub mean_hold: Option<(u64, bool)>,
    pub utilization: Option<f64>,
    /// Nanoseconds per second.
    pub rate: f64,
    /// The rate in the baseline, with whether it is sampled.
    pub before: Option<(f64, bool)>,
    /// Of all rows' time, those that a filter hides included.
    pub share: f64,
    pub running_share: f64,
}

impl Row {
    /// `lower_case` may be part of either name, or of the kind.
    pub fn matches(&self, lower_case: &str) -> bool {
        [&self.name, &self.detail, self.kind.as_str()]
            .iter()
            .any(|text| text.to_lowercase().contains(lower_case))
    }
}

/// Leaves the rates and shares at zero.
pub fn build<'a>(locks: impl Iterator<Item = &'a Lock>, grouping: Grouping, measure: Measure) -> Vec<Row> {
    let mut rows: Vec<Row> = locks.flat_map(|lock| rows_of(lock, grouping, measure)).collect();
    if !matches!(grouping, Grouping::Lock | Grouping::Site) {
        // The largest part comes first, and so names the lock.
        rows.sort_by_key(|row| (row.key, Reverse(row.times.total_ns.saturating_add(row.cpu_ns))));
        rows = rows.chunk_by(|a, b| a.key == b.key).map(combine).collect();
    }
    // A screen has room for one total. The means are of the waits alone, so this comes last.
    for row in rows.iter_mut().filter(|row| row.cpu_ns > 0) {
        sums::add(&mut row.times.total_ns, row.cpu_ns);
        row.times.sampled = true;
    }
    rows
}

fn combine(parts: &[Row]) -> Row {
    let cpu_ns = sums::total(parts.iter().map(|part| part.cpu_ns));
    let is_unclassified = parts.iter().all(|part| part.is_unclassified);
    match parts {
        [only] => only.clone(),
        _ => Row {
            times: Durations::sum(parts.iter().map(|part| &part.times)),
            cpu_ns,
            is_unclassified,
            ..parts[0].clone()
        },
    }
}

/// One lock's part in each row.
fn rows_of(lock: &Lock, grouping: Grouping, measure: Measure) -> Vec<Row> {
    let lock_id = lock.id;
    let row = |key, name: &Text, detail: &Text, (times, cpu_ns)| Row {
        key,
        name: name.clone(),
        detail: detail.clone(),
        lock_id,
        space: lock.space,
        kind: lock.kind,
        is_unclassified: lock.role == Role::Unclassified,
        times,
        cpu_ns,
        mean_hold: None,
        utilization: None,
        rate: 0.0,
        before: None,
        share: 0.0,
        running_share: 0.0,
    };
    let pick = |wait: &Durations, cpu_ns: Option<u64>, hold: Option<&Durations>| match measure {
        Measure::Wait => (wait.total_ns > 0 || wait.count.max(cpu_ns) > Some(0))
            .then(|| (wait.clone(), cpu_ns.unwrap_or(0))),
        Measure::Hold => Some((hold?.clone(), 0)),
    };
    let mean = |hold: Option<&Durations>| hold.and_then(|hold| Some((hold.mean_ns?, hold.sampled)));
    let callers = lock.callers.iter();
    let callers =
        callers.filter_map(|caller| Some((caller, pick(&caller.wait, caller.cpu_ns, caller.hold.as_ref())?)));
    match grouping {
        Grouping::Lock => {
            let hold = lock.hold.as_ref().map(|hold| &hold.times);
            let Some(times) = pick(&lock.wait, lock.cpu_ns, hold) else { return Vec::new() };
            let top =
                callers.min_by_key(|(_, (times, cpu_ns))| Reverse(times.total_ns.saturating_add(*cpu_ns)));
            let top = top.map(|(caller, _)| caller.function.clone()).unwrap_or_default();
            let utilization = lock.hold.as_ref().and_then(|hold| hold.utilization);
            let row = row(Key::new(lock_id), &lock.label, &top, times);
            vec![Row { mean_hold: mean(hold), utilization, ..row }]
        }
        Grouping::Site => Vec::from_iter(callers.map(|(Caller { function, hold, .. }, times)| Row {
            mean_hold: mean(hold.as_ref()),
            ..row(Key::new((lock_id, function)), &lock.label, function, times)
        })),
        Grouping::Caller => {
            Vec::from_iter(callers.map(|(Caller { function, .. }, times)| {
                row(Key::new(function), function, &lock.label, times)
            }))
        }
        Grouping::Holder => Vec::from_iter(lock.holders.iter().map(|holder| {
            let times = Durations { total_ns: holder.blamed_ns, ..Durations::default() };
            row(Key::new(&holder.function), &holder.function, &lock.label, (times, 0))
        })),
        Grouping::Thread => Vec::from_iter(lock.threads.iter().map(|thread| {
            let (count, total_ns, sampled) = (Some(thread.count), thread.total_ns, lock.wait.sampled);
            let mean_ns = total_ns.checked_div(thread.count);
            let times = Durations { count, total_ns, mean_ns, sampled, ..Durations::default() };
            row(Key::new(thread.waiter.id), &thread.waiter.label().into(), &lock.label, (times, 0))
        })),
    }
}

/// The total time of each row in one interval, without the cost of a report.
pub fn totals(snapshot: &Snapshot, grouping: Grouping, measure: Measure) -> FxHashMap<Key, u64> {
    let mut totals = FxHashMap::<Key, u64>::default();
    let mut add = |key: Key, ns: u64| sums::add(totals.entry(key).or_default(), ns);
    for lock in &snapshot.locks {
        let id = lock.identity.id;
        let sites = lock.sites.iter().map(|site| match measure {
            Measure::Wait => (site.stack.caller_name(), site.cost_ns()),
            Measure::Hold => (site.stack.caller_name(), site.hold.as_ref().map_or(0, |hold| hold.total_ns)),
        });
        match grouping {
            Grouping::Lock => sites.for_each(|(_, ns)| add(Key::new(id), ns)),
            Grouping::Site => sites.for_each(|(caller, ns)| add(Key::new((id, caller)), ns)),
            Grouping::Caller => sites.for_each(|(caller, ns)| add(Key::new(caller), ns)),
            Grouping::Holder => {
                lock.holders.iter().for_each(|h| add(Key::new(h.stack.caller_name()), h.blamed_ns))
            }
            Grouping::Thread => lock.threads.iter().for_each(|t| add(Key::new(t.waiter.id), t.total_ns)),
        }
    }
    totals
}
