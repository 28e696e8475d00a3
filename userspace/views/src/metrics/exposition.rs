//! The names and meanings of the metrics, in the OpenMetrics text format.

use super::{BOUND_POWERS, LockSeries, Metrics, Slots};
use lockscope_model::merge::OTHER;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge, Histogram};
use prometheus_client::registry::Registry;
use std::fmt;

type Labels<'a> = Vec<(&'static str, &'a str)>;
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

impl Metrics {
    pub fn to_text(&self) -> String {
        let mut registry = Registry::with_prefix("lockscope");
        registry.register_collector(Box::new(self.clone()));
        let mut page = String::new();
        text::encode(&mut page, &registry).expect("writing to a string cannot fail");
        page
    }
}

fn encode_family<'a>(
    encoder: &mut DescriptorEncoder,
    (name, kind, help): (&str, MetricType, &str),
    values: impl Iterator<Item = (Labels<'a>, f64)>,
) -> fmt::Result {
    let mut family = encoder.encode_descriptor(name, help, None, kind)?;
    for (labels, value) in values {
        let mut series = family.encode_family(&labels)?;
        match kind {
            Counter => series.encode_counter::<NoLabelSet, _, f64>(&value, None)?,
            _ => series.encode_gauge(&value)?,
        }
    }
    Ok(())
}

fn by_function<'a>(
    locks: &'a [(Labels<'a>, &'a LockSeries)],
    label: &'static str,
    functions: fn(&LockSeries) -> &Slots<String, u64>,
) -> impl Iterator<Item = (Labels<'a>, f64)> {
    locks.iter().flat_map(move |(labels, lock)| {
        let slots = functions(lock);
        let named = slots.named().map(|(name, &ns)| (name.as_str(), ns));
        let all = named.chain((slots.other > 0).then_some((OTHER, slots.other)));
        all.map(move |(name, ns)| ([&labels[..], &[(label, name)]].concat(), seconds(ns)))
    })
}

impl Collector for Metrics {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let encoder = &mut encoder;
        for (name, kind, help, value) in OF_THE_TRACE {
            encode_family(
                encoder,
                (name, kind, help),
                value(self).map(|value| (Vec::new(), value)).into_iter(),
            )?;
        }
        let lost = self
            .lost
            .by_cause
            .iter()
            .map(|(cause, &events)| (vec![("cause", cause.as_str())], events as f64));
        encode_family(encoder, ("lost_events", Counter, "Events that were dropped or merged."), lost)?;

        let labels = |lock, space, kind| vec![("lock", lock), ("space", space), ("kind", kind)];
        let named = self
            .locks
            .named()
            .map(|((name, space, kind), lock)| (labels(name.as_str(), space.as_str(), kind.as_str()), lock));
        let all: Vec<(Labels, _)> = named.chain([(labels(OTHER, OTHER, OTHER), &self.locks.other)]).collect();
        for (metrics, locks) in [(OF_EVERY_LOCK, &all[..]), (OF_NAMED_LOCKS, &all[..all.len() - 1])] {
            for (name, kind, help, value) in metrics {
                let values = locks.iter().filter_map(|(labels, lock)| Some((labels.clone(), value(lock)?)));
                encode_family(encoder, (name, kind, help), values)?;
            }
        }
        let callers = by_function(&all, "caller", |lock| &lock.callers);
        encode_family(
            encoder,
            ("caller_wait_seconds", Counter, "Waiting by the function that waited."),
            callers,
        )?;
        let holders = by_function(&all, "holder", |lock| &lock.holders);
        encode_family(
            encoder,
            ("holder_blame_seconds", Counter, "Waiting by the function that held the lock."),
            holders,
        )?;

        let mut family = encoder.encode_descriptor(
            "wait_duration_seconds",
            "Lengths of single waits.",
            None,
            Histogram,
        )?;
        for (labels, lock) in &all {
            let Some(counts) = lock.buckets else { continue };
            // The encoder adds the buckets up without checking for overflow.
            let counts = counts.map(|count| count.min(u64::MAX / counts.len() as u64));
            let bounds = BOUND_POWERS.map(|power| seconds(1 << power)).into_iter().chain([f64::INFINITY]);
            let (buckets, count): (Vec<_>, _) = (bounds.zip(counts).collect(), crate::profile::total(counts));
            family.encode_family(labels)?.encode_histogram::<NoLabelSet>(
                seconds(lock.counted_wait_ns),
                count,
                &buckets,
                None,
            )?;
        }
        Ok(())
    }
}
