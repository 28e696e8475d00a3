//! A launched command's output, kept off the screen, and the throughput that it reports there.

use anyhow::Result;
use lockscope_analysis::trials::parse_number;
use lockscope_tui::{Update, Updates};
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
    pattern: Regex,
    sum_and_count: Arc<Mutex<(f64, f64)>>,
}

impl Meter {
    pub fn new(pattern: Regex) -> Self {
        Self { pattern, sum_and_count: Arc::default() }
    }

    fn read(&self, line: &str) {
        let Some(found) = self.pattern.captures(line) else { return };
        let number = found.iter().skip(1).flatten().next().unwrap_or_else(|| found.get_match());
        if let Some(rate) = parse_number(number.as_str()).filter(|rate| *rate >= 0.0) {
            let mut tally = self.sum_and_count.lock().unwrap_or_else(PoisonError::into_inner);
            *tally = (tally.0 + rate, tally.1 + 1.0);
        }
    }

    /// The mean since the last call.
    pub fn take(&self) -> Option<f64> {
        let (sum, count) =
            std::mem::take(&mut *self.sum_and_count.lock().unwrap_or_else(PoisonError::into_inner));
        (count > 0.0).then(|| sum / count)
    }
}

pub struct Chatter(PipeReader);

impl Chatter {
    /// The command gets no input either, or it would take keys from the screen.
    pub fn capture(command: &mut Command) -> Result<Self> {
        let (reader, writer) = std::io::pipe()?;
        lockscope_runner::give_to_caller(&writer);
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        Ok(Self(reader))
    }

    /// Reads on a thread that is never joined, as the command's children may keep the pipe open.
    pub fn forward(self, updates: Updates, meter: Option<Meter>) -> Result<()> {
        let deliver = move |mut lines: Vec<String>| {
            meter.iter().for_each(|meter| lines.iter().for_each(|line| meter.read(line)));
            lines.drain(..lines.len().saturating_sub(MOST_LINES));
            updates.send(Update::Output(lines));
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
        let meter = Meter::new(Regex::new(r"(\S+) tps").unwrap());
        ["at 1 s: 1,000 tps", "starting", "many tps", "at 2 s: 3k tps"]
            .iter()
            .for_each(|line| meter.read(line));
        assert_eq!((meter.take(), meter.take()), (Some(2_000.0), None));
    }
}
