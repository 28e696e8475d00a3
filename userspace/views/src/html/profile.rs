//! The page of one trace.

use super::chart::{self, COLOURS, Chart};
use super::lock;
use super::page::{self, section};
use super::table::table;
use crate::cell::{Cell, Look, Tone};
use crate::flame::{self, By};
use crate::units::{count, duration, events, marked, or_unknown, quantity, ratio, share};
use crate::{Profile, answer, notes, text, time};
use itertools::Itertools;
use lockscope_model::report::{Finding, Lock, Report};
use lockscope_model::sums::total;
use lockscope_model::timeline::Slice;
use lockscope_model::{Answer, Outlook};
use maud::{Markup, html};
use std::io::{self, Write};

const LOCKS_LISTED: usize = 500;
const LOCKS_DETAILED: usize = 25;

pub fn profile(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let report = &profile.report;
    let when = vec![page::date(profile.started_unix_ns()), duration(report.duration_ns)];
    let facts = [when, page::machine_facts(&report.machine)].concat();
    let detailed = report.locks.iter().take(LOCKS_DETAILED).enumerate();
    let details = page::joined(detailed.map(|(rank, lock)| lock::details(lock, rank, report.cost_ns())));
    let (timeline, trust) =
        (timeline(profile).unwrap_or_default(), page::list("notes", &notes::trust(report)));
    let body = [
        report.answer.as_ref().map(opening).unwrap_or_default(),
        html! { @for sentence in notes::excess(report).into_iter().chain(notes::filtering(report)) { p { (sentence) } } },
        unexplained(report),
        cards(report),
        section("Thread time", "Where all the time of the target's threads went.", thread_time(report)),
        section(
            "Findings",
            "Those of the lock above come first.",
            page::joined(report.findings.iter().map(finding)),
        ),
        section(
            "Locks",
            "A ~ marks an estimate from a sample, and a dash what was not measured.",
            locks(report),
        ),
        section("Timeline", "The mean number of threads that waited, over the time of the trace.", timeline),
        section(
            "Flame graphs",
            "Width is waiting. Click a frame to zoom, and the top one to go back.",
            flames(report),
        ),
        section("Lock by lock", "Distributions, callers, holders and the longest waits.", details),
        section(
            "Other waits",
            "Idle threads, named I/O and unexplained sleep. They are not ranked as locks.",
            idle(report),
        ),
        section("How far to trust this", "Losses, blind spots and the profiler's own cost.", trust),
    ];
    page::write(out, "Lock profile", &report.target, &facts, &body)
}

fn opening(answer: &Answer) -> Markup {
    let (tone, label) = match answer.outlook {
        Outlook::Stuck => (Tone::Bad, "stuck"),
        Outlook::Throughput => (Tone::Bad, "worth fixing"),
        Outlook::Latency => (Tone::Doubtful, "costs latency"),
        Outlook::Little => (Tone::Plain, "little to gain"),
        Outlook::Unknown => (Tone::Doubtful, "gain not known"),
        Outlook::NotRuledOut => (Tone::Doubtful, "not ruled out"),
        Outlook::NoContention => (Tone::Good, "no contention"),
    };
    let steps = html! {
        @if let Some(remedy) = &answer.remedy { p.hint { (remedy) } }
        p { (answer::next(answer)) }
        @if let Some(command) = &answer.command { pre { (command) } }
    };
    page::callout(tone, label, std::slice::from_ref(&answer.text), steps)
}

fn cards(report: &Report) -> Markup {
    let all_ns = report.wait_ns();
    let extent = match report.extent(all_ns) {
        Some(extent) => extent,
        None => format!("in {} waits", count(total(report.locks.iter().filter_map(|lock| lock.wait.count)))),
    };
    let top = report.costly().min_by_key(|lock| std::cmp::Reverse(lock.cost_ns()));
    let longest =
        report.locks.iter().filter_map(|lock| Some((lock.wait.max_ns?, lock))).max_by_key(|(ns, _)| *ns);
    let name = |lock: Option<&Lock>| lock.map_or_else(String::new, |lock| text::fit(&lock.label, 60));
    let top_share = top.and_then(|lock| ratio(lock.cost_ns(), report.cost_ns()));
    let burnt = Some(report.burnt_ns()).filter(|&ns| ns > 0);
    let extent =
        extent + &burnt.map(|ns| format!("; ~{} of CPU time besides", duration(ns))).unwrap_or_default();
    page::cards([
        ("Waiting", marked(duration(all_ns), report.is_sampled()), &extent),
        ("Top lock's share", or_unknown(top_share, share), &name(top)),
        ("Longest wait", or_unknown(longest, |(ns, _)| duration(ns)), &name(longest.map(|(_, lock)| lock))),
        ("Lost", share(report.lost.wait_share), &format!("of the waiting; {}", events(report.lost.total))),
        ("Overhead", or_unknown(report.overhead.share, share), "of the machine's CPU time"),
    ])
}

fn unexplained(report: &Report) -> Markup {
    let lines = time::unexplained(report);
    html! { @if !lines.is_empty() { (page::callout(Tone::Doubtful, "unexplained", &lines, html! {})) } }
}

fn thread_time(report: &Report) -> Markup {
    let (Some(time), Some(shares)) = (report.time, time::shares(report)) else { return html! {} };
    let times = time.parts().map(|(_, ns)| duration(ns));
    page::cards(std::array::from_fn::<_, 6, _>(|at| (shares[at].0, shares[at].1.clone(), times[at].as_str())))
}

fn finding(finding: &Finding) -> Markup {
    let tone = if finding.kind == "no-contention" { Tone::Good } else { Tone::Doubtful };
    let advice = html! {
        @if let Some(remedy) = &finding.remedy { p.hint { (remedy) } }
        @if let Some(command) = &finding.command { pre { (command) } }
    };
    page::callout(tone, &finding.kind, std::slice::from_ref(&finding.text), advice)
}

fn kind(lock: &Lock) -> Cell {
    Cell::badge(&format!("{} {}", lock.space, lock.kind), Tone::Plain)
}

fn locks(report: &Report) -> Markup {
    if report.locks.is_empty() {
        let reason = notes::filtering(report).unwrap_or("No waiting for a lock was seen.".to_owned());
        return page::list("notes", &[reason]);
    }
    let all_ns = report.cost_ns();
    let rank_of = |id| report.locks.iter().position(|lock| lock.id == id);
    let folded = report
        .locks
        .iter()
        .enumerate()
        .sorted_by_cached_key(|(rank, lock)| lock.consequence_of.and_then(rank_of).unwrap_or(*rank));
    let rows = folded.map(|(rank, lock)| {
        let look = if rank < LOCKS_DETAILED { Look::Link(rank) } else { Look::Name };
        let aside = lock
            .consequence_of
            .and_then(|id| report.lock(id))
            .map(|it| format!("caused by {}", text::fit(&it.label, 40)));
        let name = Cell { look, aside, ..Cell::name(&lock.label) };
        let start = [name, kind(lock), answer::gain(lock), Cell::share(lock.cost_ns(), all_ns)];
        let rest = [Cell::cpu(lock.cpu_ns), notes::utilization(lock)];
        start.into_iter().chain(Cell::figures(&lock.wait)).chain(rest).collect()
    });
    table(
        &["Lock", "Kind", "Gain", "Share", "Wait", "Waits", "Mean", "p99", "Max", "CPU", "Held"],
        rows,
        LOCKS_LISTED,
    )
}

fn idle(report: &Report) -> Markup {
    let rows = report.unranked().map(|lock| {
        let reason = lock.idle_reason.as_ref().or(lock.evidence.as_ref()).cloned().unwrap_or_default();
        let start = [Cell::name(&lock.name), kind(lock), lock.role.as_str().into(), reason.into()];
        start.into_iter().chain(Cell::figures(&lock.wait).take(2)).collect()
    });
    table(&["Wait object", "Kind", "Role", "Reason", "Wait", "Waits"], rows, LOCKS_DETAILED)
}

fn flames(report: &Report) -> Markup {
    let graph = |title, by| page::panel(title, flame::graph(report, by).0);
    html! {
        @if report.wait_ns() > 0 { (graph("Who waits", By::Waiter)) }
        @if report.locks.iter().any(|lock| !lock.holders.is_empty()) { (graph("Who makes them wait", By::Holder)) }
    }
}

fn timeline(profile: &Profile) -> Option<Markup> {
    let slices = profile.timeline.as_ref()?.slices();
    let [first, .., last] = slices else { return None };
    let top: Vec<&Lock> = profile.report.waited_for().take(COLOURS).collect();
    top.first()?;
    let idle: rustc_hash::FxHashSet<_> = profile.report.unranked().map(|lock| lock.id).collect();
    let parts = |slice: &Slice| {
        let mut waits = [0.0; COLOURS + 1];
        waits[COLOURS] = slice.contended.other_ns as f64;
        let locks = slice.contended.locks.iter().chain(&slice.idle.locks);
        for (id, ns) in locks.filter(|(id, _)| !idle.contains(id)) {
            waits[top.iter().position(|lock| lock.id == *id).unwrap_or(COLOURS)] += *ns as f64;
        }
        waits.iter().map(|ns| ns / slice.observed_ns.max(1) as f64).enumerate().collect::<Vec<_>>()
    };
    let height = |slice: &Slice| parts(slice).iter().map(|(_, threads)| threads).sum::<f64>();
    let mut chart = Chart::new(chart::WIDE, slices.iter().map(height), quantity);
    let (start, span) = (first.start_ns as f64, last.end_ns.saturating_sub(first.start_ns).max(1) as f64);
    for slice in slices {
        let [from, to] = [slice.start_ns, slice.end_ns].map(duration);
        let title = format!("{from} to {to}: {} threads", quantity(height(slice)));
        chart.bar([slice.start_ns, slice.end_ns].map(|ns| (ns as f64 - start) / span), &parts(slice), title);
    }
    let step = chart::round_step(span / 10.0);
    let marks = (0..=10)
        .map(|mark| ((start / step).ceil() + f64::from(mark)) * step)
        .filter(|ns| *ns <= start + span);
    chart.label(marks.map(|ns| ((ns - start) / span, format!("{} s", ns / 1e9))).collect());
    let names = top.iter().map(|lock| text::fit(&lock.label, 48)).enumerate();
    let other =
        (profile.report.waited_for().count() > top.len()).then(|| (COLOURS, "other locks".to_owned()));
    let legend = chart::legend(names.chain(other));
    Some(html! { div.panel { (chart.finish("Waiting threads over time")) (legend) } })
}
