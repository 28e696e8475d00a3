//! The page that compares two runs.

use super::page::{self, Cell, Html, Tone, html, section};
use crate::diff::{caveats, figures};
use crate::units::{change, duration, or_unknown, ratio};
use lockscope_model::diff::{Change, Diff, Presence, Run};
use std::io::{self, Write};

const ROWS: usize = 300;
const FIGURES: [&str; 8] =
    ["Before", "After", "Change", "Relative", "Waits/s before", "after", "p99 before", "after"];

pub fn diff(diff: &Diff, out: &mut dyn Write) -> io::Result<()> {
    let (before, after) = (&diff.before, &diff.after);
    let about = |side, run: &Run| {
        format!(
            "{side}: {}, {} on {}, {}",
            run.target,
            duration(run.duration_ns),
            run.machine.hostname,
            page::date(run.started_unix_ns)
        )
    };
    let with =
        |presence| diff.locks.iter().filter(|lock| lock.change.presence == presence).count().to_string();
    let relative = ratio(after.wait_ns_per_s, before.wait_ns_per_s).map(|ratio| ratio - 1.0);
    let cards = page::cards([
        ("Before", duration(before.wait_ns_per_s), "of waiting a second".to_owned()),
        ("After", duration(after.wait_ns_per_s), "of waiting a second".to_owned()),
        ("Change", or_unknown(relative, change), "from one run each".to_owned()),
        ("Appeared", with(Presence::Appeared), "locks".to_owned()),
        ("Vanished", with(Presence::Vanished), "locks".to_owned()),
    ]);
    let mut caveats = caveats(diff).into_iter();
    let caution =
        caveats.next().map(|caution| html!("<p class=\"hint\">{}</p>", caution)).unwrap_or_default();

    let mut callers: Vec<_> =
        diff.locks.iter().flat_map(|lock| lock.callers.iter().map(move |caller| (lock, caller))).collect();
    callers.sort_by_key(|(_, caller)| std::cmp::Reverse(caller.change.change_ns_per_s.unsigned_abs()));
    let locks = diff.locks.iter().map(|lock| (Cell::name(&lock.name), &lock.change));
    let callers = callers.iter().map(|(lock, caller)| {
        (
            Cell::text(html!("<code>{}</code><br><small>{}</small>", &*caller.function, &*lock.name)),
            &caller.change,
        )
    });
    let body = [
        cards,
        page::callout(Tone::Plain, "summary", diff.summary.clone(), caution),
        section(
            "Locks",
            "Waiting for each second of the run, the largest change first. A ~ marks an estimate.",
            changes("Lock", locks.collect()),
        ),
        section(
            "Callers",
            "The same, for each function that takes a lock.",
            changes("Function", callers.collect()),
        ),
        section(
            "How far to trust this",
            "What differs between the runs, and what they could not see.",
            page::list(caveats),
        ),
    ];
    let subject = format!("{} → {}", before.file, after.file);
    page::write(out, "Lock profile diff", &subject, &[about("before", before), about("after", after)], &body)
}

fn changes(heading: &str, rows: Vec<(Cell, &Change)>) -> Html {
    let largest = rows.iter().map(|(_, change)| change.change_ns_per_s.unsigned_abs()).max().unwrap_or(0);
    let rows = rows.into_iter().map(|(name, change)| {
        let tone = if change.change_ns_per_s > 0 { Tone::Bad } else { Tone::Good };
        let width = ratio(change.change_ns_per_s.unsigned_abs(), largest).unwrap_or(0.0) * 50.0;
        let bar =
            html!("<span class=\"meter split {}\"><i style=\"width:{}%\"></i></span>", tone.class(), width);
        let cells = FIGURES.into_iter().zip(figures(change)).map(|(column, (value, shown))| match column {
            "Change" => Cell::figure(value, html!("{}{}", shown, bar.clone())),
            "Relative" if change.presence != Presence::Both => Cell::figure(value, page::badge(tone, &shown)),
            _ => Cell::figure(value, shown),
        });
        [name].into_iter().chain(cells).collect()
    });
    page::table(&[&[heading][..], &FIGURES].concat(), rows, ROWS)
}
