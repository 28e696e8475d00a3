//! A comparison of two runs, as text and CSV.

use crate::cell::{Cell, Tone};
use crate::data::{NAME_COLUMNS, csv_value, name_cells};
use crate::table::{Align, Table};
use crate::text;
use crate::units::{self, duration, fractional_duration, quantity};
use itertools::chain;
use lockscope_model::diff::{Change, Diff, Presence, Rates};
use lockscope_model::generics::shortened;
use std::io::{self, Write};

const CALLERS_SHOWN: usize = 5;

/// The columns of every table of changes: the waiting before and after, its change as a time and as a share,
/// then the waits a second and the p99, before and after.
pub(crate) fn figures(change: &Change) -> [Cell; 8] {
    let sides = [&change.before, &change.after].map(Option::as_ref);
    let both = |of: fn(&Rates) -> Cell| {
        sides.map(|side| side.map_or(Cell::time(None), |rates| of(rates).sampled(rates.sampled)))
    };
    let [before, after] = both(|rates| Cell::time(rates.wait_ns_per_s));
    let [waits_before, waits_after] = both(|rates| Cell::number(rates.waits_per_s, quantity));
    let [p99_before, p99_after] = both(|rates| Cell::time(rates.p99_ns));
    let signed = |ns| format!("{}{}", if ns > 0.0 { "+" } else { "" }, fractional_duration(ns));
    let difference = Cell::number(change.change_ns_per_s as f64, signed);
    let [from, to] = sides.map(|side| side.map_or(0.0, |rates| rates.wait_ns_per_s as f64));
    let relative = match change.presence {
        Presence::Both => units::change(to / from - 1.0).into(),
        presence => Cell::badge(presence.as_str(), tone(change)),
    };
    let relative = Cell { value: Some(to / from.max(1.0)), ..relative };
    [before, after, difference, relative, waits_before, waits_after, p99_before, p99_after]
}

pub(crate) fn tone(change: &Change) -> Tone {
    if change.change_ns_per_s > 0 { Tone::Bad } else { Tone::Good }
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
        let (file, target) = (text::safe(&run.file), text::safe(&run.subject));
        writeln!(out, "{side} {file}, {} of {target}", duration(run.duration_ns))?;
    }
    writeln!(out)?;
    diff.summary.iter().try_for_each(|line| writeln!(out, "{}", text::safe(&shortened(line))))?;

    let headings = ["Wait/s", "after", "Change", "", "Waits/s", "after", "p99", "after"];
    let mut table = Table::new(
        headings.map(|name| (name, Align::Right)).into_iter().chain([("Lock and callers", Align::Left)]),
    );
    let mut row =
        |change, name: String| table.row(figures(change).into_iter().chain([shortened(&name).into()]));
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
        .flat_map(|caveat| text::wrap(&shortened(caveat), 100))
        .try_for_each(|line| writeln!(out, "{line}"))
}

/// One row for each lock and caller.
pub fn write_csv(diff: &Diff, out: &mut dyn Write) -> io::Result<()> {
    let mut csv = csv::Writer::from_writer(out);
    let figures = ["wait_ns_per_s", "waits_per_s", "mean_ns", "p99_ns", "hold_mean_ns", "sampled"];
    let sides =
        ["before", "after"].into_iter().flat_map(|side| figures.map(|figure| format!("{side}_{figure}")));
    let names = chain!(NAME_COLUMNS, ["presence", "change_ns_per_s"]);
    csv.write_record(names.map(String::from).chain(sides))?;
    let cells = |rates: &Rates| {
        let [wait, mean, p99, hold] =
            [Some(rates.wait_ns_per_s), rates.mean_ns, rates.p99_ns, rates.hold_mean_ns].map(csv_value);
        [wait, csv_value(rates.waits_per_s), mean, p99, hold, rates.sampled.to_string()]
    };
    for lock in &diff.locks {
        for caller in &lock.callers {
            let Change { presence, before, after, change_ns_per_s } = &caller.change;
            let names = name_cells(&lock.name, &caller.function, lock.space, lock.kind, lock.id);
            let change = [presence.to_string(), change_ns_per_s.to_string()];
            let [before, after] = [before, after].map(|rates| rates.as_ref().map(cells).unwrap_or_default());
            csv.write_record(chain!(names, change, before, after))?;
        }
    }
    csv.flush()
}
