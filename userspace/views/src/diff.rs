//! A comparison of two runs, as text and CSV.

use crate::data::csv_value;
use crate::table::{Align, Table};
use crate::text;
use crate::units::{self, duration, fractional_duration, marked, or_unknown, quantity};
use lockscope_model::diff::{Change, Diff, Presence, Rates};
use std::io::{self, Write};

const CALLERS_SHOWN: usize = 5;

/// The columns of every table of changes, each with the number that it sorts by: the waiting before and after,
/// its change as a time and as a share, then the waits a second and the p99, before and after.
pub(crate) fn figures(change: &Change) -> [(Option<f64>, String); 8] {
    let both = |of: fn(&Rates) -> Option<f64>, format: fn(f64) -> String| {
        [&change.before, &change.after].map(|side| {
            let (value, sampled) = side.as_ref().map_or((None, false), |rates| (of(rates), rates.sampled));
            (value, marked(or_unknown(value, format), sampled))
        })
    };
    let [before, after] = both(|rates| Some(rates.wait_ns_per_s as f64), fractional_duration);
    let [waits_before, waits_after] = both(|rates| rates.waits_per_s, quantity);
    let [p99_before, p99_after] = both(|rates| rates.p99_ns.map(|ns| ns as f64), fractional_duration);
    let ns = change.change_ns_per_s as f64;
    let difference = (Some(ns), format!("{}{}", if ns > 0.0 { "+" } else { "" }, fractional_duration(ns)));
    let relative = match before.0.zip(after.0) {
        Some((before, after)) => units::change(after / before - 1.0),
        None => change.presence.as_str().to_owned(),
    };
    let relative = (Some(after.0.unwrap_or(0.0) / before.0.unwrap_or(0.0).max(1.0)), relative);
    [before, after, difference, relative, waits_before, waits_after, p99_before, p99_after]
}

/// The warnings, then each side's blind spots.
pub fn caveats(diff: &Diff) -> Vec<String> {
    let (before, after) = (&diff.before.blind_spots, &diff.after.blind_spots);
    let spots = before.iter().chain(after.iter().filter(|spot| !before.contains(spot))).map(|spot| {
        let side = match (before.contains(spot), after.contains(spot)) {
            (true, true) => "",
            (true, false) => " before",
            (false, _) => " after",
        };
        crate::notes::labelled(spot, side)
    });
    diff.warnings.iter().cloned().chain(spots).collect()
}

/// Shows at most `rows` locks.
pub fn write_text(diff: &Diff, rows: usize, out: &mut dyn Write) -> io::Result<()> {
    for (side, run) in [("Before:", &diff.before), ("After: ", &diff.after)] {
        let (file, target) = (text::safe(&run.file), text::safe(&run.target));
        writeln!(out, "{side} {file}, {} of {target}", duration(run.duration_ns))?;
    }
    writeln!(out)?;
    diff.summary.iter().try_for_each(|line| writeln!(out, "{}", text::safe(line)))?;

    let headings = ["Wait/s", "after", "Change", "", "Waits/s", "after", "p99", "after"];
    let mut table = Table::new(
        headings.map(|name| (name, Align::Right)).into_iter().chain([("Lock and callers", Align::Left)]),
    );
    let mut row = |change, name| table.row(figures(change).map(|(_, shown)| shown).into_iter().chain([name]));
    for lock in diff.locks.iter().take(rows) {
        row(&lock.change, format!("{} ({} {})", lock.name, lock.space, lock.kind));
        let changed = lock
            .callers
            .iter()
            .filter(|caller| caller.change.change_ns_per_s != 0 || caller.change.presence != Presence::Both);
        changed.take(CALLERS_SHOWN).for_each(|caller| row(&caller.change, format!("  {}", caller.function)));
    }
    write!(out, "\n{table}")?;
    if diff.locks.len() > rows {
        writeln!(out, "and {} more; -D N shows N locks", diff.locks.len() - rows)?;
    }
    writeln!(out)?;
    caveats(diff)
        .iter()
        .flat_map(|caveat| text::wrap(caveat, 100))
        .try_for_each(|line| writeln!(out, "{line}"))
}

/// One row for each lock and caller.
pub fn write_csv(diff: &Diff, out: &mut dyn Write) -> io::Result<()> {
    let mut csv = csv::Writer::from_writer(out);
    let figures = ["wait_ns_per_s", "waits_per_s", "mean_ns", "p99_ns", "hold_mean_ns", "sampled"];
    let sides =
        ["before", "after"].into_iter().flat_map(|side| figures.map(|figure| format!("{side}_{figure}")));
    let names = ["lock", "caller", "space", "kind", "lock_id", "presence", "change_ns_per_s"];
    csv.write_record(names.map(String::from).into_iter().chain(sides))?;
    let cells = |rates: &Rates| {
        let [wait, mean, p99, hold] =
            [Some(rates.wait_ns_per_s), rates.mean_ns, rates.p99_ns, rates.hold_mean_ns].map(csv_value);
        [wait, csv_value(rates.waits_per_s), mean, p99, hold, rates.sampled.to_string()]
    };
    for lock in &diff.locks {
        for caller in &lock.callers {
            let Change { presence, before, after, change_ns_per_s } = &caller.change;
            let names = [
                &lock.name,
                &caller.function,
                lock.space.as_str(),
                lock.kind.as_str(),
                &lock.id,
                presence.as_str(),
            ];
            let sides =
                [before, after].into_iter().flat_map(|rates| rates.as_ref().map(cells).unwrap_or_default());
            csv.write_record(
                names.map(text::cell).into_iter().chain([change_ns_per_s.to_string()]).chain(sides),
            )?;
        }
    }
    csv.flush()
}
