//! The stacks that a function's name opens to.

use super::page::left_out;
use crate::cell::{Cell, Look, StackPart};
use crate::units::{duration, marked, or_unknown, ratio, share};
use itertools::Itertools;
use lockscope_model::report::{Caller, Holder, WeightedStack};
use lockscope_model::sums::{add, total};
use lockscope_model::{Frame, Stack};
use maud::{Markup, html};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

const STACKS_SHOWN: usize = 6;
const FRAMES_SHOWN: usize = 32;

pub fn cell(stack: &Stack) -> Cell {
    let look = if stack.frames().is_empty() { Look::Name } else { Look::Stack(stack.clone()) };
    Cell { look, ..stack.caller_place().into() }
}

pub fn of_caller(caller: &Caller) -> Cell {
    let waiting = parts(&caller.stacks, "waiting", caller.wait.sampled);
    with_parts(caller.chief_stack(), waiting.chain(parts(&caller.cpu_stacks, "CPU time", true)))
}

pub fn of_holder(holder: &Holder, sampled: bool) -> Cell {
    with_parts(holder.stacks.first().map(|top| &top.stack), parts(&holder.stacks, "waiting caused", sampled))
}

fn parts(stacks: &[WeightedStack], what: &'static str, sampled: bool) -> impl Iterator<Item = StackPart> {
    stacks.iter().map(move |WeightedStack { ns, stack }| StackPart {
        stack: stack.clone(),
        ns: *ns,
        sampled,
        what,
    })
}

fn with_parts(chief: Option<&Stack>, parts: impl Iterator<Item = StackPart>) -> Cell {
    let name = chief.map(cell).unwrap_or_default();
    // Samples fall on many instructions of one line, and their stacks would read the same.
    let mut merged: Vec<StackPart> = Vec::new();
    let mut places = FxHashMap::default();
    for part in parts.filter(|part| part.ns > 0) {
        let lines =
            part.stack.frames().iter().map(|frame| (frame.function.clone(), frame.line)).collect_vec();
        let at = *places.entry((part.what, lines)).or_insert(merged.len());
        match merged.get_mut(at) {
            Some(same) => add(&mut same.ns, part.ns),
            None => merged.push(part),
        }
    }
    let parts = merged.into_iter().sorted_by_key(|part| Reverse(part.ns)).collect_vec();
    if parts.iter().all(|part| part.stack.frames().is_empty()) {
        name
    } else {
        Cell { look: Look::Stacks(parts), ..name }
    }
}

/// Each stack with its share of them all. The largest is unfolded.
pub fn shares(parts: &[StackPart]) -> Markup {
    let all_ns = total(parts.iter().map(|part| part.ns));
    let share_of = |ns| or_unknown(ratio(ns, all_ns), share);
    let (shown, others) = parts.split_at(parts.len().min(STACKS_SHOWN));
    html! {
        @for (index, StackPart { stack, ns, sampled, what }) in shown.iter().enumerate() {
            details.part open[index == 0] {
                summary {
                    b { (share_of(*ns)) } " " (marked(duration(*ns), *sampled)) " of " (what)
                    @for (word, frame) in differences(stack, shown) { " " (word) " " code { (place(frame)) } }
                }
                (frames(stack))
            }
        }
        @if !others.is_empty() {
            p.part.hint {
                b { (share_of(total(others.iter().map(|part| part.ns)))) }
                " in " (others.len()) " more, which the JSON format has."
            }
        }
    }
}

/// What tells a stack from the others: a call on the way to the lock and, among those of one way, a call inside it.
fn differences<'a>(
    stack: &'a Stack,
    all: &'a [StackPart],
) -> impl Iterator<Item = (&'static str, &'a Frame)> {
    // Both start at the caller.
    let halves = |stack: &'a Stack| {
        let (inner, outer) = stack.frames().split_at(stack.caller_index().unwrap_or(0));
        [outer.iter().collect_vec(), inner.iter().rev().collect_vec()]
    };
    let [outer, inner] = halves(stack);
    let (same_way, other_ways): (Vec<_>, Vec<_>) =
        all.iter().map(|part| halves(&part.stack)).partition(|[theirs, _]| parting(&outer, theirs).is_none());
    let way = other_ways.iter().filter_map(|[theirs, _]| parting(&outer, theirs)).max();
    let inside = same_way.iter().filter_map(|[_, theirs]| parting(&inner, theirs)).max();
    let way = way.and_then(|depth| Some(("through", *outer.get(depth)?)));
    way.into_iter().chain(inside.and_then(|depth| Some(("in", *inner.get(depth).or(inner.last())?))))
}

/// The depth at which two lists of frames stop reading the same.
fn parting(one: &[&Frame], other: &[&Frame]) -> Option<usize> {
    let shared =
        one.iter().zip(other).take_while(|(a, b)| (&a.function, a.line) == (&b.function, b.line)).count();
    (shared < one.len().max(other.len())).then_some(shared)
}

fn place(frame: &Frame) -> String {
    frame.source_line().map_or(frame.function.to_string(), |line| format!("{} ({line})", frame.function))
}

pub fn frames(stack: &Stack) -> Markup {
    html! {
        ol.frames {
            @for frame in stack.frames().iter().take(FRAMES_SHOWN) {
                @let place = frame.file.as_ref().zip(frame.line).map(|(file, line)| format!("{file}:{line}"));
                @let inlined = if frame.inlined { " inlined" } else { "" };
                li { code { (frame.function) } " " small { (place.unwrap_or_default()) (inlined) } }
            }
        }
        (left_out(stack.frames().len().saturating_sub(FRAMES_SHOWN), "frame"))
    }
}
