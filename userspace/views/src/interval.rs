//! One line for each interval, like vmstat's.

use crate::profile::{total, total_wait_ns};
use crate::text;
use crate::units::{duration, marked, or_unknown, per_second, quantity, ratio, share};
use lockscope_model::{Profile, Timing, WaitSource};

pub fn heading() -> String {
    columns(
        ["time", "waits/s", "waiting", "mean", "p99", "max", "locks", "lost", "top"].map(String::from),
        "lock",
    )
}

fn columns(cells: [String; 9], lock: &str) -> String {
    let widths = [8, 8, 8, 8, 8, 8, 5, 6, 6];
    let cells = cells.iter().zip(widths).map(|(cell, width)| format!("{:>width$} ", cell.replace(' ', "")));
    format!("{} {}\n", cells.collect::<String>(), text::word(lock))
}

/// `waiting` is the mean number of threads that waited, and `top` the first lock's share of that.
pub fn line(Profile { report, snapshot, .. }: &Profile) -> String {
    let end_ns = snapshot.start_ns.saturating_add(report.duration_ns);
    let mut waits = Timing::default();
    for lock in report.locks.iter().filter(|lock| lock.wait_source != WaitSource::Timer) {
        waits.count = total([waits.count, lock.wait.count.unwrap_or(0)]);
        waits.total_ns = total([waits.total_ns, lock.wait.total_ns]);
        // No percentile of the whole is below every part's median.
        waits.lower_min(lock.wait.p50_ns.unwrap_or(0));
        waits.max_ns = waits.max_ns.max(lock.wait.max_ns.unwrap_or(0));
        lock.wait.histogram.iter().for_each(|bucket| waits.histogram.record(bucket.low_ns, bucket.count));
    }
    let all_ns = total_wait_ns(&report.locks);
    let waited_for = || report.locks.iter().filter(|lock| lock.wait.total_ns > 0);
    let estimate = |figure| marked(figure, waited_for().any(|lock| lock.wait.sampled));
    let top = waited_for().next();
    let cells = [
        format!("{:.1}", end_ns as f64 / 1e9),
        estimate(or_unknown(per_second(waits.count, report.duration_ns), quantity)),
        estimate(or_unknown(ratio(all_ns, report.duration_ns), |threads| format!("{threads:.3}"))),
        // The total includes waits that go on, and so are not counted yet.
        estimate(or_unknown(waits.mean_ns().map(|ns| ns.min(waits.max_ns)), duration)),
        estimate(or_unknown(waits.quantile_ns(0.99), duration)),
        or_unknown((waits.count > 0).then_some(waits.max_ns), duration),
        waited_for().count().to_string(),
        report.lost.total.to_string(),
        or_unknown(top.and_then(|lock| ratio(lock.wait.total_ns, all_ns)), share),
    ];
    columns(cells, top.map_or("", |lock| &lock.name))
}
