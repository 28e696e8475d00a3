//! A launched command's output, kept off the screen, and the throughput that it reports there.

use super::pattern::{Misread, Pattern};
use anyhow::{Result, bail};
use regex::Regex;
use std::io::{ErrorKind, PipeReader, Read};
use std::process::{Command, Stdio};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

const LONGEST_LINE: usize = 2_000;
/// Of one read. The screen keeps no more than this anyway.
const MOST_LINES: usize = 2_000;

/// Colours and cursor movements, which would show as clutter.
static CONTROL_SEQUENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\x1b\[[0-?]*[ -/]*[@-~]").expect("a valid pattern"));

/// Averages the rates that match `--metric`.
#[derive(Clone)]
pub struct Meter {
    pattern: Pattern,
    tally: Arc<Mutex<Tally>>,
}

#[derive(Default)]
struct Tally {
    sum: f64,
    count: f64,
    /// That of the first rate.
    unit: Option<String>,
    misread: Option<String>,
}

impl Meter {
    pub fn new(pattern: Pattern) -> Self {
        Self { pattern, tally: Arc::default() }
    }

    fn read(&self, line: &str) {
        let mut tally = self.tally.lock().unwrap_or_else(PoisonError::into_inner);
        match self.pattern.read_first(line) {
            None | Some(Err(Misread::NoNumber(_))) => {}
            Some(Err(fragment)) => tally.misread = Some(fragment.to_string()),
            Some(Ok(rate)) if *tally.unit.get_or_insert_with(|| rate.unit.clone()) != rate.unit => {
                tally.misread = Some("leaves out a unit that changes; take it into the group".to_owned());
            }
            Some(Ok(rate)) => (tally.sum, tally.count) = (tally.sum + rate.value, tally.count + 1.0),
        }
    }

    /// The mean since the last call.
    pub fn take(&self) -> Result<Option<f64>> {
        let mut tally = self.tally.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(misread) = &tally.misread {
            bail!("the pattern of --metric {misread}");
        }
        let (sum, count) = (std::mem::take(&mut tally.sum), std::mem::take(&mut tally.count));
        Ok((count > 0.0).then(|| sum / count))
    }
}

pub struct Chatter(PipeReader);

impl Chatter {
    /// The command gets no input either, or it would take keys from the screen.
    pub fn capture(command: &mut Command) -> Result<Self> {
        let (reader, writer) = std::io::pipe()?;
        crate::give_to_caller(&writer);
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        Ok(Self(reader))
    }

    /// Reads on a thread that is never joined, as the command's children may keep the pipe open.
    pub fn forward(self, meter: Option<Meter>, show: impl Fn(Vec<String>) + Send + 'static) -> Result<()> {
        let deliver = move |mut lines: Vec<String>| {
            meter.iter().for_each(|meter| lines.iter().for_each(|line| meter.read(line)));
            lines.drain(..lines.len().saturating_sub(MOST_LINES));
            show(lines);
        };
        std::thread::Builder::new().name("output".into()).spawn(move || read_lines(self.0, deliver))?;
        Ok(())
    }
}

/// A carriage return ends a line too, so that each state of a progress line counts.
fn read_lines(mut input: impl Read, mut deliver: impl FnMut(Vec<String>)) {
    let clean = |bytes: &[u8]| {
        CONTROL_SEQUENCE.replace_all(&String::from_utf8_lossy(bytes), "").replace('\t', "    ")
    };
    let (mut chunk, mut line, mut after_return) = (vec![0; 1 << 16], Vec::new(), false);
    loop {
        let length = match input.read(&mut chunk) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            Ok(0) | Err(_) => break,
            Ok(length) => length,
        };
        let mut lines = Vec::new();
        for &byte in &chunk[..length] {
            match byte {
                b'\n' if after_return => {}
                b'\r' if line.is_empty() => {}
                b'\n' | b'\r' => lines.push(clean(&std::mem::take(&mut line))),
                _ if line.len() < LONGEST_LINE => line.push(byte),
                _ => {}
            }
            after_return = byte == b'\r';
        }
        deliver(lines);
    }
    if !line.is_empty() {
        deliver(vec![clean(&line)]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_becomes_clean_lines_of_bounded_length() {
        let input =
            b"\x1b[1;31mred\x1b[0m\r\n\n10%\r20%\r\xff\tx\n".chain(std::io::repeat(b'y').take(1 << 20));
        let mut lines = Vec::new();
        read_lines(input, |more| lines.extend(more));
        assert_eq!(lines, ["red", "", "10%", "20%", "\u{fffd}    x", &"y".repeat(LONGEST_LINE)]);
    }

    #[test]
    fn the_meter_averages_a_step_and_has_no_figure_for_a_silent_one() {
        let meter = Meter::new(r"(\S+) tps".parse().unwrap());
        ["at 1 s: 1,000 tps", "starting", "many tps", "at 2 s: 3k tps"]
            .iter()
            .for_each(|line| meter.read(line));
        assert_eq!((meter.take().unwrap(), meter.take().unwrap()), (Some(2_000.0), None));
    }

    #[test]
    fn the_meter_refuses_a_part_of_a_number_and_a_unit_that_changes() {
        for (line, cause) in [("1,050 kB/s", "only a part of `1,050`"), ("1.05 MB/s", "unit that changes")] {
            let meter = Meter::new(r"([\d.]+) .B/s".parse().unwrap());
            ["950 kB/s", line].iter().for_each(|line| meter.read(line));
            assert!(meter.take().unwrap_err().to_string().contains(cause), "{line}");
        }
    }
}
