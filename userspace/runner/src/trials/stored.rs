//! The stored forms of a baseline (one JSON document) and of a sweep (JSON lines, appended as it runs).

use super::named_files::Digests;
use lockscope_analysis::decode_text;
use lockscope_model::Machine;
use lockscope_model::trials::{Measures, Params, Trial};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;

const VERSION: u32 = 1;
const BASELINE: &str = "lockscope-baseline";
const SWEEP: &str = "lockscope-sweep";

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("it was not written by `lockscope {0} --save`")]
    Foreign(&'static str),
    #[error("its format is version {0}, and this lockscope reads up to {VERSION}; upgrade lockscope")]
    Newer(u32),
    #[error("it is damaged ({0}); save it again")]
    Damaged(String),
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: String,
    version: u32,
    #[serde(flatten)]
    body: T,
}

fn write(format: &str, body: &impl Serialize) -> String {
    line(&Versioned { format: format.to_owned(), version: VERSION, body })
}

fn line(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("the keys are text") + "\n"
}

fn read<T: DeserializeOwned>(format: &str, command: &'static str, text: &str) -> Result<T, FileError> {
    let damaged = |error: serde_json::Error| FileError::Damaged(error.to_string());
    match serde_json::from_str::<Versioned<()>>(text) {
        Ok(found) if found.format == format && found.version > VERSION => {
            Err(FileError::Newer(found.version))
        }
        Ok(found) if found.format == format => serde_json::from_str(text).map_err(damaged),
        Err(error) if text.starts_with('{') && text.contains(&format!("\"{format}\"")) => Err(damaged(error)),
        _ => Err(FileError::Foreign(command)),
    }
}

fn is_sound(trial: &Trial) -> bool {
    trial.work > 0.0 && trial.figures.values().all(|value| *value >= 0.0)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredBaseline {
    pub command: String,
    pub machine: Machine,
    pub measures: Measures,
    pub lockscope_version: String,
    /// By figure.
    pub patterns: BTreeMap<String, String>,
    /// Of `--duration`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub duration: Option<Duration>,
    pub trials: Vec<Trial>,
}

impl StoredBaseline {
    pub fn to_text(&self) -> String {
        write(BASELINE, self)
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, FileError> {
        let baseline: Self = read(BASELINE, "check", &decode_text(bytes))?;
        if baseline.trials.is_empty() || !baseline.trials.iter().all(is_sound) {
            return Err(FileError::Damaged("it has no trials, or impossible ones".to_owned()));
        }
        Ok(baseline)
    }
}

/// What must be the same for a sweep to be resumed. Its values and its number of runs may change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SweepHeader {
    pub command: String,
    pub machine: Machine,
    pub measures: Measures,
    /// Patterns, hooks and the like, by flag or figure.
    pub settings: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SweepRecord {
    pub params: Params,
    pub trial: Trial,
    /// What the trial's command and hooks named. Null in the sweeps of 0.1.0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<Digests>,
}

impl SweepRecord {
    pub fn to_line(&self) -> String {
        line(self)
    }
}

impl SweepHeader {
    pub fn to_line(&self) -> String {
        write(SWEEP, self)
    }

    /// A line that a crash left unfinished is left out, so its trial runs again.
    pub fn parse(bytes: &[u8]) -> Result<(Self, Vec<SweepRecord>), FileError> {
        let text = decode_text(bytes);
        let mut lines = text.lines();
        let header = read(SWEEP, "tune", lines.next().unwrap_or_default())?;
        let records = lines.filter_map(|line| serde_json::from_str::<SweepRecord>(line).ok());
        Ok((header, records.filter(|record| is_sound(&record.trial)).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    // Version 1 as it was first written, which every later release must read.
    const MACHINE: &str = r#""command":"db","machine":{"hostname":"h","kernel":"6.1","architecture":"x86_64","cpu_model":"m","cpus":2},"measures":{"figures":[{"name":"throughput","better":"higher"}],"per":"operation"}"#;
    const TRIAL: &str = r#"{"round":0,"figures":{"throughput":5.5},"work":11.0,"profile":{"duration_ns":2,"thread_time_ns":4,"cpu_time_ns":null,"lost_wait_ns":0,"lost_event_share":0.0,"blind_spots":[],"locks":[{"id":"0f","id_stable":true,"name":"a","space":"user","kind":"mutex","wait_ns":1,"wait_p99_ns":1,"wait_max_ns":1,"hold_ns":1,"hold_source":"owner-samples","utilization":0.5,"callers":["f"]}]}}"#;

    fn baseline() -> String {
        format!(
            r#"{{"format":"lockscope-baseline","version":1,{MACHINE},"lockscope_version":"0.1.0","patterns":{{}},"trials":[{TRIAL}]}}"#
        ) + "\n"
    }

    #[test]
    fn a_baseline_of_version_1_reads_and_writes_back() {
        assert_eq!(StoredBaseline::parse(baseline().as_bytes()).unwrap().to_text(), baseline());
    }

    #[test]
    fn a_file_that_is_no_baseline_says_why() {
        let error = |text: &str| StoredBaseline::parse(text.as_bytes()).unwrap_err().to_string();
        assert!(error("").contains("not written by") && error(r#"{"schema":1}"#).contains("not written by"));
        assert!(error(r#"{"format":"lockscope-baseline","version":2}"#).contains("upgrade"));
        for damaged in [&baseline()[..200], &baseline().replace(TRIAL, ""), &baseline().replace("11.0", "0")]
        {
            assert!(error(damaged).contains("damaged"), "{damaged}");
        }
    }

    #[test]
    fn a_sweep_cut_anywhere_keeps_its_whole_lines() {
        let header =
            format!(r#"{{"format":"lockscope-sweep","version":1,{MACHINE},"settings":{{}}}}"#) + "\n";
        let record = format!(r#"{{"params":{{"n":"1"}},"trial":{TRIAL}}}"#) + "\n";
        let whole = [header.as_str(), &record, &record].concat();
        for end in header.len()..whole.len() {
            let (read, records) = SweepHeader::parse(&whole.as_bytes()[..end]).unwrap();
            assert_eq!(
                (read.to_line(), records.len()),
                (header.clone(), (end + 1 - header.len()) / record.len())
            );
            assert!(records.iter().all(|read| read.to_line() == record));
        }
    }
}
