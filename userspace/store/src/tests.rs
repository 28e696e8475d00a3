//! Whatever happens to a recording, the reader gives only snapshots that were written, and says what is missing.

use crate::chunk::{self, Chunk, Scanner};
use crate::codec::{Decoder, Encoder, Tables, Wire};
use crate::{Error, FORMAT_VERSION, Reader, Writer};
use lockscope_model::*;
use proptest::prelude::*;
use proptest::sample::Index;
use std::sync::LazyLock;

const SECOND: u64 = 1_000_000_000;
const VERSION_1: &[u8] = include_bytes!("../../../tests/reports/recordings/v1.lsr");

/// Later snapshots both define names and use earlier ones.
fn snapshot(second: u64) -> Snapshot {
    let lock = |number: u64| {
        let name = format!("lock{number}");
        let mut site = Site::new(Stack::of_functions(&[&name, "main"]), Access::Write);
        site.wait.record(second << 20, number);
        let identity = LockIdentity::named(Space::User, LockKind::Rwlock, &name);
        LockStats {
            sites: vec![site; second as usize % 3],
            ..LockStats::new(identity.into(), WaitSource::Scheduler)
        }
    };
    let locks = (second / 7..=second / 7 + second % 2).map(lock).collect();
    let blind_spots = [BlindSpot::CpuHotplug { cpu: 3 }, BlindSpot::Uncoded("Caveat: old.".into())].into();
    let cpu_supply = Some(lockscope_model::CpuSupply { free_ns: second, others_ns: 7 });
    Snapshot {
        start_ns: second * SECOND,
        duration_ns: SECOND,
        locks,
        blind_spots,
        cpu_supply,
        ..Snapshot::default()
    }
}

struct Recording {
    bytes: Vec<u8>,
    /// Where each snapshot's chunk ends.
    ends: Vec<usize>,
}

fn record(seconds: u64) -> Recording {
    let mut writer = Writer::new(Vec::new(), &TraceInfo::default()).unwrap();
    let append = |second| {
        writer.append(&snapshot(second)).unwrap();
        writer.output().len()
    };
    let ends = (0..seconds).map(append).collect();
    Recording { bytes: writer.finish().unwrap(), ends }
}

static THREE_SEGMENTS: LazyLock<Recording> = LazyLock::new(|| record(130));

/// The seconds that were read, each checked against what was written, and the notices.
fn read(reader: Result<Reader<&[u8]>, Error>) -> Result<(Vec<u64>, Vec<String>), Error> {
    let (mut reader, mut seconds) = (reader?, Vec::new());
    for read in &mut reader {
        seconds.push(read.start_ns / SECOND);
        assert_eq!(read, snapshot(read.start_ns / SECOND));
    }
    Ok((seconds, reader.notices()))
}

fn check_cut(recording: &Recording, length: usize) {
    let whole = recording.ends.iter().filter(|&&end| end <= length).count() as u64;
    match read(Reader::new(&recording.bytes[..length])) {
        Ok((seconds, notices)) => {
            assert!(seconds.into_iter().eq(0..whole) && notices[0].contains("cut short"))
        }
        Err(_) => assert_eq!(whole, 0),
    }
}

fn check_flip(recording: &Recording, bit: usize) {
    let mut bytes = recording.bytes.clone();
    bytes[bit / 8] ^= 1 << (bit % 8);
    let hit = recording.ends.iter().filter(|&&end| end <= bit / 8).count() as u64;
    match read(Reader::new(&bytes[..])) {
        Ok((seconds, notices)) => {
            let intact =
                (0..recording.ends.len() as u64).filter(|&second| second < hit || second / 60 > hit / 60);
            let in_a_sum = hit.is_multiple_of(60) && seconds.len() == recording.ends.len();
            assert!(
                (in_a_sum || intact.eq(seconds)) && notices[0].contains("damaged"),
                "bit {bit}: {notices:?}"
            );
        }
        Err(error) => assert!(hit == 0 && matches!(error, Error::NotARecording | Error::DamagedHeader)),
    }
}

#[test]
fn an_intact_recording_reads_back_whole() {
    assert_eq!(read(Reader::new(&THREE_SEGMENTS.bytes[..])).unwrap(), ((0..130).collect(), Vec::new()));
}

#[test]
fn every_cut_and_every_flip_of_a_short_recording_is_noticed() {
    let recording = record(3);
    (0..recording.bytes.len()).for_each(|length| check_cut(&recording, length));
    (0..recording.bytes.len() * 8).for_each(|bit| check_flip(&recording, bit));
}

#[test]
fn a_newer_version_is_refused_by_name() {
    let message = Reader::new(&chunk::preamble(FORMAT_VERSION + 1, "9.4.0")[..]).err().unwrap().to_string();
    assert!(message.contains(&format!("lockscope 9.4.0 wrote it in format version {}", FORMAT_VERSION + 1)));
}

#[test]
fn a_second_recording_in_the_file_is_left_out() {
    let first = record(2);
    for length in [first.bytes.len(), first.ends[1]] {
        let bytes = [&first.bytes[..length], &THREE_SEGMENTS.bytes].concat();
        let (seconds, notices) = read(Reader::new(&bytes[..])).unwrap();
        assert!(seconds == [0, 1] && notices.last().unwrap().contains("goes on after"));
    }
}

#[test]
fn lists_are_held_to_the_memory_that_their_writer_counted() {
    let mut encoder = Encoder::default();
    Reader::new(VERSION_1).unwrap().next().unwrap().put(&mut encoder);
    let fits = |room| {
        Snapshot::get(&mut Decoder {
            version: FORMAT_VERSION,
            bytes: &encoder.bytes,
            tables: &mut Tables::default(),
            room,
        })
        .is_ok()
    };
    assert!(fits(encoder.list_bytes) && !fits(encoder.list_bytes - 1));
}

/// One segment of any size, as no writer makes it.
fn unending_segment(snapshots: impl Iterator<Item = Snapshot>) -> Vec<u8> {
    let mut bytes = std::mem::take(Writer::new(Vec::new(), &TraceInfo::default()).unwrap().output());
    let mut encoder = Encoder::default();
    for (sequence, snapshot) in (0..).zip(snapshots) {
        encoder.bytes.clear();
        snapshot.put(&mut encoder);
        let kind = if sequence == 0 { chunk::SEGMENT_START } else { chunk::SNAPSHOT };
        let payload = zstd::bulk::compress(&encoder.bytes, 1).unwrap();
        bytes.extend(Chunk { kind, sequence, payload, ..Chunk::default() }.to_bytes());
    }
    bytes
}

/// Each defines one stack that takes 40 MiB once it is read.
fn deep_stacks(count: usize) -> impl Iterator<Item = Snapshot> {
    let frame = Stack::of_functions(&["recurse"]).frames()[0].clone();
    (0..count).map(move |more| {
        let mut deep = snapshot(1);
        let frames = vec![frame.clone(); (40 << 20) / size_of::<Frame>() + more];
        deep.locks[0].sites[0].stack = Stack::new(frames, None);
        deep
    })
}

#[test]
fn a_segment_past_its_limits_counts_as_damage() {
    for (bytes, kept, left_out) in
        [(unending_segment((0..63).map(snapshot)), 60, 3), (unending_segment(deep_stacks(9)), 7, 2)]
    {
        let mut reader = Reader::new(&bytes[..]).unwrap();
        assert_eq!(reader.by_ref().count(), kept);
        assert!(reader.notices()[0].contains(&format!("{left_out} of its snapshots are left out")));
    }
}

#[test]
fn a_writer_ends_its_segment_before_a_reader_would_refuse_it() {
    let mut writer = Writer::new(Vec::new(), &TraceInfo::default()).unwrap();
    deep_stacks(9).for_each(|snapshot| writer.append(&snapshot).unwrap());
    let bytes = writer.finish().unwrap();
    let mut reader = Reader::new(&bytes[..]).unwrap();
    assert_eq!((reader.by_ref().count(), reader.notices()), (9, Vec::new()));
}

/// How many snapshots a reader gives, their sum, and its notices.
fn merged(mut reader: Reader<&[u8]>) -> (usize, Snapshot, Vec<String>) {
    let mut merger = merge::Merger::default();
    let count = reader.by_ref().map(|snapshot| merger.add(&snapshot)).count();
    (count, merger.finish(), reader.notices())
}

#[test]
fn sums_stand_in_for_full_segments_unless_they_had_to_fold() {
    let originals: Vec<Snapshot> = Reader::new(VERSION_1).unwrap().collect();
    let mut writer = Writer::new(Vec::new(), &TraceInfo::default()).unwrap();
    for (second, original) in (0..185).zip(originals.iter().cycle()) {
        let mut snapshot = Snapshot { start_ns: second * SECOND, ..original.clone() };
        if second == 100 {
            let site =
                |number: usize| Site::new(Stack::of_functions(&[&number.to_string()]), Access::Exclusive);
            snapshot.locks[0].sites.extend((0..merge::MAX_ENTRIES + 10).map(site));
        }
        writer.append(&snapshot).unwrap();
    }
    let bytes = writer.finish().unwrap();
    let [plain, summarised] = [false, true].map(|on| merged(Reader::new(&bytes[..]).unwrap().summarised(on)));
    assert_eq!(Reader::new(&bytes[..]).unwrap().within(SECOND..99 * SECOND).count_quickly(), 98);
    assert_eq!((plain.0, summarised.0), (185, 1 + 60 + 1 + 5));
    assert_eq!((plain.1, plain.2), (summarised.1, summarised.2));
}

proptest! {
    #[test]
    fn sums_change_no_result(from in 0..70u64, to in 50..140u64, damage: Option<Index>) {
        let mut bytes = THREE_SEGMENTS.bytes.clone();
        damage.iter().for_each(|at| *at.get_mut(&mut bytes[THREE_SEGMENTS.ends[0]..]) ^= 1);
        let from = from.saturating_sub(20);
        let [plain, summarised] = [false, true].map(|on| merged(Reader::new(&bytes[..]).unwrap().within(from * SECOND..to * SECOND).summarised(on)));
        prop_assert_eq!((plain.1, plain.2), (summarised.1, summarised.2));
    }

    #[test]
    fn a_cut_costs_only_the_snapshot_in_progress(at: Index) {
        check_cut(&THREE_SEGMENTS, at.index(THREE_SEGMENTS.bytes.len()));
    }

    #[test]
    fn a_flipped_bit_costs_at_most_the_rest_of_its_segment(at: Index) {
        check_flip(&THREE_SEGMENTS, at.index(THREE_SEGMENTS.bytes.len() * 8));
    }

    #[test]
    fn a_range_gives_its_snapshots_and_no_others(from in 0..140u64, length in 0..80u64) {
        let reader = Reader::new(&THREE_SEGMENTS.bytes[..]).map(|reader| reader.within(from * SECOND..(from + length) * SECOND));
        prop_assert_eq!(read(reader).unwrap(), ((from..(from + length).min(130)).collect(), Vec::new()));
    }

    /// Checksums stop accidents, but not a file that was made to be wrong.
    #[test]
    fn wrong_contents_under_a_right_checksum_never_panic(changes: Vec<(Index, u8)>) {
        let mut scanner = Scanner::new(VERSION_1);
        let [info, first] = [(); 2].map(|()| scanner.next_chunk().unwrap().unwrap());
        let mut contents = zstd::decode_all(&first.payload[..]).unwrap();
        changes.iter().take(4).for_each(|(at, byte)| *at.get_mut(&mut contents) = *byte);
        let changed = Chunk { payload: zstd::bulk::compress(&contents, 1).unwrap(), ..first };
        let bytes = [chunk::preamble(1, ""), info.to_bytes(), changed.to_bytes()].concat();
        let mut reader = Reader::new(&bytes[..]).unwrap();
        prop_assert_eq!(reader.by_ref().count() == 0, reader.notices()[0].contains("damaged"));
    }
}
