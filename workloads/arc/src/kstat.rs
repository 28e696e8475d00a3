//! The text of `/proc/spl/kstat/zfs/arcstats`.

use crate::Arcstats;
use std::collections::BTreeMap;
use std::fmt;

const SIGNED: &str = "3";
const UNSIGNED: &str = "4";
const ENTRY_BYTES: usize = 48;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// Absent when the first line was cut off.
    pub times: Option<Times>,
    pub stats: Arcstats,
}

/// On the source's own clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Times {
    pub created_ns: u64,
    pub taken_ns: u64,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum KstatError {
    #[error("line {0} is not a name, a type and a whole number, as in `hits 4 1024`")]
    Line(usize),
    #[error("line {0} repeats {1:?}; each reading must keep its first line, which has its time")]
    Repeated(usize, String),
    #[error("it has no counters")]
    Empty,
}

/// Reads one reading, or several that follow each other. Negative values, such as that of
/// `memory_available_bytes` under pressure, are left out.
pub fn parse(text: &str) -> Result<Vec<Reading>, KstatError> {
    let mut readings: Vec<(Option<Times>, BTreeMap<String, u64>)> = vec![Default::default()];
    for (number, line) in (1..).zip(text.lines()) {
        let fields: Vec<&str> = line.trim_start_matches('\u{feff}').split_whitespace().collect();
        match fields[..] {
            [] | ["name", "type", "data"] => {}
            [_, _, flags, _, _, created, taken] if flags.starts_with("0x") => {
                let times = created.parse().ok().zip(taken.parse().ok());
                let (created_ns, taken_ns) = times.ok_or(KstatError::Line(number))?;
                readings.push((Some(Times { created_ns, taken_ns }), BTreeMap::new()));
            }
            [_, SIGNED, value] if value.parse::<i64>().is_ok_and(i64::is_negative) => {}
            [name, SIGNED | UNSIGNED, value] => {
                let value = value.parse().map_err(|_| KstatError::Line(number))?;
                let (_, stats) = readings.last_mut().expect("there is one from the start");
                if stats.insert(name.to_owned(), value).is_some() {
                    return Err(KstatError::Repeated(number, name.to_owned()));
                }
            }
            _ => return Err(KstatError::Line(number)),
        }
    }
    readings.retain(|(_, stats)| !stats.is_empty());
    if readings.is_empty() {
        return Err(KstatError::Empty);
    }
    Ok(readings
        .into_iter()
        .map(|(times, stats)| Reading { times, stats: stats.into_iter().collect() })
        .collect())
}

impl fmt::Display for Reading {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if let Some(Times { created_ns, taken_ns }) = self.times {
            let count = self.stats.iter().count();
            writeln!(out, "0 1 0x01 {count} {} {created_ns} {taken_ns}", count * ENTRY_BYTES)?;
        }
        writeln!(out, "{:<31} {:<4} data", "name", "type")?;
        self.stats.iter().try_for_each(|(name, value)| writeln!(out, "{name:<31} {UNSIGNED:<4} {value}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "\
0 1 0x01 2 96 1000 5000
name                            type data
hits                            4    18446744073709551615
memory_available_bytes          3    7
";

    #[test]
    fn reads_times_and_both_types_of_value() {
        let [reading] = &parse(TEXT).unwrap()[..] else { panic!("one reading") };
        assert_eq!(reading.times, Some(Times { created_ns: 1000, taken_ns: 5000 }));
        assert_eq!(
            reading.stats.iter().collect::<Vec<_>>(),
            [("hits", u64::MAX), ("memory_available_bytes", 7)]
        );
        assert_eq!(reading.to_string(), TEXT.replace("3    7", "4    7"));
    }

    #[test]
    fn a_pasted_copy_reads_like_the_file() {
        let pasted = format!("\u{feff}\r\n{}", TEXT.replace('\n', " \r\n\r\n\t"));
        assert_eq!(parse(&pasted), parse(TEXT));
        assert_eq!(parse("hits 4 5\nfree 3 -1").unwrap()[0].stats.iter().collect::<Vec<_>>(), [("hits", 5)]);
    }

    #[test]
    fn a_log_gives_each_reading() {
        assert_eq!(parse(&TEXT.repeat(3)).unwrap().len(), 3);
    }

    #[test]
    fn other_text_is_refused_with_its_line() {
        assert_eq!(parse("hits 4 1\nmisses 4 1,024"), Err(KstatError::Line(2)));
        assert_eq!(parse("MemTotal: 4030 kB"), Err(KstatError::Line(1)));
        assert_eq!(parse("hits 4 1\nhits 4 2"), Err(KstatError::Repeated(2, "hits".to_owned())));
        assert_eq!(parse("name type data\n"), Err(KstatError::Empty));
    }
}
