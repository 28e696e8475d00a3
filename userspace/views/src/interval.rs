//! One line for each interval, like vmstat's.

use crate::text;
use crate::units::{duration, marked, or_unknown, per_second, quantity, ratio, share};
use lockscope_model::Profile;
use lockscope_model::generics::shortened;
use lockscope_model::report::Durations;

pub fn heading() -> String {
    columns(
        ["time", "waits/s", "waiting", "mean", "p99", "max", "locks", "lost", "top"].map(String::from),
        "lock",
    )
}

fn columns(cells: [String; 9], lock: &str) -> String {
    let widths = [8, 8, 8, 8, 8, 8, 5, 6, 6];
    let cells = cells.iter().zip(widths).map(|(cell, width)| format!("{:>width$} ", cell.replace(' ', "")));
    format!("{} {}\n", cells.collect::<String>(), text::word(&shortened(lock)))
}

/// `waiting` is the mean number of threads that waited, and `top` the first lock's share of that.
pub fn line(Profile { report, snapshot, .. }: &Profile) -> String {
    let counted = report.locks.iter().map(|lock| &lock.wait).filter(|wait| wait.count.is_some());
    let (waits, all_ns, top) = (Durations::sum(counted), report.wait_ns(), report.waited_for().next());
    let estimate = |figure| marked(figure, report.is_sampled());
    let cells = [
        format!("{:.1}", snapshot.end_ns() as f64 / 1e9),
        estimate(or_unknown(waits.count.and_then(|count| per_second(count, report.duration_ns)), quantity)),
        estimate(or_unknown(ratio(all_ns, report.duration_ns), |threads| format!("{threads:.3}"))),
        estimate(or_unknown(waits.mean_ns, duration)),
        estimate(or_unknown(waits.p99_ns, duration)),
        or_unknown(waits.max_ns.filter(|_| waits.count > Some(0)), duration),
        report.waited_for().count().to_string(),
        report.lost.total.to_string(),
        or_unknown(top.and_then(|lock| ratio(lock.wait.total_ns, all_ns)), share),
    ];
    columns(cells, top.map_or("", |lock| &lock.name))
}
