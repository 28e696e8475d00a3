//! Everything about one lock.

use super::marks::{self, Lines, paragraph, section};
use super::{pages, shapes};
use crate::theme;
use lockscope_model::report::{Lock, Report, WeightedStack};
use lockscope_model::sums::total;
use lockscope_model::{LockId, Stack, StatementSide};
use lockscope_views::units::{clock, count, duration, marked, or_unknown, ratio, share};
use lockscope_views::{facts, text};
use ratatui::text::{Line, Span};

const TWO_COLUMNS_FROM: usize = 150;
const ENTRIES: usize = 6;
const FRAMES: usize = 8;
const STACKS_PER_FUNCTION: usize = 2;
/// Where names start, after a share and a time.
const INDENT: usize = 17;

pub fn lines(report: &Report, id: LockId, width: usize) -> Lines {
    let Some(lock) = report.all_locks().find(|lock| lock.id == id) else {
        let advice = "Nothing was seen of this lock in this window. a widens it, and [ steps back.";
        return paragraph(advice, theme::PLAIN, 0, width);
    };
    let column = if width >= TWO_COLUMNS_FROM { (width - 4) / 2 } else { width };
    let mut left = summary(lock, column);
    let findings = report.findings.iter().filter(|finding| finding.lock_id == Some(id));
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
    for (label, parts) in facts::of_lock(lock) {
        // Lines break between short parts, and never between a number and its unit.
        let glue =
            |part: &String| if part.len() < 32 { part.replace(' ', marks::GLUE) } else { part.clone() };
        marks::fact(&mut lines, label, &parts.iter().map(glue).collect::<Vec<_>>().join(", "), 8, width);
    }
    lines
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
        let place = frame.source_line().map(|line| format!("  {line}")).unwrap_or_default();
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
        let burnt = caller.cpu_ns.filter(|&ns| ns > 0).map(|ns| format!("~{} of it CPU time", duration(ns)));
        let remark = waits.into_iter().chain(burnt).chain(hold).collect::<Vec<_>>().join(", ");
        (
            entry(caller.cost_ns(), Some(lock.cost_ns()), &caller.function, &remark, width),
            top_stacks(if caller.stacks.is_empty() { &caller.cpu_stacks } else { &caller.stacks }, width),
        )
    });
    list(lines, "Who makes them wait", &lock.holders, |holder| {
        let process = holder.processes.first().map(|process| format!("in {}, ", process.name));
        let remark = format!("{}from {}", process.unwrap_or_default(), holder.source);
        (entry(holder.blamed_ns, waited, &holder.function, &remark, width), top_stacks(&holder.stacks, width))
    });
    list(lines, "Which processes hold it", lock.holders_among_processes(), |holder| {
        (entry(holder.blamed_ns, waited, &holder.process.to_string(), "", width), Lines::new())
    });
    for (heading, side) in [
        ("Which statements wait", StatementSide::Waiting),
        ("Which statements block", StatementSide::Blocking),
    ] {
        list(lines, heading, &Vec::from_iter(lock.statements_on(side)), |statement| {
            let mut parts = text::wrap(&statement.text, width.saturating_sub(INDENT)).into_iter();
            let first = entry(statement.ns, waited, &parts.next().unwrap_or_default(), "", width);
            let rest =
                parts.take(FRAMES).map(|part| Line::styled(format!("{:INDENT$}{part}", ""), theme::STRONG));
            (first, rest.collect())
        });
    }
    let activities = lock.hold.as_ref().map_or(&[][..], |hold| &hold.activities);
    let held = total(activities.iter().map(|activity| activity.ns));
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
        let (at, behind) = (clock(worst.at_ns), behind.unwrap_or_default());
        let remark = format!("{} at {at}{behind}", worst.waiter.label());
        (entry(worst.wait_ns, None, worst.stack.caller_name(), &remark, width), Lines::new())
    });
}
