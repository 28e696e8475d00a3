//! What goes around the tables: the findings, and how far to trust the figures.
//!
//! In text, every such line starts with `#`, so a script that reads the tables passes over it.

use crate::cell::Cell;
use crate::text;
use crate::units::{self, count, duration, marked, share};
use itertools::Itertools;
use lockscope_model::generics::shortened;
use lockscope_model::report::{Lock, Report};
use lockscope_model::{BlindSpot, Outlook};
use std::cmp::Reverse;
use std::fmt::Display;
use std::io::{self, Write};

pub(crate) const LINE_COLUMNS: usize = 100;
const NAMES_LISTED: usize = 5;

/// `a, b and 3 more`.
pub(crate) fn some_names(names: impl IntoIterator<Item = impl Display>) -> String {
    let mut names = names.into_iter();
    let listed = shortened(&names.by_ref().take(NAMES_LISTED).join(", ")).into_owned();
    match names.count() {
        0 => listed,
        more => format!("{listed} and {more} more"),
    }
}

/// `what` and some of the names, if there are any.
pub(crate) fn naming(what: &str, names: impl Iterator<Item = impl Display>) -> Option<String> {
    Some(some_names(names)).filter(|names| !names.is_empty()).map(|names| format!("{what} {names}"))
}

fn losses(report: &Report) -> Option<String> {
    let lost = &report.lost;
    let causes = lost.by_cause.iter().map(|(cause, events)| format!("{cause} {events}")).join(", ");
    let causes = if causes.is_empty() { causes } else { format!(" ({causes})") };
    let (events, waiting) = (units::events(lost.total), share(lost.wait_share));
    let line = format!("Lost: {events}{causes}; {waiting} of the waiting was dropped or merged");
    (lost.total > 0 || lost.wait_share > 0.0).then_some(line)
}

pub(crate) fn calls_without_sleep(report: &Report) -> Option<String> {
    let locks = report.locks.iter().filter_map(|lock| Some((lock.calls_without_sleep?, &lock.name)));
    let locks = locks.sorted_by_key(|&(calls, _)| Reverse(calls));
    let each = locks.map(|(calls, name)| format!("{} for {name}", count(calls)));
    naming("Futex calls that never slept, and are not among the waits:", each)
}

fn intervals(report: &Report) -> Option<String> {
    let each = report.locks.iter().filter_map(|lock| {
        let [low, high] = lock.wait.total_interval_ns?.map(duration);
        Some(format!("{low} to {high} for {}", lock.name))
    });
    naming("Sampled: the 95% interval of the waiting is", each)
}

/// It comes first, since the target ran slower than the user was promised.
pub fn excess(report: &Report) -> Option<String> {
    let overhead = Some(&report.overhead).filter(|overhead| overhead.is_over_budget())?;
    let (taken, budget) = (share(overhead.share?), share(overhead.budget?));
    let taken = if taken == budget { "a little more".to_owned() } else { taken };
    Some(format!("Over budget: tracing was to take {budget} of the machine's CPU time, and took {taken}."))
}

/// `when` follows the label, as in `Caveat before: ...`.
pub fn labelled(spot: &BlindSpot, when: &str) -> String {
    format!("{}{when}: {}", if spot.hides_waiting() { "Blind spot" } else { "Caveat" }, spot.text())
}

/// Losses, estimates and blind spots, a sentence each. They are not yet safe for a terminal.
pub fn caveats(report: &Report) -> Vec<String> {
    let locks_where = |what: &str, test: fn(&Lock) -> bool| {
        naming(what, report.locks.iter().filter(|lock| test(lock)).map(|lock| &lock.name))
    };
    let sampled_holds = |lock: &Lock| lock.hold.as_ref().is_some_and(|hold| hold.times.sampled);
    let lines = [
        losses(report),
        locks_where("Sampled: the waits are estimates for", |lock| lock.wait.sampled),
        intervals(report),
        locks_where("Sampled: the holds are estimates for", sampled_holds),
        locks_where("Unfinished: waits are counted up to the end for", |lock| lock.wait.unfinished > 0),
        calls_without_sleep(report),
    ];
    let blind_spots = report.blind_spots.iter().map(|spot| labelled(spot, ""));
    lines.into_iter().flatten().chain(blind_spots).collect()
}

/// The caveats and the overhead, with a word also where nothing was lost.
pub fn trust(report: &Report) -> Vec<String> {
    let overhead = match (report.overhead.cpu_ns, report.overhead.share) {
        (Some(ns), Some(part)) => format!("{} of CPU time, {} of the machine", duration(ns), share(part)),
        (Some(ns), None) => format!("{} of CPU time", duration(ns)),
        (None, _) => "not measured".to_owned(),
    };
    let nothing_lost = losses(report).is_none().then(|| "Lost: nothing".to_owned());
    nothing_lost.into_iter().chain(caveats(report)).chain([format!("Overhead: {overhead}")]).collect()
}

pub(crate) fn comment(out: &mut dyn Write, paragraph: &str) -> io::Result<()> {
    for (number, line) in text::wrap(&shortened(paragraph), LINE_COLUMNS - 4).iter().enumerate() {
        writeln!(out, "# {}{line}", if number == 0 { "" } else { "  " })?;
    }
    Ok(())
}

pub(crate) fn utilization(lock: &Lock) -> Cell {
    let hold = lock.hold.as_ref();
    Cell::number(hold.and_then(|hold| hold.utilization), share)
        .sampled(hold.is_some_and(|hold| hold.times.sampled))
}

/// What a filter did. It comes first, since the figures below it are of a part only.
pub(crate) fn filtering(report: &Report) -> Option<String> {
    let filter = report.filter.as_ref()?;
    let (flags, left_out) = (&filter.flags, filter.left_out());
    Some(match (filter.matched, report.cost_ns()) {
        (false, _) => format!("The filter {flags} matched nothing: {left_out}."),
        (true, 0) => format!("The filter {flags} matched only holds or idle waits: {left_out}."),
        (true, _) => format!("With the filter {flags}, {left_out}. Shares are of the rest."),
    })
}

/// The findings, the idle waits, and how far to trust the figures.
pub(crate) fn write_footer(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out)?;
    if let Some(answer) =
        report.answer.as_ref().filter(|it| it.lock_id.is_some() && it.outlook != Outlook::Stuck)
    {
        comment(out, &format!("Answer: {}", answer.text))?;
        writeln!(out, "#")?;
    }
    for (at, finding) in report.findings.iter().enumerate() {
        comment(out, &format!("Finding ({}): {}", finding.kind, finding.text))?;
        if let Some(remedy) = &finding.remedy {
            let repeats = report.findings[..at].last().is_some_and(|above| above.remedy == finding.remedy);
            let remedy = if repeats { "As above." } else { remedy };
            comment(out, &format!("Remedy: {remedy}"))?;
        }
        if let Some(command) = &finding.command {
            writeln!(out, "# Try: {}", text::safe(command))?;
        }
        writeln!(out, "#")?;
    }
    if !report.idle.is_empty() {
        let names = some_names(report.idle.iter().map(|lock| &*lock.name));
        comment(out, &format!("Idle, and not ranked: {} in {names}", duration(report.idle_ns())))?;
    }
    for lock in report.idle.iter().filter(|lock| lock.idle_reason.is_some()).take(NAMES_LISTED) {
        comment(out, &format!("Idle: {}: {}", lock.name, lock.idle_reason.as_deref().unwrap_or_default()))?;
    }
    let io = report
        .io
        .iter()
        .map(|row| format!("{} in {}", marked(duration(row.wait.total_ns), row.wait.sampled), row.name));
    naming("I/O, and not ranked:", io).iter().try_for_each(|line| comment(out, line))?;
    let weighed =
        report.locks.iter().chain(&report.idle).filter_map(|lock| Some((lock, lock.evidence.as_ref()?)));
    for (lock, evidence) in weighed.take(NAMES_LISTED) {
        comment(out, &format!("Evidence: {} is {}: {evidence}", lock.name, lock.role))?;
    }
    trust(report).iter().try_for_each(|line| comment(out, line))
}
