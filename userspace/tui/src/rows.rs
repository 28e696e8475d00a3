//! The rows of the lock table: a report regrouped by lock, caller, holder or thread.

use lockscope_model::report::{Durations, Lock};
use lockscope_model::{Histogram, LockKind, Snapshot, Space, Text};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;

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
    pub const ALL: [Self; 5] = [Self::Lock, Self::Site, Self::Caller, Self::Holder, Self::Thread];

    pub fn name(self) -> &'static str {
        ["lock", "lock and caller", "caller", "holder", "thread"][self as usize]
    }

    /// The headings of a row's name and of its detail.
    pub fn headings(self) -> (&'static str, &'static str) {
        match self {
            Self::Lock => ("Lock", "Top caller"),
            Self::Site => ("Lock", "Caller"),
            Self::Caller => ("Caller", "Top lock"),
            Self::Holder => ("Holder", "Top lock"),
            Self::Thread => ("Thread", "Top lock"),
        }
    }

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
    fn new(number: u64, function: &str) -> Self {
        Self(FxBuildHasher.hash_one((number, function)))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Figures {
    pub count: Option<u64>,
    pub total_ns: u64,
    pub mean_ns: Option<u64>,
    pub p50_ns: Option<u64>,
    pub p99_ns: Option<u64>,
    pub max_ns: Option<u64>,
    pub sampled: bool,
}

impl From<&Durations> for Figures {
    fn from(times: &Durations) -> Self {
        let Durations { count, total_ns, mean_ns, p50_ns, p99_ns, max_ns, sampled, .. } = *times;
        Self { count, total_ns, mean_ns, p50_ns, p99_ns, max_ns, sampled }
    }
}

#[derive(Clone, Debug)]
pub struct Row {
    pub key: Key,
    pub name: Text,
    pub detail: Text,
    /// The lock that Enter opens: the row's own, or the one that adds most to it.
    pub lock_id: u64,
    pub space: Space,
    pub kind: LockKind,
    pub figures: Figures,
    pub mean_hold: Option<(u64, bool)>,
    pub utilization: Option<f64>,
}

pub fn id_of(lock: &Lock) -> u64 {
    u64::from_str_radix(&lock.id, 16).unwrap_or_default()
}

/// One lock's part in a row.
struct Part<'a> {
    row: Row,
    times: Option<&'a Durations>,
}

pub fn build<'a>(locks: impl Iterator<Item = &'a Lock>, grouping: Grouping, measure: Measure) -> Vec<Row> {
    let mut parts = Vec::new();
    locks.for_each(|lock| add_parts(lock, grouping, measure, &mut parts));
    if matches!(grouping, Grouping::Lock | Grouping::Site) {
        return parts.into_iter().map(|part| part.row).collect();
    }
    parts.sort_by_key(|part| (part.row.key, std::cmp::Reverse(part.row.figures.total_ns)));
    parts.chunk_by(|a, b| a.row.key == b.row.key).map(combine).collect()
}

fn add_parts<'a>(lock: &'a Lock, grouping: Grouping, measure: Measure, parts: &mut Vec<Part<'a>>) {
    let (lock_id, space, kind) = (id_of(lock), lock.space, lock.kind);
    let row = |key, name: &Text, detail: &Text, figures| {
        let (name, detail) = (name.clone(), detail.clone());
        Row { key, name, detail, lock_id, space, kind, figures, mean_hold: None, utilization: None }
    };
    let pick = |wait: &'a Durations, hold: Option<&'a Durations>| match measure {
        Measure::Wait => Some(wait).filter(|wait| wait.total_ns > 0 || wait.count > Some(0)),
        Measure::Hold => hold,
    };
    let mean = |hold: Option<&Durations>| hold.and_then(|hold| Some((hold.mean_ns?, hold.sampled)));
    let callers = lock.callers.iter();
    let callers = callers.filter_map(|caller| Some((caller, pick(&caller.wait, caller.hold.as_ref())?)));
    match grouping {
        Grouping::Lock => {
            let hold = lock.hold.as_ref().map(|hold| &hold.times);
            let Some(times) = pick(&lock.wait, hold) else { return };
            let top = callers.min_by_key(|(_, times)| std::cmp::Reverse(times.total_ns));
            let top = top.map(|(caller, _)| caller.function.clone()).unwrap_or_default();
            let utilization = lock.hold.as_ref().and_then(|hold| hold.utilization);
            let row = row(Key::new(lock_id, ""), &lock.name, &top, times.into());
            parts.push(Part { row: Row { mean_hold: mean(hold), utilization, ..row }, times: Some(times) });
        }
        Grouping::Site | Grouping::Caller => parts.extend(callers.map(|(caller, times)| {
            let function = &caller.function;
            let row = if grouping == Grouping::Site {
                let row = row(Key::new(lock_id, function), &lock.name, function, times.into());
                Row { mean_hold: mean(caller.hold.as_ref()), ..row }
            } else {
                row(Key::new(0, function), function, &lock.name, times.into())
            };
            Part { row, times: Some(times) }
        })),
        Grouping::Holder => parts.extend(lock.holders.iter().map(|holder| {
            let figures = Figures { total_ns: holder.blamed_ns, ..Figures::default() };
            Part {
                row: row(Key::new(0, &holder.function), &holder.function, &lock.name, figures),
                times: None,
            }
        })),
        Grouping::Thread => parts.extend(lock.threads.iter().map(|thread| {
            let (count, total_ns) = (Some(thread.count), thread.total_ns);
            let mean_ns = total_ns.checked_div(thread.count);
            let figures =
                Figures { count, total_ns, mean_ns, sampled: lock.wait.sampled, ..Figures::default() };
            let name = thread.waiter.label().into();
            Part {
                row: row(Key::new(FxBuildHasher.hash_one(thread.waiter.id), ""), &name, &lock.name, figures),
                times: None,
            }
        })),
    }
}

/// Adds up the parts of one row, of which the largest comes first.
fn combine(parts: &[Part]) -> Row {
    let mut row = parts[0].row.clone();
    if parts.len() == 1 {
        return row;
    }
    let sum = &mut row.figures;
    for Figures { count, total_ns, max_ns, sampled, .. } in parts[1..].iter().map(|part| &part.row.figures) {
        // A count that covers only some of the time would give a wrong rate and mean.
        sum.count = sum.count.zip(*count).map(|(a, b)| a.saturating_add(b));
        sum.total_ns = sum.total_ns.saturating_add(*total_ns);
        sum.max_ns = sum.max_ns.max(*max_ns);
        sum.sampled |= sampled;
    }
    let mut histogram = Histogram::default();
    let buckets = parts.iter().filter_map(|part| part.times).flat_map(|times| &times.histogram);
    buckets.for_each(|bucket| histogram.record(bucket.low_ns, bucket.count));
    // No percentile of the whole is below every part's median.
    let floor_ns = parts.iter().filter_map(|part| part.times?.p50_ns).min();
    let quantile = |q| Some(histogram.quantile(q)?.max(floor_ns?).min(sum.max_ns?));
    (sum.p50_ns, sum.p99_ns) = (quantile(0.5), quantile(0.99));
    sum.mean_ns = sum.count.and_then(|count| sum.total_ns.checked_div(count));
    row
}

/// The total time of each row in one interval, without the cost of a report.
pub fn totals(snapshot: &Snapshot, grouping: Grouping, measure: Measure) -> FxHashMap<Key, u64> {
    let mut totals = FxHashMap::<Key, u64>::default();
    let mut add = |number: u64, function: &str, ns: u64| {
        let total = totals.entry(Key::new(number, function)).or_default();
        *total = total.saturating_add(ns);
    };
    for lock in &snapshot.locks {
        let id = lock.identity.id.0;
        let sites = lock.sites.iter().map(|site| match measure {
            Measure::Wait => (site.stack.caller_name(), site.wait.total_ns),
            Measure::Hold => (site.stack.caller_name(), site.hold.as_ref().map_or(0, |hold| hold.total_ns)),
        });
        match grouping {
            Grouping::Lock => sites.for_each(|(_, ns)| add(id, "", ns)),
            Grouping::Site => sites.for_each(|(caller, ns)| add(id, caller, ns)),
            Grouping::Caller => sites.for_each(|(caller, ns)| add(0, caller, ns)),
            Grouping::Holder => lock.holders.iter().for_each(|h| add(0, h.stack.caller_name(), h.blamed_ns)),
            Grouping::Thread => {
                lock.threads.iter().for_each(|t| add(FxBuildHasher.hash_one(t.waiter.id), "", t.total_ns))
            }
        }
    }
    totals
}
