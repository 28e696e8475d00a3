//! Appends snapshots to a recording.

use crate::FORMAT_VERSION;
use crate::chunk::{self, Chunk, SEGMENT_SNAPSHOTS};
use crate::codec::{Encoder, Wire};
use lockscope_model::merge::Merger;
use lockscope_model::{Snapshot, TraceInfo};
use std::io::{self, Write};

/// A target that keeps making new locks or stacks ends its segment early, which bounds the tables.
const SEGMENT_DEFINITIONS: usize = 30_000;
/// Half of what a reader takes, so that the model's types can grow.
const SEGMENT_DEFINED_BYTES: usize = chunk::MAX_DEFINED_BYTES / 2;

/// Each call ends with whole chunks written, so a crash costs at most the one in progress.
pub struct Writer<W> {
    output: W,
    encoder: Encoder,
    compressor: zstd::bulk::Compressor<'static>,
    snapshots: u64,
    /// Null where the next snapshot starts a segment.
    segment: Option<Segment>,
}

struct Segment {
    snapshots: usize,
    /// Null once it has too many locks to be worth its memory.
    sum: Option<Merger>,
    lost_events: u64,
}

impl<W: Write> Writer<W> {
    pub fn new(mut output: W, info: &TraceInfo) -> io::Result<Self> {
        output.write_all(&chunk::preamble(FORMAT_VERSION, env!("CARGO_PKG_VERSION")))?;
        let compressor = zstd::bulk::Compressor::new(1)?;
        let mut writer =
            Self { output, encoder: Encoder::default(), compressor, snapshots: 0, segment: None };
        writer.write(Chunk { kind: chunk::INFO, ..Chunk::default() }, info)?;
        Ok(writer)
    }

    pub fn append(&mut self, snapshot: &Snapshot) -> io::Result<()> {
        let has_room = self.encoder.definitions() <= SEGMENT_DEFINITIONS
            && self.encoder.defined_bytes <= SEGMENT_DEFINED_BYTES;
        // If a write fails, the next snapshot must not refer to what it defined.
        let mut segment = self.segment.take().filter(|_| has_room);
        if let Some(full) = segment.take_if(|segment| segment.snapshots == SEGMENT_SNAPSHOTS) {
            let sum = full.sum.map(Merger::finish);
            // A sum that had to fold small entries together cannot stand in for its snapshots.
            if let Some(sum) = sum.filter(|sum| sum.lost.total() == full.lost_events) {
                self.write_snapshot(chunk::SUMMARY, &sum)?;
            }
        }
        let kind = if segment.is_some() { chunk::SNAPSHOT } else { chunk::SEGMENT_START };
        let written = self.write_snapshot(kind, snapshot);
        self.snapshots += 1;
        written?;
        let first = || Segment { snapshots: 0, sum: Some(Merger::default()), lost_events: 0 };
        let segment = self.segment.insert(segment.unwrap_or_else(first));
        segment.snapshots += 1;
        segment.sum.iter_mut().for_each(|sum| sum.add(snapshot));
        segment.lost_events = segment.lost_events.saturating_add(snapshot.lost.total());
        segment.sum.take_if(|sum| sum.is_crowded());
        Ok(())
    }

    pub fn output(&mut self) -> &mut W {
        &mut self.output
    }

    /// Marks the recording as complete.
    pub fn finish(mut self) -> io::Result<W> {
        self.output.write_all(
            &Chunk { kind: chunk::END, sequence: self.snapshots, ..Chunk::default() }.to_bytes(),
        )?;
        self.output.flush()?;
        Ok(self.output)
    }

    fn write_snapshot(&mut self, kind: u8, snapshot: &Snapshot) -> io::Result<()> {
        if kind != chunk::SNAPSHOT {
            self.encoder = Encoder::default();
        }
        let (sequence, start_ns, duration_ns) = (self.snapshots, snapshot.start_ns, snapshot.duration_ns);
        self.write(Chunk { kind, sequence, start_ns, duration_ns, payload: Vec::new() }, snapshot)
    }

    fn write(&mut self, chunk: Chunk, value: &impl Wire) -> io::Result<()> {
        self.encoder.bytes.clear();
        self.encoder.list_bytes = 0;
        value.put(&mut self.encoder);
        let payload = self.compressor.compress(&self.encoder.bytes)?;
        if self.encoder.bytes.len().max(payload.len()) > chunk::MAX_PAYLOAD_BYTES
            || self.encoder.list_bytes > chunk::MAX_LIST_BYTES
        {
            return Err(io::Error::other("one snapshot is over 256 MiB; record with a shorter interval"));
        }
        self.output.write_all(&Chunk { payload, ..chunk }.to_bytes())?;
        self.output.flush()
    }
}
