//! Groups call sites into lockstat's tables and rows.

use super::events::Event;
use super::options::{Detail, Grouping, Options};
use crate::Profile;
use lockscope_model::report::Sort;
use lockscope_model::sums::total;
use lockscope_model::{
    Frame, HoldSource, LockId, LockIdentity, LockStats, Stack, Timing, WaitSource, add_measured,
};
use std::cmp::Reverse;
use std::collections::BTreeMap;

pub(super) struct EventTable {
    pub event: Event,
    /// Of all events, also those in rows that `-D` hides. Null where timer samples give only a total.
    pub count: Option<u64>,
    pub total_ns: u64,
    pub rows: Vec<Row>,
}

#[derive(Clone, Default)]
pub(super) struct Row {
    pub lock: String,
    pub caller: String,
    /// The frames outside the caller.
    pub stack: Vec<String>,
    pub timing: Timing,
    /// False where timer samples give only a total.
    pub counted: bool,
    /// Tells apart two locks of one name.
    lock_id: Option<LockId>,
}

impl Row {
    fn absorb(&mut self, other: &Self) {
        self.timing.merge(&other.timing);
        self.counted |= other.counted;
    }
}

/// The tables that have events: waits before holds, and the most costly first.
pub(super) fn tables(profile: &Profile, options: &Options) -> Vec<EventTable> {
    let mut tables: BTreeMap<Event, EventTable> = BTreeMap::new();
    for (lock, stats) in profile.report.all_locks().filter_map(|lock| profile.with_stats(lock)) {
        for site in &stats.sites {
            let wait =
                (Event::of_wait(lock, site.access), &site.wait, stats.wait_source != WaitSource::Timer);
            let counted = stats.hold_source != Some(HoldSource::OwnerSamples);
            let hold = site.hold.as_ref().map(|hold| (Event::of_hold(lock, site.access), hold, counted));
            for (event, timing, counted) in [wait].into_iter().chain(hold) {
                if timing.is_empty() || !options.events.contains(event) {
                    continue;
                }
                let empty = EventTable { event, count: None, total_ns: 0, rows: Vec::new() };
                let table = tables.entry(event).or_insert(empty);
                let mut timing = timing.clone();
                if !counted {
                    timing = Timing { total_ns: timing.total_ns, sampled: true, ..Timing::default() };
                }
                table.count = add_measured(table.count, counted.then_some(timing.count));
                table.total_ns = total([table.total_ns, timing.total_ns]);
                table.rows.extend(rows_of_site(
                    stats,
                    &site.stack,
                    Row { timing, counted, ..Row::default() },
                    options,
                ));
            }
        }
    }
    let mut tables: Vec<EventTable> = tables.into_values().collect();
    for table in &mut tables {
        table.rows = ranked(std::mem::take(&mut table.rows), options);
    }
    tables.sort_by_key(|table| (table.event.is_hold(), Reverse(table.total_ns)));
    tables
}

fn rows_of_site(stats: &LockStats, stack: &Stack, mut row: Row, options: &Options) -> Vec<Row> {
    let identity = &stats.identity;
    row.lock = if options.merge_locks { symbol_of(identity) } else { &identity.name }.to_owned();
    row.lock_id = (!options.merge_locks).then_some(identity.id);
    let name = |frame: &Frame| match frame.function_offset {
        Some(offset @ 1..) if !options.merge_callers => format!("{}+{offset:#x}", frame.function),
        _ => frame.function.to_string(),
    };
    row.caller = stack.caller().map_or_else(|| Stack::UNKNOWN_CALLER.to_owned(), name);
    let depth = if let Detail::Stacks(depth) = options.detail { depth } else { 0 };
    let outer = stack.frames().iter().skip(stack.caller_index().map_or(0, |index| index + 1));
    let outer = outer.take(depth).map(name);
    if options.charge_whole_stack {
        return outer.map(|caller| Row { caller, ..row.clone() }).chain([row.clone()]).collect();
    }
    row.stack = outer.collect();
    vec![row]
}

/// `buckets` of `buckets[].latch`, and `ledger` of `ledger+0x40`.
fn symbol_of(identity: &LockIdentity) -> &str {
    let name = &*identity.name;
    // In `libfoo.so+0x40` no symbol is known.
    let is_file =
        |stem: &str| identity.address.as_ref().is_none_or(|address| address.module.path.ends_with(stem));
    let name = name.rsplit_once("+0x").map(|(stem, _)| stem).filter(|stem| !is_file(stem)).unwrap_or(name);
    name.split_once('[').map(|(stem, _)| stem).filter(|stem| !stem.is_empty()).unwrap_or(name)
}

/// Adds up rows that `compare` finds equal. A sum is named after its first row.
fn summed(mut rows: Vec<Row>, compare: impl Fn(&Row, &Row) -> std::cmp::Ordering) -> Vec<Row> {
    rows.sort_by(&compare);
    rows.dedup_by(|later, first| {
        let same = compare(first, later).is_eq();
        if same {
            first.absorb(later);
        }
        same
    });
    rows
}

fn ranked(rows: Vec<Row>, options: &Options) -> Vec<Row> {
    let by_lock = |a: &Row, b: &Row| (&a.lock, &a.lock_id).cmp(&(&b.lock, &b.lock_id));
    let by_caller = |a: &Row, b: &Row| (&a.caller, &a.stack).cmp(&(&b.caller, &b.stack));
    let mut rows = summed(rows, |a, b| by_lock(a, b).then_with(|| by_caller(a, b)));
    // The hottest row comes first, and so names its group.
    rows.sort_by_key(|row| Reverse((row.timing.count, row.timing.total_ns)));
    let mut rows = match options.grouping {
        Grouping::LockAndCaller => rows,
        Grouping::Lock => summed(rows, by_lock),
        Grouping::Caller => summed(rows, by_caller),
    };
    rows.sort_by_cached_key(|Row { timing, .. }| {
        let first = match options.sort {
            None => Some(timing.count),
            Some(Sort::Total) => None,
            Some(Sort::P99) => timing.quantile_ns(0.99),
            Some(Sort::Max) => Some(timing.max_ns),
        };
        Reverse((first, timing.total_ns))
    });
    rows.truncate(options.rows.unwrap_or(usize::MAX));
    rows
}
