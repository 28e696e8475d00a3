//! Long waits that have one cause, and the chain of holders that leads to it.

use crate::single_wait::{Conduct, LongHold};
use crate::units::duration;
use crate::{LockId, Process, SingleWait, Stack, Text, Waiter};
use schemars::JsonSchema;
use serde::Serialize;
use std::ops::Range;

const STATEMENT_BYTES: usize = 250;

/// How many of the long waits for the report's locks it has one by one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct LongWaits {
    /// From this length on, a wait is long.
    pub threshold_ns: u64,
    pub kept: u64,
    pub kept_ns: u64,
    /// At least so many more are only in the totals, because of sampling or a limit.
    pub left_out: u64,
    /// The stalls that the kept ones make, of which `stalls` has the longest.
    pub stalls: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Stall {
    /// From the start of its first wait to the end of its last.
    pub from_ns: u64,
    pub to_ns: u64,
    /// Its longest wait.
    pub longest_ns: u64,
    /// The long waits with this cause.
    pub waits: u64,
    /// The chain in words.
    pub text: String,
    /// The holder of each link's lock is the waiter of the next. It is never empty.
    pub chain: Vec<Link>,
    /// The last link's holder. Null where no one thread is known to have held that lock.
    pub root: Option<Root>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Link {
    /// The lock's label.
    pub lock: Text,
    #[schemars(with = "String")]
    pub lock_id: LockId,
    #[serde(flatten)]
    pub wait: SingleWait,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Root {
    pub process: Process,
    #[serde(flatten)]
    pub holder: Waiter,
}

impl LongWaits {
    pub fn sentence(&self) -> String {
        let kept = format!(
            "Waits of {} or more that are kept one by one: {}.",
            duration(self.threshold_ns),
            self.kept
        );
        match self.left_out {
            0 => kept,
            more => format!("{kept} At least {more} more are only in the totals."),
        }
    }
}

impl Stall {
    pub fn span(&self) -> Range<u64> {
        self.from_ns..self.to_ns
    }

    /// To a person who uses the program.
    pub fn is_noticeable(&self) -> bool {
        self.longest_ns >= 100_000_000
    }

    /// `12.345 s`, as `--from` and `--to` count.
    pub fn moment(&self) -> String {
        format!("{:.3} s", self.from_ns as f64 / 1e9)
    }

    pub fn when(&self) -> String {
        format!("At {}", self.moment())
    }

    /// A sentence for each link, and one on what the root holder did.
    pub fn steps(&self) -> Vec<String> {
        let root = self.chain.last().and_then(|link| link.wait.chief_hold());
        let statements = root.and_then(|hold| hold.statements.as_deref()).map(statements_seen);
        let conduct =
            root.and_then(LongHold::doing).into_iter().chain(statements).reduce(|a, b| a + " " + &b);
        self.chain.iter().map(Link::sentence).chain(conduct).collect()
    }
}

/// The hold has them whole.
fn statements_seen(text: &str) -> String {
    let shown = &text[..text.floor_char_boundary(STATEMENT_BYTES)];
    format!("Of its statements, these were seen: {shown}{}", if shown == text { "" } else { "…" })
}

fn place(preposition: &str, stack: Option<&Stack>) -> String {
    let known = stack.filter(|stack| stack.caller().is_some());
    known.map(|stack| format!(" {preposition} {}", stack.caller_place())).unwrap_or_default()
}

impl Link {
    pub fn sentence(&self) -> String {
        let SingleWait { waiter, wait_ns, stack, holder_stack, .. } = &self.wait;
        let waited = format!(
            "{} waited {} for {}{}",
            waiter.label(),
            duration(*wait_ns),
            self.lock,
            place("in", Some(stack))
        );
        let Some(hold) = self.wait.chief_hold() else {
            let longest = self.wait.hold.as_ref().map(|hold| duration(hold.duration_ns()));
            return match (longest, place("in", holder_stack.as_ref())) {
                (Some(longest), _) => {
                    format!("{waited}. The lock changed hands: the longest hold seen was {longest}.")
                }
                (None, place) if place.is_empty() => format!("{waited}. Its holder was not seen."),
                (None, place) => {
                    format!("{waited}. It was released{place}, but who held it so long is not known.")
                }
            };
        };
        let who = hold.name(self.wait.pid);
        format!("{waited}, held by {who}{}.", place("in", hold.user_stack.as_ref().or(holder_stack.as_ref())))
    }
}

impl LongHold {
    /// With its process, unless that is the waiter's.
    pub fn name(&self, waiters_pid: Option<u32>) -> String {
        if waiters_pid == Some(self.process.pid) {
            self.holder.label()
        } else if self.holder.id.number == u64::from(self.process.pid) {
            self.process.to_string()
        } else {
            format!("{} of {}", self.holder.label(), self.process)
        }
    }

    /// Null where nothing is known.
    pub fn doing(&self) -> Option<String> {
        let Conduct { running_ns, runnable_ns, asleep_ns, slept_in, .. } = &self.conduct;
        let asleep = slept_in.as_ref().map_or("asleep".to_owned(), |call| format!("asleep in {call}"));
        let mut parts = vec![
            (*running_ns, "running".to_owned()),
            (*runnable_ns, "waiting for a CPU".to_owned()),
            (*asleep_ns, asleep),
        ];
        parts.retain(|&(ns, _)| ns > self.duration_ns() / 5);
        parts.sort_by_key(|&(ns, _)| std::cmp::Reverse(ns));
        let call = self.syscall.as_ref().map(|call| match &self.proc_file {
            Some(file) => format!("in a {call} of {file}"),
            None => format!("in {call}"),
        });
        // Each is a lower bound, which matters where they leave some of the hold unexplained.
        let known_ns = crate::sums::total([*running_ns, *runnable_ns, *asleep_ns]);
        let least = if known_ns < self.duration_ns() / 20 * 19 { "at least " } else { "" };
        let times = parts.iter().map(|(ns, state)| format!("{state} for {least}{}", duration(*ns)));
        let facts: Vec<_> = call.into_iter().chain(times).collect();
        let name = self.holder.label();
        match (facts.join(", "), self.in_target) {
            (facts, true) => (!facts.is_empty()).then(|| format!("{name} was {facts}.")),
            (facts, false) if facts.is_empty() => Some(format!("{name} is outside the target.")),
            (facts, false) => Some(format!("{name}, which is outside the target, was {facts}.")),
        }
    }
}
