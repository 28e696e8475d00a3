//! The latest snapshots of a trace, compressed in memory, within a time and a size.

use crate::chunk::SEGMENT_SNAPSHOTS;
use crate::{Reader, Writer};
use lockscope_model::{Snapshot, TraceInfo};
use std::collections::VecDeque;
use std::io;

/// The window moves a part at a time, so no part may be much of it.
const FEWEST_PARTS: usize = 8;

/// A recording of its own.
struct Part {
    bytes: Vec<u8>,
    end_ns: u64,
}

pub struct Window {
    info: TraceInfo,
    keep_ns: u64,
    most_bytes: usize,
    full: VecDeque<Part>,
    latest: Writer<Vec<u8>>,
    in_latest: usize,
    end_ns: u64,
    /// The size, and not the time, has limited it.
    pub was_cut: bool,
}

impl Window {
    pub fn new(info: &TraceInfo, keep_ns: u64, most_bytes: usize) -> io::Result<Self> {
        let (info, latest) = (info.clone(), Writer::new(Vec::new(), info)?);
        Ok(Self {
            info,
            keep_ns,
            most_bytes,
            full: VecDeque::new(),
            latest,
            in_latest: 0,
            end_ns: 0,
            was_cut: false,
        })
    }

    fn start_ns(&self) -> u64 {
        self.end_ns.saturating_sub(self.keep_ns)
    }

    pub fn bytes(&mut self) -> usize {
        self.full.iter().map(|part| part.bytes.len()).sum::<usize>() + self.latest.output().len()
    }

    pub fn add(&mut self, snapshot: &Snapshot) -> io::Result<()> {
        if self.in_latest == SEGMENT_SNAPSHOTS || self.latest.output().len() > self.most_bytes / FEWEST_PARTS
        {
            let mut bytes =
                std::mem::replace(&mut self.latest, Writer::new(Vec::new(), &self.info)?).finish()?;
            bytes.shrink_to_fit();
            self.full.push_back(Part { bytes, end_ns: self.end_ns });
            self.in_latest = 0;
        }
        self.latest.append(snapshot)?;
        (self.in_latest, self.end_ns) = (self.in_latest + 1, snapshot.end_ns());
        let start_ns = self.start_ns();
        self.full.retain(|part| part.end_ns > start_ns);
        while self.bytes() > self.most_bytes && self.full.pop_front().is_some() {
            self.was_cut = true;
        }
        Ok(())
    }

    /// A whole recording of the snapshots that end after `from_ns`. `see` is shown each of them.
    pub fn recording(&mut self, from_ns: u64, mut see: impl FnMut(&Snapshot)) -> io::Result<Vec<u8>> {
        let (from_ns, mut writer) = (from_ns.max(self.start_ns()), Writer::new(Vec::new(), &self.info)?);
        let full = self.full.iter().filter(|part| part.end_ns > from_ns).map(|part| &part.bytes);
        for part in full.chain([&*self.latest.output()]) {
            for snapshot in
                Reader::new(&part[..]).map_err(io::Error::other)?.filter(|it| it.end_ns() > from_ns)
            {
                see(&snapshot);
                writer.append(&snapshot)?;
            }
        }
        writer.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The starts of the snapshots that are saved after `seconds` of a trace, and the size of the window.
    fn saved(seconds: u64, keep: u64, most_bytes: usize, from: u64) -> (Vec<u64>, usize, bool) {
        let mut window = Window::new(&TraceInfo::default(), keep, most_bytes).unwrap();
        for start_ns in 0..seconds {
            window.add(&Snapshot { start_ns, duration_ns: 1, ..Snapshot::default() }).unwrap();
        }
        let bytes = window.recording(from, |_| ()).unwrap();
        let mut reader = Reader::new(&bytes[..]).unwrap();
        let starts = reader.by_ref().map(|snapshot| snapshot.start_ns).collect();
        assert_eq!(reader.notices(), [""; 0]);
        (starts, window.bytes(), window.was_cut)
    }

    #[test]
    fn it_keeps_its_time_in_memory_that_does_not_grow() {
        let (early, late) = (saved(1200, 100, 1 << 20, 0), saved(12_000, 100, 1 << 20, 0));
        assert_eq!((late.0, late.1, late.2), ((11_900..12_000).collect(), early.1, false));
        assert_eq!(saved(1210, 100, 1 << 20, 1195).0, (1195..1210).collect::<Vec<_>>());
    }

    #[test]
    fn its_size_limits_it_too_and_that_is_known() {
        let (starts, bytes, was_cut) = saved(1000, 1000, 8000, 0);
        assert!(
            was_cut && bytes <= 8000 && starts.len() > 50 && starts.last() == Some(&999),
            "{bytes} {starts:?}"
        );
    }
}
