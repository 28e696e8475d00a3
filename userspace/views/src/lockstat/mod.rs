//! The tables, histograms and parsable lines of illumos lockstat.

mod events;
mod options;
mod rows;

pub use events::Events;
pub use options::{Detail, Grouping, Options};

use crate::units::{UNKNOWN, or_unknown, per_second, ratio};
use crate::{Profile, notes, ranking, text};
use itertools::Itertools;
use lockscope_model::generics::shortened;
use lockscope_model::{HoldSource, LockStats};
use rows::{EventTable, Row};
use std::io::{self, Write};

pub const MAX_STACK_DEPTH: usize = 50;
const RANKED_LOCKS: usize = 10;
const BAR_COLUMNS: usize = 30;
const RULE: &str = "-------------------------------------------------------------------------------";

pub fn write(profile: &Profile, options: &Options, out: &mut dyn Write) -> io::Result<()> {
    let report = &profile.report;
    let tables = rows::tables(profile, options);
    let printer = Printer { options, duration_ns: report.duration_ns };
    if options.parsable {
        return tables.iter().try_for_each(|table| printer.parsable(table, out));
    }
    notes::excess(report).iter().try_for_each(|sentence| notes::comment(out, sentence))?;
    // lockstat's order, by count, hides a lock with few but long waits, so the ranking by time leads.
    if options.events.has_all_contention() && options.rows != Some(0) {
        ranking::write_ranking(report, options.rows.unwrap_or(RANKED_LOCKS).min(RANKED_LOCKS), out)?;
    } else if tables.is_empty() {
        writeln!(out, "# None of the chosen events was seen.")?;
    }
    tables.iter().try_for_each(|table| printer.table(table, out))?;
    notes::write_footer(report, out)?;
    if options.events.has_holds() {
        write_hold_notes(profile, out)?;
    }
    Ok(())
}

fn write_hold_notes(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let mut note = |what: &str, applies: fn(&LockStats) -> bool| {
        let locks = profile.contended().filter(|(_, stats)| applies(stats));
        notes::naming(what, locks.map(|(lock, _)| &lock.name))
            .iter()
            .try_for_each(|note| notes::comment(out, note))
    };
    note("Single holds were not timed for", |stats| stats.hold().is_none())?;
    note("Only holds contended at both ends were timed for", |stats| {
        stats.hold_source == Some(HoldSource::ContendedRelease)
    })
}

struct Printer<'a> {
    options: &'a Options,
    duration_ns: u64,
}

impl Printer<'_> {
    fn has_histograms(&self) -> bool {
        self.options.detail >= Detail::Histograms && !self.options.charge_whole_stack
    }

    fn rate(&self, count: u64) -> String {
        format!("{:.0}", per_second(count, self.duration_ns).unwrap_or(0.0))
    }

    fn count(&self, row: &Row) -> String {
        match (row.counted, self.options.rates) {
            (false, _) => UNKNOWN.to_owned(),
            (true, true) => self.rate(row.timing.count),
            (true, false) => row.timing.count.to_string(),
        }
    }

    fn columns(&self, [count, indv, cuml, rcnt, nsec, lock, caller]: [&str; 7]) -> String {
        let nsec = if self.options.detail == Detail::Counts { String::new() } else { format!("{nsec:>8} ") };
        format!("{count:>5} {indv:>4} {cuml:>4} {rcnt:>4} {nsec}{} {caller}", text::pad(lock, 22))
    }

    fn heading(&self) -> String {
        let options = self.options;
        self.columns([
            if options.rates { "ops/s" } else { "Count" },
            if options.charge_whole_stack { "genr" } else { "indv" },
            "cuml",
            "rcnt",
            "nsec",
            if options.grouping == Grouping::Caller { "Hottest Lock" } else { "Lock" },
            if options.grouping == Grouping::Lock { "Hottest Caller" } else { "Caller" },
        ])
    }

    fn table(&self, table: &EventTable, out: &mut dyn Write) -> io::Result<()> {
        let (title, seconds) = (table.event.title, self.duration_ns as f64 / 1e9);
        let count = or_unknown(table.count, |count| count.to_string());
        let rate = or_unknown(table.count, |count| self.rate(count));
        writeln!(out, "\n{title}: {count} events in {seconds:.3} seconds ({rate} events/sec)")?;
        if table.rows.is_empty() {
            return Ok(());
        }
        writeln!(out)?;
        if !self.has_histograms() {
            writeln!(out, "{}\n{RULE}", self.heading())?;
        }
        let by_count = self.options.sort.is_none() && table.count > Some(0);
        let whole = table.count.filter(|_| by_count).unwrap_or(table.total_ns);
        let percent = |part| or_unknown(ratio(part, whole), |share| format!("{:.0}%", share * 100.0));
        let mut so_far = 0u64;
        for row in &table.rows {
            let part = if by_count { row.timing.count } else { row.timing.total_ns };
            so_far = so_far.saturating_add(part);
            let line = self.columns([
                &self.count(row),
                &if by_count && !row.counted { UNKNOWN.to_owned() } else { percent(part) },
                &if self.options.charge_whole_stack { "----".to_owned() } else { percent(so_far) },
                &format!("{}.00", table.event.reference_count()),
                &or_unknown(row.timing.mean_ns(), |ns| ns.to_string()),
                &text::word(&shortened(&row.lock)),
                &text::word(&shortened(&row.caller)),
            ]);
            if self.has_histograms() {
                writeln!(out, "{RULE}\n{}\n{line}\n", self.heading())?;
                self.histogram(row, out)?;
            } else {
                writeln!(out, "{line}")?;
            }
        }
        writeln!(out, "{RULE}")?;
        let sampled = table.rows.iter().filter(|row| row.timing.sampled).map(|row| row.lock.as_str());
        let note = notes::naming("Sampled: the rows above are estimates for", sampled.unique());
        note.iter().try_for_each(|note| notes::comment(out, note))
    }

    fn histogram(&self, row: &Row, out: &mut dyn Write) -> io::Result<()> {
        let count_heading = if self.options.rates { "ops/s" } else { "count" };
        let stack_heading = if self.options.detail > Detail::Histograms { "     Stack" } else { "" };
        writeln!(out, "{:>10} ------ Time Distribution ------ {count_heading}{stack_heading}", "nsec")?;
        let (buckets, events) = (row.timing.histogram.by_power(), row.timing.histogram.count());
        let first = buckets.iter().position(|&count| count > 0).unwrap_or(0);
        let end = buckets.iter().rposition(|&count| count > 0).map_or(0, |last| last + 1);
        let bars = (first..end).map(|power| {
            let count = buckets[power];
            let marks = "@".repeat((ratio(count, events).unwrap_or(0.0) * BAR_COLUMNS as f64) as usize);
            let count = if self.options.rates { self.rate(count) } else { count.to_string() };
            format!("{:>10} |{marks:<BAR_COLUMNS$} {count:<9}", 1u64 << power)
        });
        let bars: Vec<String> = bars.collect();
        for line in 0..bars.len().max(row.stack.len()) {
            let bar = bars.get(line).map_or("", String::as_str);
            let frame = row.stack.get(line).map(|frame| text::word(&shortened(frame))).unwrap_or_default();
            writeln!(out, "{}", format!("{bar:<52} {frame}").trim_end())?;
        }
        Ok(())
    }

    fn parsable(&self, table: &EventTable, out: &mut dyn Write) -> io::Result<()> {
        for row in &table.rows {
            let (lock, caller) = (text::word(&row.lock), text::word(&row.caller));
            let (number, rcnt) = (table.event.number, table.event.reference_count());
            write!(out, "{number} {} {lock} {caller} {rcnt}", self.count(row))?;
            if self.options.detail > Detail::Counts {
                write!(out, " {}", row.timing.total_ns)?;
            }
            if self.has_histograms() {
                row.timing.histogram.by_power().iter().try_for_each(|count| write!(out, " {count}"))?;
                row.stack.iter().try_for_each(|frame| write!(out, " {}", text::word(frame)))?;
            }
            writeln!(out)?;
        }
        Ok(())
    }
}
