//! JSON and CSV, for scripts and spreadsheets.

use crate::text;
use lockscope_model::report::{Durations, Report};
use lockscope_model::{LockId, LockKind, Space};
use serde::Serialize;
use std::io::{self, Write};

/// One indented document.
pub fn write_json(value: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer_pretty(Escaping(out), value)?;
    writeln!(out)
}

/// One document on one line.
pub fn write_json_line(value: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer(Escaping(out), value)?;
    writeln!(out)
}

/// JSON allows C1 controls and bidirectional overrides inside strings, but a terminal acts on them.
struct Escaping<'a>(&'a mut dyn Write);

impl Write for Escaping<'_> {
    /// `serde_json` never divides a character between two calls.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let json = str::from_utf8(bytes).map_err(io::Error::other)?;
        let mut written = 0;
        for (at, character) in
            json.char_indices().filter(|&(_, character)| character > '~' && text::is_unsafe(character))
        {
            write!(self.0, "{}\\u{:04x}", &json[written..at], character as u32)?;
            written = at + character.len_utf8();
        }
        self.0.write_all(&bytes[written..]).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// The JSON Schema of what [`write_json`] gives for a `T`.
pub fn schema_of<T: schemars::JsonSchema>() -> schemars::Schema {
    schemars::generate::SchemaSettings::draft2020_12()
        .for_serialize()
        .into_generator()
        .into_root_schema_for::<T>()
}

pub(crate) const NAME_COLUMNS: [&str; 5] = ["lock", "caller", "space", "kind", "lock_id"];
const DURATION_COLUMNS: [&str; 7] = ["count", "total_ns", "mean_ns", "p50_ns", "p99_ns", "max_ns", "sampled"];

/// Empty for what was not measured.
pub(crate) fn csv_value(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

pub(crate) fn name_cells(lock: &str, caller: &str, space: Space, kind: LockKind, id: LockId) -> [String; 5] {
    [lock, caller, space.as_str(), kind.as_str(), &id.to_string()].map(text::cell)
}

fn duration_cells(times: Option<&Durations>) -> [String; 7] {
    let Some(times) = times else { return Default::default() };
    let figures =
        [times.count, Some(times.total_ns), times.mean_ns, times.p50_ns, times.p99_ns, times.max_ns];
    let [count, total, mean, p50, p99, max] = figures.map(csv_value);
    [count, total, mean, p50, p99, max, times.sampled.to_string()]
}

/// One row for each lock and caller, so that a column adds up. Idle waits are left out.
pub fn write_csv(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let mut csv = csv::Writer::from_writer(out);
    let prefixed = |prefix: &'static str| DURATION_COLUMNS.map(|column| format!("{prefix}_{column}"));
    let names = NAME_COLUMNS.map(String::from).into_iter();
    let rest = ["failed_trylocks", "duration_ns", "cpu_ns"].map(String::from);
    csv.write_record(names.chain(prefixed("wait")).chain(prefixed("hold")).chain(rest))?;
    for lock in &report.locks {
        for caller in &lock.callers {
            let names = name_cells(&lock.name, &caller.function, lock.space, lock.kind, lock.id);
            let times = [Some(&caller.wait), caller.hold.as_ref()].into_iter().flat_map(duration_cells);
            let rest = [caller.failed_trylocks, Some(report.duration_ns), caller.cpu_ns].map(csv_value);
            csv.write_record(names.into_iter().chain(times).chain(rest))?;
        }
    }
    csv.flush()
}
