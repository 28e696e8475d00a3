//! Where each version of CPython keeps what is needed.

use crate::sources::runtimes::language::Unread;
use lockscope_symbols::Memory;

const COOKIE: &[u8; 8] = b"xdebugpy";
const IS_FREE_THREADED: u64 = 16;
const LARGEST_OFFSET: u64 = 1 << 24;

pub(super) struct Offsets {
    /// In the runtime.
    pub interpreters: u64,
    /// In an interpreter. In 3.11, the GIL is in the runtime.
    pub threads: u64,
    pub gil_holder: u64,
    pub thread_next: u64,
    pub thread_id: u64,
    pub thread_frame: u64,
    pub frame_previous: u64,
    pub frame_code: u64,
    pub frame_instruction: u64,
    pub code_file: u64,
    pub code_name: u64,
    pub code_lines: u64,
    pub code_first_line: u64,
    pub code_instructions: u64,
    /// The size of the header of a string that is all ASCII.
    pub ascii_text: u64,
    /// Before 3.13, a thread points to a record that has its frame.
    pub record_frame: Option<u64>,
}

/// In the order of the fields, as `workloads/known/runtimes/python_offsets.c` prints them.
type Row = [u64; 15];

const OFFSETS_3_11: Row = [40, 16, 368, 8, 160, 56, 48, 32, 56, 112, 128, 136, 72, 184, 48];
const OFFSETS_3_12: Row = [40, 72, 1048, 8, 144, 56, 8, 0, 56, 112, 128, 136, 68, 192, 40];
/// From 3.13 the runtime begins with a table of its own offsets. These are the words that have them.
const WORDS_3_13: Row = [5, 9, 18, 21, 25, 23, 29, 30, 31, 35, 37, 38, 39, 43, 70];
const WORDS_3_14: Row = [5, 9, 19, 24, 28, 26, 32, 33, 34, 40, 42, 43, 44, 48, 80];
const WORDS_3_15: Row = [5, 9, 19, 24, 31, 26, 40, 41, 42, 48, 50, 51, 52, 56, 92];

fn published(words: Row, memory: &(impl Memory + ?Sized), runtime: u64) -> Result<Row, Unread> {
    if memory.exactly(runtime, 8).is_none_or(|start| start != COOKIE) {
        return Err(Unread::Starting);
    }
    if memory.word(runtime, IS_FREE_THREADED) != Some(0) {
        return Err(Unread::Unknown("it is a free-threaded build".to_owned()));
    }
    Ok(words.map(|word| memory.word(runtime, 8 * word).unwrap_or(0).min(LARGEST_OFFSET)))
}

impl Offsets {
    pub fn read(minor_version: u8, memory: &(impl Memory + ?Sized), runtime: u64) -> Result<Self, Unread> {
        let (row, record_frame) = match minor_version {
            11 => (OFFSETS_3_11, Some(8)),
            12 => (OFFSETS_3_12, Some(0)),
            13 => (published(WORDS_3_13, memory, runtime)?, None),
            14 => (published(WORDS_3_14, memory, runtime)?, None),
            15 => (published(WORDS_3_15, memory, runtime)?, None),
            _ => return Err(Unread::Unknown(format!("Python 3.{minor_version} is not a known version"))),
        };
        Ok(Self {
            interpreters: row[0],
            threads: row[1],
            gil_holder: row[2],
            thread_next: row[3],
            thread_id: row[4],
            thread_frame: row[5],
            frame_previous: row[6],
            frame_code: row[7],
            frame_instruction: row[8],
            code_file: row[9],
            code_name: row[10],
            code_lines: row[11],
            code_first_line: row[12],
            code_instructions: row[13],
            ascii_text: row[14],
            record_frame,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_version_and_a_free_threaded_build_are_not_guessed_at() {
        let cause = |minor_version, is_free_threaded: u64| {
            let runtime = [*COOKIE, [0; 8], is_free_threaded.to_le_bytes()].concat();
            match Offsets::read(minor_version, &runtime[..], 0) {
                Err(Unread::Unknown(cause)) => Some(cause),
                _ => None,
            }
        };
        assert_eq!(cause(15, 0), None);
        assert_eq!(cause(15, 1).unwrap(), "it is a free-threaded build");
        assert_eq!(cause(16, 0).unwrap(), "Python 3.16 is not a known version");
    }
}
