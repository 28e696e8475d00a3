//! The names and meanings of the metrics, in the OpenMetrics text format.

use super::slots::Slots;
use super::totals::{BOUND_POWERS, Labels, LockSeries, Metrics, labels};
use lockscope_model::merge::OTHER;
use lockscope_model::sums::total;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge, Histogram};
use prometheus_client::registry::Registry;
use std::fmt;

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// A name, a type, a meaning, and how to get the value of one series from its subject.
type Metric<T> = (&'static str, MetricType, &'static str, fn(&T) -> Option<f64>);

fn seconds(ns: u64) -> f64 {
    ns as f64 / 1e9
}

const OF_THE_TRACE: [Metric<Metrics>; 7] = [
    ("traced_seconds", Counter, "Time covered by these metrics.", |all| Some(seconds(all.traced_ns))),
    ("thread_seconds", Counter, "Summed lifetime of the target's threads.", |all| {
        all.thread_time_ns.map(seconds)
    }),
    ("idle_wait_seconds", Counter, "Waiting that is no contention.", |all| Some(seconds(all.idle_ns))),
    ("overhead_cpu_seconds", Counter, "CPU time of the profiler.", |all| all.overhead_ns.map(seconds)),
    ("dropped_wait_seconds", Counter, "Waiting that is in no lock's total.", |all| {
        Some(seconds(all.lost.dropped_wait_ns))
    }),
    ("merged_wait_seconds", Counter, "Waiting whose lock or stack was lost.", |all| {
        Some(seconds(all.lost.merged_wait_ns))
    }),
    ("blind_spots", Gauge, "Kinds of waiting that the trace cannot see.", |all| Some(all.blind_spots as f64)),
];

const OF_EVERY_LOCK: [Metric<LockSeries>; 4] = [
    ("wait_seconds", Counter, "Time that threads waited for the lock.", |lock| Some(seconds(lock.wait_ns))),
    ("wait_sampled", Gauge, "1 if the waits are estimated from a sample.", |lock| Some(lock.sampled.into())),
    ("waiting_threads", Gauge, "Threads waiting at the last snapshot.", |lock| {
        Some(lock.latest.waiting_threads as f64)
    }),
    ("longest_open_wait_seconds", Gauge, "The longest wait that went on at the last snapshot.", |lock| {
        Some(seconds(lock.latest.longest_open_ns))
    }),
];

/// Under `[other]` these would mix locks that have them with locks that do not.
const OF_NAMED_LOCKS: [Metric<LockSeries>; 4] = [
    ("hold_seconds", Counter, "Time that the lock was held.", |lock| lock.hold_ns.map(seconds)),
    ("acquisitions", Counter, "Successful acquisitions.", |lock| lock.acquisitions.map(|count| count as f64)),
    ("failed_trylocks", Counter, "Trylocks that failed.", |lock| {
        lock.failed_trylocks.map(|count| count as f64)
    }),
    ("utilization_ratio", Gauge, "Share of the last interval for which the lock was held.", |lock| {
        lock.latest.utilization
    }),
];

const OF_CAUSES: [Metric<u64>; 1] =
    [("lost_events", Counter, "Events that were dropped or merged.", |&events| Some(events as f64))];
const OF_PARTS: [Metric<u64>; 1] =
    [("time_seconds", Counter, "Thread time by where it went.", |&ns| Some(seconds(ns)))];
const OF_CALLERS: [Metric<u64>; 1] =
    [("caller_wait_seconds", Counter, "Waiting by the function that waited.", |&ns| Some(seconds(ns)))];
const OF_HOLDERS: [Metric<u64>; 1] =
    [("holder_blame_seconds", Counter, "Waiting by the function that held the lock.", |&ns| {
        Some(seconds(ns))
    })];

impl Metrics {
    pub fn to_text(&self) -> String {
        let mut registry = Registry::with_prefix("lockscope");
        registry.register_collector(Box::new(self.clone()));
        let mut page = String::new();
        text::encode(&mut page, &registry).expect("writing to a string cannot fail");
        page
    }
}

impl Collector for Metrics {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let causes =
            self.lost.by_cause.iter().map(|(cause, events)| (vec![("cause", cause.clone())], events));
        let parts =
            self.time_ns.iter().map(|(part, ns)| (vec![("part", part.to_lowercase().replace('/', ""))], ns));
        let named: Vec<_> = self.locks.named().map(|(labels, lock)| (labels.clone(), lock)).collect();
        let all = [&named[..], &[(labels(OTHER, OTHER, OTHER), &self.locks.other)]].concat();
        encode(&mut encoder, &OF_THE_TRACE, &[(Vec::new(), self)])?;
        encode(&mut encoder, &OF_CAUSES, &causes.collect::<Vec<_>>())?;
        encode(&mut encoder, &OF_PARTS, &parts.collect::<Vec<_>>())?;
        encode(&mut encoder, &OF_EVERY_LOCK, &all)?;
        encode(&mut encoder, &OF_NAMED_LOCKS, &named)?;
        encode(&mut encoder, &OF_CALLERS, &by_function(&all, "caller", |lock| &lock.callers))?;
        encode(&mut encoder, &OF_HOLDERS, &by_function(&all, "holder", |lock| &lock.holders))?;
        encode_histograms(&mut encoder, &all)
    }
}

fn encode<T>(
    encoder: &mut DescriptorEncoder,
    metrics: &[Metric<T>],
    subjects: &[(Labels, &T)],
) -> fmt::Result {
    for &(name, kind, help, value_of) in metrics {
        let mut family = encoder.encode_descriptor(name, help, None, kind)?;
        for (labels, subject) in subjects {
            let Some(value) = value_of(subject) else { continue };
            let mut series = family.encode_family(labels)?;
            match kind {
                Counter => series.encode_counter::<NoLabelSet, _, f64>(&value, None)?,
                _ => series.encode_gauge(&value)?,
            }
        }
    }
    Ok(())
}

fn by_function<'a>(
    locks: &[(Labels, &'a LockSeries)],
    label: &'static str,
    functions: fn(&LockSeries) -> &Slots<String, u64>,
) -> Vec<(Labels, &'a u64)> {
    let of_lock = locks.iter().flat_map(|(labels, lock)| {
        let slots = functions(lock);
        let named = slots.named().map(|(name, ns)| (name.as_str(), ns));
        let all = named.chain((slots.other > 0).then_some((OTHER, &slots.other)));
        all.map(move |(name, ns)| ([&labels[..], &[(label, name.to_owned())]].concat(), ns))
    });
    of_lock.collect()
}

fn encode_histograms(encoder: &mut DescriptorEncoder, locks: &[(Labels, &LockSeries)]) -> fmt::Result {
    let help = "Lengths of single waits.";
    let mut family = encoder.encode_descriptor("wait_duration_seconds", help, None, Histogram)?;
    for (labels, lock) in locks {
        let Some(counts) = lock.buckets else { continue };
        // The encoder adds the buckets up without checking for overflow.
        let counts = counts.map(|count| count.min(u64::MAX / counts.len() as u64));
        let bounds = BOUND_POWERS.map(|power| seconds(1 << power)).into_iter().chain([f64::INFINITY]);
        let (buckets, sum): (Vec<_>, _) = (bounds.zip(counts).collect(), seconds(lock.counted_wait_ns));
        family.encode_family(labels)?.encode_histogram::<NoLabelSet>(sum, total(counts), &buckets, None)?;
    }
    Ok(())
}
