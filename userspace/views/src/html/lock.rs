//! Everything about one lock, folded away under its name.

use super::chart::{self, Chart};
use super::links;
use super::page::{self, panel};
use super::stacks::{self, cell as stack};
use super::table::table;
use crate::cell::{Cell, Tone};
use crate::facts;
use crate::flame::NO_HOLDER;
use crate::units::{count, duration, fractional_duration, marked, or_unknown, quantity, ratio, share};
use lockscope_model::merge::is_catch_all;
use lockscope_model::report::{Durations, Lock};
use lockscope_model::sums::total;
use lockscope_model::{Histogram, Role, StatementSide, Waiter, WaiterId};
use maud::{Markup, html};

const ROWS: usize = 12;
const MEMBERS_DRAWN: usize = 256;
/// A histogram of fewer buckets has room for labels between the powers of ten.
const FINELY_LABELLED_BUCKETS: f64 = 40.0;

pub fn details(lock: &Lock, rank: usize, all_ns: u64) -> Markup {
    let facts = facts::of_lock(lock).map(|(label, phrases)| format!("{label}: {}", phrases.join(", ")));
    let waiting = marked(duration(lock.wait.total_ns), lock.wait.sampled);
    html! {
        details.lock id=(links::anchor(rank)) open[rank == 0] {
            summary {
                code { (lock.name) }
                (page::badge(Tone::Plain, &format!("{} {}", lock.space, lock.kind)))
                @if lock.role == Role::Unclassified { " " (page::badge(Tone::Doubtful, lock.role.as_str())) }
                span { (waiting) " · " (or_unknown(ratio(lock.cost_ns(), all_ns), share)) }
            }
            (page::list("facts", &Vec::from_iter(facts.chain([format!("Id: {}", lock.id)]))))
            (histograms(lock))
            (panel("Waiting by member", skew(lock).unwrap_or_default()))
            (panel("Callers", callers(lock, all_ns)))
            (panel("Holders", holders(lock, all_ns)))
            (panel("Threads", threads(lock)))
            (panel("Holding processes", holding_processes(lock)))
            (panel("Waiting statements", statements(lock, StatementSide::Waiting)))
            (panel("Blocking statements", statements(lock, StatementSide::Blocking)))
            (panel("What holders did", activities(lock)))
            (panel("Longest waits", worst(lock)))
            (panel("Still waiting at the end", open(lock)))
        }
    }
}

fn histograms(lock: &Lock) -> Markup {
    let waits = panel("Waits by length", histogram(&lock.wait, 0).unwrap_or_default());
    match lock.hold.as_ref().and_then(|hold| histogram(&hold.times, 1)) {
        Some(holds) => page::columns([waits, panel("Holds by length", holds)]),
        None => waits,
    }
}

/// The buckets are logarithmic, so equal steps of their index make a logarithmic axis.
fn histogram(times: &Durations, colour: usize) -> Option<Markup> {
    let index = |ns| f64::from(Histogram::bucket_of(ns));
    let first = (index(times.histogram.first()?.low_ns) - 4.0).max(0.0);
    let end = index(times.histogram.last()?.low_ns) + 5.0;
    let position = |index: f64| (index - first) / (end - first);
    let all = total(times.histogram.iter().map(|bucket| bucket.count));
    let part = |events| ratio(events, all).unwrap_or(0.0);
    let mut chart = Chart::new(times.histogram.iter().map(|bucket| part(bucket.count)), share);
    for bucket in &times.histogram {
        let events = marked(count(bucket.count), times.sampled);
        let title = format!("{} to {}: {events}", duration(bucket.low_ns), duration(bucket.high_ns));
        let at = index(bucket.low_ns);
        chart.bar([position(at), position(at + 1.0)], &[(colour, part(bucket.count))], title);
    }
    let factors: &[u64] = if end - first < FINELY_LABELLED_BUCKETS { &[1, 2, 5] } else { &[1] };
    let marks = (0..18).flat_map(|power| factors.iter().map(move |factor| factor * 10u64.pow(power)));
    let labels = marks.map(|ns| {
        let (low, high) = Histogram::bounds(Histogram::bucket_of(ns));
        let within = (ns - low) as f64 / (high - low + 1) as f64;
        (position(index(ns) + within), duration(ns).replace(".00", "").replace(".0", ""))
    });
    chart.label(labels.filter(|(position, _)| (0.0..=1.0).contains(position)).collect());
    Some(chart.finish("Share of events by their length"))
}

fn skew(lock: &Lock) -> Option<Markup> {
    let members: Vec<_> = lock.instances.iter().filter(|member| !is_catch_all(&member.name)).collect();
    let size = members.len().max(lock.members.unwrap_or(0) as usize);
    let hottest = members.first().filter(|_| size > 1)?;
    let hottest_share = ratio(hottest.wait.total_ns, lock.wait.total_ns)?;
    let places = size.min(MEMBERS_DRAWN);
    let mut chart = Chart::new([hottest.wait.total_ns as f64], fractional_duration);
    for (rank, member) in members.iter().take(places).enumerate() {
        let (name, wait) = (&member.name, &member.wait);
        let title = format!("{name}: {}", marked(duration(wait.total_ns), wait.sampled));
        let edges = [rank, rank + 1].map(|edge| edge as f64 / places as f64);
        chart.bar(edges, &[(0, wait.total_ns as f64)], title);
    }
    let indices = members.iter().take(places).enumerate().filter_map(|(rank, member)| {
        let index = member.name.rsplit_once('[')?.1.split_once(']')?.0;
        Some(((rank as f64 + 0.5) / places as f64, format!("[{index}]")))
    });
    chart.label(indices.collect());
    let even_ns = lock.wait.total_ns as f64 / size as f64;
    chart.line(chart::COLOURS, [(0.0, even_ns), (1.0, even_ns)], true);
    Some(html! {
        p.hint {
            "Of " (size) " members, hottest first. " code { (hottest.name) } " takes " (share(hottest_share))
            " of the waiting, " (quantity(hottest_share * size as f64)) " times an even share (dashed)."
            @if size > places { " Only the hottest " (places) " are drawn." }
        }
        (chart.finish("Waiting for each member of the class"))
    })
}

/// A function, its "Share" of all the cost as in every other table, and its share of `whole_ns`.
fn function(name: Cell, ns: u64, whole_ns: u64, all_ns: u64) -> impl Iterator<Item = Cell> {
    [name, Cell::number(ratio(ns, all_ns), share), Cell::share(ns, whole_ns)].into_iter()
}

fn callers(lock: &Lock, all_ns: u64) -> Markup {
    let rows = lock.callers.iter().map(|caller| {
        let hold = caller
            .hold
            .as_ref()
            .map_or(Cell::time(None), |hold| Cell::time(hold.mean_ns).sampled(hold.sampled));
        let start = function(stacks::of_caller(caller), caller.cost_ns(), lock.cost_ns(), all_ns);
        start.chain(Cell::figures(&caller.wait)).chain([Cell::cpu(caller.cpu_ns), hold]).collect()
    });
    let headings =
        ["Function", "Share", "Of this lock", "Wait", "Waits", "Mean", "p99", "Max", "CPU", "Mean hold"];
    table(&headings, rows, ROWS)
}

/// The rows add up to the lock's waiting.
fn holders(lock: &Lock, all_ns: u64) -> Markup {
    let (shown, others) = lock.holders.split_at(lock.holders.len().min(ROWS));
    let named = shown.iter().map(|holder| (stacks::of_holder(holder, lock.wait.sampled), holder.blamed_ns));
    let rest = [
        (
            format!("[{} more, which the JSON format has]", others.len()),
            total(others.iter().map(|it| it.blamed_ns)),
        ),
        (NO_HOLDER.to_owned(), lock.unblamed_ns()),
    ];
    let rest = rest.into_iter().filter(|(_, ns)| *ns > 0).map(|(name, ns)| (Cell::from(name), ns));
    let rows = named.chain(rest).map(|(name, ns)| {
        let caused = Cell::time(ns).sampled(lock.wait.sampled);
        function(name, ns, lock.wait.total_ns, all_ns).chain([caused]).collect()
    });
    table(&["Released by", "Share", "Of its waiting", "Waiting caused"], rows, usize::MAX)
}

fn holding_processes(lock: &Lock) -> Markup {
    let rows = lock.holders_among_processes().iter().map(|holder| {
        let (name, ns) = (Cell::name(&holder.process.to_string()), holder.blamed_ns);
        vec![name, Cell::share(ns, lock.wait.total_ns), Cell::time(ns).sampled(lock.wait.sampled)]
    });
    table(&["Process", "Of this lock", "Waiting caused"], rows, ROWS / 2)
}

fn statements(lock: &Lock, side: StatementSide) -> Markup {
    let rows = lock.statements_on(side).map(|statement| {
        let (text, ns) = (Cell::name(&statement.text), statement.ns);
        vec![text, Cell::share(ns, lock.wait.total_ns), Cell::time(ns).sampled(lock.wait.sampled)]
    });
    table(&["Statement", "Of this lock", "Waiting"], rows, ROWS / 2)
}

fn thread(waiter: &Waiter) -> Cell {
    Cell { aside: (!is_catch_all(&waiter.name)).then(|| waiter.id.brief()), ..Cell::name(&waiter.name) }
}

fn threads(lock: &Lock) -> Markup {
    let rows = lock.threads.iter().map(|each| {
        let [wait, waits] = [Cell::time(each.total_ns), Cell::count(each.count)];
        vec![thread(&each.waiter), wait.sampled(lock.wait.sampled), waits.sampled(lock.wait.sampled)]
    });
    table(&["Thread", "Wait", "Waits"], rows, ROWS / 2)
}

fn activities(lock: &Lock) -> Markup {
    let activities = || lock.hold.iter().flat_map(|hold| &hold.activities);
    let all_ns = total(activities().map(|activity| activity.ns));
    let rows = activities().map(|activity| {
        let call = activity.syscall.as_ref().map(|call| format!(" in {call}")).unwrap_or_default();
        let (state, ns) = (format!("{}{call}", activity.state), activity.ns);
        vec![stack(&activity.stack), state.into(), Cell::share(ns, all_ns), Cell::time(ns).sampled(true)]
    });
    table(&["Function", "State", "Of held time", "Time"], rows, ROWS)
}

fn worst(lock: &Lock) -> Markup {
    let rows = lock.worst.iter().map(|wait| {
        let holder = wait.holder_stack.as_ref().map(stack).unwrap_or_default();
        vec![
            thread(&wait.waiter),
            stack(&wait.stack),
            holder,
            Cell::time(wait.at_ns),
            Cell::time(wait.wait_ns),
        ]
    });
    table(&["Thread", "Waiter", "Holder", "At", "Wait"], rows, ROWS / 2)
}

fn open(lock: &Lock) -> Markup {
    let rows = lock.open.iter().map(|wait| {
        let owner = or_unknown(wait.owner, WaiterId::brief).into();
        vec![thread(&wait.waiter), stack(&wait.stack), owner, Cell::time(wait.waited_ns)]
    });
    table(&["Thread", "Waiter", "Owner", "So far"], rows, ROWS)
}
