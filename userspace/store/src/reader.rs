//! Reads what is intact of a recording, one snapshot at a time.

use crate::Error;
use crate::chunk::{self, Chunk, SEGMENT_SNAPSHOTS, Scanner};
use crate::codec::{Decoded, Decoder, Malformed, Tables, Wire};
use lockscope_model::{Snapshot, TraceInfo};
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::path::Path;

/// Damage never stops it: it passes over what it cannot read, and says so in [`Reader::notices`].
pub struct Reader<R = File> {
    scanner: Scanner<BufReader<R>>,
    unpacker: Unpacker,
    info: TraceInfo,
    range_ns: Range<u64>,
    summarised: bool,
    /// Chunks that may never need decoding: they lie before the range, or their sum may follow.
    pending: VecDeque<Chunk>,
    /// So many at the front of `pending` do need it.
    due: usize,
    /// All of this segment has been intact so far.
    in_segment: bool,
    segment_start: u64,
    next_sequence: u64,
    lost_snapshots: u64,
    end_ns: u64,
    ending: Option<Ending>,
}

enum Ending {
    Complete,
    TrailingBytes,
    CutShort,
    Unreadable(io::Error),
}

struct Unpacker {
    version: u32,
    decompressor: zstd::bulk::Decompressor<'static>,
    bytes: Vec<u8>,
    tables: Tables,
    /// A chunk of this segment was malformed, so later ones lack its definitions.
    broken: bool,
}

impl Unpacker {
    fn unpack<T: Wire>(&mut self, chunk: &Chunk) -> Decoded<T> {
        if chunk.kind != chunk::SNAPSHOT {
            self.tables.start_segment();
        } else if self.broken || self.tables.defined_bytes > chunk::MAX_DEFINED_BYTES {
            return Err(Malformed);
        }
        self.broken = true;
        let size = zstd::zstd_safe::get_frame_content_size(&chunk.payload).ok().flatten();
        let size = size.filter(|&size| size <= chunk::MAX_PAYLOAD_BYTES as u64).ok_or(Malformed)?;
        self.bytes.clear();
        self.bytes.reserve(size as usize);
        self.decompressor.decompress_to_buffer(&chunk.payload, &mut self.bytes).map_err(|_| Malformed)?;
        let mut decoder = Decoder {
            version: self.version,
            bytes: &self.bytes,
            tables: &mut self.tables,
            room: chunk::MAX_LIST_BYTES,
        };
        let value = T::get(&mut decoder)?;
        self.broken = !decoder.bytes.is_empty();
        if self.broken { Err(Malformed) } else { Ok(value) }
    }
}

impl Reader {
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::new(File::open(path)?)
    }
}

impl<R: Read> Reader<R> {
    pub fn new(input: R) -> Result<Self, Error> {
        let mut input = BufReader::new(input);
        let version = chunk::check_preamble(&mut input)?;
        let mut scanner = Scanner::new(input);
        let decompressor = zstd::bulk::Decompressor::new()?;
        let mut unpacker =
            Unpacker { version, decompressor, bytes: Vec::new(), tables: Tables::default(), broken: false };
        let first =
            scanner.next_chunk()?.filter(|chunk| chunk.kind == chunk::INFO).ok_or(Error::DamagedHeader)?;
        let info = unpacker.unpack(&first).map_err(|Malformed| Error::DamagedHeader)?;
        Ok(Self {
            scanner,
            unpacker,
            info,
            range_ns: 0..u64::MAX,
            summarised: false,
            pending: VecDeque::new(),
            due: 0,
            in_segment: false,
            segment_start: 0,
            next_sequence: 0,
            lost_snapshots: 0,
            end_ns: 0,
            ending: None,
        })
    }

    pub fn info(&self) -> &TraceInfo {
        &self.info
    }

    /// Keeps only the snapshots whose middle lies in this range, from the start of the trace. A range that is shorter
    /// than a snapshot keeps those that it touches.
    pub fn within(self, range_ns: Range<u64>) -> Self {
        Self { range_ns, ..self }
    }

    /// Gives the stored sum of a segment in place of its snapshots, where there is one. Merging gives the
    /// same result as without this, many times sooner.
    pub fn summarised(self, summarised: bool) -> Self {
        Self { summarised, ..self }
    }

    /// Where the last snapshot that was seen ends, also if it lay outside the range.
    pub fn end_ns(&self) -> u64 {
        self.end_ns
    }

    /// How many snapshots lie in the range. It decodes none.
    pub fn count_quickly(mut self) -> usize {
        let range_ns = self.range_ns.clone();
        let chunks =
            std::iter::from_fn(|| self.next_usable_chunk()).filter(|chunk| chunk.kind != chunk::SUMMARY);
        let middles = chunks.map(|chunk| chunk.middle_ns());
        middles.take_while(|&ns| ns < range_ns.end).filter(|&ns| ns >= range_ns.start).count()
    }

    /// What was wrong with the part read so far.
    pub fn notices(&self) -> Vec<String> {
        let damage = match self.lost_snapshots {
            0 => self
                .scanner
                .saw_damage
                .then(|| "the recording is damaged, but no snapshot is known to be missing".to_owned()),
            lost => Some(format!("the recording is damaged, and {lost} of its snapshots are left out")),
        };
        let seconds = self.end_ns as f64 / 1e9;
        let ending = self.ending.as_ref().and_then(|ending| match ending {
            Ending::Complete => None,
            Ending::TrailingBytes => Some("the file goes on after the end of the recording; that part is left out".to_owned()),
            Ending::CutShort => Some(format!(
                "the recording stops after {seconds:.1} s without its end mark: it was cut short, or is still being written"
            )),
            Ending::Unreadable(error) => Some(format!("the recording cannot be read past {seconds:.1} s: {error}")),
        });
        damage.into_iter().chain(ending).collect()
    }

    fn lose(&mut self, snapshots: u64) {
        self.lost_snapshots = self.lost_snapshots.saturating_add(snapshots);
    }

    fn is_in_range(&self, chunk: &Chunk) -> bool {
        let Range { start, end } = self.range_ns;
        let touches = chunk.start_ns < end && start < chunk.start_ns.saturating_add(chunk.duration_ns);
        self.range_ns.contains(&chunk.middle_ns()) || touches && end.saturating_sub(start) < chunk.duration_ns
    }

    fn next_due_chunk(&mut self) -> Option<Chunk> {
        while self.due == 0 {
            match self.next_usable_chunk() {
                None if self.pending.is_empty() => return None,
                None => self.settle_pending(),
                Some(sum) if sum.kind == chunk::SUMMARY => {
                    let wanted = self.pending.iter().filter(|chunk| self.is_in_range(chunk)).count();
                    if self.summarised && self.in_segment && wanted == SEGMENT_SNAPSHOTS {
                        (self.pending, self.due) = ([sum].into(), 1);
                    }
                }
                Some(chunk) if chunk.middle_ns() >= self.range_ns.end && !self.is_in_range(&chunk) => {
                    self.ending = Some(Ending::Complete)
                }
                Some(chunk) => {
                    if chunk.kind == chunk::SEGMENT_START {
                        self.settle_pending();
                    }
                    let may_wait = self.summarised && self.pending.len() <= SEGMENT_SNAPSHOTS;
                    if self.is_in_range(&chunk) && !may_wait {
                        self.due = self.pending.len() + 1;
                    }
                    self.pending.push_back(chunk);
                }
            }
        }
        self.due -= 1;
        self.pending.pop_front()
    }

    /// The segment is over, and no sum stands in for it.
    fn settle_pending(&mut self) {
        if !self.pending.iter().any(|chunk| self.is_in_range(chunk)) {
            self.pending.clear();
        }
        self.due = self.pending.len();
    }

    /// The next sum, or snapshot whose definitions are all at hand.
    fn next_usable_chunk(&mut self) -> Option<Chunk> {
        while self.ending.is_none() {
            let chunk = match self.scanner.next_chunk() {
                Ok(Some(chunk)) => chunk,
                outcome => {
                    self.ending = Some(outcome.map_or_else(Ending::Unreadable, |_| Ending::CutShort));
                    break;
                }
            };
            // Another recording follows one that was cut short.
            if chunk.sequence < self.next_sequence || chunk.kind == chunk::INFO {
                self.ending = Some(Ending::TrailingBytes);
                break;
            }
            self.in_segment &= chunk.sequence == self.next_sequence;
            self.lose(chunk.sequence - self.next_sequence);
            self.next_sequence = chunk.sequence;
            if chunk.kind == chunk::SUMMARY {
                return Some(chunk);
            }
            self.next_sequence = chunk.sequence.saturating_add(1);
            if chunk.kind == chunk::END {
                self.ending =
                    Some(if self.scanner.is_at_end() { Ending::Complete } else { Ending::TrailingBytes });
                break;
            }
            self.end_ns = chunk.start_ns.saturating_add(chunk.duration_ns);
            if chunk.kind == chunk::SEGMENT_START {
                (self.in_segment, self.segment_start) = (true, chunk.sequence);
            }
            self.in_segment &= chunk.sequence - self.segment_start < SEGMENT_SNAPSHOTS as u64;
            if self.in_segment {
                return Some(chunk);
            }
            self.lose(1);
        }
        None
    }
}

impl<R: Read> Iterator for Reader<R> {
    type Item = Snapshot;

    fn next(&mut self) -> Option<Snapshot> {
        while let Some(chunk) = self.next_due_chunk() {
            match self.unpacker.unpack(&chunk) {
                Ok(snapshot) if self.is_in_range(&chunk) => return Some(snapshot),
                Ok(_) => {}
                Err(Malformed) => self.lose(1),
            }
        }
        None
    }
}
