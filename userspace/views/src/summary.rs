//! The default report: one screen with the answer, the locks that matter, and how far to trust them.

use crate::cell::Cell;
use crate::notes::{self, LINE_COLUMNS};
use crate::table::{Align, Table};
use crate::units::{SAMPLED, duration, events, marked, or_unknown, share};
use crate::{answer, ranking, text, time};
use itertools::Itertools;
use lockscope_model::generics::shortened;
use lockscope_model::report::{Finding, Lock, Report};
use lockscope_model::sums::total;
use lockscope_model::{Answer, BlindSpot, Outlook, Role, Scale, Stack, StatementSide};
use std::io::{self, Write};

const MOST_LOCKS: usize = 5;
const NAME_COLUMNS: usize = 36;
const STATEMENT_COLUMNS: usize = 250;
const INDENT: &str = "  ";

pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let (opening, remedy) = report.answer.as_ref().map(|it| (opening(it), it.remedy.as_ref())).unzip();
    let mut opening = opening.unwrap_or_default();
    opening.extend(notes::excess(report).iter().flat_map(|sentence| paragraph(sentence)));
    let remedy = remedy.flatten().map(|remedy| paragraph(&format!("Remedy: {remedy}")));
    let locks = locks(report);
    let has_estimates = locks.iter().chain(&thread_time(report)).any(|line| line.contains(SAMPLED));
    let sections = [opening, remedy.unwrap_or_default(), locks, time_and_trust(report, has_estimates)];
    writeln!(
        out,
        "{}",
        sections.iter().filter(|lines| !lines.is_empty()).map(|lines| lines.join("\n")).join("\n\n")
    )
}

fn paragraph(content: &str) -> Vec<String> {
    let mut lines = text::wrap(&shortened(content), LINE_COLUMNS - INDENT.len());
    lines.iter_mut().skip(1).for_each(|line| line.insert_str(0, INDENT));
    lines
}

fn opening(answer: &Answer) -> Vec<String> {
    let verdict = text::wrap(&answer.text, LINE_COLUMNS);
    [verdict, paragraph(&answer::next(answer)), answer.command.as_deref().map(command).unwrap_or_default()]
        .concat()
}

/// It is broken only outside quotes, so that a shell reads it as it was.
fn command(command: &str) -> Vec<String> {
    let (mut lines, mut word) = (vec![INDENT.to_owned()], String::new());
    for part in text::safe(command).split(' ') {
        word += part;
        if shlex::split(&word).is_none() {
            word.push(' ');
            continue;
        }
        match lines.last_mut() {
            Some(line) if *line == INDENT => *line += &word,
            Some(line) if text::width(line) + text::width(&word) + 3 <= LINE_COLUMNS => {
                line.extend([" ", &word])
            }
            last => {
                last.into_iter().for_each(|line| *line += " \\");
                lines.push(format!("{INDENT}{INDENT}{word}"));
            }
        }
        word.clear();
    }
    lines
}

/// The answer's lock comes first.
fn shown(report: &Report) -> Vec<&Lock> {
    let (scale, lead) = (Scale::of(report), report.answer.as_ref().and_then(|answer| answer.lock_id));
    let has_finding = |lock: &Lock| report.findings.iter().any(|finding| finding.lock_id == Some(lock.id));
    let matters =
        |lock: &&Lock| lock.consequence_of.is_none() && (scale.matters(lock.cost_ns()) || has_finding(lock));
    report.locks.iter().filter(matters).sorted_by_key(|lock| Some(lock.id) != lead).take(MOST_LOCKS).collect()
}

fn locks(report: &Report) -> Vec<String> {
    let shown = shown(report);
    let has_cpu = shown.iter().any(|lock| lock.cpu_ns > Some(0));
    let has_holds =
        shown.iter().any(|lock| lock.hold.as_ref().is_some_and(|hold| hold.utilization.is_some()));
    let figures = ["Total wait", "Longest"]
        .into_iter()
        .chain(has_cpu.then_some("CPU"))
        .chain(has_holds.then_some("Held"));
    let headings = [("Lock", Align::Left), ("Gain if fixed", Align::Left)];
    let mut table = Table::new(headings.into_iter().chain(figures.map(|name| (name, Align::Right))));
    for lock in &shown {
        let Lock { label, wait, cpu_ns, gain, .. } = lock;
        let is_joint = gain.as_ref().is_some_and(|gain| gain.together_with.contains(&shown[0].id));
        let always = [
            text::fit(&shortened(label), NAME_COLUMNS).into(),
            if is_joint { "with the first".into() } else { answer::gain(lock) },
            Cell::time(wait.total_ns).sampled(wait.sampled),
            Cell::time(wait.max_ns).sampled(wait.total_interval_ns.is_some()),
        ];
        let (cpu, held) = (has_cpu.then(|| Cell::cpu(*cpu_ns)), has_holds.then(|| notes::utilization(lock)));
        table.row(always.into_iter().chain(cpu).chain(held));
    }
    let (table, mut lines) = (table.to_string(), Vec::new());
    let mut rows = table.lines().map(str::to_owned);
    lines.extend(rows.next().filter(|_| !shown.is_empty()));
    for (at, (lock, row)) in shown.iter().zip(rows).enumerate() {
        let details = if at == 0 { details(report, lock) } else { aside(report, lock).into_iter().collect() };
        lines.push(row);
        lines.extend(
            details.iter().map(|line| text::fit(&format!("{INDENT}{}", shortened(line)), LINE_COLUMNS)),
        );
    }
    lines.push(rest(report, &shown));
    lines
}

fn findings(report: &Report, lock: &Lock) -> Option<String> {
    let kinds = report.findings.iter().filter(|it| it.lock_id == Some(lock.id)).map(|it| &it.kind);
    let doubt = (lock.role == Role::Unclassified).then(|| "may be idleness".to_owned());
    Some(notes::some_names(kinds)).filter(|kinds| !kinds.is_empty()).or(doubt)
}

fn waiter(lock: &Lock) -> Option<String> {
    let origin = lock.user_callers.first().and_then(|caller| caller.stacks.first()).map(|top| &top.stack);
    origin.or(lock.chief_stack()).map(Stack::caller_place).map(|place| format!("waited for in {place}"))
}

/// One line for a lock that is not the first.
fn aside(report: &Report, lock: &Lock) -> Option<String> {
    Some(findings(report, lock).into_iter().chain(waiter(lock)).join("; ")).filter(|line| !line.is_empty())
}

/// The kernel locks that it causes, if they are worth a line.
fn consequences<'a>(report: &'a Report, lock: &Lock) -> Vec<&'a Lock> {
    let caused: Vec<_> = report.locks.iter().filter(|other| other.consequence_of == Some(lock.id)).collect();
    if Scale::of(report).shows(total(caused.iter().map(|it| it.cost_ns()))) { caused } else { Vec::new() }
}

fn details(report: &Report, lock: &Lock) -> Vec<String> {
    let holder = lock.holders.first().filter(|it| *it.function != *Stack::UNKNOWN_CALLER);
    let holder = holder.map(|it| ranking::place(&it.stacks));
    let process = lock.holders_among_processes().first().map(|chief| chief.process.to_string());
    let holder = Some(holder.into_iter().chain(process).join(" in ")).filter(|holder| !holder.is_empty());
    let caused = consequences(report, lock);
    let opening = format!("causes {} of waiting in the kernel, for", cost(&caused));
    let more = caused.len().checked_sub(1).filter(|&more| more > 0).map(|more| format!(" and {more} more"));
    let caused = caused.first().map(|first| format!("{opening} {}{}", first.label, more.unwrap_or_default()));
    // The answer has a stall's root. The lock's chief holder may be one of its victims.
    let shows_holder = !answer::tells_stall(report);
    let holder = holder.filter(|_| shows_holder).map(|it| format!("held by {it}"));
    let sides = [StatementSide::Waiting].into_iter().chain(shows_holder.then_some(StatementSide::Blocking));
    [aside(report, lock), holder, caused].into_iter().flatten().chain(statements(lock, sides)).collect()
}

fn statements(lock: &Lock, sides: impl Iterator<Item = StatementSide>) -> impl Iterator<Item = String> {
    sides.filter_map(|side| lock.statements_on(side).next()).flat_map(|first| {
        let shown = text::fit(&format!("{}: {}", first.side, first.text), STATEMENT_COLUMNS);
        let lines = text::wrap(&shown, LINE_COLUMNS - 2 * INDENT.len()).into_iter().enumerate();
        lines.map(|(at, line)| if at == 0 { line } else { format!("{INDENT}{line}") })
    })
}

fn rest(report: &Report, shown: &[&Lock]) -> String {
    let folded = shown.first().map(|first| consequences(report, first)).unwrap_or_default();
    let rest: Vec<_> =
        report.costly().filter(|it| shown.iter().chain(&folded).all(|named| named.id != it.id)).collect();
    let more = if shown.is_empty() { "" } else { " more" };
    let locks = match rest.len() {
        0 => String::new(),
        1 => format!("1{more} lock costs {}. ", cost(&rest)),
        count => format!("{count}{more} locks cost {} in all. ", cost(&rest)),
    };
    format!("{locks}Add --format lockstat for every lock, finding and caveat.")
}

fn cost(locks: &[&Lock]) -> String {
    let is_sampled = locks.iter().any(|lock| lock.wait.sampled || lock.cpu_ns > Some(0));
    marked(duration(total(locks.iter().map(|lock| lock.cost_ns()))), is_sampled)
}

fn thread_time(report: &Report) -> Option<String> {
    let parts = time::shares(report)?
        .into_iter()
        .filter(|(name, share)| *name == "locks" || share != "0%" && !share.contains('<'));
    Some(format!("Thread time: {}", parts.map(|(name, share)| format!("{name} {share}")).join(", ")))
}

/// Unless the answer has told it.
fn longest_stall(report: &Report) -> Option<String> {
    let stall = report.stalls.first().filter(|stall| stall.is_noticeable())?;
    let root = stall.chain.last()?.wait.chief_hold().filter(|_| !answer::tells_stall(report))?;
    let holder = root.name(stall.chain[0].wait.pid);
    let line =
        format!("Longest stall: {} at {}, behind {holder}.", duration(stall.longest_ns), stall.moment());
    Some(text::fit(&line, LINE_COLUMNS - INDENT.len()))
}

/// Findings about the whole run, such as missing names, unless the answer has said the same.
fn remarks(report: &Report) -> impl Iterator<Item = String> {
    let answer = report.answer.as_ref();
    let is_about_run = answer.is_some_and(|answer| answer.lock_id.is_none());
    let is_news = move |it: &&Finding| it.lock.is_none() && (!is_about_run || it.kind == "no-symbols");
    report.findings.iter().filter(is_news).flat_map(move |finding| {
        let next = finding.command.as_ref().filter(|_| answer.is_none_or(|it| it.command != finding.command));
        match next {
            Some(next) => [paragraph(&format!("{} Try:", finding.text)), command(next)].concat(),
            None => paragraph(&finding.text),
        }
    })
}

fn time_and_trust(report: &Report, has_estimates: bool) -> Vec<String> {
    let is_all_clear = report.answer.as_ref().is_some_and(|answer| answer.outlook == Outlook::NoContention);
    let is_news = |spot: &&BlindSpot| spot.hides_waiting() || is_all_clear && **spot == BlindSpot::GoChannels;
    let blind_spots = report.blind_spots.iter().filter(is_news);
    let caveats = report.blind_spots.len() - blind_spots.clone().count();
    let lost = match (report.lost.total, report.lost.wait_share) {
        (0, 0.0) => "nothing lost".to_owned(),
        (count, 0.0) => format!("{} lost", events(count)),
        (_, part) => format!("{} of the waiting lost", share(part)),
    };
    let basis = [
        Some(format!("Traced for {}", duration(report.duration_ns))),
        Some(format!("overhead {}", or_unknown(report.overhead.share, share))),
        Some(lost),
        (caveats > 0).then(|| format!("{caveats} caveat{}", if caveats == 1 { "" } else { "s" })),
    ];
    let basis =
        basis.into_iter().flatten().join(", ") + if has_estimates { ". A ~ marks an estimate." } else { "." };
    let time = longest_stall(report)
        .into_iter()
        .chain(thread_time(report))
        .chain(time::unexplained(report).into_iter().take(2));
    let trust = notes::calls_without_sleep(report)
        .into_iter()
        .chain(blind_spots.map(|spot| notes::labelled(spot, "")));
    let trust = trust.chain([basis]).flat_map(|sentence| paragraph(&sentence));
    time.flat_map(|sentence| paragraph(&sentence)).chain(remarks(report)).chain(trust).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_command_is_broken_where_a_shell_reads_the_same() {
        let script = "one  two ".repeat(6);
        let words = [&["lockscope", "stat", "--"][..], &[&*script, "it's", "a\\ b"].repeat(3)].concat();
        let lines = command(&shlex::try_join(words.iter().copied()).unwrap());
        assert!(lines.len() > 1 && lines.iter().all(|line| line.len() <= LINE_COLUMNS), "{lines:?}");
        assert_eq!(shlex::split(&lines.join("\n").replace("\\\n", "")).unwrap(), words);
    }
}
