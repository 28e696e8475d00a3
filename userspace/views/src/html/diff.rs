//! The page that compares two runs.

use super::page::{self, section};
use super::table::table;
use crate::cell::{Cell, Look, Tone};
use crate::diff::{caveats, figures, tone};
use crate::units::{change, duration, or_unknown, ratio};
use itertools::Itertools;
use lockscope_model::diff::{Change, Diff, Presence, Run};
use maud::{Markup, html};
use std::cmp::Reverse;
use std::io::{self, Write};

const ROWS: usize = 300;
const FIGURES: [&str; 8] =
    ["Before", "After", "Change", "Relative", "Waits/s before", "after", "p99 before", "after"];

pub fn diff(diff: &Diff, out: &mut dyn Write) -> io::Result<()> {
    let (before, after) = (&diff.before, &diff.after);
    let about = |side, run: &Run| {
        let (length, date) = (duration(run.duration_ns), page::date(run.started_unix_ns));
        format!("{side}: {}, {length} on {}, {date}", run.subject, run.machine.hostname)
    };
    let with =
        |presence| diff.locks.iter().filter(|lock| lock.change.presence == presence).count().to_string();
    let relative = ratio(after.wait_ns_per_s, before.wait_ns_per_s).map(|ratio| ratio - 1.0);
    let cards = page::cards([
        ("Before", duration(before.wait_ns_per_s), "of waiting a second"),
        ("After", duration(after.wait_ns_per_s), "of waiting a second"),
        ("Change", or_unknown(relative, change), "from one run each"),
        ("Appeared", with(Presence::Appeared), "locks"),
        ("Vanished", with(Presence::Vanished), "locks"),
    ]);
    let mut caveats = caveats(diff);
    let caution = html! { @if !caveats.is_empty() { p.hint { (caveats.remove(0)) } } };
    let locks = diff.locks.iter().map(|lock| (Cell::name(&lock.name), &lock.change));
    let locks = changes("Lock", locks);
    let callers = diff.locks.iter().flat_map(|lock| {
        let name = |function| Cell { aside: Some(lock.name.to_string()), ..Cell::name(function) };
        lock.callers.iter().map(move |caller| (name(&caller.function), &caller.change))
    });
    let body = [
        cards,
        page::callout(Tone::Plain, "summary", &diff.summary, caution),
        section(
            "Locks",
            "Waiting for each second of the run, the largest change first. A ~ marks an estimate.",
            html! { @if !diff.locks.is_empty() { (page::field("filter", 'f', "Filter by lock or function")) (locks) } },
        ),
        section("Callers", "The same, for each function that takes a lock.", changes("Function", callers)),
        section(
            "How far to trust this",
            "What differs between the runs, and what they could not see.",
            page::list("notes", &caveats),
        ),
    ];
    let subject = format!("{} → {}", before.file, after.file);
    page::write(out, "Lock profile diff", &subject, &[about("before", before), about("after", after)], &body)
}

fn changes<'a>(heading: &str, rows: impl Iterator<Item = (Cell, &'a Change)>) -> Markup {
    let mut rows = rows.sorted_by_key(|(_, change)| Reverse(change.size())).peekable();
    let largest = rows.peek().map_or(0, |(_, change)| change.size());
    let rows = rows.map(|(name, change)| {
        let [before, after, mut difference, rest @ ..] = figures(change);
        difference.look = Look::Shift(ratio(change.size(), largest).unwrap_or(0.0), tone(change));
        [name, before, after, difference].into_iter().chain(rest).collect()
    });
    page::filtered(table(&[&[heading][..], &FIGURES].concat(), rows, ROWS))
}
