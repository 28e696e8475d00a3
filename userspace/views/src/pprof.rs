//! The pprof format, with the sample types of Go's own lock profiles.

use crate::flame::By;
use crate::{Profile, notes, text};
use flate2::Compression;
use flate2::write::GzEncoder;
use lockscope_model::report::Lock;
use lockscope_model::sums::total;
use lockscope_model::{Frame, Stack, WaitSource};
use prost::Message;
use rustc_hash::FxHashMap;
use std::io::{self, Write};

/// The fields of pprof's `profile.proto` that are used. Text is an index into `strings`.
mod proto {
    use prost::Message;

    #[derive(Message)]
    pub struct Profile {
        #[prost(message, repeated, tag = 1)]
        pub sample_types: Vec<ValueType>,
        #[prost(message, repeated, tag = 2)]
        pub samples: Vec<Sample>,
        #[prost(message, repeated, tag = 3)]
        pub mappings: Vec<Mapping>,
        #[prost(message, repeated, tag = 4)]
        pub locations: Vec<Location>,
        #[prost(message, repeated, tag = 5)]
        pub functions: Vec<Function>,
        #[prost(string, repeated, tag = 6)]
        pub strings: Vec<String>,
        #[prost(int64, tag = 9)]
        pub time_nanos: i64,
        #[prost(int64, tag = 10)]
        pub duration_nanos: i64,
        #[prost(message, optional, tag = 11)]
        pub period_type: Option<ValueType>,
        #[prost(int64, tag = 12)]
        pub period: i64,
        #[prost(int64, repeated, tag = 13)]
        pub comments: Vec<i64>,
    }

    #[derive(Clone, Copy, Message)]
    pub struct ValueType {
        #[prost(int64, tag = 1)]
        pub kind: i64,
        #[prost(int64, tag = 2)]
        pub unit: i64,
    }

    #[derive(Message)]
    pub struct Sample {
        #[prost(uint64, repeated, tag = 1)]
        pub locations: Vec<u64>,
        #[prost(int64, repeated, tag = 2)]
        pub values: Vec<i64>,
        #[prost(message, repeated, tag = 3)]
        pub labels: Vec<Label>,
    }

    #[derive(Message)]
    pub struct Label {
        #[prost(int64, tag = 1)]
        pub key: i64,
        #[prost(int64, tag = 2)]
        pub text: i64,
    }

    #[derive(Message)]
    pub struct Mapping {
        #[prost(uint64, tag = 1)]
        pub id: u64,
        #[prost(bool, tag = 7)]
        pub has_functions: bool,
    }

    #[derive(Message)]
    pub struct Location {
        #[prost(uint64, tag = 1)]
        pub id: u64,
        #[prost(uint64, tag = 2)]
        pub mapping: u64,
        /// Inlined functions first, and last the one that holds them.
        #[prost(message, repeated, tag = 4)]
        pub lines: Vec<Line>,
    }

    #[derive(Message)]
    pub struct Line {
        #[prost(uint64, tag = 1)]
        pub function: u64,
        #[prost(int64, tag = 2)]
        pub line: i64,
    }

    #[derive(Message)]
    pub struct Function {
        #[prost(uint64, tag = 1)]
        pub id: u64,
        #[prost(int64, tag = 2)]
        pub name: i64,
        #[prost(int64, tag = 4)]
        pub file: i64,
    }
}

/// One mapping, marked as already named, keeps pprof from looking for the binaries.
const MAPPING: u64 = 1;

#[derive(Default)]
struct Builder {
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
        let table = &mut self.profile.strings;
        *self.strings.entry(text::safe(string).into_owned()).or_insert_with_key(|string| {
            table.push(string.clone());
            table.len() as i64 - 1
        })
    }

    fn value_type(&mut self, kind: &str, unit: &str) -> proto::ValueType {
        proto::ValueType { kind: self.string(kind), unit: self.string(unit) }
    }

    fn line(&mut self, frame: &Frame) -> proto::Line {
        let (name, file) = (self.string(&frame.function), self.string(frame.file.as_deref().unwrap_or("")));
        let table = &mut self.profile.functions;
        let function = *self.functions.entry((name, file)).or_insert_with(|| {
            table.push(proto::Function { id: table.len() as u64 + 1, name, file });
            table.len() as u64
        });
        proto::Line { function, line: frame.line.unwrap_or(0).into() }
    }

    fn location(&mut self, frames: &[Frame]) -> u64 {
        if let Some(&id) = self.locations.get(frames) {
            return id;
        }
        let id = self.profile.locations.len() as u64 + 1;
        let lines = frames.iter().map(|frame| self.line(frame)).collect();
        self.profile.locations.push(proto::Location { id, mapping: MAPPING, lines });
        self.locations.insert(frames.to_vec(), id);
        id
    }

    /// The stack ends at the caller, so that pprof's flat time names it and not a lock wrapper.
    fn sample(&mut self, lock: &Lock, stack: &Stack, values: &[u64]) {
        let unknown = [Frame::named(Stack::UNKNOWN_CALLER)];
        let frames = stack.caller_index().map_or(&unknown[..], |caller| &stack.frames()[caller..]);
        let locations =
            frames.split_inclusive(|frame| !frame.inlined).map(|frames| self.location(frames)).collect();
        let sampled = if lock.wait.sampled { "true" } else { "false" };
        let labels = [
            ("lock", &*lock.name),
            ("kind", lock.kind.as_str()),
            ("space", lock.space.as_str()),
            ("sampled", sampled),
        ];
        let labels =
            labels.map(|(key, text)| proto::Label { key: self.string(key), text: self.string(text) }).into();
        let values = values.iter().copied().map(signed).collect();
        self.profile.samples.push(proto::Sample { locations, values, labels });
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
        if lock.wait.total_ns > blamed_ns {
            builder.sample(
                lock,
                &Stack::of_functions(&[crate::flame::NO_HOLDER]),
                &[lock.wait.total_ns - blamed_ns],
            );
        }
    }
    let report = &profile.report;
    let comments = [format!("lockscope: {}", report.target)].into_iter().chain(notes::trust(report));
    let message = proto::Profile {
        comments: comments.map(|comment| builder.string(&comment)).collect(),
        sample_types: if by == By::Waiter { vec![count, delay] } else { vec![delay] },
        mappings: vec![proto::Mapping { id: MAPPING, has_functions: true }],
        time_nanos: signed(report.started_unix_ns.saturating_add(profile.snapshot.start_ns)),
        duration_nanos: signed(report.duration_ns),
        period_type: Some(count),
        period: 1,
        ..builder.profile
    };
    let mut gzip = GzEncoder::new(out, Compression::default());
    gzip.write_all(&message.encode_to_vec())?;
    gzip.finish().map(drop)
}
