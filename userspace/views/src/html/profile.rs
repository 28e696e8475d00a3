//! The page of one trace.

use super::chart::{self, COLOURS, Chart};
use super::lock;
use super::page::{self, Cell, Html, Tone, html, section};
use crate::flame::{self, By};
use crate::units::{count, duration, events, marked, or_unknown, quantity, ratio, share};
use crate::{Profile, notes, text};
use lockscope_model::report::{Finding, Lock, Report};
use lockscope_model::sums::total;
use lockscope_model::timeline::Slice;
use std::io::{self, Write};

const LOCKS_LISTED: usize = 500;
const LOCKS_DETAILED: usize = 25;

pub fn profile(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let report = &profile.report;
    let mut facts = vec![
        page::date(report.started_unix_ns.saturating_add(profile.snapshot.start_ns)),
        duration(report.duration_ns),
    ];
    facts.extend(page::machine_facts(&report.machine));
    let all_ns = report.wait_ns();
    let details = report
        .locks
        .iter()
        .take(LOCKS_DETAILED)
        .enumerate()
        .map(|(rank, lock)| lock::details(lock, rank, all_ns));
    let body = [
        notes::filtering(report).map(|sentence| html!("<p>{}</p>\n", sentence)).unwrap_or_default(),
        cards(report),
        section("Findings", "By the time at stake.", report.findings.iter().map(finding).collect()),
        section(
            "Locks",
            "A ~ marks an estimate from a sample, and a dash what was not measured.",
            locks(report),
        ),
        section(
            "Timeline",
            "The mean number of threads that waited, over the time of the trace.",
            timeline(profile).unwrap_or_default(),
        ),
        section(
            "Flame graphs",
            "Width is waiting. Click a frame to zoom, and the top one to go back.",
            flames(report),
        ),
        section("Lock by lock", "Distributions, callers, holders and the longest waits.", details.collect()),
        section(
            "Idle waits",
            "Condition variables, joins and work queues. They are no contention.",
            idle(report),
        ),
        section(
            "How far to trust this",
            "Losses, blind spots and the profiler's own cost.",
            page::list(notes::trust(report)),
        ),
    ];
    page::write(out, "Lock profile", &report.target, &facts, &body)
}

fn cards(report: &Report) -> Html {
    let all_ns = report.wait_ns();
    let of_threads = report.thread_time_ns.and_then(|ns| ratio(all_ns, ns));
    let waits = total(report.locks.iter().filter_map(|lock| lock.wait.count));
    let top = report.waited_for().min_by_key(|lock| std::cmp::Reverse(lock.wait.total_ns));
    let longest =
        report.locks.iter().filter_map(|lock| Some((lock.wait.max_ns?, lock))).max_by_key(|(ns, _)| *ns);
    let name = |lock: Option<&Lock>| lock.map_or_else(String::new, |lock| text::fit(&lock.name, 60));
    page::cards([
        (
            "Waiting",
            marked(duration(all_ns), report.is_sampled()),
            match of_threads {
                Some(part) => format!("{} of thread time", share(part)),
                None => format!("in {} waits", count(waits)),
            },
        ),
        (
            "Top lock's share",
            or_unknown(top.and_then(|lock| ratio(lock.wait.total_ns, all_ns)), share),
            name(top),
        ),
        ("Longest wait", or_unknown(longest, |(ns, _)| duration(ns)), name(longest.map(|(_, lock)| lock))),
        ("Lost", share(report.lost.wait_share), format!("of the waiting; {}", events(report.lost.total))),
        ("Overhead", or_unknown(report.overhead.share, share), "of the machine's CPU time".to_owned()),
    ])
}

fn finding(finding: &Finding) -> Html {
    let tone = if finding.kind == "no-contention" { Tone::Good } else { Tone::Doubtful };
    let remedy = finding.remedy.as_deref().map(|remedy| html!("<p class=\"hint\">{}</p>", remedy));
    let command = finding.command.as_deref().map(|command| html!("<pre>{}</pre>", command));
    page::callout(tone, &finding.kind, [finding.text.clone()], remedy.into_iter().chain(command).collect())
}

fn locks(report: &Report) -> Html {
    if report.locks.is_empty() {
        return page::list(
            [notes::filtering(report).unwrap_or("No waiting for a lock was seen.".to_owned())],
        );
    }
    let all_ns = report.wait_ns();
    let rows = report.locks.iter().enumerate().map(|(rank, lock)| {
        let name = match rank {
            0..LOCKS_DETAILED => {
                Cell::text(html!("<a href=\"#lock-{}\"><code>{}</code></a>", rank, &*lock.name))
            }
            _ => Cell::name(&lock.name),
        };
        let held =
            Cell::figure(lock.hold.as_ref().and_then(|hold| hold.utilization), notes::utilization(lock));
        let start = [name, Cell::text(lock::kind(lock)), Cell::share(ratio(lock.wait.total_ns, all_ns))];
        start.into_iter().chain(lock::wait_cells(&lock.wait)).chain([held]).collect()
    });
    page::table(&["Lock", "Kind", "Share", "Wait", "Waits", "Mean", "p99", "Max", "Held"], rows, LOCKS_LISTED)
}

fn idle(report: &Report) -> Html {
    let rows = report.idle.iter().map(|lock| {
        let reason = lock.idle_reason.clone().unwrap_or_default();
        let start = [Cell::name(&lock.name), Cell::text(lock::kind(lock)), Cell::text(reason)];
        start.into_iter().chain(lock::wait_cells(&lock.wait).take(2)).collect()
    });
    page::table(&["Wait object", "Kind", "Reason", "Wait", "Waits"], rows, LOCKS_DETAILED)
}

fn flames(report: &Report) -> Html {
    let graph = |title, by| page::panel(title, Html(flame::graph(report, by).0));
    let has_waits = report.wait_ns() > 0;
    let has_holders = report.locks.iter().any(|lock| !lock.holders.is_empty());
    let graphs = [
        has_waits.then(|| graph("Who waits", By::Waiter)),
        has_holders.then(|| graph("Who makes them wait", By::Holder)),
    ];
    graphs.into_iter().flatten().collect()
}

fn timeline(profile: &Profile) -> Option<Html> {
    let slices = profile.timeline.as_ref()?.slices();
    let [first, .., last] = slices else { return None };
    let top: Vec<_> =
        profile.contended().into_iter().filter(|(lock, _)| lock.wait.total_ns > 0).take(COLOURS).collect();
    top.first()?;
    let idle: rustc_hash::FxHashSet<_> = profile.idle().iter().map(|(_, stats)| stats.identity.id).collect();
    let parts = |slice: &Slice| {
        let mut waits = [0.0; COLOURS + 1];
        waits[COLOURS] = slice.contended.other_ns as f64;
        for (id, ns) in
            slice.contended.locks.iter().chain(&slice.idle.locks).filter(|(id, _)| !idle.contains(id))
        {
            waits[top.iter().position(|(_, stats)| stats.identity.id == *id).unwrap_or(COLOURS)] +=
                *ns as f64;
        }
        waits.iter().map(|ns| ns / slice.observed_ns.max(1) as f64).enumerate().collect::<Vec<_>>()
    };
    let height = |slice: &Slice| parts(slice).iter().map(|(_, threads)| threads).sum::<f64>();
    let mut chart = Chart::new(chart::WIDE, slices.iter().map(height), quantity);
    let (start, span) = (first.start_ns as f64, last.end_ns.saturating_sub(first.start_ns).max(1) as f64);
    for slice in slices {
        let title = format!(
            "{} to {}: {} threads",
            duration(slice.start_ns),
            duration(slice.end_ns),
            quantity(height(slice))
        );
        chart.bar([slice.start_ns, slice.end_ns].map(|ns| (ns as f64 - start) / span), &parts(slice), title);
    }
    let step = chart::round_step(span / 10.0);
    let marks = (0..=10)
        .map(|mark| ((start / step).ceil() + f64::from(mark)) * step)
        .filter(|ns| *ns <= start + span);
    chart.label(marks.map(|ns| ((ns - start) / span, format!("{} s", ns / 1e9))).collect());
    let names = top.iter().map(|(lock, _)| text::fit(&lock.name, 48)).enumerate();
    let other =
        (profile.report.waited_for().count() > top.len()).then(|| (COLOURS, "other locks".to_owned()));
    Some(html!(
        "<div class=\"panel\">{}{}</div>",
        chart.finish("Waiting threads over time"),
        chart::legend(names.chain(other))
    ))
}
