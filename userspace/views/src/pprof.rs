//! The pprof format, with the sample types of Go's own lock profiles.

use crate::flame::{By, NO_HOLDER};
use crate::{Profile, notes, text};
use flate2::Compression;
use flate2::write::GzEncoder;
use libdd_profiling_protobuf::prost_impls::{self as proto, Message};
use lockscope_model::report::Lock;
use lockscope_model::sums::total;
use lockscope_model::{Frame, Stack, WaitSource};
use rustc_hash::FxHashMap;
use std::io::{self, Write};

/// One mapping, marked as already named, keeps pprof from looking for the binaries.
const MAPPING: u64 = 1;

#[derive(Default)]
struct Builder {
    /// Its text is indices into its table of strings.
    profile: proto::Profile,
    strings: FxHashMap<String, i64>,
    functions: FxHashMap<(i64, i64), u64>,
    locations: FxHashMap<Vec<Frame>, u64>,
}

fn signed(value: u64) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}

impl Builder {
    fn string(&mut self, string: &str) -> i64 {
        let table = &mut self.profile.string_table;
        *self.strings.entry(text::safe(string).into_owned()).or_insert_with_key(|string| {
            table.push(string.clone());
            table.len() as i64 - 1
        })
    }

    fn value_type(&mut self, kind: &str, unit: &str) -> proto::ValueType {
        proto::ValueType { r#type: self.string(kind), unit: self.string(unit) }
    }

    fn line(&mut self, frame: &Frame) -> proto::Line {
        let (name, filename) =
            (self.string(&frame.function), self.string(frame.file.as_deref().unwrap_or("")));
        let table = &mut self.profile.functions;
        let function_id = *self.functions.entry((name, filename)).or_insert_with(|| {
            let id = table.len() as u64 + 1;
            table.push(proto::Function { id, name, filename, system_name: 0 });
            id
        });
        proto::Line { function_id, line: frame.line.unwrap_or(0).into() }
    }

    fn location(&mut self, frames: &[Frame]) -> u64 {
        if let Some(&id) = self.locations.get(frames) {
            return id;
        }
        let id = self.profile.locations.len() as u64 + 1;
        let lines = frames.iter().map(|frame| self.line(frame)).collect();
        self.profile.locations.push(proto::Location { id, mapping_id: MAPPING, lines, ..Default::default() });
        self.locations.insert(frames.to_vec(), id);
        id
    }

    /// The stack ends at the caller, so that pprof's flat time names it and not a lock wrapper.
    fn sample(&mut self, lock: &Lock, stack: &Stack, values: &[u64]) {
        let unknown = [Frame::named(Stack::UNKNOWN_CALLER)];
        let frames = stack.caller_index().map_or(&unknown[..], |caller| &stack.frames()[caller..]);
        let location_ids =
            frames.split_inclusive(|frame| !frame.inlined).map(|frames| self.location(frames)).collect();
        let (kind, space, sampled) = (lock.kind.as_str(), lock.space.as_str(), lock.wait.sampled.to_string());
        let label =
            |(key, text)| proto::Label { key: self.string(key), str: self.string(text), num: 0, num_unit: 0 };
        let labels = [("lock", &*lock.name), ("kind", kind), ("space", space), ("sampled", &sampled)]
            .map(label)
            .into();
        let values = values.iter().copied().map(signed).collect();
        self.profile.samples.push(proto::Sample { location_ids, values, labels });
    }
}

/// By waiter, the samples are `contentions` and `delay`; by holder, where waits are not counted, `delay` alone.
pub fn write(profile: &Profile, by: By, out: &mut dyn Write) -> io::Result<()> {
    let mut builder = Builder::default();
    builder.string("");
    let (count, delay) =
        (builder.value_type("contentions", "count"), builder.value_type("delay", "nanoseconds"));
    for (lock, stats) in profile.contended() {
        if by == By::Waiter {
            for site in stats.sites.iter().filter(|site| !site.wait.is_empty()) {
                let count = if stats.wait_source == WaitSource::Timer { 0 } else { site.wait.count };
                builder.sample(lock, &site.stack, &[count, site.wait.total_ns]);
            }
            continue;
        }
        stats.holders.iter().for_each(|blame| builder.sample(lock, &blame.stack, &[blame.blamed_ns]));
        let blamed_ns = total(stats.holders.iter().map(|blame| blame.blamed_ns));
        if let Some(rest_ns @ 1..) = lock.wait.total_ns.checked_sub(blamed_ns) {
            builder.sample(lock, &Stack::of_functions(&[NO_HOLDER]), &[rest_ns]);
        }
    }
    let report = &profile.report;
    let comments = [format!("lockscope: {}", report.target)].into_iter().chain(notes::trust(report));
    let message = proto::Profile {
        comment: comments.map(|comment| builder.string(&comment)).collect(),
        sample_types: if by == By::Waiter { vec![count, delay] } else { vec![delay] },
        mappings: vec![proto::Mapping { id: MAPPING, has_functions: true, ..Default::default() }],
        time_nanos: signed(profile.started_unix_ns()),
        duration_nanos: signed(report.duration_ns),
        period_type: Some(count),
        period: 1,
        ..builder.profile
    };
    let mut gzip = GzEncoder::new(out, Compression::default());
    gzip.write_all(&message.encode_to_vec())?;
    gzip.finish().map(drop)
}
