//! Recordings, from the file to every format of the report.
//!
//! No random change survives the checksums and the compression. So an input is a recording without them:
//! chunks that are parted by the marker, each with its fields and then its plain contents.

use crate::Target;
use lockscope_analysis::digest::Digest;
use lockscope_analysis::report::Options;
use lockscope_store::Reader;
use lockscope_views::flame::{self, By};
use lockscope_views::{data, html, lockmeter, lockstat, perfetto, pprof};

pub const TARGET: Target = Target { name: "recording", check, seeds };

const SAMPLE: &[u8] = include_bytes!("../../tests/reports/recordings/v1.lsr");
const PREAMBLE_BYTES: usize = 48;
const MARKER: &[u8] = b"\xf7LSC";
/// Kind, sequence, start and duration.
const FIELD_BYTES: usize = 25;
/// The length and two checksums.
const SEAL_BYTES: usize = 12;

fn chunks(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let rest = bytes.strip_prefix(MARKER)?;
        let length = rest.windows(MARKER.len()).position(|window| window == MARKER).unwrap_or(rest.len());
        bytes = &rest[length..];
        Some(&rest[..length])
    })
}

fn seeds() -> Vec<Vec<u8>> {
    let unsealed = chunks(&SAMPLE[PREAMBLE_BYTES..]).take(3).map(|chunk| {
        let contents = zstd::decode_all(&chunk[FIELD_BYTES + SEAL_BYTES..]).expect("the sample is intact");
        [MARKER, &chunk[..FIELD_BYTES], &contents].concat()
    });
    let unsealed: Vec<_> = unsealed.collect();
    vec![unsealed[..2].concat(), unsealed.concat()]
}

/// A chunk that is too short for its fields stays as it is, and is damage to pass over.
fn sealed(chunk: &[u8]) -> Vec<u8> {
    let Some((fields, contents)) = chunk.split_at_checked(FIELD_BYTES) else {
        return [MARKER, chunk].concat();
    };
    let payload = zstd::bulk::compress(contents, 1).expect("any bytes compress");
    let seal = [payload.len() as u32, crc32fast::hash(&payload)].map(u32::to_le_bytes);
    let header = [MARKER, fields, seal.as_flattened()].concat();
    [&header[..], &crc32fast::hash(&header).to_le_bytes(), &payload].concat()
}

fn check(bytes: &[u8]) -> bool {
    let file: Vec<u8> =
        SAMPLE[..PREAMBLE_BYTES].iter().copied().chain(chunks(bytes).flat_map(sealed)).collect();
    let Ok(mut reader) = Reader::new(&file[..]) else { return false };
    let mut digest = Digest::default().with_timeline(true);
    if reader.by_ref().map(|snapshot| digest.add(&snapshot)).count() == 0 {
        return false;
    }
    let profile = digest.finish(reader.info(), &Options::default());

    let mut shown = Vec::new();
    lockscope_views::summary::write(&profile.report, &mut shown).unwrap();
    lockstat::write(&profile, &lockstat::Options::default(), &mut shown).unwrap();
    lockmeter::write(&profile, None, &mut shown).unwrap();
    assert!(!shown.contains(&0x1b), "an escape sequence would reach the terminal");
    data::write_json(&profile.report, &mut shown).unwrap();
    data::write_csv(&profile.report, &mut shown).unwrap();
    flame::write_folded(&profile.report, By::Waiter, &mut shown).unwrap();
    html::profile(&profile, &mut shown).unwrap();
    pprof::write(&profile, By::Holder, &mut shown).unwrap();
    perfetto::write(&profile, &mut shown).unwrap();
    true
}
