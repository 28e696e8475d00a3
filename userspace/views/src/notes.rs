//! What goes around the tables: the ranking, the findings, and how far to trust the figures.
//!
//! In text, every such line starts with `#`, so a script that reads the tables passes over it.

use crate::cell::Cell;
use crate::table::{Align, Table};
use crate::units::{self, count, duration, marked, ratio, share};
use crate::{text, time};
use itertools::Itertools;
use lockscope_model::BlindSpot;
use lockscope_model::report::{Lock, Report};
use lockscope_model::{LockKind, Stack, StatementSide};
use std::cmp::Reverse;
use std::fmt::Display;
use std::io::{self, Write};

const LINE_COLUMNS: usize = 100;
const NAMES_LISTED: usize = 5;
const CALLERS_RANKED: usize = 3;
const STATEMENTS_RANKED: usize = 2;
const STATEMENT_INDENT: usize = 21;
/// A lock with less of the waiting is ranked without its callers.
const DETAILED_SHARE: f64 = 0.05;

/// `a, b and 3 more`.
pub(crate) fn some_names(names: impl IntoIterator<Item = impl Display>) -> String {
    let mut names = names.into_iter();
    let listed = names.by_ref().take(NAMES_LISTED).join(", ");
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

fn calls_without_sleep(report: &Report) -> Option<String> {
    let locks = report.locks.iter().filter_map(|lock| Some((lock.calls_without_sleep?, &lock.name)));
    let locks = locks.sorted_by_key(|&(calls, _)| Reverse(calls));
    let each = locks.map(|(calls, name)| format!("{} for {name}", count(calls)));
    naming("Futex calls that never slept, and are not among the waits:", each)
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
    for (number, line) in text::wrap(paragraph, LINE_COLUMNS - 4).iter().enumerate() {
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
    Some(match (filter.matched, report.wait_ns()) {
        (false, _) => format!("The filter {flags} matched nothing: {left_out}."),
        (true, 0) => format!("The filter {flags} matched only holds or idle waits: {left_out}."),
        (true, _) => format!("With the filter {flags}, {left_out}. Shares are of the rest."),
    })
}

/// Where the time went, and then the first `rows` locks.
pub(crate) fn write_ranking(report: &Report, rows: usize, out: &mut dyn Write) -> io::Result<()> {
    if let Some((warning, stacks)) = time::unexplained(report).split_first() {
        comment(out, warning)?;
        stacks.iter().try_for_each(|stack| comment(out, &format!("- {stack}")))?;
        writeln!(out, "#")?;
    }
    write_locks(report, rows, out)?;
    time::summary(report).iter().try_for_each(|summary| writeln!(out, "#\n# {summary}"))
}

/// In the report's order, kernel and user together, with their callers and holder.
fn write_locks(report: &Report, rows: usize, out: &mut dyn Write) -> io::Result<()> {
    let all_ns = report.wait_ns();
    match (filtering(report), all_ns) {
        (None, 0) => {
            return writeln!(out, "# No waiting for a lock was seen in {}.", duration(report.duration_ns));
        }
        (Some(sentence), 0) => return comment(out, &sentence),
        (Some(sentence), _) => comment(out, &sentence)?,
        (None, _) => {}
    }
    let waiting = marked(duration(all_ns), report.is_sampled());
    let of_threads = report.thread_time_ns.and_then(|ns| ratio(all_ns, ns));
    let of_threads = of_threads.map_or_else(String::new, |part| format!(", {} of thread time", share(part)));
    writeln!(out, "# {waiting} of waiting for locks in {}{of_threads}\n#", duration(report.duration_ns))?;

    let headings = ["Wait", "Waits", "Mean", "p99", "Max", "Share", "Held"].map(|name| (name, Align::Right));
    let mut table = Table::new(headings.into_iter().chain([("Lock and callers", Align::Left)]));
    for lock in report.waited_for().take(rows) {
        let name = format!("{} ({} {})", lock.name, lock.space, lock.kind).into();
        table.row(Cell::figures(&lock.wait).chain([
            Cell::share(lock.wait.total_ns, all_ns),
            utilization(lock),
            name,
        ]));
        if ratio(lock.wait.total_ns, all_ns) < Some(DETAILED_SHARE) {
            continue;
        }
        for caller in lock.callers.iter().filter(|caller| caller.wait.total_ns > 0).take(CALLERS_RANKED) {
            let name = format!("  {}", caller.function).into();
            table.row(Cell::figures(&caller.wait).chain([
                Cell::share(caller.wait.total_ns, all_ns),
                "".into(),
                name,
            ]));
        }
        for (blamed_ns, name) in chief_holders(lock) {
            let blame = marked(duration(blamed_ns), lock.wait.sampled);
            table.row([&blame, "", "", "", "", &Cell::share(blamed_ns, all_ns).text, "", &name]);
        }
    }
    table.to_string().lines().try_for_each(|line| writeln!(out, "# {line}"))?;
    if let more @ 1.. = report.waited_for().count().saturating_sub(rows) {
        writeln!(out, "# and {more} more")?;
    }
    let detailed = |lock: &&Lock| ratio(lock.wait.total_ns, all_ns) >= Some(DETAILED_SHARE);
    report.waited_for().take(rows).filter(detailed).try_for_each(|lock| write_statements(lock, out))
}

fn write_statements(lock: &Lock, out: &mut dyn Write) -> io::Result<()> {
    if !lock.statements.is_empty() {
        writeln!(out, "#\n# Statements of {}", text::safe(&lock.name))?;
    }
    let shown = [StatementSide::Waiting, StatementSide::Blocking]
        .map(|side| lock.statements_on(side).take(STATEMENTS_RANKED));
    for statement in shown.into_iter().flatten() {
        let time = marked(duration(statement.ns), lock.wait.sampled);
        let mut label = format!("{time:>9}  {}", statement.side);
        for line in text::wrap(&statement.text, LINE_COLUMNS - STATEMENT_INDENT - 2) {
            writeln!(out, "# {:STATEMENT_INDENT$}{line}", std::mem::take(&mut label))?;
        }
    }
    Ok(())
}

/// The function and the process that cause the most waiting. One outside the target has no function.
fn chief_holders(lock: &Lock) -> impl Iterator<Item = (u64, String)> {
    let process = lock.holders_among_processes().first();
    let shows_unknown = process.is_none() && lock.kind != LockKind::File;
    let function = lock.holders.first().filter(|it| shows_unknown || *it.function != *Stack::UNKNOWN_CALLER);
    let function = function.map(|holder| (holder.blamed_ns, format!("  held by {}", holder.function)));
    function
        .into_iter()
        .chain(process.map(|chief| (chief.blamed_ns, format!("  held by process {}", chief.process))))
}

/// The findings, the idle waits, and how far to trust the figures.
pub(crate) fn write_footer(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out)?;
    for finding in &report.findings {
        comment(out, &format!("Finding ({}): {}", finding.kind, finding.text))?;
        if let Some(remedy) = &finding.remedy {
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
