//! The lists of a lock's page: who waits, who holds, and their stacks.

use super::marks::{self, Lines, section};
use crate::theme;
use lockscope_model::report::{Lock, WeightedStack};
use lockscope_model::sums::total;
use lockscope_model::{Stack, StatementSide};
use lockscope_views::flame::NO_HOLDER;
use lockscope_views::text;
use lockscope_views::units::{clock, count, duration, marked, or_unknown, ratio, share};
use ratatui::text::{Line, Span};

/// Where names start, after a share and a time.
const INDENT: usize = 17;

/// How much of each list is shown.
#[derive(Clone, Copy)]
pub struct Limits {
    entries: usize,
    stacks: usize,
    frames: usize,
    /// Follows the number of what is left out.
    remedy: &'static str,
}

impl Limits {
    const FOLDED: Self = Self { entries: 6, stacks: 2, frames: 8, remedy: " (Enter unfolds)" };
    /// Bounded, as every frame of the screen builds the page anew.
    const UNFOLDED: Self =
        Self { entries: 50, stacks: 20, frames: usize::MAX, remedy: " (in the JSON report)" };

    pub fn new(unfolded: bool) -> Self {
        if unfolded { Self::UNFOLDED } else { Self::FOLDED }
    }

    fn left_out(self, all: usize, shown: usize, noun: &str) -> Option<Line<'static>> {
        let more = all.checked_sub(shown).filter(|&more| more > 0)?;
        let plural = if more == 1 { "" } else { "s" };
        Some(Line::styled(format!("{:INDENT$}… {more} more {noun}{plural}{}", "", self.remedy), theme::FAINT))
    }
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
pub fn frames(stack: &Stack, from_caller: bool, limits: Limits, width: usize) -> Lines {
    let caller = stack.caller_index().filter(|_| from_caller).unwrap_or(0);
    let inlined = stack.frames()[..caller].iter().rev().take_while(|frame| frame.inlined).count();
    let shown = &stack.frames()[caller - inlined.min(2)..];
    let room = width.saturating_sub(INDENT + 2);
    let lines = shown.iter().take(limits.frames).enumerate().map(|(depth, frame)| {
        let function = marks::shorten(&frame.function, room);
        let place = frame.source_line().map(|line| format!("  {line}")).unwrap_or_default();
        let place = place + if frame.inlined { "  inlined" } else { "" };
        let place = Span::styled(text::fit(&place, room - text::width(&function)), theme::FAINT);
        let branch =
            Span::styled(format!("{:INDENT$}{} ", "", if depth == 0 { '┌' } else { '│' }), theme::FAINT);
        Line::from(vec![branch, function.into(), place])
    });
    lines.chain(limits.left_out(shown.len(), limits.frames, "frame")).collect()
}

fn top_stacks(stacks: &[WeightedStack], limits: Limits, width: usize) -> Lines {
    let weighted = |stack: &WeightedStack| {
        let mut lines = frames(&stack.stack, true, limits, width);
        if let Some(first) = lines.first_mut().filter(|_| stacks.len() > 1) {
            first.spans[0].content = format!("{:>15}  ┌ ", duration(stack.ns)).into();
        }
        lines
    };
    let shown = stacks.iter().take(limits.stacks).flat_map(weighted);
    shown.chain(limits.left_out(stacks.len(), limits.stacks, "stack")).collect()
}

fn list<T>(
    lines: &mut Lines,
    heading: &str,
    items: &[T],
    limits: Limits,
    describe: impl Fn(&T) -> (Line<'static>, Lines),
) {
    let described = items.iter().take(limits.entries).map(describe);
    let body = described.flat_map(|(entry, stack)| [entry].into_iter().chain(stack));
    section(lines, heading, body.chain(limits.left_out(items.len(), limits.entries, "row")).collect());
}

pub fn add_stacks(lines: &mut Lines, lock: &Lock, limits: Limits, width: usize) {
    let waited = Some(lock.wait.total_ns);
    list(lines, "Who waits", &lock.callers, limits, |caller| {
        let waits =
            caller.wait.count.map(|waits| format!("{} waits", marked(count(waits), caller.wait.sampled)));
        let hold =
            caller.hold.as_ref().and_then(|hold| Some(format!("holds for {}", duration(hold.mean_ns?))));
        let burnt = caller.cpu_ns.filter(|&ns| ns > 0).map(|ns| format!("~{} of it CPU time", duration(ns)));
        let remark = waits.into_iter().chain(burnt).chain(hold).collect::<Vec<_>>().join(", ");
        (
            entry(caller.cost_ns(), Some(lock.cost_ns()), &caller.function, &remark, width),
            top_stacks(
                if caller.stacks.is_empty() { &caller.cpu_stacks } else { &caller.stacks },
                limits,
                width,
            ),
        )
    });
    list(lines, "Who makes them wait", &lock.holders, limits, |holder| {
        let process = holder.processes.first().map(|process| format!("in {}, ", process.name));
        let remark = format!("{}from {}", process.unwrap_or_default(), holder.source);
        (
            entry(holder.blamed_ns, waited, &holder.function, &remark, width),
            top_stacks(&holder.stacks, limits, width),
        )
    });
    if !lock.holders.is_empty() && lock.unblamed_ns() > 0 {
        lines.push(entry(lock.unblamed_ns(), waited, NO_HOLDER, "", width));
    }
    list(lines, "Which processes hold it", lock.holders_among_processes(), limits, |holder| {
        (entry(holder.blamed_ns, waited, &holder.process.to_string(), "", width), Lines::new())
    });
    for (heading, side) in [
        ("Which statements wait", StatementSide::Waiting),
        ("Which statements block", StatementSide::Blocking),
    ] {
        list(lines, heading, &Vec::from_iter(lock.statements_on(side)), limits, |statement| {
            let mut parts = text::wrap(&statement.text, width.saturating_sub(INDENT)).into_iter();
            let first = entry(statement.ns, waited, &parts.next().unwrap_or_default(), "", width);
            let more = limits.left_out(parts.len(), limits.frames, "line");
            let rest = parts
                .take(limits.frames)
                .map(|part| Line::styled(format!("{:INDENT$}{part}", ""), theme::STRONG));
            (first, rest.chain(more).collect())
        });
    }
    let activities = lock.hold.as_ref().map_or(&[][..], |hold| &hold.activities);
    let held = total(activities.iter().map(|activity| activity.ns));
    list(lines, "What holders do", activities, limits, |activity| {
        let call = activity.syscall.as_ref().map(|call| format!("in {call}")).unwrap_or_default();
        (
            entry(activity.ns, Some(held), activity.state.as_str(), &call, width),
            frames(&activity.stack, false, limits, width),
        )
    });
    list(lines, "Still waiting", &lock.open, limits, |open| {
        let owner = open.owner.map(|owner| format!("held by {owner}")).unwrap_or_default();
        (
            entry(open.waited_ns, None, &open.waiter.label(), &owner, width),
            frames(&open.stack, true, limits, width),
        )
    });
    list(lines, "Longest waits", &lock.worst, limits, |worst| {
        let behind = worst.holder_stack.as_ref().map(|stack| format!(", behind {}", stack.caller_name()));
        let (at, behind) = (clock(worst.at_ns), behind.unwrap_or_default());
        let remark = format!("{} at {at}{behind}", worst.waiter.label());
        (entry(worst.wait_ns, None, worst.stack.caller_name(), &remark, width), Lines::new())
    });
}
