//! Everything about one lock.

use super::marks::{self, Lines, paragraph, section};
use super::{pages, shapes};
use crate::rows::id_of;
use crate::theme;
use lockscope_model::Stack;
use lockscope_model::report::{Durations, Lock, Report, WeightedStack};
use lockscope_views::text;
use lockscope_views::units::{count, duration, marked, or_unknown, ratio, share};
use ratatui::text::{Line, Span};

const TWO_COLUMNS_FROM: usize = 150;
const ENTRIES: usize = 6;
const FRAMES: usize = 8;
const STACKS_PER_FUNCTION: usize = 2;
/// Where names start, after a share and a time.
const INDENT: usize = 17;

pub fn lines(report: &Report, id: u64, width: usize) -> Lines {
    let Some(lock) = report.locks.iter().chain(&report.idle).find(|lock| id_of(lock) == id) else {
        let advice = "Nothing was seen of this lock in this window. a widens it, and [ steps back.";
        return paragraph(advice, theme::PLAIN, 0, width);
    };
    let column = if width >= TWO_COLUMNS_FROM { (width - 4) / 2 } else { width };
    let mut left = summary(lock, column);
    let findings = report.findings.iter().filter(|finding| finding.lock_id.as_ref() == Some(&lock.id));
    section(
        &mut left,
        "Findings",
        findings.flat_map(|finding| pages::finding(finding, false, column)).collect(),
    );
    section(&mut left, "How long", shapes::histograms(lock, column));
    let members = lock.members.map_or(lock.instances.len(), |members| members as usize);
    section(&mut left, &format!("Members ({members})"), shapes::heat_map(lock, column));
    if column == width {
        add_stacks(&mut left, lock, column);
        return left;
    }
    let mut right = Lines::new();
    add_stacks(&mut right, lock, column);
    marks::side_by_side(left, right, column + 4)
}

fn summary(lock: &Lock, width: usize) -> Lines {
    let mut lines = Lines::new();
    let mut fact = |label: &str, parts: Vec<String>| {
        // Lines break between short parts, and never between a number and its unit.
        let glue =
            |part: &String| if part.len() < 32 { part.replace(' ', marks::GLUE) } else { part.clone() };
        marks::fact(&mut lines, label, &parts.iter().map(glue).collect::<Vec<_>>().join(", "), 8, width);
    };
    let processes =
        lock.processes.iter().take(4).map(|process| format!("{} ({})", process.name, process.pid));
    let more = lock.processes.len().checked_sub(5).map(|more| format!("{} more", more + 1));
    let kind = format!("{} {}, seen through {}", lock.space, lock.kind, lock.wait_source);
    fact(
        "Kind",
        [kind].into_iter().chain(lock.idle_reason.iter().map(|why| format!("idle: {why}"))).collect(),
    );
    fact("In", processes.chain(more).collect());
    fact("Waits", figures(&lock.wait));
    fact("Read", lock.modes.read.iter().flat_map(figures).collect());
    fact("Write", lock.modes.write.iter().flat_map(figures).collect());
    let modes = &lock.modes;
    let phases = [
        (modes.spinning_ns, "spinning"),
        (modes.asleep_ns, "asleep"),
        (modes.runnable_ns, "waiting for a CPU"),
    ];
    fact(
        "Spent",
        phases.iter().filter_map(|(ns, phase)| Some(format!("{} {phase}", duration((*ns)?)))).collect(),
    );
    let holds = lock.hold.as_ref().map_or(vec!["not measured".to_owned()], |hold| {
        let busy = hold.utilization.map(|busy| format!("busy {} of the time", share(busy)));
        let timed = hold.times.count.map(|_| figures(&hold.times));
        timed.into_iter().flatten().chain(busy).chain([format!("from {}", hold.source)]).collect()
    });
    fact("Holds", holds);
    let contended =
        lockscope_analysis::trials::live::contended(lock).map(|part| marked(share(part), lock.wait.sampled));
    let taken = [
        lock.acquisitions.map(|all| format!("{} times", count(all))),
        contended.map(|contended| format!("{contended} contended")),
        lock.failed_trylocks.map(|failed| format!("{} failed trylocks", count(failed))),
    ];
    fact("Taken", taken.into_iter().flatten().collect());
    lines
}

fn figures(times: &Durations) -> Vec<String> {
    let total = marked(duration(times.total_ns), times.sampled);
    let events = times.count.map(|events| marked(count(events), times.sampled));
    let named =
        [("mean", times.mean_ns), ("p50", times.p50_ns), ("p99", times.p99_ns), ("max", times.max_ns)];
    let named = named.into_iter().filter_map(|(name, ns)| Some(format!("{name} {}", duration(ns?))));
    let unfinished = (times.unfinished > 0).then(|| format!("{} unfinished", times.unfinished));
    let first = events.map_or(format!("{total} in all"), |events| format!("{events} for {total}"));
    [first].into_iter().chain(named).chain(unfinished).collect()
}

/// A share, a time and a name, with a remark after it.
fn entry(ns: u64, whole_ns: Option<u64>, name: &str, remark: &str, width: usize) -> Line<'static> {
    let part = whole_ns.map(|whole| or_unknown(ratio(ns, whole), share)).unwrap_or_default();
    let name = marks::shorten(name, width.saturating_sub(INDENT));
    let remark = text::fit(remark, width.saturating_sub(INDENT + text::width(&name) + 2));
    let figures = Span::styled(format!("{part:>6} {:>8}  ", duration(ns)), theme::WAIT);
    Line::from(vec![figures, Span::styled(name, theme::STRONG), format!("  {remark}").into()])
}

/// A stack from its caller outwards, after the frames that were inlined into the caller.
fn frames(stack: &Stack, from_caller: bool, width: usize) -> Lines {
    let caller = stack.caller_index().filter(|_| from_caller).unwrap_or(0);
    let inlined = stack.frames()[..caller].iter().rev().take_while(|frame| frame.inlined).count();
    let shown = &stack.frames()[caller - inlined.min(2)..];
    let room = width.saturating_sub(INDENT + 2);
    let lines = shown.iter().take(FRAMES).enumerate().map(|(depth, frame)| {
        let function = marks::shorten(&frame.function, room);
        let file = frame.file.as_deref().map(|path| path.rsplit('/').next().unwrap_or(path));
        let place = file.zip(frame.line).map(|(file, line)| format!("  {file}:{line}")).unwrap_or_default();
        let place = place + if frame.inlined { "  inlined" } else { "" };
        let place = Span::styled(text::fit(&place, room - text::width(&function)), theme::FAINT);
        let branch =
            Span::styled(format!("{:INDENT$}{} ", "", if depth == 0 { '┌' } else { '│' }), theme::FAINT);
        Line::from(vec![branch, function.into(), place])
    });
    let more = shown.len().checked_sub(FRAMES + 1).map(|more| format!("{:INDENT$}│ {} more", "", more + 1));
    lines.chain(more.map(|more| Line::styled(more, theme::FAINT))).collect()
}

fn top_stacks(stacks: &[WeightedStack], width: usize) -> Lines {
    let weighted = |stack: &WeightedStack| {
        let mut lines = frames(&stack.stack, true, width);
        if let Some(first) = lines.first_mut().filter(|_| stacks.len() > 1) {
            first.spans[0].content = format!("{:>15}  ┌ ", duration(stack.ns)).into();
        }
        lines
    };
    stacks.iter().take(STACKS_PER_FUNCTION).flat_map(weighted).collect()
}

fn list<T>(lines: &mut Lines, heading: &str, items: &[T], describe: impl Fn(&T) -> (Line<'static>, Lines)) {
    let described = items.iter().take(ENTRIES).map(describe);
    let body = described.flat_map(|(entry, stack)| [entry].into_iter().chain(stack));
    let more =
        items.len().checked_sub(ENTRIES + 1).map(|more| format!("{:INDENT$}and {} more", "", more + 1));
    section(lines, heading, body.chain(more.map(|more| Line::styled(more, theme::FAINT))).collect());
}

fn add_stacks(lines: &mut Lines, lock: &Lock, width: usize) {
    let waited = Some(lock.wait.total_ns);
    list(lines, "Who waits", &lock.callers, |caller| {
        let waits =
            caller.wait.count.map(|waits| format!("{} waits", marked(count(waits), caller.wait.sampled)));
        let hold =
            caller.hold.as_ref().and_then(|hold| Some(format!("holds for {}", duration(hold.mean_ns?))));
        let remark = waits.into_iter().chain(hold).collect::<Vec<_>>().join(", ");
        (
            entry(caller.wait.total_ns, waited, &caller.function, &remark, width),
            top_stacks(&caller.stacks, width),
        )
    });
    list(lines, "Who makes them wait", &lock.holders, |holder| {
        let process = holder.processes.first().map(|process| format!("in {}, ", process.name));
        let remark = format!("{}from {}", process.unwrap_or_default(), holder.source);
        (entry(holder.blamed_ns, waited, &holder.function, &remark, width), top_stacks(&holder.stacks, width))
    });
    let activities = lock.hold.as_ref().map_or(&[][..], |hold| &hold.activities);
    let held = activities.iter().fold(0u64, |sum, activity| sum.saturating_add(activity.ns));
    list(lines, "What holders do", activities, |activity| {
        let call = activity.syscall.as_ref().map(|call| format!("in {call}")).unwrap_or_default();
        (
            entry(activity.ns, Some(held), activity.state.as_str(), &call, width),
            frames(&activity.stack, false, width),
        )
    });
    list(lines, "Still waiting", &lock.open, |open| {
        let owner = open.owner.map(|owner| format!("held by {owner}")).unwrap_or_default();
        (entry(open.waited_ns, None, &open.waiter.label(), &owner, width), frames(&open.stack, true, width))
    });
    list(lines, "Longest waits", &lock.worst[..lock.worst.len().min(ENTRIES)], |worst| {
        let behind = worst.holder_stack.as_ref().map(|stack| format!(", behind {}", stack.caller_name()));
        let (at, behind) = (marks::clock(worst.at_ns), behind.unwrap_or_default());
        let remark = format!("{} at {at}{behind}", worst.waiter.label());
        (entry(worst.wait_ns, None, worst.stack.caller_name(), &remark, width), Lines::new())
    });
}
