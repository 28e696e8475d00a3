//! A comparison of two runs, as text and CSV.

use crate::data::csv_value;
use crate::table::{Align, Table};
use crate::text;
use crate::units::{self, duration, fractional_duration, marked, or_unknown, quantity, ratio};
use lockscope_model::diff::{Change, Diff, Presence, Rates};
use std::io::{self, Write};

const CALLERS_SHOWN: usize = 5;

/// One figure of one side, or a dash.
pub(crate) fn figure(rates: &Option<Rates>, of: fn(&Rates) -> String) -> String {
    or_unknown(rates.as_ref(), |rates| marked(of(rates), rates.sampled))
}

pub(crate) fn difference(change: &Change) -> String {
    let sign = if change.change_ns_per_s > 0 { "+" } else { "" };
    format!("{sign}{}", fractional_duration(change.change_ns_per_s as f64))
}

/// `+25.0%`, `appeared` or `vanished`.
pub(crate) fn relative(change: &Change) -> String {
    match (&change.before, &change.after) {
        (Some(before), Some(after)) => {
            or_unknown(ratio(after.wait_ns_per_s, before.wait_ns_per_s), |ratio| units::change(ratio - 1.0))
        }
        _ => change.presence.as_str().to_owned(),
    }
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
    let mut row = |change: &Change, name: String| {
        let both = |of| [figure(&change.before, of), figure(&change.after, of)];
        let cells = [
            both(|rates| duration(rates.wait_ns_per_s)),
            [difference(change), relative(change)],
            both(|rates| or_unknown(rates.waits_per_s, quantity)),
            both(|rates| or_unknown(rates.p99_ns, duration)),
        ];
        table.row(cells.into_iter().flatten().chain([name]));
    };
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
