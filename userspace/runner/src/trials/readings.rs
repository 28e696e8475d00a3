//! Figures from what a command printed.

use super::error::TrialError;
use super::pattern::{Misread, Pattern};
use super::process;
use anyhow::anyhow;
use lockscope_model::trials::{Better, Figure, Measures, Per, THROUGHPUT, Trial, WALL_TIME};
use std::collections::BTreeMap;
use std::time::Duration;

/// The name of the pattern that reads the work done.
pub const OPS: &str = "--ops";

#[derive(Clone, Debug, Default)]
pub struct Readings {
    /// In the order given; the one named `throughput` is the command's rate of work.
    pub figures: Vec<(Figure, Pattern)>,
    pub ops: Option<Pattern>,
}

impl Readings {
    fn counts_work(&self) -> bool {
        self.ops.is_some() || self.figures.iter().any(|(figure, _)| figure.name == THROUGHPUT)
    }

    /// `timed` is false where a fixed duration makes the wall time meaningless.
    pub fn measures(&self, timed: bool) -> Measures {
        let mut figures: Vec<Figure> = self.figures.iter().map(|(figure, _)| figure.clone()).collect();
        if self.ops.is_some() && figures.iter().all(|figure| figure.name != THROUGHPUT) {
            figures.push(Figure { name: THROUGHPUT.to_owned(), better: Better::Higher });
        } else if timed && !self.counts_work() {
            figures.push(Figure { name: WALL_TIME.to_owned(), better: Better::Lower });
        }
        Measures { figures, per: if self.counts_work() { Per::Operation } else { Per::Run } }
    }

    /// All patterns as text, to tell whether stored trials measured the same.
    pub fn patterns(&self) -> BTreeMap<String, String> {
        let named = self.figures.iter().map(|(figure, pattern)| (figure.name.clone(), pattern));
        named
            .chain(self.ops.iter().map(|ops| (OPS.to_owned(), ops)))
            .map(|(name, pattern)| (name, pattern.to_string()))
            .collect()
    }

    /// One run, without a profile. `streams` are searched in order.
    pub(super) fn read(&self, streams: &[String], wall: Duration, round: usize) -> Result<Trial, TrialError> {
        let failed = |reason| TrialError::Failed { reason, output: process::quote(streams) };
        let mut units = BTreeMap::new();
        let mut read = |what: &str, pattern: &Pattern| {
            // The last match counts, since a summary follows the progress lines.
            let reading = match streams.iter().find_map(|text| pattern.read_last(text)) {
                None => {
                    Err(failed(format!("nothing in its output matches `{pattern}`, the pattern for {what}")))
                }
                // To leave such trials out would leave out the highest figures.
                Some(Err(misread @ Misread::Fragment { .. })) => {
                    Err(anyhow!("the pattern for {what} {misread}").into())
                }
                Some(read) => read.map_err(|misread| failed(format!("the pattern for {what} {misread}"))),
            }?;
            units.insert(what.to_owned(), reading.unit);
            Ok::<f64, TrialError>(reading.value)
        };
        let seconds = wall.as_secs_f64().max(1e-9);
        let mut figures = BTreeMap::from([(WALL_TIME.to_owned(), seconds)]);
        for (figure, pattern) in &self.figures {
            figures.insert(figure.name.clone(), read(&figure.name, pattern)?);
        }
        let ops = self.ops.as_ref().map(|ops| read(OPS, ops)).transpose()?;
        let work = ops.or(figures.get(THROUGHPUT).map(|rate| rate * seconds)).unwrap_or(1.0);
        let throughput = *figures.entry(THROUGHPUT.to_owned()).or_insert(work / seconds);
        if work > 0.0 && throughput > 0.0 {
            Ok(Trial { round, figures, units, work, profile: None })
        } else {
            Err(failed("it reported that it did no work".to_owned()))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(metric: Option<&str>, ops: Option<&str>, stdout: &str) -> Result<(f64, f64), String> {
        let figure = |pattern: &str| {
            (Figure { name: THROUGHPUT.to_owned(), better: Better::Higher }, pattern.parse().unwrap())
        };
        let readings = Readings {
            figures: metric.map(figure).into_iter().collect(),
            ops: ops.map(|ops| ops.parse().unwrap()),
        };
        let trial = readings
            .read(&[stdout.to_owned(), "rate=1".to_owned()], Duration::from_secs(2), 0)
            .map_err(|error| error.to_string())?;
        Ok((trial.figures[THROUGHPUT], trial.work))
    }

    #[test]
    fn throughput_and_work_follow_from_each_other() {
        let output = "rate=5\r\nrate=1.5k\r\n1,000 done\n";
        assert_eq!(read(Some(r"^rate=(.+)$"), None, output), Ok((1500.0, 3000.0)));
        assert_eq!(read(None, Some(r"(\S+) done"), output), Ok((500.0, 1000.0)));
        assert_eq!(read(Some(r"rate=(\S+)"), Some(r"(\S+) done"), output), Ok((1500.0, 1000.0)));
        assert_eq!(read(None, None, output), Ok((0.5, 1.0)));
        assert_eq!(read(Some(r"rate=(\S+)"), None, ""), Ok((1.0, 2.0)));
    }

    #[test]
    fn output_without_a_usable_number_fails_the_trial() {
        for (output, cause) in [
            ("", "nothing in its output"),
            ("x=nan", "caught `nan`"),
            ("x=-1", "caught `-1`"),
            ("x=0", "no work"),
        ] {
            assert!(read(Some(r"x=(\S+)"), None, output).unwrap_err().contains(cause), "{output}");
        }
    }
}
