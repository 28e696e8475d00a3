//! The page of one trace.

use super::links::Links;
use super::page::{self, section};
use super::table::table;
use super::{lock, stalls, timeline};
use crate::cell::{Cell, Look, Tone};
use crate::flame::{self, By};
use crate::units::{count, duration, events, marked, or_unknown, ratio, share};
use crate::{Profile, answer, notes, text, time};
use itertools::Itertools;
use lockscope_model::report::{Finding, Lock, Report};
use lockscope_model::subject;
use lockscope_model::sums::total;
use lockscope_model::{Answer, Outlook, Role};
use maud::{Markup, html};
use std::io::{self, Write};

const LOCKS_LISTED: usize = 500;
const OTHER_WAITS_LISTED: usize = 25;

pub fn profile(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let report = &profile.report;
    let when = vec![page::date(profile.started_unix_ns()), duration(report.duration_ns)];
    let programs = notes::naming("waits in", subject::all_processes(report).map(|it| &it.name).unique());
    let facts = [when, page::machine_facts(&report.machine), Vec::from_iter(programs)].concat();
    let (links, trust) = (Links::new(report), page::list("notes", &notes::trust(report)));
    let body = [
        report.answer.as_ref().map(|answer| opening(answer, report, &links)).unwrap_or_default(),
        html! { @for sentence in notes::excess(report).into_iter().chain(notes::filtering(report)) { p { (sentence) } } },
        unexplained(report),
        cards(report),
        section("Thread time", "Where all the time of the target's threads went.", thread_time(report)),
        section(
            "Findings",
            "Those of the lock above come first.",
            page::joined(report.findings.iter().map(|each| finding(each, report, &links))),
        ),
        section(
            "Locks",
            "A ~ marks an estimate from a sample, and a dash what was not measured.",
            locks(report, &links),
        ),
        section("Timeline", timeline::HINT, timeline::panel(profile, &links).unwrap_or_default()),
        stalls::section(profile, &links),
        section("Flame graphs", &flame::hint(), flames(report)),
        section(
            "Lock by lock",
            "Distributions, callers, holders and the longest waits.",
            details(report, &links),
        ),
        section(
            "Other waits",
            "Idle threads, named I/O and unexplained sleep. They are not ranked as locks.",
            page::filtered(idle(report)),
        ),
        section("How far to trust this", "Losses, blind spots and the profiler's own cost.", trust),
    ];
    page::write(
        out,
        "Lock profile",
        &subject::named(report).unwrap_or_else(|| report.target.clone()),
        &facts,
        &body,
    )
}

fn opening(answer: &Answer, report: &Report, links: &Links) -> Markup {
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
        (stalls::link_from(&answer.text, report))
        @if let Some(remedy) = &answer.remedy { p.hint { (remedy) } }
        // After a stall, the next step is this page.
        @if !answer::tells_stall(report) {
            p { (answer::next(answer)) }
            @if let Some(command) = &answer.command { pre { (command) } }
        }
    };
    page::callout_about(links.to(answer.lock_id), tone, label, std::slice::from_ref(&answer.text), steps)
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

fn finding(finding: &Finding, report: &Report, links: &Links) -> Markup {
    let tone = if finding.kind == "no-contention" { Tone::Good } else { Tone::Doubtful };
    let advice = html! {
        (stalls::link_from(&finding.text, report))
        @if let Some(remedy) = &finding.remedy { p.hint { (remedy) } }
        @if let Some(command) = &finding.command { pre { (command) } }
    };
    page::callout_about(
        links.to(finding.lock_id),
        tone,
        &finding.kind,
        std::slice::from_ref(&finding.text),
        advice,
    )
}

fn kind(lock: &Lock) -> Cell {
    Cell::badge(&format!("{} {}", lock.space, lock.kind), Tone::Plain)
}

fn locks(report: &Report, links: &Links) -> Markup {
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
    let is_unclassified = |lock: &Lock| lock.role == Role::Unclassified;
    let rows = folded.map(|(_, lock)| {
        let look = links.rank(lock.id).map_or(Look::Name, Look::Link);
        let cause = lock.consequence_of.and_then(|id| report.lock(id));
        let cause = cause.map(|it| format!("caused by {}", text::fit(&it.label, 40)));
        let aside = cause.or_else(|| is_unclassified(lock).then(|| lock.role.to_string()));
        let name = Cell { look, aside, ..Cell::name(&lock.label) };
        let start = [name, Cell::share(lock.cost_ns(), all_ns), answer::gain(lock), kind(lock)];
        let rest = [Cell::cpu(lock.cpu_ns), notes::utilization(lock)];
        start.into_iter().chain(Cell::figures(&lock.wait)).chain(rest).collect()
    });
    let headings = ["Lock", "Share", "Gain", "Kind", "Wait", "Waits", "Mean", "p99", "Max", "CPU", "Held"];
    html! {
        (page::field("filter", 'f', "Filter by lock, kind or function"))
        (page::filtered(table(&headings, rows, LOCKS_LISTED)))
        @if report.locks.iter().any(is_unclassified) {
            p.hint { "An unclassified row waits in a way that locks use, but so do idle threads. It may be no contention." }
        }
    }
}

fn details(report: &Report, links: &Links) -> Markup {
    let detailed = links.detailed().map(|(rank, lock)| lock::details(lock, rank, report.cost_ns()));
    let more = report.locks.len() - links.detailed().count();
    html! {
        (page::filtered(page::joined(detailed)))
        (page::left_out(more, "lock"))
        @if more > 0 { p.hint { "The filter knows only their names and kinds. " code { "-l NAME" } " makes a page of any lock." } }
    }
}

fn idle(report: &Report) -> Markup {
    let rows = report.unranked().map(|lock| {
        let reason = lock.idle_reason.as_ref().or(lock.evidence.as_ref()).cloned().unwrap_or_default();
        let start = [Cell::name(&lock.name), kind(lock), lock.role.as_str().into(), reason.into()];
        start.into_iter().chain(Cell::figures(&lock.wait).take(2)).collect()
    });
    table(&["Wait object", "Kind", "Role", "Reason", "Wait", "Waits"], rows, OTHER_WAITS_LISTED)
}

fn flames(report: &Report) -> Markup {
    let graph = |title, by| {
        page::panel(
            title,
            html! { p.status role="status" {} (flame::graph(report, by).0) p.caption aria-live="polite" {} },
        )
    };
    html! {
        @if report.wait_ns() > 0 {
            (page::field("search", '/', "Search the frames; Enter for the next"))
            (graph("Who waits", By::Waiter))
        }
        @if report.locks.iter().any(|lock| !lock.holders.is_empty()) { (graph("Who makes them wait", By::Holder)) }
    }
}
