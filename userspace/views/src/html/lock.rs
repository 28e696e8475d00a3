//! Everything about one lock, folded away under its name.

use super::chart::{self, Chart};
use super::page::{self, Cell, Html, Tone, html, panel};
use crate::units::{count, duration, fractional_duration, marked, or_unknown, quantity, ratio, share};
use crate::{facts, notes};
use lockscope_model::merge::is_catch_all;
use lockscope_model::report::{Durations, Lock};
use lockscope_model::sums::total;
use lockscope_model::{Histogram, Stack, Waiter, WaiterId};

const ROWS: usize = 12;
const MEMBERS_DRAWN: usize = 256;
const FRAMES_SHOWN: usize = 32;

pub(super) fn kind(lock: &Lock) -> Html {
    page::badge(Tone::Plain, &format!("{} {}", lock.space, lock.kind))
}

/// Total, count, mean, p99 and maximum.
pub(super) fn wait_cells(wait: &Durations) -> impl Iterator<Item = Cell> {
    let values = [Some(wait.total_ns), wait.count, wait.mean_ns, wait.p99_ns, wait.max_ns];
    let values = values.into_iter().map(|value| value.map(|value| value as f64));
    values.zip(notes::figures(wait)).map(|(value, shown)| Cell::figure(value, shown))
}

pub(super) fn details(lock: &Lock, rank: usize, all_ns: u64) -> Html {
    let facts = facts::of_lock(lock).map(|(label, phrases)| format!("{label}: {}", phrases.join(", ")));
    let body = [
        page::facts(facts.chain([format!("Id: {}", lock.id)])),
        histograms(lock),
        panel("Waiting by member", skew(lock).unwrap_or_default()),
        panel("Callers", callers(lock, all_ns)),
        page::columns([panel("Holders", holders(lock, all_ns)), panel("Threads", threads(lock))]),
        panel("What holders did", activities(lock)),
        panel("Longest waits", worst(lock)),
        panel("Still waiting at the end", open(lock)),
    ];
    html!(
        "<details class=\"lock\" id=\"lock-{}\"{}><summary><code>{}</code>{}<span>{} · {}</span></summary>\n{}</details>\n",
        rank,
        if rank == 0 { " open" } else { "" },
        &*lock.name,
        kind(lock),
        marked(duration(lock.wait.total_ns), lock.wait.sampled),
        or_unknown(ratio(lock.wait.total_ns, all_ns), share),
        body.into_iter().collect::<Html>(),
    )
}

fn histograms(lock: &Lock) -> Html {
    let waits = |width| panel("Waits by length", histogram(&lock.wait, 0, width).unwrap_or_default());
    match lock.hold.as_ref().and_then(|hold| histogram(&hold.times, 1, chart::HALF)) {
        Some(holds) => page::columns([waits(chart::HALF), panel("Holds by length", holds)]),
        None => waits(chart::WIDE),
    }
}

/// The buckets are logarithmic, so equal steps of their index make a logarithmic axis.
fn histogram(times: &Durations, colour: usize, width: f64) -> Option<Html> {
    let index = |ns| f64::from(Histogram::bucket_of(ns));
    let first = (index(times.histogram.first()?.low_ns) - 4.0).max(0.0);
    let end = index(times.histogram.last()?.low_ns) + 5.0;
    let position = |index: f64| (index - first) / (end - first);
    let all = total(times.histogram.iter().map(|bucket| bucket.count));
    let part = |events| ratio(events, all).unwrap_or(0.0);
    let mut chart = Chart::new(width, times.histogram.iter().map(|bucket| part(bucket.count)), share);
    for bucket in &times.histogram {
        let events = marked(count(bucket.count), times.sampled);
        let title = format!("{} to {}: {events}", duration(bucket.low_ns), duration(bucket.high_ns));
        let at = index(bucket.low_ns);
        chart.bar([position(at), position(at + 1.0)], &[(colour, part(bucket.count))], title);
    }
    let factors: &[u64] = if width / (end - first) > 17.0 { &[1, 2, 5] } else { &[1] };
    let marks = (0..18).flat_map(|power| factors.iter().map(move |factor| factor * 10u64.pow(power)));
    let labels = marks.map(|ns| {
        let (low, high) = Histogram::bounds(Histogram::bucket_of(ns));
        (
            position(index(ns) + (ns - low) as f64 / (high - low + 1) as f64),
            duration(ns).replace(".00", "").replace(".0", ""),
        )
    });
    chart.label(labels.filter(|(position, _)| (0.0..=1.0).contains(position)).collect());
    Some(chart.finish("Share of events by their length"))
}

fn skew(lock: &Lock) -> Option<Html> {
    let members: Vec<_> = lock.instances.iter().filter(|member| !is_catch_all(&member.name)).collect();
    let size = members.len().max(lock.members.unwrap_or(0) as usize);
    let hottest = members.first().filter(|_| size > 1)?;
    let hottest_share = ratio(hottest.wait.total_ns, lock.wait.total_ns)?;
    let places = size.min(MEMBERS_DRAWN);
    let mut chart = Chart::new(chart::WIDE, [hottest.wait.total_ns as f64], fractional_duration);
    for (rank, member) in members.iter().take(places).enumerate() {
        let title =
            format!("{}: {}", member.name, marked(duration(member.wait.total_ns), member.wait.sampled));
        chart.bar(
            [rank, rank + 1].map(|edge| edge as f64 / places as f64),
            &[(0, member.wait.total_ns as f64)],
            title,
        );
    }
    let indices = members.iter().take(places).enumerate().filter_map(|(rank, member)| {
        let index = member.name.rsplit_once('[')?.1.split_once(']')?.0;
        Some(((rank as f64 + 0.5) / places as f64, format!("[{index}]")))
    });
    chart.label(indices.collect());
    let even_ns = lock.wait.total_ns as f64 / size as f64;
    chart.line(chart::COLOURS, [(0.0, even_ns), (1.0, even_ns)], true);
    Some(html!(
        "<p class=\"hint\">Of {} members, hottest first. <code>{}</code> takes {} of the waiting, {} times an even share (dashed).</p>{}",
        size,
        &*hottest.name,
        share(hottest_share),
        quantity(hottest_share * size as f64),
        chart.finish("Waiting for each member of the class"),
    ))
}

/// The caller's name, which opens to the whole stack.
fn stack(stack: Option<&Stack>) -> Cell {
    let Some(stack) = stack else { return Cell::text("") };
    if stack.frames().is_empty() {
        return Cell::name(Stack::UNKNOWN_CALLER);
    }
    let lines = stack.frames().iter().take(FRAMES_SHOWN).map(|frame| {
        let place = frame
            .file
            .as_ref()
            .zip(frame.line)
            .map(|(file, line)| format!("{file}:{line}"))
            .unwrap_or_default();
        html!(
            "<li><code>{}</code> <small>{}{}</small></li>",
            &*frame.function,
            place,
            if frame.inlined { " inlined" } else { "" }
        )
    });
    let lines: Html = lines.collect();
    Cell::text(html!(
        "<details><summary><code>{}</code></summary><ol>{}</ol></details>",
        stack.caller_name(),
        lines
    ))
}

/// "Share" is of all the waiting, as in every other table. Only the share of the lock has room for a bar.
fn share_of_all(ns: u64, all_ns: u64) -> Cell {
    Cell::number(ratio(ns, all_ns), share, false)
}

fn callers(lock: &Lock, all_ns: u64) -> Html {
    let rows = lock.callers.iter().map(|caller| {
        let hold = caller.hold.as_ref();
        let hold = Cell::time(hold.and_then(|hold| hold.mean_ns), hold.is_some_and(|hold| hold.sampled));
        let start = [
            stack(caller.stacks.first().map(|top| &top.stack)),
            share_of_all(caller.wait.total_ns, all_ns),
            Cell::share(ratio(caller.wait.total_ns, lock.wait.total_ns)),
        ];
        start.into_iter().chain(wait_cells(&caller.wait)).chain([hold]).collect()
    });
    page::table(
        &["Function", "Share", "Of this lock", "Wait", "Waits", "Mean", "p99", "Max", "Mean hold"],
        rows,
        ROWS,
    )
}

fn holders(lock: &Lock, all_ns: u64) -> Html {
    let rows = lock.holders.iter().map(|holder| {
        let (function, blamed_ns) = (stack(holder.stacks.first().map(|top| &top.stack)), holder.blamed_ns);
        vec![
            function,
            share_of_all(blamed_ns, all_ns),
            Cell::share(ratio(blamed_ns, lock.wait.total_ns)),
            Cell::time(Some(blamed_ns), lock.wait.sampled),
        ]
    });
    page::table(&["Released by", "Share", "Of this lock", "Waiting caused"], rows, ROWS)
}

fn thread(Waiter { id, name }: &Waiter) -> Cell {
    let id = if is_catch_all(name) { String::new() } else { id.brief() };
    Cell::text(html!("<code>{}</code> <small>{}</small>", &**name, id))
}

fn threads(lock: &Lock) -> Html {
    let sampled = lock.wait.sampled;
    let rows = lock.threads.iter().map(|waiter| {
        vec![
            thread(&waiter.waiter),
            Cell::time(Some(waiter.total_ns), sampled),
            Cell::count(Some(waiter.count), sampled),
        ]
    });
    page::table(&["Thread", "Wait", "Waits"], rows, ROWS / 2)
}

fn activities(lock: &Lock) -> Html {
    let activities = || lock.hold.iter().flat_map(|hold| &hold.activities);
    let all_ns = total(activities().map(|activity| activity.ns));
    let rows = activities().map(|activity| {
        let call = activity.syscall.as_ref().map(|call| format!(" in {call}")).unwrap_or_default();
        let state = Cell::text(format!("{}{call}", activity.state));
        vec![
            stack(Some(&activity.stack)),
            state,
            Cell::share(ratio(activity.ns, all_ns)),
            Cell::time(Some(activity.ns), true),
        ]
    });
    page::table(&["Function", "State", "Of held time", "Time"], rows, ROWS)
}

fn worst(lock: &Lock) -> Html {
    let rows = lock.worst.iter().map(|wait| {
        let [at, length] = [wait.at_ns, wait.wait_ns].map(|ns| Cell::time(Some(ns), false));
        vec![thread(&wait.waiter), stack(Some(&wait.stack)), stack(wait.holder_stack.as_ref()), at, length]
    });
    page::table(&["Thread", "Waiter", "Holder", "At", "Wait"], rows.take(5), ROWS)
}

fn open(lock: &Lock) -> Html {
    let rows = lock.open.iter().map(|wait| {
        let owner = Cell::text(or_unknown(wait.owner, WaiterId::brief));
        vec![thread(&wait.waiter), stack(Some(&wait.stack)), owner, Cell::time(Some(wait.waited_ns), false)]
    });
    page::table(&["Thread", "Waiter", "Owner", "So far"], rows, ROWS)
}
