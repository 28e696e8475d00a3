//! Appends snapshots to a recording.

use crate::FORMAT_VERSION;
use crate::chunk::{self, Chunk};
use crate::codec::{Encoder, Wire};
use lockscope_model::{Snapshot, TraceInfo};
use std::io::{self, Write};

/// The most snapshots that one damaged byte can cost.
const SEGMENT_SNAPSHOTS: u64 = 60;
/// A target that keeps making new locks or stacks ends its segment early, which bounds the tables.
const SEGMENT_DEFINITIONS: usize = 200_000;

/// Each call ends with whole chunks written, so a crash costs at most the one in progress.
pub struct Writer<W> {
    output: W,
    encoder: Encoder,
    compressor: zstd::bulk::Compressor<'static>,
    snapshots: u64,
    /// 0 where the next snapshot starts a segment.
    left_in_segment: u64,
}

impl<W: Write> Writer<W> {
    pub fn new(mut output: W, info: &TraceInfo) -> io::Result<Self> {
        output.write_all(&chunk::preamble(FORMAT_VERSION, env!("CARGO_PKG_VERSION")))?;
        let compressor = zstd::bulk::Compressor::new(1)?;
        let mut writer =
            Self { output, encoder: Encoder::default(), compressor, snapshots: 0, left_in_segment: 0 };
        writer.write(Chunk { kind: chunk::INFO, ..Chunk::default() }, info)?;
        Ok(writer)
    }

    pub fn append(&mut self, snapshot: &Snapshot) -> io::Result<()> {
        // If this write fails, the next snapshot must not refer to what it defined.
        let mut left = std::mem::take(&mut self.left_in_segment);
        let mut kind = chunk::SNAPSHOT;
        if left == 0 || self.encoder.definitions() > SEGMENT_DEFINITIONS {
            (kind, left, self.encoder) = (chunk::SEGMENT_START, SEGMENT_SNAPSHOTS, Encoder::default());
        }
        let (sequence, start_ns, duration_ns) = (self.snapshots, snapshot.start_ns, snapshot.duration_ns);
        self.snapshots += 1;
        self.write(Chunk { kind, sequence, start_ns, duration_ns, payload: Vec::new() }, snapshot)?;
        self.left_in_segment = left - 1;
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

    fn write(&mut self, chunk: Chunk, value: &impl Wire) -> io::Result<()> {
        self.encoder.bytes.clear();
        value.put(&mut self.encoder);
        let payload = self.compressor.compress(&self.encoder.bytes)?;
        if self.encoder.bytes.len().max(payload.len()) > chunk::MAX_PAYLOAD_BYTES {
            return Err(io::Error::other("one snapshot is over 256 MiB; record with a shorter interval"));
        }
        self.output.write_all(&Chunk { payload, ..chunk }.to_bytes())?;
        self.output.flush()
    }
}
